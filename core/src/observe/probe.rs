//! Looking at a task or a buffer from another thread, without keeping it alive.
//!
//! A counted reference would change the program: a hold keeps the next writer out, and a reference
//! keeps a task that nothing can wake from being cancelled. So the owner cuts the probe off instead,
//! under a lock that is held only to read a few words.

use super::{Access, Event, Observed, Origin, Site, if_observed, tell};
use crate::epoch::Claim;
use crate::lock::Lock;
use crate::scheduler::Route;
use crate::task::{RawTask, TaskState};
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::fmt;

/// Says what a task or a buffer is doing, for as long as that exists.
#[derive(Clone)]
pub struct Probe(Arc<Lock<Option<Subject>>>);

enum Subject {
    Task(RawTask),
    Buffer(Claim),
}

// SAFETY: a probe reads only atomics and fields that do not change, and never the value.
unsafe impl Send for Subject {}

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
        self.0.with(|subject| subject.is_none())
    }

    /// `None` once its subject has ended.
    pub fn look(&self) -> Option<Sighting> {
        // SAFETY: whoever has the lifeline keeps the subject until it has taken this lock.
        self.0.with(|subject| unsafe {
            let mut buffers = Vec::new();
            let mut look_at = |claim: Claim| {
                let written = claim.epoch.value().as_ref().ledger.writes_ended();
                buffers.push(Progress { has_turn: claim.has_turn(), written });
            };
            let task = match *subject.as_ref()? {
                Subject::Task(task) => task.look(&mut look_at),
                Subject::Buffer(claim) => {
                    look_at(claim);
                    None
                }
            };
            Some(Sighting { task, buffers })
        })
    }
}

impl fmt::Debug for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Probe").field(&self.look()).finish()
    }
}

/// Cuts its probe off when it is dropped.
pub(crate) struct Lifeline(pub(crate) Probe);

impl Lifeline {
    fn new(subject: Subject) -> Self {
        Self(Probe(Arc::new(Lock::new(Some(subject)))))
    }

    /// # Safety
    /// `task` is a heap task, and holds all of its inputs until this is dropped.
    pub(crate) unsafe fn to_task(task: RawTask) -> Self {
        Self::new(Subject::Task(task))
    }
}

impl Drop for Lifeline {
    fn drop(&mut self) {
        self.0.0.with(Option::take);
    }
}

/// What a guard, or a buffer that is being awaited, owes the observer.
pub(crate) struct Lease(Option<Box<Terms>>);

struct Terms {
    _lifeline: Option<Lifeline>,
    acquired: Option<(Observed, Access)>,
}

impl Lease {
    pub(crate) const NONE: Self = Self(None);

    /// Unless it has begun already.
    ///
    /// # Safety
    /// The claim and origin are one buffer's, which stays held until the lease is dropped.
    #[inline(always)]
    pub(crate) unsafe fn begin_wait(&mut self, claim: Claim, origin: Origin, at: Site) {
        if self.0.is_none() {
            // SAFETY: passed on from the caller.
            self.0 =
                if_observed(|task| unsafe { Terms::new(task, claim, origin, at, false) }).flatten();
        }
    }

    /// # Safety
    /// As for `begin_wait`.
    #[inline(always)]
    pub(crate) unsafe fn of_guard(claim: Claim, origin: Origin, at: Site) -> Self {
        // SAFETY: passed on from the caller.
        Self(if_observed(|task| unsafe { Terms::new(task, claim, origin, at, true) }).flatten())
    }

    /// For an access that needs no guard, and has had its turn.
    ///
    /// # Safety
    /// The claim and origin are one buffer's, which is held.
    #[inline(always)]
    pub(crate) unsafe fn pass(claim: Claim, origin: Origin) {
        if_observed(|task| {
            // SAFETY: passed on from the caller.
            if let Some(access) = task.and_then(|_| unsafe { origin.describe(claim) }) {
                tell(task, Event::Acquired(&access));
                tell(task, Event::Released(&access));
            }
        });
    }
}

impl Terms {
    #[inline(never)]
    unsafe fn new(
        task: Option<Observed>,
        claim: Claim,
        origin: Origin,
        at: Site,
        has_turn: bool,
    ) -> Option<Box<Self>> {
        // SAFETY: passed on from the caller.
        let access = unsafe { origin.describe(claim) }?;
        let wants_probe = task.is_none_or(|task| task.interest.registry);
        let lifeline = wants_probe.then(|| Lifeline::new(Subject::Buffer(claim)));
        if let Some(Lifeline(probe)) = &lifeline {
            tell(task, Event::Claimed(&access, probe, at));
        }
        let task = task.filter(|_| has_turn);
        if task.is_some() {
            tell(task, Event::Acquired(&access));
        }
        Some(Box::new(Self { _lifeline: lifeline, acquired: task.map(|task| (task, access)) }))
    }
}

impl Drop for Terms {
    fn drop(&mut self) {
        if let Some((task, access)) = &self.acquired {
            tell(Some(*task), Event::Released(access));
        }
    }
}
