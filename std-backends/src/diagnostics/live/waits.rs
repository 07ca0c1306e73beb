//! Who holds up whom.
//!
//! A wait for a buffer points at the *oldest* access to that value which has not ended. So a long
//! queue behind one cause is one step from it.

use super::registry::{self, Entry, Who};
use crate::Route;
use crate::backend::TaskState;
use crate::diagnostics::Site;
use crate::observe::{Access, Awaited, Mark, Probe, Progress};
use std::collections::HashMap;
use std::hash::Hash;

/// How many of those that seem to have a channel's other end are followed.
const MOST_PEERS: usize = 8;

pub(super) struct Graph {
    pub(super) nodes: Vec<Node>,
    /// For each node. It has none if it is moving, or waits for something that we cannot see.
    pub(super) waits: Vec<Vec<Wait>>,
    orphans: Vec<Claim>,
}

/// A task or a thread.
pub(super) struct Node {
    pub(super) id: u64,
    pub(super) who: Who,
    pub(super) task: Option<(TaskState, Route)>,
    pub(super) blocked_at: Option<Site>,
    pub(super) claims: Vec<Claim>,
    marks: Vec<Mark>,
    awaits: Vec<(Awaited, Option<Site>)>,
}

pub(super) struct Claim {
    pub(super) access: Access,
    pub(super) progress: Progress,
    /// Where it was awaited, unless it was declared.
    pub(super) at: Option<Site>,
}

pub(super) struct Wait {
    pub(super) want: Want,
    pub(super) at: Option<Site>,
    /// If there are none, no registered task or thread has what is in the way.
    pub(super) holders: Vec<Holder>,
}

pub(super) enum Want {
    /// The node's claim of this index.
    Buffer(usize, Obstacle),
    Other(Awaited),
}

/// The oldest access to a value that has not ended.
#[derive(Clone, Copy)]
pub(super) struct Obstacle {
    /// The value, the epoch, and whether it is that one's write.
    pub(super) key: (u64, u32, bool),
    /// Of that write, or of the one after those reads.
    pub(super) write_taken_at: Option<Site>,
    /// Where a guard was acquired that has outlived its task or thread.
    pub(super) orphaned_at: Option<Site>,
}

#[derive(Clone, Copy)]
pub(super) struct Holder {
    pub(super) node: usize,
    /// Where it awaited the buffer, and whether it has got it.
    pub(super) at: Option<(Site, bool)>,
    /// Whether only a mark says so.
    pub(super) is_guess: bool,
}

impl Wait {
    pub(super) fn is_declared(&self) -> bool {
        matches!(self.want, Want::Buffer(..)) && self.at.is_none()
    }

    /// Whether any one holder can end it, and not only all together.
    pub(super) fn needs_only_one(&self) -> bool {
        matches!(self.want, Want::Other(Awaited::Room(..) | Awaited::Message(..)))
    }
}

impl Claim {
    fn look((access, probe, at): (Access, Probe, Site)) -> Option<Self> {
        Some(Self { access, progress: *probe.look()?.buffers.first()?, at: Some(at) })
    }

    fn key(&self) -> (u64, u32, bool) {
        (self.access.value, self.access.epoch, self.access.writes)
    }
}

impl Node {
    fn look((id, entry): (u64, Entry)) -> Option<Self> {
        let Entry { who, marks, awaits, blocked_at, .. } = entry;
        let (mut task, mut claims) = (None, Vec::new());
        if let Who::Task(submission) = &who {
            let sighting = submission.probe.look()?;
            task = Some(sighting.task?);
            let declared = submission.declared.iter().cloned().zip(sighting.buffers);
            claims.extend(
                declared
                    .filter_map(|(it, progress)| Some(Claim { access: it?, progress, at: None })),
            );
        }
        claims.extend(entry.claims.list.into_iter().filter_map(Claim::look));
        Some(Self { id, who, task, blocked_at, claims, marks, awaits })
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.blocked_at.is_some() || matches!(self.task, Some((TaskState::Waiting, _)))
    }
}

impl Graph {
    pub(super) fn of_registry() -> Self {
        let (entries, orphans) = registry::copy();
        let nodes = entries.into_iter().filter_map(Node::look).collect();
        Self::new(nodes, orphans.list.into_iter().filter_map(Claim::look).collect())
    }

    fn new(nodes: Vec<Node>, orphans: Vec<Claim>) -> Self {
        let index = Index::new(&nodes, &orphans);
        let waits = nodes.iter().map(|node| index.waits_of(node)).collect();
        Self { nodes, waits, orphans }
    }

    pub(super) fn holders_for(&self, node: usize) -> impl Iterator<Item = usize> {
        self.waits[node].iter().flat_map(|wait| &wait.holders).map(|holder| holder.node)
    }

    /// The tasks of a scheduler and the entry `focus`, all that they wait for, and the threads that wait
    /// for those.
    pub(super) fn around(self, route: Route, focus: Option<u64>) -> Self {
        let is_start = |node: &Node| {
            Some(node.id) == focus || node.task.is_some_and(|(_, own)| own.whole() == route)
        };
        let mut kept = vec![false; self.nodes.len()];
        let keep_from = |kept: &mut [bool], mut next: Vec<usize>| {
            while let Some(node) = next.pop() {
                if !std::mem::replace(&mut kept[node], true) {
                    next.extend(self.holders_for(node));
                }
            }
        };
        let all = 0..self.nodes.len();
        keep_from(&mut kept, all.clone().filter(|&node| is_start(&self.nodes[node])).collect());
        let threads = all.filter(|&node| self.nodes[node].task.is_none());
        let waiting = threads.filter(|&node| self.holders_for(node).any(|it| kept[it])).collect();
        keep_from(&mut kept, waiting);
        let nodes =
            self.nodes.into_iter().zip(kept).filter_map(|(node, kept)| kept.then_some(node));
        Self::new(nodes.collect(), self.orphans)
    }
}

#[derive(Default)]
struct Index {
    claims: HashMap<(u64, u32, bool), Vec<Holder>>,
    orphans: HashMap<(u64, u32, bool), Option<Site>>,
    /// By value and epoch.
    writes_taken_at: HashMap<(u64, u32), Site>,
    /// Those that are moving come first, and then the newest, to which an older one may have passed it.
    marks: HashMap<Mark, Vec<Holder>>,
    /// By the address of a task, or of its scope.
    tasks: HashMap<usize, Vec<Holder>>,
}

fn find<K: Hash + Eq>(map: &HashMap<K, Vec<Holder>>, key: K, most: usize) -> Vec<Holder> {
    map.get(&key).into_iter().flatten().take(most).copied().collect()
}

impl Index {
    fn new(nodes: &[Node], orphans: &[Claim]) -> Self {
        let mut index = Self::default();
        for Claim { access, .. } in nodes.iter().flat_map(|node| &node.claims).chain(orphans) {
            index.writes_taken_at.insert((access.value, access.epoch), access.write_taken_at);
            let previous = (access.value, access.epoch.wrapping_sub(1));
            index.writes_taken_at.extend(access.previous_write.map(|at| (previous, at)));
        }
        index.orphans.extend(orphans.iter().map(|claim| (claim.key(), claim.at)));
        let mut order = Vec::from_iter(nodes.iter().enumerate().rev());
        order.sort_by_key(|(_, node)| node.is_waiting());
        for (number, node) in order {
            let holder = |at, is_guess| Holder { node: number, at, is_guess };
            for claim in &node.claims {
                index
                    .claims
                    .entry(claim.key())
                    .or_default()
                    .push(holder(claim.at.map(|at| (at, claim.progress.has_turn)), false));
            }
            for mark in &node.marks {
                index.marks.entry(*mark).or_default().push(holder(None, true));
            }
            if let Who::Task(task) = &node.who {
                for address in task.scope.into_iter().chain([task.address]) {
                    index.tasks.entry(address).or_default().push(holder(None, false));
                }
            }
        }
        index
    }

    fn waits_of(&self, node: &Node) -> Vec<Wait> {
        if !node.is_waiting() {
            return Vec::new();
        }
        let unready = node.claims.iter().enumerate().filter(|(_, claim)| !claim.progress.has_turn);
        let buffers = unready.map(|(number, claim)| self.buffer_wait(number, claim));
        let others = node.awaits.iter().map(|&(awaited, at)| {
            let holders = match awaited {
                Awaited::Task(address, _) | Awaited::Scope(address) => {
                    find(&self.tasks, address, usize::MAX)
                }
                Awaited::Room(_, own) | Awaited::Message(_, own) => {
                    find(&self.marks, own.of_other_end(), MOST_PEERS)
                }
                _ => Vec::new(),
            };
            Wait { want: Want::Other(awaited), at: at.or(node.blocked_at), holders }
        });
        buffers.chain(others).collect()
    }

    fn buffer_wait(&self, number: usize, claim: &Claim) -> Wait {
        let Claim { access, progress: Progress { written, .. }, at } = claim;
        let next = written.wrapping_add(1);
        // Only reads can be in the way of the next write.
        let (epoch, writes) =
            if access.writes && access.epoch == next { (*written, false) } else { (next, true) };
        let key = (access.value, epoch, writes);
        let obstacle = Obstacle {
            key,
            write_taken_at: self.writes_taken_at.get(&(access.value, next)).copied(),
            orphaned_at: self.orphans.get(&key).copied().flatten(),
        };
        let mut holders = find(&self.claims, key, usize::MAX);
        let guesses = |most| find(&self.marks, access.mark.of_buffer(epoch, writes), most);
        if !writes {
            holders.extend(guesses(usize::MAX));
        } else if holders.iter().all(|holder| holder.at.is_some()) {
            // A write has one holder, and its guard may have moved into a task that is newer.
            let guess = guesses(1).pop().filter(|it| holders.iter().all(|old| old.node < it.node));
            holders = guess.map_or(holders, |guess| vec![guess]);
        }
        Wait { want: Want::Buffer(number, obstacle), at: *at, holders }
    }
}
