//! Writing a snapshot on `SIGUSR1`.

use super::Snapshot;
use crate::process::{Origin, start_helper, unblock_signal};
use crate::sync::lock_std;
use signal_hook::consts::SIGUSR1;
use signal_hook::iterator::{Handle, Signals};
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::{fs, mem, process};

/// Answers `SIGUSR1` until it is dropped. After that the signal is ignored.
#[derive(Debug)]
#[must_use = "the service stops when this is dropped"]
pub struct SignalService {
    signals: Handle,
    thread: Option<JoinHandle<()>>,
    origin: Origin,
}

/// Starts a thread that takes a [`Snapshot`] on each `SIGUSR1`. It writes the report to
/// `epochal-PID-N.txt` in `folder` and the graph to `epochal-PID-N.dot`, and says so on standard error.
///
/// Only schedulers whose [registry](crate::PoolBuilder::registry) is on show there.
///
/// # Errors
/// If the folder cannot be made, or the handler or its thread cannot be started.
pub fn report_on_signal(folder: impl AsRef<Path>) -> io::Result<SignalService> {
    let folder = path::absolute(folder)?;
    fs::create_dir_all(&folder)?;
    let mut signals = Signals::new([SIGUSR1])?;
    let handle = signals.handle();
    let thread = start_helper("epochal-snapshots", move || {
        unblock_signal(SIGUSR1);
        for _ in &mut signals {
            let _ = match write_snapshot(&folder) {
                Ok(report) => writeln!(io::stderr(), "epochal: wrote {}", report.display()),
                Err(why) => {
                    writeln!(io::stderr(), "epochal: no snapshot in {}: {why}", folder.display())
                }
            };
        }
    })?;
    Ok(SignalService { signals: handle, thread: Some(thread), origin: Origin::here() })
}

impl Drop for SignalService {
    fn drop(&mut self) {
        if self.origin.is_here() {
            self.signals.close();
            self.thread.take().into_iter().for_each(|thread| _ = thread.join());
        } else {
            mem::forget(self.thread.take());
        }
    }
}

/// Starts the process's one service for the environment's folder, unless it has.
pub(super) fn serve_for_good(folder: PathBuf) -> Result<(), String> {
    static STARTED: Mutex<Option<SignalService>> = Mutex::new(None);
    let mut started = lock_std(&STARTED);
    if !started.as_ref().is_some_and(|service| service.origin.is_here()) {
        let explain = |why| format!("EPOCHAL_SNAPSHOTS={}: {why}", folder.display());
        *started = Some(report_on_signal(&folder).map_err(explain)?);
    }
    Ok(())
}

/// Each file appears whole, and the report last.
fn write_snapshot(folder: &Path) -> io::Result<PathBuf> {
    static WRITTEN: AtomicU64 = AtomicU64::new(0);
    let snapshot = Snapshot::take();
    let mut graph = Vec::new();
    snapshot.write_dot(&mut graph)?;
    let stem = loop {
        let stem =
            folder.join(format!("epochal-{}-{}", process::id(), WRITTEN.fetch_add(1, Relaxed) + 1));
        // In a container, an earlier run had the same process number.
        if !stem.with_extension("txt").exists() {
            break stem;
        }
    };
    for (extension, bytes) in [("dot", graph), ("txt", format!("{snapshot}\n").into_bytes())] {
        fs::write(stem.with_extension("part"), bytes)?;
        fs::rename(stem.with_extension("part"), stem.with_extension(extension))?;
    }
    Ok(stem.with_extension("txt"))
}
