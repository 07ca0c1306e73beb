//! Reads hwloc's XML, of version 1 or 2. hwloc's own reader can crash on a file that lacks an
//! attribute, however well formed it is.
#![forbid(unsafe_code)]

use super::layout::{Layout, MOST_NODES, Place};
use crate::BoxError;
use hwlocality::topology::export::xml::XMLExportFlags;
use roxmltree::{Document, Node as Element, ParsingOptions};
use std::str::FromStr;

/// The bit of a distance matrix's kind which says that it holds latencies.
const MEANS_LATENCY: u64 = 4;
/// For a machine that gives no sizes. It is hwloc's default for a made-up node.
const DEFAULT_MEMORY: u64 = 1 << 30;
/// hwloc's own limit for a made-up machine. Real ones have about ten levels.
const MOST_DEPTH: usize = 128;

pub(super) fn read_loaded(hwloc: &hwlocality::Topology) -> Result<Layout, BoxError> {
    read(&hwloc.export_xml(XMLExportFlags::empty())?)
}

pub(super) fn read(text: &str) -> Result<Layout, BoxError> {
    // They could expand a small file to fill the memory.
    if text.contains("<!ENTITY") {
        return Err("it declares an entity, which hwloc never does".into());
    }
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let document = Document::parse_with_options(text.trim_start_matches(is_padding), options)?;
    let tagged = |tag: &'static str| document.descendants().filter(move |it| it.has_tag_name(tag));
    let of_type = |tag, kind| tagged(tag).filter(move |it| it.attribute("type") == Some(kind));
    // In version 1 it can be a System, or a machine's only node.
    let root = tagged("object").next().ok_or("it has no Machine object")?;

    let (mut layout, mut offsets) = (Layout::default(), Vec::new());
    let is_allowed = set(root, "allowed_cpuset");
    for cpu in of_type("object", "PU") {
        let number = attribute(cpu, "os_index")?;
        layout.cpus.push(is_allowed(number).then_some(number));
        offsets.push(cpu.range().start);
    }
    let is_allowed = set(root, "allowed_nodeset");
    // One too many is enough to be refused.
    for node in of_type("object", "NUMANode").take(MOST_NODES + 1) {
        let number = attribute(node, "os_index")?;
        layout.nodes.push(place(node, number, is_allowed(number), &offsets)?);
    }
    if layout.nodes.is_empty() {
        // Version 1 gives a uniform machine's memory to the machine itself.
        layout.nodes.push(place(root, 0, true, &offsets)?);
    }
    if layout.nodes.iter().all(|node| node.memory == 0) {
        layout.nodes.iter_mut().for_each(|node| node.memory = DEFAULT_MEMORY);
    }

    for matrix in of_type("distances2", "NUMANode") {
        if attribute::<u64>(matrix, "kind")? & MEANS_LATENCY != 0 {
            let (nodes, values) = (numbers(matrix, "indexes")?, numbers(matrix, "u64values")?);
            add_latencies(&mut layout, matrix, &nodes, values)?;
        }
    }
    // Version 1 does not say what a table is of. As in hwloc, the nodes' is one of the root's
    // that has their size.
    let in_order = Vec::from_iter(layout.nodes.iter().map(|node| node.number));
    for matrix in root.children().filter(|it| it.has_tag_name("distances")) {
        if attribute::<usize>(matrix, "nbobjs")? == in_order.len() {
            // They are ratios, with six decimals.
            let value = |it| attribute(it, "value").map(|ratio: f64| (ratio * 1e6) as u64);
            let values = matrix.children().filter(|it| it.has_tag_name("latency")).map(value);
            add_latencies(&mut layout, matrix, &in_order, values.collect::<Result<_, _>>()?)?;
        }
    }
    Ok(layout)
}

/// `offsets` are where the CPUs stand in the text.
fn place(
    node: Element,
    number: usize,
    is_allowed: bool,
    offsets: &[usize],
) -> Result<Place, String> {
    if node.ancestors().nth(MOST_DEPTH).is_some() {
        return Err(format!("node {number} is more than {MOST_DEPTH} levels deep"));
    }
    let cpus_in = |part: Element| {
        let before = |offset| offsets.partition_point(|&cpu| cpu < offset);
        before(part.range().start)..before(part.range().end)
    };
    // Version 1 has the CPUs inside the node, or gives it an empty set. Later ones have them beside it.
    let is_beside = |part: &Element| {
        matches!(part.attribute("type"), Some("NUMANode" | "MemCache"))
            && cpus_in(*part).is_empty()
            && part.attribute("cpuset") != Some("0x0")
    };
    let parts = node.ancestors().skip_while(is_beside).map(cpus_in).collect();
    let memory =
        if node.has_attribute("local_memory") { attribute(node, "local_memory")? } else { 0 };
    Ok(Place { number, memory, is_allowed, parts })
}

fn add_latencies(
    layout: &mut Layout,
    matrix: Element,
    nodes: &[usize],
    values: Vec<u64>,
) -> Result<(), String> {
    if nodes.len().checked_pow(2) != Some(values.len()) {
        return Err(no_number(matrix, "distance for each pair of nodes"));
    }
    let pairs = nodes.iter().flat_map(|&from| nodes.iter().map(move |&to| (from, to)));
    // Of several tables, the first counts.
    for (pair, value) in pairs.zip(values) {
        layout.latencies.entry(pair).or_insert(value);
    }
    Ok(())
}

pub(super) fn is_padding(character: char) -> bool {
    character == '\u{feff}' || character.is_whitespace()
}

fn attribute<T: FromStr>(element: Element, name: &str) -> Result<T, String> {
    let parsed = element.attribute(name).and_then(|text| text.parse().ok());
    parsed.ok_or_else(|| no_number(element, name))
}

fn numbers<T: FromStr>(matrix: Element, tag: &str) -> Result<Vec<T>, String> {
    let lists = matrix.children().filter(|list| list.has_tag_name(tag));
    let words = lists.filter_map(|list| list.text()).flat_map(str::split_whitespace);
    words.map(|word| word.parse().map_err(|_| no_number(matrix, tag))).collect()
}

fn no_number(element: Element, name: &str) -> String {
    let line = element.document().text_pos_at(element.range().start).row;
    format!("the element on line {line} needs a number as its {name}")
}

/// A set is hexadecimal words of 32 bits, the highest first. `0xf...f` stands for all above, and
/// an absent set holds everything.
fn set(element: Element, name: &str) -> impl Fn(usize) -> bool + use<> {
    let text = element.attribute(name).unwrap_or("0xf...f");
    let word = |word: &str| u32::from_str_radix(word.trim_start_matches("0x"), 16).unwrap_or(0);
    let words = Vec::from_iter(text.rsplit(',').take_while(|&it| it != "0xf...f").map(word));
    let is_endless = text.starts_with("0xf...f");
    move |bit| words.get(bit / 32).map_or(is_endless, |word| word >> (bit % 32) & 1 == 1)
}
