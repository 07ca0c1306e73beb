//! Buffers that are declared to a task: how they are stored in it, and become its views.

use super::acquire::Buffer;
use super::cell::ValueCell;
use super::mode::Mode;
use super::{ReadBuffer, WriteBuffer};
use crate::Error;
use crate::epoch::{Claim, EpochPtr, Waiter};
use crate::observe::Origin;
use crate::task::{RawTask, Released};
#[cfg(feature = "alloc")]
use alloc::vec::Vec;
use core::cell::UnsafeCell;
use core::mem::ManuallyDrop;
use core::panic::Location;
use core::ptr::NonNull;
use core::task::{Context, Poll, ready};

type Site = &'static Location<'static>;
type Readiness = Poll<Result<(), Error>>;

/// What a task can declare: a buffer, or a tuple (of up to 12), array or `Vec` of them, nested at
/// will. Its closure gets a [`View`] of the same shape.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be declared to a task",
    note = "declare `value.read()` or `value.write()`, or a tuple, array or `Vec` of those",
    note = "the value's type must be `Send + Sync`"
)]
pub trait Buffers: Declare + for<'a> Lend<'a> {}

impl<B: Declare + for<'a> Lend<'a>> Buffers for B {}

/// What a declared task's closure gets: `&T` for a read, `&mut T` for a write, in the shape of `B`.
pub type View<'a, B> = <B as Lend<'a>>::View;

pub(crate) type Inputs<B> = <B as Declare>::Inputs;

/// A buffer inside a task: its hold, and its place in the gate. It has no destructor.
#[repr(C)]
pub struct Slot {
    room: UnsafeCell<Room>,
    epoch: EpochPtr,
}

/// The origin is needed only until the task is admitted, and the waiter only from then on.
#[repr(C)]
union Room {
    origin: Origin,
    waiter: ManuallyDrop<Waiter>,
}

/// A slot, and whether it writes, which the types know.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    slot: &'a Slot,
    writes: bool,
}

/// Users cannot name this trait.
pub trait Declare: Send + Sized {
    type Inputs;

    /// Whether `poll_ready` can be pending.
    const SUSPENDS: bool = false;

    /// The home of the first value that it writes and that has one.
    #[cfg(feature = "alloc")]
    fn home(&self) -> Option<usize>;

    fn into_inputs(self) -> Self::Inputs;

    fn each(inputs: &Self::Inputs, f: &mut impl FnMut(Input<'_>));

    /// The first reason, if any, why the task cannot run.
    ///
    /// # Safety
    /// Every input is still held, and its turn has come.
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
        B::check(inputs, location)?;
        ready!(B::poll_ready(inputs, location, cx))?;
        Poll::Ready(Ok(<B as Lend<'a>>::lend(inputs)))
    }
}

/// Ready once both are, or one has failed. Polling them all lets their transfers overlap.
#[inline(always)]
fn both(first: Readiness, second: impl FnOnce() -> Readiness) -> Readiness {
    let first = first?;
    ready!(second())?;
    first.map(Ok)
}

/// # Safety
/// The input is still held.
impl Input<'_> {
    #[inline]
    pub(crate) fn claim(self) -> Claim {
        Claim { epoch: self.slot.epoch, writes: self.writes }
    }

    /// `wait_for_turn` has not been called.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) unsafe fn describe(self) -> Option<crate::observe::Access> {
        // SAFETY: passed on from the caller, so the room still holds the origin.
        unsafe { (*self.slot.room.get()).origin.describe(self.claim()) }
    }

    /// Returns false if the turn has come. Otherwise the gate will count an input of `task` as
    /// ready, and the slot must stay where it is until then. Call it once.
    #[inline]
    pub(crate) unsafe fn wait_for_turn(self, task: RawTask) -> bool {
        // SAFETY: the room is in no gate yet, and the waiter lies at its start.
        unsafe {
            let waiter = NonNull::new_unchecked(self.slot.room.get()).cast::<Waiter>();
            waiter.write(Waiter::new(Some(task)));
            self.claim().enqueue(waiter)
        }
    }

    /// Gives up the hold. `had_turn` may be false if the caller does not know.
    #[inline(always)]
    pub(crate) unsafe fn release(self, had_turn: bool, failure: Option<&Error>, to: &mut Released) {
        let epoch = self.slot.epoch;
        // SAFETY: passed on from the caller.
        unsafe {
            match (self.writes, had_turn) {
                (false, _) => epoch.release(to),
                (true, true) => epoch.end_write(failure.cloned(), to),
                (true, false) => epoch.leave_write(failure.cloned(), to),
            }
        }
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
    let why = "it names one value twice, so it would wait for itself; \
               only reads with no write taken between them may repeat";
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
    let value = |claim: Claim| unsafe { claim.epoch.value() };
    let clash =
        |a: Claim, b: Claim| value(a) == value(b) && (a.writes || b.writes || a.epoch != b.epoch);
    // Up to 16, comparing every pair beats sorting. For a tuple it compiles to straight code.
    #[cfg(feature = "alloc")]
    if let count @ 17.. = B::count(inputs) {
        assert!(u32::try_from(count).is_ok(), "a task can declare at most 2^32 - 1 buffers");
        let mut claims = Vec::with_capacity(count);
        B::each(inputs, &mut |input| claims.push((value(input.claim()), input.claim())));
        claims.sort_unstable_by_key(|(value, _)| *value);
        return claims.windows(2).any(|pair| pair[0].0 == pair[1].0 && clash(pair[0].1, pair[1].1));
    }
    let mut found = false;
    B::each(inputs, &mut |a| {
        let mut passed = false;
        B::each(inputs, &mut |b| {
            found |= passed && clash(a.claim(), b.claim());
            passed |= core::ptr::eq(a.slot, b.slot);
        });
    });
    found
}

macro_rules! single {
    ($buffer:ident, $writes:literal, $home:expr) => {
        impl<T: Send + Sync, M: Mode> Declare for $buffer<T, M> {
            type Inputs = Slot;

            #[cfg(feature = "alloc")]
            #[inline(always)]
            fn home(&self) -> Option<usize> {
                $home(self)
            }

            #[inline(always)]
            fn into_inputs(self) -> Slot {
                let room = UnsafeCell::new(Room { origin: self.origin() });
                Slot { room, epoch: ManuallyDrop::new(self).claim().epoch }
            }

            #[inline(always)]
            fn each(slot: &Slot, f: &mut impl FnMut(Input<'_>)) {
                f(Input { slot, writes: $writes });
            }

            #[inline(always)]
            unsafe fn check(slot: &Slot, location: Site) -> Result<(), Error> {
                // SAFETY: passed on from the caller.
                unsafe { ValueCell::<T>::check::<M>(slot.epoch, location) }
            }
        }
    };
}
single!(ReadBuffer, false, |_| None);
single!(WriteBuffer, true, |buffer: &Self| buffer.home.node());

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

macro_rules! sequence {
    ([$($length:tt)*] $sequence:ty, $inputs:ty, $view:ty, $map:ident) => {
        impl<B: Declare, $($length)*> Declare for $sequence {
            type Inputs = $inputs;
            const SUSPENDS: bool = B::SUSPENDS;

            #[cfg(feature = "alloc")]
            #[inline(always)]
            fn home(&self) -> Option<usize> {
                self.iter().find_map(B::home)
            }

            #[inline(always)]
            fn into_inputs(self) -> Self::Inputs {
                $map!(self, B::into_inputs)
            }

            #[inline(always)]
            fn each(inputs: &Self::Inputs, f: &mut impl FnMut(Input<'_>)) {
                for inputs in inputs {
                    B::each(inputs, f);
                }
            }

            #[inline(always)]
            unsafe fn check(inputs: &Self::Inputs, location: Site) -> Result<(), Error> {
                // SAFETY: passed on from the caller.
                inputs.iter().try_for_each(|inputs| unsafe { B::check(inputs, location) })
            }

            #[inline(always)]
            unsafe fn poll_ready(inputs: &Self::Inputs, at: Site, cx: &mut Context<'_>) -> Readiness {
                inputs.iter().fold(Poll::Ready(Ok(())), |all, inputs| {
                    // SAFETY: passed on from the caller.
                    both(all, || unsafe { B::poll_ready(inputs, at, cx) })
                })
            }

            #[inline(always)]
            unsafe fn finish(inputs: &Self::Inputs) {
                // SAFETY: passed on from the caller.
                inputs.iter().for_each(|inputs| unsafe { B::finish(inputs) });
            }
        }

        impl<'a, B: Lend<'a>, $($length)*> Lend<'a> for $sequence {
            type View = $view;

            #[inline(always)]
            unsafe fn lend(inputs: &Self::Inputs) -> Self::View {
                // SAFETY: passed on from the caller.
                $map!(&inputs, |inputs| unsafe { B::lend(inputs) })
            }
        }
    };
}

macro_rules! map_array {
    (&$array:expr, $f:expr) => {
        $array.each_ref().map($f)
    };
    ($array:expr, $f:expr) => {
        $array.map($f)
    };
}
sequence!([const N: usize] [B; N], [B::Inputs; N], [B::View; N], map_array);

#[cfg(feature = "alloc")]
macro_rules! map_vec {
    ($(&)? $vec:ident, $f:expr) => {
        $vec.into_iter().map($f).collect()
    };
}
#[cfg(feature = "alloc")]
sequence!([] Vec<B>, Vec<B::Inputs>, Vec<B::View>, map_vec);

macro_rules! tuples {
    ($($first:ident $($rest:ident)*)?) => {
        tuple!($($first $($rest)*)?);
        $(tuples!($($rest)*);)?
    };
}

macro_rules! tuple {
    ($($B:ident)*) => {
        #[allow(non_snake_case, unused_variables, clippy::unused_unit, reason = "any length")]
        impl<$($B: Declare),*> Declare for ($($B,)*) {
            type Inputs = ($($B::Inputs,)*);
            const SUSPENDS: bool = false $(|| $B::SUSPENDS)*;

            #[cfg(feature = "alloc")]
            #[inline(always)]
            fn home(&self) -> Option<usize> {
                let ($($B,)*) = self;
                None$(.or($B.home()))*
            }

            #[inline(always)]
            fn into_inputs(self) -> Self::Inputs {
                let ($($B,)*) = self;
                ($($B.into_inputs(),)*)
            }

            #[inline(always)]
            fn each(($($B,)*): &Self::Inputs, f: &mut impl FnMut(Input<'_>)) {
                $($B::each($B, f);)*
            }

            #[inline(always)]
            unsafe fn check(($($B,)*): &Self::Inputs, location: Site) -> Result<(), Error> {
                // SAFETY: passed on from the caller.
                $(unsafe { $B::check($B, location) }?;)*
                Ok(())
            }

            #[inline(always)]
            unsafe fn poll_ready(($($B,)*): &Self::Inputs, at: Site, cx: &mut Context<'_>) -> Readiness {
                let all = Poll::Ready(Ok(()));
                // SAFETY: passed on from the caller.
                $(let all = both(all, || unsafe { $B::poll_ready($B, at, cx) });)*
                all
            }

            #[inline(always)]
            unsafe fn finish(($($B,)*): &Self::Inputs) {
                // SAFETY: passed on from the caller.
                $(unsafe { $B::finish($B) };)*
            }
        }

        #[allow(non_snake_case, clippy::unused_unit, reason = "any length")]
        impl<'a, $($B: Lend<'a>),*> Lend<'a> for ($($B,)*) {
            type View = ($($B::View,)*);

            #[inline(always)]
            unsafe fn lend(($($B,)*): &Self::Inputs) -> Self::View {
                // SAFETY: passed on from the caller.
                ($(unsafe { $B::lend($B) },)*)
            }
        }
    };
}
tuples!(A B C D E F G H I J K L);
