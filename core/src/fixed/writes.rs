//! Taking the writes of several static values, all or none.

use super::{FixedAsync, Full};
use crate::access::WriteBuffer;
use crate::raw::parking;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

/// A `&mut FixedAsync`, or a tuple of up to 12 of them.
pub trait Writable: Sealed {
    /// A write buffer for each, in the same shape.
    type Buffers;

    #[doc(hidden)]
    #[track_caller]
    fn take_writes(self) -> Self::Buffers;
}

/// Users cannot name this trait.
pub trait Sealed {
    fn has_room(&mut self) -> bool;

    /// With one epoch, nothing is freed when room comes.
    fn can_wait(&self) -> bool;
}

/// Takes a write of each value, as [`FixedAsync::try_write`] does.
///
/// # Errors
/// If one has no free epoch. No write is taken then.
#[track_caller]
pub fn try_write<V: Writable>(mut values: V) -> Result<V::Buffers, Full> {
    if values.has_room() { Ok(values.take_writes()) } else { Err(Full(())) }
}

/// Waits until each value has a free epoch, and then takes a write of each. Dropping the future takes none.
///
/// # Panics
/// If one of them has room for only one epoch.
#[track_caller]
pub fn write<V: Writable>(values: V) -> impl Future<Output = V::Buffers> {
    assert!(values.can_wait(), "waiting for an epoch needs a ValueStorage with two or more");
    Write(Some(values))
}

/// It is no `poll_fn`, so that the writes are taken where it is awaited.
struct Write<V>(Option<V>);

impl<V> Unpin for Write<V> {}

impl<V: Writable> Future for Write<V> {
    type Output = V::Buffers;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<V::Buffers> {
        ready!(parking::poll(cx.waker(), || self.0.as_mut()?.has_room().then_some(())));
        let Some(values) = self.0.take() else { return Poll::Pending };
        Poll::Ready(values.take_writes())
    }
}

impl<T> Writable for &mut FixedAsync<T> {
    type Buffers = WriteBuffer<T>;

    fn take_writes(self) -> WriteBuffer<T> {
        let Ok(write) = self.try_write() else { unreachable!() };
        write
    }
}

impl<T> Sealed for &mut FixedAsync<T> {
    fn has_room(&mut self) -> bool {
        self.0.has_room()
    }

    fn can_wait(&self) -> bool {
        self.0.epochs() > 1
    }
}

macro_rules! tuple {
    ($($V:ident)*) => {
        impl<$($V: Writable),*> Writable for ($($V,)*) {
            type Buffers = ($($V::Buffers,)*);

            fn take_writes(self) -> Self::Buffers {
                let ($($V,)*) = self;
                ($($V.take_writes(),)*)
            }
        }

        impl<$($V: Sealed),*> Sealed for ($($V,)*) {
            fn has_room(&mut self) -> bool {
                let ($($V,)*) = self;
                true $(&& $V.has_room())*
            }

            fn can_wait(&self) -> bool {
                let ($($V,)*) = self;
                true $(&& $V.can_wait())*
            }
        }
    };
}
for_each_tuple!(tuple);
