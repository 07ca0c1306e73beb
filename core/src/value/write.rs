//! Exclusive access: the buffer, the guard, and what happens when one is merely dropped.

use super::acquire::{Acquire, Buffer, try_acquire};
use super::cell::ValueCell;
use super::home::Home;
use super::mode::{Mode, Optional, Required};
use crate::epoch::{Claim, EpochPtr};
use crate::observe::{Lease, Origin};
use crate::scheduler::context;
use crate::task::Released;
use crate::{Error, ErrorKind};
use core::fmt;
use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::{Deref, DerefMut};
use core::panic::Location;

/// A place in a value's order of access, to change it.
///
/// Declare it to a task, which sees `&mut T`; await it for a [`WriteGuard`]; or
/// [`skip`](Self::skip) it. Merely dropping it fails the value, so that nobody reads a stale one.
#[must_use = "dropping a write buffer fails its value; declare it, await it or skip() it"]
pub struct WriteBuffer<T, M: Mode = Required> {
    epoch: EpochPtr,
    pub(super) home: Home,
    origin: Origin,
    marker: super::Invariant<(T, M)>,
}

// SAFETY: it lets other threads change and drop a `T` that others then share.
unsafe impl<T: Send + Sync, M: Mode> Send for WriteBuffer<T, M> {}
// SAFETY: as above; a shared buffer or guard only reads.
unsafe impl<T: Send + Sync, M: Mode> Sync for WriteBuffer<T, M> {}

impl<T> WriteBuffer<T> {
    /// Makes the access see an `Option<T>`, to fill an empty value or to take the content out.
    pub fn optional(self) -> WriteBuffer<T, Optional> {
        self.into_mode()
    }

    pub(super) fn into_mode<M: Mode>(self) -> WriteBuffer<T, M> {
        let old = ManuallyDrop::new(self);
        // SAFETY: our hold passes to the new buffer.
        unsafe { WriteBuffer::new(old.epoch, old.home, old.origin) }
    }
}

impl<T, M: Mode> WriteBuffer<T, M> {
    /// # Safety
    /// The caller gives up the writer's hold on `epoch`, whose value is a `T`.
    #[inline]
    pub(super) unsafe fn new(epoch: EpochPtr, home: Home, origin: Origin) -> Self {
        Self { epoch, home, origin, marker: PhantomData }
    }

    /// Passes the writer's hold to the caller.
    #[cfg(feature = "alloc")]
    pub(super) fn into_hold(self) -> (EpochPtr, Origin) {
        let buffer = ManuallyDrop::new(self);
        (buffer.epoch, buffer.origin)
    }

    /// Whether its turn has come, so that awaiting it would not wait.
    #[inline]
    pub fn is_ready(&self) -> bool {
        // SAFETY: we hold the epoch.
        unsafe { self.claim().has_turn() }
    }

    /// What awaiting it would give, or the buffer back if its turn has not come.
    #[track_caller]
    pub fn try_acquire(self) -> Result<Result<WriteGuard<T, M>, Error>, Self> {
        try_acquire(self)
    }

    /// Passes the value on unchanged. It does not wait for its turn.
    pub fn skip(self) {
        self.end(None);
    }

    /// Fails the value with `cause`. It does not wait for its turn.
    #[track_caller]
    pub fn fail(self, cause: impl Into<crate::error::Cause>) {
        let location = context::task_location().unwrap_or(Location::caller());
        self.end(Some(Error::returned(cause.into(), location).unseen(context::current())));
    }

    fn end(self, failure: Option<Error>) {
        let epoch = ManuallyDrop::new(self).epoch;
        // SAFETY: this is our hold.
        Released::dispatch_after(|released| unsafe { epoch.leave_write(failure, released) });
    }
}

impl<T, M: Mode> Buffer for WriteBuffer<T, M> {
    type Guard = WriteGuard<T, M>;

    #[inline]
    fn claim(&self) -> Claim {
        Claim { epoch: self.epoch, writes: true }
    }

    #[inline]
    fn origin(&self) -> Origin {
        self.origin
    }

    unsafe fn enter(self, location: &'static Location<'static>) -> Result<Self::Guard, Error> {
        // SAFETY: we hold the epoch, the caller saw our turn come, and the guard drops its lease first.
        unsafe {
            if let Err(error) = ValueCell::<T>::check::<M>(self.epoch, location) {
                self.end(Some(error.clone()));
                return Err(error);
            }
            ValueCell::<T>::begin_write::<M>(self.epoch);
            Ok(WriteGuard {
                _lease: Lease::of_guard(self.claim(), self.origin, location),
                buffer: self,
            })
        }
    }
}

impl<T, M: Mode> IntoFuture for WriteBuffer<T, M> {
    type Output = Result<WriteGuard<T, M>, Error>;
    type IntoFuture = Acquire<Self>;

    #[track_caller]
    fn into_future(self) -> Acquire<Self> {
        Acquire::new(self)
    }
}

impl<T, M: Mode> Drop for WriteBuffer<T, M> {
    fn drop(&mut self) {
        context::write_dropped(DroppedWrite(self.epoch));
    }
}

impl<T, M: Mode> fmt::Debug for WriteBuffer<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriteBuffer").field("ready", &self.is_ready()).finish()
    }
}

/// A write whose turn has come. End it with [`commit`](Self::commit).
///
/// Merely dropping it fails the value, so that nobody reads a half-written one.
#[must_use = "dropping a write guard fails its value; commit() it"]
pub struct WriteGuard<T, M: Mode = Required> {
    /// Dropped first.
    _lease: Lease,
    buffer: WriteBuffer<T, M>,
}

impl<T, M: Mode> WriteGuard<T, M> {
    /// Ends the lease.
    #[inline]
    fn into_buffer(self) -> WriteBuffer<T, M> {
        self.buffer
    }

    /// Ends the write, and passes the value on as it is now.
    #[inline]
    pub fn commit(self) {
        let epoch = ManuallyDrop::new(self.into_buffer()).epoch;
        // SAFETY: this is our hold, and our turn has come.
        Released::dispatch_after(|released| unsafe { epoch.end_write(None, released) });
    }

    /// Ends the write, and fails the value with `cause`.
    #[track_caller]
    pub fn fail(self, cause: impl Into<crate::error::Cause>) {
        self.into_buffer().fail(cause);
    }
}

impl<T, M: Mode> Deref for WriteGuard<T, M> {
    type Target = M::Content<T>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        // SAFETY: the buffer passed its check, and keeps every other access out.
        unsafe { &*ValueCell::<T>::content::<M>(self.buffer.epoch, false) }
    }
}

impl<T, M: Mode> DerefMut for WriteGuard<T, M> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        // SAFETY: as in `deref`.
        unsafe { &mut *ValueCell::<T>::content::<M>(self.buffer.epoch, true) }
    }
}

impl<T, M: Mode<Content<T>: fmt::Debug>> fmt::Debug for WriteGuard<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// The hold of a write buffer that was dropped, which has yet to fail its value.
pub(crate) struct DroppedWrite(EpochPtr);

impl DroppedWrite {
    /// Whether `fail` may be put off until after the buffer's destructor has returned.
    #[cfg(feature = "std")]
    pub(crate) fn can_wait(&self) -> bool {
        // SAFETY: we hold the epoch, which keeps the value alive.
        unsafe { self.0.value().as_ref().storage.may_outlive_buffers }
    }

    #[cold]
    pub(crate) fn fail(self, cause: Option<Error>) {
        // SAFETY: we hold the epoch until we leave it.
        unsafe {
            let failure = cause.unwrap_or_else(|| {
                let advice = "its buffer or guard was dropped; end a write with commit() or skip()";
                Error::new(ErrorKind::Abandoned, self.0.taken_at(), advice)
                    .unseen(context::current())
            });
            Released::dispatch_after(|released| self.0.leave_write(Some(failure), released));
        }
    }
}
