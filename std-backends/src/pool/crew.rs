//! A group's threads: starting them, keeping spares, and counting them out.
//!
//! A thread belongs to one arena. Without a slot it is some slot's attendant, or else a spare. There
//! is a thread for each slot and each blocked wait, and a spare that stays unneeded exits.
#![forbid(unsafe_code)]

use super::arena::Arena;
use super::group::Group;
use super::mailbox::Mailbox;
use super::options::ThreadHook;
use super::seat::Seat;
use super::slot::{Bell, Permit};
use super::spin::Spin;
use super::watchers::Watchers;
use crate::backend::Domain;
use crate::sync::thread::{self, JoinHandle, ThreadId};
use crate::sync::{
    AtomicUsize, Mutex, SeqCst, fatal, fence, fence_after_update, ignore_panic, lock, park_timeout,
};
use crate::{Route, blocking, process};
use std::collections::HashMap;
use std::io;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

const SPARE_LIFETIME: Duration = Duration::from_secs(1);
/// Those of thread-locals may be waiting for something that comes after the shutdown.
const LONGEST_DESTRUCTORS: Duration = Duration::from_secs(1);

pub(super) struct Crew {
    pub(super) group: OnceLock<Weak<Group>>,
    blocked: AtomicUsize,
    roll: Mutex<Roll>,
    /// Held while threads are joined, so that a second caller waits for them too.
    joining: Mutex<()>,
    /// Those who wait for the threads to exit.
    pub(super) watchers: Watchers,
}

#[derive(Default)]
struct Roll {
    started: usize,
    alive: HashMap<ThreadId, JoinHandle<()>>,
    /// Their thread-locals may still be being destroyed. Each stays listed until it has been joined.
    exited: HashMap<ThreadId, Option<JoinHandle<()>>>,
}

impl Crew {
    pub(super) fn new() -> Self {
        Self {
            group: OnceLock::new(),
            blocked: AtomicUsize::new(0),
            roll: Mutex::default(),
            joining: Mutex::new(()),
            watchers: Watchers::new(),
        }
    }

    pub(super) fn alive(&self) -> usize {
        lock(&self.roll).alive.len()
    }

    pub(super) fn blocked(&self) -> usize {
        self.blocked.load(SeqCst)
    }

    /// Returns false if `limit` threads are blocked already.
    pub(super) fn count_blocked(&self, limit: usize) -> bool {
        let count = |blocked| (blocked < limit).then_some(blocked + 1);
        let counted = self.blocked.fetch_update(SeqCst, SeqCst, count).is_ok();
        fence_after_update();
        self.watchers.wake();
        counted
    }

    pub(super) fn count_unblocked(&self) {
        self.blocked.fetch_sub(1, SeqCst);
    }

    pub(super) fn includes_this_thread(&self) -> bool {
        let (roll, own) = (lock(&self.roll), thread::current().id());
        roll.alive.contains_key(&own) || roll.exited.contains_key(&own)
    }

    /// Makes every sleeping thread see that the pool has shut down.
    pub(super) fn rouse_all(&self) {
        lock(&self.roll).alive.values().for_each(|handle| handle.thread().unpark());
    }

    fn count_out(&self) {
        let (mut roll, own) = (lock(&self.roll), thread::current().id());
        let handle = roll.alive.remove(&own);
        roll.exited.insert(own, handle);
        drop(roll);
        fence(SeqCst);
        self.watchers.wake();
    }

    /// The caller is not one of the threads that have exited.
    fn join_exited(&self) {
        let _turn = lock(&self.joining);
        let handles = Vec::from_iter(lock(&self.roll).exited.values_mut().filter_map(Option::take));
        for handle in handles {
            let id = handle.thread().id();
            let _ = handle.join();
            lock(&self.roll).exited.remove(&id);
        }
    }

    /// Waits until each thread is blocked or has ended, with the destructors of its thread-locals.
    pub(super) fn await_exits(&self, deadline: Option<Instant>) {
        self.watchers.wait(deadline, || self.alive() <= self.blocked());
        // loom's threads have no such destructors, and joining them would only add states.
        if let Some(group) = self.group.get().and_then(Weak::upgrade).filter(|_| !cfg!(loom)) {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let left = left.unwrap_or(Duration::MAX).min(LONGEST_DESTRUCTORS);
            blocking(|| process::finish_within(left, move || group.crew.join_exited()));
        }
    }
}

impl Arena<'_> {
    /// Starts a thread that sleeps until its bell is rung.
    pub(super) fn start_thread(self) -> io::Result<Bell> {
        let Group { crew, options, .. } = self.group;
        let group = crew.group.get().and_then(Weak::upgrade).expect("the group is in use");
        let mut roll = lock(&crew.roll);
        let number = roll.started;
        roll.started += 1;

        let stack_size = options.stack_size.unwrap_or_else(process::default_stack_size);
        let name = format!("{}-{number}", options.name);
        let builder = thread::Builder::new().name(name).stack_size(stack_size);
        let mail = Arc::new(Mailbox::new());
        let (own_mail, index) = (mail.clone(), self.index);
        let live = move || {
            group.arena(index).live(number, &Bell { mail: own_mail, thread: thread::current() })
        };
        let handle = builder.spawn(live)?;
        let thread = handle.thread().clone();
        roll.alive.insert(thread.id(), handle);
        Ok(Bell { mail, thread })
    }

    /// A thread to attend a slot that is about to be lent.
    pub(super) fn find_attendant(self) -> Bell {
        let spare = lock(&self.lending.spares).pop();
        spare.map_or_else(|| self.start_thread(), Ok).unwrap_or_else(|error| {
            let device = self.plan.device.as_ref().and_then(|device| {
                (0..=u8::MAX)
                    .map(|number| Domain::Cuda(Some(number)))
                    .find(|it| device.accepts(*it))
            });
            let on = device.map(|domain| format!(" on {domain}")).unwrap_or_default();
            fatal(format_args!(
                "the {} \"{}\" cannot start a thread to stand in for a blocked task{on}: \
                 {error}; lower max_blocked_waits or stack_size",
                self.group.options.kind, self.group.options.name
            ))
        })
    }

    fn live(self, number: usize, bell: &Bell) {
        let Group { crew, options, route, .. } = self.group;
        self.plan.on_entry.iter().for_each(|enter| enter());
        // The last route is the quickest to find.
        keep_during(&[self.group.entrances(), &[*route]].concat(), &|| {
            call(options.on_thread_start.as_ref(), number);
            let work = || Seat::take(self, true, |seat| self.work(seat, bell));
            match &self.plan.device {
                Some(device) => device.enter(Box::new(work)),
                None => work(),
            }
            call(options.on_thread_exit.as_ref(), number);
        });
        if self.group.is_closed() {
            self.group.let_go_if_no_task_is_left();
        } else {
            // Or the stacks of spares would pile up.
            crew.join_exited();
        }
        crew.count_out();
    }

    fn work(self, seat: &Seat, bell: &Bell) {
        let (mut spin, mut attends) = (Spin::new(), true);
        loop {
            let asleep_since = Instant::now();
            let Some(permit) = self.await_permit(bell, attends) else { return };
            spin.slept(asleep_since.elapsed());
            self.seat(seat, permit);
            attends = self.serve(seat, bell, &mut spin);
        }
    }

    /// Returns `None` if the thread is to exit.
    fn await_permit(self, bell: &Bell, attends: bool) -> Option<Box<Permit>> {
        let mut spare_until = (!attends).then(|| {
            lock(&self.lending.spares).push(bell.clone());
            Instant::now() + SPARE_LIFETIME
        });
        loop {
            if self.control.get().is_closed() && bell.mail.seal() {
                return None;
            } else if let permit @ Some(_) = bell.mail.take() {
                return permit;
            }
            match spare_until.map(|until| until.saturating_duration_since(Instant::now())) {
                None => thread::park(),
                Some(Duration::ZERO) => {
                    let mut spares = lock(&self.lending.spares);
                    if spares.extract_if(.., |spare| spare.is(bell)).next().is_some() {
                        return None;
                    }
                    spare_until = None;
                }
                Some(left) => park_timeout(left),
            }
        }
    }
}

fn keep_during(routes: &[Route], f: &dyn Fn()) {
    match routes {
        [] => f(),
        [first, rest @ ..] => first.keep_during(|| keep_during(rest, f)),
    }
}

/// The panic hook prints a panic in `hook`, and the thread goes on.
fn call(hook: Option<&ThreadHook>, number: usize) {
    hook.into_iter().for_each(|hook| ignore_panic(|| hook(number)));
}
