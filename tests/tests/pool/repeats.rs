//! How a repeated graph uses the workers.

use crate::pool;
use epochal::Round;
use epochal::prelude::*;
use epochal_contract::support::{Count, join};

tests! {

fn a_graph_ends_while_the_other_workers_are_stuck() {
    let (pool, stuck, mut counts) = (pool(4), Count::default(), [0; 32].map(Async::new));
    for stuck in vec![stuck.clone(); 3] {
        pool.submit((), move |()| (stuck.bump(), stuck.await_reaching(4)));
    }
    stuck.await_reaching(3);
    let run = pool.repeat(2000, |g| counts.iter_mut().for_each(|it| g.submit(it.write(), |it| *it += 1)));
    assert_eq!((join(&pool, run), *counts[31].get_wait().unwrap()), (2000, 2000));
    stuck.bump();
}

fn a_graph_spreads_over_every_worker_from_its_first_round() {
    let (pool, arrived) = (pool(4), Count::default());
    let run = pool.repeat(1, |g| for arrived in vec![arrived.clone(); 4] {
        g.submit((), move |()| (arrived.bump(), arrived.await_reaching(4)).1);
    });
    assert_eq!(join(&pool, run), 1);
}

fn a_large_graph_of_long_tasks_spreads_within_its_first_round() {
    let (pool, arrived) = (pool(4), Count::default());
    let run = pool.repeat(1, |g| {
        (0..2000).for_each(|_| g.submit((), |()| _ = (0..5000).map(std::hint::black_box).sum::<u64>()));
        for (arrived, gap) in vec![arrived.clone(); 2].into_iter().zip([100, 0]) {
            g.submit((), move |()| (arrived.bump(), arrived.await_reaching(2)).1);
            (0..gap).for_each(|_| g.submit((), |()| ()));
        }
    });
    assert_eq!(join(&pool, run), 1);
}

fn a_round_begins_before_the_last_has_ended() {
    let (pool, ahead) = (pool(2), Count::default());
    let seen = ahead.clone();
    let run = pool.repeat(3, |g| {
        g.submit(Round, move |round| seen.await_reaching(if round == 0 { 3 } else { 0 }));
        g.submit((), move |()| ahead.bump());
    });
    assert_eq!(join(&pool, run), 3);
}

fn a_hundred_thousand_tasks_repeat_on_many_more_workers_than_cores() {
    let (pool, mut ring) = (pool(32), Vec::from_iter((0..1000).map(|_| Async::new(0))));
    let run = pool.repeat(5, |g| for i in 0..100_000 {
        let (before, own) = (ring[(i + 500) % 1000].read(), ring[i % 1000].write());
        g.submit((before, own), |(before, own)| *own = before + 1);
    });
    assert_eq!((join(&pool, run), *ring[999].get_wait().unwrap()), (5, 1000));
}

}
