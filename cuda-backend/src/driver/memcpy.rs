//! Copying within the host on several threads, since one core is far slower than a device's link.

use crate::lock;
use epochal::backend::Watcher;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{ptr, thread};

const PIECE_BYTES: usize = 256 << 10;
/// Longer than the gap between two chunks of one transfer.
const LINGER: Duration = Duration::from_micros(300);

/// Both ranges stay borrowed for as long as `_loan` has another owner.
struct Piece {
    target: *mut u8,
    source: *const u8,
    len: usize,
    _loan: Arc<()>,
}

// SAFETY: it stands for a `&mut [u8]` and a `&[u8]`.
unsafe impl Send for Piece {}

static PIECES: Mutex<Vec<Piece>> = Mutex::new(Vec::new());
/// Only keeps idle helpers off the lock, under which it is written.
static ANY_PIECES: AtomicBool = AtomicBool::new(false);

static HELPERS: [Watcher; 7] = [const { Watcher::new("epochal-cuda-memcpy", help) }; _];

/// Forced by a scheduler's builder, since a worker may be pinned to one CPU.
pub(crate) static HELPERS_IN_USE: LazyLock<usize> = LazyLock::new(|| {
    thread::available_parallelism().map_or(0, |cpus| HELPERS.len().min(cpus.get() / 2))
});

/// The caller copies too, so it never waits for a helper to start. The lengths are equal.
pub(crate) fn memcpy(target: &mut [u8], source: &[u8]) {
    if source.len() < 4 * PIECE_BYTES {
        return target.copy_from_slice(source);
    }
    assert_eq!(target.len(), source.len());
    HELPERS[..*HELPERS_IN_USE].iter().for_each(Watcher::rouse);

    // Nothing from here on can unwind, and so end the borrows early.
    let mut loan = Arc::new(());
    let pairs = target.chunks_mut(PIECE_BYTES).zip(source.chunks(PIECE_BYTES));
    let mut pieces = lock(&PIECES);
    pieces.extend(pairs.map(|(target, source)| Piece {
        target: target.as_mut_ptr(),
        source: source.as_ptr(),
        len: source.len(),
        _loan: loan.clone(),
    }));
    ANY_PIECES.store(true, SeqCst);
    drop(pieces);
    while Arc::get_mut(&mut loan).is_none() {
        if !copy_a_piece() {
            thread::yield_now();
        }
    }
}

fn help() -> Option<Duration> {
    let mut worked_at = Instant::now();
    while worked_at.elapsed() < LINGER {
        if copy_a_piece() { worked_at = Instant::now() } else { thread::yield_now() }
    }
    None
}

/// Returns false if there is none.
fn copy_a_piece() -> bool {
    let take = || {
        let mut pieces = lock(&PIECES);
        ANY_PIECES.store(pieces.len() > 1, SeqCst);
        pieces.pop()
    };
    let Some(piece) = ANY_PIECES.load(SeqCst).then(take).flatten() else { return false };
    // SAFETY: the ranges are borrowed until the piece is dropped, and no other has this target.
    unsafe { ptr::copy_nonoverlapping(piece.source, piece.target, piece.len) };
    true
}
