//! Ways for a task to suspend and to move itself.
#![forbid(unsafe_code)]

use super::{Checkpoint, context};
use crate::sys::{Domain, Error, ErrorKind, Route};
use core::future::poll_fn;
use core::panic::Location;
use core::task::Poll;

/// Lets other ready tasks run before this one goes on.
pub fn yield_now() -> impl Future<Output = ()> {
    let mut yielded = false;
    poll_fn(move |cx| {
        if core::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

/// Moves the running task to `route`, where it goes on and resumes from then on.
///
/// # Errors
/// [`Refused`](crate::ErrorKind::Refused) if that scheduler is gone or cannot run this task, or if
/// the caller is not a task. The task stays where it is.
#[cfg(feature = "std")]
#[track_caller]
pub fn migrate(route: Route) -> impl Future<Output = Result<(), Error>> {
    let (location, mut checkpoint) = (Location::caller(), Checkpoint::default());
    poll_fn(move |cx| {
        core::task::ready!(checkpoint.poll(cx));
        let why = "only a task can migrate; spawn this future instead of blocking on it";
        let here = context::with_running_task(|task, here| task.reroute(route).map(|()| here));
        if here.ok_or_else(|| Error::new(ErrorKind::Refused, location, why))?? == Some(route) {
            return Poll::Ready(Ok(()));
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

/// The domain of the task that is polling the caller.
pub fn current_domain() -> Option<Domain> {
    context::with_running_task(|task, _| task.header().attributes.domain())
}

/// Gives the running task another device of its domain, from its next wake on.
///
/// # Errors
/// [`Refused`](crate::ErrorKind::Refused) if its scheduler has no such device, or if the caller is
/// not a task of that domain.
#[cfg(feature = "std")]
#[track_caller]
pub fn set_domain(domain: Domain) -> Result<(), Error> {
    let why = "only a task can choose a device; spawn this future instead of blocking on it";
    let location = Location::caller();
    context::with_running_task(|task, _| task.set_domain(domain))
        .ok_or_else(|| Error::new(ErrorKind::Refused, location, why))?
}

/// Like [`set_domain`], but also between the host and a device. It is for [`Prepare`](crate::backend::Prepare), before a
/// body has begun.
///
/// # Errors
/// [`Refused`](crate::ErrorKind::Refused) if its scheduler does not run that domain, or if the caller is not a task.
#[cfg(feature = "std")]
#[track_caller]
pub fn move_to_domain(domain: Domain) -> Result<(), Error> {
    let location = Location::caller();
    context::with_running_task(|task, _| task.move_to_domain(domain))
        .ok_or_else(|| Error::new(ErrorKind::Refused, location, "only a task can move"))?
}
