//! What tasks and threads tell an [`Observer`]. `epochal::diagnostics` is built on this, and is
//! what applications and backends use. This module is for that crate alone, and can change in any release.
//!
//! A task is observed from admission to its end if the scheduler that admits it has an
//! [`Interest`]. Threads outside tasks are observed once there is an observer.

mod access;
mod probe;
mod stamp;

pub use access::Access;
pub use probe::{Probe, Progress, Sighting};
pub use stamp::Mark;

pub(crate) use access::{Ledger, Origin};
pub(crate) use probe::{Lease, Lifeline};
pub(crate) use stamp::Stamp;

pub use crate::task::Admission;

use crate::scheduler::{Domain, Route, context};
use crate::unwind;
use core::panic::Location;
use std::sync::OnceLock;

type Site = &'static Location<'static>;

static OBSERVER: OnceLock<&'static dyn Observer> = OnceLock::new();

/// Is called on the thread where something happens, under no lock of Epochal's. It must not wait
/// for tasks or admit any.
pub trait Observer: Sync {
    /// A task is about to be admitted, by `parent` if that is observed. Returns its
    /// [`id`](Observed::id).
    fn admitted(&self, task: &Admission<'_>, parent: Option<Observed>) -> u64;

    /// Something happened in that task, or on this thread outside any task.
    fn note(&self, task: Option<Observed>, event: Event<'_>);
}

/// Sets the process's one observer. Returns false if it has one already.
pub fn set_observer(observer: &'static dyn Observer) -> bool {
    OBSERVER.set(observer).is_ok()
}

/// What is wanted of a scheduler's tasks: see [`Route::edit_interest`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interest {
    /// Whether they and their buffers get a [`Probe`].
    pub registry: bool,
    /// For the observer's use.
    pub spans: bool,
    /// For the observer's use.
    pub recording: u32,
}

impl Interest {
    pub(crate) fn to_bits(self) -> u64 {
        u64::from(self.recording) << 2 | u64::from(self.spans) << 1 | u64::from(self.registry)
    }

    #[inline]
    pub(crate) fn from_bits(bits: u64) -> Self {
        Self { registry: bits & 1 != 0, spans: bits & 2 != 0, recording: (bits >> 2) as u32 }
    }
}

/// An observed task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Observed {
    /// What the observer chose.
    pub id: u64,
    /// Its scheduler's, when it was admitted.
    pub interest: Interest,
}

/// What happened.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// An activation begins, in this domain.
    Resumed(Domain),
    /// It ends, and the task goes on later.
    Suspended,
    /// The task ends, in an activation or cancelled outside one. Its buffers have yet to be released.
    Ended,
    /// It starts a batch, and does nothing else until that has ended.
    BatchBegan,
    /// That has.
    BatchEnded,
    /// The thread begins some items of a batch, on a scheduler with this interest, for that task.
    ItemsBegan(Interest, Option<Observed>),
    /// It has run them.
    ItemsEnded,
    /// A blocking wait polls what it waits for.
    Polled,
    /// The wait that was made there can only sleep, or run other tasks.
    Blocked(Site),
    /// The call of [`blocking`](crate::blocking) that was made there gives up its slot.
    BlockedOutside(Site),
    /// Either has ended.
    Unblocked,
    /// The current poll has found this pending, at that place if it is known.
    Awaits(Awaited, Option<Site>),
    /// It has dropped the future that awaited this.
    Abandons(Awaited),
    /// It has begun to await a buffer there, or has its guard, for as long as the probe answers.
    Claimed(&'a Access, &'a Probe, Site),
    /// It goes on with a buffer whose turn has come.
    Acquired(&'a Access),
    /// It has given that up.
    Released(&'a Access),
    /// It goes on with the result of the task that has this [address](Admission::address), or after the
    /// [scope](Admission::scope) that has.
    Joined(usize),
}

/// Something other than a buffer that can be waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Awaited {
    /// The end of the task that has this [address](Admission::address), and was submitted there.
    Task(usize, Site),
    /// The end of every task in this [scope](Admission::scope).
    Scope(usize),
    /// Room in the channel that was made there, for the sender with this mark.
    Room(Site, Mark),
    /// A message in the channel that was made there, for the receiver with this mark.
    Message(Site, Mark),
    /// A permit of the semaphore that was made there.
    Permit(Site),
    /// The end of another of the commutative writes that began there.
    Commute(Site),
}

#[inline(always)]
pub(crate) fn observer() -> Option<&'static dyn Observer> {
    OBSERVER.get().copied()
}

#[inline(never)]
pub(crate) fn tell(task: Option<Observed>, event: Event<'_>) {
    if let Some(observer) = observer() {
        unwind::contain(|| observer.note(task, event));
    }
}

/// Calls `f` with the running task, or with `None` outside tasks, unless that is not observed.
#[inline(always)]
fn if_observed<R>(f: impl FnOnce(Option<Observed>) -> R) -> Option<R> {
    OBSERVER.get()?;
    match context::observed_task() {
        Some(None) => None,
        task => Some(f(task.flatten())),
    }
}

#[inline(always)]
pub(crate) fn note(event: impl FnOnce() -> Event<'static>) {
    if_observed(|task| tell(task, event()));
}

/// Runs `wait` between `event` and `Unblocked`.
pub(crate) fn blocked<R>(event: Event<'_>, wait: impl FnOnce() -> R) -> R {
    let _unblock = if_observed(|task| Span::begin(task, event, Event::Unblocked));
    wait()
}

/// The task on whose behalf a batch runs.
#[derive(Clone, Copy)]
pub(crate) struct Caller(pub(crate) Option<Observed>);

/// Runs a batch on `route`.
#[inline(always)]
pub(crate) fn batch(route: Route, run: impl FnOnce(Caller)) {
    if !route.is_observed() {
        return run(Caller(None));
    }
    let _end = Span::begin(None, Event::BatchBegan, Event::BatchEnded);
    run(context::batch_caller());
}

/// Tells of its end when it is dropped.
struct Span(Option<Observed>, Event<'static>);

impl Span {
    fn begin(task: Option<Observed>, beginning: Event<'_>, end: Event<'static>) -> Self {
        tell(task, beginning);
        Self(task, end)
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        tell(self.0, self.1);
    }
}

/// Runs some items of a batch on `route`. They do not unwind.
#[inline(always)]
pub(crate) fn items<R>(route: Route, caller: Caller, run: impl FnOnce() -> R) -> R {
    let began = || Event::ItemsBegan(route.interest(), caller.0);
    let _end = route.is_observed().then(|| Span::begin(None, began(), Event::ItemsEnded));
    run()
}

/// What the tools say. Without `std` these do nothing.
pub(crate) mod pending {
    use super::{Awaited, Event, Site, Stamp, note};

    #[inline(always)]
    pub(crate) fn task(address: usize, submitted_at: Site, at: Option<Site>) {
        note(|| Event::Awaits(Awaited::Task(address, submitted_at), at));
    }

    pub(crate) fn scope(address: usize, at: Site) {
        note(|| Event::Awaits(Awaited::Scope(address), Some(at)));
    }

    #[inline(always)]
    pub(crate) fn room(made_at: Site, sender: Stamp, at: Site) {
        note(|| Event::Awaits(Awaited::Room(made_at, sender.mark()), Some(at)));
    }

    #[inline(always)]
    pub(crate) fn message(made_at: Site, receiver: Stamp, at: Option<Site>) {
        note(|| Event::Awaits(Awaited::Message(made_at, receiver.mark()), at));
    }

    pub(crate) fn permit(made_at: Site, at: Site) {
        note(|| Event::Awaits(Awaited::Permit(made_at), Some(at)));
    }

    pub(crate) fn commute(first_taken_at: Site, at: Site) {
        note(|| Event::Awaits(Awaited::Commute(first_taken_at), Some(at)));
    }
}

/// What they say when a pending future is dropped.
pub(crate) mod abandoned {
    use super::{Awaited, Event, Site, Stamp, note};

    pub(crate) fn task(address: usize, submitted_at: Site) {
        note(|| Event::Abandons(Awaited::Task(address, submitted_at)));
    }

    pub(crate) fn room(made_at: Site, sender: Stamp) {
        note(|| Event::Abandons(Awaited::Room(made_at, sender.mark())));
    }

    pub(crate) fn message(made_at: Site, receiver: Stamp) {
        note(|| Event::Abandons(Awaited::Message(made_at, receiver.mark())));
    }

    pub(crate) fn permit(made_at: Site) {
        note(|| Event::Abandons(Awaited::Permit(made_at)));
    }
}

#[inline(always)]
pub(crate) fn joined(address: usize) {
    note(|| Event::Joined(address));
}
