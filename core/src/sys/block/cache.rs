//! Each thread's free blocks, by size class.

use super::depot::{self, BATCH, Block};
use super::region::{self, Region, Span};
use alloc::{boxed::Box, vec::Vec};
use core::alloc::Layout;
use core::cell::Cell;
use core::mem::MaybeUninit;
use core::{iter, ptr};

/// Blocks are whole cache lines, so that two tasks never share one.
pub(crate) const LINE: usize = 64;
pub(super) const CLASSES: usize = 16;
const PREFETCH_DISTANCE: usize = 6;
/// Under loom and the sanitizers each block is a plain allocation, so that a leak or a use after free shows.
pub(super) const IS_POOLED: bool = !cfg!(any(loom, epochal_sanitizer));

#[inline(always)]
pub(super) const fn class_of(layout: Layout) -> Option<usize> {
    let class = (layout.size() - 1) / LINE;
    if IS_POOLED && class < CLASSES && layout.align() <= LINE { Some(class) } else { None }
}

fn layout_of(class: usize) -> Layout {
    Layout::from_size_align((class + 1) * LINE, LINE).expect("classes are small")
}

/// A thread's free blocks of one class. It holds two batches, so that use around one batch's edge does not go to the depot each time.
#[repr(C)]
struct Magazine {
    len: usize,
    /// What `blocks` may hold: the region's, if there is one.
    span: Span,
    blocks: [MaybeUninit<Block>; 2 * BATCH],
    region: Option<&'static Region>,
    /// Free blocks from outside the span, on their way back.
    foreign: Vec<Block>,
}

/// Returns the thread's magazines when it exits.
struct ReturnOnExit;

std::thread_local! {
    /// Null until a class is first used, and after the thread has begun to exit.
    static MAGAZINES: [Cell<*mut Magazine>; CLASSES] =
        const { [const { Cell::new(ptr::null_mut()) }; CLASSES] };
    static ATTACHED: Cell<Option<&'static Region>> = const { Cell::new(None) };
    static RETURN_ON_EXIT: ReturnOnExit = (depot::add_thread(), ReturnOnExit).1;
}

#[inline(always)]
fn magazine(class: usize) -> *mut Magazine {
    MAGAZINES.with(|magazines| magazines[class].get())
}

#[inline(always)]
pub(super) fn take(class: usize) -> Block {
    // SAFETY: the magazine is this thread's, and nothing else runs while it is borrowed.
    match unsafe { magazine(class).as_mut() } {
        Some(magazine) if magazine.len > 0 => {
            magazine.len -= 1;
            // SAFETY: the first `len` entries are blocks.
            let block_at =
                |index: usize| unsafe { magazine.blocks.get_unchecked(index).assume_init() };
            // A free block was often last used by another core, and the next atomic update would wait for it.
            let coming = block_at(magazine.len.saturating_sub(PREFETCH_DISTANCE));
            super::prefetch(coming.as_ptr(), class + 1);
            block_at(magazine.len)
        }
        _ => refill_and_take(class),
    }
}

/// # Safety
/// `block` is of this class, and is not used again.
#[inline(always)]
pub(super) unsafe fn give(class: usize, block: Block) {
    // SAFETY: as in `take`.
    match unsafe { magazine(class).as_mut() } {
        Some(magazine) if magazine.len < 2 * BATCH && magazine.span.holds(block) => {
            magazine.put(block)
        }
        // SAFETY: passed on from the caller.
        _ => unsafe { spill_and_give(class, block) },
    }
}

/// The magazine for `class`, made if need be. Null if the thread is exiting.
fn ensure_magazine(class: usize) -> *mut Magazine {
    if magazine(class).is_null() && RETURN_ON_EXIT.try_with(|_| ()).is_ok() {
        let region = ATTACHED.get();
        let new = Box::new(Magazine {
            len: 0,
            span: region.map_or(Span::EVERYWHERE, Region::span),
            blocks: [MaybeUninit::uninit(); 2 * BATCH],
            region,
            foreign: Vec::with_capacity(region.map_or(0, |_| 2 * BATCH)),
        });
        MAGAZINES.with(|magazines| magazines[class].set(Box::into_raw(new)));
    }
    magazine(class)
}

#[cold]
fn refill_and_take(class: usize) -> Block {
    // SAFETY: as in `take`.
    let Some(magazine) = (unsafe { ensure_magazine(class).as_mut() }) else {
        return super::from_system(layout_of(class));
    };
    if let Some(region) = magazine.region {
        region.take(class, |block| magazine.put(block));
        return if magazine.len > 0 { take(class) } else { magazine.take_foreign(class) };
    }
    magazine.blocks[..BATCH].write_copy_of_slice(&common_batch(class));
    magazine.len = BATCH;
    for block in &magazine.blocks[BATCH - PREFETCH_DISTANCE..BATCH] {
        // SAFETY: it has just been written.
        super::prefetch(unsafe { block.assume_init() }.as_ptr(), class + 1);
    }
    take(class)
}

#[inline]
fn common_batch(class: usize) -> [Block; BATCH] {
    // Searching an empty depot takes longer than an allocation, so that is not done for each block.
    let fresh = || core::array::from_fn(|_| super::from_system(layout_of(class)));
    depot::take(class).unwrap_or_else(fresh)
}

#[cold]
unsafe fn spill_and_give(class: usize, block: Block) {
    // SAFETY: as in `take`; and the caller gives up `block`.
    unsafe {
        let Some(magazine) = ensure_magazine(class).as_mut() else {
            return to_origin(class, block);
        };
        if !magazine.span.holds(block) {
            return magazine.give_foreign(class, block);
        }
        let spilled = (magazine.len == 2 * BATCH).then(|| magazine.take_batch());
        magazine.put(block);
        match (spilled, magazine.region) {
            (Some(batch), Some(region)) => region.give(class, batch.into_iter()),
            (Some(batch), None) => retire(class, &batch),
            (None, _) => {}
        }
    }
}

impl Magazine {
    #[inline(always)]
    fn put(&mut self, block: Block) {
        self.blocks[self.len].write(block);
        self.len += 1;
    }

    fn take_batch(&mut self) -> [Block; BATCH] {
        self.len = self.len.checked_sub(BATCH).expect("the magazine holds a batch");
        // SAFETY: these entries were below `len`.
        core::array::from_fn(|i| unsafe { self.blocks[self.len + i].assume_init() })
    }

    fn take_foreign(&mut self, class: usize) -> Block {
        if self.foreign.is_empty() {
            self.foreign.extend(common_batch(class));
        }
        self.foreign.pop().expect("a batch is not empty")
    }

    unsafe fn give_foreign(&mut self, class: usize, block: Block) {
        self.foreign.push(block);
        if self.foreign.len() < 2 * BATCH {
            return;
        }
        // SAFETY: they are free blocks of this class, and each leaves the list as it is given.
        unsafe {
            for region in region::all() {
                region.give(class, self.foreign.extract_if(.., |&mut b| region.span().holds(b)));
            }
            while let Some(&batch) = self.foreign.last_chunk() {
                self.foreign.truncate(self.foreign.len() - BATCH);
                retire(class, &batch);
            }
        }
    }
}

unsafe fn retire(class: usize, batch: &[Block; BATCH]) {
    // SAFETY: the caller gives up these blocks of this class.
    unsafe {
        if !depot::give(class, batch) {
            batch.iter().for_each(|&block| to_origin(class, block));
        }
    }
}

unsafe fn to_origin(class: usize, block: Block) {
    // SAFETY: a block that is in no region was allocated with the layout of its class.
    unsafe {
        match region::all().find(|region| region.span().holds(block)) {
            Some(region) => region.give(class, iter::once(block)),
            None => alloc::alloc::dealloc(block.as_ptr(), layout_of(class)),
        }
    }
}

pub(super) fn attach(region: &'static Region) {
    return_magazines();
    ATTACHED.set(Some(region));
}

fn return_magazines() {
    for class in 0..CLASSES {
        let magazine = MAGAZINES.with(|magazines| magazines[class].replace(ptr::null_mut()));
        if magazine.is_null() {
            continue;
        }
        // SAFETY: `ensure_magazine` boxed it, it is no longer reachable, and its foreign blocks and its first
        // `len` entries are free blocks of this class.
        unsafe {
            let magazine = Box::from_raw(magazine);
            let own = magazine.blocks[..magazine.len].iter().map(|block| block.assume_init());
            own.chain(magazine.foreign.iter().copied()).for_each(|block| to_origin(class, block));
        }
    }
}

impl Drop for ReturnOnExit {
    fn drop(&mut self) {
        return_magazines();
        depot::remove_thread();
    }
}
