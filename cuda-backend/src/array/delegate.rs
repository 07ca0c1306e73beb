//! Delegating arrays to a task. Their order is delegated, and their content stays where it is.

use super::extent::Extent;
use super::order::Order;
use super::{ArrayParts, CudaArray};
use crate::Site;
use bytemuck::Pod;
use epochal::backend::Prepare;
use epochal::{Async, Delegate, Error, ErrorKind, Partition, ReadBuffer, View, delegate};
use std::marker::PhantomData;
use std::mem;
use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::{Context, Poll};

/// Keeps a delegated array's later writes waiting for as long as a stand-in can reach the content. Its reads need not wait:
/// a stand-in outlasts its parent's place only if that has failed the array.
///
/// Each access through the stand-in reads this as a value, so it is dropped after the last of them, and a kept graph does not
/// hold it. Users cannot name this type.
pub struct Lease {
    _place: ReadBuffer<Order>,
    /// If the array that it is of is a stand-in itself.
    _outer: Option<Arc<Async<Lease>>>,
}

/// A handle's order. One that is borrowed is in a handle that is only ever lent as shared.
pub(super) enum Held<V> {
    Own(V),
    Borrowed(NonNull<V>),
}

// SAFETY: it is a `V` or a `&V`.
unsafe impl<V: Send + Sync> Send for Held<V> {}
// SAFETY: as above.
unsafe impl<V: Sync> Sync for Held<V> {}

impl<V> Held<V> {
    pub(super) fn into_own(self) -> V {
        let Self::Own(own) = self else { unreachable!("it is only lent as shared") };
        own
    }
}

impl<V> Deref for Held<V> {
    type Target = V;

    fn deref(&self) -> &V {
        match self {
            Self::Own(own) => own,
            // SAFETY: it is a task's view, and the handle is dropped before that task's buffers are released.
            Self::Borrowed(borrowed) => unsafe { borrowed.as_ref() },
        }
    }
}

impl<V> DerefMut for Held<V> {
    fn deref_mut(&mut self) -> &mut V {
        let Self::Own(own) = self else { unreachable!("it is only lent as shared") };
        own
    }
}

/// An array, whole or in parts. Users cannot name this trait.
pub trait Handle: Send + Sync + Sized + 'static {
    type Order: Send + Sync + 'static;

    /// Stands in a parent's view while the handle has its order.
    fn vacant() -> Self::Order;

    /// The place for a lease, unless the stand-in of `order` keeps later writes waiting itself.
    fn place_to_lease(_order: &Self::Order) -> Option<ReadBuffer<Order>> {
        None
    }

    /// Makes the order of a handle that is not the delegated one fail the array, unless the core does.
    fn refuse(_order: &mut Self::Order, _delegated_at: Site) {}
}

impl<T: Pod + Send + Sync> Handle for CudaArray<T> {
    type Order = Async<Order>;

    fn vacant() -> Async<Order> {
        Async::empty()
    }

    fn place_to_lease(order: &Async<Order>) -> Option<ReadBuffer<Order>> {
        Some(order.read())
    }

    fn refuse(order: &mut Async<Order>, delegated_at: Site) {
        let why =
            "it replaced a CudaArray that was delegated to it; change the array in a task instead";
        *order = Async::empty();
        order.write().fail(Error::new(ErrorKind::Refused, delegated_at, why));
    }
}

impl<T: Pod + Send + Sync> Handle for ArrayParts<T> {
    type Order = Partition<Order>;

    fn vacant() -> Partition<Order> {
        Async::empty().partition(0, 1)
    }
}

/// The buffer of a delegated handle `H`, whose order has the buffer `B`. Users cannot name this type.
pub struct Delegated<H, B, const IS_MUTABLE: bool>(B, Extent, Site, PhantomData<H>);

/// Users cannot name this type.
pub struct StandIn<H: Handle> {
    extent: Extent,
    delegated_at: Site,
    handle: Option<H>,
    /// The view that a mutable handle's order came out of, and how to put it back.
    origin: Option<(Held<H::Order>, PutBack<H>)>,
}

type PutBack<H> = fn(H, &Extent, Site) -> <H as Handle>::Order;

impl<H: Handle> Drop for StandIn<H> {
    fn drop(&mut self) {
        if let (Some(handle), Some((Held::Borrowed(mut view), put_back))) =
            (self.handle.take(), self.origin.take())
        {
            // SAFETY: the view was mutable, and lasts until the task's buffers are released.
            *unsafe { view.as_mut() } = put_back(handle, &self.extent, self.delegated_at);
        }
    }
}

macro_rules! delegable {
    ($handle:ident, $order:ty) => {
        delegable!($handle, $order, false, [], |state, order| Held::Borrowed(order.into()), |_this| None);
        delegable!($handle, $order, true, [mut], |state, order| {
            let own = mem::replace(order, $handle::<T>::vacant());
            let put_back = |handle: $handle<T>, delegated: &Extent, at| {
                let lease = |extent: &Extent| extent.lease.as_ref().map(Arc::as_ptr);
                let (is_same, mut order) = (lease(&handle.extent) == lease(delegated), handle.order.into_own());
                (!is_same).then(|| $handle::<T>::refuse(&mut order, at));
                order
            };
            state.origin = Some((Held::Borrowed(order.into()), put_back));
            Held::Own(own)
        }, |this| $handle::<T>::place_to_lease(&this.order));
    };
    ($handle:ident, $order:ty, $is_mutable:literal, [$($mutable:tt)?], |$state:ident, $view:ident| $held:expr, |$this:ident| $lease:expr) => {
        impl<T: Pod + Send + Sync> Delegate for &$($mutable)? $handle<T> {
            type Buffers = Delegated<$handle<T>, <&'static $($mutable)? $order as Delegate>::Buffers, $is_mutable>;

            fn take_places(self) -> Self::Buffers {
                let (order, mut extent, $this) = (delegate(&$($mutable)? *self.order), self.extent.clone(), self);
                if let Some(_place) = $lease {
                    extent.lease = Some(Arc::new(Async::new(Lease { _place, _outer: extent.lease })));
                }
                Delegated(order, extent, Location::caller(), PhantomData)
            }

            fn view(&mut self) -> View<'_, Self::Buffers> {
                self
            }

            fn identify(&self, f: &mut impl FnMut(u64)) {
                (&*self.order).identify(f);
            }
        }

        impl<T: Pod + Send + Sync> Prepare for Delegated<$handle<T>, <&'static $($mutable)? $order as Delegate>::Buffers, $is_mutable> {
            type Buffers = <&'static $($mutable)? $order as Delegate>::Buffers;
            type State = StandIn<$handle<T>>;
            type View<'a> = &'a $($mutable)? $handle<T>;

            fn split(self) -> (Self::Buffers, Self::State) {
                (self.0, StandIn { extent: self.1, delegated_at: self.2, handle: None, origin: None })
            }

            unsafe fn poll_ready(_: &mut Self::State, _: Site, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
                Poll::Ready(Ok(()))
            }

            unsafe fn view<'a>($state: &'a mut Self::State, $view: View<'a, Self::Buffers>) -> Self::View<'a> {
                let handle = $handle { order: $held, extent: $state.extent.clone(), item: PhantomData };
                $state.handle.insert(handle)
            }
        }
    };
}
delegable!(CudaArray, Async<Order>);
delegable!(ArrayParts, Partition<Order>);
