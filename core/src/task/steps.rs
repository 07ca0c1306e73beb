//! The steps of a task's life that do not depend on where it is stored.
//!
//! Unoptimised code has a place on the stack for each move of a result, which may be large. Those steps
//! are not inlined there, so that their frames do not add up.

use super::body::{Body, Failure};
use crate::access::{EachInput, Inputs};
use crate::raw::{RawTask, ReadyTasks, Reason, contain, context};
use crate::sys::{Error, ErrorKind, HAS_ALLOC, unwind};
use core::mem;
use core::pin::Pin;
use core::ptr::NonNull;
use core::task::{Context, Poll, Waker};

/// # Safety
/// The caller holds the task `RUNNING`, and the body and inputs are the task's own.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) unsafe fn poll<B: Body>(
    task: RawTask,
    mut body: NonNull<B>,
    inputs: &Inputs<B::Buffers>,
    waker: &Waker,
) -> Poll<Result<B::Output, Error>> {
    // SAFETY: `RUNNING` makes the body ours, and it never moves. A task is first woken when all of
    // its inputs are ready.
    unsafe {
        let location = task.header().location;
        let body = Pin::new_unchecked(body.as_mut());
        let mut outcome = Poll::Pending;
        let poll = || outcome = body.poll(inputs, location, &mut Context::from_waker(waker));
        let unseen = |error| task.header().unseen(error);
        let error = match unwind::catch(poll) {
            Err(panic) => unseen(panic.into_error(ErrorKind::Panicked, location)),
            Ok(()) => match outcome {
                Poll::Pending => {
                    context::settle(None);
                    return Poll::Pending;
                }
                Poll::Ready(Ok(output)) => return Poll::Ready(Ok(output)),
                Poll::Ready(Err(Failure::Input(error))) => error,
                Poll::Ready(Err(Failure::Returned(cause))) => {
                    unseen(Error::returned(cause, location))
                }
            },
        };
        Poll::Ready(Err(error))
    }
}

/// Drops the body, which can still fail the task, and then releases the inputs.
///
/// # Safety
/// As for [`poll`]. Neither is used again. `had_turn` may be false if the caller does not know.
#[inline(always)]
pub(super) unsafe fn end<B: Body>(
    task: RawTask,
    body: NonNull<B>,
    inputs: &Inputs<B::Buffers>,
    had_turn: bool,
    result: &mut Result<B::Output, Error>,
    ready: &mut ReadyTasks,
) {
    // SAFETY: `RUNNING` makes the body and the inputs' claims ours.
    unsafe {
        if let Err(error) = result {
            context::note_cause(error);
        }
        if let Err(panic) = unwind::catch(|| body.drop_in_place()) {
            let error = panic.into_error(ErrorKind::Panicked, task.header().location);
            let error = task.header().unseen(error);
            if result.is_ok() {
                discard(mem::replace(result, Err(error)));
            }
        }
        inputs.each(|input| input.finish());
        let failure = result.as_ref().err();
        context::settle(failure);
        task.header().extension.body_ended(task.header());
        inputs.each(|input| input.release(had_turn, failure, ready));
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn discard<T>(result: T) {
    contain(|| drop(result));
}

/// # Safety
/// The caller holds `task` `RUNNING`.
#[cold]
pub(super) unsafe fn cancellation(task: RawTask, reason: Reason) -> Error {
    // SAFETY: passed on from the caller.
    let (header, is_stopped) = unsafe { (task.header(), task.header().extension.is_stopped()) };
    let why = match reason {
        _ if !HAS_ALLOC => "its backend dropped it",
        Reason::Requested if is_stopped => "the token that it was admitted under was stopped",
        Reason::Requested => "its owner cancelled or dropped it",
        Reason::Lost => "another member of its when_any ended first",
        Reason::Shutdown => {
            "its scheduler shut down; wait for a task before dropping its scheduler"
        }
        Reason::Forgotten => "it was suspended, and nothing that could wake it was left",
    };
    let error = Error::new(ErrorKind::Cancelled, header.location, why);
    // Whoever asked for a cancellation knows of it.
    let was_asked_for = !matches!(reason, Reason::Shutdown | Reason::Forgotten);
    if was_asked_for { error } else { header.unseen(error) }
}
