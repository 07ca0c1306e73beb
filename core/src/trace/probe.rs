//! Looking at a task or a buffer from another thread, without keeping it alive.
//!
//! A counted reference would change the program: a hold keeps the next writer out, and a reference
//! keeps a task that nothing can wake from being cancelled. So the owner disconnects the probe instead,
//! under a lock that is held only to read a few words.

use super::{Access, Admission, Event, Observed, observer, tell};
use crate::sys::lock::Lock;
use crate::sys::{Route, Site, TaskState, unwind};
use alloc::{boxed::Box, sync::Arc, vec::Vec};

/// Says what a task or a buffer is doing, for as long as that exists.
#[derive(Clone)]
pub struct Probe(Arc<Lock<Option<Look>>>);

type Look = Box<dyn Fn(&mut dyn FnMut(Progress)) -> Option<(TaskState, Route)> + Send>;

/// What a [`Probe`] saw.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sighting {
    /// A task's state, and where it resumes.
    pub task: Option<(TaskState, Route)>,
    /// The one buffer, or each of the task's [accesses](super::Admission::accesses).
    pub buffers: Vec<Progress>,
}

/// How far a buffer's value has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// Whether the buffer's turn has come.
    pub has_turn: bool,
    /// The [epoch](Access::epoch) of the last write that has ended.
    pub written: u32,
}

impl Probe {
    /// Whether its subject has ended.
    pub fn is_spent(&self) -> bool {
        self.0.with(|look| look.is_none())
    }

    /// `None` once its subject has ended.
    pub fn look(&self) -> Option<Sighting> {
        let mut buffers = Vec::new();
        let task = self.0.with(|look| Some(look.as_ref()?(&mut |it| buffers.push(it))))?;
        Some(Sighting { task, buffers })
    }
}

impl_debug!([] Probe, |it| (it.look()));

/// Once this has been dropped, its closure is not running and is never called again.
struct ProbeOwner(Probe);

impl ProbeOwner {
    fn new(look: Look) -> Self {
        Self(Probe(Arc::new(Lock::new(Some(look)))))
    }
}

impl Drop for ProbeOwner {
    fn drop(&mut self) {
        self.0.0.with(Option::take);
    }
}

/// An observed task's record. Dropping it tells of the task's end, and disconnects its probe.
pub(crate) struct TaskTrace(Observed, Option<ProbeOwner>);

impl TaskTrace {
    pub(crate) fn begin(
        task: Admission<'_>,
        look: impl Fn(&mut dyn FnMut(Progress)) -> Option<(TaskState, Route)> + Send + 'static,
    ) -> Option<Self> {
        let owner = task.interest.probes.then(|| ProbeOwner::new(Box::new(look)));
        let task = Admission { probe: owner.as_ref().map(|it| &it.0), ..task };
        let mut id = None;
        unwind::ignore_panic(|| id = observer().map(|it| it.admitted(&task)));
        Some(Self(Observed { id: id?, interest: task.interest }, owner))
    }

    pub(crate) fn observed(&self) -> Observed {
        self.0
    }
}

impl Drop for TaskTrace {
    fn drop(&mut self) {
        self.1 = None;
        tell(Some(self.0), Event::Ended);
    }
}

/// The same for a guard, or a buffer that is being awaited. It is empty if that is not observed.
#[derive(Default)]
pub(crate) struct HoldTrace(Option<Box<Holding>>);

struct Holding {
    _probe: Option<ProbeOwner>,
    acquired: Option<(Observed, Access)>,
}

impl HoldTrace {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    #[inline(never)]
    pub(crate) fn begin(
        task: Option<Observed>,
        (access, at, has_turn): (Access, Site, bool),
        look: impl Fn() -> Progress + Send + 'static,
    ) -> Self {
        let probe = || ProbeOwner::new(Box::new(move |report| (report(look()), None).1));
        let owner = task.is_none_or(|task| task.interest.probes).then(probe);
        owner.iter().for_each(|owner| tell(task, Event::Claimed(&access, &owner.0, at)));
        let task = task.filter(|_| has_turn);
        task.inspect(|_| tell(task, Event::Acquired(&access)));
        Self(Some(Box::new(Holding { _probe: owner, acquired: task.map(|task| (task, access)) })))
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        self.acquired.iter().for_each(|(task, access)| tell(Some(*task), Event::Released(access)));
    }
}
