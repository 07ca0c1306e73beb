//! The backend behind each of a group's routes.
#![forbid(unsafe_code)]

use super::context::WorkerContext;
use super::flags::PINNING;
use super::group::Group;
use crate::backend::{
    Backend, Backlog, Batch, Blocking, Budget, Domain, Help, InFlight, Port, Runnable, TaskRef,
    Wait,
};
use crate::sync::lock;
use crate::{Error, FailureHook, Priority, Route, Scheduler};
use std::sync::Arc;
use std::task::Waker;

pub(crate) struct Entrance {
    pub(super) group: Arc<Group>,
    pub(super) placement: Placement,
}

/// Where a route's tasks go.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Placement {
    /// To their device's arena, or to the host's in turn.
    Anywhere,
    Preferring(usize),
    /// To the arena of a value's home. Their children may follow another.
    Home(usize),
    /// To that slot of that arena.
    Pinned(usize, usize),
}

impl Entrance {
    pub(super) fn open(group: &Arc<Group>, placement: Placement) -> Port<Self> {
        Port::new(|_| Self { group: group.clone(), placement }).part_of(group.route)
    }

    fn arena(&self) -> Option<usize> {
        match self.placement {
            Placement::Anywhere => None,
            Placement::Preferring(arena) | Placement::Home(arena) | Placement::Pinned(arena, _) => {
                Some(arena)
            }
        }
    }

    /// Out of line, to keep the plain pool's path short.
    #[inline(never)]
    fn queue_by_placement(&self, task: Runnable) {
        match (self.placement, task.domain()) {
            (Placement::Pinned(arena, slot), _) => self.group.arena(arena).push_pinned(slot, task),
            (_, Domain::Host) => self.group.dispatch(self.arena(), task),
            // There is none only if a reroute raced with the task's change of device.
            (_, domain) => {
                _ = self.group.device_arena(domain).map(|it| self.group.dispatch(Some(it), task))
            }
        }
    }
}

impl Backend for Entrance {
    fn queue(&self, task: Runnable) {
        match (self.placement, self.group.arenas().len()) {
            (Placement::Anywhere, 1) => self.group.dispatch(Some(0), task),
            _ => self.queue_by_placement(task),
        }
    }

    fn backlog(&self, priority: Priority) -> Option<&Backlog> {
        (self.placement == Placement::Anywhere).then(|| self.group.backlog(priority))?
    }

    fn backlogged(&self, priority: Priority) {
        let arena = self.group.arena(0);
        arena.queues.offer_backlog(priority.into());
        arena.announce_unless_watched();
    }

    fn flush_backlogs(&self) {
        self.group.flush_backlogs();
    }

    fn keeps_own_count(&self) -> bool {
        true
    }

    fn run_all(&self, _: InFlight) {
        // The core has checked only for tasks that are on the very same route.
        assert!(
            WorkerContext::find(&self.group, |context| context.is_none()),
            "run_all() was called from one of its scheduler's own tasks or batch items, so it \
             would wait for itself; wait for a value or a handle instead"
        );
        self.group.drain(None);
    }

    fn accepts(&self, domain: Domain) -> bool {
        self.group.origin.check();
        domain == Domain::Host
            || self.arena().is_none() && self.group.device_arena(domain).is_some()
    }

    fn route_to_node(&self, node: usize) -> Option<Route> {
        let routes = self.group.arena_routes().get(self.group.host_arenas..)?;
        let follows_homes = matches!(self.placement, Placement::Anywhere | Placement::Home(_));
        routes.get(self.group.arena_of(node).filter(|_| follows_homes)?).copied()
    }

    fn route_to_slot(&self, index: usize) -> Option<Route> {
        let group = &self.group;
        group.origin.check();
        let host = group.arenas().take(group.host_arenas);
        let mut slots = host.flat_map(|it| {
            (0..it.plan.participants).map(move |slot| Placement::Pinned(it.index, slot))
        });
        let placement = slots.nth(index)?;
        group.use_all_levels();
        group
            .arenas()
            .filter(|it| !it.flags.has(PINNING))
            .for_each(|it| it.flags.set(PINNING, true));
        let mut ports = lock(&group.slot_ports);
        Some(ports.as_mut()?.entry(index).or_insert_with(|| Self::open(group, placement)).route())
    }

    fn parallelism(&self) -> usize {
        let slots = |arena: usize| self.group.arena(arena).plan.participants;
        match self.placement {
            Placement::Anywhere => (0..self.group.host_arenas).map(slots).sum(),
            Placement::Preferring(arena) | Placement::Home(arena) => slots(arena),
            Placement::Pinned(..) => 1,
        }
    }

    fn slot_names(&self) -> Vec<String> {
        let places = self.group.arenas().flat_map(|arena| {
            let place = match (&arena.plan.device, arena.plan.device_number(), arena.plan.node) {
                (_, Some(number), _) => format!(", device {number}"),
                (Some(_), ..) => ", device".into(),
                (.., node) => node.map(|node| format!(", node {node}")).unwrap_or_default(),
            };
            vec![place; arena.plan.participants]
        });
        places.enumerate().map(|(slot, place)| format!("worker {slot}{place}")).collect()
    }

    fn admitted(&self, task: &TaskRef) {
        if self.group.is_closed() {
            self.group.remnant.count(1);
            task.cancel_for_shutdown();
        } else {
            self.group.pace_submitter(task);
        }
    }

    fn departed(&self) {
        self.group.count_end_outside_slots();
    }

    fn cancelled(&self) {
        self.departed();
    }

    fn withdrawn(&self, change: isize) {
        self.group.window.withdraw(change);
    }

    fn has_room(&self, waker: &Waker) -> bool {
        self.group.has_room(waker)
    }

    fn budget(&self) -> Option<&Budget> {
        Some(&self.group.budget)
    }

    fn run_batch(&self, batch: &Batch<'_>) {
        self.group.run_batch_in(self.arena(), batch);
    }

    fn wait(&self, wait: Blocking<'_>) -> Result<(), Error> {
        self.group.block(wait)
    }

    fn help(&self, wait: &Wait<'_>) -> Result<Help, Error> {
        Ok(self.group.with_worker(|worker| match worker {
            Some(worker) if wait.is_for_scope() && worker.run_task_of_scope(wait) => Help::Ran,
            _ => (worker.map(|it| it.share_slot_of_busy_wait()), Help::Idle).1,
        }))
    }

    fn idle_mark(&self) -> Option<u64> {
        (self.group.is_at_rest() || !self.group.origin.is_here()).then(|| self.group.progress())
    }

    fn failure_hook(&self) -> Option<FailureHook> {
        self.group.options.failure_hook.clone()
    }
}
