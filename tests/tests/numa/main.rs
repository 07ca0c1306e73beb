//! The NUMA scheduler: `bash .ci/run numa`. Most tests use made-up machines. Those in `kernel` and
//! `restricted` use the real one, and also run in guests with several nodes.
#![cfg(not(loom))]

#[macro_use]
extern crate epochal_contract;

mod batches;
mod buffers;
mod dispatch;
mod files;
mod kernel;
mod machines;
mod notation;
mod other_processors;
mod restricted;
mod spanning;

use epochal::FailureHook;
use epochal::numa::{NumaBuilder, Topology};
use epochal::prelude::*;
use epochal_contract::support::DEADLINE;
use std::sync::Arc;

fn synthetic(description: &str) -> NumaBuilder {
    NumaScheduler::builder().topology(Topology::synthetic(description).unwrap())
}

/// It never runs out of patience, so that a slow machine cannot change what it does.
fn patient(builder: NumaBuilder) -> Arc<NumaScheduler> {
    builder.patience(2 * DEADLINE).build().unwrap().into()
}

/// A task's body that tells which node it ran on.
fn whereabouts(numa: &Arc<NumaScheduler>) -> impl Fn() -> usize + Clone + Send + use<> {
    let numa = numa.clone();
    move || numa.current_node().unwrap()
}

fn hooked(builder: NumaBuilder, hook: FailureHook) -> NumaScheduler {
    builder.failure_hook(move |error| hook(error)).build().unwrap()
}

/// One node's route, and the scheduler behind it.
struct OnNode(epochal::Route, #[expect(dead_code, reason = "it keeps running")] NumaScheduler);

impl Scheduler for OnNode {
    fn link(&self) -> epochal::backend::Link<'_> {
        self.0.link()
    }
}

suite!(this_machine, |hook| hooked(NumaScheduler::builder(), hook));
suite!(two_nodes, |hook| hooked(synthetic("node:2 pu:1"), hook));
suite!(three_nodes_stealing, |hook| hooked(
    synthetic("node:3 pu:2").steal_across_nodes(true),
    hook
));
suite!(route_to_one_of_two_nodes, |hook| {
    let numa = hooked(synthetic("node:2 pu:1").steal_across_nodes(true), hook);
    OnNode(numa.node(1), numa)
});
