//! Who waits for whom, as a Graphviz graph.

use super::Snapshot;
use super::causes::{self, Root, Step};
use super::registry::Who;
use super::report;
use super::waits::Group;
use crate::diagnostics::text::{Count, DotLabel};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{self, Write};

const MOST_NODES: usize = 300;
const CAUSE: &str = r##"color="#c62828", penwidth=2"##;

pub(super) fn write(snapshot: &Snapshot, mut to: impl Write) -> io::Result<()> {
    let (graph, causes) = (&snapshot.graph, causes::find(snapshot));
    let roots = causes.iter().flat_map(|cause| match &cause.root {
        Root::Cycle(steps) => steps.iter().map(|step| step.node).collect(),
        Root::Unclaimed(Step { node, .. }) | Root::Node(node) => vec![*node],
    });
    let behind = causes.iter().flat_map(|cause| cause.behind.iter().copied());
    let tasks = (0..graph.nodes.len()).filter(|&node| graph.nodes[node].task.is_some());
    let mut listed = HashSet::new();
    let wanted =
        Vec::from_iter(roots.chain(behind).chain(tasks).filter(|&node| listed.insert(node)));
    let drawn = BTreeSet::from_iter(wanted.iter().copied().take(MOST_NODES));
    let cycles = causes
        .iter()
        .filter_map(|it| if let Root::Cycle(steps) = &it.root { Some(steps) } else { None });
    let in_cycle: HashMap<_, _> =
        cycles.flatten().map(|it| (it.node, it.holder.map(|it| it.node))).collect();

    writeln!(
        to,
        "digraph waits {{\n  rankdir=LR\n  node [shape=box, fontname=Helvetica]\n  edge [fontname=Helvetica]"
    )?;
    if let more @ 1.. = wanted.len() - drawn.len() {
        writeln!(to, "  label=\"not drawn: {}\"", Count(more, "other"))?;
    }
    let drawn_of = |group: &Group| {
        Vec::from_iter(group.holders.iter().copied().filter(|holder| drawn.contains(&holder.node)))
    };
    let drawn_holders = Vec::from_iter(graph.groups.iter().map(drawn_of));
    let mut unclaimed = HashMap::new();
    for &number in &drawn {
        let node = &graph.nodes[number];
        let (name, place) = match &node.who {
            Who::Task(task) => {
                (task.name.clone().unwrap_or("task".into()), task.location.to_string())
            }
            Who::Thread(_) => {
                (report::who(node), node.blocked_at.map(ToString::to_string).unwrap_or_default())
            }
        };
        let style = if in_cycle.contains_key(&number) { CAUSE } else { "" };
        writeln!(
            to,
            "  n{number} [label={} {style}]",
            DotLabel(&[&name, &place, report::state(node)])
        )?;
        for wait in graph.waits[number].iter().take(MOST_NODES) {
            let step = Step { node: number, wait, holder: None };
            let label = DotLabel(&[&format!("waits {}", report::want(graph, &step))]).to_string();
            for holder in &drawn_holders[wait.group] {
                let style =
                    if in_cycle.get(&number) == Some(&Some(holder.node)) { CAUSE } else { "" };
                let line = if holder.is_guess { "dashed" } else { "solid" };
                writeln!(
                    to,
                    "  n{number} -> n{} [label={label} style={line} {style}]",
                    holder.node
                )?;
            }
            if graph.groups[wait.group].holders.is_empty() {
                let new = unclaimed.len();
                let target = *unclaimed.entry(wait.group).or_insert(new);
                if target == new {
                    let what = report::unclaimed(graph, &step).0;
                    let lines = Vec::from_iter(what.split_inclusive(", "));
                    writeln!(to, "  u{target} [label={} shape=note {CAUSE}]", DotLabel(&lines))?;
                }
                writeln!(to, "  n{number} -> u{target} [label={label}]")?;
            }
        }
    }
    writeln!(to, "}}")?;
    to.flush()
}
