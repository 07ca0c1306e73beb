//! A group's threads: starting them, keeping spares, and waiting for their exit.
//!
//! A thread belongs to one arena. Without a slot it is some slot's parked worker, or else a spare. There
//! is a thread for each slot and each blocked wait, and a spare that stays unneeded exits.
#![forbid(unsafe_code)]

use super::options::Options;
use super::sleep::Unparker;
use super::slot::Permit;
use super::watchers::Watchers;
use crate::sync::thread::{self, JoinHandle, ThreadId};
use crate::sync::{AtomicUsize, Mutex, SeqCst, fence, fence_after_update, lock, park_timeout};
use crate::{blocking, process};
use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

const SPARE_LIFETIME: Duration = Duration::from_secs(1);
/// Those of thread-locals may be waiting for something that comes after the shutdown.
const LONGEST_DESTRUCTORS: Duration = Duration::from_secs(1);

/// Why a thread is blocked. Each has a limit of its own.
#[derive(Clone, Copy)]
pub(super) enum Stop {
    Wait,
    /// By a window.
    Held,
}

#[derive(Default)]
pub(super) struct Threads {
    blocked: [AtomicUsize; 2],
    handles: Mutex<Handles>,
    /// With their arenas.
    spares: Mutex<Vec<(usize, Unparker)>>,
    /// Held while threads are joined, so that a second caller waits for them too.
    joining: Mutex<()>,
    /// Those who wait for the threads to exit.
    watchers: Watchers,
}

#[derive(Default)]
struct Handles {
    started: usize,
    alive: HashMap<ThreadId, JoinHandle<()>>,
    /// Their thread-locals may still be being destroyed. Each stays listed until it has been joined.
    exited: HashMap<ThreadId, Option<JoinHandle<()>>>,
}

impl Threads {
    /// Starts a thread that calls `live` with its number.
    pub(super) fn start(
        &self,
        options: &Options,
        live: impl FnOnce(usize, Unparker) + Send + 'static,
    ) -> io::Result<Unparker> {
        let mut handles = lock(&self.handles);
        let (number, mailbox) = (handles.started, Unparker::for_this_thread().mailbox);
        handles.started += 1;
        let builder = thread::Builder::new().name(format!("{}-{number}", options.name));
        let own = mailbox.clone();
        let live = move || live(number, Unparker { mailbox: own, thread: thread::current() });
        let handle = builder.stack_size(options.stack_size).spawn(live)?;
        let thread = handle.thread().clone();
        handles.alive.insert(thread.id(), handle);
        Ok(Unparker { mailbox, thread })
    }

    pub(super) fn take_spare(&self, arena: usize) -> Option<Unparker> {
        let mut spares = lock(&self.spares);
        spares.iter().rposition(|spare| spare.0 == arena).map(|index| spares.remove(index).1)
    }

    /// Sleeps until this thread is sent a permit. Returns `None` if it is to exit. It calls `watch` at intervals, until
    /// that returns false.
    pub(super) fn await_permit(
        &self,
        own: &Unparker,
        spare_in: Option<usize>,
        is_closed: impl Fn() -> bool,
        mut watch: Option<(Duration, impl Fn() -> bool)>,
    ) -> Option<Box<Permit>> {
        let mut spare_until = spare_in.map(|arena| {
            lock(&self.spares).push((arena, own.clone()));
            Instant::now() + SPARE_LIFETIME
        });
        loop {
            if is_closed() && own.mailbox.seal() {
                return None;
            } else if let permit @ Some(_) = own.mailbox.take() {
                return permit;
            }
            if let Some((period, goes_on)) = &watch {
                park_timeout(*period);
                if !own.mailbox.is_full() && !goes_on() {
                    watch = None;
                }
                continue;
            }
            match spare_until.map(|until| until.saturating_duration_since(Instant::now())) {
                None => thread::park(),
                Some(Duration::ZERO) => {
                    if lock(&self.spares).extract_if(.., |spare| spare.1.is(own)).next().is_some() {
                        return None;
                    }
                    spare_until = None;
                }
                Some(left) => park_timeout(left),
            }
        }
    }

    /// In waits.
    pub(super) fn blocked(&self) -> usize {
        self.blocked[Stop::Wait as usize].load(SeqCst)
    }

    /// Returns false if `limit` threads are blocked already.
    pub(super) fn count_blocked(&self, why: Stop, limit: usize) -> bool {
        let count = |blocked| (blocked < limit).then_some(blocked + 1);
        let counted = self.blocked[why as usize].fetch_update(SeqCst, SeqCst, count).is_ok();
        fence_after_update();
        self.watchers.wake();
        counted
    }

    pub(super) fn count_unblocked(&self, why: Stop) {
        self.blocked[why as usize].fetch_sub(1, SeqCst);
    }

    pub(super) fn includes_this_thread(&self) -> bool {
        let (handles, own) = (lock(&self.handles), thread::current().id());
        handles.alive.contains_key(&own) || handles.exited.contains_key(&own)
    }

    /// Makes every sleeping thread see that the pool has shut down.
    pub(super) fn unpark_all(&self) {
        lock(&self.handles).alive.values().for_each(|handle| handle.thread().unpark());
    }

    /// It is the last thing that a thread does.
    pub(super) fn count_out(&self) {
        let (mut handles, own) = (lock(&self.handles), thread::current().id());
        let handle = handles.alive.remove(&own);
        handles.exited.insert(own, handle);
        drop(handles);
        fence(SeqCst);
        self.watchers.wake();
    }

    /// The caller is not one of the threads that have exited.
    pub(super) fn join_exited(&self) {
        let _turn = lock(&self.joining);
        let exited =
            Vec::from_iter(lock(&self.handles).exited.values_mut().filter_map(Option::take));
        for handle in exited {
            let id = handle.thread().id();
            let _ = handle.join();
            lock(&self.handles).exited.remove(&id);
        }
    }

    /// Waits until each thread is blocked or has ended, with the destructors of its thread-locals.
    pub(super) fn await_exits(self: &Arc<Self>, deadline: Option<Instant>) {
        self.watchers.wait(deadline, || {
            let alive = lock(&self.handles).alive.len();
            alive <= self.blocked.iter().map(|count| count.load(SeqCst)).sum::<usize>()
        });
        // loom's threads have no such destructors, and joining them would only add states.
        if !cfg!(loom) {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let (left, threads) =
                (left.unwrap_or(Duration::MAX).min(LONGEST_DESTRUCTORS), self.clone());
            blocking(|| process::finish_within(left, move || threads.join_exited()));
        }
    }
}
