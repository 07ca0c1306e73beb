//! The cases, by topic. Each gets a new scheduler, and must leave no failure unhandled.

/// Defines the cases, and a macro `$list` that makes a test of each.
macro_rules! cases {
    ($list:ident: $(fn $case:ident($subject:ident) $body:block)*) => {
        $(pub fn $case($subject: &crate::support::Subject) $body)*
        cases!(@list $list ($) $($case)*);
    };
    (@list $list:ident ($d:tt) $($case:ident)*) => {
        #[doc(hidden)]
        #[macro_export]
        macro_rules! $list {
            ($d topic:ident) => {
                mod $d topic {
                    $(#[test]
                    fn $case() {
                        $d crate::support::run_case(super::subject, stringify!($case), $d crate::cases::$d topic::$case);
                    })*
                }
            };
        }
    };
}

pub mod batches;
pub mod causes;
pub mod channels;
pub mod commutative;
pub mod delegation;
pub mod depth;
pub mod failures;
pub mod forks;
pub mod joins;
pub mod libraries;
pub mod local;
pub mod partitions;
pub mod parts_of_parts;
pub mod pipelines;
pub mod priorities;
pub mod reductions;
pub mod repeats;
pub mod requirements;
pub mod routes;
pub mod scopes;
pub mod stopping;
pub mod timers;
pub mod turns;
pub mod values;
pub mod waits;
pub mod wakes;
