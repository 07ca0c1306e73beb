//! Fork-join, and the loops that are built on it.
//!
//! A *fork* leaves its second half on the stack as a job, and runs the first. An outermost join that has no slot
//! takes one as a batch of one item. Idle workers come as ordinary tasks, so a backend needs to know nothing of this.
//!
//! | File | Holds |
//! |---|---|
//! | `job` | one half, and the latch that tells of its end |
//! | `forks` | one thread's halves, of which it offers the oldest |
//! | `team` | stealing, waiting, and the calls for help |
//! | `items`, `loops` | what a loop goes over, and when it splits |
//! | `iterators` | paralight's iterators, as loops |

mod forks;
mod items;
#[cfg(feature = "paralight-0_0_12")]
mod iterators;
mod job;
mod loops;
mod team;

pub use forks::join_on;
pub use items::{Chunks, Divisible, Items, chunks};
pub(crate) use loops::{reduce, reduce_in_order};

use crate::raw::{Link, context};

#[inline]
pub(crate) fn join<A: Send, B: Send>(
    link: Link<'_>,
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    let join = |forks: &forks::Forks| forks.join(a, b);
    context::under(link.attributes.token, || forks::enter(link, join))
}
