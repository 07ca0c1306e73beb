//! Stands in for `nesting` where there are no thread-locals: destructors simply recurse.

pub(crate) fn is_too_deep() -> bool {
    false
}

pub(crate) fn run(destroy: impl FnOnce()) {
    destroy();
}
