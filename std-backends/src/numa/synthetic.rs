//! Has hwloc build a made-up machine.
//!
//! hwloc is far too slow for tens of thousands of CPUs, aborts on some `indexes` and silently
//! ignores others. So it builds the same nodes with few CPUs, which are then widened and numbered.
#![forbid(unsafe_code)]

use super::layout::{Layout, MOST_NODES};
use super::notation::{self, Item};
use super::{indexes, xml};
use crate::BoxError;
use hwlocality::topology::builder::{BuildFlags, TopologyBuilder};

pub(super) fn read(description: &str) -> Result<Layout, BoxError> {
    let items = notation::items(description)?;
    let last = items.iter().rposition(Item::is_level).ok_or("it must end in pu:COUNT")?;
    let words = words_for_hwloc(&items);
    // hwloc's environment variables can impose this process's limits on a made-up machine.
    let builder = TopologyBuilder::new().with_flags(BuildFlags::INCLUDE_DISALLOWED)?;
    let builder = builder.from_synthetic(&words.join(" "));
    let builder = builder.map_err(|_| why_refused(&items, &words, last))?;
    let mut layout = xml::read_loaded(&builder.build()?)?;

    let (built, cpus) = (layout.cpus.len(), items[last].total);
    for node in &mut layout.nodes {
        node.is_allowed = true;
        node.parts.iter_mut().for_each(|it| *it = it.start * cpus / built..it.end * cpus / built);
    }
    layout.cpus = indexes::read(&items[..=last], cpus)?.into_iter().map(Some).collect();
    // Of hwloc's names for levels, only `node` and `numanode` start so.
    let numbers_nodes = |item: &Item| item.name.starts_with('n') && item.indexes.is_some();
    // Too many nodes were cut short, and are refused for that.
    if let Some(position) = items.iter().rposition(numbers_nodes)
        && layout.nodes.len() <= MOST_NODES
    {
        let numbers = indexes::read(&items[..=position], layout.nodes.len())?;
        layout.nodes.sort_by_key(|node| node.number);
        layout.nodes.iter_mut().zip(numbers).for_each(|(node, number)| node.number = number);
    }
    match items[..last].iter().find(|item| item.name.is_empty() && item.indexes.is_some()) {
        Some(item) => Err(format!("{:?} needs a name, since it has indexes", item.text).into()),
        None => Ok(layout),
    }
}

/// A level is cut off just past `MOST_NODES` parts. So either all nodes are above the cut, or
/// there are still too many.
fn words_for_hwloc(items: &[Item]) -> Vec<String> {
    let mut parts = 1;
    let word = |(position, item): (usize, &Item)| {
        let memory = item.memory.map_or(String::new(), |bytes| format!("(memory={bytes})"));
        let Some(count) = item.count else { return format!("[{}{memory}]", item.name) };
        let count = count.min(MOST_NODES / parts + 1);
        parts *= count;
        let is_repeated = items[..position].iter().any(|above| above.name == item.name);
        match &*item.name {
            "" => format!("{count}{memory}"),
            // hwloc takes each of these once only.
            "package" | "die" | "core" if is_repeated => format!("group:{count}"),
            name => format!("{name}:{count}{memory}"),
        }
    };
    items.iter().enumerate().map(word).collect()
}

/// hwloc gives no reason, so it is asked about each item alone.
fn why_refused(items: &[Item], words: &[String], last: usize) -> String {
    let refuses = |text: &str| TopologyBuilder::new().from_synthetic(text).is_err();
    let is_wrong = |&at: &usize| at != last && refuses(&format!("{} pu:1", words[at]));
    match (0..items.len()).find(is_wrong) {
        Some(at) => format!("{:?} is not a level that hwloc allows there", items[at].text),
        None if refuses(&words[last]) => {
            format!("it must end in pu:COUNT, not {:?}", items[last].text)
        }
        None => "it must name all levels or none, repeat only groups and caches, and have nodes \
                 either as one level or in square brackets"
            .into(),
    }
}
