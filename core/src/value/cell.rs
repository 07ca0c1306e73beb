//! A value's content, and the steps by which an access whose turn has come reaches it.

use super::mode::Mode;
use crate::epoch::{EpochPtr, ValueHeader};
use crate::scheduler::context;
use crate::{Error, ErrorKind};
use core::cell::UnsafeCell;
use core::panic::Location;

#[repr(C)]
pub(super) struct ValueCell<T> {
    pub(super) header: ValueHeader,
    pub(super) content: UnsafeCell<Option<T>>,
}

/// # Safety
/// Each function requires that the caller holds `epoch`, whose value is a `ValueCell<T>`, and
/// that its turn has come.
impl<T> ValueCell<T> {
    #[inline]
    unsafe fn of<'a>(epoch: EpochPtr) -> &'a Self {
        // SAFETY: the chain of epochs keeps the value alive.
        unsafe { epoch.value().cast().as_ref() }
    }

    /// Whether an access in mode `M`, made at `location`, can go ahead.
    #[inline]
    pub(super) unsafe fn check<M: Mode>(
        epoch: EpochPtr,
        location: &'static Location<'static>,
    ) -> Result<(), Error> {
        if M::DISCARDS_CONTENT {
            return Ok(());
        }
        // SAFETY: no other writer has its turn.
        unsafe {
            let cell = Self::of(epoch);
            cell.header.failure.with(|failure| failure.clone().map_or(Ok(()), Err))?;
            if M::NEEDS_CONTENT && (*cell.content.get()).is_none() {
                return Err(empty(location));
            }
        }
        Ok(())
    }

    /// Readies the value for a writer that passed `check`. The old content's destructor may panic.
    #[inline]
    pub(super) unsafe fn begin_write<M: Mode>(epoch: EpochPtr) {
        if M::DISCARDS_CONTENT {
            // SAFETY: the writer has exclusive access.
            drop(unsafe {
                let cell = Self::of(epoch);
                (cell.header.failure.replace(None), (*cell.content.get()).take())
            });
        }
    }

    /// The content, for an access that passed `check`.
    #[inline]
    pub(super) unsafe fn content<M: Mode>(epoch: EpochPtr, writes: bool) -> *mut M::Content<T> {
        // SAFETY: `check` saw to it that the content suits the mode.
        unsafe { M::project(Self::of(epoch).content.get(), writes) }
    }
}

#[cold]
pub(super) fn empty(location: &'static Location<'static>) -> Error {
    let advice = "fill it with overwrite() first, or expect this with optional()";
    Error::new(ErrorKind::Empty, location, advice).unseen(context::current())
}
