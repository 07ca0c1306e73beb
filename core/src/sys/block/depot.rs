//! Where threads exchange batches of free blocks: a fixed row of bins for each size class.
//!
//! A bin is filled by compare-and-swap and emptied by swap, so a batch has one owner at a time.

use super::cache::{CLASSES, LINE};
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

pub(super) type Block = NonNull<u8>;

pub(super) const BATCH: usize = 64;

/// What the depot keeps of each class, at most.
const BYTES_PER_CLASS: usize = 1 << 20;
const BINS: usize = BYTES_PER_CLASS / (BATCH * LINE);

/// A batch's first block lists seven others, which each list eight more. So reading it takes two cache misses in a row.
type Listing = [Block; 8];
static_assertions::const_assert!(size_of::<Listing>() <= LINE && BATCH == 1 + 7 * 9);

#[repr(align(128))]
struct Row {
    /// Where the last exchange took place. Only a hint for where to look first, so Relaxed.
    cursor: AtomicUsize,
    bins: [AtomicPtr<Listing>; BINS],
}

static ROWS: [Row; CLASSES] = [const {
    Row { cursor: AtomicUsize::new(0), bins: [const { AtomicPtr::new(ptr::null_mut()) }; BINS] }
}; CLASSES];

/// Offers bins to `exchange`, from the cursor up or down, until it takes one.
fn search<R>(
    class: usize,
    upwards: bool,
    exchange: impl Fn(&AtomicPtr<Listing>) -> Option<R>,
) -> Option<R> {
    let (row, bins) = (&ROWS[class], BINS / (class + 1));
    let cursor = row.cursor.load(Relaxed);
    let attempt =
        |index: usize| exchange(&row.bins[index]).inspect(|_| row.cursor.store(index, Relaxed));
    if upwards {
        (cursor..bins).chain(0..cursor).find_map(attempt)
    } else {
        (cursor + 1..bins).chain(0..=cursor).rev().find_map(attempt)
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
