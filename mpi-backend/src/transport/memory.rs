//! The memory that a payload leaves from, and that it lands in.

use bytemuck::Pod;
use std::alloc::{self, Layout};
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::slice;

/// Bytes that a task has lent, to be read or, in a `Sink`, to be written.
pub(super) struct Lent(NonNull<[u8]>);

// SAFETY: it stands for a reference to bytes.
unsafe impl Send for Lent {}

impl Lent {
    /// # Safety
    /// For as long as the result exists, the bytes stay valid and nothing else writes them. If it goes into a `Sink`, they are
    /// writable, and nothing else reads them either.
    pub(super) unsafe fn new(bytes: NonNull<[u8]>) -> Self {
        Self(bytes)
    }
}

pub(super) enum Source {
    Owned(Vec<u8>),
    Lent(Lent),
}

impl Deref for Source {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Owned(bytes) => bytes,
            // SAFETY: `Lent::new` demands it.
            Self::Lent(lent) => unsafe { lent.0.as_ref() },
        }
    }
}

/// Where a receive wants its payload.
pub(super) enum Sink {
    /// In a new block with that alignment.
    New(usize),
    Lent(Lent),
}

impl Sink {
    /// `None` if it was lent with another length.
    pub(super) fn landing(self, len: usize) -> Option<Landing> {
        match self {
            Self::New(align) => Some(Landing::new(len, align)),
            Self::Lent(lent) => (lent.0.len() == len).then_some(Landing(Err(lent))),
        }
    }
}

/// Room for a payload, which may not be initialised.
pub(super) struct Landing(Result<Block, Lent>);

impl Landing {
    pub(super) fn new(len: usize, align: usize) -> Self {
        let layout = Layout::from_size_align(len, align).expect("the sender had it in memory");
        // SAFETY: its size is not zero.
        let start = (len > 0).then(|| unsafe { alloc::alloc(layout) });
        let start = NonNull::new(start.unwrap_or(ptr::without_provenance_mut(align)));
        Self(Ok(Block {
            start: start.unwrap_or_else(|| alloc::handle_alloc_error(layout)),
            layout,
        }))
    }

    pub(super) fn room(&mut self) -> NonNull<[u8]> {
        match &self.0 {
            Ok(block) => NonNull::slice_from_raw_parts(block.start, block.layout.size()),
            Err(lent) => lent.0,
        }
    }

    /// # Safety
    /// All of its room has been written.
    pub(super) unsafe fn filled(self) -> Option<Block> {
        self.0.ok()
    }

    /// Returns the block, unless its room was lent.
    pub(super) fn fill(mut self, bytes: &[u8]) -> Option<Block> {
        let room = self.room();
        assert_eq!(room.len(), bytes.len(), "it was made for this payload");
        // SAFETY: the room is ours alone, and this writes all of it.
        unsafe {
            room.cast::<u8>().copy_from_nonoverlapping(NonNull::from(bytes).cast(), bytes.len());
            self.filled()
        }
    }
}

/// Bytes on the heap. Outside a `Landing` they are initialised.
pub(crate) struct Block {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it owns its bytes.
unsafe impl Send for Block {}

impl Block {
    /// `None` if it was not made for such items, or holds no whole number of them.
    pub(crate) fn into_items<E: Pod>(self) -> Option<Vec<E>> {
        let len = self.layout.size().checked_div(size_of::<E>())?;
        (Layout::array::<E>(len) == Ok(self.layout)).then(|| {
            // SAFETY: it has a vector's layout, or is empty and aligned. Any bytes are valid items.
            unsafe { Vec::from_raw_parts(ManuallyDrop::new(self).start.cast().as_ptr(), len, len) }
        })
    }
}

impl Deref for Block {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: it has left its landing, and so is initialised.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.layout.size()) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: unless it is empty, it was allocated with that layout.
        (self.layout.size() > 0)
            .then(|| unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) });
    }
}
