//! Following each wait to its end: a cycle, something that no task has, or a task that waits for no
//! other.

use super::Snapshot;
use super::registry::Who;
use super::waits::{Graph, Group, Holder, Wait, Want};
use crate::backend::TaskState;
use crate::diagnostics::Site;
use epochal_core::trace::Awaited;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::mem::{Discriminant, discriminant};

/// A node, the one of its waits that is followed, and who is in that one's way.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub(super) node: usize,
    pub(super) wait: &'a Wait,
    pub(super) holder: Option<Holder>,
}

pub(super) enum Root<'a> {
    /// It starts at the oldest node.
    Cycle(Vec<Step<'a>>),
    /// The oldest wait for it.
    Unclaimed(Step<'a>),
    Node(usize),
}

pub(super) struct Cause<'a> {
    pub(super) root: Root<'a>,
    /// How many other roots stem from the same places in the source.
    pub(super) alike: usize,
    /// The nodes that wait behind any of them.
    pub(super) behind: Vec<usize>,
}

/// Cycles first, and then by how many wait.
pub(super) fn find(snapshot: &Snapshot) -> Vec<Cause<'_>> {
    let graph = &snapshot.graph;
    let mut causes: Vec<Cause<'_>> = Vec::new();
    let mut by_likeness = HashMap::new();
    for cause in follow(&steps(graph)) {
        // A thread that holds nobody up is of no interest, unless it is the one that asks.
        if let Root::Node(node) = cause.root
            && let node = &graph.nodes[node]
            && node.task.is_none()
            && cause.behind.is_empty()
            && Some(node.id) != snapshot.focus
        {
            continue;
        }
        let first = *by_likeness.entry(likeness(graph, &cause.root)).or_insert(causes.len());
        match causes.get_mut(first) {
            Some(first) => {
                first.alike += 1;
                first.behind.extend(cause.behind);
            }
            None => causes.push(cause),
        }
    }
    causes.sort_by_key(|cause| {
        let rank = match cause.root {
            Root::Cycle(_) => 0,
            Root::Unclaimed(_) => 1,
            Root::Node(node) => {
                2 + usize::from(matches!(graph.nodes[node].task, Some((TaskState::Queued, _))))
            }
        };
        (rank, Reverse(cause.behind.len()))
    });
    causes
}

pub(super) fn groups_in_cycles(graph: &Graph) -> HashSet<usize> {
    let cycles = follow(&steps(graph)).into_iter().filter_map(|cause| match cause.root {
        Root::Cycle(steps) => Some(steps),
        _ => None,
    });
    cycles.flatten().map(|step| step.wait.group).collect()
}

/// For each node that waits, a step: towards what is stuck, if anything is.
fn steps(graph: &Graph) -> Vec<Option<Step<'_>>> {
    let is_free = free_nodes(graph);
    let most_urgent = |group: &Group| {
        let urgency = |it: &Holder| (is_free[it.node] != group.needs_only_one, it.is_guess);
        group.holders.iter().copied().min_by_key(urgency)
    };
    let holders = Vec::from_iter(graph.groups.iter().map(most_urgent));
    let step = |node: usize| {
        let all =
            graph.waits[node].iter().map(|wait| Step { node, wait, holder: holders[wait.group] });
        all.min_by_key(|step| {
            step.holder.map_or(1, |holder| {
                if is_free[holder.node] { 3 } else { 2 * usize::from(holder.is_guess) }
            })
        })
    };
    (0..graph.nodes.len()).map(step).collect()
}

/// Which nodes will go on if those do that wait for no other.
fn free_nodes(graph: &Graph) -> Vec<bool> {
    let (mut memberships, mut holders_left) = (vec![Vec::new(); graph.nodes.len()], Vec::new());
    for (number, group) in graph.groups.iter().enumerate() {
        group.holders.iter().for_each(|holder| memberships[holder.node].push(number));
        holders_left.push(if group.needs_only_one { 1 } else { group.holders.len() as isize });
    }
    let mut waiters = vec![Vec::new(); graph.groups.len()];
    for (node, waits) in graph.waits.iter().enumerate() {
        waits.iter().for_each(|wait| waiters[wait.group].push(node));
    }
    let mut waits_left = Vec::from_iter(graph.waits.iter().map(Vec::len));
    let mut freed = Vec::from_iter((0..graph.nodes.len()).filter(|&node| waits_left[node] == 0));
    while let Some(holder) = freed.pop() {
        for &group in &memberships[holder] {
            holders_left[group] -= 1;
            if holders_left[group] == 0 {
                for &node in &waiters[group] {
                    waits_left[node] -= 1;
                    freed.extend((waits_left[node] == 0).then_some(node));
                }
            }
        }
    }
    waits_left.into_iter().map(|left| left == 0).collect()
}

fn follow<'a>(steps: &[Option<Step<'a>>]) -> Vec<Cause<'a>> {
    #[derive(Clone, Copy)]
    enum Seen {
        Not,
        OnPath(usize),
        Behind(usize),
    }
    let (mut causes, mut unclaimed) = (Vec::new(), HashMap::new());
    let mut seen = vec![Seen::Not; steps.len()];
    for mut node in 0..steps.len() {
        let mut path: Vec<Step<'a>> = Vec::new();
        let mut add = |root| {
            causes.push(Cause { root, alike: 0, behind: Vec::new() });
            causes.len() - 1
        };
        let cause = loop {
            match (seen[node], steps[node]) {
                (Seen::Behind(cause), _) => break cause,
                (Seen::OnPath(start), _) => {
                    let mut cycle = path.split_off(start);
                    let oldest = (0..cycle.len()).min_by_key(|&index| cycle[index].node);
                    cycle.rotate_left(oldest.unwrap_or(0));
                    let cause = add(Root::Cycle(cycle.clone()));
                    cycle.iter().for_each(|step| seen[step.node] = Seen::Behind(cause));
                    break cause;
                }
                (Seen::Not, None) => {
                    let cause = add(Root::Node(node));
                    seen[node] = Seen::Behind(cause);
                    break cause;
                }
                (Seen::Not, Some(step)) => {
                    seen[node] = Seen::OnPath(path.len());
                    path.push(step);
                    let Some(holder) = step.holder else {
                        let entry = unclaimed.entry(step.wait.group);
                        break *entry.or_insert_with(|| add(Root::Unclaimed(step)));
                    };
                    node = holder.node;
                }
            }
        };
        for step in path {
            seen[step.node] = Seen::Behind(cause);
            causes[cause].behind.push(step.node);
        }
    }
    causes
}

type Likeness<'a> = (Discriminant<Root<'a>>, Option<TaskState>, Vec<Option<Site>>);

fn likeness<'a>(graph: &Graph, root: &Root<'a>) -> Likeness<'a> {
    let submitted_at = |node: usize| match &graph.nodes[node].who {
        Who::Task(task) => Some(task.location),
        Who::Thread(_) => None,
    };
    let (state, places) = match root {
        Root::Cycle(steps) => {
            (None, steps.iter().flat_map(|it| [submitted_at(it.node), it.wait.at]).collect())
        }
        Root::Unclaimed(step) => match step.wait.want {
            Want::Buffer(_, it) if it.key.2 => (None, vec![it.write_taken_at, it.orphaned_at]),
            Want::Buffer(_, it) => (None, vec![None, it.write_taken_at, it.orphaned_at]),
            Want::Other(
                Awaited::Task(_, at)
                | Awaited::Room(at, _)
                | Awaited::Permit(at)
                | Awaited::Commute(at),
            ) => (None, vec![Some(at)]),
            Want::Other(Awaited::Memory(_)) => (None, Vec::new()),
            Want::Other(Awaited::Message(at, _)) => (None, vec![None, Some(at)]),
            Want::Other(_) | Want::OwnTasks(_) => (None, vec![step.wait.at]),
        },
        &Root::Node(node) => {
            let state = graph.nodes[node].task.map(|(state, _)| state);
            (state, vec![submitted_at(node), graph.nodes[node].blocked_at])
        }
    };
    (discriminant(root), state, places)
}
