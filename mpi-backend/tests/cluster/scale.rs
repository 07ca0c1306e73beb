//! What grows with the ranks and with the steps. Each is a job of its own.

use crate::jobs::initialise;
use epochal::Sum;
use epochal::anywhere::{Iterate, Submit};
use epochal_mpi::prelude::*;
use mpi::collective::SystemOperation;
use mpi::traits::*;
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub fn messages_grow_as_log_p(_: &str) {
    let (universe, pool) = (initialise(), PoolScheduler::new(1).unwrap());
    let (world, size) = (universe.world(), universe.world().size());
    let busiest = |work: &dyn Fn(&Cluster)| {
        let [with, without] = [work, &|_| ()].map(|work| {
            let cluster = Cluster::new(&world, &pool).unwrap();
            work(&cluster);
            cluster.finish().unwrap().mpi_messages_sent
        });
        let mut most = 0u64;
        world.all_reduce_into(&(with - without), &mut most, SystemOperation::max());
        most
    };
    let broadcast = busiest(&|cluster| {
        let mut value = cluster.sized(1, 4);
        cluster.task(value.overwrite(), |value| *value = Some(7));
        assert_eq!(cluster.get_wait(&value).unwrap(), 7);
    });
    let [any_order, in_order] = [false, true].map(|in_order| {
        busiest(&|cluster| {
            let mut sum = cluster.value(1, || 0);
            for to in (0..3 * size).map(|task| cluster.at(task % size)) {
                match in_order {
                    true => to.task(sum.reduce_in_order(Sum), |sum| *sum += 1),
                    false => to.task(sum.reduce(Sum), |sum| *sum += 1),
                }
            }
            let found =
                cluster.submit(sum.read(), |sum| *sum).map(|sum| pool.block_on(sum).unwrap());
            assert_eq!(found, (cluster.rank() == 1).then_some(3 * size));
        })
    });
    (world.rank() == 0).then(|| println!("  the busiest rank sends {broadcast} for a broadcast, {any_order} and {in_order} for a reduction"));
    let log = u64::from(size.ilog2());
    assert_eq!([broadcast, any_order, in_order], [log, 2 * log, 2 * log]);
}

static ALIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: it passes each call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(ALIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: passed on from the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        ALIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: passed on from the caller.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

pub fn a_time_loops_memory_is_flat(_: &str) {
    // The default window would grow, and give way, whenever the other rank lost its core.
    let pool = PoolScheduler::builder().participants(1).window(Some(2304));
    let (universe, pool) =
        (initialise(), pool.patience(std::time::Duration::from_secs(60)).build().unwrap());
    let cluster = Cluster::new(&universe.world(), &pool).unwrap();
    let (mut clock, mut cells) =
        (cluster.value(0, || 0), cluster.partition::<u32>(2, 1, |part| part as Rank));
    let mut sum = cluster.value(0, || 0);
    let [short, long] = [5_000, 50_000].map(|steps| {
        // Rank 0 needs nothing of rank 1, and so could run ahead.
        cluster.task(clock.write(), |clock| *clock = 0);
        for _ in 0..steps {
            cluster.task((clock.write(), cells.write(0)), |(clock, cell)| {
                (*clock, cell[0]) = (*clock + 1, *clock)
            });
            cluster.task(
                (cells.read(0), cells.write(1), sum.reduce_in_order(Sum)),
                |(left, right, sum)| (right[0], *sum) = (left[0] + 1, 1),
            );
        }
        assert_eq!(cluster.read_wait(cells.read(1), |cell| cell[0]).unwrap(), steps);
        PEAK.load(Relaxed)
    });
    println!(
        "  rank {} has at most {short} bytes in 5,000 steps, and {long} in 50,000",
        cluster.rank()
    );
    assert!(long < 2 * short);
    assert_eq!(cluster.get_wait(&sum).unwrap(), 55_000);
    cluster.finish().unwrap();
}
