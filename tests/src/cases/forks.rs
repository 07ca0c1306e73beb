//! Fork-join, and parallel loops.

use crate::support::{Count, Drops, Log, gate, join, panic_text, quiet_panic};
use epochal::prelude::*;
use epochal::{ErrorKind, ScopedScheduler, StopToken, chunks};
use std::hint::black_box;

pub fn fib(n: u64) -> u64 {
    if n < 2 {
        return n;
    }
    let (a, b) = epochal::join(|| fib(n - 1), || fib(n - 2));
    a + b
}

/// Calls `leaf` for each of 2^depth numbers, and keeps an allocation in each half and result.
fn tree(depth: u32, first: usize, leaf: &(impl Fn(usize) + Sync)) -> Vec<usize> {
    let Some(depth) = depth.checked_sub(1) else { return (leaf(first), vec![first]).1 };
    let second = Box::new(first + (1 << depth));
    let (a, b) = epochal::join(|| tree(depth, first, leaf), move || tree(depth, *second, leaf));
    [a, b].concat()
}

fn busy(rounds: usize) {
    (0..rounds).for_each(|it| _ = black_box(it));
}

cases! { forks_cases:

fn the_halves_borrow_and_give_both_results(s) {
    let mut data = [1, 2];
    let [a, b] = &mut data;
    assert_eq!(s.join(|| (*a += 10, "a").1, || (*b += 20, String::from("b")).1), ("a", "b".into()));
    assert_eq!((data, s.join(|| fib(20), || fib(10))), ([11, 22], (6765, 55)));
}

fn it_works_from_any_thread_and_from_tasks_and_items(s) {
    let tasks = Vec::from_iter((0..8).map(|_| s.submit((), |()| fib(15))));
    std::thread::scope(|threads| for _ in 0..3 {
        threads.spawn(|| assert_eq!(s.join(|| fib(16), || fib(17)), (987, 1597)));
    });
    s.execute_batch(8, |_| assert_eq!(fib(15), 610));
    tasks.into_iter().for_each(|task| assert_eq!(join(s, task), 610));
}

fn the_scheduler_is_current_in_each_half_unless_it_is_overridden(s) {
    let other = s.another();
    let all = s.join(|| tree(8, 0, &|_| (busy(500), assert_eq!(epochal::current_scheduler(), s.route())).1), || {
        let _other = ScopedScheduler::new(&other);
        let inner = epochal::join(epochal::current_scheduler, epochal::current_scheduler);
        [inner, s.join(epochal::current_scheduler, epochal::current_scheduler)]
    });
    assert_eq!(all, (Vec::from_iter(0..256), [(other.route(), other.route()), (s.route(), s.route())]));
}

fn a_panic_in_any_half_resumes_once_the_others_have_ended(s) {
    for bad in [&[0][..], &[255], &[100], &[3, 128, 200]] {
        let (began, ended) = (Count::default(), Drops::default());
        let text = panic_text(|| s.join(|| tree(8, 0, &|leaf| {
            let _running = (began.bump(), ended.token());
            busy(2000);
            bad.contains(&leaf).then(|| quiet_panic(&leaf.to_string()));
        }), || ()));
        assert_eq!((text, began.get()), (bad[0].to_string(), ended.count()));
    }
}

fn a_half_that_is_skipped_and_a_result_that_is_lost_are_dropped(s) {
    let drops = Drops::default();
    let (a, b) = (drops.token(), drops.token());
    assert_eq!(panic_text(|| s.join(|| quiet_panic("first"), move || a)), "first");
    assert_eq!(panic_text(|| s.join(move || b, || quiet_panic("second"))), "second");
    assert_eq!(drops.count(), 2);
}

fn a_half_can_submit_tasks_and_wait_for_them(s) {
    let leaf = |number| {
        let mut value = Async::new(0);
        epochal::submit(value.write(), move |value| *value = number + fib(5) as usize);
        assert_eq!(*value.get_wait().unwrap(), number + 5);
    };
    assert_eq!(s.join(|| tree(5, 0, &leaf), || tree(5, 32, &leaf)).1.len(), 32);
}

fn tasks_from_a_half_are_under_its_token(s) {
    let (token, (gate, key), tasks) = (StopToken::new(), gate(), Log::new());
    let leaf = |_| (busy(2000), tasks.push(epochal::submit(gate.read(), |_| ()))).1;
    s.under(&token).join(|| tree(5, 0, &leaf), || tree(5, 0, &leaf));
    token.stop();
    key.skip();
    let kinds = tasks.take().into_iter().map(|task| s.block_on(task).unwrap_err().kind());
    assert_eq!(Vec::from_iter(kinds), [ErrorKind::Cancelled; 64]);
}

fn a_loop_has_each_item_once(s) {
    for length in [0, 1, 2, 63, 1000, 100_003] {
        let mut values = vec![0; length];
        s.parallel_for(&mut values[..], |(index, value)| *value += index);
        s.parallel_for(chunks(&mut values[..], 7), |(first, chunk)| {
            assert!(first % 7 == 0 && chunk.len() == 7.min(length - first));
            chunk.iter_mut().zip(first..).for_each(|(value, index)| *value += index);
        });
        assert!(values.into_iter().eq((0..length).map(|index| 2 * index)));
    }
    s.parallel_for(chunks(&mut [0; 3][..], usize::MAX), |(_, all)| assert_eq!(all.len(), 3));
}

fn a_reduction_keeps_neighbours_in_order(s) {
    let (one, adjoin) = (|i| (busy(50), i..i + 1).1, |a: std::ops::Range<usize>, b: std::ops::Range<usize>| {
        assert_eq!(a.end, b.start);
        a.start..b.end
    });
    for range in [5..5, 5..6, 0..100, 3..30_000, usize::MAX - 9..usize::MAX] {
        let expected = (!range.is_empty()).then(|| range.clone());
        assert_eq!(s.parallel_reduce(range.clone(), one, adjoin), expected);
        assert_eq!(s.parallel_reduce_in_order(range, one, adjoin), expected);
    }
}

fn a_reduction_in_order_has_the_same_bits_everywhere(s) {
    let (term, add) = (|i: usize| (i as f64).sin() * 1e3f64.powi(i as i32 % 5), |a, b| a + b);
    let expected = DebugScheduler::new().parallel_reduce_in_order(0..50_000, term, add);
    assert_ne!(expected, (0..50_000).map(term).reduce(add), "the order must matter");
    (0..5).for_each(|_| assert_eq!(s.parallel_reduce_in_order(0..50_000, term, add), expected));
}

fn loops_nest_in_tasks_and_each_other_over_parts(s) {
    let mut rows = Async::new(vec![0; 4000]).partition(4000, 1000);
    let ones = Async::new(vec![1; 1000]);
    for part in 0..4 {
        s.submit((rows.write(part), ones.read()), move |(rows, ones)| {
            epochal::parallel_for(chunks((rows, &ones[..]), 100), |(first, (row, ones))| {
                epochal::parallel_for(row, |(i, it)| *it = 1000 * part + first + i + ones[i]);
            });
        });
    }
    assert!(rows.into_whole().take_wait().unwrap().into_iter().eq(1..=4000));
}

fn a_panic_in_a_loop_resumes_in_its_caller(s) {
    let fail_at = |bad| move |i| _ = (i == bad).then(|| quiet_panic("bad item"));
    for bad in [0, 5000, 9999] {
        assert_eq!(panic_text(|| s.parallel_for(0..10_000, fail_at(bad))), "bad item");
    }
}

fn chunks_that_make_no_sense_are_refused(_s) {
    assert!(panic_text(|| chunks(0..5, 0)).contains("at least one element"));
    assert!(panic_text(|| chunks((0..5, &[0; 4][..]), 2)).contains("same length, not 5 and 4"));
}

}
