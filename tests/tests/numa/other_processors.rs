//! This machine, through an hwloc that has no `x86` component, as on AArch64 and POWER.

use epochal::numa::Topology;
use epochal::prelude::*;
use epochal_contract::support::join;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_ulong, c_void};

thread_local! {
    /// While it is set, this thread's hwloc lacks the component. It counts the requests for it.
    static REFUSALS: Cell<Option<usize>> = const { Cell::new(None) };
}

type SetComponents = unsafe extern "C" fn(*mut c_void, c_ulong, *const c_char) -> c_int;

/// Stands before hwloc's function, and can give it a name that it does not know in place of `x86`.
// SAFETY: it has the signature of the function that it replaces, and ends by calling that.
#[unsafe(no_mangle)]
unsafe extern "C" fn hwloc_topology_set_components(
    topology: *mut c_void,
    flags: c_ulong,
    mut name: *const c_char,
) -> c_int {
    // SAFETY: hwloc requires a C string of its callers.
    if let Some(refusals) = REFUSALS.get().filter(|_| unsafe { CStr::from_ptr(name) } == c"x86") {
        REFUSALS.set(Some(refusals + 1));
        name = c"absent".as_ptr();
    }
    // SAFETY: hwloc is linked, and its function has this type. The arguments are the caller's, or a C string.
    unsafe {
        let real = libc::dlsym(libc::RTLD_NEXT, c"hwloc_topology_set_components".as_ptr());
        std::mem::transmute::<*mut c_void, SetComponents>(real)(topology, flags, name)
    }
}

tests! {

fn it_starts_where_hwloc_has_no_x86_component() {
    let cpus = |topology: Topology| Vec::from_iter(topology.nodes().iter().map(|it| it.cpus.clone()));
    let expected = cpus(Topology::detect().unwrap());
    REFUSALS.set(Some(0));
    let numa = NumaScheduler::new().unwrap();
    assert_eq!(REFUSALS.get(), Some(1), "the component should be switched off where there is one");
    assert_eq!(cpus(numa.status().topology), expected);
    assert_eq!(join(&numa, numa.spawn(async { 1 })), 1);
}

}
