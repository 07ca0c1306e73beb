//! The report's words.

use super::Snapshot;
use super::causes::{self, Cause, Root, Step};
use super::registry::Who;
use super::waits::{Graph, Node, Want};
use crate::backend::TaskState;
use crate::diagnostics::text::Count;
use epochal_core::trace::{Access, Awaited};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{Formatter, Result};

const MOST_CAUSES: usize = 10;
const MOST_STEPS: usize = 12;
/// Of the places from which the tasks behind one cause were submitted.
const MOST_PLACES: usize = 5;

pub(super) fn write_totals(f: &mut Formatter<'_>, graph: &Graph) -> Result {
    let mut counts = BTreeMap::<_, usize>::new();
    for node in graph.nodes.iter().filter(|node| node.task.is_some()) {
        *counts.entry(state(node)).or_default() += 1;
    }
    if counts.is_empty() {
        return f.write_str(
            "no live task is registered (a pool lists its tasks only with registry(true) or EPOCHAL_REGISTRY=1)",
        );
    }
    let parts = Vec::from_iter(counts.iter().map(|(state, count)| format!("{count} {state}")));
    write!(f, "{}: {}", Count(counts.values().sum(), "live task"), parts.join(", "))
}

pub(super) fn write_causes(f: &mut Formatter<'_>, snapshot: &Snapshot) -> Result {
    let (graph, causes) = (&snapshot.graph, causes::find(snapshot));
    for cause in causes.iter().take(MOST_CAUSES) {
        write_cause(f, graph, cause)?;
    }
    match causes.len().saturating_sub(MOST_CAUSES) {
        0 => Ok(()),
        more => write!(f, "\n- and {}", Count(more, "more cause")),
    }
}

fn write_cause(f: &mut Formatter<'_>, graph: &Graph, cause: &Cause<'_>) -> Result {
    let hint = match &cause.root {
        Root::Cycle(steps) => {
            // One of several things that a task awaits may be enough for it.
            let is_unsure = |step: &Step<'_>| {
                let awaited = graph.waits[step.node].iter().filter(|wait| !wait.is_declared());
                step.holder.is_some_and(|holder| holder.is_guess) || awaited.count() > 1
            };
            write!(
                f,
                "\n- a {}cycle:",
                if steps.iter().any(is_unsure) { "possible " } else { "" }
            )?;
            for step in steps.iter().take(MOST_STEPS) {
                write!(f, "\n    {},\n      {}", wait(graph, step), holder(graph, step))?;
            }
            if let more @ 1.. = steps.len().saturating_sub(MOST_STEPS) {
                write!(f, "\n    and {}", Count(more, "more step"))?;
            }
            Some(cycle_hint(graph, steps))
        }
        Root::Unclaimed(step) => {
            let (what, hint) = unclaimed(graph, step);
            write!(f, "\n- {what}\n    {}", wait(graph, step))?;
            Some(hint)
        }
        &Root::Node(node) => {
            let node = &graph.nodes[node];
            write!(f, "\n- {} is {}", who(node), state(node))?;
            match node.blocked_at {
                Some(at) => write!(f, " in a wait at {at}")?,
                None if node.is_waiting() => {
                    f.write_str(" for something other than a value, task or channel")?
                }
                None => {}
            }
            let hint = "that can be a timer, a device, a stop token or another library's future";
            node.is_waiting().then_some(hint)
        }
    };
    if cause.alike > 0 {
        write!(f, "\n  and {} like it", Count(cause.alike, "other"))?;
    }
    write_behind(f, graph, &cause.behind)?;
    hint.map_or(Ok(()), |hint| write!(f, "\n  hint: {hint}"))
}

fn write_behind(f: &mut Formatter<'_>, graph: &Graph, behind: &[usize]) -> Result {
    let mut places = BTreeMap::<_, (usize, &Node)>::new();
    for node in behind.iter().map(|&node| &graph.nodes[node]) {
        let place = match &node.who {
            Who::Task(task) => (false, Some(task.location)),
            Who::Thread(_) => (true, node.blocked_at),
        };
        places.entry(place).or_insert((0, node)).0 += 1;
    }
    let mut places = Vec::from_iter(places);
    places.sort_by_key(|(_, (count, _))| Reverse(*count));
    if !places.is_empty() {
        f.write_str("\n  behind it:")?;
    }
    for &((is_thread, place), (count, first)) in places.iter().take(MOST_PLACES) {
        let place = place.map(ToString::to_string).unwrap_or_default();
        match (is_thread, count) {
            (false, 1) => write!(f, "\n    {}", who(first)),
            (false, _) => write!(f, "\n    {} submitted at {place}", Count(count, "task")),
            (true, 1) => write!(f, "\n    {}, blocked at {place}", who(first)),
            (true, _) => write!(f, "\n    {} blocked at {place}", Count(count, "thread")),
        }?;
    }
    match places.iter().skip(MOST_PLACES).map(|(_, (count, _))| count).sum() {
        0 => Ok(()),
        more => write!(f, "\n    and {}", Count(more, "other")),
    }
}

pub(super) fn state(node: &Node) -> &'static str {
    match node.task {
        _ if node.blocked_at.is_some() => "blocked",
        Some((TaskState::Waiting, _)) => "waiting",
        Some((TaskState::Queued, _)) => "queued",
        _ => "running",
    }
}

pub(super) fn who(node: &Node) -> String {
    match &node.who {
        Who::Task(task) => {
            let round = task.repeated.map(|(_, it)| format!(" in round {it}")).unwrap_or_default();
            match &task.name {
                Some(name) => format!("task {name:?} ({}){round}", task.location),
                None => format!("the task from {}{round}", task.location),
            }
        }
        Who::Thread(thread) => {
            thread.name().map_or("a thread".into(), |name| format!("thread {name:?}"))
        }
    }
}

fn value(access: &Access) -> String {
    access.name.as_ref().map_or("a value".into(), |name| format!("{name:?}"))
}

/// What a step waits for, as it goes on from "waits".
pub(super) fn want(graph: &Graph, step: &Step<'_>) -> String {
    match step.wait.want {
        Want::Buffer(claim, _) => {
            let access = &graph.nodes[step.node].claims[claim].access;
            format!("to {} {}", if access.writes { "write" } else { "read" }, value(access))
        }
        Want::Other(Awaited::Task(..)) => "for a task's result".into(),
        Want::Other(Awaited::Scope(_)) => "for the end of its scope".into(),
        Want::Other(Awaited::Room(made_at, _)) => {
            format!("for room in the full channel from {made_at}")
        }
        Want::Other(Awaited::Message(made_at, _)) => {
            format!("for a message in the channel from {made_at}")
        }
        Want::Other(Awaited::Commute(_)) => "for its turn among commutative writes".into(),
        Want::Other(Awaited::Memory(bytes)) => format!("for {bytes} bytes in the memory budget"),
        Want::Other(_) => "for a permit".into(),
        Want::OwnTasks(_) => "for the tasks that it repeats".into(),
    }
}

fn wait(graph: &Graph, step: &Step<'_>) -> String {
    let at = step.wait.at.map(|at| format!(" at {at}")).unwrap_or_default();
    format!("{} waits{at} {}", who(&graph.nodes[step.node]), want(graph, step))
}

fn holder(graph: &Graph, step: &Step<'_>) -> String {
    let Some(holder) = step.holder else { return String::new() };
    let who = if holder.node == step.node { "it".into() } else { who(&graph.nodes[holder.node]) };
    let has = match holder.at {
        _ if holder.is_guess => "seems to have captured".into(),
        Some((at, true)) => format!("acquired at {at}"),
        Some((at, false)) => format!("awaits at {at}"),
        None => "has declared".into(),
    };
    match step.wait.want {
        Want::Buffer(_, obstacle) => match obstacle.write_taken_at {
            Some(at) if obstacle.key.2 => {
                format!("after the write taken at {at}, which {who} {has}")
            }
            _ if obstacle.key.2 => format!("after a write, which {who} {has}"),
            _ => format!("after a read, which {who} {has}"),
        },
        Want::Other(Awaited::Room(..)) => format!("whose receiver {who} seems to have"),
        Want::Other(Awaited::Message(..)) => format!("whose sender {who} seems to have"),
        Want::Other(Awaited::Scope(_)) => format!("which includes {who}"),
        Want::Other(_) => format!("that of {who}"),
        Want::OwnTasks(_) => format!("which include {who}"),
    }
}

fn cycle_hint(graph: &Graph, steps: &[Step<'_>]) -> &'static str {
    let has = |test: fn(&Want) -> bool| steps.iter().any(|step| test(&step.wait.want));
    let is_task = |step: &Step<'_>| graph.nodes[step.node].task.is_some();
    match steps {
        _ if has(|want| matches!(want, Want::OwnTasks(_))) => {
            "a graph holds its values until its last round has ended; declare the value to the recorded \
             task, and wait for nothing that comes after the graph"
        }
        _ if has(|want| matches!(want, Want::Other(Awaited::Room(..)))) => {
            "a full channel moves only when its receiver runs; receive before waiting for the sender, \
             or give the channel more room"
        }
        _ if has(|want| matches!(want, Want::Other(Awaited::Message(..)))) => {
            "a receiver waits until every sender is dropped; send or drop the sender before waiting"
        }
        _ if has(|want| matches!(want, Want::Other(Awaited::Task(..) | Awaited::Scope(_)))) => {
            "a task waits for a later one, which needs something that it still has; release that first"
        }
        [_] if has(|want| matches!(want, Want::Buffer(_, obstacle) if !obstacle.key.2)) => {
            "a read that is still held keeps the next write out; drop it before waiting for that write"
        }
        [_] => "a write that is still held keeps all later access out; commit() or skip() it first",
        _ if steps.iter().all(is_task) => {
            "the first task waits for one that was submitted after it; take buffers in an order in \
             which the tasks can run"
        }
        _ => "a thread waits while a buffer or guard is still held; drop or commit() that first",
    }
}

/// What is in the way, and a hint.
pub(super) fn unclaimed(graph: &Graph, step: &Step<'_>) -> (String, &'static str) {
    match step.wait.want {
        Want::Buffer(claim, obstacle) => {
            let value = value(&graph.nodes[step.node].claims[claim].access);
            let (what, hint) = match (obstacle.key.2, obstacle.write_taken_at) {
                (true, at) => (
                    format!(
                        "the write of {value}{}",
                        at.map(|at| format!(" taken at {at}")).unwrap_or_default()
                    ),
                    "if the application has it, declare it to a task, commit() it or skip() it; \
                     a partition or a split holds its write until it is dropped, and its parts' buffers are gone",
                ),
                (false, at) => (
                    format!(
                        "a read of {value}{}",
                        at.map(|at| format!(" from before the write at {at}")).unwrap_or_default()
                    ),
                    "drop that buffer or guard, and its clones, before waiting",
                ),
            };
            let guard = obstacle.orphaned_at.map(|at| format!(", and acquired at {at},"));
            (
                format!(
                    "{what}{} is still held, and by no task that is known",
                    guard.unwrap_or_default()
                ),
                hint,
            )
        }
        Want::Other(Awaited::Room(at, _)) => (
            format!("the channel from {at} is full, and no task is known to have its receiver"),
            "receive from it meanwhile, drop the receiver, or give the channel more room",
        ),
        Want::Other(Awaited::Message(at, _)) => (
            format!("the channel from {at} is empty, and no task is known to have a sender"),
            "it closes only once every sender is dropped, the first one included",
        ),
        Want::Other(Awaited::Permit(at)) => (
            format!("the semaphore from {at} has no free permit"),
            "look for a permit that is held across a wait",
        ),
        Want::Other(Awaited::Commute(at)) => (
            format!("another of the commutative writes that began at {at} has the value"),
            "look for one that waits for another of them",
        ),
        Want::Other(Awaited::Memory(_)) => (
            "the memory budget is full".into(),
            "it holds while any task runs, sleeps or blocks; look for one that waits for these, or raise it",
        ),
        Want::Other(Awaited::Task(_, at)) => (
            format!("the task from {at} is not registered"),
            "turn on the registry of its scheduler",
        ),
        Want::Other(_) | Want::OwnTasks(_) => (
            "the tasks of a scope are not registered".into(),
            "turn on the registry of its scheduler",
        ),
    }
}
