//! Where threads exchange batches of free blocks: a fixed row of bins for each size class.
//!
//! A bin is filled by compare-and-swap and emptied by swap, so a batch has one owner at a time.

use super::cache::{CLASSES, LINE};
use crate::sys::sync::unmodelled::{AtomicPtr, AtomicUsize};
use crate::sys::sync::{Acquire, Relaxed, Release};
use core::ptr::{self, NonNull};

pub(super) type Block = NonNull<u8>;

pub(super) const BATCH: usize = 64;

/// What the depot keeps of each class, unless a scheduler's window needs more.
const BYTES_PER_CLASS: usize = 1 << 20;
/// A default window has 32 batches of tasks, and 4 more for each worker. Some tasks take several blocks of a class.
const BINS_FOR_WINDOW: usize = 32;
const BINS_PER_THREAD: usize = 8;
const MOST_BINS: usize = 2048;
const BINS_PER_LINE: usize = LINE / size_of::<usize>();

/// Threads that have magazines, and the most that have had some at once. They only set limits, so Relaxed.
static THREADS: AtomicUsize = AtomicUsize::new(0);
static MOST_THREADS: AtomicUsize = AtomicUsize::new(0);

pub(super) fn add_thread() {
    MOST_THREADS.fetch_max(THREADS.fetch_add(1, Relaxed) + 1, Relaxed);
}

pub(super) fn remove_thread() {
    THREADS.fetch_sub(1, Relaxed);
}

/// A batch's first block lists seven others, which each list eight more. So reading it takes two cache misses in a row.
type Listing = [Block; 8];
static_assertions::const_assert!(size_of::<Listing>() <= LINE && BATCH == 1 + 7 * 9);

#[repr(C, align(128))]
struct Row {
    bins: [AtomicPtr<Listing>; MOST_BINS],
    /// The first bin of the cache line where the last exchange took place. Only a hint for where to look first, so Relaxed.
    cursor: AtomicUsize,
}

static ROWS: [Row; CLASSES] = [const {
    Row { bins: [const { AtomicPtr::new(ptr::null_mut()) }; _], cursor: AtomicUsize::new(0) }
}; _];

/// Offers bins to `exchange`, from the cursor's line up or down, until it takes one.
fn search<R>(
    class: usize,
    upwards: bool,
    exchange: impl Fn(&AtomicPtr<Listing>) -> Option<R>,
) -> Option<R> {
    // Threads that have gone may have left batches behind.
    let threads = if upwards { &THREADS } else { &MOST_THREADS }.load(Relaxed);
    let needed = (BINS_FOR_WINDOW + BINS_PER_THREAD * threads).min(MOST_BINS);
    let (row, bins) = (&ROWS[class], needed.max(BYTES_PER_CLASS / (BATCH * LINE * (class + 1))));
    let cursor = row.cursor.load(Relaxed);
    let attempt = |index: usize| {
        let line = index - index % BINS_PER_LINE;
        exchange(&row.bins[index])
            .inspect(|_| _ = (line != cursor).then(|| row.cursor.store(line, Relaxed)))
    };
    if upwards {
        (cursor..bins).chain(0..cursor.min(bins)).find_map(attempt)
    } else {
        let end = (cursor + BINS_PER_LINE).min(bins);
        (end..bins).chain(0..end).rev().find_map(attempt)
    }
}

/// Stores the batch. Returns false, and leaves it the caller's, if there is no room.
///
/// # Safety
/// The blocks are free and of this class.
pub(super) unsafe fn give(class: usize, batch: &[Block; BATCH]) -> bool {
    let [head, groups @ ..] = batch;
    let head = head.cast::<Listing>().as_ptr();
    for (index, [lister, listed @ ..]) in groups.as_chunks::<9>().0.iter().enumerate() {
        // SAFETY: a free block is at least a line, and is ours to write.
        unsafe {
            lister.cast::<Listing>().write(*listed);
            head.cast::<Block>().add(index).write(*lister);
        }
    }
    let fill = |bin: &AtomicPtr<Listing>| {
        // Release pairs with the swap in `take`.
        bin.fetch_update(Release, Relaxed, |old| old.is_null().then_some(head)).ok()
    };
    search(class, true, fill).is_some()
}

pub(super) fn take(class: usize) -> Option<[Block; BATCH]> {
    let empty = |bin: &AtomicPtr<Listing>| {
        NonNull::new(bin.load(Relaxed))?;
        // Acquire pairs with the update in `give`.
        NonNull::new(bin.swap(ptr::null_mut(), Acquire))
    };
    let head = search(class, false, empty)?;
    let mut batch = [head.cast(); BATCH];
    for (index, [lister, listed @ ..]) in batch[1..].as_chunks_mut::<9>().0.iter_mut().enumerate() {
        // SAFETY: `give` wrote these, and the swap made them ours.
        unsafe {
            *lister = head.cast::<Block>().add(index).read();
            *listed = lister.cast::<Listing>().read();
        }
    }
    Some(batch)
}
