//! The threads that work on one outermost join: how they find each other's jobs, and wait for them.
//!
//! While a job is on offer, a *helper* is queued: a task that steals one job and runs it. Whoever offers a job writes,
//! fences, and looks whether one is queued, and a helper that starts does the reverse, so one of them sees the other.

use super::forks::{Forks, Root, Shared};
use super::job::Header;
use crate::raw::{Link, contain, context, wait};
use crate::sys::sync::unmodelled::AtomicUsize as Hint;
use crate::sys::sync::{AcqRel, AtomicUsize, Padded, Relaxed, fence_after_update};
use crate::sys::{Error, Route, Site, lock::Lock, thread_id::ThreadId};
use crate::task::body::{Body, Failure};
use crate::task::heap;
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::pin::Pin;
use core::ptr;
use core::task::{Context, Poll, Waker};
use core::time::Duration;
use std::time::Instant;

/// How long a waiter with nothing to steal looks on before it offers its core to other threads, and before it blocks.
const BUSY_SPIN: Duration = Duration::from_micros(4);
const LONGEST_SPIN: Duration = Duration::from_micros(100);

/// A join that ends sooner than this is only slowed down by help.
const YOUNGEST_HELPED: Duration = Duration::from_nanos(1500);
/// How many such joins a helper lets pass, before it steals regardless.
const MOST_PASSED: usize = 32;

const LARGEST_SMALL_TEAM: usize = 8;
const MOST_SHARDS: usize = 64;

pub(super) struct Team {
    route: Route,
    /// As in `Backend::parallelism`.
    pub(super) parallelism: usize,
    /// One from a call until that helper starts. If the scheduler drops it instead, none is called again.
    is_helper_queued: AtomicUsize,
    /// How often the outermost thread has offered a job with none before it, and that count when a helper last went
    /// on. These only steer, so they are Relaxed.
    fresh_starts: Hint,
    helped_start: Hint,
    /// A small team has one.
    shards: Box<[Padded<Shard>]>,
}

/// The members of some threads.
struct Shard {
    members: Lock<Members>,
    /// How many forks it lists. The fences around an offer order it, so Relaxed.
    listed: AtomicUsize,
}

#[derive(Default)]
struct Members {
    /// Those that have offered a job, oldest first.
    forks: Vec<*const Shared<'static>>,
    /// The owners that are blocked, by their jobs' addresses.
    sleepers: Vec<(usize, Waker)>,
}

// SAFETY: the shared side of a thread's forks is made for other threads, and is used only as `steal` says.
unsafe impl Send for Members {}

/// A job, and where it was. Its owner keeps both until it is finished.
struct Stolen(*const Shared<'static>, *const Header);

impl Team {
    /// A thread keeps its last team, so that a join allocates nothing and finds the last one's helper still queued.
    pub(super) fn with<R>(link: Link<'_>, f: impl FnOnce(&Arc<Self>) -> R) -> R {
        crate::sys::sync::local! {
            static SPARE: core::cell::Cell<Option<Arc<Team>>> = core::cell::Cell::new(None);
        }
        let (route, spare) = (link.route(), SPARE.try_with(|spare| spare.take()).ok().flatten());
        let team = spare.filter(|team| team.route == route).unwrap_or_else(|| {
            let parallelism = link.with_backend(|backend| backend.map_or(0, |it| it.parallelism()));
            let count =
                if parallelism > LARGEST_SMALL_TEAM { parallelism.min(MOST_SHARDS) } else { 1 };
            let shard = |_| {
                Padded(Shard {
                    members: Lock::new(Members::default()),
                    listed: AtomicUsize::new(0),
                })
            };
            let shards = (0..count).map(shard).collect();
            let (is_helper_queued, fresh_starts, helped_start) = Default::default();
            Arc::new(Self {
                route,
                parallelism,
                is_helper_queued,
                fresh_starts,
                helped_start,
                shards,
            })
        });
        let result = f(&team);
        let _ = SPARE.try_with(|spare| spare.set(Some(team)));
        result
    }

    fn own_shard(&self) -> usize {
        if self.shards.len() == 1 { 0 } else { ThreadId::current().number() % self.shards.len() }
    }

    fn random_shard(&self) -> usize {
        std::thread_local!(static DRAWS: core::cell::Cell<usize> = const { core::cell::Cell::new(0) });
        self.hashed_shard(DRAWS.replace(DRAWS.get().wrapping_add(MOST_SHARDS)) + self.own_shard())
    }

    fn hashed_shard(&self, number: usize) -> usize {
        let hash = (number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((hash ^ hash >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) as usize % self.shards.len()
    }

    fn edit_own_forks(&self, edit: impl FnOnce(&mut Vec<*const Shared<'static>>)) {
        let Shard { members, listed } = &*self.shards[self.own_shard()];
        members
            .with(|members| (edit(&mut members.forks), listed.store(members.forks.len(), Relaxed)));
    }

    /// # Safety
    /// It stays until this thread calls `unlist`.
    pub(super) unsafe fn list(&self, forks: &Shared) {
        self.edit_own_forks(|all| all.push(ptr::from_ref(forks).cast()));
    }

    pub(super) fn unlist(&self, forks: &Shared) {
        self.edit_own_forks(|all| all.retain(|&other| !ptr::addr_eq(other, forks)));
    }

    fn sleepers_of(&self, job: *const Header) -> &Lock<Members> {
        &self.shards[self.hashed_shard(job.addr())].members
    }

    #[inline]
    pub(super) fn has_queued_helper(&self) -> bool {
        self.is_helper_queued.load(Relaxed) != 0
    }

    #[inline]
    pub(super) fn count_fresh_start(&self) {
        self.fresh_starts.store(self.fresh_starts.load(Relaxed).wrapping_add(1), Relaxed);
    }

    fn let_short_joins_pass(&self) {
        for _ in 0..MOST_PASSED {
            let start = self.fresh_starts.load(Relaxed);
            if self.helped_start.load(Relaxed) == start {
                return;
            }
            self.helped_start.store(start, Relaxed);
            let since = Instant::now();
            while since.elapsed() < YOUNGEST_HELPED {
                core::hint::spin_loop();
            }
        }
    }

    /// Takes a job, starting with any shard: robbing a neighbour would only halve small jobs again. Also returns whether others may be on offer.
    fn steal(&self) -> Option<(Stolen, bool)> {
        let (before, after) = self.shards.split_at(self.random_shard());
        let (stolen, any_others) =
            after.iter().chain(before).find_map(|shard| shard.steal(None))?;
        Some((stolen, any_others || self.shards.len() > 1))
    }

    fn run(&self, Stolen(victim, job): Stolen) {
        // SAFETY: we have stolen the job, and use neither it nor its owner's forks once it is finished.
        let is_awaited = unsafe {
            if self.shards.len() > 1 {
                (*job).name_thief(self.own_shard());
            }
            let (root, origin) = ((*victim).root, Some((&*victim, job)));
            root.context.run(|| Forks::run(root, origin, |_| Header::run(job)));
            Header::finish(job)
        };
        if is_awaited {
            self.take_waker(job).into_iter().for_each(Waker::wake);
        }
    }

    fn take_waker(&self, job: *const Header) -> Option<Waker> {
        self.sleepers_of(job)
            .with(|it| Some(it.sleepers.extract_if(.., |it| it.0 == job.addr()).next()?.1))
    }

    /// Runs only jobs that descend from `job`, so that nothing can bury the wait.
    ///
    /// # Safety
    /// The job is the caller's, and has been stolen.
    pub(super) unsafe fn wait_for(&self, job: *const Header) {
        // SAFETY: passed on from the caller.
        let (header, mut idle_since) = (unsafe { &*job }, None);
        while !header.is_done() {
            // What its thief has forked is the largest that descends from it.
            if let Some((stolen, _)) = self.shards[header.thief()].steal(Some(job)) {
                self.run(stolen);
                idle_since = None;
                continue;
            }
            match idle_since.get_or_insert_with(Instant::now).elapsed() {
                idle if idle > LONGEST_SPIN || cfg!(loom) => self.block_on(header),
                idle if idle > BUSY_SPIN => std::thread::yield_now(),
                // Each look takes cache lines from the thief.
                _ => {
                    (0..16).take_while(|_| !header.is_done()).for_each(|_| core::hint::spin_loop())
                }
            }
        }
    }

    /// Lends the thread's slot, so that a helper can take what the job offers from now on.
    fn block_on(&self, job: &Header) {
        let _refusal = wait::wait_until(None, |waker| {
            self.take_waker(job);
            self.sleepers_of(job)
                .with(|it| it.sleepers.push((ptr::from_ref(job).addr(), waker.clone())));
            !job.ask_for_wake()
        });
        self.take_waker(job);
    }
}

impl Shard {
    /// Takes its oldest job that descends from `ancestor`, or from any. Also returns whether others are on offer here.
    fn steal(&self, ancestor: Option<*const Header>) -> Option<(Stolen, bool)> {
        (self.listed.load(Relaxed) > 0).then_some(())?;
        let descends = |forks: &Shared| {
            let mut origins = core::iter::successors(forks.stolen_from, |it| it.0.stolen_from);
            ancestor.is_none_or(|ancestor| origins.any(|(_, job)| job == ancestor))
        };
        self.members.with(|members| {
            // SAFETY: they stay while they are listed.
            let all = members.forks.iter().map(|&forks| unsafe { &*forks });
            let mut offering = all.filter(|forks| forks.has_offers());
            // SAFETY: the lock keeps other thieves out.
            let steal = |forks: &Shared<'static>| Some(Stolen(forks, unsafe { forks.steal() }?));
            let stolen = offering.clone().filter(|forks| descends(forks)).find_map(steal)?;
            Some((stolen, offering.next().is_some()))
        })
    }
}

impl Root<'_> {
    /// The caller has offered a job or seen one, and then fenced.
    pub(super) fn call_helper(&self) {
        if !self.team.has_queued_helper() && self.team.is_helper_queued.swap(1, AcqRel) == 0 {
            let link = Link::from(self.team.route)
                .with(|it| (it.priority, it.is_hidden) = (self.priority, true));
            let start = || drop(heap::start(link, (), Helper(self.team.clone())));
            // A half is not cancelled, and a helper may outlast this join.
            context::without_token(|| contain(start));
        }
    }
}

struct Helper(Arc<Team>);

impl Body for Helper {
    type Buffers = ();
    type Output = ();

    /// The owners run their jobs themselves.
    fn cancelled(&self, error: Error) -> Error {
        error.seen()
    }

    unsafe fn poll(
        self: Pin<&mut Self>,
        _: &(),
        _: Site,
        _: &mut Context<'_>,
    ) -> Poll<Result<(), Failure>> {
        let team = &self.0;
        if !cfg!(loom) && team.shards.iter().any(|it| it.listed.load(Relaxed) > 0) {
            team.let_short_joins_pass();
        }
        team.is_helper_queued.swap(0, AcqRel);
        fence_after_update();
        if let Some((stolen, any_others)) = team.steal() {
            // SAFETY: the job is not finished.
            any_others.then(|| unsafe { &*stolen.0 }.root.call_helper());
            team.run(stolen);
        }
        Poll::Ready(Ok(()))
    }
}
