//! Buffers that are declared to a task: how they become its inputs, and then its views.

use super::acquire::Buffer;
use super::cell::ValueCell;
use super::input::{Input, Role, Slot};
use super::mode::Mode;
use super::{ReadBuffer, WriteBuffer};
use crate::Error;
use crate::task::Released;
#[cfg(feature = "alloc")]
use alloc::vec::Vec;
use core::mem::ManuallyDrop;
use core::panic::Location;
use core::task::{Context, Poll, ready};

pub(super) type Site = &'static Location<'static>;
pub(super) type Readiness = Poll<Result<(), Error>>;

/// What a task can declare: a buffer, or a tuple (of up to 12), array, `Option` or `Vec` of them, nested at
/// will. Its closure gets a [`View`] of the same shape.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be declared to a task",
    note = "declare a buffer such as `value.read()` or `value.write()`, or a tuple, array or `Vec` of them",
    note = "if it is a buffer, its value's type must be `Send + Sync`"
)]
pub trait Buffers: Declare + for<'a> Lend<'a> {}

impl<B: Declare + for<'a> Lend<'a>> Buffers for B {}

/// What a declared task's closure gets: `&T` for a read, `&mut T` for a write, in the shape of `B`.
pub type View<'a, B> = <B as Lend<'a>>::View;

pub(crate) type Inputs<B> = <B as Declare>::Inputs;

/// Users cannot name this trait.
pub trait Declare: Send + Sized {
    type Inputs;

    /// Whether the task can have to wait for more than its turn.
    const SUSPENDS: bool = false;

    /// The home of the first value that it writes and that has one.
    #[cfg(feature = "alloc")]
    fn home(&self) -> Option<usize>;

    fn into_inputs(self) -> Self::Inputs;

    fn each<'a>(inputs: &'a Self::Inputs, f: &mut impl FnMut(Input<'a>));

    /// The first reason, if any, why the task cannot run.
    ///
    /// # Safety
    /// Every input is still held, its turn has come, and the task has its seats.
    unsafe fn check(inputs: &Self::Inputs, location: Site) -> Result<(), Error>;

    /// Readies whatever needs more than its turn.
    ///
    /// # Safety
    /// The inputs passed `check`, have not been lent, and the caller is running their task.
    #[inline(always)]
    unsafe fn poll_ready(_: &Self::Inputs, _: Site, _: &mut Context<'_>) -> Readiness {
        Poll::Ready(Ok(()))
    }

    /// Undoes `poll_ready`, before the inputs are released. It does not unwind.
    ///
    /// # Safety
    /// The views are gone, and the caller is ending the task.
    #[inline(always)]
    unsafe fn finish(_: &Self::Inputs) {}

    #[inline(always)]
    fn count(inputs: &Self::Inputs) -> usize {
        let mut count = 0;
        Self::each(inputs, &mut |_| count += 1);
        count
    }
}

/// Users cannot name this trait. The second parameter limits `'a` to what `Self` outlives, so
/// that `for<'a>` does not demand `'static`.
pub trait Lend<'a, Outlives = &'a Self>: Declare {
    type View;

    /// # Safety
    /// The inputs passed `check` and `poll_ready`, are lent once, and stay held while the views are used.
    unsafe fn lend(inputs: &Self::Inputs) -> Self::View;
}

/// # Safety
/// Every input's turn has come, and they stay held while the views are used. The caller is running
/// their task, and does not call this again once it is ready.
#[inline(always)]
pub(crate) unsafe fn poll_views<'a, B: Buffers + 'a>(
    inputs: &Inputs<B>,
    location: Site,
    cx: &mut Context<'_>,
) -> Poll<Result<View<'a, B>, Error>> {
    // SAFETY: passed on from the caller.
    unsafe {
        #[cfg(feature = "alloc")]
        if B::SUSPENDS {
            ready!(super::shared::poll_seats::<B>(inputs, location, cx))?;
        }
        B::check(inputs, location)?;
        ready!(B::poll_ready(inputs, location, cx))?;
        Poll::Ready(Ok(<B as Lend<'a>>::lend(inputs)))
    }
}

/// Turns a task's buffers into its inputs.
///
/// # Panics
/// If the task would wait for itself. Its writes fail.
#[inline(always)]
#[track_caller]
pub(crate) fn declare<B: Buffers>(buffers: B, location: Site) -> Inputs<B> {
    let inputs = buffers.into_inputs();
    if waits_for_itself::<B>(&inputs) {
        refuse::<B>(inputs, location);
    }
    inputs
}

#[cold]
#[track_caller]
fn refuse<B: Buffers>(inputs: Inputs<B>, location: Site) -> ! {
    let why = "it names one value twice, or a whole and its part, so it would wait for itself; \
               only reads with no write taken between them may overlap";
    let error = Error::new(crate::ErrorKind::Refused, location, why);
    // SAFETY: nothing was lent, and there is no task.
    unsafe { B::finish(&inputs) };
    Released::dispatch_after(|released| {
        // SAFETY: each input is released once, and never used again.
        B::each(&inputs, &mut |input| unsafe { input.release(false, Some(&error), released) });
    });
    panic!("{error}");
}

#[inline(always)]
fn waits_for_itself<B: Buffers>(inputs: &Inputs<B>) -> bool {
    // SAFETY: the inputs are held.
    let clash = |a: Input<'_>, b: Input<'_>| unsafe { a.clashes_with(b) };
    // Up to 16, comparing every pair beats sorting. For a tuple it compiles to straight code.
    #[cfg(feature = "alloc")]
    if let count @ 17.. = B::count(inputs) {
        assert!(u32::try_from(count).is_ok(), "a task can declare at most 2^32 - 1 buffers");
        let mut all = Vec::with_capacity(count);
        // SAFETY: as above.
        B::each(inputs, &mut |input| all.push((unsafe { input.slot.epoch.value() }, input)));
        all.sort_unstable_by_key(|(value, _)| *value);
        return all.windows(2).any(|pair| pair[0].0 == pair[1].0 && clash(pair[0].1, pair[1].1));
    }
    let mut found = false;
    B::each(inputs, &mut |a| {
        let mut passed = false;
        B::each(inputs, &mut |b| {
            found |= passed && clash(a, b);
            passed |= core::ptr::eq(a.slot, b.slot);
        });
    });
    found
}

macro_rules! single {
    ($buffer:ident, $role:ident, $home:expr) => {
        impl<T: Send + Sync, M: Mode> Declare for $buffer<T, M> {
            type Inputs = Slot;

            #[cfg(feature = "alloc")]
            #[inline(always)]
            fn home(&self) -> Option<usize> {
                $home(self)
            }

            #[inline(always)]
            fn into_inputs(self) -> Slot {
                let buffer = ManuallyDrop::new(self);
                Slot::new(buffer.claim().epoch, buffer.origin())
            }

            #[inline(always)]
            fn each<'a>(slot: &'a Slot, f: &mut impl FnMut(Input<'a>)) {
                f(Input::new(slot, Role::$role));
            }

            #[inline(always)]
            unsafe fn check(slot: &Slot, location: Site) -> Result<(), Error> {
                // SAFETY: passed on from the caller.
                unsafe { ValueCell::<T>::check::<M>(slot.epoch, location) }
            }
        }
    };
}
single!(ReadBuffer, Read, |_| None);
single!(WriteBuffer, Write, |buffer: &Self| buffer.home.node());

impl<'a, T: Send + Sync, M: Mode> Lend<'a> for ReadBuffer<T, M> {
    type View = &'a M::Content<T>;

    #[inline(always)]
    unsafe fn lend(slot: &Slot) -> Self::View {
        // SAFETY: the hold keeps writers out.
        unsafe { &*ValueCell::<T>::content::<M>(slot.epoch, false) }
    }
}

impl<'a, T: Send + Sync, M: Mode> Lend<'a> for WriteBuffer<T, M> {
    type View = &'a mut M::Content<T>;

    #[inline(always)]
    unsafe fn lend(slot: &Slot) -> Self::View {
        // SAFETY: the hold keeps every other access out.
        unsafe {
            ValueCell::<T>::begin_write::<M>(slot.epoch);
            &mut *ValueCell::<T>::content::<M>(slot.epoch, true)
        }
    }
}
