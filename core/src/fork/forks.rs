//! The unfinished forks of one outermost join, or of one stolen half: a list of jobs through one thread's stack.
//!
//! ```text
//! oldest ─▶ stolen … stolen │ offered … offered │ private … private ◀─ newest
//! ```
//!
//! A private job costs no atomic update. The offered ones are shared out by one count: whoever lowers it has one,
//! the owner the newest and a thief the oldest.

use super::job::{Header, Job};
use super::team::Team;
use crate::raw::context::{self, BeforeWait};
use crate::raw::{ItemContext, Link, Priority, batch, observe, wait};
use crate::sys::sync::{AcqRel, AtomicUsize, Guarded, Relaxed, fence_after_update};
use crate::sys::{Route, lock::Lock, unwind};
use alloc::sync::Arc;
use core::cell::Cell;
use core::ptr;

/// A fork that finds fewer jobs on offer than this offers all.
const KEPT_ON_OFFER: usize = if cfg!(loom) { 1 } else { 8 };

/// What the halves of one outermost join have in common.
pub(super) struct Root<'a> {
    pub(super) team: &'a Arc<Team>,
    pub(super) context: &'a ItemContext<'a>,
    pub(super) priority: Priority,
}

pub(super) struct Forks<'a> {
    pub(super) shared: Shared<'a>,
    newest: Cell<*const Header>,
    /// The newest that is not private.
    newest_shared: Cell<*const Header>,
    is_listed: Cell<bool>,
    /// Zero where no other slot could take one.
    kept_on_offer: usize,
}

/// The side that thieves use.
pub(super) struct Shared<'a> {
    pub(super) root: &'a Root<'a>,
    /// Where its first job came from, and that job. Both outlive it.
    pub(super) stolen_from: Option<(&'a Shared<'a>, *const Header)>,
    /// Its updates pair with each other, and so hand over the jobs and these two fields.
    offered: AtomicUsize,
    oldest: Guarded<*const Header>,
    newest_stolen: Guarded<*const Header>,
}

/// Runs `a` and `b` as [`Scheduler::join`](crate::Scheduler::join) does. `current` gives the current scheduler.
#[doc(hidden)]
#[inline(always)]
pub fn join_on<A: Send, B: Send>(
    current: fn() -> Route,
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    #[cold]
    #[inline(never)]
    fn outermost<A: Send, B: Send>(
        current: fn() -> Route,
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        super::join(current().into(), a, b)
    }
    // SAFETY: it is used only in this call.
    match unsafe { Forks::innermost() } {
        Some(forks) if context::has_no_notes() => forks.join(a, b),
        _ => outermost(current, a, b),
    }
}

/// Calls `f` in a slot of that scheduler, with forks whose thieves are its workers.
pub(super) fn enter<R: Send>(link: Link<'_>, f: impl FnOnce(&Forks) -> R + Send) -> R {
    let is_alike = |forks: &&Forks| {
        let Root { context, priority, .. } = forks.shared.root;
        context.route == link.route()
            && context::current() == Some(context.route)
            && [*priority, Priority::Normal].contains(&link.attributes.priority)
    };
    // SAFETY: it is used only in this call.
    if let Some(forks) = unsafe { Forks::innermost() }.filter(is_alike) {
        return f(forks);
    }
    let (route, given) = (link.route(), link.attributes.priority);
    let priority = if given == Priority::Normal { context::task_priority() } else { given };
    let run = |f| {
        Team::with(link, |team| {
            ItemContext::with_current(route, |context| {
                Forks::run(&Root { team, context, priority }, None, f)
            })
        })
    };
    if context::is_in_slot_of(route) && !wait::is_blocking() && !observe::is_observed(route) {
        return run(f);
    }
    let state = Lock::new((Some(f), None));
    let item = |_| state.with(|(f, output)| *output = f.take().map(run));
    link.with_backend(|backend| batch::run_on(backend, route, 1, item));
    state.into_inner().1.expect("a scheduler must run each item of a batch once")
}

impl<'a> Forks<'a> {
    /// Those that the caller runs in, with nothing between.
    ///
    /// # Safety
    /// The result is not used after the caller has returned.
    #[inline(always)]
    unsafe fn innermost() -> Option<&'a Self> {
        // SAFETY: only `run` enters such a frame, which outlasts the caller.
        context::innermost_forks().map(|forks| unsafe { &*forks.cast::<Self>() })
    }

    /// Calls `f` with the forks that the caller runs in. A half is always in some.
    #[inline(always)]
    pub(super) fn with_own<R>(f: impl FnOnce(&Forks) -> R) -> R {
        // SAFETY: it is used only in this call.
        f(unsafe { Forks::innermost() }.expect("it is called from a half"))
    }

    pub(super) fn run<R>(
        root: &'a Root<'a>,
        stolen_from: Option<(&'a Shared<'a>, *const Header)>,
        f: impl FnOnce(&Forks) -> R,
    ) -> R {
        let [oldest, newest_stolen] = [ptr::null(); 2].map(Guarded::new);
        let shared =
            Shared { root, stolen_from, offered: AtomicUsize::new(0), oldest, newest_stolen };
        let [newest, newest_shared] = [ptr::null(); 2].map(Cell::new);
        let kept_on_offer = if root.team.parallelism > 1 { KEPT_ON_OFFER } else { 0 };
        let forks =
            Self { shared, newest, newest_shared, is_listed: Cell::new(false), kept_on_offer };
        let _unlist = Unlist(&forks);
        context::in_forks(&forks, || f(&forks))
    }

    #[inline(always)]
    pub(super) fn join<A, B: Send>(
        &self,
        a: impl FnOnce() -> A,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        let a = || {
            if self.offered() < self.kept_on_offer {
                self.offer();
            }
            a()
        };
        self.join_privately(a, b)
    }

    /// Leaves it to `a` to offer `b`.
    #[inline(always)]
    pub(super) fn join_privately<A, B: Send>(
        &self,
        a: impl FnOnce() -> A,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        let older = self.newest.get();
        let job = Job::new(older, b);
        self.newest.set(job.header());
        // Nothing unwinds until the job is ours again, or done.
        let a = unwind::catch(a);
        self.newest.set(older);
        if self.newest_shared.get() != job.header() || self.take_back() {
            // SAFETY: no thief can reach it.
            let b = unsafe { job.take_body() };
            return (a.unwrap_or_else(|panic| panic.resume()), b());
        }
        // SAFETY: `take_back` has waited for it.
        match (a, unsafe { job.take_outcome() }) {
            (Ok(a), Ok(b)) => (a, b),
            (Err(first), Err(second)) => {
                second.discard();
                first.resume()
            }
            (Err(panic), _) | (_, Err(panic)) => panic.resume(),
        }
    }

    /// A hint.
    #[inline(always)]
    pub(super) fn offered(&self) -> usize {
        self.shared.offered.load(Relaxed)
    }

    /// Whether it should offer more: nothing is left on offer, and it is new or a helper has come in vain.
    #[inline(always)]
    pub(super) fn is_in_demand(&self) -> bool {
        self.offered() == 0 && !(self.is_listed.get() && self.shared.root.team.has_queued_helper())
    }

    /// Offers every private job, and calls for help.
    #[cold]
    #[inline(never)]
    pub(super) fn offer(&self) {
        if self.share_private_jobs() {
            self.shared.root.call_helper();
        }
    }

    /// Returns whether there were any.
    fn share_private_jobs(&self) -> bool {
        let (mut job, mut count) = (self.newest.get(), 0);
        let last_shared = self.newest_shared.replace(job);
        while job != last_shared {
            // SAFETY: a job outlives its place in the list. A thief follows a link only to a job that is counted.
            unsafe {
                self.shared.link_after((*job).older).replace(job);
                (job, count) = ((*job).older, count + 1);
            }
        }
        if count > 0 {
            if !self.is_listed.replace(true) {
                // SAFETY: `run` takes it off the list.
                unsafe { self.shared.root.team.list(&self.shared) };
            }
            if self.shared.stolen_from.is_none() && last_shared.is_null() {
                self.shared.root.team.count_fresh_start();
            }
            self.shared.offered.fetch_add(count, AcqRel);
            fence_after_update();
        }
        count > 0
    }

    /// For the newest job, which is not private. If a thief has it, waits until it is done and returns false.
    /// It aborts rather than unwinds.
    #[cold]
    #[inline(never)]
    extern "C" fn take_back(&self) -> bool {
        let job = self.newest_shared.replace(self.newest.get());
        let is_ours = self.shared.claim();
        if !is_ours {
            // SAFETY: the job is on our stack. Once it is done, no thief has a claim here.
            unsafe {
                self.shared.root.team.wait_for(job);
                self.shared.newest_stolen.replace(self.newest.get());
            }
        }
        is_ours
    }
}

impl BeforeWait for Forks<'_> {
    /// The thread's slot is about to be free, even if it is the only one.
    fn before_wait(&self) {
        if self.shared.root.team.parallelism > 0 {
            self.offer();
        }
    }
}

/// Thieves use the forks until then, so they cannot have a destructor of their own, which would borrow them mutably.
struct Unlist<'a>(&'a Forks<'a>);

impl Drop for Unlist<'_> {
    fn drop(&mut self) {
        if self.0.is_listed.get() {
            self.0.shared.root.team.unlist(&self.0.shared);
        }
    }
}

impl Shared<'_> {
    pub(super) fn has_offers(&self) -> bool {
        self.offered.load(Relaxed) > 0
    }

    fn claim(&self) -> bool {
        self.offered.fetch_update(AcqRel, Relaxed, |count| count.checked_sub(1)).is_ok()
    }

    /// # Safety
    /// `job` is null or in the list.
    unsafe fn link_after(&self, job: *const Header) -> &Guarded<*const Header> {
        // SAFETY: passed on from the caller.
        unsafe { job.as_ref() }.map_or(&self.oldest, |job| &job.newer)
    }

    /// Takes the oldest job on offer.
    ///
    /// # Safety
    /// There is one thief at a time.
    pub(super) unsafe fn steal(&self) -> Option<*const Header> {
        // SAFETY: the claim keeps the owner from going back past that job, so those before it stay too.
        self.claim().then(|| unsafe {
            let job = self.link_after(self.newest_stolen.get()).get();
            self.newest_stolen.replace(job);
            job
        })
    }
}
