//! A value in a static, with room for a fixed number of epochs and waits.

use super::Full;
use crate::access::mode::Overwrite;
use crate::access::{ReadBuffer, WriteBuffer};
use crate::epoch::{Chain, StaticEpochs, StaticValue};
use crate::raw::Home;
use crate::sys::sync::const_fn;

/// Room in a static for one value.
///
/// `EPOCHS` bounds how far ahead its writes can be taken: the current epoch and each write that
/// waits behind it take one. `WAITS` is how many of its buffers can be awaited at once and be woken only by their own
/// turn; any more are woken by every value's. Declared tasks need none.
pub struct ValueStorage<T, const EPOCHS: usize, const WAITS: usize = 2>(
    StaticValue<T, EPOCHS, WAITS>,
);

impl<T: 'static, const EPOCHS: usize, const WAITS: usize> ValueStorage<T, EPOCHS, WAITS> {
    const_fn! {
        /// Storage with no value in it.
        #[allow(clippy::new_without_default, reason = "it is only of use in a static")]
        pub fn new() -> Self {
            Self(StaticValue::new())
        }
    }

    const_fn! {
        /// Storage that has its value when the program starts, for [`take`](Self::take).
        pub fn holding(value: T) -> Self {
            Self(StaticValue::preset(value))
        }
    }

    /// The value that it was made [`holding`](Self::holding). Later calls give `None`.
    pub fn take(&'static self) -> Option<FixedAsync<T>> {
        self.0.take_preset().map(FixedAsync)
    }

    /// Puts a value here. The storage is free again once that has been dropped, with all of its
    /// buffers.
    ///
    /// # Errors
    /// Gives `value` back if the storage is in use.
    #[inline(always)]
    pub fn start(&'static self, value: T) -> Result<FixedAsync<T>, Full<T>> {
        match self.0.start(value, core::convert::identity) {
            Ok(chain) => Ok(FixedAsync(chain)),
            Err(value) => Err(Full(value)),
        }
    }

    /// Like [`start`](Self::start). An optimised build makes the value in the storage, and not on the stack.
    ///
    /// # Errors
    /// If the storage is in use, as it stays if `make` panics.
    #[inline(always)]
    pub fn start_with(&'static self, make: impl FnOnce() -> T) -> Result<FixedAsync<T>, Full> {
        self.0
            .start(
                (),
                #[inline(always)]
                |()| make(),
            )
            .map(FixedAsync)
            .map_err(Full)
    }
}

/// A value in a [`ValueStorage`], and the order in which tasks may access it. It is like an
/// `Async`, and has the same buffers, but taking a write can fail.
pub struct FixedAsync<T>(pub(super) Chain<T, StaticEpochs>);

impl<T> FixedAsync<T> {
    /// A place to read the value, after every write taken so far. Reads need no room.
    pub fn read(&self) -> ReadBuffer<T> {
        ReadBuffer::new(self.0.read())
    }

    /// A place to change the value, after every access taken so far.
    ///
    /// # Errors
    /// If every epoch is in use, which changes nothing. [`write`](super::write) waits for one.
    #[track_caller]
    pub fn try_write(&mut self) -> Result<WriteBuffer<T>, Full> {
        Ok(WriteBuffer::new(self.0.write().ok_or(Full(()))?, Home::default()))
    }

    /// A place to replace the value, even if it is empty or has failed. The access sees `None`.
    ///
    /// # Errors
    /// As for [`try_write`](Self::try_write).
    #[track_caller]
    pub fn try_overwrite(&mut self) -> Result<WriteBuffer<T, Overwrite>, Full> {
        self.try_write().map(WriteBuffer::into_mode)
    }
}

impl_debug!([T] FixedAsync<T>, |it| { readable: it.read().is_ready() });
impl_debug!([T, const E: usize, const W: usize] ValueStorage<T, E, W>, |_| { .. });
