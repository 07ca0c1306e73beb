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
const CARRIED: usize = 7;

/// A free block that lists others. Reading a batch so touches one block in eight.
struct Carrier {
    next: *mut Carrier,
    carried: [Block; CARRIED],
}
static_assertions::const_assert!(size_of::<Carrier>() <= LINE);

#[repr(align(128))]
struct Row {
    /// Where the last exchange took place. Only a hint for where to look first, so Relaxed.
    cursor: AtomicUsize,
    bins: [AtomicPtr<Carrier>; BINS],
}

static ROWS: [Row; CLASSES] = [const {
    Row { cursor: AtomicUsize::new(0), bins: [const { AtomicPtr::new(ptr::null_mut()) }; BINS] }
}; CLASSES];

/// Offers bins to `exchange`, from the cursor up or down, until it takes one.
fn search<R>(
    class: usize,
    upwards: bool,
    exchange: impl Fn(&AtomicPtr<Carrier>) -> Option<R>,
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
    let mut head = ptr::null_mut();
    for [carrier, carried @ ..] in batch.as_chunks::<{ CARRIED + 1 }>().0 {
        // SAFETY: a free block is at least a line, and is ours to write.
        unsafe { carrier.cast().write(Carrier { next: head, carried: *carried }) };
        head = carrier.cast().as_ptr();
    }
    let fill = |bin: &AtomicPtr<Carrier>| {
        // Release pairs with the swap in `take`.
        bin.fetch_update(Release, Relaxed, |old| old.is_null().then_some(head)).ok()
    };
    search(class, true, fill).is_some()
}

pub(super) fn take(class: usize) -> Option<[Block; BATCH]> {
    let empty = |bin: &AtomicPtr<Carrier>| {
        NonNull::new(bin.load(Relaxed))?;
        // Acquire pairs with the update in `give`.
        NonNull::new(bin.swap(ptr::null_mut(), Acquire))
    };
    let mut next = search(class, false, empty)?.as_ptr();
    let mut batch = [Block::dangling(); BATCH];
    for [carrier, carried @ ..] in batch.as_chunks_mut::<{ CARRIED + 1 }>().0.iter_mut().rev() {
        // SAFETY: `give` chained this many carriers, and the swap made them ours.
        unsafe {
            *carrier = NonNull::new_unchecked(next).cast();
            Carrier { next, carried: *carried } = next.read();
        }
    }
    Some(batch)
}
