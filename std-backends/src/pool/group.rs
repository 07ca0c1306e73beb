//! The backend: a group of arenas, which share pause, `run_all`, the window, waits and shutdown.
//! The pool is a group of one.
#![forbid(unsafe_code)]

use super::activity::Activity;
use super::arena::{Arena, Parts};
use super::batch::Tickets;
use super::crew::Crew;
use super::entrance::{Entrance, Reason};
use super::options::Options;
use super::outside::OutsideCount;
use super::remnant::Remnant;
use super::seat::Seat;
use super::slot::Tally;
use super::window::Window;
use crate::backend::{
    Backend, Batch, Blocking, Domain, Help, InFlight, Port, Runnable, TaskRef, Wait,
};
use crate::process::Origin;
use crate::sync::{Mutex, lock};
use crate::{Error, FailureHook, Route, Scheduler};
use crossbeam_utils::CachePadded;
use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;

pub(crate) struct Group {
    pub(super) route: Route,
    /// If there are several host arenas, a route into each for tasks that prefer it, and then one
    /// into each for tasks that only follow a home there, whose children may follow another.
    pub(super) entrances: OnceLock<Box<[Route]>>,
    /// Into each slot that has been asked for. They keep the group, so its owner takes them away.
    pub(super) slot_entrances: Mutex<Option<HashMap<usize, Port<Entrance>>>>,
    pub(super) options: Options,
    pub(super) origin: Origin,
    arenas: Box<[Parts]>,
    pub(super) host_arenas: usize,
    pub(super) participants: usize,
    pub(super) activity: CachePadded<Activity>,
    pub(super) window: Window,
    pub(super) tickets: Option<CachePadded<Tickets>>,
    pub(super) crew: CachePadded<Crew>,
    turns_outside: CachePadded<OutsideCount>,
    pausing: Mutex<()>,
    pub(super) remnant: Remnant,
    /// Activations that shutdown has cancelled. Only a statistic, so Relaxed.
    pub(super) cancelled: AtomicUsize,
}

impl Group {
    pub(super) fn new(route: Route, options: Options, arenas: Box<[Parts]>) -> Self {
        let participants = arenas.iter().map(|arena| arena.slots.len()).sum();
        Self {
            route,
            entrances: OnceLock::new(),
            slot_entrances: Mutex::new(Some(HashMap::new())),
            origin: Origin::here(),
            activity: Activity::new().into(),
            window: Window::new(options.window, participants),
            tickets: options.max_batch_items.map(|cap| Tickets::new(cap).into()),
            crew: Crew::new().into(),
            turns_outside: OutsideCount::new().into(),
            pausing: Mutex::new(()),
            remnant: Remnant::default(),
            cancelled: AtomicUsize::new(0),
            participants,
            host_arenas: arenas.iter().filter(|arena| arena.plan.device.is_none()).count(),
            options,
            arenas,
        }
    }

    #[inline(always)]
    pub(super) fn arena(&self, index: usize) -> Arena<'_> {
        Arena::new(self, &self.arenas[index])
    }

    pub(super) fn arenas(&self) -> impl ExactSizeIterator<Item = Arena<'_>> {
        self.arenas.iter().map(|parts| Arena::new(self, parts))
    }

    pub(super) fn entrances(&self) -> &[Route] {
        self.entrances.get().map_or(&[], |routes| routes)
    }

    fn arena_of(&self, node: usize) -> Option<usize> {
        self.arenas.iter().position(|arena| arena.plan.node == Some(node))
    }

    #[cfg(feature = "numa")]
    pub(crate) fn route_preferring(&self, node: usize) -> Option<Route> {
        self.entrances().get(self.arena_of(node)?).copied()
    }

    /// The arena that `route` leads into, if it is one of `entrances`.
    pub(super) fn entered_by(&self, route: Option<Route>) -> Option<usize> {
        Some(self.entrances().iter().position(|&it| Some(it) == route)? % self.host_arenas)
    }

    /// The host arena whose turn it is. Each thread of the group counts its own turns.
    #[inline(always)]
    pub(super) fn next_arena(&self, seat: Option<&Seat>) -> Arena<'_> {
        if self.host_arenas == 1 {
            return self.arena(0);
        }
        let turn = seat.map_or_else(|| self.turns_outside.bump().wrapping_sub(1), Seat::next_turn);
        self.arena(turn % self.host_arenas)
    }

    /// Queues a task in that arena, or else in the one whose turn it is.
    #[inline(always)]
    pub(super) fn dispatch(&self, arena: Option<usize>, task: Runnable) {
        Seat::find(
            self,
            #[inline(always)]
            |seat| {
                let arena = arena.map_or_else(|| self.next_arena(seat), |index| self.arena(index));
                arena.push(seat, task);
            },
        );
    }

    /// Out of line, to keep the plain pool's path short.
    #[inline(never)]
    fn queue_by_domain(&self, task: Runnable) {
        match task.domain() {
            Domain::Host => self.dispatch(None, task),
            // There is none only if a reroute raced with the task's change of device.
            domain => {
                if let arena @ Some(_) = self.device_arena(domain) {
                    self.dispatch(arena, task);
                }
            }
        }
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

    pub(super) fn has_queued_tasks(&self) -> bool {
        self.arenas().any(|arena| arena.has_queued_tasks() || arena.has_tied_tasks())
    }

    /// Whether nothing runs, and nothing will unless something outside happens. A task that hops
    /// between arenas meanwhile can be missed.
    pub(super) fn is_at_rest(&self) -> bool {
        self.arenas().all(Arena::is_at_rest)
    }

    /// Shutdown closes the first arena first.
    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        self.arenas[0].control.get().is_closed()
    }

    pub(super) fn progress(&self) -> u64 {
        self.arenas().map(Arena::progress).sum()
    }

    pub(super) fn tallies(&self) -> impl Iterator<Item = &Tally> {
        self.arenas.iter().flat_map(|arena| &arena.slots).map(|slot| &**slot.tally)
    }

    pub(super) fn total(&self, count: impl Fn(&Tally) -> u64) -> u64 {
        self.tallies().map(count).sum()
    }

    pub(crate) fn pause(&self) {
        self.origin.check();
        let _all_or_none = lock(&self.pausing);
        self.arenas().for_each(|arena| arena.control.set_paused(true));
    }

    pub(crate) fn resume(&self) {
        self.origin.check();
        let all_or_none = lock(&self.pausing);
        if self.arenas[0].control.get().is_paused() {
            self.arenas().for_each(|arena| arena.control.set_paused(false));
            drop(all_or_none);
            self.arenas().for_each(|arena| arena.wake_if_work(0));
        }
    }
}

impl Backend for Group {
    fn queue(&self, task: Runnable) {
        if self.arenas.len() == 1 {
            self.dispatch(Some(0), task)
        } else {
            self.queue_by_domain(task)
        }
    }

    fn keeps_own_count(&self) -> bool {
        true
    }

    fn run_all(&self, _: InFlight) {
        // The core has checked only for tasks that are on the very same route.
        assert!(
            Seat::find(self, |seat| seat.is_none()),
            "run_all() was called from one of its scheduler's own tasks or batch items, so it \
             would wait for itself; wait for a value or a handle instead"
        );
        self.resume();
        self.activity.wait(None, || self.has_queued_tasks());
    }

    fn accepts(&self, domain: Domain) -> bool {
        self.origin.check();
        domain == Domain::Host || self.device_arena(domain).is_some()
    }

    fn route_to_node(&self, node: usize) -> Option<Route> {
        self.entrances().get(self.host_arenas + self.arena_of(node)?).copied()
    }

    fn route_to_slot(&self, index: usize) -> Option<Route> {
        self.origin.check();
        let host = self.arenas().take(self.host_arenas);
        let (arena, slot) = host
            .flat_map(|arena| (0..arena.slots.len()).map(move |slot| (arena.index, slot)))
            .nth(index)?;
        self.sort();
        let group = self.crew.group.get()?.upgrade()?;
        let make = || {
            Port::new(|_| Entrance { group, arena, reason: Reason::Tied(slot) }).part_of(self.route)
        };
        Some(lock(&self.slot_entrances).as_mut()?.entry(index).or_insert_with(make).route())
    }

    fn slot_names(&self) -> Vec<String> {
        let place = |arena: &Parts| match (&arena.plan.device, arena.plan.node) {
            (Some(device), _) => {
                let number = (0..=u8::MAX).find(|&it| device.accepts(Domain::Cuda(Some(it))));
                number.map_or(", device".into(), |number| format!(", device {number}"))
            }
            (None, node) => node.map(|node| format!(", node {node}")).unwrap_or_default(),
        };
        let places = self.arenas.iter().flat_map(|arena| vec![place(arena); arena.slots.len()]);
        places.enumerate().map(|(slot, place)| format!("worker {slot}{place}")).collect()
    }

    fn admitted(&self, task: &TaskRef) {
        if self.is_closed() {
            self.remnant.count(1);
            task.cancel_for_shutdown();
        } else {
            self.pace_submitter();
        }
    }

    fn departed(&self) {
        self.window.report(-1);
        self.count_end_outside_slots();
    }

    fn cancelled(&self) {
        self.departed();
    }

    fn run_batch(&self, batch: &Batch<'_>) {
        self.run_batch_in(None, batch);
    }

    fn wait(&self, wait: Blocking<'_>) -> Result<(), Error> {
        self.block(wait)
    }

    fn help(&self, _: &Wait<'_>) -> Result<Help, Error> {
        self.share_slot_of_busy_wait();
        Ok(Help::Idle)
    }

    fn idle_mark(&self) -> Option<u64> {
        (self.is_at_rest() || !self.origin.is_here()).then(|| self.progress())
    }

    fn failure_hook(&self) -> Option<FailureHook> {
        self.options.failure_hook.clone()
    }
}
