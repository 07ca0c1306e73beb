//! Reads the part of hwloc's notation that shapes nodes. hwloc's own reader can abort on the rest.
#![forbid(unsafe_code)]

use super::layout::{Layout, NUMBERS, Place};
use crate::BoxError;

const LEVELS: [&str; 9] = ["group", "package", "die", "node", "l3", "l2", "l1", "core", "pu"];
const UNITS: [(&str, u32); 5] = [("KiB", 10), ("MiB", 20), ("GiB", 30), ("TiB", 40), ("", 0)];

pub(super) fn read(description: &str) -> Result<Layout, BoxError> {
    // How many parts the machine has at each level so far, and down to the nodes.
    let (mut totals, mut nodes, mut last) = (vec![1], None, "");
    let mut rest = description.trim_start();
    while !rest.is_empty() {
        let (level, after) = rest.split_at(rest.find([' ', '(']).unwrap_or(rest.len()));
        let (options, after) = match after.strip_prefix('(') {
            Some(inside) => inside.split_once(')').ok_or("a bracket is not closed")?,
            None => ("", after),
        };
        let (name, count) = (level.split_once(':'))
            .and_then(|(name, count)| Some((name, count.parse::<usize>().ok()?)))
            .filter(|(name, count)| LEVELS.contains(name) && *count > 0)
            .ok_or_else(|| format!("{level:?} is not NAME:COUNT with a name from {LEVELS:?}"))?;
        let total = count.checked_mul(totals[totals.len() - 1]).filter(|&total| total <= NUMBERS);
        totals.push(total.ok_or_else(|| format!("it has more than {NUMBERS} CPUs"))?);
        if name == "node" && nodes.is_none() {
            nodes = Some((totals.clone(), options));
        } else if name == "node" || !options.is_empty() {
            return Err("it can have one level of nodes, and only that takes options".into());
        }
        (last, rest) = (name, after.trim_start());
    }
    if last != "pu" {
        return Err("it must end in pu:COUNT".into());
    }

    let cpus = totals[totals.len() - 1];
    let (totals, options) = nodes.unwrap_or((vec![1], ""));
    let count = totals[totals.len() - 1];
    let (numbers, memory) = read_options(options, count)?;
    let place = |(index, number)| {
        let part = |total: &usize| {
            let (size, first) = (cpus / total, index * (cpus / count));
            first - first % size..first - first % size + size
        };
        Place { number, memory, parts: totals.iter().rev().map(part).collect() }
    };
    let nodes = numbers.into_iter().enumerate().map(place).collect();
    Ok(Layout { cpus: (0..cpus).map(Some).collect(), nodes, ..Layout::default() })
}

/// The nodes' numbers, and the memory of each.
fn read_options(options: &str, count: usize) -> Result<(Vec<usize>, u64), String> {
    let (mut numbers, mut memory) = (Vec::from_iter(0..count), 1 << 30);
    for option in options.split_whitespace() {
        let read = match option.split_once('=') {
            Some(("memory", size)) => bytes(size).map(|bytes| memory = bytes),
            Some(("indexes", list)) => (list.split(',').map(|number| number.parse().ok()))
                .collect::<Option<Vec<_>>>()
                .filter(|list| list.len() == count)
                .map(|list| numbers = list),
            _ => None,
        };
        read.ok_or_else(|| {
            format!(
                "{option:?} is neither like memory=8GiB, nor indexes= and a number for each node"
            )
        })?;
    }
    Ok((numbers, memory))
}

fn bytes(size: &str) -> Option<u64> {
    let (number, shift) =
        UNITS.iter().find_map(|(unit, shift)| Some((size.strip_suffix(unit)?, shift)))?;
    number.parse::<u64>().ok()?.checked_mul(1 << shift)
}
