//! Blocks carved from memory that a backend supplied, such as that of one NUMA node. Whichever
//! thread frees one, it ends up back in its region and never reaches the allocator.

use super::cache::{CLASSES, LINE};
use super::depot::{BATCH, Block};
use super::free_lists::{END, FreeLists};
use crate::sys::sync::{Relaxed, unmodelled::AtomicUsize};
use alloc::boxed::Box;
use core::iter;
use core::mem::MaybeUninit;
use core::ptr::NonNull;
use std::sync::OnceLock;

/// Addresses from `start` on.
#[derive(Clone, Copy)]
pub(super) struct Span {
    start: usize,
    bytes: usize,
}

impl Span {
    pub(super) const EVERYWHERE: Self = Self { start: 0, bytes: usize::MAX };

    #[inline(always)]
    pub(super) fn holds(self, block: Block) -> bool {
        block.addr().get().wrapping_sub(self.start) < self.bytes
    }
}

pub(super) struct Region {
    start: Block,
    lines: usize,
    /// How many lines have ever been handed out. It only divides them up, so Relaxed.
    carved: AtomicUsize,
    /// For each class, the first lines of its free blocks.
    free: FreeLists<CLASSES>,
    next: OnceLock<&'static Region>,
}

// SAFETY: it owns the memory at `start`, and hands each block to one thread at a time.
unsafe impl Sync for Region {}

static FIRST: OnceLock<&'static Region> = OnceLock::new();

pub(super) fn all() -> impl Iterator<Item = &'static Region> {
    iter::successors(FIRST.get(), |region| region.next.get()).copied()
}

impl Region {
    pub(super) fn new(memory: &'static mut [MaybeUninit<u8>]) -> &'static Self {
        let skipped = memory.as_ptr().align_offset(LINE).min(memory.len());
        let memory = &mut memory[skipped..];
        let lines = (memory.len() / LINE).min(END as usize);
        let region: &'static Self = Box::leak(Box::new(Self {
            start: NonNull::from(memory).cast(),
            lines,
            carved: AtomicUsize::new(0),
            free: FreeLists::new(lines as u32),
            next: OnceLock::new(),
        }));
        let mut end = &FIRST;
        while end.set(region).is_err() {
            end = &end.wait().next;
        }
        region
    }

    pub(super) fn span(&self) -> Span {
        Span { start: self.start.addr().get(), bytes: self.lines * LINE }
    }

    /// Hands out up to a batch of blocks, and none if the region is used up.
    pub(super) fn take(&self, class: usize, mut keep: impl FnMut(Block)) {
        // SAFETY: both kinds of line below lie inside the region.
        let mut keep_line = |line: usize| keep(unsafe { self.start.add(line * LINE) });
        if self.free.pop(class, BATCH).map(|line| keep_line(line as usize)).count() == 0 {
            let end = |start: usize| start + BATCH * (class + 1);
            let carve = |start| Some(end(start)).filter(|&end| end <= self.lines);
            if let Ok(start) = self.carved.fetch_update(Relaxed, Relaxed, carve) {
                (start..end(start)).step_by(class + 1).for_each(keep_line);
            }
        }
    }

    /// # Safety
    /// The blocks are this region's, of this class, and not used again.
    pub(super) unsafe fn give(&self, class: usize, blocks: impl Iterator<Item = Block>) {
        let line = |block: Block| ((block.addr().get() - self.start.addr().get()) / LINE) as u32;
        self.free.push(class, blocks.map(line));
    }
}
