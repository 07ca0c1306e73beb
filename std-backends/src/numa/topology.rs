//! What hwloc knows of a machine, reduced to nodes with their own CPUs and memory.
#![forbid(unsafe_code)]

use crate::{BoxError, Error, ErrorKind};
use hwlocality::cpu::binding::CpuBindingFlags;
use hwlocality::cpu::cpuset::CpuSet;
use hwlocality::object::TopologyObject;
use hwlocality::object::distance::DistancesKind;
use hwlocality::object::types::ObjectType;
use hwlocality::topology::builder::{BuildFlags, TopologyBuilder};
use std::panic::Location;
use std::sync::Arc;
use std::{fmt, iter, ptr};

/// A machine's NUMA nodes. Printing it gives a line for each.
///
/// ```
/// use epochal::numa::Topology;
///
/// let topology = Topology::synthetic("node:2(memory=8GiB) core:4 pu:1")?;
/// assert_eq!(topology.nodes()[1].cpus, [4, 5, 6, 7]);
/// assert_eq!(topology.to_string(), "node 0: CPUs 0-3, 8192 MiB\nnode 1: CPUs 4-7, 8192 MiB");
/// # Ok::<(), epochal::Error>(())
/// ```
#[derive(Clone)]
pub struct Topology {
    hwloc: Arc<hwlocality::Topology>,
    nodes: Arc<[Node]>,
}

/// One NUMA node, as far as this process may use it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    /// The kernel's number for it. The numbers may have gaps.
    pub number: usize,
    /// The kernel's numbers for its CPUs. No CPU is in two nodes, and a node may have none.
    pub cpus: Vec<usize>,
    /// Its memory in bytes, which may be none.
    pub memory: u64,
    /// The other nodes, nearest first.
    pub nearest: Vec<usize>,
}

impl Topology {
    /// This machine, within the affinity mask of the process's main thread and its cgroup's cpuset.
    ///
    /// # Errors
    /// [`Setup`](ErrorKind::Setup) if hwloc cannot read it.
    #[track_caller]
    pub fn detect() -> Result<Self, Error> {
        // That component would move the calling thread to every CPU in turn.
        Self::load("this machine", |hwloc| Ok(hwloc.without_component("x86")?))
    }

    /// A made-up machine, in hwloc's notation: `node:2 core:4 pu:2`. Nothing is bound on it.
    ///
    /// # Errors
    /// [`Setup`](ErrorKind::Setup) if hwloc rejects the description.
    #[track_caller]
    pub fn synthetic(description: &str) -> Result<Self, Error> {
        let what = format!("the synthetic topology {description:?}");
        Self::load(&what, |hwloc| Ok(hwloc.from_synthetic(description)?))
    }

    /// A machine as `lstopo --disallowed machine.xml` saved it. Nothing is bound on it.
    ///
    /// # Errors
    /// [`Setup`](ErrorKind::Setup) if hwloc rejects the text.
    #[track_caller]
    pub fn from_xml(text: &str) -> Result<Self, Error> {
        // hwloc's own parser takes no byte order mark or carriage return.
        let text = text.replace(['\u{feff}', '\r'], "");
        Self::load("the XML topology", |hwloc| Ok(hwloc.from_xml(text.trim_start())?))
    }

    /// Every node, in the order of their numbers.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub(super) fn node(&self, number: usize) -> Option<&Node> {
        self.nodes.iter().find(|node| node.number == number)
    }

    /// That node if it has memory, and otherwise the nearest one that has.
    pub(super) fn memory_for<'a>(&'a self, node: &'a Node) -> &'a Node {
        let mut nodes = iter::once(node).chain(node.nearest.iter().filter_map(|&n| self.node(n)));
        nodes.find(|node| node.memory > 0).expect("a topology has memory")
    }

    pub(super) fn is_this_machine(&self) -> bool {
        self.hwloc.is_this_system()
    }

    pub(super) fn pin_this_thread(&self, node: &Node) -> Result<(), BoxError> {
        Ok(self.hwloc.bind_cpu(&node.cpu_set(), CpuBindingFlags::THREAD)?)
    }

    #[track_caller]
    fn load(
        what: &str,
        source: impl FnOnce(TopologyBuilder) -> Result<TopologyBuilder, BoxError>,
    ) -> Result<Self, Error> {
        let load = || {
            // Linux disallows a node with no memory, and hwloc would then hide whose its CPUs are.
            let builder = TopologyBuilder::new().with_flags(BuildFlags::INCLUDE_DISALLOWED)?;
            let hwloc = source(builder)?.build()?;
            Ok::<_, BoxError>(Self { nodes: read_nodes(&hwloc)?.into(), hwloc: hwloc.into() })
        };
        let location = Location::caller();
        load().map_err(|why| {
            Error::new(ErrorKind::Setup, location, format!("cannot use {what}: {why}"))
        })
    }
}

fn read_nodes(hwloc: &hwlocality::Topology) -> Result<Vec<Node>, BoxError> {
    let mut usable = hwloc.allowed_cpuset().clone_target();
    if hwloc.is_this_system() {
        usable &= hwloc.process_cpu_binding(std::process::id(), CpuBindingFlags::THREAD)?;
    }
    let mut objects = Vec::from_iter(hwloc.objects_with_type(ObjectType::NUMANode));
    objects.sort_by_key(|node| number(node));
    let mut latencies = hwloc.distances_with_type(None, ObjectType::NUMANode)?;
    latencies.retain(|matrix| matrix.kind().contains(DistancesKind::MEANS_LATENCY));

    // hwloc gives a node with no CPUs those that are near it, so several nodes can list one CPU.
    // Linux numbers the nodes that really have CPUs first.
    let cpus = hwloc.objects_with_type(ObjectType::PU).filter(|cpu| usable.is_set(number(cpu)));
    let mut owners = Vec::from_iter(cpus.filter_map(|cpu| {
        Some((number(cpu), *objects.iter().min_by_key(|node| cpus_spanned(node, cpu))?))
    }));
    owners.sort_by_key(|(cpu, _)| *cpu);

    let nodes = Vec::from_iter(objects.iter().enumerate().map(|(index, &node)| {
        // Starting after the node itself, so that ties do not all go to the first.
        let mut others = [&objects[index + 1..], &objects[..index]].concat();
        others.sort_by_key(|other| {
            let latency = latencies.iter().find_map(|it| it.object_pair_distance((node, other)));
            (latency.map_or(u64::MAX, |(there, _)| there), cpus_spanned(node, other))
        });
        let own = owners.iter().filter(|(_, owner)| ptr::eq(*owner, node));
        let is_allowed = hwloc.allowed_nodeset().is_set(number(node));
        Node {
            number: number(node),
            cpus: own.map(|(cpu, _)| *cpu).collect(),
            memory: if is_allowed { node.total_memory() } else { 0 },
            nearest: others.into_iter().map(number).collect(),
        }
    }));
    match nodes {
        _ if owners.is_empty() => Err("it has no CPU that this process may use".into()),
        _ if nodes.iter().all(|node| node.memory == 0) => {
            Err("none of its nodes has memory".into())
        }
        nodes => Ok(nodes),
    }
}

fn number(object: &TopologyObject) -> usize {
    object.os_index().unwrap_or(object.logical_index())
}

/// The size of the smallest part of the machine that holds both, and whether that is more than the
/// node's own part.
fn cpus_spanned(node: &TopologyObject, other: &TopologyObject) -> Option<(Option<usize>, bool)> {
    let cpus = other.cpuset()?;
    let mut parts = iter::once(node).chain(node.ancestors()).enumerate();
    let holds_both = |part: &TopologyObject| part.covers_cpuset(&*cpus) || part.parent().is_none();
    let (steps, part) = parts.find(|(_, part)| holds_both(part))?;
    Some((part.cpuset()?.weight(), steps > 0))
}

impl Node {
    fn cpu_set(&self) -> CpuSet {
        let mut set = CpuSet::new();
        self.cpus.iter().for_each(|&cpu| set.set(cpu));
        set
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {}: ", self.number)?;
        match self.cpus[..] {
            [] => write!(f, "no CPUs, ")?,
            [only] => write!(f, "CPU {only}, ")?,
            _ => write!(f, "CPUs {}, ", hwlocality::bitmap::Bitmap::from(self.cpu_set()))?,
        }
        match self.memory {
            0 => write!(f, "no memory"),
            bytes => write!(f, "{} MiB", bytes.div_ceil(1 << 20)),
        }
    }
}

impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.nodes.iter().map(Node::to_string)).join("\n"))
    }
}

impl fmt::Debug for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Topology").field("nodes", &self.nodes).finish_non_exhaustive()
    }
}
