//! Reads hwloc's XML. hwloc's own reader can crash on a file that is cut short or lacks a field.
#![forbid(unsafe_code)]

use super::layout::{Layout, Place};
use crate::BoxError;
use roxmltree::{Document, Node as Element, ParsingOptions};
use std::str::FromStr;

/// The bit of a distance matrix's kind which says that it holds latencies.
const MEANS_LATENCY: u64 = 4;

pub(super) fn read(text: &str) -> Result<Layout, BoxError> {
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let document = Document::parse_with_options(text.trim_start_matches(is_padding), options)?;
    let of_type = |tag: &'static str, kind: &'static str| {
        let matches =
            move |it: &Element| it.has_tag_name(tag) && it.attribute("type") == Some(kind);
        document.descendants().filter(matches)
    };
    let machine = of_type("object", "Machine").next().ok_or("it has no Machine object")?;
    let is_allowed = |set, number| machine.attribute(set).is_none_or(|bits| has_bit(bits, number));

    let (mut layout, mut offsets) = (Layout::default(), Vec::new());
    for cpu in of_type("object", "PU") {
        let number = attribute(cpu, "os_index")?;
        layout.cpus.push(is_allowed("allowed_cpuset", number).then_some(number));
        offsets.push(cpu.range().start);
    }
    let cpus_in = |part: Element| {
        let before = |offset| offsets.partition_point(|&cpu| cpu < offset);
        before(part.range().start)..before(part.range().end)
    };
    for node in of_type("object", "NUMANode") {
        let number = attribute(node, "os_index")?;
        let has_memory =
            node.has_attribute("local_memory") && is_allowed("allowed_nodeset", number);
        let memory = if has_memory { attribute(node, "local_memory")? } else { 0 };
        // Version 1 has the CPUs inside the node, and later ones beside it.
        let is_beside = |part: &Element| {
            matches!(part.attribute("type"), Some("NUMANode" | "MemCache"))
                && cpus_in(*part).is_empty()
        };
        let parts = node.ancestors().skip_while(is_beside).map(cpus_in).collect();
        layout.nodes.push(Place { number, memory, parts });
    }
    for matrix in of_type("distances2", "NUMANode") {
        if attribute::<u64>(matrix, "kind")? & MEANS_LATENCY != 0 {
            let nodes: Vec<usize> = numbers(matrix, "indexes")?;
            let pairs = nodes.iter().flat_map(|&from| nodes.iter().map(move |&to| (from, to)));
            layout.latencies.extend(pairs.zip(numbers::<u64>(matrix, "u64values")?));
        }
    }
    Ok(layout)
}

fn is_padding(character: char) -> bool {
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

/// A set is hexadecimal words of 32 bits, the highest first. `0xf...f` stands for all above.
fn has_bit(set: &str, bit: usize) -> bool {
    match set.rsplit(',').nth(bit / 32) {
        None | Some("0xf...f") => set.starts_with("0xf...f"),
        Some(word) => {
            let word = u32::from_str_radix(word.trim_start_matches("0x"), 16);
            word.is_ok_and(|word| word >> (bit % 32) & 1 == 1)
        }
    }
}
