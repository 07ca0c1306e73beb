//! An array's buffers, and what tasks on the host and on a device make of them.

use super::delegate::Lease;
use super::extent::{Access, Target};
use super::order::{Order, OrderBuffer, WriteMode};
use super::terms::Setback;
use crate::device::waits_in_place;
use crate::launch::{Launch, Leaf};
use crate::{DeviceView, DeviceViewMut, Site};
use bytemuck::Pod;
use epochal::backend::{AccessKind, Accesses, Host, OnHost, Prepare, PrepareAgain};
use epochal::mode::{Mode, Required};
use epochal::partition::PartReadBuffer;
use epochal::{Error, ReadBuffer, View, WriteBuffer};
use std::convert::Infallible;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, ptr};

type Fetching = Pin<Box<dyn Future<Output = Result<Target, Setback>> + Send>>;

/// What orders an access whose array's order has the buffer `B`.
type Places<B> = (B, Option<ReadBuffer<Lease>>);

/// A host task's way to an array's content. Users cannot name this type.
pub struct Fetch {
    access: Access,
    fetching: Option<Fetching>,
    target: Option<Target>,
}

impl Fetch {
    fn poll(&mut self, location: Site, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        if self.target.is_none() {
            let fetching = self.fetching.get_or_insert_with(|| {
                let access = self.access.clone();
                Box::pin(async move { access.ready_on_host(!waits_in_place()).await })
            });
            let target =
                ready!(fetching.as_mut().poll(cx)).map_err(|setback| setback.at(location))?;
            (self.fetching, self.target) = (None, Some(target));
        }
        Poll::Ready(Ok(()))
    }
}

/// The items at that address on the host, which take that many bytes.
pub(super) fn items<T>((start, bytes): (u64, usize)) -> *mut [T] {
    ptr::slice_from_raw_parts_mut(
        ptr::with_exposed_provenance_mut(start as usize),
        bytes / size_of::<T>(),
    )
}

/// An array's buffer in a task that has a `Launch`, which readies the content. Users cannot name this type.
pub struct Launched<A>(A, Leaf);

macro_rules! buffer {
    (
        $(#[$doc:meta])*
        $name:ident<T $(, $extra:ident $(: $kind:ident)? $(= $default:ty)?)?> $(where $bound:ident)?: $order:ty,
        $view:ident, [$($mutable:tt)?]
    ) => {
        $(#[$doc])*
        pub struct $name<T $(, $extra $(: $kind)? $(= $default)?)?> {
            places: Places<$order>,
            access: Access,
            item: PhantomData<T>,
        }

        impl<T $(, $extra $(: $kind)?)?> $name<T $(, $extra)?> {
            /// `order` orders `access`, whose items are `T`s.
            pub(super) fn new(order: $order, mut access: Access) -> Self {
                let lease = access.extent.lease.take().map(|lease| lease.read());
                Self { places: (order, lease), access, item: PhantomData }
            }
        }

        impl<T $(, $extra $(: $kind)?)?> fmt::Debug for $name<T $(, $extra)?> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.access.kind).finish()
            }
        }

        buffer!(@declare [T: Pod + Send + Sync, $($extra)? $(: $bound)?] $name<T $(, $extra)?>, $order, $view, [$($mutable)?]);
    };
    (@declare [$($parameters:tt)*] $buffer:ty, $order:ty, $view:ident, [$($mutable:tt)?]) => {
        impl<$($parameters)*> Prepare for $buffer {
            type Buffers = Places<$order>;
            type State = Fetch;
            type View<'a> = &'a $($mutable)? [T];

            fn split(self) -> (Self::Buffers, Fetch) {
                (self.places, Fetch { access: self.access, fetching: None, target: None })
            }

            unsafe fn poll_ready(it: &mut Fetch, at: Site, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
                it.poll(at, cx)
            }

            unsafe fn view<'a>(fetch: &'a mut Fetch, (order, _): View<'a, Self::Buffers>) -> Self::View<'a> {
                let target = fetch.target.as_ref().expect("the last poll was ready");
                let items = items::<T>(target.on_host());
                <$order>::begin(order, target, items.len());
                // SAFETY: the host's copy is valid, or is to be overwritten, and our buffer keeps out what would conflict.
                unsafe { &$($mutable)? *items }
            }
        }

        impl<$($parameters)*> PrepareAgain for $buffer {
            fn rewind(fetch: &mut Fetch) {
                (fetch.fetching, fetch.target) = (None, None);
            }
        }

        // SAFETY: it is no access to a value of that destination's own.
        unsafe impl<$($parameters)*> Accesses<Host> for $buffer {
            type Buffers = Self;

            fn describe<'a>(&'a self, _: &mut impl FnMut(&'a Infallible, AccessKind)) {}

            fn into_buffers(self, _: &mut Host) -> Self {
                self
            }
        }

        // SAFETY: it describes its one access, and takes one leaf.
        unsafe impl<$($parameters)*> Accesses<Launch> for $buffer {
            type Buffers = Launched<Self>;

            fn describe<'a>(&'a self, f: &mut impl FnMut(&'a Access, AccessKind)) {
                f(&self.access, self.access.kind);
            }

            fn into_buffers(self, launch: &mut Launch) -> Launched<Self> {
                Launched(self, launch.next_leaf())
            }
        }

        impl<$($parameters)*> Prepare for Launched<$buffer> {
            type Buffers = Places<$order>;
            type State = Leaf;
            type View<'a> = $view<'a, T>;

            fn split(self) -> (Self::Buffers, Leaf) {
                (self.0.places, self.1)
            }

            unsafe fn poll_ready(_: &mut Leaf, _: Site, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
                Poll::Ready(Ok(()))
            }

            unsafe fn view<'a>(leaf: &'a mut Leaf, (order, _): View<'a, Self::Buffers>) -> Self::View<'a> {
                let (target, place, stream) = leaf.get();
                let view = $view::new(place, stream);
                <$order>::begin(order, target, view.len());
                view
            }
        }

        impl<$($parameters)*> PrepareAgain for Launched<$buffer> {
            fn rewind(leaf: &mut Leaf) {
                leaf.rewind();
            }
        }

        impl<$($parameters)*> OnHost<Launch> for $buffer {
            unsafe fn host_view<'a>(view: View<'a, Launched<Self>>) -> View<'a, Self> {
                // SAFETY: the caller's promise makes the view's address the host's, readied as for a host task.
                unsafe { &$($mutable)? *items((view.as_ptr() as u64, view.len() * size_of::<T>())) }
            }
        }
    };
}

buffer! {
    /// A place in a [`CudaArray`](crate::CudaArray)'s order of access, to read it. Declare it to a task.
    #[derive(Clone)]
    #[must_use = "a buffer does nothing until it is declared to a task"]
    ArrayRead<T>: ReadBuffer<Order>, DeviceView, []
}

buffer! {
    /// A place in a [`CudaArray`](crate::CudaArray)'s order of access, to change it. Declare it to a
    /// task, or [`skip`](Self::skip) it. Merely dropping it fails the array.
    #[must_use = "dropping a write buffer fails its array; declare it or skip() it"]
    ArrayWrite<T, M: Mode = Required> where WriteMode: WriteBuffer<Order, M>, DeviceViewMut, [mut]
}

buffer! {
    /// A place to read some parts of an array. Declare it to a task.
    #[must_use = "a buffer does nothing until it is declared to a task"]
    PartRead<T>: PartReadBuffer<Order>, DeviceView, []
}

buffer! {
    /// A place to change an array commutatively, to add to it, or to change some of its parts in any way. `B` says which.
    /// Declare it to a task.
    #[must_use = "dropping this buffer fails what it was to change; declare it to a task"]
    ArrayUpdate<T, B> where OrderBuffer: B, DeviceViewMut, [mut]
}

impl<T, M: Mode> ArrayWrite<T, M> {
    /// Passes the array on unchanged. It does not wait for its turn.
    pub fn skip(self) {
        self.places.0.skip();
    }
}
