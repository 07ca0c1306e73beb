//! Who holds up whom.
//!
//! A wait for a buffer points at the *oldest* access to that value which has not ended. So a long
//! queue behind one cause is one step from it. Waits for the same thing share one group of holders,
//! since thousands of each can meet.

use super::captures::Guess;
use super::registry::{self, Entry, Who};
use crate::Route;
use crate::backend::TaskState;
use crate::diagnostics::Site;
use epochal_core::trace::{Access, Awaited, Probe, Progress, Resource};
use std::collections::HashMap;
use std::hash::Hash;
use std::mem;

/// How many of those that seem to have a channel's other end are followed.
const MOST_PEERS: usize = 8;

pub(super) struct Graph {
    pub(super) nodes: Vec<Node>,
    /// For each node. It has none if it is moving, or waits for something that we cannot see.
    pub(super) waits: Vec<Vec<Wait>>,
    pub(super) groups: Vec<Group>,
    orphans: Vec<Claim>,
}

/// A task or a thread.
pub(super) struct Node {
    pub(super) id: u64,
    pub(super) who: Who,
    pub(super) task: Option<(TaskState, Route)>,
    pub(super) blocked_at: Option<Site>,
    pub(super) claims: Vec<Claim>,
    ends: Vec<Resource>,
    guesses: Vec<Guess>,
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
    /// An index into the graph's.
    pub(super) group: usize,
}

/// Those who have what is in the way of some waits.
pub(super) struct Group {
    /// If there are none, no registered task or thread has it.
    pub(super) holders: Vec<Holder>,
    /// Whether any one of them can end the waits, and not only all together.
    pub(super) needs_only_one: bool,
    /// Whether its one holder is a guess from the order of admission alone.
    is_tentative: bool,
}

pub(super) enum Want {
    /// The node's claim of this index.
    Buffer(usize, Obstacle),
    Other(Awaited),
    /// The tasks that the graph whose run has this entry is running.
    OwnTasks(u64),
}

/// What the waits of one group have in common.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Buffer((u64, u32, bool)),
    Other(Awaited),
    OwnTasks(u64),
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
    /// Whether it only seems to have what is in the way.
    pub(super) is_guess: bool,
}

impl Wait {
    pub(super) fn is_declared(&self) -> bool {
        matches!(self.want, Want::Buffer(..)) && self.at.is_none()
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
        let Entry { who, ends, guesses, awaits, blocked_at, .. } = entry;
        let (mut task, mut claims) = (None, Vec::new());
        if let Who::Task(submission) = &who {
            let sighting = submission.probe.look()?;
            task = Some(sighting.task?);
            let declared = submission.declared.iter().cloned().zip(sighting.buffers);
            claims.extend(declared.map(|(access, progress)| Claim { access, progress, at: None }));
        }
        claims.extend(entry.claims.list.into_iter().filter_map(Claim::look));
        Some(Self { id, who, task, blocked_at, claims, ends, guesses, awaits })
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
        let mut index = Index::new(&nodes, &orphans);
        let waits = nodes.iter().map(|node| index.waits_of(node)).collect();
        let mut graph = Self { nodes, waits, groups: index.groups, orphans };
        // Otherwise the application is more likely to have it than the task that came next.
        let in_cycles = super::causes::groups_in_cycles(&graph);
        for (number, group) in graph.groups.iter_mut().enumerate() {
            if group.is_tentative && !in_cycles.contains(&number) {
                group.holders.clear();
            }
        }
        graph
    }

    /// The tasks of a scheduler and the entry `focus`, all that they wait for, and the threads that wait
    /// for those.
    pub(super) fn around(self, route: Route, focus: Option<u64>) -> Self {
        let is_start = |node: &Node| {
            Some(node.id) == focus || node.task.is_some_and(|(_, own)| own.whole() == route)
        };
        let (mut kept, mut followed) =
            (vec![false; self.nodes.len()], vec![false; self.groups.len()]);
        let mut keep_from = |kept: &mut [bool], mut next: Vec<usize>| {
            while let Some(node) = next.pop() {
                for wait in self.waits[node].iter().filter(|_| !kept[node]) {
                    if !mem::replace(&mut followed[wait.group], true) {
                        next.extend(self.groups[wait.group].holders.iter().map(|it| it.node));
                    }
                }
                kept[node] = true;
            }
        };
        let all = 0..self.nodes.len();
        keep_from(&mut kept, all.clone().filter(|&node| is_start(&self.nodes[node])).collect());
        let has_kept = |group: &Group| group.holders.iter().any(|it| kept[it.node]);
        let has_kept = Vec::from_iter(self.groups.iter().map(has_kept));
        let threads = all.filter(|&node| self.nodes[node].task.is_none());
        let waiting = threads.filter(|&node| self.waits[node].iter().any(|it| has_kept[it.group]));
        keep_from(&mut kept, waiting.collect());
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
    ends: HashMap<Resource, Vec<Holder>>,
    /// The oldest task that may have captured each, and whether it was the first to be admitted.
    guesses: HashMap<Resource, (usize, bool)>,
    /// By the address of a task, or of its scope.
    tasks: HashMap<usize, Vec<Holder>>,
    /// By the entry of their graph's run.
    repeated: HashMap<u64, Vec<Holder>>,
    groups: Vec<Group>,
    group_numbers: HashMap<Identity, usize>,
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
        for (number, node) in nodes.iter().enumerate().rev() {
            index
                .guesses
                .extend(node.guesses.iter().map(|it| (it.resource, (number, it.is_fresh))));
        }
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
            for end in &node.ends {
                index.ends.entry(*end).or_default().push(holder(None, true));
            }
            if let Who::Task(task) = &node.who {
                for address in task.scope.into_iter().chain([task.address]) {
                    index.tasks.entry(address).or_default().push(holder(None, false));
                }
                if let Some((run, _)) = task.repeated {
                    index.repeated.entry(run).or_default().push(holder(None, false));
                }
            }
        }
        index
    }

    fn waits_of(&mut self, node: &Node) -> Vec<Wait> {
        if self.repeated.contains_key(&node.id) {
            let want = Want::OwnTasks(node.id);
            return vec![Wait { group: self.group_number(&want), want, at: None }];
        } else if !node.is_waiting() {
            return Vec::new();
        }
        let unready = node.claims.iter().enumerate().filter(|(_, claim)| !claim.progress.has_turn);
        let buffers = unready.map(|(number, it)| (Want::Buffer(number, self.obstacle(it)), it.at));
        let others = node.awaits.iter().map(|&(it, at)| (Want::Other(it), at.or(node.blocked_at)));
        let wants = Vec::from_iter(buffers.chain(others));
        let wait = |(want, at)| Wait { group: self.group_number(&want), want, at };
        wants.into_iter().map(wait).collect()
    }

    fn obstacle(&self, Claim { access, progress, .. }: &Claim) -> Obstacle {
        let next = progress.written.wrapping_add(1);
        // Only reads can be in the way of the next write.
        let key = match access.writes && access.epoch == next {
            true => (access.value, progress.written, false),
            false => (access.value, next, true),
        };
        Obstacle {
            key,
            write_taken_at: self.writes_taken_at.get(&(access.value, next)).copied(),
            orphaned_at: self.orphans.get(&key).copied().flatten(),
        }
    }

    fn group_number(&mut self, want: &Want) -> usize {
        let identity = match *want {
            Want::Buffer(_, obstacle) => Identity::Buffer(obstacle.key),
            Want::Other(awaited) => Identity::Other(awaited),
            Want::OwnTasks(run) => Identity::OwnTasks(run),
        };
        let number = *self.group_numbers.entry(identity).or_insert(self.groups.len());
        if number == self.groups.len() {
            let peers = |end| (find(&self.ends, end, MOST_PEERS), Some(end), true);
            let (holders, resource, needs_only_one) = match *want {
                Want::Buffer(_, Obstacle { key, .. }) => (
                    find(&self.claims, key, usize::MAX),
                    Some(Resource::Buffer(key.0, key.1, key.2)),
                    false,
                ),
                Want::Other(Awaited::Task(address, _) | Awaited::Scope(address)) => {
                    (find(&self.tasks, address, usize::MAX), None, false)
                }
                Want::Other(Awaited::Room(_, channel)) => peers(Resource::Receiver(channel)),
                Want::Other(Awaited::Message(_, channel)) => peers(Resource::Sender(channel)),
                Want::Other(_) => (Vec::new(), None, false),
                Want::OwnTasks(run) => (find(&self.repeated, run, usize::MAX), None, false),
            };
            let group = Group { holders, needs_only_one, is_tentative: false };
            self.groups.push(self.with_guess(group, resource));
        }
        number
    }

    fn with_guess(&self, mut group: Group, resource: Option<Resource>) -> Group {
        let Some(&(node, is_fresh)) = resource.and_then(|it| self.guesses.get(&it)) else {
            return group;
        };
        // A write has one holder, and its guard may have moved into the task that came straight after.
        let has_moved = |old: &Holder| {
            is_fresh
                && old.node < node
                && old.at.is_some()
                && matches!(resource, Some(Resource::Buffer(.., true)))
        };
        if group.holders.iter().all(has_moved) {
            group.is_tentative = group.holders.is_empty();
            group.holders = vec![Holder { node, at: None, is_guess: true }];
        }
        group
    }
}
