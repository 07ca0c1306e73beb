//! The NUMA scheduler's options, and how its participants are spread over the nodes.
#![forbid(unsafe_code)]

use super::binder::{Binder, Binding};
use super::{Node, NumaScheduler, Topology};
use crate::pool::{Options, Owner, Plan, available_cpus, option_methods};
use crate::{Error, ErrorKind};
use std::panic::Location;
use std::sync::Arc;
use std::{fmt, thread};

/// The options of a [`NumaScheduler`]. Those that it shares with the pool count for all nodes
/// together.
///
/// ```
/// use epochal::numa::{NumaScheduler, Topology};
///
/// let topology = Topology::synthetic("node:2 core:8 pu:1")?;
/// let numa = NumaScheduler::builder().topology(topology).participants(6).build()?;
/// assert_eq!(numa.status().arenas[1].participants, 3);
/// # Ok::<(), epochal::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "call build() to make the scheduler"]
pub struct NumaBuilder {
    options: Options,
    topology: Option<Topology>,
    is_strict: bool,
    steals: bool,
}

impl NumaBuilder {
    pub(super) fn new() -> Self {
        let options = Options::new("NumaScheduler");
        Self { options, topology: None, is_strict: false, steals: false }
    }

    /// The machine to lay the arenas out for. The default is [`Topology::detect`]. On any other,
    /// nothing is bound, and by default there is a participant for each of its CPUs.
    pub fn topology(self, topology: Topology) -> Self {
        Self { topology: Some(topology), ..self }
    }

    /// Makes it an error if threads or memory cannot be bound. By default work goes on unbound,
    /// and the process says so once, on standard error.
    pub fn strict(self, is_strict: bool) -> Self {
        Self { is_strict, ..self }
    }

    /// Lets an idle worker take tasks from a node whose own workers are all busy, nearest node
    /// first. Any task may then run away from the node that it prefers. It is off by default.
    pub fn steal_across_nodes(self, steals: bool) -> Self {
        Self { steals, ..self }
    }

    option_methods!();

    /// Makes the scheduler, and starts a thread for each participant. Nodes get participants in
    /// proportion to their CPUs; with fewer than there are nodes, the last nodes get none.
    ///
    /// # Errors
    /// [`Setup`](ErrorKind::Setup) if an option is out of range, the machine cannot be read, a
    /// thread cannot be started, or it is [strict](Self::strict) and cannot bind.
    #[track_caller]
    pub fn build(self) -> Result<NumaScheduler, Error> {
        let topology = match self.topology.clone() {
            Some(topology) => topology,
            None => Topology::detect()?,
        };
        let location = Location::caller();
        self.start(topology).map_err(|why| Error::new(ErrorKind::Setup, location, why))
    }

    fn start(self, topology: Topology) -> Result<NumaScheduler, String> {
        let cpus: usize = topology.nodes().iter().map(|node| node.cpus.len()).sum();
        let default = || if topology.is_this_machine() { cpus.min(available_cpus()) } else { cpus };
        let shares = share_out(self.options.check(default)?, topology.nodes());
        let binder =
            Arc::new(Binder::new(topology.clone(), self.topology.is_some(), self.is_strict));
        let bindings: Arc<[_]> = shares.iter().map(|(node, _)| binder.binding(node)).collect();
        if topology.is_this_machine() {
            try_out(&binder, &bindings)?;
        }
        if let Some(why) = binder.refusal.get().filter(|_| self.is_strict) {
            return Err(format!("{why}; without strict(true) it would run unbound"));
        }

        let arena_of = |&number: &usize| shares.iter().position(|(node, _)| node.number == number);
        let plans = shares.iter().enumerate().map(|(index, &(node, participants))| {
            let (binder, bindings) = (binder.clone(), bindings.clone());
            Plan {
                participants,
                node: Some(node.number),
                device: None,
                cpus: Vec::new(),
                neighbours: node
                    .nearest
                    .iter()
                    .filter(|_| self.steals)
                    .filter_map(arena_of)
                    .collect(),
                on_entry: Some(Box::new(move || binder.bind_worker(&bindings[index]))),
            }
        });
        let owner = Owner::start(self.options, plans.collect())?;
        let participants = shares.iter().map(|(_, participants)| *participants).collect();
        Ok(NumaScheduler { owner, binder, bindings, participants })
    }
}

/// Deals each participant to the node that has the fewest for its CPUs.
fn share_out(participants: usize, nodes: &[Node]) -> Vec<(&Node, usize)> {
    let usable = nodes.iter().filter(|node| !node.cpus.is_empty());
    let mut shares = Vec::from_iter(usable.take(participants).map(|node| (node, 0)));
    for _ in 0..participants {
        let emptiest = shares
            .iter_mut()
            .min_by(|(a, has_a), (b, has_b)| (has_a * b.cpus.len()).cmp(&(has_b * a.cpus.len())));
        emptiest.expect("a topology has a CPU").1 += 1;
    }
    shares
}

/// Learns what the kernel allows before any worker starts, and leaves the caller's thread alone.
fn try_out(binder: &Binder, bindings: &[Binding]) -> Result<(), String> {
    let bind_to_each = || bindings.iter().for_each(|binding| binder.bind_this_thread(binding));
    thread::scope(|scope| thread::Builder::new().spawn_scoped(scope, bind_to_each).map(drop))
        .map_err(|error| format!("NumaScheduler cannot start a thread: {error}"))
}

impl fmt::Debug for NumaBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("NumaBuilder");
        fields.field("participants", &self.options.participants).field("topology", &self.topology);
        fields.finish_non_exhaustive()
    }
}
