//! A place for one box, which any thread can fill or empty without a lock.

use crate::sync::{AcqRel, AtomicPtr, Relaxed};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

pub(super) struct Mailbox<T>(AtomicPtr<T>, PhantomData<Box<T>>);

// SAFETY: the box moves between threads, and is never shared.
unsafe impl<T: Send> Sync for Mailbox<T> {}

impl<T> Mailbox<T> {
    pub(super) fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    /// A hint.
    pub(super) fn is_full(&self) -> bool {
        !self.0.load(Relaxed).is_null()
    }

    pub(super) fn put(&self, item: Box<T>) {
        assert!(self.swap(Box::into_raw(item)).is_none(), "a mailbox was filled twice");
    }

    pub(super) fn take(&self) -> Option<Box<T>> {
        self.swap(ptr::null_mut())
    }

    fn swap(&self, new: *mut T) -> Option<Box<T>> {
        // SAFETY: only boxes go in, and the swap gives each to one caller. The swaps pair with
        // each other.
        NonNull::new(self.0.swap(new, AcqRel)).map(|old| unsafe { Box::from_raw(old.as_ptr()) })
    }
}

impl<T> Drop for Mailbox<T> {
    fn drop(&mut self) {
        self.take();
    }
}
