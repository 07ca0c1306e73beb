//! Buffers that are recorded once, and lend their views in each of many rounds.
//!
//! A recorded buffer gives its hold to the graph's [`Places`], and keeps only a way to its value.

mod places;
mod prepared;
mod round;
mod takes;

pub(crate) use places::{Holds, Places, Use, Value};
pub use prepared::PrepareAgain;
pub use round::Round;

use super::mode::Mode;
use super::shared::{Member, Pattern, Share};
use super::{AccessKind, Buffers, Declare, Dependency, Granted, Input, Lend, View};
use super::{ReadBuffer, WriteBuffer};
use crate::epoch::{Borrowed, Claim, Claimant, EpochPtr, Hold, Kind, Reads, ValuePtr, Writes};
use crate::raw::Home;
use crate::sys::{Error, Site};
use crate::trace::Provenance;
use alloc::{boxed::Box, sync::Arc};
use core::any::Any;

/// What a recorded task can declare: the buffers of an `Async`, a `Partition` or a device array, a [`Round`], and tuples, arrays,
/// `Option`s and `Vec`s of them.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be declared to a task that may be repeated",
    note = "declare a buffer of an `Async` or a `Partition`, or a tuple, array or `Vec` of them",
    note = "if it is such a buffer, its value's type must be `Send + Sync`",
    note = "to delegate values, use `Submit::nest`"
)]
pub trait Repeatable: Record {}

#[diagnostic::do_not_recommend]
impl<B: Record> Repeatable for B {}

/// Users cannot name this trait.
pub trait Record: Buffers {
    type Recorded: Send;

    /// Whether it needs `prepare` and `end_round`.
    const PREPARES: bool = false;

    fn record(self, places: &mut Places) -> Self::Recorded
    where
        Self: 'static;

    /// False if it needs content, and its value is empty.
    #[inline(always)]
    fn is_filled(_: &Self::Recorded, _: Pass) -> bool {
        true
    }

    /// Blocks until its data is ready, for the task that was recorded at that place. It is filled.
    fn prepare(_: &Self::Recorded, _: Pass, _: Site) -> Result<(), Error> {
        Ok(())
    }

    /// It is filled and prepared.
    fn lend_again<'a>(recorded: &Self::Recorded, pass: Pass) -> View<'a, Self>;

    /// Undoes as much of `prepare` as was reached. The views are gone. It does not unwind.
    fn end_round(_: &Self::Recorded, _: Pass) {}
}

/// Proof that a recorded task's turn has come. Users cannot name this type.
#[derive(Clone, Copy)]
pub struct Pass {
    round: usize,
    lane: usize,
}

impl Pass {
    /// # Safety
    /// Wherever it is used, the graph's holds have their turn and have passed their checks, and nothing runs that
    /// conflicts with that task or has the same lane. Each access lends once, and its view ends with the task.
    #[inline(always)]
    pub(crate) unsafe fn new(round: usize, lane: usize) -> Self {
        Self { round, lane }
    }

    #[inline(always)]
    pub(crate) fn lane(self) -> usize {
        self.lane
    }
}

impl<T: Send + Sync, M: Mode> Record for ReadBuffer<T, M> {
    type Recorded = ValuePtr<T>;

    #[inline]
    fn record(self, places: &mut Places) -> ValuePtr<T>
    where
        Self: 'static,
    {
        let (hold, value) = erase(self.into_hold());
        places.add_read(hold);
        value
    }

    #[inline(always)]
    fn is_filled(value: &ValuePtr<T>, pass: Pass) -> bool {
        is_filled::<T, M>(value, pass)
    }

    #[inline(always)]
    fn lend_again<'a>(value: &ValuePtr<T>, _: Pass) -> View<'a, Self> {
        // SAFETY: the pass keeps writers out.
        M::project(unsafe { &*value.content() }).expect("it is filled")
    }
}

impl<T: Send + Sync, M: Mode> Record for WriteBuffer<T, M> {
    type Recorded = ValuePtr<T>;

    #[inline]
    fn record(self, places: &mut Places) -> ValuePtr<T>
    where
        Self: 'static,
    {
        let (hold, value) = erase(self.into_hold());
        let kind = if M::DISCARDS_CONTENT { AccessKind::Overwrite } else { AccessKind::Write };
        places.add_write(hold, kind);
        value
    }

    #[inline(always)]
    fn is_filled(value: &ValuePtr<T>, pass: Pass) -> bool {
        is_filled::<T, M>(value, pass)
    }

    #[inline(always)]
    fn lend_again<'a>(value: &ValuePtr<T>, _: Pass) -> View<'a, Self> {
        // SAFETY: the pass keeps every other access out.
        let content = unsafe {
            if M::DISCARDS_CONTENT {
                value.clear();
            }
            &mut *value.content()
        };
        M::project_mut(content).expect("it is filled")
    }
}

#[inline(always)]
fn is_filled<T, M: Mode>(value: &ValuePtr<T>, _: Pass) -> bool {
    // SAFETY: the pass keeps other writers out.
    !M::NEEDS_CONTENT || unsafe { &*value.content() }.is_some()
}

/// A graph's holds only order it, and look at nothing but the values' failures.
type ReadHold = Hold<(), Reads>;
type WriteHold = Hold<(), Writes>;

#[inline]
fn erase<T: Send + Sync + 'static, K: Kind>(hold: Hold<T, K>) -> (Hold<(), K>, ValuePtr<T>) {
    let raw = hold.into_raw();
    // SAFETY: we pass the hold on. `Places` never uses content, and a graph's task never lends.
    unsafe { (Hold::from_raw(raw), ValuePtr::of(raw.0)) }
}

/// Records a member of a shared write. All of a reduction's members get the same place for its terms.
///
/// # Safety
/// The value is a `T`.
pub(super) unsafe fn record_share<T: Send + Sync + 'static, P: Pattern + 'static>(
    share: Share<P>,
    kind: AccessKind,
    places: &mut Places,
) -> (ValuePtr<T>, &mut Option<Arc<dyn Terms>>) {
    // SAFETY: passed on from the caller, and the share holds the write.
    let value = unsafe { ValuePtr::of(share.write.epoch) };
    let share: Box<dyn Member> = Box::new(share);
    (value, places.add_shared(share, kind))
}

/// The accumulators of one recorded reduction.
pub(crate) trait Terms: Any + Send + Sync {
    /// Drops what a failure has left, and makes room for that many lanes.
    ///
    /// # Safety
    /// No task of the graph is running.
    unsafe fn reset(&self, lanes: usize);

    /// Merges the accumulators into the value. It counts as a task that writes both.
    fn merge(&self, pass: Pass);

    fn taken_at(&self) -> Site;
}

/// A write that the parts of a partition share: of the whole value, or of a part that they were split from.
pub(crate) trait WholeWrite: Send + Sync {
    fn place(&self) -> (EpochPtr, Provenance);

    /// Whether the parts can be viewed.
    ///
    /// # Safety
    /// The write is held, and its turn has come.
    unsafe fn check_parts(&self, location: Site) -> Result<(), Error>;
}

/// A graph's wait for the turn of a whole. Its holds on the parts hold that write for it.
pub struct WholeTurn(Dependency, Arc<dyn WholeWrite>);

// SAFETY: until it is declared, its dependency is a plain description.
unsafe impl Send for WholeTurn {}

impl WholeTurn {
    /// # Safety
    /// The caller adds a hold on one of its parts to the same `Places`.
    pub(crate) unsafe fn new(write: Arc<dyn WholeWrite>) -> Self {
        Self(Dependency::new(write.place()), write)
    }
}

impl Claimant for WholeTurn {
    fn borrow(&self) -> Borrowed<'_> {
        let (epoch, provenance) = self.1.place();
        // SAFETY: as `new` requires.
        unsafe { Borrowed::new(Claim { epoch, writes: true }, provenance) }
    }
}

impl Input for WholeTurn {
    fn dependency(&self) -> Option<(&Dependency, AccessKind)> {
        Some((&self.0, AccessKind::Parts))
    }

    unsafe fn check(&self, location: Site) -> Result<(), Error> {
        // SAFETY: passed on from the caller.
        unsafe { self.1.check_parts(location) }
    }
}

impl Declare for WholeTurn {
    type Inputs = Self;

    fn into_inputs(self, _: &mut Home) -> Self {
        self
    }
}

impl Lend<'_> for WholeTurn {
    type View = ();

    fn lend(_: &Self, _: Granted) {}
}
