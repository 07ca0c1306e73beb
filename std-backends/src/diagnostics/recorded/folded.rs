//! The recorded tasks as a Graphviz graph with one node for each name.

use super::Trace;
use super::kinds::Kinds;
use super::svg::colour;
use crate::diagnostics::text::{Count, DotLabel};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{self, Write};
use std::time::Duration;

pub(super) const MOST_NAMES: usize = 64;

pub(super) fn write(trace: &Trace, mut to: impl Write) -> io::Result<()> {
    let Kinds { of_tasks, all } = Kinds::new(trace, MOST_NAMES);
    let path = Vec::from_iter(trace.critical_path.iter().map(|&(task, _)| of_tasks[task]));
    let critical = BTreeSet::from_iter(&path);
    let critical_steps = BTreeSet::from_iter(path.windows(2).map(|pair| (pair[0], pair[1])));

    writeln!(
        to,
        "digraph names {{\n  node [shape=box, style=filled, fontname=Helvetica]\n  edge [fontname=Helvetica, fontsize=10]"
    )?;
    writeln!(to, "  label={}", DotLabel(&[&trace.dropped.warning().unwrap_or_default()]))?;
    for (number, kind) in all.iter().enumerate().filter(|(_, kind)| kind.work > 0) {
        let mut work = format!("{:.1?}", Duration::from_nanos(kind.work));
        // A batch that no task started has none.
        if kind.tasks > 0 {
            work += &format!(" in {}", Count(kind.tasks, "task"));
        }
        let (fill, width) = (colour(number), if critical.contains(&number) { 3 } else { 1 });
        let label = DotLabel(&[&kind.label, &work]);
        writeln!(to, "  k{number} [label={label}, fillcolor=\"{fill}80\", penwidth={width}]")?;
    }

    // By two kinds, the tasks of the second that follow one of the first.
    let mut followers = BTreeMap::<_, HashSet<_>>::new();
    for edge in &trace.edges {
        let [from, into] = [edge.from.0, edge.to.0].map(|slice| trace.slices[slice].task);
        if !trace.tasks[from].is_batch() && !trace.tasks[into].is_batch() {
            followers.entry((of_tasks[from], of_tasks[into])).or_default().insert(into);
        }
    }
    for (step @ (from, into), tasks) in followers {
        let width = if critical_steps.contains(&step) { 3 } else { 1 };
        writeln!(to, "  k{from} -> k{into} [label=\" {}\", penwidth={width}]", tasks.len())?;
    }
    writeln!(to, "}}")?;
    to.flush()
}
