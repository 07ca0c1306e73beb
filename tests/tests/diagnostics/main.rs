//! Reports, snapshots, traces and the explorer.
#![cfg(not(loom))]

mod deadlocks;
mod explorer;
mod names;
mod pictures;
mod registry;
mod repeats;
#[cfg(unix)]
mod signal;
#[cfg(feature = "tracing")]
mod spans;
mod traces;

use std::panic::Location;

/// "file:line:", for the line that is this many below the call.
#[track_caller]
fn below(lines: u32) -> String {
    format!("{}:{}:", Location::caller().file(), Location::caller().line() + lines)
}

/// Each part is in `text`, in this order.
#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| {
        rest.split_once(part)
            .unwrap_or_else(|| panic!("{part:?} is missing or early in:\n{text}"))
            .1
    });
}
