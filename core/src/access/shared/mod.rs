//! One write of a value, shared by several accesses: commutative writes, the terms of a reduction, or
//! the parts of a partition.
//!
//! Epochs see an ordinary write. Its members all wait in that write's gate, and the last to leave ends
//! it. So nothing has to close a group: an access that comes too late to join starts the next one.

mod commute;
mod exclusion;
mod reduction;
mod spares;
mod team;
mod terms;

pub use commute::CommuteBuffer;
pub(super) use exclusion::{Contender, poll_contenders};
pub use reduction::{ReduceBuffer, Reduction, Sum};
pub(crate) use terms::{Fold, TermBuffer};

use super::Dependency;
use crate::epoch::{Borrowed, Chain, Claim, Claimant, EpochPtr, Heap, Hold, Writes};
use crate::raw::{Home, ReadyTasks, contain, context};
use crate::sys::sync::{AtomicUsize, Relaxed};
use crate::sys::{Error, ErrorKind, Site, lock::Lock};
use crate::trace::Provenance;
use alloc::{boxed::Box, sync::Arc};
use core::any::Any;
use core::panic::Location;
use team::{OpenTeam, Part, TEAM};

/// What the members of a shared write do with the value.
pub trait Pattern: Send + Sync {
    /// What they keep under the write's lock.
    type State: Default + Send;

    /// Whether its members can do without the write's lock, and without tickets that have no gaps.
    fn allows_teams(&self) -> bool {
        false
    }

    /// Runs once the last member has left, and returns the write's failure. It does not unwind.
    ///
    /// # Safety
    /// `write` is still held, and `state` and `failure` are what its members left.
    unsafe fn conclude(
        _write: &SharedWrite<Self>,
        _state: Self::State,
        failure: Option<Error>,
        _released: &mut ReadyTasks,
    ) -> Option<Error> {
        failure
    }
}

pub struct SharedWrite<P: Pattern + ?Sized> {
    /// Held for as long as there are members.
    pub(crate) epoch: EpochPtr,
    pub(crate) provenance: Provenance,
    pub(crate) taken_at: Site,
    /// The recording that it was taken in, or zero. A graph must have all of a write's members, or none.
    recording: usize,
    /// Not zero once the group has a failure. It only spares members the lock, so Relaxed.
    has_failed: AtomicUsize,
    group: Lock<Group<P::State>>,
    pub(crate) pattern: P,
}

#[derive(Default)]
struct Group<S> {
    members: usize,
    next_ticket: u64,
    /// That of the lowest ticket, which a serial run would have met first.
    failure: Option<(u64, Error)>,
    state: S,
}

/// A member's part in a shared write. It ends with `leave`.
pub struct Share<P: Pattern> {
    pub(crate) write: Arc<SharedWrite<P>>,
    /// Counts up in the order of joining.
    ticket: u64,
}

impl<P: Pattern> Share<P> {
    /// Takes a write, and is its first member.
    #[track_caller]
    pub(crate) fn first<T>(chain: &mut Chain<T, Heap>, pattern: P, state: P::State) -> Self {
        let (epoch, provenance) = chain.write_settled().expect("the heap has room").into_raw();
        let group = Lock::new(Group { members: 1, next_ticket: 1, failure: None, state });
        let (taken_at, recording) = (Location::caller(), context::recording_number());
        let write = SharedWrite {
            epoch,
            provenance,
            taken_at,
            recording,
            has_failed: AtomicUsize::new(0),
            group,
            pattern,
        };
        Self { write: Arc::new(write), ticket: 0 }
    }

    /// `None` if the last member has left.
    pub(crate) fn join(write: Arc<SharedWrite<P>>) -> Option<Self> {
        Self::join_with_tickets(write, 1)
    }

    /// The share has the first of them.
    fn join_with_tickets(write: Arc<SharedWrite<P>>, count: u64) -> Option<Self> {
        let ticket = write.group.with(|group| {
            (group.members > 0).then(|| {
                group.members += 1;
                group.next_ticket += count;
                group.next_ticket - count
            })
        })?;
        Some(Self { write, ticket })
    }

    /// Ends the write if this is the last member. `edit` runs under the lock.
    pub(crate) fn leave<R>(
        self,
        failure: Option<Error>,
        ready: &mut ReadyTasks,
        edit: impl FnOnce(&mut P::State) -> R,
    ) -> R {
        // The failure that loses is dropped outside the lock, since that can call the failure hook.
        let mut other = failure.map(|error| (self.ticket, error));
        let (edited, last) = self.write.group.with(|group| {
            if other.is_some() && group.failure.as_ref().is_none_or(|first| self.ticket < first.0) {
                core::mem::swap(&mut group.failure, &mut other);
                self.write.has_failed.store(1, Relaxed);
            }
            group.members -= 1;
            (edit(&mut group.state), (group.members == 0).then(|| core::mem::take(group)))
        });
        if let Some(Group { failure, state, .. }) = last {
            // SAFETY: the members' hold has passed to us, and the lock orders their accesses before it.
            unsafe {
                let failure = P::conclude(&self.write, state, failure.map(|it| it.1), ready);
                self.write.epoch.leave_write(failure, ready);
            }
        }
        contain(|| drop(self));
        edited
    }
}

/// A share, whatever its pattern.
pub(crate) trait Member: Claimant {
    fn leave_now(self: Box<Self>, failure: Option<Error>);

    /// Makes the write the caller's alone, if it has had that many members and this is the last. The share
    /// is then only to be dropped.
    fn take_over(&self, members: u64) -> Option<Hold<(), Writes>>;
}

impl<P: Pattern> Claimant for Share<P> {
    fn borrow(&self) -> Borrowed<'_> {
        // SAFETY: the members hold the write.
        unsafe {
            Borrowed::new(Claim { epoch: self.write.epoch, writes: true }, self.write.provenance)
        }
    }
}

impl<P: Pattern> Member for Share<P> {
    fn leave_now(self: Box<Self>, failure: Option<Error>) {
        ReadyTasks::dispatch_after(|ready| self.leave(failure, ready, |_| ()));
    }

    fn take_over(&self, members: u64) -> Option<Hold<(), Writes>> {
        self.write.group.with(|group| {
            ((group.members, group.next_ticket) == (1, members)).then(|| {
                group.members = 0;
                // SAFETY: the members' hold passes to the result, since none is left and none can join.
                unsafe { Hold::from_raw((self.write.epoch, self.write.provenance)) }
            })
        })
    }
}

impl<P: Pattern> SharedWrite<P> {
    /// A member's place in the write's gate.
    pub(crate) fn dependency(&self) -> Dependency {
        Dependency::new((self.epoch, self.provenance))
    }
}

/// The write that a value's next commutative write or reduction may be able to join.
#[derive(Default)]
pub(crate) struct LastShared {
    write: Option<Arc<dyn Any + Send + Sync>>,
    /// An `OpenTeam`, once the write is large.
    team: Option<Box<dyn Any + Send + Sync>>,
}

impl LastShared {
    /// Joins the chain's last write, if it is still shared in a like way and no read has been taken since.
    #[track_caller]
    fn join<T, P: Pattern + 'static>(
        &mut self,
        chain: &mut Chain<T, Heap>,
        is_alike: impl FnOnce(&P) -> bool,
    ) -> Option<Part<P>> {
        let write = self.write.as_ref()?.downcast_ref::<SharedWrite<P>>()?;
        // If the write still has members when we join, its epoch has not been reused.
        let is_open = chain.last_if_unread() == Some(write.epoch)
            && write.recording == context::recording_number();
        (is_open && is_alike(&write.pattern)).then_some(())?;
        let counted = || self.write.clone()?.downcast().ok();
        if let Some(team) = &mut self.team {
            return team.downcast_mut::<OpenTeam<P>>()?.join(counted);
        }
        let share = Share::join(counted()?)?;
        share.borrow().tell_recordings(false, Location::caller());
        if share.ticket + 1 >= TEAM && write.recording == 0 && write.pattern.allows_teams() {
            self.team = Some(Box::new(OpenTeam::<P>::none()));
        }
        Some(Part::Alone(share))
    }

    /// Takes a write that the next accesses can join.
    #[track_caller]
    fn start<T, P: Pattern + 'static>(
        &mut self,
        chain: &mut Chain<T, Heap>,
        pattern: P,
    ) -> Part<P> {
        let share = Share::first(chain, pattern, P::State::default());
        let previous =
            core::mem::replace(self, Self { write: Some(share.write.clone()), team: None });
        contain(|| drop(previous));
        Part::Alone(share)
    }
}

/// A share that has yet to be declared to a task. Dropping it fails the value.
struct Undeclared<P: Pattern> {
    part: Option<Part<P>>,
    home: Home,
    taken_at: Site,
}

impl<P: Pattern> Undeclared<P> {
    #[track_caller]
    fn new(part: Part<P>, home: Home) -> Self {
        Self { part: Some(part), home, taken_at: Location::caller() }
    }

    #[inline]
    fn declare(self, home: &mut Home) -> (Dependency, Part<P>) {
        home.fill(self.home);
        let part = self.into_part();
        (part.write().dependency(), part)
    }

    #[inline]
    fn into_part(self) -> Part<P> {
        core::mem::ManuallyDrop::new(self).part.take().expect("a buffer is declared once")
    }
}

impl<P: Pattern> Drop for Undeclared<P> {
    fn drop(&mut self) {
        if let Some(share) = self.part.take().map(Part::into_share) {
            let why = "its buffer was dropped; declare it to a task";
            let error = Error::new(ErrorKind::Abandoned, self.taken_at, why).unseen_here();
            ReadyTasks::dispatch_after(|ready| share.leave(Some(error), ready, |_| ()));
        }
    }
}
