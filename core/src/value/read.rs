//! Shared access: the buffer and the guard.

use super::acquire::{Acquire, Buffer, try_acquire};
use super::cell::ValueCell;
use super::mode::{Mode, Optional, Required};
use crate::Error;
use crate::epoch::{Claim, EpochPtr};
use crate::observe::{Lease, Origin, Stamp};
use crate::task::Released;
use core::fmt;
use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::Deref;
use core::panic::Location;

/// A place in a value's order of access, to read it.
///
/// Declare it to a task, which sees `&T`, or await it for a [`ReadGuard`]. The value's next writer
/// waits until the buffer and all its clones are dropped.
#[must_use = "a buffer does nothing until it is declared to a task or awaited"]
pub struct ReadBuffer<T, M: Mode = Required> {
    epoch: EpochPtr,
    stamp: Stamp,
    marker: super::Invariant<(T, M)>,
}

// SAFETY: it lets other threads share and drop the `T`.
unsafe impl<T: Send + Sync, M: Mode> Send for ReadBuffer<T, M> {}
// SAFETY: as above; a shared buffer only adds readers, atomically.
unsafe impl<T: Send + Sync, M: Mode> Sync for ReadBuffer<T, M> {}

impl<T> ReadBuffer<T> {
    /// Makes the access see an `Option<T>`, so that an empty value is no error.
    pub fn optional(self) -> ReadBuffer<T, Optional> {
        let old = ManuallyDrop::new(self);
        // SAFETY: our hold passes to the new buffer.
        unsafe { ReadBuffer::new(old.epoch, old.stamp) }
    }
}

impl<T, M: Mode> ReadBuffer<T, M> {
    /// # Safety
    /// The caller gives up a reader's hold on `epoch`, whose value is a `T`.
    #[inline]
    pub(super) unsafe fn new(epoch: EpochPtr, stamp: Stamp) -> Self {
        Self { epoch, stamp, marker: PhantomData }
    }

    /// Whether its turn has come, so that awaiting it would not wait.
    #[inline]
    pub fn is_ready(&self) -> bool {
        // SAFETY: we hold the epoch.
        unsafe { self.claim().has_turn() }
    }

    /// What awaiting it would give, or the buffer back if its turn has not come.
    #[track_caller]
    pub fn try_acquire(self) -> Result<Result<ReadGuard<T, M>, Error>, Self> {
        try_acquire(self)
    }
}

impl<T, M: Mode> Buffer for ReadBuffer<T, M> {
    type Guard = ReadGuard<T, M>;

    #[inline]
    fn claim(&self) -> Claim {
        Claim { epoch: self.epoch, writes: false }
    }

    #[inline]
    fn origin(&self) -> Origin {
        Origin::new(self.stamp, None)
    }

    unsafe fn enter(self, location: &'static Location<'static>) -> Result<Self::Guard, Error> {
        // SAFETY: we hold the epoch, the caller saw our turn come, and the guard drops its lease first.
        unsafe {
            ValueCell::<T>::check::<M>(self.epoch, location)?;
            Ok(ReadGuard {
                _lease: Lease::of_guard(self.claim(), self.origin(), location),
                buffer: self,
            })
        }
    }
}

impl<T, M: Mode> IntoFuture for ReadBuffer<T, M> {
    type Output = Result<ReadGuard<T, M>, Error>;
    type IntoFuture = Acquire<Self>;

    #[track_caller]
    fn into_future(self) -> Acquire<Self> {
        Acquire::new(self)
    }
}

impl<T, M: Mode> Clone for ReadBuffer<T, M> {
    #[inline]
    fn clone(&self) -> Self {
        // SAFETY: we hold the epoch, and the clone gets a hold of its own.
        unsafe {
            self.epoch.add_reader();
            Self::new(self.epoch, self.stamp)
        }
    }
}

impl<T, M: Mode> Drop for ReadBuffer<T, M> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is our hold.
        Released::dispatch_after(|released| unsafe { self.epoch.release(released) });
    }
}

impl<T, M: Mode> fmt::Debug for ReadBuffer<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadBuffer").field("ready", &self.is_ready()).finish()
    }
}

/// A read whose turn has come. Dropping it releases the value.
pub struct ReadGuard<T, M: Mode = Required> {
    /// Dropped first.
    _lease: Lease,
    buffer: ReadBuffer<T, M>,
}

impl<T, M: Mode> Deref for ReadGuard<T, M> {
    type Target = M::Content<T>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        // SAFETY: the buffer passed its check, and keeps writers out.
        unsafe { &*ValueCell::<T>::content::<M>(self.buffer.epoch, false) }
    }
}

impl<T, M: Mode<Content<T>: fmt::Debug>> fmt::Debug for ReadGuard<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
