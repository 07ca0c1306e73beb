//! What every call goes through, and the ways that one can fail.
#![forbid(unsafe_code)]

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::{env, fmt, process};

pub const INVALID_VALUE: u32 = 1;
pub const OUT_OF_MEMORY: u32 = 2;
pub const NO_DEVICE: u32 = 100;
pub const INVALID_DEVICE: u32 = 101;
pub const NO_BINARY_FOR_GPU: u32 = 209;
pub const UNSUPPORTED_PTX_VERSION: u32 = 222;
pub const INVALID_HANDLE: u32 = 400;
pub const NOT_FOUND: u32 = 500;
pub const NOT_READY: u32 = 600;
pub const LAUNCH_FAILED: u32 = 719;
pub const STREAM_CAPTURE_UNSUPPORTED: u32 = 900;
pub const STREAM_CAPTURE_INVALIDATED: u32 = 901;

pub type Status<T = ()> = Result<T, u32>;
pub type Out<'a, T> = &'a mut MaybeUninit<T>;

thread_local! {
    pub static IS_CALLBACK_THREAD: Cell<bool> = const { Cell::new(false) };
}

pub fn enter(name: &str, call: impl FnOnce() -> Status) -> u32 {
    static FAILING: LazyLock<Option<(String, u64)>> = LazyLock::new(|| {
        let text = env::var("STAND_IN_FAIL").ok()?;
        let (name, number) = text.split_once('@').expect("STAND_IN_FAIL is NAME@N");
        Some((name.into(), number.parse().expect("STAND_IN_FAIL is NAME@N")))
    });
    static CALLS: AtomicU64 = AtomicU64::new(1);
    if IS_CALLBACK_THREAD.get() {
        reject(format_args!("{name} was called from a callback"));
    }
    match &*FAILING {
        Some((it, number)) if it == name && CALLS.fetch_add(1, SeqCst) == *number => OUT_OF_MEMORY,
        _ => crate::captures::check(name).and_then(|()| call()).err().unwrap_or(0),
    }
}

/// An error code could be swallowed, so misuse ends the test.
pub fn reject(why: fmt::Arguments<'_>) -> ! {
    eprintln!("the stand-in CUDA driver rejects this: {why}");
    eprintln!("{}", std::backtrace::Backtrace::capture());
    process::abort()
}

pub fn setting(name: &str, default: usize) -> usize {
    env::var(name).map_or(default, |text| text.parse().expect(name))
}
