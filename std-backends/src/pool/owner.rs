//! What a scheduler holds: a running group, which it started and will shut down.
#![forbid(unsafe_code)]

use super::arena::{Parts, Plan};
use super::backend::{Entrance, Placement};
use super::group::Group;
use super::options::Options;
use super::{Counters, Shutdown, worker};
use crate::backend::{Port, Watcher};
use crate::sync::lock;
use crate::{Scheduler, diagnostics};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) struct Owner {
    pub(crate) group: Arc<Group>,
    /// Shared only once this is being dropped.
    pub(crate) port: Arc<Port<Entrance>>,
    arena_ports: Vec<Port<Entrance>>,
}

impl Owner {
    /// Makes an arena for each plan, and starts a thread for each participant.
    pub(crate) fn start(options: Options, plans: Vec<Plan>) -> Result<Self, String> {
        let registry = diagnostics::interest::follow_environment()? || options.registry;
        let mut slots = 0;
        let make = |(index, plan): (usize, Plan)| {
            slots += plan.participants;
            Parts::new(index, slots - plan.participants, plan)
        };
        let (arenas, permits): (Vec<_>, Vec<_>) = plans.into_iter().enumerate().map(make).unzip();
        let group = |route| Group::new(route, options, arenas.into());
        let port =
            Port::new(|route| Entrance { group: group(route), placement: Placement::Anywhere });
        let group = port.group.clone();
        if registry {
            diagnostics::interest::keep_registry(&port);
        }
        let host = (0..group.host_arenas).filter(|_| group.host_arenas > 1);
        let placements = host.clone().map(Placement::Preferring).chain(host.map(Placement::Home));
        let arena_ports =
            Vec::from_iter(placements.map(|placement| Entrance::open(&group, placement)));
        group.arena_routes.get_or_init(|| arena_ports.iter().map(Port::route).collect());

        let owner = Self { group, port: Arc::new(port), arena_ports };
        for (arena, permits) in owner.group.arenas().zip(permits) {
            for mut permit in permits {
                permit.parked_worker = Some(worker::start(arena).map_err(|error| {
                    let kind = arena.group.options.kind;
                    format!("{kind} cannot start thread {}: {error}", permit.participant)
                })?);
                arena.free_slot(Box::new(permit), false);
            }
        }
        Ok(owner)
    }

    pub(crate) fn participants(&self) -> usize {
        self.group.participants
    }

    #[cfg(feature = "numa")]
    pub(crate) fn current_arena(&self) -> Option<usize> {
        super::context::WorkerContext::find(&self.group, |context| Some(context?.arena))
    }

    #[cfg_attr(not(feature = "numa"), expect(dead_code, reason = "a pool has one arena"))]
    pub(crate) fn dispatches(&self, arena: usize) -> u64 {
        self.group.arena(arena).dispatches()
    }

    pub(crate) fn counters(&self) -> Counters {
        let group = &self.group;
        let (bytes_alive, peak_bytes) = group.budget.bytes_alive_and_peak();
        Counters {
            bytes_alive,
            peak_bytes,
            tasks: group
                .total(|stats| stats.activations.get().saturating_sub(stats.suspensions.get())),
            activations: group.total(|stats| stats.activations.get()),
            steals: group.total(|stats| stats.steals.get()),
            wakes: group.total(|stats| stats.wakes.get()),
            sleeps: group.total(|stats| stats.sleeps.get()),
            blocked_waits: group.arenas().map(|it| it.lending.loans.load(Relaxed)).sum(),
            over_budget: group.arenas().map(|it| it.lending.over_budget.load(Relaxed)).sum(),
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // In a forked child there is nothing to stop, and a lock may be held for ever.
        if !self.group.origin.is_here() {
            // Dropping the handles of the parent's threads would be undefined.
            return mem::forget(self.group.clone());
        }
        self.group.shut_down(Shutdown::Cancel, None);
        let slots = lock(&self.group.slot_ports).take().unwrap_or_default();
        self.arena_ports.extend(slots.into_values());
        if self.group.options.failure_hook.is_some() {
            Port::close(&self.port);
            self.arena_ports.iter().for_each(Port::close);
            let ports = (self.port.clone(), mem::take(&mut self.arena_ports));
            self.group.keep_until_last_task(Box::new(ports));
        }
        Watcher::dismiss_all();
    }
}

/// The methods of a scheduler that has a field `owner`.
macro_rules! control_methods {
    () => {
        /// How many threads may run tasks or batch items at once.
        pub fn participants(&self) -> usize {
            self.owner.participants()
        }

        /// Holds new activations back until [`resume`](Self::resume) or
        /// [`run_all`](crate::Scheduler::run_all). It does not wait for running ones, and batches
        /// still run.
        pub fn pause(&self) {
            self.owner.group.pause();
        }

        /// Ends a pause.
        pub fn resume(&self) {
            self.owner.group.resume();
        }

        /// Stops the scheduler for good. Tasks admitted or woken afterwards are cancelled, and
        /// batches run on their caller.
        ///
        /// It waits for the scheduler's threads to exit, except those blocked in waits. Called on
        /// one of them, it does not wait.
        ///
        /// # Panics
        /// If one of its own tasks asks for [`Shutdown::Drain`](crate::Shutdown::Drain).
        pub fn shutdown(&self, how: $crate::Shutdown) -> $crate::Leftovers {
            self.owner.group.shut_down(how, None)
        }

        /// Like [`shutdown`](Self::shutdown), but after `timeout` it cancels what is queued and
        /// returns. Dropping the scheduler still waits for the tasks that are running.
        pub fn shutdown_timeout(
            &self,
            how: $crate::Shutdown,
            timeout: std::time::Duration,
        ) -> $crate::Leftovers {
            self.owner.group.shut_down(how, std::time::Instant::now().checked_add(timeout))
        }

        /// What the scheduler has done so far.
        pub fn counters(&self) -> $crate::Counters {
            self.owner.counters()
        }
    };
}
pub(crate) use control_methods;
