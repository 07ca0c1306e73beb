//! The tests that every Epochal scheduler must pass: values and epochs, access patterns, failures, scopes, routes,
//! batches, blocking waits and the task tools. [`suite!`] runs them all on one scheduler.

#[cfg(not(loom))]
#[doc(hidden)]
pub mod cases;
#[doc(hidden)]
pub mod child;
#[doc(hidden)]
pub mod heap;
#[cfg(not(loom))]
mod mixed_program;
#[cfg(not(loom))]
mod nested_program;
#[doc(hidden)]
pub mod program;
#[doc(hidden)]
pub mod support;

/// Makes a module of tests for one scheduler.
///
/// The closure makes a new scheduler whose failure hook is the given one. Dropping that scheduler
/// must cancel its queued tasks and wait for its running ones. A test that hangs fails after 300
/// seconds, or after `EPOCHAL_TEST_SECONDS`. `suite!(name, no_threads, make)` is for a scheduler that runs tasks only in its maker's waits.
///
/// ```
/// use epochal::prelude::*;
///
/// epochal_contract::suite!(three_participants, |hook| {
///     PoolScheduler::builder().participants(3).failure_hook(move |e| hook(e)).build().unwrap()
/// });
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! suite {
    ($name:ident, no_threads, $make:expr) => {
        $crate::suite!(@with $name, $make, $crate::support::Subject::no_threads);
    };
    ($name:ident, $make:expr) => {
        $crate::suite!(@with $name, $make, ::core::convert::identity);
    };
    (@with $name:ident, $make:expr, $profile:path) => {
        mod $name {
            #[allow(unused_imports)]
            use super::*;

            fn subject() -> $crate::support::Subject {
                $profile($crate::support::Subject::new(|hook| $crate::support::erase($make, hook)))
            }

            $crate::requirements_cases!(requirements);
            $crate::values_cases!(values);
            $crate::commutative_cases!(commutative);
            $crate::reductions_cases!(reductions);
            $crate::partitions_cases!(partitions);
            $crate::parts_of_parts_cases!(parts_of_parts);
            $crate::delegation_cases!(delegation);
            $crate::libraries_cases!(libraries);
            $crate::repeats_cases!(repeats);
            $crate::failures_cases!(failures);
            $crate::causes_cases!(causes);
            $crate::scopes_cases!(scopes);
            $crate::depth_cases!(depth);
            $crate::routes_cases!(routes);
            $crate::wakes_cases!(wakes);
            $crate::batches_cases!(batches);
            $crate::forks_cases!(forks);
            $crate::waits_cases!(waits);
            $crate::joins_cases!(joins);
            $crate::stopping_cases!(stopping);
            $crate::turns_cases!(turns);
            $crate::channels_cases!(channels);
            $crate::pipelines_cases!(pipelines);
            $crate::timers_cases!(timers);
            $crate::priorities_cases!(priorities);
            $crate::local_cases!(local);
        }
    };
}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/tasks.md")]
#[doc = include_str!("../../docs/data.md")]
#[doc = include_str!("../../docs/repeat.md")]
#[doc = include_str!("../../docs/loops.md")]
#[doc = include_str!("../../docs/schedulers.md")]
#[doc = include_str!("../../docs/memory.md")]
#[doc = include_str!("../../docs/debugging.md")]
#[doc = include_str!("../../docs/neighbours.md")]
#[doc = include_str!("../../docs/embedding.md")]
#[doc = include_str!("../../docs/firmware.md")]
#[cfg_attr(feature = "numa", doc = include_str!("../../docs/numa.md"))]
struct CodeInTheDocs;
