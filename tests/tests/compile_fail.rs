//! What must not build. `TRYBUILD=overwrite` refreshes the expected messages.
#![cfg(not(any(loom, epochal_sanitizer)))]

use epochal::{
    Async, CommuteBuffer, ReadBuffer, ReadGuard, ScopedScheduler, WriteBuffer, WriteGuard,
};
use static_assertions::{assert_impl_all, assert_not_impl_any};
use std::cell::Cell;
use std::sync::MutexGuard;

assert_impl_all!(ReadBuffer<u8>: Clone, Send, Sync);
assert_impl_all!(WriteBuffer<u8>: Send, Sync);
assert_impl_all!(Async<u8>: Send, Sync);
assert_not_impl_any!(WriteBuffer<u8>: Clone);
assert_not_impl_any!(ScopedScheduler: Send);
assert_not_impl_any!(epochal::Recorder<'static>: Send, Sync);

macro_rules! cross_threads_only_with_send_and_sync {
    ($($holder:ident),*) => {$(
        assert_not_impl_any!($holder<Cell<u8>>: Send, Sync);
        assert_not_impl_any!($holder<MutexGuard<'static, u8>>: Send, Sync);
    )*};
}
cross_threads_only_with_send_and_sync!(
    Async,
    CommuteBuffer,
    ReadBuffer,
    WriteBuffer,
    ReadGuard,
    WriteGuard
);

#[test]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/*.rs");
}
