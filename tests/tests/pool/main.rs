//! What the pool promises beyond the suite.
#![cfg(not(loom))]

/// Defines tests that fail on a deadline instead of hanging.
macro_rules! tests {
    ($(fn $name:ident() $body:block)*) => {
        $(#[test] fn $name() { epochal_contract::support::within_deadline(|| $body) })*
    };
}

mod blocking;
mod budget;
mod options;
mod shutdown;
mod stealing;
mod window;

use epochal::PoolBuilder;
use epochal::prelude::*;
use epochal_contract::support::DEADLINE;

/// A pool that never runs out of patience, so that a slow machine cannot change what it does.
fn patient(participants: usize) -> PoolBuilder {
    PoolScheduler::builder().participants(participants).patience(2 * DEADLINE)
}

fn pool(participants: usize) -> PoolScheduler {
    patient(participants).build().unwrap()
}

/// For states of the pool that announce themselves to nobody.
fn until(condition: impl Fn() -> bool) {
    while !condition() {
        std::thread::yield_now();
    }
}
