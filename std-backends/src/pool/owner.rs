//! What a scheduler holds: a running group, which it started and will shut down.
#![forbid(unsafe_code)]

use super::arena::{Parts, Plan};
use super::entrance::{Entrance, Reason};
use super::group::Group;
use super::options::Options;
use super::{Counters, Shutdown};
use crate::backend::{Port, Watcher};
use crate::sync::lock;
use crate::{Scheduler, diagnostics};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) struct Owner {
    /// Shared only once this is being dropped.
    pub(crate) group: Arc<Port<Group>>,
    entrances: Vec<Port<Entrance>>,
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
        let group = Port::new(|route| Group::new(route, options, arenas.into()));
        if registry {
            diagnostics::interest::keep_registry(&group);
        }
        let mut entrances = Vec::new();
        for reason in
            [Reason::Preferred, Reason::Home].into_iter().filter(|_| group.host_arenas > 1)
        {
            let entrance = |arena| {
                Port::new(|_| Entrance { group: group.clone(), arena, reason }).part_of(group.route)
            };
            entrances.extend((0..group.host_arenas).map(entrance));
        }
        group.entrances.get_or_init(|| entrances.iter().map(Port::route).collect());
        group.crew.group.get_or_init(|| Arc::downgrade(&group));

        let owner = Self { group: Arc::new(group), entrances };
        for (arena, permits) in owner.group.arenas().zip(permits) {
            for mut permit in permits {
                permit.attendant = Some(arena.start_thread().map_err(|error| {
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
        super::seat::Seat::find(&self.group, |seat| Some(seat?.arena))
    }

    #[cfg_attr(not(feature = "numa"), expect(dead_code, reason = "a pool has one arena"))]
    pub(crate) fn dispatches(&self, arena: usize) -> u64 {
        self.group.arena(arena).dispatches()
    }

    pub(crate) fn counters(&self) -> Counters {
        let group = &self.group;
        Counters {
            tasks: group
                .total(|tally| tally.activations.get().saturating_sub(tally.suspensions.get())),
            activations: group.total(|tally| tally.activations.get()),
            steals: group.total(|tally| tally.steals.get()),
            wakes: group.total(|tally| tally.wakes.get()),
            sleeps: group.total(|tally| tally.sleeps.get()),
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
            return mem::forget(Arc::<Group>::clone(&self.group));
        }
        self.group.shut_down(Shutdown::Cancel, None);
        let slots = lock(&self.group.slot_entrances).take().unwrap_or_default();
        self.entrances.extend(slots.into_values());
        if self.group.options.failure_hook.is_some() {
            Port::close(&self.group);
            self.entrances.iter().for_each(Port::close);
            let ports = (self.group.clone(), mem::take(&mut self.entrances));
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
