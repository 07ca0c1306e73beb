//! A boxed slice that takes its memory where tasks do.

use core::alloc::Layout;
use core::marker::PhantomData;
use core::ptr::NonNull;

/// Users cannot name this type.
pub struct BlockSlice<T> {
    start: NonNull<T>,
    len: usize,
    capacity: usize,
    owns: PhantomData<T>,
}

// SAFETY: it owns its items, as a `Box` does.
unsafe impl<T: Send> Send for BlockSlice<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for BlockSlice<T> {}

impl<T> BlockSlice<T> {
    #[inline(always)]
    fn layout(capacity: usize) -> Layout {
        Layout::array::<T>(capacity).expect("the slice fits in memory")
    }

    #[inline(always)]
    pub(crate) fn collect(items: impl ExactSizeIterator<Item = T>) -> Self {
        let (capacity, layout) = (items.len(), Self::layout(items.len()));
        let start = if layout.size() == 0 {
            NonNull::dangling()
        } else {
            super::allocate_for(layout).cast()
        };
        let mut slice = Self { start, len: 0, capacity, owns: PhantomData };
        for item in items.take(capacity) {
            // SAFETY: that place is inside the block, and is not filled yet.
            unsafe { start.add(slice.len).write(item) };
            slice.len += 1;
        }
        slice
    }
}

impl<T> core::ops::Deref for BlockSlice<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: that many are filled.
        unsafe { NonNull::slice_from_raw_parts(self.start, self.len).as_ref() }
    }
}

impl<T> Drop for BlockSlice<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: that many are filled, and `collect` allocated with this layout.
        unsafe {
            NonNull::slice_from_raw_parts(self.start, self.len).drop_in_place();
            if Self::layout(self.capacity).size() > 0 {
                super::free_for(self.start.cast(), Self::layout(self.capacity));
            }
        }
    }
}
