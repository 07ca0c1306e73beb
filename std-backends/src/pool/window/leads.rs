//! Who is ahead. While the window is full, each submitter's new tasks are noted, and its *lead* is those that are unfinished.
//!
//! A submitter is a task in one of the group's slots, or else a thread. Most tasks admit only a few others, so a worker follows
//! one at a time, which it picks by sampling.
#![forbid(unsafe_code)]

use super::super::context::WorkerContext;
use super::super::group::Group;
use super::super::outside::this_thread;
use super::super::streams::LONG_RUN;
use crate::backend::{TaskRef, TaskState, running_task_id};
use crate::sync::lock_std;
use crate::sync::{Relaxed, unmodelled::AtomicBool};
use std::collections::HashMap;
use std::sync::Mutex;

/// The lead at which a submitter is held, unless the window is small.
const LONGEST_LEAD: usize = 16;
/// With more, most have gone, and all are forgotten.
const MOST_SUBMITTERS: usize = 1024;

/// The last reference to a suspended task cancels it, so they are dropped outside the lock, and not kept for long.
#[derive(Default)]
pub(super) struct Leads {
    any: AtomicBool,
    by_submitter: Mutex<HashMap<usize, Vec<TaskRef>>>,
}

fn is_unfinished(task: &TaskRef) -> bool {
    task.state() != TaskState::Finished
}

impl Leads {
    /// Takes the submitter's lead out once it is that long.
    fn add(&self, submitter: usize, task: &TaskRef, longest: usize) -> Option<Vec<TaskRef>> {
        let mut leads = lock_std(&self.by_submitter);
        let gone = (leads.len() > MOST_SUBMITTERS).then(|| std::mem::take(&mut *leads));
        self.any.store(true, Relaxed);
        let lead = leads.entry(submitter).or_default();
        lead.push(task.clone());
        if lead.len() >= longest {
            lead.retain(is_unfinished);
        }
        let lead = (lead.len() >= longest).then(|| leads.remove(&submitter)).flatten();
        drop((leads, gone));
        lead
    }
}

impl Group {
    #[cold]
    pub(super) fn follow_submitter(&self, task: &TaskRef, in_slot: Option<&WorkerContext>) {
        let (mut submitter, mut longest) =
            (this_thread(), (self.window.smallest / 8).clamp(2, LONGEST_LEAD));
        if let Some(context) = in_slot {
            submitter = running_task_id().unwrap_or(submitter);
            let is_long_run = context.admitted.get() >= LONG_RUN;
            context.admitted_while_full.update(|count| count.wrapping_add(1));
            if is_long_run || context.admitted_while_full.get().is_multiple_of(LONG_RUN) {
                context.followed.set(submitter);
            } else if context.followed.get() != submitter {
                return;
            }
            // A step of a recursion is not running ahead.
            longest = if is_long_run { longest } else { LONG_RUN };
        }
        if let Some(lead) = self.window.leads.add(submitter, task, longest)
            && self.window.check_if_full()
        {
            self.hold_back(&|| !lead.iter().any(is_unfinished));
        }
    }

    /// For a worker that is going to sleep.
    pub(in crate::pool) fn forget_idle_leads(&self) {
        let leads = &self.window.leads;
        if leads.any.load(Relaxed) && (self.window.is_half_empty() || self.window_must_give_way()) {
            let mut by_submitter = lock_std(&leads.by_submitter);
            leads.any.store(false, Relaxed);
            let forgotten = std::mem::take(&mut *by_submitter);
            drop((by_submitter, forgotten));
        }
    }
}
