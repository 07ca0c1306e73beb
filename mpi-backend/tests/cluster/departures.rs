//! Ranks that leave early, or run another program. These cases need two ranks or more.
#![forbid(unsafe_code)]

use crate::rig::{Rig, assert_fails};
use epochal::ErrorKind::{Cancelled, Failed, Refused};
use epochal_mpi::prelude::*;
use mpi::traits::*;

crate::cases![
    a_rank_that_leaves_fails_only_its_dependants,
    a_dropped_scheduler_fails_its_ranks_values,
    a_failure_whose_receiver_has_gone_is_still_reported,
    ranks_that_wait_for_each_other_by_mistake_get_errors,
    a_task_that_one_rank_leaves_out_is_noticed,
    finishing_notices_a_difference_that_sent_nothing,
    a_value_of_different_types_is_an_error,
];

fn a_rank_that_leaves_fails_only_its_dependants(r: &Rig) {
    let cluster = r.cluster();
    let (lost, mut dependant) = (cluster.value(r.last(), || 1), cluster.value(0, || 2));
    let unrelated = cluster.value(0, || 3);
    if r.rank == r.last() {
        r.world.barrier();
        return drop(cluster);
    }
    cluster.submit((lost.read(), dependant.write()), |(lost, dependant)| *dependant += lost);
    let send = cluster.send(Async::new(1).read(), r.last(), 0);
    r.s.run_all();
    r.world.barrier();

    let words = format!("rank {} left the cluster: it dropped its cluster", r.last());
    assert_fails(cluster.get_wait(&dependant), Cancelled, &words);
    assert_fails(r.s.block_on(send), Cancelled, &words);
    let later = cluster.receive(Async::<u8>::empty().overwrite(), r.last(), 0);
    assert_fails(r.s.block_on(later), Cancelled, &words);
    assert_eq!(cluster.get_wait(&unrelated).unwrap(), 3);
    assert_fails(cluster.finish(), Cancelled, &words);
}

fn a_dropped_scheduler_fails_its_ranks_values(r: &Rig) {
    let doomed = PoolScheduler::new(1).unwrap();
    let cluster = Cluster::new(&r.world, &if r.rank == 0 { doomed.route() } else { r.s }).unwrap();
    drop(doomed);
    assert_fails(cluster.get_wait(&cluster.value(0, || 1)), Cancelled, "");
    cluster.finish().unwrap();
}

fn a_failure_whose_receiver_has_gone_is_still_reported(r: &Rig) {
    for drops_cluster in [false, true] {
        let doomed = PoolScheduler::builder().participants(1).failure_hook(|_| ()).build().unwrap();
        let own = if r.rank == 1 { doomed.route() } else { r.s };
        let cluster = Cluster::new(&r.world, &own).unwrap();
        let (mut gate, log) = (Async::new(()), r.unhandled.clone());
        let hook = move |error: &epochal::Error| log.lock().unwrap().push(error.to_string());
        let writer = PoolScheduler::builder().participants(1).failure_hook(hook).build().unwrap();
        let (key, mut value) = (gate.write(), cluster.value(0, || 0));
        let fail = move |_: &mut i32| gate.get_wait().map(|()| Err::<(), _>("no input".into()))?;
        cluster.on(&writer).try_submit(value.write(), fail);
        cluster.at(1).submit(value.read(), |_| ());
        own.run_all();
        // Frames keep their order, so once this has come rank 1's ask has too.
        cluster.get_wait(&cluster.value(1, || ())).unwrap();
        own.run_all();
        r.world.barrier();

        if r.rank == 1 && drops_cluster {
            drop(cluster);
            key.skip();
            continue;
        }
        if r.rank == 1 {
            // It is cancelled by the reply's wake.
            doomed.shutdown(epochal::Shutdown::Cancel);
        }
        if drops_cluster {
            let left = cluster.receive(Async::<()>::empty().overwrite(), 1, 0);
            assert_fails(r.s.block_on(left), Cancelled, "left the cluster");
        } else {
            r.world.barrier();
        }
        key.skip();
        let finished = cluster.finish().err().map(|error| error.to_string());
        r.s.run_all();
        writer.run_all();
        drop(value);
        let reports = r.unhandled.lock().unwrap().drain(..).chain(finished).collect::<String>();
        assert_eq!(reports.contains("no input"), r.rank == i32::from(!drops_cluster), "{reports}");
    }
}

fn ranks_that_wait_for_each_other_by_mistake_get_errors(r: &Rig) {
    let cluster = r.cluster();
    let value = cluster.value(r.next, || 1);
    let handle = cluster.at(r.rank).submit(value.read(), |_| ()).unwrap();
    assert_fails(r.s.block_on(handle), Refused, "every rank must make the same values and tasks");
    assert_fails(cluster.finish(), Refused, "differ");
}

fn a_task_that_one_rank_leaves_out_is_noticed(r: &Rig) {
    let cluster = r.cluster();
    let mut value = cluster.value(0, || 1);
    if r.rank != 0 {
        cluster.submit(value.write(), |value| *value = 2);
    }
    match cluster.get_wait(&value) {
        own if r.rank == 0 => assert_eq!(own.unwrap(), 1),
        stale => drop(assert_fails(stale, Refused, &format!("ranks 0 and {} differ", r.rank))),
    }
    assert_fails(cluster.finish(), Refused, "differ");
}

fn finishing_notices_a_difference_that_sent_nothing(r: &Rig) {
    let cluster = r.cluster();
    if r.rank == 0 {
        cluster.value(0, || 1);
    }
    assert_fails(cluster.finish(), Refused, "differ");
}

fn a_value_of_different_types_is_an_error(r: &Rig) {
    let cluster = r.cluster();
    if r.rank == 0 {
        cluster.get_wait(&cluster.value(0, || 1u8)).unwrap();
    } else {
        assert_fails(cluster.get_wait(&cluster.value(0, || 1i8)), Failed, "this receive is for a");
    }
    cluster.finish().unwrap();
}
