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
use crate::Route;
use crate::backend::Domain;
use crate::sync::thread::{self, Thread, ThreadId};
use crate::sync::{
    AtomicUsize, Mutex, SeqCst, fatal, fence, fence_after_update, lock, park_timeout,
};
use std::collections::HashMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};
use std::{io, mem};

const SPARE_LIFETIME: Duration = Duration::from_secs(1);

pub(super) struct Crew {
    pub(super) group: OnceLock<Weak<Group>>,
    blocked: AtomicUsize,
    roll: Mutex<Roll>,
    /// Those who wait for the threads to exit.
    pub(super) watchers: Watchers,
}

#[derive(Default)]
struct Roll {
    started: usize,
    /// Includes threads that have yet to enter themselves in `threads`.
    alive: usize,
    threads: HashMap<ThreadId, Thread>,
}

impl Crew {
    pub(super) fn new() -> Self {
        Self {
            group: OnceLock::new(),
            blocked: AtomicUsize::new(0),
            roll: Mutex::default(),
            watchers: Watchers::new(),
        }
    }

    pub(super) fn alive(&self) -> usize {
        lock(&self.roll).alive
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
        lock(&self.roll).threads.contains_key(&thread::current().id())
    }

    /// Makes every sleeping thread see that the pool has shut down.
    pub(super) fn rouse_all(&self) {
        lock(&self.roll).threads.values().for_each(Thread::unpark);
    }

    fn count_out(&self) {
        lock(&self.roll).alive -= 1;
        fence(SeqCst);
        self.watchers.wake();
    }
}

impl Arena<'_> {
    /// Starts a thread that sleeps until its bell is rung.
    pub(super) fn start_thread(self) -> io::Result<Bell> {
        let Group { crew, options, .. } = self.group;
        let group = crew.group.get().and_then(Weak::upgrade).expect("the group is in use");
        let mut roll = lock(&crew.roll);
        let number = roll.started;
        (roll.started, roll.alive) = (number + 1, roll.alive + 1);
        drop(roll);

        let mut builder = thread::Builder::new().name(format!("{}-{number}", options.name));
        if let Some(bytes) = options.stack_size {
            builder = builder.stack_size(bytes);
        }
        let mail = Arc::new(Mailbox::new());
        let (own_mail, index) = (mail.clone(), self.index);
        let live = move || {
            group.arena(index).live(number, &Bell { mail: own_mail, thread: thread::current() })
        };
        let handle = builder.spawn(live).inspect_err(|_| crew.count_out())?;
        Ok(Bell { mail, thread: handle.thread().clone() })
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
        lock(&crew.roll).threads.insert(bell.thread.id(), bell.thread.clone());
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
        lock(&crew.roll).threads.remove(&bell.thread.id());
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
    if let Some(hook) = hook {
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| hook(number)));
        // A payload's destructor may panic too.
        mem::forget(panic::catch_unwind(AssertUnwindSafe(|| drop(outcome))));
    }
}
