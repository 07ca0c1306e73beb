//! What each `mpirun` runs. MPI starts once in a process, so a test of its start or end is a job.

use crate::rig::{Rig, assert_fails, assert_panics, quiet_panic};
use crate::{departures, messages, mixed_programs, modes, programs, scale, values};
use epochal::ErrorKind::{Cancelled, Setup};
use epochal_mpi::prelude::*;
use mpi::environment::Universe;
use mpi::topology::{InterCommunicator, SimpleCommunicator};
use mpi::traits::*;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

pub struct Job {
    pub name: &'static str,
    pub ranks: &'static [u8],
    pub run: fn(&str),
}

pub const JOBS: &[Job] = &[
    Job { name: "cases", ranks: &[1, 2, 4], run: cases },
    Job { name: "mpi_must_run_with_threads", ranks: &[1], run: mpi_must_run_with_threads },
    Job { name: "a_rank_finalises_in_mid_transfer", ranks: &[2], run: finalises_in_mid_transfer },
    Job {
        name: "an_intercommunicator_is_refused",
        ranks: &[2],
        run: an_intercommunicator_is_refused,
    },
    Job { name: "a_main_thread_panics", ranks: &[2], run: a_main_thread_panics },
    Job {
        name: "clusters_close_before_mpi_ends",
        ranks: &[2],
        run: clusters_close_before_mpi_ends,
    },
    Job { name: "messages_grow_as_log_p", ranks: &[4, 8, 16], run: scale::messages_grow_as_log_p },
    Job {
        name: "a_time_loops_memory_is_flat",
        ranks: &[2],
        run: scale::a_time_loops_memory_is_flat,
    },
    #[cfg(feature = "cuda")]
    Job {
        name: "arrays_reach_each_ranks_device",
        ranks: &[1, 2],
        run: crate::arrays::arrays_reach_each_ranks_device,
    },
];

pub fn initialise() -> Universe {
    mpi::initialize_with_threading(mpi::Threading::Multiple).unwrap().0
}

fn cases(filter: &str) {
    let universe = initialise();
    let mut cases =
        [messages::CASES, values::CASES, modes::CASES, programs::CASES, mixed_programs::CASES]
            .concat();
    if universe.world().size() > 1 {
        cases.extend(departures::CASES);
    }
    cases.into_iter().filter(|(name, _)| name.contains(filter)).for_each(Rig::run);
}

fn mpi_must_run_with_threads(_: &str) {
    let (world, s) = (SimpleCommunicator::world(), DebugScheduler::new());
    assert_fails(Cluster::new(&world, &s), Setup, "MPI is not running");
    let universe = mpi::initialize_with_threading(mpi::Threading::Serialized).unwrap().0;
    let error = assert_fails(Cluster::new(&world, &s), Setup, "thread level is Serialized");
    assert!(error.to_string().contains("initialize_with_threading(mpi::Threading::Multiple)"));
    assert_eq!(error.location().file(), file!());
    drop(universe);
    assert_fails(Cluster::new(&world, &s), Setup, "MPI is not running");
}

fn an_intercommunicator_is_refused(_: &str) {
    let universe = initialise();
    let (own, world) = (SimpleCommunicator::self_comm(), universe.world());
    // SAFETY: both communicators are live, and the call sets the new handle, which nothing else owns.
    let bridge = unsafe {
        let (mut raw, other) = (mpi::ffi::RSMPI_COMM_NULL, 1 - world.rank());
        mpi::ffi::MPI_Intercomm_create(own.as_raw(), 0, world.as_raw(), other, 0, &mut raw);
        InterCommunicator::from_raw(raw)
    };
    assert_fails(Cluster::new(&bridge, &DebugScheduler::new()), Setup, "intercommunicator");
}

fn finalises_in_mid_transfer(_: &str) {
    let (universe, pool) = (initialise(), PoolScheduler::new(1).unwrap());
    let builder = Cluster::builder().piece_size(1 << 14).max_requests(2);
    let cluster = builder.build(&universe.world(), &pool).unwrap();
    std::mem::forget(Cluster::new(&universe.world(), &pool).unwrap());
    let (content, mut large) = (vec![0.5f64; 1 << 20], Async::<Vec<f64>>::empty());
    let mut never = Async::<u8>::empty();
    cluster.receive(never.overwrite(), 1 - cluster.rank(), 1);

    if cluster.rank() == 0 {
        cluster.send(Async::new(content).read(), 1, 0);
        while cluster.counters().values_sent == 0 {
            std::thread::yield_now();
        }
        drop(universe);
        assert_fails(never.get_wait(), Cancelled, "finalised MPI");
        let late = cluster.send(Async::new(1).read(), 1, 2);
        assert_fails(pool.block_on(late), Cancelled, "finalised MPI");
    } else {
        cluster.receive(large.overwrite(), 0, 0);
        assert!(*large.get_wait().unwrap() == content);
        assert_fails(never.get_wait(), Cancelled, "rank 0 left the cluster: it finalised MPI");
    }
    assert_fails(cluster.finish(), Cancelled, "rank 0 left");
}

fn a_main_thread_panics(_: &str) {
    assert_panics("the end", || {
        let (universe, pool) = (initialise(), PoolScheduler::new(1).unwrap());
        let cluster = Cluster::new(&universe.world(), &pool).unwrap();
        let value = cluster.value(1, || 1);
        if cluster.rank() == 0 {
            assert_fails(
                cluster.get_wait(&value),
                Cancelled,
                "rank 1 left the cluster: it panicked",
            );
        }
        quiet_panic("the end")
    });
    assert!(mpi::environment::is_finalized());
}

/// MPICH stops locking as it enters `MPI_Finalize`, so no thread may be polling by then.
fn clusters_close_before_mpi_ends(_: &str) {
    static REFUSAL: OnceLock<Option<epochal::Error>> = OnceLock::new();
    extern "C" fn never_copy(
        _: mpi::ffi::MPI_Comm,
        _: c_int,
        _: *mut c_void,
        _: *mut c_void,
        _: *mut c_void,
        _: *mut c_int,
    ) -> c_int {
        unreachable!("nothing duplicates that communicator")
    }
    extern "C" fn on_entry(
        _: mpi::ffi::MPI_Comm,
        _: c_int,
        _: *mut c_void,
        _: *mut c_void,
    ) -> c_int {
        REFUSAL.get_or_init(|| {
            Cluster::new(&SimpleCommunicator::self_comm(), &DebugScheduler::new()).err()
        });
        0
    }
    let (universe, pool) = (
        initialise(),
        PoolScheduler::builder().participants(2).failure_hook(|_| ()).build().unwrap(),
    );
    let (cluster, mut never) =
        (Cluster::new(&universe.world(), &pool).unwrap(), Async::<u8>::empty());
    cluster.receive(never.overwrite(), 1 - cluster.rank(), 0);
    // SAFETY: MPI is running, and neither callback reads the attribute. MPI deletes the latest one first.
    unsafe {
        let mut key = 0;
        mpi::ffi::MPI_Comm_create_keyval(Some(never_copy), Some(on_entry), &mut key, null_mut());
        mpi::ffi::MPI_Comm_set_attr(mpi::ffi::RSMPI_COMM_SELF, key, null_mut());
    }
    drop((cluster, universe));
    assert_fails(REFUSAL.get().cloned().flatten().map_or(Ok(()), Err), Setup, "MPI is not running");
    assert_fails(never.get_wait(), Cancelled, "left the cluster");
}
