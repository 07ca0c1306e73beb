//! Stands in for `unix` on other systems.

pub(super) fn with_signals_blocked<R>(f: impl FnOnce() -> R) -> R {
    f()
}

pub(super) fn use_all_cpus() {}

pub(crate) fn at_exit(_: extern "C" fn()) {}

pub(crate) fn trim_heap() {}
