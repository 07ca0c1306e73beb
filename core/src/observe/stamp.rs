//! The word by which a buffer or a channel's end can be recognised.

use alloc::vec::Vec;
use core::cell::Cell;

/// Odd, so that no aligned pointer looks like one.
const READ: u64 = 0x5b;
const WRITE: u64 = 0x5d;
const SENDER: u64 = 0x69;
const RECEIVER: u64 = 0x6f;
/// An `Async` itself, which holds nobody up.
const VALUE: u64 = 0x01;
const KIND: u64 = 0x7f;
const NAMED: u64 = 0x80;
const SERIAL: u64 = 0xffff_ff00;
const EPOCH_SHIFT: u32 = 32;

/// A kind, a serial number and an epoch's number. It travels in the buffer, so that a submitter never
/// has to read the value's own cache line, which the workers are writing.
#[derive(Clone, Copy)]
pub(crate) struct Stamp(u64);

impl Stamp {
    /// For values in statics, which are not observed.
    pub(crate) const NONE: Self = Self(0);

    #[inline]
    pub(crate) fn new() -> Self {
        std::thread_local!(static MADE: Cell<u32> = const { Cell::new(0) });
        MADE.with(|made| {
            // Each thread starts somewhere else.
            let start = (core::ptr::from_ref(made).addr() as u32 >> 4).wrapping_mul(0x9e37_79b9);
            let serial = start.wrapping_add(made.replace(made.get().wrapping_add(1)));
            Self(u64::from(serial << 8) | VALUE)
        })
    }

    #[inline(always)]
    fn of_kind(self, kind: u64) -> Self {
        Self(self.0 & !KIND | kind)
    }

    #[inline(always)]
    pub(crate) fn of_read(self) -> Self {
        self.of_kind(READ)
    }

    /// Moves on to the next epoch.
    #[inline(always)]
    pub(crate) fn of_next_write(&mut self) -> Self {
        self.0 = self.0.wrapping_add(1 << EPOCH_SHIFT);
        self.of_kind(WRITE)
    }

    pub(crate) fn of_sender(self) -> Self {
        self.of_kind(SENDER)
    }

    pub(crate) fn of_receiver(self) -> Self {
        self.of_kind(RECEIVER)
    }

    pub(crate) fn named(self) -> Self {
        Self(self.0 | NAMED)
    }

    pub(crate) fn is_named(self) -> bool {
        self.0 & NAMED != 0
    }

    pub(super) fn is_none(self) -> bool {
        self.0 == 0
    }

    pub(super) fn serial(self) -> u64 {
        (self.0 & SERIAL) >> 8
    }

    pub(super) fn epoch(self) -> u32 {
        (self.0 >> EPOCH_SHIFT) as u32
    }

    pub(super) fn mark(self) -> Mark {
        Mark(self.0 & !NAMED)
    }
}

/// Tells one kind of buffer of one epoch, or one end of a channel, from nearly all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mark(u64);

impl Mark {
    /// For a buffer's mark: that of the write, or of a read, in that epoch of the same value.
    pub fn of_buffer(self, epoch: u32, writes: bool) -> Self {
        Self(u64::from(epoch) << EPOCH_SHIFT | self.0 & SERIAL | if writes { WRITE } else { READ })
    }

    /// For the mark of a channel's end: that of its other end.
    pub fn of_other_end(self) -> Self {
        Self(self.0 ^ SENDER ^ RECEIVER)
    }

    /// The words that look like marks, in the first 4 KiB of a task's body. Nothing else says what a
    /// future has captured. Leftovers in its padding can look like one too, so these are only hints.
    ///
    /// # Safety
    /// `body` is valid for `size` bytes, which nothing writes meanwhile.
    pub(crate) unsafe fn all_in(body: *const u8, size: usize) -> Vec<Self> {
        let words = (0..size.min(4096) / size_of::<u64>()).filter_map(|index| {
            // SAFETY: the word is inside the body, and any bytes make a `MaybeUninit`.
            frozen(unsafe {
                body.cast::<core::mem::MaybeUninit<u64>>().add(index).read_unaligned()
            })
        });
        let stamps = words.filter(|word| matches!(word & KIND, READ | WRITE | SENDER | RECEIVER));
        stamps.map(|word| Stamp(word).mark()).collect()
    }
}

/// The word if it is initialised, and otherwise any number.
#[cfg(all(
    any(target_arch = "x86_64", target_arch = "aarch64"),
    target_pointer_width = "64",
    not(miri)
))]
fn frozen(word: core::mem::MaybeUninit<u64>) -> Option<u64> {
    let number: u64;
    // SAFETY: the code is empty. An operand may be uninitialised, and a register always has a value.
    unsafe {
        core::arch::asm!("/* {0} */", inlateout(reg) word => number, options(nomem, nostack, preserves_flags));
    }
    Some(number)
}

#[cfg(not(all(
    any(target_arch = "x86_64", target_arch = "aarch64"),
    target_pointer_width = "64",
    not(miri)
)))]
fn frozen(_: core::mem::MaybeUninit<u64>) -> Option<u64> {
    None
}
