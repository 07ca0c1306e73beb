//! What is and is not bound.
#![forbid(unsafe_code)]

use super::Topology;
use std::fmt;

/// How a [`NumaScheduler`](super::NumaScheduler) sits on its machine. Printing it gives a line for
/// each node, and the reason if anything is unbound.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The machine.
    pub topology: Topology,
    /// One for each node that has workers.
    pub arenas: Vec<ArenaStatus>,
    /// The first reason why a thread or a buffer was not bound, or `None` if all were.
    pub unbound: Option<String>,
}

/// One node's arena.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ArenaStatus {
    /// The node's number.
    pub node: usize,
    /// How many of the scheduler's participants are here.
    pub participants: usize,
    /// Where its workers' memory is to come from: the node itself, or the nearest that has some.
    pub memory_node: usize,
    /// Whether its workers stay on the node's CPUs.
    pub is_pinned: bool,
    /// Whether their memory is bound to `memory_node`.
    pub is_memory_bound: bool,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.topology.nodes().iter().map(|node| {
            match self.arenas.iter().find(|arena| arena.node == node.number) {
                Some(arena) => format!("{node}; {arena}"),
                None => format!("{node}; no workers"),
            }
        });
        let reason = self.unbound.iter().map(|why| format!("unbound, since {why}"));
        f.write_str(&Vec::from_iter(lines.chain(reason)).join("\n"))
    }
}

impl fmt::Display for ArenaStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.participants == 1 { "" } else { "s" };
        let pinned = if self.is_pinned { "pinned" } else { "not pinned" };
        let bound = if self.is_memory_bound { "bound" } else { "not bound" };
        let Self { participants, memory_node, .. } = self;
        write!(
            f,
            "{participants} participant{plural}, {pinned}, memory {bound} to node {memory_node}"
        )
    }
}
