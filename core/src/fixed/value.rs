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
/// waits behind it take one. `WAITS` is how many of its buffers can be awaited at once while their
/// tasks sleep; any more are polled. Declared tasks need none.
pub struct ValueStorage<T, const EPOCHS: usize, const WAITS: usize = 2>(
    StaticValue<T, EPOCHS, WAITS>,
);

impl<T: 'static, const EPOCHS: usize, const WAITS: usize> ValueStorage<T, EPOCHS, WAITS> {
    const_fn! {
        /// Storage with no value in it.
        #[allow(clippy::new_without_default, reason = "it is only of use in a static")]
        pub fn new() -> Self {
            const { assert!(EPOCHS > 0, "a value needs room for at least one epoch") };
            Self(StaticValue::new())
        }
    }

    /// Puts a value here. The storage is free again once that has been dropped, with all of its
    /// buffers.
    ///
    /// # Errors
    /// Gives `value` back if the storage is in use.
    pub fn start(&'static self, value: T) -> Result<FixedAsync<T>, Full<T>> {
        self.0.start(value).map(FixedAsync).map_err(Full)
    }
}

/// A value in a [`ValueStorage`], and the order in which tasks may access it. It is like an
/// `Async`, and has the same buffers, but taking a write can fail.
pub struct FixedAsync<T>(Chain<T, StaticEpochs>);

impl<T> FixedAsync<T> {
    /// A place to read the value, after every write taken so far. Reads need no room.
    pub fn read(&self) -> ReadBuffer<T> {
        ReadBuffer::new(self.0.read())
    }

    /// A place to change the value, after every access taken so far.
    ///
    /// # Errors
    /// If every epoch is in use, which changes nothing. Once a new read's turn has come, all but
    /// one are free again.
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
