//! Splits a synthetic description into items, and refuses what would crash or exhaust hwloc.
#![forbid(unsafe_code)]

use super::layout::{MOST_NODES, NUMBERS};
use super::xml::is_padding;

/// hwloc's time grows with each, and near 128 it writes past its table of them.
const MOST_LEVELS: usize = 32;

/// A level, as in `core:4` or `4`, or a node for each part of the level before: `[numa]`.
#[derive(Default)]
pub(super) struct Item<'a> {
    pub(super) text: &'a str,
    /// In lower case. It is empty where hwloc is to choose.
    pub(super) name: String,
    /// A level's parts in each part of the level before.
    pub(super) count: Option<usize>,
    /// Its parts in the whole machine.
    pub(super) total: usize,
    pub(super) memory: Option<u64>,
    pub(super) indexes: Option<&'a str>,
}

pub(super) fn items(description: &str) -> Result<Vec<Item<'_>>, String> {
    let (mut items, mut total, mut levels, mut nodes) = (Vec::new(), 1, 0, 0);
    let mut rest = description.trim_start_matches(is_padding);
    while !rest.is_empty() {
        let (text, after) = rest.split_at(item_length(rest).ok_or("a bracket is not closed")?);
        let item = Item::read(text, total)?;
        if item.is_level() {
            levels += 1
        } else {
            nodes += total
        }
        for (count, most, what) in [
            (item.total, NUMBERS, "CPUs"),
            (nodes, MOST_NODES, "nodes"),
            (levels, MOST_LEVELS, "levels"),
        ] {
            if count > most {
                return Err(format!("it has more than {most} {what}"));
            }
        }
        (total, rest) = (item.total, after.trim_start());
        items.push(item);
    }
    Ok(items)
}

fn item_length(text: &str) -> Option<usize> {
    match text.match_indices(|it: char| it.is_whitespace() || it == '(' || it == '[').next() {
        Some((0, "[")) => Some(text.find(']')? + 1),
        Some((_, "(")) => Some(text.find(')')? + 1),
        Some((end, _)) => Some(end),
        None => Some(text.len()),
    }
}

impl<'a> Item<'a> {
    pub(super) fn is_level(&self) -> bool {
        self.count.is_some()
    }

    fn read(text: &'a str, total_before: usize) -> Result<Self, String> {
        let attached = text.strip_prefix('[').and_then(|text| text.strip_suffix(']'));
        let body = attached.unwrap_or(text);
        let (head, options) =
            body.strip_suffix(')').and_then(|body| body.split_once('(')).unwrap_or((body, ""));
        let wrong = || format!("{text:?} is not like core:4, 4 or [numa], with a count above 0");
        let (name, count) = match head.split_once(':').unwrap_or(("", head)) {
            _ if attached.is_some() => (head, None),
            (name, count) => {
                (name, Some(count.parse().ok().filter(|&it| it > 0).ok_or_else(wrong)?))
            }
        };
        let name = name.to_ascii_lowercase();
        if name.starts_with(char::is_numeric) || !name.chars().all(|it| it.is_ascii_alphanumeric())
        {
            return Err(wrong());
        } else if name.starts_with("mem") {
            // hwloc accepts it, and then aborts.
            return Err(format!("{text:?} is not a level that hwloc can build"));
        }
        let total = total_before.saturating_mul(count.unwrap_or(1));
        let mut item = Self { text, name, count, total, ..Self::default() };
        for option in options.split_whitespace() {
            let wrong = || format!("{option:?} is not like memory=8GiB, size=1MB or indexes=0,8");
            match option.split_once('=').ok_or_else(wrong)? {
                ("memory", size) => item.memory = Some(bytes(size).ok_or_else(wrong)?),
                ("size" | "memorysidecachesize", size) if bytes(size).is_some() => (),
                ("indexes", indexes) => item.indexes = Some(indexes),
                _ => return Err(wrong()),
            }
        }
        Ok(item)
    }
}

/// hwloc lets a size overflow, and before 2.9 it has other units.
fn bytes(size: &str) -> Option<u64> {
    let (number, unit) = size.split_at(size.find(char::is_alphabetic).unwrap_or(size.len()));
    let factor = match unit.to_ascii_lowercase().as_bytes() {
        [] => 1,
        [prefix, rest @ ..] => {
            let base: u64 = match rest {
                b"b" => 1000,
                b"ib" => 1024,
                _ => return None,
            };
            base.pow(b"kmgt".iter().position(|it| it == prefix)? as u32 + 1)
        }
    };
    number.parse::<u64>().ok()?.checked_mul(factor)
}
