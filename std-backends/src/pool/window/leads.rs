//! Who is ahead. While the window is full, each submitter's new tasks are noted, and its *lead* is those that are unfinished.
//!
//! A submitter is a task in one of the group's slots, or else a thread. Most tasks admit only a few others, so a worker follows
//! one at a time, which it picks by sampling.
#![forbid(unsafe_code)]

use super::super::context::WorkerContext;
use super::super::group::Group;
use super::super::outside::thread_number;
use super::super::streams::LONG_RUN;
use crate::backend::{TaskRef, TaskState, running_task};
use crate::sync::lock_std;
use crate::sync::{Relaxed, unmodelled::AtomicBool};
use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Mutex;

/// The lead at which a submitter is held, unless the window is small.
const LONGEST_LEAD: usize = 16;
/// With more, most have gone, and all are forgotten.
const MOST_SUBMITTERS: usize = 1024;

thread_local! {
    /// Whether this thread has been told that its next admission will not be held back.
    pub(super) static HAS_PROMISE: Cell<bool> = const { Cell::new(false) };
}

/// The last reference to a suspended task cancels it, so they are dropped outside the lock, and not kept for long.
#[derive(Default)]
pub(super) struct Leads {
    any: AtomicBool,
    by_submitter: Mutex<HashMap<usize, (Submitter, Vec<TaskRef>)>>,
}

/// Keeping a task keeps a later one from getting its number, and with that its lead.
#[derive(Clone)]
pub(super) struct Submitter(Option<TaskRef>);

impl Submitter {
    /// `in_slot` is the caller's context, if it holds a slot.
    pub(super) fn current(in_slot: Option<&WorkerContext>) -> Self {
        Self(in_slot.and_then(|_| running_task()))
    }

    /// For the current one.
    pub(super) fn number(&self) -> usize {
        self.0.as_ref().map_or_else(thread_number, TaskRef::id)
    }
}

/// A task that only a lead refers to has ended, or will when that lets go.
pub(super) fn is_unfinished(task: &TaskRef) -> bool {
    task.state() != TaskState::Finished && !task.is_last()
}

/// Returns the rest.
pub(super) fn keep_unfinished(lead: &mut Vec<TaskRef>) -> Vec<TaskRef> {
    lead.extract_if(.., |task| !is_unfinished(task)).collect()
}

impl Leads {
    /// Takes the submitter's lead out once it is that long, unless the submitter was promised room.
    fn add(&self, submitter: &Submitter, task: &TaskRef, longest: usize) -> Option<Vec<TaskRef>> {
        let has_promise = HAS_PROMISE.take();
        let mut leads = lock_std(&self.by_submitter);
        let gone = (leads.len() > MOST_SUBMITTERS).then(|| std::mem::take(&mut *leads));
        self.any.store(true, Relaxed);
        let (_, lead) =
            leads.entry(submitter.number()).or_insert_with(|| (submitter.clone(), Vec::new()));
        lead.push(task.clone());
        let ended = (lead.len() >= longest).then(|| keep_unfinished(lead));
        let lead = (lead.len() >= longest && !has_promise)
            .then(|| leads.remove(&submitter.number()))
            .flatten();
        drop((leads, gone, ended));
        lead.map(|(_, lead)| lead)
    }

    pub(super) fn length(&self, submitter: usize) -> usize {
        let leads = lock_std(&self.by_submitter);
        leads
            .get(&submitter)
            .into_iter()
            .flat_map(|it| &it.1)
            .filter(|task| is_unfinished(task))
            .count()
    }
}

impl Group {
    pub(super) fn longest_lead(&self) -> usize {
        (self.window.smallest / 8).clamp(2, LONGEST_LEAD)
    }

    #[cold]
    pub(super) fn follow_submitter(&self, task: &TaskRef, in_slot: Option<&WorkerContext>) {
        let (submitter, mut longest) = (Submitter::current(in_slot), self.longest_lead());
        if let Some(context) = in_slot {
            let is_long_run = context.admitted.get() >= LONG_RUN;
            context.admitted_while_full.update(|count| count.wrapping_add(1));
            if is_long_run || context.admitted_while_full.get().is_multiple_of(LONG_RUN) {
                context.followed.set(submitter.number());
            } else if context.followed.get() != submitter.number() {
                return;
            }
            // A step of a recursion is not running ahead.
            longest = if is_long_run { longest } else { LONG_RUN };
        }
        if let Some(mut lead) = self.window.leads.add(&submitter, task, longest)
            && self.window.check_if_full()
        {
            self.hold_back(&mut lead);
        }
    }

    /// For a worker that is going to sleep.
    pub(in crate::pool) fn forget_idle_leads(&self) {
        let leads = &self.window.leads;
        if !leads.any.load(Relaxed) {
            return;
        }
        let needs_none = self.window.is_half_empty() || self.window_must_give_way();
        if needs_none || self.is_at_rest() {
            let mut all = lock_std(&leads.by_submitter);
            let ended = Vec::from_iter(all.values_mut().map(|(_, lead)| keep_unfinished(lead)));
            let forgotten = Vec::from_iter(all.extract_if(|_, (Submitter(task), lead)| {
                needs_none || lead.is_empty() || !task.iter().all(is_unfinished)
            }));
            leads.any.store(!all.is_empty(), Relaxed);
            drop((all, ended, forgotten));
        }
    }
}
