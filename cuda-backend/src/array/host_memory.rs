//! An array's room on the host, which its parts share.

use bytemuck::Pod;
use std::ops::Range;
use std::sync::Arc;

/// Some bytes of it.
#[derive(Clone)]
pub(super) struct HostMemory {
    start: *mut u8,
    len: usize,
    _items: Arc<dyn Send + Sync>,
}

// SAFETY: it points into the items, which are plain data. Its users say when they may be accessed.
unsafe impl Send for HostMemory {}
// SAFETY: as above.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    pub(super) fn new<T: Pod + Send + Sync>(mut items: Vec<T>) -> Self {
        let len = size_of_val(&*items);
        Self { start: items.as_mut_ptr().cast(), len, _items: Arc::new(items) }
    }

    pub(super) fn part(&self, bytes: Range<usize>) -> Self {
        assert!(bytes.start <= bytes.end && bytes.end <= self.len);
        Self { start: self.start.wrapping_add(bytes.start), len: bytes.len(), ..self.clone() }
    }

    pub(super) fn as_ptr(&self) -> *mut [u8] {
        std::ptr::slice_from_raw_parts_mut(self.start, self.len)
    }
}
