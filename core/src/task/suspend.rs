//! Ways for a task to suspend and to move itself.

use core::future::poll_fn;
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
pub fn migrate(route: crate::Route) -> impl Future<Output = Result<(), crate::Error>> {
    use crate::scheduler::{Checkpoint, context};
    use crate::{Error, ErrorKind};
    let (location, mut checkpoint) = (core::panic::Location::caller(), Checkpoint::default());
    poll_fn(move |cx| {
        core::task::ready!(checkpoint.poll(cx));
        let Some((task, here)) = context::running_task() else {
            let why = "only a task can migrate; spawn this future instead of blocking on it";
            return Poll::Ready(Err(Error::new(ErrorKind::Refused, location, why)));
        };
        // The activation that we are in holds a reference, which this one borrows.
        core::mem::ManuallyDrop::new(super::TaskRef(task)).reroute(route)?;
        if here == Some(route) {
            return Poll::Ready(Ok(()));
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

/// The domain of the task that is polling the caller.
#[cfg(feature = "std")]
pub fn current_domain() -> Option<crate::scheduler::Domain> {
    crate::scheduler::context::task_domain()
}

/// Gives the running task another device of its domain, from its next wake on.
///
/// # Errors
/// [`Refused`](crate::ErrorKind::Refused) if its scheduler has no such device, or if the caller is
/// not a task of that domain.
#[cfg(feature = "std")]
#[track_caller]
pub fn set_domain(domain: crate::scheduler::Domain) -> Result<(), crate::Error> {
    let Some((task, _)) = crate::scheduler::context::running_task() else {
        let why = "only a task can choose a device; spawn this future instead of blocking on it";
        let location = core::panic::Location::caller();
        return Err(crate::Error::new(crate::ErrorKind::Refused, location, why));
    };
    // The activation that we are in holds a reference, which this one borrows.
    core::mem::ManuallyDrop::new(super::TaskRef(task)).set_domain(domain)
}
