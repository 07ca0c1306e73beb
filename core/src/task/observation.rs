//! What an observer learns of a task as it is admitted, and what the task keeps for it.

use super::{RawTask, TaskRef, TaskState};
use crate::epoch::Claim;
use crate::observe::{self, Access, Event, Interest, Lifeline, Mark, Observed, Probe};
use crate::scheduler::{Route, context};
use crate::unwind;
use alloc::vec::Vec;
use core::fmt;
use core::mem::ManuallyDrop;
use core::num::NonZeroUsize;
use core::panic::Location;

/// A task that is about to be admitted.
pub struct Admission<'a> {
    /// A heap task that is unshared, and whose inputs have not been linked.
    task: RawTask,
    name: Option<&'a str>,
    route: Route,
    interest: Interest,
    probe: Option<&'a Probe>,
}

impl Admission<'_> {
    /// What [`Scheduler::named`](crate::Scheduler::named) gave it.
    pub fn name(&self) -> Option<&str> {
        self.name
    }

    /// Where it was submitted.
    pub fn location(&self) -> &'static Location<'static> {
        // SAFETY: the submitter holds a reference.
        unsafe { self.task.header().location }
    }

    /// The route that admits it.
    pub fn route(&self) -> Route {
        self.route
    }

    /// That route's interest.
    pub fn interest(&self) -> Interest {
        self.interest
    }

    /// No other task has it, until this one has ended and its handle is gone.
    pub fn address(&self) -> usize {
        self.task.address()
    }

    /// A number for the scope that it belongs to.
    pub fn scope(&self) -> Option<usize> {
        // SAFETY: it is a heap task, and the submitter holds a reference.
        unsafe { self.task.joinable() }.scope.as_ref().map(crate::scope::Member::address)
    }

    /// There is one if the interest asks for it.
    pub fn probe(&self) -> Option<&Probe> {
        self.probe
    }

    /// Calls `f` for each declared buffer, in order. A value in a static has no access.
    #[inline]
    pub fn accesses(&self, mut f: impl FnMut(Option<Access>)) {
        // SAFETY: it is a heap task, whose inputs are held and not linked.
        unsafe { (self.task.heap_vtable().each_input)(self.task, &mut |input| f(input.describe())) }
    }

    /// The buffers and ends of channels that its closure or future seems to have captured. It can miss
    /// some, such as those in a `Vec`, and name some that are elsewhere.
    pub fn captured(&self) -> Vec<Mark> {
        // SAFETY: the body is in the block, and has never been polled or shared.
        unsafe {
            let table = self.task.heap_vtable();
            Mark::all_in(self.task.0.byte_add(table.result_offset).cast().as_ptr(), table.body_size)
        }
    }
}

impl fmt::Debug for Admission<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Admission").field(&self.name).field(self.location()).finish()
    }
}

/// Dropping it tells the observer that the task has ended.
pub(super) struct Observation {
    pub(super) observed: Observed,
    _lifeline: Option<Lifeline>,
}

impl Observation {
    /// # Safety
    /// `task` is an unshared heap task whose inputs have not been linked. It drops this before it
    /// releases them.
    #[inline]
    pub(super) unsafe fn begin(task: RawTask, route: Route, name: Option<&str>) -> Option<Self> {
        let interest = Some(route.interest()).filter(|it| *it != Interest::default())?;
        let observer = observe::observer()?;
        // SAFETY: passed on from the caller.
        let lifeline = interest.registry.then(|| unsafe { Lifeline::to_task(task) });
        let probe = lifeline.as_ref().map(|lifeline| &lifeline.0);
        let (admission, mut id) = (Admission { task, name, route, interest, probe }, None);
        let parent = context::observed_task().flatten();
        unwind::contain(|| id = Some(observer.admitted(&admission, parent)));
        Some(Self { observed: Observed { id: id?, interest }, _lifeline: lifeline })
    }

    /// As one odd word, if the task is only recorded and its numbers fit. That saves it a block.
    #[inline]
    pub(super) fn packed(&self) -> Option<NonZeroUsize> {
        let Observed { id, interest } = self.observed;
        let word = usize::try_from(id << 20 | u64::from(interest.recording) << 1 | 1).ok()?;
        NonZeroUsize::new(word).filter(|&word| Self::unpack(word) == self.observed)
    }

    #[inline]
    pub(super) fn unpack(word: NonZeroUsize) -> Observed {
        let interest =
            Interest { recording: (word.get() as u32 & 0xf_ffff) >> 1, ..Interest::default() };
        Observed { id: word.get() as u64 >> 20, interest }
    }
}

impl Drop for Observation {
    fn drop(&mut self) {
        observe::tell(Some(self.observed), Event::Ended);
    }
}

impl RawTask {
    /// Its state and route, after calling `f` for each of its inputs.
    ///
    /// # Safety
    /// It is a heap task that holds its inputs throughout. It may be running elsewhere.
    pub(crate) unsafe fn look(self, f: &mut dyn FnMut(Claim)) -> Option<(TaskState, Route)> {
        let task = ManuallyDrop::new(TaskRef(self));
        // SAFETY: passed on from the caller. An input's claim does not change.
        unsafe { (self.heap_vtable().each_input)(self, &mut |input| f(input.claim())) };
        Some((task.state(), task.header().route.load()?))
    }
}
