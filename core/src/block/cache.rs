//! Each thread's free blocks, by size class.

use super::depot::{self, BATCH, Block};
use alloc::boxed::Box;
use core::alloc::Layout;
use core::cell::Cell;
use core::mem::MaybeUninit;
use core::ptr;

/// Blocks are whole cache lines, so that two tasks never share one.
pub(super) const LINE: usize = 64;
pub(super) const CLASSES: usize = 16;
const PREFETCH_DISTANCE: usize = 3;

pub(super) const fn class_of(layout: Layout) -> Option<usize> {
    let class = (layout.size() - 1) / LINE;
    if class < CLASSES && layout.align() <= LINE { Some(class) } else { None }
}

fn layout_of(class: usize) -> Layout {
    Layout::from_size_align((class + 1) * LINE, LINE).expect("classes are small")
}

/// Holds two batches, so that use around one batch's edge does not go to the depot each time.
struct Shelf {
    len: usize,
    blocks: [MaybeUninit<Block>; 2 * BATCH],
}

/// Returns the thread's shelves when it exits.
struct ReturnOnExit;

std::thread_local! {
    /// Null until a class is first used, and after the thread has begun to exit.
    static SHELVES: [Cell<*mut Shelf>; CLASSES] =
        const { [const { Cell::new(ptr::null_mut()) }; CLASSES] };
    static RETURN_ON_EXIT: ReturnOnExit = const { ReturnOnExit };
}

#[inline(always)]
fn shelf(class: usize) -> *mut Shelf {
    SHELVES.with(|shelves| shelves[class].get())
}

#[inline(always)]
pub(super) fn take(class: usize) -> Block {
    // SAFETY: the shelf is this thread's, and nothing else runs while it is borrowed.
    match unsafe { shelf(class).as_mut() } {
        Some(shelf) if shelf.len > 0 => {
            shelf.len -= 1;
            // SAFETY: the first `len` entries are blocks.
            let block_at =
                |index: usize| unsafe { shelf.blocks.get_unchecked(index).assume_init() };
            prefetch(block_at(shelf.len.saturating_sub(PREFETCH_DISTANCE)), class + 1);
            block_at(shelf.len)
        }
        _ => refill_and_take(class),
    }
}

/// A free block was often last used by another core, and the next atomic update would wait for it.
#[inline(always)]
fn prefetch(block: Block, lines: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in 0..lines {
        // SAFETY: a prefetch has no effect on the program.
        unsafe {
            let line = block.as_ptr().wrapping_add(line * LINE);
            core::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
        }
    }
    let _ = (block, lines);
}

/// # Safety
/// `block` is of this class, and is not used again.
#[inline(always)]
pub(super) unsafe fn give(class: usize, block: Block) {
    // SAFETY: as in `take`.
    match unsafe { shelf(class).as_mut() } {
        Some(shelf) if shelf.len < 2 * BATCH => {
            shelf.blocks[shelf.len].write(block);
            shelf.len += 1;
        }
        // SAFETY: passed on from the caller.
        _ => unsafe { spill_and_give(class, block) },
    }
}

/// The shelf for `class`, made if need be. Null if the thread is exiting.
fn ensure_shelf(class: usize) -> *mut Shelf {
    if shelf(class).is_null() && RETURN_ON_EXIT.try_with(|_| ()).is_ok() {
        let new = Box::new(Shelf { len: 0, blocks: [MaybeUninit::uninit(); 2 * BATCH] });
        SHELVES.with(|shelves| shelves[class].set(Box::into_raw(new)));
    }
    shelf(class)
}

#[cold]
fn refill_and_take(class: usize) -> Block {
    if ensure_shelf(class).is_null() {
        return super::from_system(layout_of(class));
    }
    // Searching an empty depot takes longer than an allocation, so that is not done for each block.
    let fresh = || core::array::from_fn(|_| super::from_system(layout_of(class)));
    let [block, rest @ ..] = depot::take(class).unwrap_or_else(fresh);
    // SAFETY: as in `take`; it was checked not to be null.
    let shelf = unsafe { &mut *shelf(class) };
    shelf.blocks[..rest.len()].copy_from_slice(&rest.map(MaybeUninit::new));
    shelf.len = rest.len();
    block
}

#[cold]
unsafe fn spill_and_give(class: usize, block: Block) {
    // SAFETY: as in `take`; and the caller gives up `block`.
    unsafe {
        let Some(shelf) = ensure_shelf(class).as_mut() else { return to_system(class, block) };
        let spilled = (shelf.len == 2 * BATCH).then(|| shelf.take_batch());
        give(class, block);
        if let Some(batch) = spilled {
            retire(class, batch);
        }
    }
}

impl Shelf {
    fn take_batch(&mut self) -> [Block; BATCH] {
        self.len = self.len.checked_sub(BATCH).expect("the shelf holds a batch");
        // SAFETY: these entries were below `len`.
        core::array::from_fn(|i| unsafe { self.blocks[self.len + i].assume_init() })
    }
}

unsafe fn retire(class: usize, batch: [Block; BATCH]) {
    // SAFETY: the caller gives up these blocks of this class.
    unsafe {
        if !depot::give(class, &batch) {
            batch.into_iter().for_each(|block| to_system(class, block));
        }
    }
}

unsafe fn to_system(class: usize, block: Block) {
    // SAFETY: every block of a class was allocated with its layout.
    unsafe { alloc::alloc::dealloc(block.as_ptr(), layout_of(class)) }
}

impl Drop for ReturnOnExit {
    fn drop(&mut self) {
        for class in 0..CLASSES {
            let shelf = SHELVES.with(|shelves| shelves[class].replace(ptr::null_mut()));
            if shelf.is_null() {
                continue;
            }
            // SAFETY: `ensure_shelf` boxed it, it is no longer reachable, and its first `len`
            // entries are free blocks of this class.
            unsafe {
                let shelf = Box::from_raw(shelf);
                shelf.blocks[..shelf.len].iter().for_each(|b| to_system(class, b.assume_init()));
            }
        }
    }
}
