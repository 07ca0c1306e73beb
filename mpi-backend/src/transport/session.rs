//! Joining a running MPI, and closing every wire before it is finalised.

use super::wire::{Limits, Wire};
use super::{Endpoint, watcher};
use mpi::Threading;
use mpi::environment::{is_finalized, is_initialized, threading_support};
use mpi::ffi::{self, MPI_Comm};
use mpi::topology::Communicator;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::{Arc, Once, PoisonError, RwLock};

const INITIALISE: &str = "initialise it with \
    `mpi::initialize_with_threading(mpi::Threading::Multiple)`, and keep the universe";

/// Read while an endpoint is made, so that finalising cannot miss one.
static IS_FINALISING: RwLock<bool> = RwLock::new(false);

/// Makes this rank's endpoint, on a communicator of its own with the ranks of `parent`. It also returns each rank's `budget`.
pub(crate) fn join(
    parent: &impl Communicator,
    limits: Limits,
    budget: u64,
) -> Result<(Arc<Endpoint>, Vec<u64>), String> {
    let is_finalising = IS_FINALISING.read().unwrap_or_else(PoisonError::into_inner);
    if *is_finalising || is_finalized() || !is_initialized() {
        return Err(format!("MPI is not running; {INITIALISE}"));
    }
    let level = threading_support();
    if level != Threading::Multiple {
        return Err(format!(
            "MPI's thread level is {level:?}, and a cluster needs Multiple; {INITIALISE}"
        ));
    }
    let mut is_inter = 0;
    // SAFETY: MPI is running, and the handle is that of a live communicator.
    unsafe { ffi::MPI_Comm_test_inter(parent.as_raw(), &mut is_inter) };
    if is_inter != 0 {
        return Err("a cluster cannot span an intercommunicator; merge it first".into());
    }
    close_wires_at_finalisation();

    let (mut own, mut budgets) = (MaybeUninit::uninit(), vec![0u64; parent.size() as usize]);
    // SAFETY: as above, the split sets `own` if it succeeds, and each rank has its place in `budgets`. The thread level was checked, and
    // the wire is closed before MPI is finalised, since its endpoint is watched.
    let wire = unsafe {
        // Unlike a duplicate, a split copies none of the application's attributes, whose destructors
        // would run on our thread.
        let code = ffi::MPI_Comm_split(parent.as_raw(), 0, parent.rank(), own.as_mut_ptr());
        if code != ffi::MPI_SUCCESS as c_int {
            return Err(format!("MPI could not copy the communicator: error code {code}"));
        }
        ffi::MPI_Comm_set_errhandler(own.assume_init(), ffi::RSMPI_ERRORS_ARE_FATAL);
        let (one, all, word) =
            ((&raw const budget).cast(), budgets.as_mut_ptr().cast(), ffi::RSMPI_UINT64_T);
        ffi::MPI_Allgather(one, 1, word, all, 1, word, own.assume_init());
        Wire::new(own.assume_init(), limits)
    };
    let endpoint = Arc::new(Endpoint::new(parent.rank(), parent.size(), wire));
    watcher::watch(endpoint.clone());
    Ok((endpoint, budgets))
}

fn close_wires() {
    *IS_FINALISING.write().unwrap_or_else(PoisonError::into_inner) = true;
    watcher::close_all();
}

/// Our `MPI_Finalize` comes before MPI's own, as its profiling interface allows: MPICH stops locking on entry, when other threads
/// may be polling. It is weak, so that a program can define its own, and only assembly can say so.
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod interposer {
    use super::{c_int, c_void, close_wires, ffi};

    type Finalize = unsafe extern "C" fn() -> c_int;

    std::arch::global_asm!(".weak MPI_Finalize", ".set MPI_Finalize, {}", sym finalize);

    /// Makes the linker take this module's object file.
    #[used]
    static ANCHOR: Finalize = finalize;

    #[inline(never)]
    extern "C" fn finalize() -> c_int {
        close_wires();
        // SAFETY: the next function of this name is a profiler's or MPI's, and has this type. A static MPI has none.
        unsafe {
            let next = libc::dlsym(libc::RTLD_NEXT, c"MPI_Finalize".as_ptr());
            std::mem::transmute::<*mut c_void, Option<Finalize>>(next).unwrap_or(ffi::PMPI_Finalize)(
            )
        }
    }
}

/// For a caller that passes ours by, as Fortran may. MPI starts by deleting the attributes of `MPI_COMM_SELF`, while all of it
/// still works.
fn close_wires_at_finalisation() {
    extern "C" fn never_copy(
        _: MPI_Comm,
        _: c_int,
        _: *mut c_void,
        _: *mut c_void,
        _: *mut c_void,
        is_copied: *mut c_int,
    ) -> c_int {
        // SAFETY: MPI passes a flag for the callback to set.
        unsafe { is_copied.write(0) };
        ffi::MPI_SUCCESS as c_int
    }

    extern "C" fn finalising(_: MPI_Comm, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
        close_wires();
        ffi::MPI_SUCCESS as c_int
    }

    static ONCE: Once = Once::new();
    // SAFETY: the caller saw that MPI is running, and neither callback reads the attribute.
    ONCE.call_once(|| unsafe {
        let mut key = 0;
        ffi::MPI_Comm_create_keyval(Some(never_copy), Some(finalising), &mut key, ptr::null_mut());
        ffi::MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key, ptr::null_mut());
    });
}
