//! The events, and the trait that receives them.

use super::{Name, Probe};
use crate::sys::{Domain, Site};

/// Receives events on the thread where each happens, under no lock of Epochal's.
///
/// It must not wait for tasks or admit any. A panic in it is printed, and otherwise ignored; after
/// one in `admitted`, that task is not observed.
pub trait Observer: Sync {
    /// A task is about to be admitted. Returns the [`id`](Observed::id) that its events will carry.
    fn admitted(&self, task: &Admission<'_>) -> u64;

    /// Something happened in that task, or on this thread outside any task.
    fn note(&self, task: Option<Observed>, event: Event<'_>);
}

/// What is wanted of a scheduler's tasks. They are observed unless it is the default. See
/// [`Route::edit_interest`](crate::Route::edit_interest).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interest {
    /// Whether they and their buffers get a [`Probe`].
    pub probes: bool,
    /// A number of the observer's own, which comes back with each of their events.
    pub tag: u32,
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

/// A task that is about to be admitted.
#[non_exhaustive]
pub struct Admission<'a> {
    /// What [`Scheduler::named`](crate::Scheduler::named) gave it.
    pub name: Option<&'a str>,
    /// Where it was submitted.
    pub location: Site,
    /// That of the scheduler that admits it.
    pub interest: Interest,
    /// The task that admits it, if that is observed.
    pub parent: Option<Observed>,
    /// For a task of a repeated graph, its round. It is admitted anew in each, and its parent is the graph's run.
    pub round: Option<usize>,
    /// No other task has it, until this one has ended and its handle is gone.
    pub address: usize,
    /// A number for the scope that it belongs to.
    pub scope: Option<usize>,
    /// There is one if the interest asks for it.
    pub probe: Option<&'a Probe>,
    /// False if its closure or future cannot own a [`Resource`], since it has nothing to drop.
    pub may_own_resources: bool,
    pub(crate) accesses: &'a dyn Fn(&mut Visit<'_>),
}

type Visit<'a> = dyn FnMut(Access) + 'a;

impl Admission<'_> {
    /// Calls `f` for each declared buffer, in order.
    pub fn accesses(&self, mut f: impl FnMut(Access)) {
        (self.accesses)(&mut f);
    }
}

impl_debug!([] Admission<'_>, |it| { name: it.name, location: it.location, round: it.round, .. });

/// A place in a value's order of access.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Access {
    /// Tells the value from others, and from earlier ones at its address.
    pub value: u64,
    /// Its name, if it has one.
    pub name: Option<Name>,
    /// How many writes had been taken, this one included. It wraps around.
    pub epoch: u32,
    /// Whether it is that epoch's write, and not one of its reads.
    pub writes: bool,
    /// Whether others share that write: it is commutative, a reduction's, or a partition's.
    pub is_shared: bool,
    /// Where that write was taken.
    pub write_taken_at: Site,
    /// For a write, where the one before it was taken.
    pub previous_write: Option<Site>,
}

/// Something that others may wait on for as long as it is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Resource {
    /// A buffer with the [`value`](Access::value), [`epoch`](Access::epoch) and
    /// [`writes`](Access::writes) of its access.
    Buffer(u64, u32, bool),
    /// A sender of the channel that has this number.
    Sender(usize),
    /// A receiver of it.
    Receiver(usize),
}

/// What happened.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// An activation begins, in this domain.
    Resumed(Domain),
    /// The activation ends, and the task goes on later.
    Suspended,
    /// The task ends, in an activation or cancelled outside one. Its buffers have yet to be released.
    Ended,
    /// It starts a batch, and does nothing else until that has ended.
    BatchBegan,
    /// The batch has ended.
    BatchEnded,
    /// The thread begins some items of a batch, on a scheduler with this interest, for that task.
    ItemsBegan(Interest, Option<Observed>),
    /// It has run those items.
    ItemsEnded,
    /// A blocking wait polls what it waits for.
    Polled,
    /// The wait that was made there can only sleep, or run other tasks.
    Blocked(Site),
    /// The call of [`blocking`](crate::blocking) that was made there gives up its slot.
    BlockedOutside(Site),
    /// The wait or the call has ended.
    Unblocked,
    /// The current poll has found this pending, at that place if it is known.
    Awaits(Awaited, Option<Site>),
    /// It has dropped the future that awaited this.
    Abandons(Awaited),
    /// It has made or cloned this. It may then move it anywhere, unseen.
    Took(Resource),
    /// It has begun to await a buffer there, or has its guard, for as long as the probe answers.
    Claimed(&'a Access, &'a Probe, Site),
    /// It goes on with a buffer that it has awaited. Declared ones are in its [`Admission`] instead.
    Acquired(&'a Access),
    /// It has released that buffer.
    Released(&'a Access),
    /// It goes on with the result of the task that has this [address](Admission::address), or after the
    /// [scope](Admission::scope) that has this number.
    Joined(usize),
    /// A scheduler with this interest now has that many bytes of sized values. The last number rises with each change.
    BytesAlive(Interest, usize, u64),
}

/// Something other than a buffer that can be waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Awaited {
    /// The end of the task that has this [address](Admission::address), and was submitted there.
    Task(usize, Site),
    /// The end of every task in this [scope](Admission::scope).
    Scope(usize),
    /// Room in the channel that was made there, and has this number.
    Room(Site, usize),
    /// A message in that channel.
    Message(Site, usize),
    /// A permit of the semaphore that was made there.
    Permit(Site),
    /// The end of another of the commutative writes that began there.
    Commute(Site),
    /// Room for that many bytes in its scheduler's memory budget.
    Memory(usize),
}
