//! Makes a loop of awaits that are always ready yield now and then, so that stops, timeouts and
//! other tasks get a turn.
#![forbid(unsafe_code)]

use super::context;
use core::task::{Context, Poll};

/// Each future that can be ready at once has one. It never yields twice in a row, so a future that
/// shares its task with a busy one still ends.
#[derive(Debug, Default)]
pub(crate) struct Checkpoint {
    /// Only `std` counts checkpoints, and elsewhere every byte of a future counts.
    has_just_yielded: [bool; cfg!(feature = "std") as usize],
}

impl Checkpoint {
    /// Whether the caller must wake itself and return `Pending`.
    #[inline]
    pub(crate) fn is_due(&mut self, cx: &Context<'_>) -> bool {
        // A waker that does nothing has no data. Its owner polls only once, as `now_or_never` does.
        let Some(yields) = self.has_just_yielded.first_mut() else { return false };
        *yields = !*yields && context::pass_checkpoint() && !cx.waker().data().is_null();
        *yields
    }

    #[inline]
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<()> {
        if self.is_due(cx) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(())
    }
}

/// Yields only if the running task or `block_on` has gone through 128 of Epochal's futures without
/// suspending, or a few since the task was cancelled. Await it in a future of your own that can always
/// be ready.
pub fn checkpoint() -> impl Future<Output = ()> + Unpin {
    let mut checkpoint = Checkpoint::default();
    core::future::poll_fn(move |cx| checkpoint.poll(cx))
}
