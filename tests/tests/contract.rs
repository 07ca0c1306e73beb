//! The suite, on each of our schedulers.
#![cfg(not(loom))]

use epochal::FailureHook;
use epochal::prelude::*;
use epochal_contract::suite;

fn debug(order: Order, hook: FailureHook) -> DebugScheduler {
    DebugScheduler::builder().order(order).failure_hook(move |error| hook(error)).build()
}

fn pool(participants: usize, hook: FailureHook) -> PoolScheduler {
    let builder = PoolScheduler::builder().participants(participants);
    builder.failure_hook(move |error| hook(error)).build().unwrap()
}

suite!(debug_fifo, |hook| debug(Order::Fifo, hook));
suite!(debug_reverse, |hook| debug(Order::Reverse, hook));
suite!(debug_random, |hook| debug(Order::Random { seed: 7 }, hook));
suite!(pool_of_1, |hook| pool(1, hook));
suite!(pool_of_2, |hook| pool(2, hook));
suite!(pool_of_8, |hook| pool(8, hook));

/// The suite's chains and nests again, a million tasks deep.
macro_rules! a_million_deep {
    ($name:ident, $make:expr) => {
        #[cfg(not(epochal_sanitizer))]
        mod $name {
            use super::*;
            use epochal_contract::support::{Subject, erase};

            fn subject() -> Subject {
                Subject::new(|hook| erase($make, hook)).with_depth(1_000_000)
            }

            epochal_contract::depth_cases!(depth);
        }
    };
}
a_million_deep!(a_million_on_debug_fifo, |hook| debug(Order::Fifo, hook));
a_million_deep!(a_million_on_debug_reverse, |hook| debug(Order::Reverse, hook));
a_million_deep!(a_million_on_debug_random, |hook| debug(Order::Random { seed: 7 }, hook));
a_million_deep!(a_million_on_pool_of_1, |hook| pool(1, hook));
a_million_deep!(a_million_on_pool_of_2, |hook| pool(2, hook));
a_million_deep!(a_million_on_pool_of_8, |hook| pool(8, hook));
