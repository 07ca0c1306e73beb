//! Safe owners of a hold on an epoch: the end of a value's chain, a place in it, a wait for that place's
//! turn, and the turn itself.

use super::credit::Credit;
#[cfg(feature = "std")]
use super::{CREDIT, Debt};
use super::{Claim, Epoch, EpochPtr, EpochSource, ValueCell, ValuePtr, WakerNode};
use crate::raw::{ReadyTasks, context};
use crate::sys::{Error, ErrorKind, Site, detail};
use crate::trace::{HoldTrace, Provenance, Stamp};
use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::panic::Location;
use core::ptr::NonNull;
use core::task::Waker;
use tracing::trace_take;

/// Makes a type invariant in `T`, and an owner of it for the drop check.
pub(crate) struct Shares<T>(PhantomData<(T, *mut T)>);

// SAFETY: like an `Arc<RwLock<T>>`, its owner lets other threads share, change and drop the `T`.
unsafe impl<T: Send + Sync> Send for Shares<T> {}
// SAFETY: as above; a shared owner only reads, or adds readers atomically.
unsafe impl<T: Send + Sync> Sync for Shares<T> {}

impl<T> Shares<T> {
    pub(crate) const NEW: Self = Self(PhantomData);
}

/// The hold on a value's last epoch, from which its later places are taken.
pub(crate) struct Chain<T, S> {
    last: EpochPtr,
    credit: Credit,
    /// Copies of the last epoch's fields, which spare a write its cache line.
    #[cfg(feature = "std")]
    copied: (ValuePtr<T>, Site),
    stamp: Stamp,
    source: S,
    _marker: Shares<T>,
}

impl<T, S: EpochSource> Chain<T, S> {
    /// # Safety
    /// The chain takes over `cell`, and the room `first`. Its storage frees those, and what `source` gives.
    #[inline]
    pub(super) unsafe fn start(
        cell: NonNull<ValueCell<T>>,
        first: NonNull<Epoch>,
        source: S,
    ) -> Self {
        // SAFETY: passed on from the caller.
        let last = unsafe { EpochPtr::first(first, cell.cast()) };
        // SAFETY: a new epoch counts that credit.
        unsafe { Self::ending_at(last, Credit::new(), Stamp::new(), source) }
    }

    /// # Safety
    /// The caller passes on the holds that `credit` counts.
    #[inline(always)]
    unsafe fn ending_at(last: EpochPtr, credit: Credit, stamp: Stamp, source: S) -> Self {
        #[cfg(feature = "std")]
        // SAFETY: we hold it.
        let copied = unsafe { (ValuePtr::of(last), last.taken_at()) };
        Self {
            last,
            credit,
            #[cfg(feature = "std")]
            copied,
            stamp,
            source,
            _marker: Shares::NEW,
        }
    }

    /// `None` if there is no room for another epoch.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn write(&mut self) -> Option<Hold<T, Writes>> {
        #[cfg(feature = "std")]
        if let spent @ ..=Debt::MOST_SPENT = CREDIT - self.credit.holds()
            && S::IS_HEAP
            // A recording reuses each epoch at once.
            && context::recording_number() == 0
        {
            let (debt, &(ref value, previous_write)) =
                (Debt { epoch: self.last, spent }, &self.copied);
            // SAFETY: our holds become the new epoch's debt, and the result gets the writer's hold.
            unsafe {
                self.last = EpochPtr::indebted(self.source.allocate()?, value.header(), debt);
                return Some(self.writer(previous_write));
            }
        }
        self.write_settled()
    }

    /// A write with no debt, so that several threads may wait for it.
    #[cfg_attr(feature = "std", inline(never))]
    #[cfg_attr(not(feature = "std"), inline(always))]
    #[track_caller]
    pub(crate) fn write_settled(&mut self) -> Option<Hold<T, Writes>> {
        // SAFETY: we hold the last epoch exclusively, and the result gets the writer's hold.
        unsafe {
            let previous_write = self.last.taken_at();
            self.last = self.last.advance(self.credit.holds(), || self.source.allocate())?;
            Some(self.writer(previous_write))
        }
    }

    /// # Safety
    /// The last epoch is new.
    #[inline(always)]
    #[track_caller]
    unsafe fn writer(&mut self, previous_write: Site) -> Hold<T, Writes> {
        (self.credit, self.stamp) = (Credit::new(), self.stamp.next());
        #[cfg(feature = "std")]
        {
            self.copied.1 = Location::caller();
        }
        // SAFETY: we hold it.
        unsafe { trace_take(self.last, self.stamp, true, Some(Location::caller())) };
        let kind = Writes(Provenance::new(self.stamp, Some(previous_write)));
        Hold { epoch: self.last, kind, _marker: Shares::NEW }
    }
}

impl<T, S> Chain<T, S> {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn read(&self) -> Hold<T, Reads> {
        // SAFETY: we hold the last epoch, and the reader gets one of our holds or a new one.
        unsafe {
            if !self.credit.spend() {
                self.last.add_reader();
            }
            Hold::of_reader(self.last, self.stamp, Some(Location::caller()))
        }
    }

    pub(super) fn source(&self) -> &S {
        &self.source
    }

    /// What a read of the last epoch would be.
    pub(crate) fn as_read(&self) -> Borrowed<'_> {
        // SAFETY: we hold the last epoch.
        unsafe {
            Borrowed::new(Claim { epoch: self.last, writes: false }, Reads(self.stamp).provenance())
        }
    }

    /// The last epoch, unless it has readers.
    pub(crate) fn last_if_unread(&mut self) -> Option<EpochPtr> {
        // SAFETY: we hold it.
        unsafe { self.last.get() }.has_only(self.credit.holds()).then_some(self.last)
    }

    /// The content or the failure. Every write has ended.
    pub(crate) fn get(&self) -> Result<&Option<T>, Error> {
        assert!(self.as_read().has_turn());
        // SAFETY: reads have their turn, and `&self` keeps out the next writer.
        unsafe { self.last.failure().map_or_else(|| Ok(&*self.last.content()), Err) }
    }

    /// Takes the content out, unless another access is left.
    pub(crate) fn take(&mut self) -> Option<T> {
        let content = self.get_mut()?.take();
        // SAFETY: we hold it, and every access has ended.
        unsafe { self.last.end_fill() };
        content
    }

    /// `None` while another access is left.
    pub(crate) fn get_mut(&mut self) -> Option<&mut Option<T>> {
        // SAFETY: we hold it. If it is idle, every access has ended and earlier epochs are gone.
        unsafe { self.last.get().is_idle(self.credit.holds()).then(|| &mut *self.last.content()) }
    }
}

#[cfg(feature = "alloc")]
impl<T> Chain<T, super::Heap> {
    /// Another end of this chain, which holds its last epoch as a reader does.
    ///
    /// # Safety
    /// The result is only ever borrowed as shared.
    pub(crate) unsafe fn alias(&self) -> Self {
        // SAFETY: we hold the last epoch, and the result gets one of our holds or a new one.
        unsafe {
            if !self.credit.spend() {
                self.last.add_reader();
            }
            Self::ending_at(self.last, Credit::none(), self.stamp, super::Heap)
        }
    }

    #[cfg(feature = "std")]
    pub(super) fn storage_in_use(&self) -> &'static super::storage::Storage {
        // SAFETY: we hold the value, and its storage never changes.
        unsafe { (*self.last.value().as_ptr()).storage }
    }
}

impl<T, S> Drop for Chain<T, S> {
    fn drop(&mut self) {
        let holds = self.credit.holds();
        // SAFETY: these are our holds.
        ReadyTasks::dispatch_after(|ready| unsafe { self.last.release_holds(holds, ready) });
    }
}

/// A hold is one of these two, with what only that kind keeps. Users cannot name them.
#[derive(Clone, Copy)]
pub struct Reads(Stamp);
#[derive(Clone, Copy)]
pub struct Writes(Provenance);

pub trait Kind: Copy {
    const WRITES: bool;

    fn provenance(self) -> Provenance;

    fn from_provenance(provenance: Provenance) -> Self;
}

impl Kind for Reads {
    const WRITES: bool = false;

    #[inline(always)]
    fn provenance(self) -> Provenance {
        Provenance::new(self.0, None)
    }

    fn from_provenance(provenance: Provenance) -> Self {
        Self(provenance.0)
    }
}

impl Kind for Writes {
    const WRITES: bool = true;

    #[inline(always)]
    fn provenance(self) -> Provenance {
        self.0
    }

    fn from_provenance(provenance: Provenance) -> Self {
        Self(provenance)
    }
}

/// A place in a value's order of access. Dropping a write's fails the value. Users cannot name this type.
pub struct Hold<T, K: Kind> {
    epoch: EpochPtr,
    kind: K,
    _marker: Shares<T>,
}

impl<T, K: Kind> Hold<T, K> {
    /// Passes the hold to the caller.
    #[inline(always)]
    pub(crate) fn into_raw(self) -> (EpochPtr, Provenance) {
        let hold = ManuallyDrop::new(self);
        (hold.epoch, hold.kind.provenance())
    }

    /// # Safety
    /// The caller passes on a hold of this kind. Unless its value is a `T`, the content is never used through it.
    #[inline]
    pub(crate) unsafe fn from_raw((epoch, provenance): (EpochPtr, Provenance)) -> Self {
        Self { epoch, kind: K::from_provenance(provenance), _marker: Shares::NEW }
    }

    /// Gives the hold back if its turn has not come.
    #[inline]
    pub(crate) fn into_turn(self, location: Site) -> Result<Turn<T, K>, Self> {
        if !self.borrow().has_turn() {
            return Err(self);
        }
        // SAFETY: the turn drops its trace before its hold.
        let _trace = unsafe { self.borrow().trace(location, true) };
        Ok(Turn { _trace, _counted: context::GuardCount::new(), hold: self })
    }
}

impl<T> Hold<T, Writes> {
    /// Whether a later write has been taken and settled, and nothing is to read this one.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn is_unread(&self) -> bool {
        // SAFETY: this is our hold.
        unsafe { self.epoch.get() }.read_gate.is_left()
    }

    /// Makes it a write that can fill the value.
    #[inline(always)]
    pub(crate) fn begin_fill(&self) {
        // SAFETY: this is our hold.
        unsafe { self.epoch.begin_fill() }
    }

    /// Whether a write that can fill the value may go on. If not, `waker` is woken when it may.
    #[inline]
    pub(crate) fn poll_room(&self, waker: Option<&Waker>) -> bool {
        // SAFETY: this is our hold.
        !self.borrow().has_turn() || unsafe { self.epoch.poll_room(waker) }
    }

    /// Ends the write, whether or not its turn has come.
    pub(crate) fn leave(self, failure: Option<Error>) {
        ReadyTasks::dispatch_after(|ready| self.leave_among(failure, ready));
    }

    /// The same, as one of several releases.
    pub(crate) fn leave_among(self, failure: Option<Error>, ready: &mut ReadyTasks) {
        let epoch = self.into_raw().0;
        // SAFETY: this is our hold.
        unsafe {
            epoch.end_fill();
            epoch.leave_write(failure, ready);
        }
    }
}

impl<T> Hold<T, Reads> {
    /// # Safety
    /// The caller passes on a reader's hold on `epoch`, whose value is a `T`.
    #[inline(always)]
    unsafe fn of_reader(epoch: EpochPtr, stamp: Stamp, taken_at: Option<Site>) -> Self {
        // SAFETY: passed on from the caller.
        unsafe { trace_take(epoch, stamp, false, taken_at) };
        Self { epoch, kind: Reads(stamp), _marker: Shares::NEW }
    }
}

impl<T> Clone for Hold<T, Reads> {
    #[inline]
    fn clone(&self) -> Self {
        // SAFETY: we hold the epoch, and add a hold for the clone.
        unsafe {
            self.epoch.add_reader();
            Self::of_reader(self.epoch, self.kind.0, None)
        }
    }
}

impl<T, K: Kind> Drop for Hold<T, K> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is our hold.
        unsafe {
            if K::WRITES {
                return abandon_write(self.epoch);
            }
            ReadyTasks::dispatch_after(|ready| self.epoch.release(ready));
        }
    }
}

/// # Safety
/// The caller gives up the writer's hold.
#[cold]
unsafe fn abandon_write(epoch: EpochPtr) {
    // SAFETY: the hold keeps the epoch and the value until we leave it. That is put off only if the value
    // borrows nothing that its destructor needs.
    unsafe {
        context::write_dropped(epoch.value().as_ref().storage.may_outlive_buffers, move |cause| {
            let advice = "its buffer or guard was dropped; end a write with commit() or skip()";
            let abandoned = || Error::new(ErrorKind::Abandoned, epoch.taken_at(), advice);
            let failure = cause.unwrap_or_else(|| abandoned().unseen_here());
            epoch.end_fill();
            ReadyTasks::dispatch_after(|ready| epoch.leave_write(Some(failure), ready));
        });
    }
}

/// A hold whose turn has come.
pub(crate) struct Turn<T, K: Kind> {
    _trace: HoldTrace,
    _counted: context::GuardCount,
    hold: Hold<T, K>,
}

impl<T, K: Kind> Turn<T, K> {
    #[inline]
    pub(crate) fn failure(&self) -> Option<Error> {
        // SAFETY: we hold the epoch, and our turn has come.
        unsafe { self.hold.epoch.failure() }
    }

    #[inline]
    pub(crate) fn content(&self) -> &Option<T> {
        // SAFETY: our turn keeps other writers out.
        unsafe { &*self.hold.epoch.content() }
    }

    #[inline]
    pub(crate) fn into_hold(self) -> Hold<T, K> {
        self.hold
    }
}

impl<T> Turn<T, Writes> {
    #[inline]
    pub(crate) fn content_mut(&mut self) -> &mut Option<T> {
        // SAFETY: our turn keeps every other access out.
        unsafe { &mut *self.hold.epoch.content() }
    }

    /// Charges a sized value to the current scheduler's budget, even if that is full.
    #[inline]
    pub(crate) fn take_room(&mut self) {
        self.hold.poll_room(None);
    }

    /// Comes before the end of a write that can fill or empty the value.
    #[inline]
    pub(crate) fn end_fill(&mut self) {
        // SAFETY: this is our hold, and our turn has come.
        unsafe { self.hold.epoch.end_fill() }
    }

    /// Drops the value's content and its failure.
    pub(crate) fn clear(&mut self) {
        // SAFETY: we are the writer, and our turn has come.
        unsafe { ValuePtr::<T>::of(self.hold.epoch).clear() }
    }

    #[inline]
    pub(crate) fn commit(self) {
        let epoch = self.into_hold().into_raw().0;
        // SAFETY: this is our hold, and our turn has come.
        ReadyTasks::dispatch_after(|ready| unsafe { epoch.end_write(None, ready) });
    }
}

/// A hold that something else keeps for `'a`. Users cannot name this type.
#[derive(Clone, Copy)]
pub struct Borrowed<'a> {
    claim: Claim,
    provenance: Provenance,
    marker: PhantomData<&'a ()>,
}

impl Borrowed<'_> {
    /// # Safety
    /// The claim stays held for as long as this is used.
    #[inline(always)]
    pub(crate) unsafe fn new(claim: Claim, provenance: Provenance) -> Self {
        Self { claim, provenance, marker: PhantomData }
    }

    #[inline]
    pub(crate) fn into_raw(self) -> (EpochPtr, Provenance) {
        (self.claim.epoch, self.provenance)
    }

    #[inline]
    pub(crate) fn has_turn(self) -> bool {
        // SAFETY: it is held.
        unsafe { self.claim.has_turn() }
    }
}

/// Something that keeps one and the same hold for as long as it exists. Users cannot name this trait.
pub trait Claimant {
    fn borrow(&self) -> Borrowed<'_>;
}

impl<T, K: Kind> Claimant for Hold<T, K> {
    #[inline(always)]
    fn borrow(&self) -> Borrowed<'_> {
        // SAFETY: this is our hold.
        unsafe {
            Borrowed::new(Claim { epoch: self.epoch, writes: K::WRITES }, self.kind.provenance())
        }
    }
}

impl Claimant for Borrowed<'_> {
    fn borrow(&self) -> Borrowed<'_> {
        *self
    }
}

/// A wait for the turn of what it owns.
pub(crate) struct TurnWait<C: Claimant> {
    claimant: Option<C>,
    node: Option<NonNull<WakerNode>>,
    trace: HoldTrace,
}

// SAFETY: the node holds only a waker, and has its own protocol.
unsafe impl<C: Claimant + Send> Send for TurnWait<C> {}
// SAFETY: a shared wait does not touch the node.
unsafe impl<C: Claimant + Sync> Sync for TurnWait<C> {}

impl<C: Claimant> TurnWait<C> {
    #[inline]
    pub(crate) fn new(claimant: C) -> Self {
        Self { claimant: Some(claimant), node: None, trace: HoldTrace::default() }
    }

    /// Returns whether the turn has come. If not, `waker` is woken when it does.
    pub(crate) fn poll(&mut self, waker: &Waker, location: Site) -> bool {
        let hold = self
            .claimant
            .as_ref()
            .expect(const { detail("a buffer was polled after it gave its guard") })
            .borrow();
        // SAFETY: the node was only ever used with this claim, and `end` drops the trace.
        unsafe {
            let has_turn = hold.claim.poll_turn(&mut self.node, waker);
            if !has_turn && self.trace.is_empty() {
                self.trace = hold.trace(location, false);
            }
            has_turn
        }
    }

    #[inline]
    pub(crate) fn claimant(&self) -> Option<&C> {
        self.claimant.as_ref()
    }

    /// `None` if it has ended before.
    pub(crate) fn end(&mut self) -> Option<C> {
        self.trace = HoldTrace::default();
        let claimant = self.claimant.take()?;
        // SAFETY: as in `poll`.
        self.node.take().inspect(|&node| unsafe { claimant.borrow().claim.stop_waiting(node) });
        Some(claimant)
    }
}

impl<C: Claimant> Drop for TurnWait<C> {
    fn drop(&mut self) {
        self.end();
    }
}

/// Describing a hold to the observer.
#[cfg(feature = "std")]
mod tracing {
    use super::*;
    use crate::raw::observe;
    use crate::trace::{Access, DebugInfo, Event, Progress, Resource, WatchesTakes, tell};

    /// A clone has no `taken_at`, since it is no new place.
    ///
    /// # Safety
    /// The caller holds `epoch`.
    #[inline(always)]
    pub(super) unsafe fn trace_take(
        epoch: EpochPtr,
        stamp: Stamp,
        writes: bool,
        taken_at: Option<Site>,
    ) {
        /// It cannot unwind, so its callers keep their buffers in registers.
        #[cold]
        #[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
        extern "C" fn tell_take(info: &DebugInfo, stamp: Stamp, writes: bool, at: Option<Site>) {
            let (value, epoch) = stamp.numbers(info);
            observe::note(|| Event::Took(Resource::Buffer(value, epoch, writes)));
            at.inspect(|at| tell_recordings((address(info), stamp, writes), false, at));
        }
        if WatchesTakes::any() {
            // SAFETY: the hold keeps the value.
            tell_take(unsafe { &(*epoch.value().as_ptr()).debug_info }, stamp, writes, taken_at);
        }
    }

    fn address(info: &DebugInfo) -> usize {
        core::ptr::from_ref(info).addr()
    }

    #[inline]
    fn tell_recordings(
        (address, stamp, writes): (usize, Stamp, bool),
        is_immediate: bool,
        at: Site,
    ) {
        context::each_recording(|it| it.took(address, stamp, writes, is_immediate, at));
    }

    impl<'a> Borrowed<'a> {
        pub(crate) fn debug_info(self) -> &'a DebugInfo {
            // SAFETY: the hold keeps the value. This makes no access to its memory.
            unsafe { &(*self.claim.epoch.value().as_ptr()).debug_info }
        }

        /// The value's address, the epoch's stamp, and whether it is the write.
        #[inline]
        pub(crate) fn place(self) -> (usize, Stamp, bool) {
            (address(self.debug_info()), self.provenance.0, self.claim.writes)
        }

        /// For an access that takes no hold of its own.
        #[inline]
        pub(crate) fn tell_recordings(self, is_immediate: bool, location: Site) {
            if WatchesTakes::any() {
                tell_recordings(self.place(), is_immediate, location);
            }
        }

        pub(crate) fn describe(self) -> Access {
            // SAFETY: it is held.
            let write_taken_at = unsafe { self.claim.epoch.taken_at() };
            let (Provenance(stamp, previous_write), info) = (self.provenance, self.debug_info());
            let ((value, epoch), name, writes) =
                (stamp.numbers(info), info.name.get().cloned(), self.claim.writes);
            Access { value, name, epoch, writes, is_shared: false, write_taken_at, previous_write }
        }

        /// For an access that needs no guard, and has had its turn.
        pub(crate) fn trace_pass(self) {
            observe::if_observed(|task| {
                if let Some(access) = task.map(|_| self.describe()) {
                    tell(task, Event::Acquired(&access));
                    tell(task, Event::Released(&access));
                }
            });
        }

        /// # Safety
        /// The claim stays held until the result is dropped.
        #[inline(always)]
        pub(super) unsafe fn trace(self, at: Site, has_turn: bool) -> HoldTrace {
            let claim = self.claim;
            // SAFETY: it is called only until then.
            let look = move || unsafe { claim.progress() };
            observe::if_observed(|task| {
                HoldTrace::begin(task, (self.describe(), at, has_turn), look)
            })
            .unwrap_or_default()
        }
    }

    impl Claim {
        /// # Safety
        /// It is held, maybe by another thread.
        pub(crate) unsafe fn progress(self) -> Progress {
            // SAFETY: passed on from the caller.
            unsafe {
                let written = self.epoch.value().as_ref().debug_info.writes_ended();
                Progress { has_turn: self.has_turn(), written }
            }
        }
    }
}

#[cfg(not(feature = "std"))]
mod tracing {
    use super::*;

    pub(super) unsafe fn trace_take(_: EpochPtr, _: Stamp, _: bool, _: Option<Site>) {}

    impl Borrowed<'_> {
        pub(crate) fn tell_recordings(self, _: bool, _: Site) {}

        pub(super) unsafe fn trace(self, _: Site, _: bool) -> HoldTrace {
            HoldTrace::default()
        }
    }
}
