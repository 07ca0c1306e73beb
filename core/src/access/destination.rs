//! Accesses to a backend's own kind of value, such as an array on a device or a value of another rank.

use super::mode::Mode;
use super::{
    AccessKind, Buffers, CommuteBuffer, ReadBuffer, ReduceBuffer, Reduction, View, WriteBuffer,
};

/// Somewhere that tasks go, such as a device or a cluster, which must see all of a task's accesses to its
/// own values before it makes the task.
pub trait Destination: 'static {
    /// What it learns of each value.
    type Value: ?Sized + 'static;

    /// What the task sees of a [`Round`](crate::Round), for a destination that repeats a graph by submitting its tasks again.
    fn round(&self) -> usize {
        0
    }
}

/// A destination whose tasks can also declare the buffers of ordinary values, of every kind. They pass
/// through [`Accesses`] unchanged, and are not described.
pub trait TakesPlainBuffers: Destination {}

/// The destination of tasks that run in this process, on ordinary values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Host;

impl Destination for Host {
    type Value = core::convert::Infallible;
}

impl TakesPlainBuffers for Host {}

/// What a task for `D` can declare. Implement it for each of your accesses. Tuples (of up to 12), arrays,
/// `Option`s and `Vec`s of those then have it too, nested at will.
///
/// # Safety
/// `describe` gives the same accesses each time, and `into_buffers` makes the buffers of exactly those, in that
/// order, with the destination that it is given. A destination may rely on that to order its own work.
///
/// ```
/// use epochal_core::backend::{AccessKind, Accesses, Destination};
/// use epochal_core::{Async, ReadBuffer};
///
/// struct Disk;
///
/// impl Destination for Disk {
///     type Value = str;
/// }
///
/// struct FileRead(String, ReadBuffer<u8>);
///
/// // SAFETY: it describes one read, and gives that.
/// unsafe impl Accesses<Disk> for FileRead {
///     type Buffers = ReadBuffer<u8>;
///
///     fn describe<'a>(&'a self, f: &mut impl FnMut(&'a str, AccessKind)) {
///         f(&self.0, AccessKind::Read);
///     }
///
///     fn into_buffers(self, _: &mut Disk) -> ReadBuffer<u8> {
///         self.1
///     }
/// }
///
/// let read = |name: &str| FileRead(name.into(), Async::new(0).read());
/// let (accesses, mut names) = ((read("a"), vec![read("b"), read("c")]), Vec::new());
/// accesses.describe(&mut |name, _| names.push(name));
/// assert_eq!(names, ["a", "b", "c"]);
/// let _to_submit: (ReadBuffer<u8>, Vec<ReadBuffer<u8>>) = accesses.into_buffers(&mut Disk);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be declared to a task for `{D}`",
    note = "declare an access such as `value.read()` or `value.write()`, or a tuple, array or `Vec` of them",
    note = "if it is one, its value's type must be `Send + Sync`"
)]
pub unsafe trait Accesses<D: Destination> {
    /// What the task declares to its scheduler, in the same shape.
    type Buffers: Buffers;

    /// Calls `f` for each access to one of the destination's values, in order.
    fn describe<'a>(&'a self, f: &mut impl FnMut(&'a D::Value, AccessKind));

    /// Turns each access into its buffer, in the same order.
    fn into_buffers(self, destination: &mut D) -> Self::Buffers;

    /// The same accesses, for another task. Only those that take no place before `into_buffers` can give that.
    fn duplicate(&self) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }
}

/// Accesses of a task that `D` may choose to run on the host after all. Containers and plain buffers have it too.
pub trait OnHost<D: Destination>: Accesses<D> + Buffers + 'static {
    /// What the task would have seen if it had declared these accesses to a scheduler.
    ///
    /// # Safety
    /// The destination has readied the task's data on the host.
    unsafe fn host_view<'a>(view: View<'a, <Self as Accesses<D>>::Buffers>) -> View<'a, Self>;
}

/// Lets a buffer through to the destinations that take plain ones.
macro_rules! plain_buffer {
    ($([$($parameters:tt)*] $buffer:ty),*) => {$(
        // SAFETY: it is no access to a value of the destination.
        unsafe impl<D: $crate::access::TakesPlainBuffers, $($parameters)*> $crate::access::Accesses<D> for $buffer {
            type Buffers = Self;

            fn describe<'a>(&'a self, _: &mut impl FnMut(&'a D::Value, $crate::access::AccessKind)) {}

            fn into_buffers(self, _: &mut D) -> Self {
                self
            }
        }

        impl<D: $crate::access::TakesPlainBuffers, $($parameters)*> $crate::access::OnHost<D> for $buffer where Self: 'static {
            unsafe fn host_view<'a>(view: $crate::access::View<'a, Self>) -> $crate::access::View<'a, Self> {
                view
            }
        }
    )*};
}
pub(crate) use plain_buffer;

plain_buffer! {
    [T: Send + Sync, M: Mode] ReadBuffer<T, M>,
    [T: Send + Sync, M: Mode] WriteBuffer<T, M>,
    [T: Send + Sync, M: Mode] CommuteBuffer<T, M>,
    [T: Send + Sync, R: Reduction<T>] ReduceBuffer<T, R>
}
