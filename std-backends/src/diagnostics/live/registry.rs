//! The process's table of live tasks, and of the threads that wait or hold guards.
//!
//! Its locks are held only to change one entry or to copy a few, and no code of the user's runs
//! under them.

use super::captures::{self, Guess, Taken};
use crate::diagnostics::Site;
use crate::diagnostics::observer::new_id;
use crate::sync::lock_std;
use epochal_core::trace::{Access, Admission, Awaited, Event, Probe, Resource};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{mem, thread};

const SHARDS: usize = 16;
/// How many entries a snapshot copies under one lock.
const PAGE: usize = 64;
/// How many things one poll is remembered to await, beside buffers.
const MOST_AWAITS: usize = 64;

static ENTRIES: [Mutex<BTreeMap<u64, Entry>>; SHARDS] = [const { Mutex::new(BTreeMap::new()) }; _];
/// Guards that have outlived the task or thread that acquired them.
static ORPHANS: Mutex<Claims> = Mutex::new(Claims::new());

/// What does not change after admission.
#[derive(Debug)]
pub(in crate::diagnostics) struct Submission {
    pub(super) name: Option<String>,
    pub(super) location: Site,
    pub(super) address: usize,
    pub(super) scope: Option<usize>,
    /// For a task of a repeated graph, the entry of its run and its round.
    pub(super) repeated: Option<(u64, usize)>,
    pub(super) probe: Probe,
    pub(super) declared: Vec<Access>,
    #[cfg(feature = "tracing")]
    pub(in crate::diagnostics) span: tracing::Span,
}

#[derive(Clone, Debug)]
pub(super) enum Who {
    Task(Arc<Submission>),
    Thread(thread::Thread),
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) who: Who,
    pub(super) claims: Claims,
    /// The ends of channels that it has waited at.
    pub(super) ends: Vec<Resource>,
    pub(super) guesses: Vec<Guess>,
    /// What was pending when it last stopped.
    pub(super) awaits: Vec<(Awaited, Option<Site>)>,
    pub(super) blocked_at: Option<Site>,
}

#[derive(Clone)]
pub(super) struct Claims {
    pub(super) list: Vec<(Access, Probe, Site)>,
    survivors: usize,
}

impl Claims {
    const fn new() -> Self {
        Self { list: Vec::new(), survivors: 0 }
    }

    fn add(&mut self, claim: (Access, Probe, Site)) {
        if self.list.len() > 2 * self.survivors + 2 {
            self.list.retain(|(_, probe, _)| !probe.is_spent());
            self.survivors = self.list.len();
        }
        self.list.push(claim);
    }
}

fn shard(id: u64) -> MutexGuard<'static, BTreeMap<u64, Entry>> {
    lock_std(&ENTRIES[id as usize / 2 % SHARDS])
}

fn insert(id: u64, who: Who, guesses: Vec<Guess>) {
    let (claims, ends, awaits) = (Claims::new(), Vec::new(), Vec::new());
    shard(id).insert(id, Entry { who, claims, ends, guesses, awaits, blocked_at: None });
}

pub(in crate::diagnostics) fn admit(id: u64, task: &Admission<'_>, mut guesses: Vec<Guess>) {
    let Some(probe) = task.probe.cloned() else { return };
    let mut declared = Vec::with_capacity(1);
    task.accesses(|access| declared.push(access));
    let rule_out = |guesses: &mut _| {
        declared.iter().for_each(|it| captures::rule_out(guesses, captures::buffer(it)))
    };
    rule_out(&mut guesses);
    if let Some(parent) = task.parent
        && let Some(parent) = shard(parent.id).get_mut(&parent.id)
    {
        rule_out(&mut parent.guesses);
    }
    let submission = Submission {
        name: task.name.map(Into::into),
        location: task.location,
        address: task.address,
        scope: task.scope,
        repeated: task.parent.map(|run| run.id).zip(task.round),
        probe,
        declared,
        #[cfg(feature = "tracing")]
        span: crate::diagnostics::spans::of(task),
    };
    insert(id, Who::Task(Arc::new(submission)), guesses);
}

pub(in crate::diagnostics) fn remove(id: u64) {
    let entry = shard(id).remove(&id);
    let claims = entry.into_iter().flat_map(|entry| entry.claims.list);
    claims
        .filter(|(_, probe, _)| !probe.is_spent())
        .for_each(|claim| lock_std(&ORPHANS).add(claim));
}

#[cfg(feature = "tracing")]
pub(in crate::diagnostics) fn submission(id: u64) -> Option<Arc<Submission>> {
    match &shard(id).get(&id)?.who {
        Who::Task(submission) => Some(submission.clone()),
        Who::Thread(_) => None,
    }
}

/// Each entry that lasts throughout, and some that do not, oldest first; and the orphans.
pub(super) fn copy() -> (Vec<(u64, Entry)>, Claims) {
    let mut entries = Vec::new();
    for shard in &ENTRIES {
        let (mut from, last) = (0, lock_std(shard).last_key_value().map_or(0, |(id, _)| *id));
        while from <= last {
            let copy = |(id, entry): (&u64, &Entry)| (*id, entry.clone());
            let page = Vec::from_iter(lock_std(shard).range(from..=last).take(PAGE).map(copy));
            from = page.last().map_or(last, |(id, _)| *id) + 1;
            entries.extend(page);
        }
    }
    entries.sort_by_key(|(id, _)| *id);
    (entries, lock_std(&ORPHANS).clone())
}

/// A thread's side of the registry.
pub(in crate::diagnostics) struct ThreadState {
    /// The thread's own entry, once it needs one.
    own: Option<u64>,
    pub(in crate::diagnostics) blocked: Option<u64>,
    /// Those that blocked before it, further down the stack.
    buried: Vec<Option<u64>>,
    /// What the current poll has found pending.
    pending: Vec<(Awaited, Option<Site>)>,
    pub(in crate::diagnostics) taken: Taken,
}

impl ThreadState {
    pub(in crate::diagnostics) const fn new() -> Self {
        Self {
            own: None,
            blocked: None,
            buried: Vec::new(),
            pending: Vec::new(),
            taken: Taken::new(),
        }
    }

    pub(in crate::diagnostics) fn note(&mut self, task: Option<u64>, event: Event<'_>) {
        match event {
            Event::Resumed(_) | Event::Polled => self.pending.clear(),
            // One activation can poll a future twice.
            Event::Awaits(what, at) if self.pending.contains(&(what, at)) => {}
            Event::Awaits(what, at) if self.pending.len() < MOST_AWAITS => {
                self.pending.push((what, at))
            }
            Event::Abandons(what) => {
                let last = self.pending.iter().rposition(|(other, _)| *other == what);
                last.into_iter().for_each(|index| _ = self.pending.remove(index));
            }
            Event::Suspended => _ = self.stop(task, None),
            Event::Blocked(at) | Event::BlockedOutside(at) => {
                let id = self.stop(task, Some(at));
                self.buried.push(self.blocked.replace(id));
            }
            Event::Unblocked => {
                self.edit(task, |entry| entry.blocked_at = None);
                self.blocked = self.buried.pop().flatten();
            }
            Event::Took(resource) => self.taken.add(resource),
            Event::Claimed(access, probe, at) => {
                self.edit(task, |entry| {
                    captures::rule_out(&mut entry.guesses, captures::buffer(access));
                    entry.claims.add((access.clone(), probe.clone(), at));
                });
            }
            _ => {}
        }
    }

    fn stop(&mut self, task: Option<u64>, blocked_at: Option<Site>) -> u64 {
        let awaits = mem::take(&mut self.pending);
        self.edit(task, |entry| {
            for (awaited, _) in &awaits {
                let end = match *awaited {
                    Awaited::Room(_, channel) => Resource::Sender(channel),
                    Awaited::Message(_, channel) => Resource::Receiver(channel),
                    _ => continue,
                };
                if !entry.ends.contains(&end) {
                    // A long-lived task can get a new channel for each request.
                    entry.ends.truncate(MOST_AWAITS);
                    entry.ends.push(end);
                    captures::rule_out(&mut entry.guesses, end);
                }
            }
            (entry.awaits, entry.blocked_at) = (awaits, blocked_at);
        })
    }

    /// Returns the entry's key.
    fn edit(&mut self, task: Option<u64>, edit: impl FnOnce(&mut Entry)) -> u64 {
        let enter_thread = || {
            let id = new_id();
            insert(id, Who::Thread(thread::current()), Vec::new());
            id
        };
        let id = task.unwrap_or_else(|| *self.own.get_or_insert_with(enter_thread));
        if let Some(entry) = shard(id).get_mut(&id) {
            edit(entry);
        }
        id
    }
}

impl Drop for ThreadState {
    fn drop(&mut self) {
        self.own.into_iter().for_each(remove);
    }
}
