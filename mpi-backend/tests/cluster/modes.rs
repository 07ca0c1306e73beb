//! Parts, writes of several owners, commutative writes, reductions, repeated graphs and the budget.
#![forbid(unsafe_code)]

use crate::rig::{Rig, assert_fails, quiet_panic};
use epochal::ErrorKind::{Cancelled, Failed, Panicked};
use epochal::anywhere::{Iterate, Submit, Until};
use epochal::{Reduction, Round, StopToken, Sum};
use epochal_mpi::prelude::*;
use mpi::traits::*;
use std::sync::{Mutex, mpsc};

crate::cases![
    a_range_brings_only_the_parts_that_it_names,
    a_vector_can_be_larger_than_any_ranks_memory,
    a_failed_part_fails_its_readers_and_no_other,
    a_task_can_write_the_values_of_several_owners,
    a_late_commutative_write_holds_up_no_other,
    an_ordered_reduction_has_the_bits_of_one_process,
    a_reduction_fills_an_empty_value_and_fails_with_any_term,
    the_terms_of_a_failed_value_are_skipped_on_every_rank,
    a_graph_repeats_until_its_condition_holds,
    a_failure_in_a_graph_names_its_task_and_ends_a_condition,
    a_graphs_task_runs_again_once_its_input_is_healed,
    a_graphs_body_is_called_in_the_order_of_its_rounds,
    nested_tasks_keep_the_rank_and_the_token,
    an_unsized_value_comes_straight_from_its_owner,
    overwrites_away_from_the_owner_keep_one_copy,
    copies_that_fit_the_budget_come_once,
    copies_stay_within_the_budget_and_come_again,
    a_transfer_of_parts_can_be_cancelled_at_any_time,
    plain_vectors_travel_as_they_lie_in_memory,
];

fn a_range_brings_only_the_parts_that_it_names(r: &Rig) {
    let cluster = r.cluster();
    let mut parts =
        cluster.partition::<u32>(3007, [3, 0, 3000, 1, 3], |part| part as Rank % r.size);
    assert_eq!(
        (parts.counts(), parts.start(3), parts.size(1..4), parts.owner(4)),
        (5, 3003, 3001, 4 % r.size)
    );
    for part in 0..parts.counts() {
        cluster.task(parts.write(part), move |items| items.fill(part as u32));
    }
    let sum =
        cluster.at(0).submit(parts.read(1..4), |items| (items.len(), items.iter().sum::<u32>()));
    assert_eq!(sum.map(|sum| r.s.block_on(sum).unwrap()), (r.rank == 0).then_some((3001, 6003)));
    let foreign = (1..4)
        .filter(|&part| r.rank == 0 && parts.owner(part) != 0)
        .map(|part| 4 * parts.size(part) as u64);
    assert_eq!(cluster.finish().unwrap().bytes_received, foreign.sum::<u64>());
}

fn a_vector_can_be_larger_than_any_ranks_memory(r: &Rig) {
    let (cluster, huge) = (r.cluster(), 1 << 38);
    let mut parts = cluster.partition::<u8>(huge + 2, [1, huge, 1], |part| part as Rank % r.size);
    cluster.task((parts.write(0), parts.write(2)), |(first, last)| (first[0], last[0]) = (1, 2));
    assert_eq!(
        cluster.read_wait([0, 2].map(|part| parts.read(part)), |ends| ends.concat()).unwrap(),
        [1, 2]
    );
    cluster.finish().unwrap();
}

fn a_failed_part_fails_its_readers_and_no_other(r: &Rig) {
    let cluster = r.cluster();
    let mut parts = cluster.partition::<u8>(2, 1, |part| part as Rank * r.last());
    let line = (cluster.task(parts.write(1), |_| quiet_panic("no input")), line!()).1;
    for _ in 0..2 {
        let error = assert_fails(cluster.read_wait(parts.read(..), |_| ()), Panicked, "no input");
        assert_eq!((error.location().file(), error.location().line()), (file!(), line));
        cluster.task(parts.write(1), |_| unreachable!("it has failed"));
    }
    assert_eq!(cluster.read_wait(parts.read(0), <[u8]>::to_vec).unwrap(), [0]);
    cluster.finish().unwrap();
}

fn a_task_can_write_the_values_of_several_owners(r: &Rig) {
    let cluster = r.cluster();
    let (mut a, mut b, mut c) =
        (cluster.value(0, || 1), cluster.value(r.last(), || 2), cluster.empty(r.last()));
    let swap = cluster.submit((a.write(), Some(b.write()), c.overwrite()), |(a, b, c)| {
        *c = Some(*a * 10);
        std::mem::swap(a, b.unwrap());
    });
    assert_eq!(swap.is_some(), r.rank == 0);
    // The rank that wrote them keeps its copies, and the owner needs none.
    cluster.task((b.read(), c.read(), a.write()), |(b, c, a)| *a += b + c);
    let on_owner = cluster.submit((b.read(), c.read()), |(b, c)| (*b, *c));
    assert_eq!(
        on_owner.map(|it| r.s.block_on(it).unwrap()),
        (r.rank == r.last()).then_some((1, 10))
    );
    assert_eq!(cluster.get_wait(&a).unwrap(), 13);
    assert!(r.rank != 0 || cluster.counters().values_received == u64::from(r.size > 1));

    cluster.at(0).try_task(b.write(), |_| Err("no pivot".into()));
    assert_fails(cluster.get_wait(&b), Failed, "no pivot");
    cluster.at(0).task(b.overwrite(), |b| *b = Some(5));
    assert_eq!(cluster.get_wait(&b).unwrap(), 5);
    cluster.finish().unwrap();
}

fn a_late_commutative_write_holds_up_no_other(r: &Rig) {
    let (cluster, (open, gate)) = (r.cluster(), mpsc::channel::<()>());
    let (mut late, early, mut log) =
        (cluster.value(r.last(), || 1), cluster.value(r.last(), || 2), cluster.value(0, Vec::new));
    // A debug scheduler's own thread could not open it.
    let aside = PoolScheduler::new(1).unwrap();
    cluster.on(&aside).submit(late.write(), move |_| epochal::blocking(|| gate.recv()).is_err());
    let [_, second] = [&late, &early]
        .map(|it| cluster.submit((it.read(), log.commute()), |(it, log)| log.push(*it)));
    second.into_iter().for_each(|second| r.s.block_on(second).unwrap());
    let everyone = cluster.value(0, || ());
    cluster.get_wait(&everyone).unwrap();
    drop(open);
    assert_eq!(cluster.get_wait(&log).unwrap(), [2, 1]);
    cluster.finish().unwrap();
}

fn an_ordered_reduction_has_the_bits_of_one_process(r: &Rig) {
    let (cluster, term) = (r.cluster(), |i: i32| 1.3f64.powi(i * 37 % 101) * f64::from(1 - i % 3));
    let (mut sum, mut parts, mut expected) =
        (cluster.value(r.last(), || 0.1), cluster.partition::<f64>(5, 3, |_| 0), [0.1, 0.0]);
    for i in 0..1500 {
        let terms = (sum.reduce_in_order(Sum), parts.reduce_in_order(1, Sum));
        cluster
            .at(i * 7 % 11 % r.size)
            .task(terms, move |(sum, part)| (*sum, part[1]) = (term(i), term(i)));
        expected.iter_mut().for_each(|sum| *sum += term(i));
    }
    let found = cluster
        .read_wait((sum.read(), parts.read(..)), |(sum, parts)| (*sum, parts.to_vec()))
        .unwrap();
    assert_eq!(found, (expected[0], vec![0.0, 0.0, 0.0, 0.0, expected[1]]));
    cluster.finish().unwrap();
}

#[derive(PartialEq)]
struct Product;

impl Reduction<u64> for Product {
    fn identity(&self) -> u64 {
        1
    }

    fn merge(&self, into: &mut u64, from: u64) {
        *into = if from == 13 { quiet_panic("unlucky") } else { *into * from };
    }
}

fn a_reduction_fills_an_empty_value_and_fails_with_any_term(r: &Rig) {
    let cluster = r.cluster();
    let (mut x, inputs) = (
        cluster.empty::<u64>(0),
        Vec::from_iter((0..r.size).map(|rank| cluster.value(rank, || 2))),
    );
    for input in &inputs {
        let task = cluster.submit((x.reduce(Sum), input.read()), |(x, input)| *x += input);
        assert_eq!(task.is_some(), input.owner() == r.rank);
    }
    inputs.iter().for_each(|input| {
        cluster.task((x.reduce(Product), input.read()), |(x, input)| *x *= input)
    });
    assert_eq!(cluster.get_wait(&x).unwrap(), (2 * r.size as u64) << r.size);

    cluster.at(r.last()).task(x.reduce(Product), |x| *x *= 13);
    assert_fails(cluster.get_wait(&x), Panicked, "unlucky");
    cluster.task(x.overwrite(), |x| *x = Some(0));
    for rank in 0..r.size {
        let fails = rank == r.last();
        cluster
            .at(rank)
            .try_task(x.reduce(Sum), move |_| if fails { Err("no term".into()) } else { Ok(()) });
    }
    assert_fails(cluster.get_wait(&x), Failed, "no term");
    cluster.finish().unwrap();
}

fn the_terms_of_a_failed_value_are_skipped_on_every_rank(r: &Rig) {
    let cluster = r.cluster();
    let (mut sum, mut others) =
        (cluster.value(0, || 0), Vec::from_iter((0..r.size).map(|rank| cluster.value(rank, || 0))));
    cluster.try_task(sum.write(), |_| Err("no input".into()));
    others.iter_mut().for_each(|other| cluster.task((other.write(), sum.reduce(Sum)), |_| ()));
    others
        .iter()
        .chain([&sum])
        .for_each(|it| drop(assert_fails(cluster.get_wait(it), Failed, "no input")));
    cluster.finish().unwrap();
}

fn a_graph_repeats_until_its_condition_holds(r: &Rig) {
    let cluster = r.cluster();
    let (mut rounds, mut calls, mut sum) =
        (cluster.value(r.last(), Vec::new), cluster.value(0, || 0), cluster.value(0, || 0));
    let run = cluster.iterate(1000, |g| {
        let mut count = 0;
        g.labelled("log").task((Round, rounds.write()), |(round, rounds)| rounds.push(round));
        g.task((rounds.read(), sum.reduce(Sum)), |(rounds, sum)| *sum += rounds.len());
        g.until(sum.read(), |sum| *sum >= 10);
        g.task(calls.write(), move |calls| *calls = (count += 1, count).1);
    });
    let found = cluster
        .read_wait((rounds.read(), calls.read()), |(rounds, calls)| (rounds.clone(), *calls));
    assert_eq!((r.s.block_on(run).unwrap(), found.unwrap()), (4, (vec![0, 1, 2, 3], 4)));
    let idle = [
        cluster.iterate(usize::MAX, |_| ()),
        cluster.iterate(0, |g| g.task(sum.write(), |sum| *sum = 0)),
    ];
    assert_eq!(
        (idle.map(|it| r.s.block_on(it).unwrap()), cluster.get_wait(&sum).unwrap()),
        ([usize::MAX, 0], 10)
    );
    cluster.finish().unwrap();
}

fn a_failure_in_a_graph_names_its_task_and_ends_a_condition(r: &Rig) {
    let (cluster, mut line) = (r.cluster(), 0);
    let (mut a, mut b) = (cluster.value(r.last(), || 0), cluster.value(0, || 0));
    let run = cluster.iterate(usize::MAX, |g| {
        let fail = |(round, _): (usize, &mut i32)| assert!(round < 3 || quiet_panic("round 3"));
        line = (g.task((Round, a.write()), fail), line!()).1;
        g.task((a.read(), b.write()), |(_, b)| *b += 1);
        g.until(b.read(), |_| false);
    });
    let error = assert_fails(r.s.block_on(run), Panicked, "round 3");
    assert_eq!((error.location().file(), error.location().line()), (file!(), line));
    cluster.finish().unwrap();
}

fn a_graphs_task_runs_again_once_its_input_is_healed(r: &Rig) {
    let cluster = r.cluster();
    let (mut x, mut sum) = (cluster.empty(r.last()), cluster.empty(0));
    let run = cluster.iterate(3, |g| {
        g.try_task((Round, x.overwrite()), |(round, x)| {
            *x = Some(round.checked_sub(1).ok_or("too early")?);
            Ok(())
        });
        g.task(sum.overwrite(), |sum| *sum = Some(0));
        g.task((x.read(), sum.reduce(Sum)), |(x, sum)| *sum += x);
    });
    assert_eq!((cluster.get_wait(&sum).unwrap(), r.s.block_on(run).unwrap()), (1, 3));
    cluster.finish().unwrap();
}

fn a_graphs_body_is_called_in_the_order_of_its_rounds(r: &Rig) {
    let (cluster, mut calls) = (r.cluster(), 0);
    let (mut here, mut there, mut log) =
        (cluster.value(0, || ()), cluster.empty(r.last()), cluster.value(r.last(), Vec::new));
    cluster.iterate(20, |g| {
        g.task((here.commute(), there.overwrite()), move |(_, there)| {
            *there = Some((calls += 1, calls).1)
        });
        g.task((there.write(), log.write()), |(there, log)| log.push(*there));
    });
    assert_eq!(cluster.get_wait(&log).unwrap(), Vec::from_iter(1..=20));
    cluster.finish().unwrap();
}

fn nested_tasks_keep_the_rank_and_the_token(r: &Rig) {
    let (cluster, token, (sender, handles)) = (r.cluster(), StopToken::new(), mpsc::channel());
    token.stop();
    cluster.on(&r.s.under(&token)).at(r.last()).nest(&Async::new(()), move |inner, _| {
        sender.send(inner.submit((), |()| ())).unwrap();
    });
    let outcome = handles.recv().unwrap().map(|task| r.s.block_on(task).unwrap_err().kind());
    assert_eq!(outcome, (r.rank == r.last()).then_some(Cancelled));
    cluster.finish().unwrap();
}

fn an_unsized_value_comes_straight_from_its_owner(r: &Rig) {
    let cluster = r.cluster();
    let value = cluster.value(0, || Mutex::new(0));
    for rank in 1..r.size {
        let task = cluster
            .at(rank)
            .submit(value.read(), |it| std::mem::replace(&mut *it.lock().unwrap(), 9));
        task.into_iter().for_each(|task| assert_eq!(r.s.block_on(task).unwrap(), 0));
    }
    let sent = cluster.finish().unwrap().values_sent;
    assert_eq!(sent, if r.rank == 0 { r.last() as u64 } else { 0 });
}

fn overwrites_away_from_the_owner_keep_one_copy(r: &Rig) {
    let cluster = r.cluster();
    let mut value = cluster.empty(0);
    for i in 0..50 {
        cluster.at(r.last()).task(value.overwrite(), move |value| *value = Some(i));
        cluster.task(value.write(), move |value| assert_eq!(*value, i));
    }
    assert_eq!(cluster.finish().unwrap().peak_copies, u64::from(r.rank > 0 && r.rank == r.last()));
}

fn copies_that_fit_the_budget_come_once(r: &Rig) {
    let cluster = Cluster::builder().memory_budget(16).build(&r.world, &r.s).unwrap();
    let parts = cluster.partition::<u8>(17, 1, |_| 0);
    (0..5).for_each(|_| assert_eq!(cluster.read_wait(parts.read(..16), <[u8]>::len).unwrap(), 16));
    assert_eq!(cluster.counters().values_received, if r.rank == 0 { 0 } else { 16 });
    // The room for part 16 is that of part 0, which this task needs too.
    cluster.read_wait([parts.read(0), parts.read(16)], |_| ()).unwrap();
    assert!(cluster.finish().unwrap().peak_bytes <= 16);
}

fn copies_stay_within_the_budget_and_come_again(r: &Rig) {
    const LEN: usize = 1000;
    // Ranks may differ in it.
    let budget = 8 * LEN * (3 + r.rank as usize);
    let cluster = Cluster::builder().memory_budget(budget).build(&r.world, &r.s).unwrap();
    let mut parts = cluster.partition::<u64>(20 * LEN, LEN, |_| 0);
    let mut values = Vec::from_iter((0..20).map(|_| cluster.sized(0, 8 * LEN)));
    for (i, value) in values.iter_mut().enumerate() {
        cluster.task((value.overwrite(), parts.write(i)), move |(value, part)| {
            *value = Some(vec![i as u64; LEN]);
            part.fill(1);
        });
    }
    let mut sums = Vec::from_iter((0..r.size).map(|rank| cluster.value(rank, || 0)));
    for i in (0..20).chain(0..20) {
        for sum in &mut sums {
            cluster.task((values[i].read(), parts.read(i), sum.write()), |(value, part, sum)| {
                *sum += value.iter().chain(part).sum::<u64>();
            });
        }
    }
    sums.iter().for_each(|sum| assert_eq!(cluster.get_wait(sum).unwrap(), 2 * 210 * LEN as u64));
    let counters = cluster.counters();
    assert!(counters.peak_bytes <= budget as u64, "{counters:?}");
    assert_eq!(counters.values_received, if r.rank == 0 { 0 } else { 80 } + r.last() as u64);
    // One task may need more.
    assert_eq!(
        cluster.read_wait(parts.read(..), |all| all.iter().sum::<u64>()).unwrap(),
        20 * LEN as u64
    );
    cluster.finish().unwrap();
}

fn a_transfer_of_parts_can_be_cancelled_at_any_time(r: &Rig) {
    const LEN: usize = 1 << 16;
    for (delay, stopped) in (0..8).map(|it| (it * it * 4, it % r.size)) {
        let (cluster, token) = (
            Cluster::builder().piece_size(1 << 14).max_requests(1).build(&r.world, &r.s).unwrap(),
            StopToken::new(),
        );
        let mut parts = cluster.partition::<u64>(LEN, LEN, |_| 0);
        cluster.task(parts.write(0), |items| items.fill(7));
        // The transfers inherit the token.
        let sum = r.s.under(&token).block_on(async {
            cluster.at(r.last()).submit(parts.read(0), |items| items.iter().sum::<u64>())
        });
        drop(parts);
        r.world.barrier();
        (0..delay).for_each(|_| r.s.block_on(r.s.spawn(epochal::yield_now())).unwrap());
        (r.rank == stopped).then(|| token.stop());
        match sum.map(|sum| r.s.block_on(sum)) {
            Some(Ok(sum)) => assert_eq!(sum, 7 * LEN as u64),
            Some(failed) => drop(assert_fails(failed, Cancelled, "")),
            None => {}
        }
        cluster.finish().unwrap();
    }
}

fn plain_vectors_travel_as_they_lie_in_memory(r: &Rig) {
    let cluster = r.cluster();
    // Serialised, each of these items would take one byte.
    for len in [0, 1, 256, 257, 100_000] {
        let values = (
            cluster.value(0, || vec![1u64; len]),
            cluster.value(0, || Box::<[i128]>::from(vec![-1; len])),
        );
        let before = cluster.counters().bytes_received;
        assert_eq!(cluster.get_wait(&values.0).unwrap(), vec![1; len]);
        assert_eq!(*cluster.get_wait(&values.1).unwrap(), vec![-1; len]);
        assert_eq!(
            cluster.counters().bytes_received - before,
            if r.rank == 0 { 0 } else { 24 * len as u64 }
        );
    }
    cluster.finish().unwrap();
}
