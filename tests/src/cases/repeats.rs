//! Repeated graphs.

use crate::mixed_program;
use crate::support::{Count, Drops, Log, gate, join, panic_text, quiet_panic};
use epochal::prelude::*;
use epochal::{
    Error, ErrorKind, Graph, JoinHandle, Priority, Recorder, Round, StopToken, Sum, channel,
};

/// Records tasks that are independent of each other, so that a graph can spread.
fn count_in_each(g: &Recorder<'_>, counts: &mut [Async<usize>]) {
    counts.iter_mut().for_each(|count| g.submit(count.write(), |count| *count += 1));
}

fn zeros<const N: usize>() -> [Async<usize>; N] {
    [0; N].map(Async::new)
}

#[track_caller]
fn assert_refused(s: &impl Scheduler, run: JoinHandle<usize>, line: u32, text: &str) {
    let error = s.block_on(run).unwrap_err();
    assert_eq!((error.kind(), error.location().line()), (ErrorKind::Refused, line), "{error}");
    assert!(error.to_string().contains(text), "{error}");
}

/// Starts a graph that never ends by itself, and returns once it has run for a while.
fn endless(s: &impl Scheduler, counts: &mut [Async<usize>], drops: &Drops) -> JoinHandle<usize> {
    let ((reached, mut reaching), token) = (channel::bounded(1), drops.token());
    let run = s.repeat(usize::MAX, |g| {
        count_in_each(g, counts);
        g.submit((Round, counts[0].read()), move |(round, _)| {
            let _kept = &token;
            (round == 100).then(|| reached.try_send(()));
        });
    });
    s.block_on(reaching.recv()).unwrap();
    run
}

cases! { repeats_cases:

fn random_programs_with_graphs_equal_their_serial_run(s) {
    let short: usize = (0..60 / s.fewer() as u64).map(|seed| mixed_program::check(s, seed, 60, Some(5))).sum();
    let long: usize = (1..6).map(|seed| mixed_program::check(s, seed, 10, Some(500))).sum();
    assert!(short > 40 * 48 / s.fewer().pow(2) && long > 0);
    s.unhandled();
}

fn the_closure_runs_once_and_the_tasks_in_each_round(s) {
    let (step, mut total, mut calls) = (Async::new(2), Async::new(0), 0);
    let run = s.repeat(1000, |g| {
        calls += 1;
        g.submit((step.read(), total.write()), |(step, total)| *total += step);
    });
    s.submit(total.write(), |total| *total += 1);
    assert_eq!((calls, join(s, run), *total.get_wait().unwrap()), (1, 1000, 2001));
}

fn a_stencil_is_right_under_every_plan(s) {
    let relax = |[a, b, c]: [u64; 3]| (a ^ b.rotate_left(7)).wrapping_mul(31).wrapping_add(c);
    let (around, rounds) = (|i: usize| [i + 31, i, i + 1].map(|i| i % 32), 600);
    let mut serial: [u64; 32] = std::array::from_fn(|i| i as u64);
    let (mut old, mut new) = (serial.map(Async::new), serial.map(Async::new));
    s.repeat(rounds, |g| for _ in 0..2 {
        for (i, new) in new.iter_mut().enumerate() {
            g.submit((around(i).map(|i| old[i].read()), new.write()), move |(old, new)| *new = relax(old.map(|it| *it)));
        }
        std::mem::swap(&mut old, &mut new);
    });
    (0..2 * rounds).for_each(|_| serial = std::array::from_fn(|i| relax(around(i).map(|i| serial[i]))));
    assert_eq!(old.each_ref().map(|it| *it.get_wait().unwrap()), serial);
}

fn zero_rounds_and_an_empty_graph_change_nothing(s) {
    let (mut kept, mut sum) = (Async::new(1), Async::new(2));
    let none = s.repeat(0, |g| g.submit((kept.overwrite(), sum.reduce(Sum)), |_| unreachable!()));
    assert_eq!([none, s.repeat(usize::MAX, |_| ())].map(|run| join(s, run)), [0, usize::MAX]);
    assert_eq!([kept, sum].map(|mut it| it.take_wait().unwrap()), [1, 2]);
}

fn it_takes_one_place_in_each_values_order(s) {
    let ((gate, key), mut input, mut output) = (gate(), Async::new(1), Async::new(0));
    let before = s.submit((gate.read(), output.read()), |(_, output)| *output);
    let run = s.named("run").with_priority(Priority::High).repeat(10, |g| {
        g.submit(output.read(), |_| ());
        g.submit((input.read(), output.write()), |(input, output)| *output += input);
    });
    assert_eq!(join(s, s.submit(input.read(), |input| *input)), 1);
    s.submit(input.write(), |input| *input = 100);
    s.run_all();
    assert!(!run.is_finished());
    key.skip();
    assert_eq!((join(s, before), *output.get_wait().unwrap()), (0, 10));
}

fn it_joins_no_shared_write_from_before_or_after(s) {
    let ((gate, key), mut digits) = (gate(), Async::new(0));
    s.submit((gate.read(), digits.commute()), |(_, it)| *it = 10 * *it + 1);
    s.repeat(2, |g| g.submit(digits.commute(), |it| *it = 10 * *it + 2));
    s.submit(digits.commute(), |it| *it = 10 * *it + 3);
    s.run_all();
    key.skip();
    assert_eq!(*digits.get_wait().unwrap(), 1223);
}

fn buffers_keep_the_order_in_which_they_were_taken(s) {
    let mut digits = Async::new(0);
    s.repeat(2, |g| {
        let first = digits.write();
        g.submit(digits.write(), |it| *it = 10 * *it + 2);
        g.submit(first, |it| *it = 10 * *it + 1);
    });
    assert_eq!(*digits.get_wait().unwrap(), 1212);
}

fn a_read_that_is_recorded_before_its_shared_write_stays_before_the_next(s) {
    let (mut digits, mut seen) = (Async::new(0), Async::new(0));
    s.repeat(1, |g| {
        g.submit(digits.read(), |_| ());
        let first = digits.commute();
        g.submit((digits.read(), seen.write()), |(digits, seen)| *seen = *digits);
        g.submit(first, |it| *it += 1);
        g.submit(digits.commute(), |it| *it += 10);
    });
    assert_eq!([digits, seen].map(|mut it| it.take_wait().unwrap()), [11, 1]);
}

fn a_large_graph_runs_each_task_once_a_round_as_it_spreads(s) {
    for (rounds, last_round) in [(1, 0), (3, 9), (3, 0), (3, 1)] {
        let (mut counts, mut sum) = (zeros::<3000>(), Async::new(0));
        let run = s.repeat(rounds, |g| {
            g.until(Round, move |round| round == last_round);
            counts.iter_mut().for_each(|count| g.submit((count.write(), sum.reduce(Sum)), |(count, sum)| {
                (*count, *sum) = (*count + 1, *sum + (0..300).map(std::hint::black_box).count());
            }));
        });
        let rounds = rounds.min(last_round + 1);
        assert_eq!((join(s, run), *sum.get_wait().unwrap()), (rounds, rounds * 3000 * 300));
        assert!(counts.iter().all(|count| *count.get_wait().unwrap() == rounds));
    }
}

fn a_wait_with_a_buffer_in_hand_says_so(s) {
    let ((gate, key), mut value) = (gate(), Async::new(0));
    let (run, line) = (s.repeat(1, |g| {
        g.submit(value.write(), |_| ());
        let buffer = value.write();
        let _ = gate.get_wait_timeout(std::time::Duration::from_millis(1));
        g.submit(buffer, |_| ());
    }), line!() - 3);
    assert_refused(s, run, line, "record it before the wait");
    key.skip();
}

fn an_access_that_is_not_recorded_is_refused_where_it_was_taken(s) {
    type Stray = fn(&crate::support::Subject, &mut Async<i32>);
    let strays: [(u32, Stray); 5] = [
        (line!(), |s, value| drop(s.submit(value.read(), |_| ()))),
        (line!(), |s, value| drop(s.submit(value.write(), |_| ()))),
        (line!(), |s, value| drop(s.submit(value.commute(), |_| ()))),
        (line!(), |_, value| drop(value.get_wait())),
        (line!(), |s, value| drop(s.block_on(value.read()))),
    ];
    for ((line, stray), is_first) in strays.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let mut value = Async::new(0);
        let run = s.repeat(3, |g| {
            is_first.then(|| stray(s, &mut value));
            g.submit(value.commute(), |value| *value += 1);
            (!is_first).then(|| stray(s, &mut value));
        });
        assert_refused(s, run, line, "not among its tasks");
        assert_eq!(value.get_wait().unwrap_err().kind(), ErrorKind::Refused);
    }
    s.unhandled();
}

fn other_values_can_be_used_during_the_recording(s) {
    let (mut count, mut total) = (Async::new(0), Async::new(0));
    s.repeat(2, |g| {
        g.submit(total.write(), |total| *total += 1);
        s.submit(count.write(), |count| *count = 3);
        (0..*count.get_wait().unwrap()).for_each(|_| g.submit(total.write(), |total| *total += 10));
    });
    assert_eq!(*total.get_wait().unwrap(), 62);
}

fn tasks_that_could_never_run_are_refused(s) {
    let [mut a, mut b] = zeros();
    let (line, run) = (line!(), s.repeat(1, |g| g.submit((a.read(), a.write()), |_| ())));
    assert_refused(s, run, line, "names one value twice");
    let (line, run) = (line!() + 2, s.repeat(1, |g| {
        let (write_a, write_b) = (a.write(), b.write());
        g.submit((b.read(), write_a), |_| ());
        g.submit((a.read(), write_b), |_| ());
    }));
    assert_refused(s, run, line, "wait for each other");
    s.unhandled();
}

fn a_panic_in_the_closure_fails_what_was_to_be_written(s) {
    let (read, mut written, drops) = (Async::new(1), Async::new(0), Drops::default());
    let token = drops.token();
    let text = panic_text(|| s.repeat(3, |g| {
        g.submit((read.read(), written.write()), move |_| _ = &token);
        quiet_panic("halfway")
    }));
    assert_eq!((&*text, drops.count(), *read.get_wait().unwrap()), ("halfway", 1, 1));
    assert_eq!(written.get_wait().unwrap_err().kind(), ErrorKind::Abandoned);
}

fn a_failure_gives_its_task_and_round_and_fails_every_written_value(s) {
    for (failing, panics) in [(0, true), (7, false), (3000, true)] {
        let (input, mut counts, drops) = (Async::new(5), zeros::<4>(), Drops::default());
        let token = drops.token();
        let (line, run) = (line!() + 2, s.repeat(usize::MAX, |g| {
            count_in_each(g, &mut counts);
            g.try_submit((Round, input.read()), move |(round, _)| match (round == failing, &token) {
                (true, _) if panics => quiet_panic("diverged"),
                (true, _) => Err("diverged".into()),
                _ => Ok(()),
            });
        }));
        let error = s.block_on(run).unwrap_err();
        assert_eq!((error.location().line(), error.round(), drops.count()), (line, Some(failing), 1));
        assert!(error.to_string().contains(&format!("diverged (in round {failing})")), "{error}");
        assert!(counts.iter().all(|count| count.get_wait().unwrap_err().round() == Some(failing)));
        assert_eq!(*input.get_wait().unwrap(), 5);
    }
}

fn a_failed_value_fails_it_unless_it_is_overwritten_first(s) {
    let [mut failed, mut copy] = zeros();
    s.try_submit::<_, _, ()>(failed.write(), |_| Err("earlier".into()));
    s.repeat(3, |g| g.submit((failed.read(), copy.write()), |_| unreachable!()));
    let error: Error = copy.get_wait().unwrap_err();
    assert!(error.round().is_none() && error.to_string().contains("earlier"), "{error}");
    s.repeat(3, |g| {
        g.submit((Round, failed.overwrite()), |(round, new)| assert_eq!(new.replace(round), None));
        g.submit(failed.write(), |it| *it += 10);
    });
    assert_eq!(*failed.get_wait().unwrap(), 12);
}

fn a_value_that_is_emptied_in_a_later_round_is_an_error(s) {
    let mut value = Async::new(1);
    let run = s.repeat(9, |g| {
        g.submit(value.read(), |_| ());
        g.submit((Round, value.write().optional()), |(round, value)| _ = value.take_if(|_| round == 4));
    });
    let error = s.block_on(run).unwrap_err();
    assert_eq!((error.kind(), error.round()), (ErrorKind::Empty, Some(5)));
}

fn a_stop_or_a_cancellation_ends_it(s) {
    for by_token in [false, true].repeat(10) {
        let (token, mut counts, drops) = (StopToken::new(), zeros::<4>(), Drops::default());
        let run = endless(&s.under(&token), &mut counts, &drops);
        if by_token { token.stop() } else { run.cancel() }
        let error = s.block_on(run).unwrap_err();
        assert!(error.kind() == ErrorKind::Cancelled && error.round() >= Some(100), "{error}");
        assert!(drops.count() == 1 && counts.iter().all(|count| count.get_wait().is_err()));
    }
}

fn a_shutdown_ends_it(s) {
    for _ in 0..10 {
        let (other, mut counts, drops) = (s.another(), zeros::<4>(), Drops::default());
        let run = endless(&other, &mut counts, &drops);
        drop(other);
        assert_eq!((s.block_on(run).unwrap_err().kind(), drops.count()), (ErrorKind::Cancelled, 1));
    }
}

fn other_tasks_get_turns_meanwhile(s) {
    let (mut counts, stop) = (zeros::<16>(), Count::default());
    let (seen, (started, mut starting)) = (stop.clone(), channel::bounded(1));
    let run = s.repeat(usize::MAX, |g| {
        count_in_each(g, &mut counts);
        g.until((), move |()| (started.try_send(()), seen.get() > 0).1);
    });
    s.block_on(starting.recv());
    s.submit((), move |()| stop.bump());
    assert_eq!(join(s, run), *counts[15].get_wait().unwrap());
}

fn a_condition_finishes_its_round_and_starts_no_other(s) {
    for last in [0, 1, 500, 3000] {
        let (mut counts, rounds) = (zeros::<6>(), Log::new());
        let log = rounds.clone();
        let run = s.repeat(2000, |g| {
            count_in_each(g, &mut counts[..3]);
            g.until(counts[0].read(), move |count| *count > last);
            count_in_each(g, &mut counts[3..]);
            g.submit(Round, move |round| log.push(round));
        });
        let expected = 2000.min(last + 1);
        assert_eq!((join(s, run), rounds.take()), (expected, Vec::from_iter(0..expected)));
        assert_eq!(counts.each_ref().map(|it| *it.get_wait().unwrap()), [expected; 6]);
    }
}

fn a_body_can_submit_wait_and_repeat(s) {
    let mut totals = zeros::<3>();
    s.repeat(20, |g| for total in &mut totals {
        g.submit(total.write(), |total| {
            let mut inner = zeros::<2>();
            epochal::repeat(3, |g| count_in_each(g, &mut inner));
            epochal::submit(inner[0].write(), |count| *count += 1);
            *total += inner[0].get_wait().unwrap();
        });
    });
    assert_eq!(totals.each_ref().map(|it| *it.get_wait().unwrap()), [80; 3]);
}

fn a_kept_graph_runs_again_after_ordinary_accesses(s) {
    let (mut step, mut sum) = (Async::new(1), Async::new(0));
    let mut parts = Async::new(vec![0; 4]).partition(4, 1);
    let mut graph = Graph::record(|g| for i in 0..4 {
        g.submit((step.read(), parts.write(i), sum.reduce(Sum)), |(step, part, sum)| {
            part[0] += step;
            *sum += part[0];
        });
    }).unwrap();
    assert_eq!(*sum.get_wait().unwrap(), 0);
    graph.repeat(s, 3, (step.read(), parts.write(..), sum.write()));
    s.submit(step.write(), |step| *step = 100);
    graph.repeat(s, 1, (sum.write(), parts.write(..), step.read()));
    drop(graph);
    assert_eq!(*sum.get_wait().unwrap(), 4 * (1 + 2 + 3 + 103));
}

fn a_kept_graph_refuses_buffers_that_are_not_its_values(s) {
    let mut value = Async::new(0);
    let mut graph = Graph::record(|g| g.submit(value.write(), |value| *value += 1)).unwrap();
    assert_refused(s, graph.repeat(s, 1, value.read()), line!(), "no buffer to write");
    assert_eq!(join(s, graph.repeat(s, 2, value.write())), 2);
    drop(value);
    // It may well get the old one's address.
    let mut other = Async::new(0);
    assert_refused(s, graph.repeat(s, 1, other.write()), line!(), "no buffer to write");
}

fn a_kept_graph_refuses_a_value_that_a_later_thread_made_in_the_same_place(s) {
    fn on_new_thread<R: Send + 'static>(f: fn() -> R) -> R {
        std::thread::spawn(f).join().unwrap()
    }
    for _ in 0..5 {
        let mut graph = on_new_thread(|| {
            let mut value = Async::new([0u64; 1000]);
            Graph::record(|g| g.submit(value.write(), |_| unreachable!())).unwrap()
        });
        let mut other = on_new_thread(|| Async::new([0u64; 1000]));
        assert_refused(s, graph.repeat(s, 1, other.write()), line!(), "no buffer to write");
    }
}

}
