//! A place for one box, which any thread can fill or empty without a lock.

use crate::sync::{AcqRel, Acquire, AtomicPtr, Relaxed};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

/// Nothing goes in any more.
const SEALED: usize = 1;

pub(in crate::pool) struct Mailbox<T>(AtomicPtr<T>, PhantomData<Box<T>>);

// SAFETY: the box moves between threads, and is never shared.
unsafe impl<T: Send> Sync for Mailbox<T> {}

impl<T> Mailbox<T> {
    pub(in crate::pool) fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    /// A hint.
    pub(in crate::pool) fn is_full(&self) -> bool {
        !self.0.load(Relaxed).is_null()
    }

    pub(in crate::pool) fn put(&self, item: Box<T>) {
        assert!(self.put_unless_sealed(item).is_ok(), "a sealed mailbox was filled");
    }

    pub(in crate::pool) fn put_unless_sealed(&self, item: Box<T>) -> Result<(), Box<T>> {
        let item = Box::into_raw(item);
        // The updates pair with each other.
        self.0.compare_exchange(ptr::null_mut(), item, AcqRel, Acquire).map(drop).map_err(|old| {
            assert!(old.addr() == SEALED, "a mailbox was filled twice");
            // SAFETY: it did not go in, so it is still ours.
            unsafe { Box::from_raw(item) }
        })
    }

    pub(in crate::pool) fn take(&self) -> Option<Box<T>> {
        let empty = |old: *mut T| (old.addr() != SEALED).then_some(ptr::null_mut());
        let old = NonNull::new(self.0.fetch_update(AcqRel, Acquire, empty).ok()?)?;
        // SAFETY: only boxes go in, and the update gives each to one caller.
        Some(unsafe { Box::from_raw(old.as_ptr()) })
    }

    /// Returns false if it is full.
    pub(in crate::pool) fn seal(&self) -> bool {
        let sealed = ptr::without_provenance_mut(SEALED);
        self.0.compare_exchange(ptr::null_mut(), sealed, AcqRel, Acquire).is_ok()
    }
}

impl<T> Drop for Mailbox<T> {
    fn drop(&mut self) {
        self.take();
    }
}

#[cfg(all(test, loom))]
#[test]
fn an_item_arrives_whole_or_goes_back_to_its_sender() {
    use crate::sync::{UnsafeCell, thread};
    // SAFETY: loom fails the model if two threads get here at once.
    let bump = |cell: &UnsafeCell<u8>| cell.with_mut(|count| unsafe { *count += 1 });
    loom::model(move || {
        let mailbox = std::sync::Arc::new(Mailbox::new());
        let shared = mailbox.clone();
        let sender = thread::spawn(move || {
            let item = Box::new(UnsafeCell::new(0));
            bump(&item);
            shared.put_unless_sealed(item).is_ok()
        });
        let taken = mailbox.take().or_else(|| (!mailbox.seal()).then(|| mailbox.take())?);
        assert_eq!(taken.inspect(|item| bump(item)).is_some(), sender.join().unwrap());
    });
}
