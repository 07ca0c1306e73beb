//! A machine as a description gives it, and the nodes that follow from that.
#![forbid(unsafe_code)]

use super::Node;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// CPUs and nodes are numbered below this.
pub(super) const NUMBERS: usize = 1 << 16;
/// As in Linux.
pub(super) const MOST_NODES: usize = 1024;

#[derive(Default)]
pub(super) struct Layout {
    /// In the order of the machine's tree, so that each part holds a range of them. One that the
    /// process may not use is `None`.
    pub(super) cpus: Vec<Option<usize>>,
    pub(super) nodes: Vec<Place>,
    /// From one node's number to another's.
    pub(super) latencies: HashMap<(usize, usize), u64>,
}

pub(super) struct Place {
    pub(super) number: usize,
    pub(super) memory: u64,
    /// Whether the process may use that memory.
    pub(super) is_allowed: bool,
    /// The part of the machine that the node is attached to, and then each around that.
    pub(super) parts: Vec<Range<usize>>,
}

impl Place {
    /// The size of the smallest part that holds both this and `cpus`, and whether that is more than
    /// the node's own.
    fn span(&self, cpus: &Range<usize>) -> (usize, bool) {
        let holds = |part: &Range<usize>| part.contains(&cpus.start) && cpus.end <= part.end;
        let steps = self.parts.iter().position(|part| !cpus.is_empty() && holds(part));
        (steps.map_or(usize::MAX, |steps| self.parts[steps].len()), steps != Some(0))
    }
}

impl Layout {
    pub(super) fn into_nodes(mut self) -> Result<Vec<Node>, String> {
        self.nodes.iter_mut().filter(|place| !place.is_allowed).for_each(|place| place.memory = 0);
        check_numbers("CPU", self.cpus.iter().flatten().copied())?;
        check_numbers("node", self.nodes.iter().map(|place| place.number))?;
        if self.nodes.len() > MOST_NODES {
            return Err(format!("it has more than {MOST_NODES} nodes"));
        } else if self.cpus.iter().all(Option::is_none) {
            return Err("it has no CPU that this process may use".into());
        } else if self.nodes.iter().all(|place| place.memory == 0) {
            return Err("none of its nodes has memory".into());
        }
        self.nodes.sort_by_key(|place| place.number);
        let mut nodes = Vec::from_iter((0..self.nodes.len()).map(|index| self.node(index)));

        // hwloc gives a node with no CPUs those that are near it, so several nodes can hold one CPU.
        // Linux numbers the nodes that really have CPUs first.
        for (position, cpu) in self.cpus.iter().enumerate() {
            let span = |&index: &usize| self.nodes[index].span(&(position..position + 1));
            let owner = (0..nodes.len()).min_by_key(span).expect("some node has memory");
            nodes[owner].cpus.extend(cpu);
        }
        nodes.iter_mut().for_each(|node| node.cpus.sort_unstable());
        Ok(nodes)
    }

    fn node(&self, index: usize) -> Node {
        let place = &self.nodes[index];
        // Starting after the node itself, so that ties do not all go to the first.
        let mut others = Vec::from_iter(self.nodes[index + 1..].iter().chain(&self.nodes[..index]));
        others.sort_by_cached_key(|other| {
            let latency = self.latencies.get(&(place.number, other.number));
            (latency.copied().unwrap_or(u64::MAX), place.span(&other.parts[0]))
        });
        let nearest = others.iter().map(|other| other.number).collect();
        Node { number: place.number, cpus: Vec::new(), memory: place.memory, nearest }
    }
}

fn check_numbers(what: &str, mut numbers: impl Iterator<Item = usize>) -> Result<(), String> {
    let mut seen = HashSet::new();
    match numbers.find(|&number| number >= NUMBERS || !seen.insert(number)) {
        None => Ok(()),
        Some(number @ NUMBERS..) => Err(format!("{what} {number} is not numbered below {NUMBERS}")),
        Some(number) => Err(format!("it has {what} {number} twice")),
    }
}
