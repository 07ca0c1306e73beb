//! Binds threads and memory to nodes, and deals with the kernel's refusals.
#![forbid(unsafe_code)]

use super::pages::{Pages, Policy};
use super::{Node, Placement, Topology};
use crate::backend::TaskMemory;
use crate::sync::lock_std;
use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, Once, OnceLock};

/// Room for the tasks in the default window of about two hundred workers.
const TASK_MEMORY_PER_NODE: usize = 16 << 20;

pub(super) struct Binder {
    pub(super) topology: Topology,
    pub(super) is_strict: bool,
    /// The first reason why something is not bound.
    pub(super) refusal: OnceLock<String>,
}

/// What an arena's threads are to be bound to, and whether all of them have been so far.
pub(super) struct Binding {
    pub(super) node: Node,
    pub(super) memory_node: usize,
    pub(super) is_pinned: AtomicBool,
    pub(super) is_memory_bound: AtomicBool,
}

impl Binder {
    pub(super) fn new(topology: Topology, is_supplied: bool, is_strict: bool) -> Self {
        let binder = Self { topology, is_strict, refusal: OnceLock::new() };
        if !binder.topology.is_this_machine() && is_supplied {
            binder
                .refusal
                .get_or_init(|| "the topology was supplied, and is not this machine's".into());
        } else if !binder.topology.is_this_machine() {
            binder.note("HWLOC_SYNTHETIC or HWLOC_XMLFILE describes another machine".into());
        }
        binder
    }

    pub(super) fn binding(&self, node: &Node) -> Binding {
        Binding {
            node: node.clone(),
            memory_node: self.topology.memory_for(node).number,
            is_pinned: self.topology.is_this_machine().into(),
            is_memory_bound: self.topology.is_this_machine().into(),
        }
    }

    /// A refusal is noted in `binding`, and the thread goes on.
    pub(super) fn bind_this_thread(&self, binding: &Binding) {
        let Binding { node, memory_node, is_pinned, is_memory_bound } = binding;
        if is_pinned.load(SeqCst)
            && let Err(error) = self.topology.pin_this_thread(node)
        {
            is_pinned.store(false, SeqCst);
            self.note(format!(
                "the kernel refused to pin a thread to node {}: {error}",
                node.number
            ));
        }
        let bind_memory = || {
            Policy::new(&[*memory_node]).apply_to_this_thread()?;
            // With one node there is nowhere else that a task could be.
            if self.topology.nodes().iter().filter(|node| node.memory > 0).count() > 1 {
                task_memory(*memory_node)?.attach_this_thread();
            }
            std::io::Result::Ok(())
        };
        if is_memory_bound.load(SeqCst)
            && let Err(error) = bind_memory()
        {
            is_memory_bound.store(false, SeqCst);
            self.note(format!("the kernel refused to bind memory to node {memory_node}: {error}"));
        }
    }

    /// The nodes whose memory serves `placement`, if they have room for `bytes`.
    pub(super) fn memory_nodes(
        &self,
        placement: &Placement,
        bytes: usize,
    ) -> Result<Vec<usize>, String> {
        let mut sizes = BTreeMap::new();
        for &number in placement.nodes() {
            let node = self.topology.node(number).ok_or_else(|| {
                let all = Vec::from_iter(self.topology.nodes().iter().map(|node| node.number));
                format!("there is no node {number}; the nodes are {all:?}")
            })?;
            let node = self.topology.memory_for(node);
            sizes.insert(node.number, node.memory);
        }
        match sizes.values().fold(0, |room: u64, &size| room.saturating_add(size)) {
            0 => Err("memory cannot be interleaved over no nodes".into()),
            room if bytes as u64 > room => {
                Err(format!("{bytes} bytes do not fit in the {room} bytes of {placement}"))
            }
            _ => Ok(sizes.into_keys().collect()),
        }
    }

    pub(super) fn allocate(&self, placement: &Placement, bytes: usize) -> Result<Pages, String> {
        let nodes = self.memory_nodes(placement, bytes)?;
        let pages =
            Pages::new(bytes).map_err(|error| format!("cannot map {bytes} bytes: {error}"))?;
        if self.topology.is_this_machine()
            && let Err(error) = Policy::new(&nodes).apply_to(&pages)
        {
            let why = format!("the kernel refused to bind memory to {placement}: {error}");
            if self.is_strict {
                return Err(why);
            }
            self.note(why);
        }
        Ok(pages)
    }

    fn note(&self, refusal: String) {
        self.refusal.get_or_init(|| refusal);
        if !self.is_strict {
            self.say_any_refusal();
        }
    }

    /// Even a strict scheduler has nobody to give an error to when a worker is refused.
    pub(super) fn bind_worker(&self, binding: &Binding) {
        if self.topology.is_this_machine() {
            self.bind_this_thread(binding);
            self.say_any_refusal();
        }
    }

    fn say_any_refusal(&self) {
        static SAID: Once = Once::new();
        if let Some(refusal) = self.refusal.get() {
            let say = || writeln!(std::io::stderr(), "epochal: running unbound, since {refusal}");
            SAID.call_once(|| drop(say()));
        }
    }
}

/// Every scheduler of the process shares it, since it is never given back.
fn task_memory(node: usize) -> std::io::Result<TaskMemory> {
    static MADE: Mutex<BTreeMap<usize, TaskMemory>> = Mutex::new(BTreeMap::new());
    let mut made = lock_std(&MADE);
    if let Some(&memory) = made.get(&node) {
        return Ok(memory);
    }
    let pages = Pages::new(TASK_MEMORY_PER_NODE)?;
    Policy::new(&[node]).apply_to(&pages)?;
    Ok(*made.entry(node).or_insert(TaskMemory::new(pages.leak())))
}
