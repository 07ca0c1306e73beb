//! A group of arenas, which share pause, `run_all`, the window, the budget, threads and shutdown. The pool is a group of one.
#![forbid(unsafe_code)]

use super::activity::Activity;
use super::arena::{Arena, Parts};
use super::backend::Entrance;
use super::batch::Tickets;
use super::context::WorkerContext;
use super::flags::{AtomicFlags, CLOSED, PAUSED};
use super::options::Options;
use super::outside::OutsideCount;
use super::remnant::Remnant;
use super::rest::Recheck;
use super::slot::Stats;
use super::threads::Threads;
use super::window::Window;
use crate::Route;
use crate::backend::{Budget, Domain, Port, Runnable};
use crate::process::{Origin, trim_heap};
use crate::sync::{Mutex, lock};
use crate::time::RECHECK_PERIOD;
use crossbeam_utils::CachePadded;
use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

pub(crate) struct Group {
    this: Weak<Self>,
    pub(super) route: Route,
    /// If there are several host arenas, a route into each for tasks that prefer it, and then one
    /// into each for tasks that only follow a home there, whose children may follow another.
    pub(super) arena_routes: OnceLock<Box<[Route]>>,
    /// Into each slot that has been asked for. They keep the group, so its owner takes them away.
    pub(super) slot_ports: Mutex<Option<HashMap<usize, Port<Entrance>>>>,
    /// Shutdown closes this before the arenas.
    pub(super) flags: AtomicFlags,
    pub(super) options: Options,
    pub(super) origin: Origin,
    arenas: Box<[Parts]>,
    pub(super) host_arenas: usize,
    pub(super) participants: usize,
    pub(super) activity: CachePadded<Activity>,
    pub(super) window: Window,
    pub(super) budget: Budget,
    pub(super) recheck: Recheck,
    pub(super) tickets: Option<CachePadded<Tickets>>,
    pub(super) threads: Arc<Threads>,
    turns_outside: CachePadded<OutsideCount>,
    pausing: Mutex<()>,
    pub(super) remnant: Remnant,
    /// Activations that shutdown has cancelled. Only a statistic, so Relaxed.
    pub(super) cancelled: AtomicUsize,
}

impl Group {
    pub(super) fn new(route: Route, options: Options, arenas: Box<[Parts]>) -> Arc<Self> {
        let participants = arenas.iter().map(|arena| arena.plan.participants).sum();
        Arc::new_cyclic(|this| {
            let recheck = Recheck::new(this);
            Self {
                this: this.clone(),
                route,
                flags: AtomicFlags::default(),
                arena_routes: OnceLock::new(),
                slot_ports: Mutex::new(Some(HashMap::new())),
                origin: Origin::here(),
                activity: CachePadded::default(),
                window: Window::new(options.window, participants, recheck.waker.clone()),
                budget: Budget::new(
                    route,
                    options.memory_budget,
                    (participants > 1).then_some(trim_heap),
                ),
                recheck,
                tickets: options.max_batch_items.map(|cap| Tickets::new(cap).into()),
                threads: Arc::default(),
                turns_outside: OutsideCount::new().into(),
                pausing: Mutex::new(()),
                remnant: Remnant::default(),
                cancelled: AtomicUsize::new(0),
                participants,
                host_arenas: arenas.iter().filter(|arena| arena.plan.device.is_none()).count(),
                options,
                arenas,
            }
        })
    }

    pub(super) fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("the group is in use")
    }

    #[inline(always)]
    pub(super) fn arena(&self, index: usize) -> Arena<'_> {
        Arena { group: self, parts: &self.arenas[index] }
    }

    pub(super) fn arenas(&self) -> impl ExactSizeIterator<Item = Arena<'_>> {
        self.arenas.iter().map(|parts| Arena { group: self, parts })
    }

    pub(super) fn arena_routes(&self) -> &[Route] {
        self.arena_routes.get().map_or(&[], |routes| routes)
    }

    pub(super) fn arena_of(&self, node: usize) -> Option<usize> {
        self.arenas.iter().position(|arena| arena.plan.node == Some(node))
    }

    #[cfg(feature = "numa")]
    pub(crate) fn route_preferring(&self, node: usize) -> Option<Route> {
        self.arena_routes().get(self.arena_of(node)?).copied()
    }

    /// The arena that `route` leads into, if it is one of `arena_routes`.
    pub(super) fn entered_by(&self, route: Option<Route>) -> Option<usize> {
        Some(self.arena_routes().iter().position(|&it| Some(it) == route)? % self.host_arenas)
    }

    /// The host arena whose turn it is. Each thread of the group counts its own turns.
    #[inline(always)]
    pub(super) fn next_arena(&self, context: Option<&WorkerContext>) -> Arena<'_> {
        if self.host_arenas == 1 {
            return self.arena(0);
        }
        let turn = context
            .map_or_else(|| self.turns_outside.bump().wrapping_sub(1), WorkerContext::next_turn);
        self.arena(turn % self.host_arenas)
    }

    /// Queues a task in that arena, or else in the one whose turn it is.
    #[inline(always)]
    pub(super) fn dispatch(&self, arena: Option<usize>, task: Runnable) {
        WorkerContext::find(
            self,
            #[inline(always)]
            |context| {
                let arena =
                    arena.map_or_else(|| self.next_arena(context), |index| self.arena(index));
                arena.push(context, task);
            },
        );
    }

    #[inline(always)]
    pub(super) fn has_devices(&self) -> bool {
        self.arenas.len() > self.host_arenas
    }

    pub(super) fn device_arena(&self, domain: Domain) -> Option<usize> {
        let accepts =
            |arena: &Parts| arena.plan.device.as_ref().is_some_and(|it| it.accepts(domain));
        self.arenas.iter().position(accepts)
    }

    /// Resumes, and waits until no task is queued, running or held by the budget.
    pub(super) fn drain(&self, deadline: Option<Instant>) {
        self.resume();
        let any_left = || self.budget.holds_tasks() || self.arenas.iter().any(Parts::has_tasks);
        // A task can leave the budget's queue with no activation after it.
        let next_look = || self.options.memory_budget.map(|_| Instant::now() + RECHECK_PERIOD);
        while !self.activity.wait([deadline, next_look()].into_iter().flatten().min(), any_left)
            && deadline.is_none_or(|deadline| Instant::now() < deadline)
        {}
    }

    /// Whether nothing runs, and nothing will unless something outside happens. A task that hops
    /// between arenas meanwhile can be missed.
    pub(super) fn is_at_rest(&self) -> bool {
        self.arenas().all(Arena::is_at_rest)
    }

    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        self.flags.has(CLOSED)
    }

    pub(super) fn is_paused(&self) -> bool {
        self.arenas[0].flags.has(PAUSED)
    }

    pub(super) fn progress(&self) -> u64 {
        self.arenas.iter().map(Parts::progress).sum()
    }

    pub(super) fn stats(&self) -> impl Iterator<Item = &Stats> {
        self.arenas.iter().flat_map(|arena| arena.queues.stats()).map(|stats| &***stats)
    }

    pub(super) fn total(&self, count: impl Fn(&Stats) -> u64) -> u64 {
        self.stats().map(count).sum()
    }

    pub(crate) fn pause(&self) {
        self.origin.check();
        let _all_or_none = lock(&self.pausing);
        self.arenas().for_each(|arena| arena.flags.set(PAUSED, true));
    }

    pub(crate) fn resume(&self) {
        self.origin.check();
        let all_or_none = lock(&self.pausing);
        if self.is_paused() {
            self.arenas().for_each(|arena| arena.flags.set(PAUSED, false));
            drop(all_or_none);
            self.arenas().for_each(|arena| arena.wake_if_work(0));
            self.relieve_budget();
        }
    }
}
