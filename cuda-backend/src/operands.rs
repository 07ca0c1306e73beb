//! What a CUDA task can declare, and how that becomes its views.
#![forbid(unsafe_code)]

use crate::array::{Access, Claim, WriteMode};
use crate::{ArrayRead, ArrayWrite, DeviceView, DeviceViewMut, Stream};
use bytemuck::Pod;
use cudarc::driver::sys::CUdeviceptr;
use epochal::mode::Mode;
use epochal::{Buffers, ReadBuffer, View, WriteBuffer};

/// What a CUDA task can declare: the buffers of [`CudaArray`](crate::CudaArray)s and of ordinary
/// values, or a tuple (of up to 12), array or `Vec` of them, nested at will.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be declared to a CUDA task",
    note = "declare `array.read()` or `array.write()`, or a tuple, array or `Vec` of those"
)]
pub trait CudaBuffers: Operands {}

impl<B: Operands> CudaBuffers for B {}

/// What a declared CUDA task's closure gets, in the shape of `B`: a [`DeviceView`] or a
/// [`DeviceViewMut`] for each array, and `&T` or `&mut T` on the host for each ordinary value.
pub type CudaView<'a, B> = <B as Operands>::View<'a>;

/// A task's arrays, in the order that it declares them. Users cannot name this type.
#[derive(Default)]
pub struct Claims(pub(crate) Vec<Claim>);

/// The addresses and sizes of their copies, in that order. Users cannot name this type.
pub struct Placed<'a> {
    pub(crate) stream: &'a Stream,
    pub(crate) copies: std::slice::Iter<'a, (CUdeviceptr, usize)>,
}

impl Placed<'_> {
    fn next(&mut self) -> (CUdeviceptr, usize) {
        *self.copies.next().expect("there is a copy for each claim")
    }
}

/// Users cannot name this trait.
pub trait Operands: Send + 'static {
    type Order: Buffers + 'static;
    type View<'a>;

    fn split(self, claims: &mut Claims) -> Self::Order;

    fn join<'a>(order: View<'a, Self::Order>, placed: &mut Placed<'a>) -> Self::View<'a>;
}

impl<T: Pod + Send + Sync> Operands for ArrayRead<T> {
    type Order = ReadBuffer<()>;
    type View<'a> = DeviceView<'a, T>;

    fn split(self, claims: &mut Claims) -> Self::Order {
        claims.0.push((self.storage, Access::Read));
        self.order
    }

    fn join<'a>(_: View<'a, Self::Order>, placed: &mut Placed<'a>) -> Self::View<'a> {
        DeviceView::new(placed.next(), placed.stream)
    }
}

impl<T: Pod + Send + Sync, M: WriteMode> Operands for ArrayWrite<T, M> {
    type Order = WriteBuffer<(), M>;
    type View<'a> = DeviceViewMut<'a, T>;

    fn split(self, claims: &mut Claims) -> Self::Order {
        claims.0.push((self.storage, M::ACCESS));
        self.order
    }

    fn join<'a>(order: View<'a, Self::Order>, placed: &mut Placed<'a>) -> Self::View<'a> {
        M::refill(order);
        DeviceViewMut::new(placed.next(), placed.stream)
    }
}

macro_rules! ordinary {
    ($($buffer:ident),*) => {$(
        impl<T: Send + Sync + 'static, M: Mode> Operands for $buffer<T, M> {
            type Order = Self;
            type View<'a> = View<'a, Self>;

            fn split(self, _: &mut Claims) -> Self {
                self
            }

            fn join<'a>(view: View<'a, Self::Order>, _: &mut Placed<'a>) -> Self::View<'a> {
                view
            }
        }
    )*};
}
ordinary!(ReadBuffer, WriteBuffer);

impl<B: Operands, const N: usize> Operands for [B; N] {
    type Order = [B::Order; N];
    type View<'a> = [B::View<'a>; N];

    fn split(self, claims: &mut Claims) -> Self::Order {
        self.map(|buffer| buffer.split(claims))
    }

    fn join<'a>(order: View<'a, Self::Order>, placed: &mut Placed<'a>) -> Self::View<'a> {
        order.map(|order| B::join(order, placed))
    }
}

impl<B: Operands> Operands for Vec<B> {
    type Order = Vec<B::Order>;
    type View<'a> = Vec<B::View<'a>>;

    fn split(self, claims: &mut Claims) -> Self::Order {
        self.into_iter().map(|buffer| buffer.split(claims)).collect()
    }

    fn join<'a>(order: View<'a, Self::Order>, placed: &mut Placed<'a>) -> Self::View<'a> {
        order.into_iter().map(|order| B::join(order, placed)).collect()
    }
}

macro_rules! tuples {
    ($($first:ident $($rest:ident)*)?) => {
        tuple!($($first $($rest)*)?);
        $(tuples!($($rest)*);)?
    };
}

macro_rules! tuple {
    ($($B:ident)*) => {
        #[allow(non_snake_case, unused_variables, clippy::unused_unit, reason = "any length")]
        impl<$($B: Operands),*> Operands for ($($B,)*) {
            type Order = ($($B::Order,)*);
            type View<'a> = ($($B::View<'a>,)*);

            fn split(self, claims: &mut Claims) -> Self::Order {
                let ($($B,)*) = self;
                ($($B.split(claims),)*)
            }

            fn join<'a>(($($B,)*): View<'a, Self::Order>, placed: &mut Placed<'a>) -> Self::View<'a> {
                ($($B::join($B, placed),)*)
            }
        }
    };
}
tuples!(A B C D E F G H I J K L);
