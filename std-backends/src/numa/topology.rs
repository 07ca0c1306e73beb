//! A machine, reduced to nodes with their own CPUs and memory.
#![forbid(unsafe_code)]

use super::layout::Layout;
use super::{synthetic, xml};
use crate::{BoxError, Error, ErrorKind};
use hwlocality::cpu::binding::CpuBindingFlags;
use hwlocality::cpu::cpuset::CpuSet;
use hwlocality::topology::builder::{BuildFlags, TopologyBuilder};
use std::panic::Location;
use std::sync::Arc;
use std::{fmt, iter};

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
    /// `None` unless it is this machine.
    hwloc: Option<Arc<hwlocality::Topology>>,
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
        Self::load("this machine", read_this_machine)
    }

    /// A made-up machine, in hwloc's notation: `node:2 core:4 pu:2`. Nothing is bound on it.
    ///
    /// What `lstopo --of synthetic` prints can be pasted in. Nodes are a level, as in
    /// `node:2(memory=8GiB indexes=0,8)`, or are attached to one, as in `package:2 [numa] pu:4`.
    /// The default memory is 1 GiB.
    ///
    /// # Errors
    /// [`Setup`](ErrorKind::Setup) if it is not in that notation, or has more than 1,024 nodes,
    /// 65,536 CPUs or 32 levels.
    #[track_caller]
    pub fn synthetic(description: &str) -> Result<Self, Error> {
        let what = format!("the synthetic topology {description:?}");
        Self::load(&what, || Ok((synthetic::read(description)?, None)))
    }

    /// A machine as `lstopo --disallowed machine.xml` saved it, with hwloc 1 or 2. Nothing is bound
    /// on it. If the file gives no memory sizes, each node has 1 GiB.
    ///
    /// # Errors
    /// [`Setup`](ErrorKind::Setup) if the text is not such a file, or has more than 1,024 nodes or
    /// 65,536 CPUs.
    #[track_caller]
    pub fn from_xml(text: &str) -> Result<Self, Error> {
        Self::load("the text as hwloc's XML", || Ok((xml::read(text)?, None)))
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
        self.hwloc.is_some()
    }

    pub(super) fn pin_this_thread(&self, node: &Node) -> Result<(), BoxError> {
        let hwloc = self.hwloc.as_ref().ok_or("it is not this machine")?;
        Ok(hwloc.bind_cpu(&node.cpu_set(), CpuBindingFlags::THREAD)?)
    }

    #[track_caller]
    fn load(
        what: &str,
        read: impl FnOnce() -> Result<(Layout, Option<hwlocality::Topology>), BoxError>,
    ) -> Result<Self, Error> {
        let location = Location::caller();
        let load = read().and_then(|(layout, hwloc)| {
            Ok(Self { nodes: layout.into_nodes()?.into(), hwloc: hwloc.map(Arc::new) })
        });
        load.map_err(|why| {
            Error::new(ErrorKind::Setup, location, format!("cannot use {what}: {why}"))
        })
    }
}

fn read_this_machine() -> Result<(Layout, Option<hwlocality::Topology>), BoxError> {
    // Linux disallows a node with no memory, and hwloc would then hide whose its CPUs are.
    let builder = || TopologyBuilder::new().with_flags(BuildFlags::INCLUDE_DISALLOWED);
    // That component would move the calling thread to every CPU in turn. On other processors hwloc
    // lacks it, and refuses its name.
    let hwloc = builder()?.without_component("x86").or_else(|_| builder())?.build()?;
    let mut layout = xml::read_loaded(&hwloc)?;
    // hwloc's environment variables can describe another.
    if !hwloc.is_this_system() {
        return Ok((layout, None));
    }
    let mask = hwloc.process_cpu_binding(std::process::id(), CpuBindingFlags::THREAD)?;
    layout.cpus.iter_mut().for_each(|cpu| *cpu = cpu.filter(|&cpu| mask.is_set(cpu)));
    Ok((layout, Some(hwloc)))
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
