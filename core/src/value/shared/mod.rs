//! One write of a value, shared by several accesses: commutative writes, the terms of a reduction, or
//! the parts of a partition.
//!
//! Epochs see an ordinary write. Its members all wait in that write's gate, and the last to leave ends
//! it. So nothing has to close a group: an access that comes too late to join starts the next one.

mod commute;
mod exclusion;
mod reduce;

pub use commute::CommuteBuffer;
pub(super) use exclusion::{Seat, poll_seats};
pub use reduce::{ReduceBuffer, Reduction, Sum};

use super::declared::Site;
use super::input::Slot;
use super::{Async, WriteBuffer};
use crate::epoch::EpochPtr;
use crate::lock::Lock;
use crate::observe::Origin;
use crate::scheduler::context;
use crate::task::Released;
use crate::{Error, ErrorKind};
use alloc::sync::Arc;
use core::any::Any;

/// What the members of a shared write do with the value.
pub trait Pattern: Send + Sync {
    /// What they keep under the write's lock.
    type State: Default + Send;

    /// Runs once the last member has left, and returns the write's failure. It does not unwind.
    ///
    /// # Safety
    /// `write` is still held, and `state` and `failure` are what its members left.
    unsafe fn conclude(
        _write: &SharedWrite<Self>,
        _state: Self::State,
        failure: Option<Error>,
        _released: &mut Released,
    ) -> Option<Error> {
        failure
    }
}

pub struct SharedWrite<P: Pattern + ?Sized> {
    /// Held for as long as there are members.
    pub(super) epoch: EpochPtr,
    pub(super) origin: Origin,
    roll: Lock<Roll<P::State>>,
    pub(super) pattern: P,
}

// SAFETY: the epoch has its own protocol. Only buffers reach the value, and they have its bounds.
unsafe impl<P: Pattern> Send for SharedWrite<P> {}
// SAFETY: as above.
unsafe impl<P: Pattern> Sync for SharedWrite<P> {}

#[derive(Default)]
struct Roll<S> {
    members: usize,
    next_ticket: u64,
    /// That of the lowest ticket, which a serial run would have met first.
    failure: Option<(u64, Error)>,
    state: S,
}

/// The write that a value's next commutative write or reduction may be able to join.
pub(super) type Joinable = Option<Arc<dyn Any + Send + Sync>>;

/// A member's part in a shared write. It ends with `leave`.
pub struct Share<P: Pattern> {
    pub(super) write: Arc<SharedWrite<P>>,
    /// Counts up in the order of joining.
    ticket: u64,
}

impl<P: Pattern> Share<P> {
    /// The first member of `write`.
    pub(super) fn first<T>(write: WriteBuffer<T>, pattern: P) -> Self {
        let (epoch, origin) = write.into_hold();
        let roll = Lock::new(Roll { members: 1, next_ticket: 1, ..Roll::default() });
        Self { write: Arc::new(SharedWrite { epoch, origin, roll, pattern }), ticket: 0 }
    }

    /// `None` if the last member has left.
    pub(super) fn join(write: Arc<SharedWrite<P>>) -> Option<Self> {
        let ticket = write.roll.with(|roll| {
            (roll.members > 0).then(|| {
                roll.members += 1;
                roll.next_ticket += 1;
                roll.next_ticket - 1
            })
        })?;
        Some(Self { write, ticket })
    }

    /// Ends the write if this is the last member. `edit` runs under the lock.
    pub(super) fn leave<R>(
        self,
        failure: Option<Error>,
        released: &mut Released,
        edit: impl FnOnce(&mut P::State) -> R,
    ) -> R {
        // The failure that loses is dropped outside the lock, since that can call the failure hook.
        let mut other = failure.map(|error| (self.ticket, error));
        let (edited, last) = self.write.roll.with(|roll| {
            if other.is_some() && roll.failure.as_ref().is_none_or(|first| self.ticket < first.0) {
                core::mem::swap(&mut roll.failure, &mut other);
            }
            roll.members -= 1;
            (edit(&mut roll.state), (roll.members == 0).then(|| core::mem::take(roll)))
        });
        if let Some(Roll { failure, state, .. }) = last {
            // SAFETY: the members' hold has passed to us, and the lock orders their accesses before it.
            unsafe {
                let failure = P::conclude(&self.write, state, failure.map(|it| it.1), released);
                self.write.epoch.leave_write(failure, released);
            }
        }
        crate::unwind::contain(|| drop(self));
        edited
    }

    /// For a buffer that is dropped without having been declared.
    #[cold]
    fn abandon(self, taken_at: Site) {
        let why = "its buffer was dropped; declare it to a task";
        let error = Error::new(ErrorKind::Abandoned, taken_at, why).unseen(context::current());
        Released::dispatch_after(|released| self.leave(Some(error), released, |_| ()));
    }
}

impl<P: Pattern> SharedWrite<P> {
    /// A member's place in the write's gate.
    pub(super) fn slot(&self) -> Slot {
        Slot::new(self.epoch, self.origin)
    }
}

impl<T> Async<T> {
    /// Joins the last write, if it is still shared in a like way and no read has been taken since.
    fn join_last<P: Pattern + 'static>(
        &mut self,
        is_alike: impl FnOnce(&P) -> bool,
    ) -> Option<Share<P>> {
        let write = self.joinable.clone()?.downcast::<SharedWrite<P>>().ok()?;
        // SAFETY: we hold the last epoch. If the write still has members when we join, its epoch has
        // not been reused, and the holders were they, we and any readers.
        let is_last = write.epoch == self.last && unsafe { self.last.holders() } == 2;
        (is_last && is_alike(&write.pattern)).then(|| Share::join(write))?
    }

    /// Takes a write that the next accesses can join.
    #[track_caller]
    fn share<P: Pattern + 'static>(&mut self, pattern: P) -> Share<P> {
        let share = Share::first(self.write(), pattern);
        let joinable = share.write.clone();
        let previous = self.joinable.replace(joinable);
        crate::unwind::contain(|| drop(previous));
        share
    }
}

/// A declared buffer's share, as its task sees it.
pub trait Member {
    /// Gives up the share. It does not unwind.
    ///
    /// # Safety
    /// The caller is ending the task, whose views are gone. It is called once.
    unsafe fn leave(&self, failure: Option<&Error>, released: &mut Released);

    /// What the task must take before it runs, if it must run alone.
    fn seat(&self) -> Option<&Seat> {
        None
    }
}
