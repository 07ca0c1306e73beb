//! The recorded tasks and their dependencies, as a Graphviz graph.

use super::Trace;
use super::kinds::Kinds;
use super::replay::Reason;
use super::svg::{COLOURS, colour};
use crate::diagnostics::text::{Count, DotLabel};
use std::collections::HashSet;
use std::io::{self, Write};
use std::time::Duration;

/// Graphviz takes minutes over more.
const MOST_TASKS: usize = 2000;

pub(super) fn write(trace: &Trace, mut to: impl Write) -> io::Result<()> {
    let (kinds, mut seen) = (Kinds::new(trace, COLOURS.len()).of_tasks, HashSet::new());
    let ran = Vec::from_iter(
        trace.slices.iter().map(|slice| slice.task).filter(|&task| seen.insert(task)),
    );
    let (drawn, undrawn) = ran.split_at(ran.len().min(MOST_TASKS));

    writeln!(
        to,
        "digraph tasks {{\n  node [shape=box, style=filled, fontname=Helvetica]\n  edge [fontname=Helvetica, fontsize=10]"
    )?;
    let undrawn = (!undrawn.is_empty())
        .then(|| format!("not drawn: the last {}", Count(undrawn.len(), "task")));
    let remarks = Vec::from_iter(undrawn.into_iter().chain(trace.dropped.warning()));
    writeln!(to, "  label={}", DotLabel(&[&remarks.join("; ")]))?;
    for &number in drawn {
        let task = &trace.tasks[number];
        let label = DotLabel(&[&task.name(), &format!("{:.1?}", Duration::from_nanos(task.work))])
            .to_string();
        let (fill, width) = (colour(kinds[number]), if task.is_critical { 3 } else { 1 });
        writeln!(to, "  t{number} [label={label}, fillcolor=\"{fill}80\", penwidth={width}]")?;
    }

    let drawn = HashSet::<_>::from_iter(drawn);
    let critical =
        HashSet::<_>::from_iter(trace.critical_path.windows(2).map(|pair| (pair[0].0, pair[1].0)));
    let mut written = HashSet::new();
    for edge in &trace.edges {
        let (from, into) = (trace.slices[edge.from.0].task, trace.slices[edge.to.0].task);
        if !drawn.contains(&from)
            || !drawn.contains(&into)
            || !written.insert((from, into, edge.reason))
        {
            continue;
        }
        let name = |value| trace.value_names.get(&value).map_or("", |name| name);
        let (label, style) = match edge.reason {
            Reason::Wrote(value) => (name(value), "solid"),
            Reason::Read(value) => (name(value), "dashed"),
            Reason::Spawned => ("spawns", "dotted"),
            Reason::Joined => ("joins", "dotted"),
        };
        let width = if critical.contains(&(from, into)) { 3 } else { 1 };
        writeln!(
            to,
            "  t{from} -> t{into} [label={}, style={style}, penwidth={width}]",
            DotLabel(&[label])
        )?;
    }
    writeln!(to, "}}")?;
    to.flush()
}
