//! Tasks that submit tasks on the values that are delegated to them.

use crate::patient;
use epochal::anywhere::Submit;
use epochal::prelude::*;
use epochal::{Route, Sum};
use epochal_contract::support::{Count, gate, within_deadline};

const PARENTS: usize = if cfg!(epochal_sanitizer) { 10_000 } else { 100_000 };

fn add_two<'scope>(to: &impl Submit<'scope>, count: &mut Async<usize>) {
    (0..2).for_each(|_| to.task(count.reduce(Sum), |count| *count += 1));
}

fn in_a_chain(s: &Route, parents: usize, count: &mut Async<usize>) {
    if parents > 0 {
        s.nest(count, move |s, count| (in_a_chain(s, parents - 1, count), add_two(s, count)).1);
    }
}

fn in_a_tree(s: &Route, counts: &mut [Async<usize>]) {
    s.nest(counts, |s, counts| match counts {
        [count] => add_two(s, count),
        _ => counts.chunks_mut(counts.len().div_ceil(4)).for_each(|part| in_a_tree(s, part)),
    });
}

tests! {

fn a_hundred_thousand_parents_need_no_extra_thread() {
    for participants in [1, 2] {
        let threads = Count::default();
        let started = threads.clone();
        let pool = patient(participants).on_thread_start(move |_| started.bump()).build().unwrap();
        let ((late, key), mut counts) = (gate(), Vec::from_iter((0..PARENTS).map(|_| Async::new(0))));
        let late = late.into_shared();
        for count in &mut counts {
            pool.nest((&late, count), |s, (_, count)| add_two(s, count));
        }
        key.skip();
        in_a_chain(&pool.route(), PARENTS, &mut counts[0]);
        counts.chunks_mut(16).for_each(|some| in_a_tree(&pool.route(), some));
        let total: usize = counts.iter().map(|count| count.get_wait().unwrap()).sum();
        assert_eq!(total, 6 * PARENTS);
        assert!(threads.get() <= participants, "{} threads", threads.get());
    }
}

fn parents_of_different_values_submit_at_once() {
    let (pool, met) = (patient(2).build().unwrap(), Count::default());
    let mut counts = [Async::new(0), Async::new(0)];
    for count in &mut counts {
        let met = met.clone();
        pool.nest(count, move |s, count| (met.bump(), met.await_reaching(2), add_two(s, count)).2);
    }
    assert!(counts.iter().all(|count| *count.get_wait().unwrap() == 2));
}

fn a_sized_value_that_children_fill_counts_until_it_is_dropped() {
    let pool = patient(2).memory_budget(4000).build().unwrap();
    let program = pool.submit((), |()| {
        let mut sum = Async::new(0);
        for term in 0..200 {
            let mut value = Async::sized(1000);
            epochal::current_scheduler().nest(&mut value, move |s, value| s.task(value.overwrite(), move |it| *it = Some(term)));
            epochal::submit((value.read(), sum.write()), |(term, sum)| *sum += term);
        }
        sum
    });
    assert_eq!(pool.block_on(program).unwrap().take_wait().unwrap(), 19_900);
    pool.run_all();
    let counters = pool.counters();
    assert!((1000..=4000).contains(&counters.peak_bytes) && counters.bytes_alive == 0, "{counters:?}");
}

}

#[test]
fn a_value_comes_back_though_its_parents_pool_has_gone() {
    within_deadline(|| {
        let [parents, children] = [1, 1].map(|size| PoolScheduler::new(size).unwrap());
        let (mut value, (late, key), route) = (Async::new(1), gate(), children.route());
        parents.nest(&mut value, move |_, value| {
            route.task((late.read(), value.write()), |(_, value)| *value += 1);
        });
        parents.run_all();
        drop(parents);
        key.skip();
        assert_eq!(*value.get_wait().unwrap(), 2);
    });
}
