//! A slot's queue. Its owner takes the newest item; a thief takes the older half.
//!
//! One word holds the index of the oldest item, the length and a lock bit, so each operation is
//! one atomic update. A thief first cuts its items off and sets the lock, then moves them out and
//! clears it. Nobody ever waits for the lock: other thieves look elsewhere, and the owner goes on
//! pushing and popping, since it keeps `MOST_STOLEN` cells behind the oldest item unused.
//!
//! Every update is `AcqRel` and every load of the owner's `Acquire`. They pair with each other, so
//! whoever gets a cell next sees what was last done to it.

use crate::sync::{AcqRel, Acquire, AtomicU64, Relaxed, UnsafeCell};
use crossbeam_utils::CachePadded;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

const MOST_STOLEN: u32 = if cfg!(loom) { 2 } else { 128 };
const SMALLEST_RING: u32 = if cfg!(loom) { 4 } else { 512 };
const LARGEST_RING: u32 = 1 << 30;

const LOCKED: u64 = 1;
const LENGTH: u64 = 1 << 1;
/// In the top bits, so that it wraps around by itself.
const OLDEST: u64 = 1 << 32;

fn length(word: u64) -> u32 {
    word as u32 >> 1
}

fn oldest(word: u64) -> u32 {
    (word >> 32) as u32
}

fn end(word: u64) -> u32 {
    oldest(word).wrapping_add(length(word))
}

/// Its length is a power of two.
type Ring<T> = Box<[UnsafeCell<MaybeUninit<T>>]>;

fn new_ring<T>(cells: u32) -> Ring<T> {
    (0..cells).map(|_| UnsafeCell::new(MaybeUninit::uninit())).collect()
}

struct Deque<T> {
    word: AtomicU64,
    /// Replaced by the owner under the lock; read by the owner, and by thieves under the lock.
    ring: UnsafeCell<Ring<T>>,
}

// SAFETY: the word gives each item to one thread, and guards the ring.
unsafe impl<T: Send> Sync for Deque<T> {}

/// # Safety
/// The caller is the owner or holds the lock, and nobody else uses the cell.
impl<T> Deque<T> {
    #[inline]
    unsafe fn with_cell<R>(&self, index: u32, f: impl FnOnce(*mut T) -> R) -> R {
        self.ring.with(|ring| {
            // SAFETY: the ring is not being replaced, and the index is masked by its length.
            let cell = unsafe { (&*ring).get_unchecked(index as usize & ((&*ring).len() - 1)) };
            cell.with_mut(|cell| f(cell.cast()))
        })
    }

    #[inline]
    unsafe fn write(&self, index: u32, item: T) {
        // SAFETY: passed on from the caller.
        unsafe { self.with_cell(index, |cell| cell.write(item)) }
    }

    /// The cell must hold an item.
    #[inline]
    unsafe fn read(&self, index: u32) -> T {
        // SAFETY: passed on from the caller.
        unsafe { self.with_cell(index, |cell| cell.read()) }
    }
}

/// The one handle that adds items. Dropping it drops those that are left.
pub(super) struct Owner<T> {
    deque: Arc<CachePadded<Deque<T>>>,
    cells: u32,
}

pub(super) struct Stealer<T>(Arc<CachePadded<Deque<T>>>);

pub(super) fn new<T>() -> Owner<T> {
    let deque = Deque { word: AtomicU64::new(0), ring: UnsafeCell::new(new_ring(SMALLEST_RING)) };
    Owner { deque: Arc::new(CachePadded::new(deque)), cells: SMALLEST_RING }
}

impl<T> Owner<T> {
    pub(super) fn stealer(&self) -> Stealer<T> {
        Stealer(self.deque.clone())
    }

    #[inline]
    pub(super) fn len(&self) -> u32 {
        length(self.deque.word.load(Relaxed))
    }

    #[inline]
    fn room(&self, word: u64) -> u32 {
        self.cells - MOST_STOLEN - length(word)
    }

    /// Gives the item back if the ring is full and cannot grow just now.
    #[inline]
    pub(super) fn push(&mut self, item: T) -> Result<(), T> {
        let word = self.deque.word.load(Acquire);
        if self.room(word) == 0 && !self.resize(2 * self.cells) {
            return Err(item);
        }
        // SAFETY: there is room, so the cell at the end is unused, and thieves do not move the end.
        unsafe { self.deque.write(end(word), item) };
        self.deque.word.fetch_add(LENGTH, AcqRel);
        Ok(())
    }

    /// Pushes items until there are none left, or the ring is full and cannot grow just now.
    pub(super) fn extend(&mut self, items: &mut impl Iterator<Item = T>) {
        loop {
            let word = self.deque.word.load(Acquire);
            let (room, mut added) = (self.room(word), 0);
            for item in items.take(room as usize) {
                // SAFETY: as in `push`.
                unsafe { self.deque.write(end(word).wrapping_add(added), item) };
                added += 1;
            }
            if added > 0 {
                self.deque.word.fetch_add(u64::from(added) * LENGTH, AcqRel);
            }
            if added < room || !self.resize(2 * self.cells) {
                return;
            }
        }
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<T> {
        let shorten = |word| (length(word) > 0).then(|| word - LENGTH);
        let before = self.deque.word.fetch_update(AcqRel, Acquire, shorten).ok()?;
        // SAFETY: the update made the newest item ours.
        Some(unsafe { self.deque.read(end(before).wrapping_sub(1)) })
    }

    /// Makes `item` the oldest, and pops. Gives it back as an error while a thief is at work.
    #[inline]
    pub(super) fn rotate(&mut self, mut item: T) -> Result<T, T> {
        loop {
            let word = self.deque.word.load(Acquire);
            if length(word) == 0 {
                return Ok(item);
            }
            if word & LOCKED != 0 {
                return Err(item);
            }
            let behind = oldest(word).wrapping_sub(1);
            // SAFETY: with no thief at work that cell is unused, and a later one starts after it.
            // The update trades it for the newest; if it fails, the cell is still ours.
            unsafe {
                self.deque.write(behind, item);
                let rotated = word.wrapping_sub(OLDEST);
                match self.deque.word.compare_exchange(word, rotated, AcqRel, Relaxed) {
                    Ok(_) => return Ok(self.deque.read(end(word).wrapping_sub(1))),
                    Err(_) => item = self.deque.read(behind),
                }
            }
        }
    }

    /// Makes the oldest item the newest, and so on. Returns false while a thief is at work.
    pub(super) fn reverse(&mut self) -> bool {
        let word = self.deque.word.fetch_or(LOCKED, AcqRel);
        if word & LOCKED != 0 {
            return false;
        }
        for offset in 0..length(word) / 2 {
            let (low, high) =
                (oldest(word).wrapping_add(offset), end(word).wrapping_sub(offset + 1));
            // SAFETY: we are the owner and hold the lock, so the items are ours.
            unsafe {
                let item = self.deque.read(low);
                self.deque.write(low, self.deque.read(high));
                self.deque.write(high, item);
            }
        }
        self.deque.word.fetch_sub(LOCKED, AcqRel);
        true
    }

    /// Gives back the memory that a burst took, if the queue is empty.
    pub(super) fn trim(&mut self) {
        if self.cells > SMALLEST_RING && self.len() == 0 {
            self.resize(SMALLEST_RING);
        }
    }

    /// The items must fit. Returns false while a thief is at work.
    #[cold]
    fn resize(&mut self, cells: u32) -> bool {
        if cells > LARGEST_RING {
            return false;
        }
        let ring = new_ring(cells);
        let word = self.deque.word.fetch_or(LOCKED, AcqRel);
        if word & LOCKED != 0 {
            return false;
        }
        // SAFETY: we are the owner and hold the lock, so the ring and its items are ours.
        let old = unsafe {
            for index in (0..length(word)).map(|offset| oldest(word).wrapping_add(offset)) {
                let item = MaybeUninit::new(self.deque.read(index));
                ring[(index & (cells - 1)) as usize].with_mut(|cell| cell.write(item));
            }
            self.deque.ring.with_mut(|place| place.replace(ring))
        };
        self.cells = cells;
        self.deque.word.fetch_sub(LOCKED, AcqRel);
        drop(old);
        true
    }
}

impl<T> Drop for Owner<T> {
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}

impl<T> Stealer<T> {
    /// A hint, unless the caller orders it with a fence.
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        length(self.0.word.load(Relaxed)) == 0
    }

    /// Takes the older half, unless the queue is empty or locked.
    pub(super) fn steal(&self) -> Option<Stolen<'_, T>> {
        let share = |word| length(word).div_ceil(2).min(MOST_STOLEN);
        let cut = |word: u64| {
            let count = u64::from(share(word));
            (count > 0 && word & LOCKED == 0)
                .then(|| (word - count * LENGTH + LOCKED).wrapping_add(count * OLDEST))
        };
        let before = self.0.word.fetch_update(AcqRel, Relaxed, cut).ok()?;
        Some(Stolen { deque: &self.0, first: oldest(before), left: 0..share(before) })
    }
}

/// Stolen items, oldest first. It holds the lock, so move them out and drop it at once.
pub(super) struct Stolen<'a, T> {
    deque: &'a Deque<T>,
    first: u32,
    left: Range<u32>,
}

impl<T> Iterator for Stolen<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        // SAFETY: we hold the lock, and read each of our cells once.
        self.left.next().map(|offset| unsafe { self.deque.read(self.first.wrapping_add(offset)) })
    }
}

impl<T> DoubleEndedIterator for Stolen<'_, T> {
    fn next_back(&mut self) -> Option<T> {
        let offset = self.left.next_back()?;
        // SAFETY: as in `next`.
        Some(unsafe { self.deque.read(self.first.wrapping_add(offset)) })
    }
}

impl<T> Drop for Stolen<'_, T> {
    fn drop(&mut self) {
        self.for_each(drop);
        self.deque.word.fetch_sub(LOCKED, AcqRel);
    }
}

#[cfg(test)]
mod tests;
