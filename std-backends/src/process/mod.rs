//! Living in someone else's process: its forks, its signals, its CPUs and its exit.

mod fork;
#[cfg_attr(not(unix), path = "no_unix.rs")]
mod unix;

pub(crate) use fork::Origin;
#[cfg(unix)]
pub(crate) use unix::unblock_signal;
pub(crate) use unix::{at_exit, trim_heap};

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{env, io};

/// A main thread's, so that what passes on a debug scheduler passes on our threads.
pub(crate) fn default_stack_size() -> usize {
    let asked_for = env::var("RUST_MIN_STACK").ok().and_then(|text| text.parse().ok());
    asked_for.unwrap_or(0).max(8 << 20)
}

/// Starts a thread that is no worker. Whichever thread starts it, it takes no signals, and may run on
/// any of the process's CPUs.
pub(crate) fn start_helper(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let builder = thread::Builder::new().name(name.into()).stack_size(default_stack_size());
    unix::with_signals_blocked(|| {
        builder.spawn(|| {
            unix::use_all_cpus();
            work();
        })
    })
}

/// Runs `work` on a helper, and leaves it to that after `timeout`. Returns whether it has ended.
pub(crate) fn finish_within(timeout: Duration, work: impl FnOnce() + Send + 'static) -> bool {
    let (running, ended) = mpsc::channel::<()>();
    let helper = start_helper("epochal-ending", || {
        work();
        drop(running);
    });
    ended.recv_timeout(timeout) == Err(RecvTimeoutError::Disconnected)
        && helper.is_ok_and(|helper| helper.join().is_ok())
}
