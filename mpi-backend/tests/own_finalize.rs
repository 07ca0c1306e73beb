//! A program can define `MPI_Finalize`, as a profiler does.

use epochal_mpi::prelude::*;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static WAS_CALLED: AtomicBool = AtomicBool::new(false);

#[unsafe(no_mangle)]
extern "C" fn MPI_Finalize() -> c_int {
    WAS_CALLED.store(true, Relaxed);
    // SAFETY: passed on from the caller.
    unsafe { mpi::ffi::PMPI_Finalize() }
}

#[test]
fn the_programs_own_is_called() {
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Multiple).unwrap();
    Cluster::new(&universe.world(), &DebugScheduler::new()).unwrap().finish().unwrap();
    drop(universe);
    assert!(WAS_CALLED.load(Relaxed));
}
