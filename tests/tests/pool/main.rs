//! What the pool promises beyond the suite.
#![cfg(not(loom))]

#[macro_use]
extern crate epochal_contract;

mod admission;
mod blocking;
mod budget;
mod forks;
mod iterators;
mod nesting;
mod options;
mod order;
mod placement;
mod priorities;
mod remnant;
mod repeats;
mod shutdown;
mod sizes;
#[cfg(target_os = "linux")]
mod sleeping;
mod stealing;
mod streams;
mod window;

use epochal::PoolBuilder;
use epochal::prelude::*;
use epochal_contract::support::{DEADLINE, until};

/// A pool that never runs out of patience, so that a slow machine cannot change what it does.
fn patient(participants: usize) -> PoolBuilder {
    PoolScheduler::builder().participants(participants).patience(2 * DEADLINE)
}

fn pool(participants: usize) -> PoolScheduler {
    patient(participants).build().unwrap()
}
