//! Timers, which suspend the task and not its thread.
#![forbid(unsafe_code)]

mod clock;

pub(crate) use clock::{VirtualClock, wake_at};

use crate::backend::PendingWork;
use crate::{Error, ErrorKind};
use clock::{Clock, Key};
use std::fmt;
use std::future::poll_fn;
use std::panic::Location;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

/// How often a scheduler looks whether a limit must give way, while it waits for something that sends no word.
pub(crate) const RECHECK_PERIOD: Duration = Duration::from_millis(4);

/// The time on the current scheduler's clock, which is virtual for a
/// [`DebugScheduler`](crate::DebugScheduler). Call it inside a task or `block_on`.
pub fn now() -> Instant {
    Clock::current().now()
}

/// Suspends for `duration` from the first poll, on the clock of the scheduler that is current then.
/// It always suspends at least once. A duration too long to represent never ends.
///
/// ```
/// use epochal::prelude::*;
/// use std::time::Duration;
///
/// let slept = DebugScheduler::new().block_on(async {
///     let start = epochal::now();
///     epochal::sleep(Duration::from_secs(3600)).await; // It takes no real time.
///     epochal::now() - start
/// });
/// assert_eq!(slept, Duration::from_secs(3600));
/// ```
pub fn sleep(duration: Duration) -> Sleep {
    Sleep::new(End::After(duration))
}

/// Like [`sleep`], until [`now`] reaches `deadline`.
pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep::new(End::At(deadline))
}

/// Awaits `future`, or drops it once `duration` has passed since the first poll. That cancels a
/// [`Task`](crate::Task), and detaches a [`JoinHandle`](crate::JoinHandle).
///
/// # Errors
/// [`TimedOut`](ErrorKind::TimedOut), unless `future` is ready by the poll that finds the time up.
#[track_caller]
pub fn timeout<F: IntoFuture>(
    duration: Duration,
    future: F,
) -> impl Future<Output = Result<F::Output, Error>> {
    let (location, future) = (Location::caller(), future.into_future());
    async move {
        // Before the future's first poll, which may take long.
        let (mut future, mut timer) = (pin!(future), sleep(duration));
        timer.is_work = false;
        timer.start();
        crate::backend::checkpoint().await;
        poll_fn(|cx| {
            let mut output = future.as_mut().poll(cx);
            if output.is_pending() && Pin::new(&mut timer).poll(cx).is_ready() {
                // It may only have yielded at a checkpoint.
                output = crate::backend::with_fresh_checkpoints(|| future.as_mut().poll(cx));
                if output.is_pending() {
                    let why = format!("what it waits for has not happened within {duration:?}");
                    return Poll::Ready(Err(Error::new(ErrorKind::TimedOut, location, why)));
                }
            }
            output.map(Ok)
        })
        .await
    }
}

/// What [`sleep`] and [`sleep_until`] return.
#[must_use = "futures do nothing unless they are awaited"]
pub struct Sleep {
    end: End,
    /// Chosen by the first poll, since a future is often made outside its scheduler.
    clock: Option<Arc<Clock>>,
    key: Option<Key>,
    was_polled: bool,
    /// Whether windows and budgets hold for it. They must not for a timeout, which would then run out.
    is_work: bool,
}

#[derive(Debug)]
enum End {
    After(Duration),
    At(Instant),
    Never,
}

impl Sleep {
    fn new(end: End) -> Self {
        Self { end, clock: None, key: None, was_polled: false, is_work: true }
    }

    fn start(&mut self) {
        let clock = self.clock.get_or_insert_with(Clock::current);
        if let End::After(duration) = self.end {
            self.end = clock.now().checked_add(duration).map_or(End::Never, End::At);
        }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.start();
        let Self { end: End::At(deadline), clock: Some(clock), key, was_polled, is_work } =
            &mut *self
        else {
            return Poll::Pending;
        };
        let is_first_poll = !std::mem::replace(was_polled, true);
        if !clock.set(*deadline, key, cx.waker(), is_work.then(PendingWork::begin)) {
            if !is_first_poll {
                return Poll::Ready(());
            }
            // Or a loop that has fallen behind would keep its thread, and could not be cancelled.
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let (Some(clock), Some(key)) = (&self.clock, self.key) {
            clock.unset(key);
        }
    }
}

impl fmt::Debug for Sleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sleep").field(&self.end).finish()
    }
}
