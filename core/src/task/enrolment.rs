//! A task's entry in the stop token that it was admitted under, from admission to its end.

use super::header::Header;
use super::state::Reason;
use super::{RawTask, Runnable, TaskRef};
use crate::{StopToken, block};

pub(super) struct Enrolment {
    token: StopToken,
    key: u64,
}

/// Links the task's inputs, and enters it in `token`. The token's lock is held across both, since
/// the task must be unshared until it is linked, and can end straight afterwards.
///
/// # Safety
/// As for `JoinHandle::admit`.
#[inline(never)]
pub(super) unsafe fn enrol(
    task: &TaskRef,
    token: &StopToken,
    link_inputs: unsafe fn(RawTask) -> Option<Runnable>,
) -> Option<Runnable> {
    let mut runnable = None;
    token.list_task(|key| {
        // SAFETY: the task is still unshared.
        unsafe {
            let enrolment = block::boxed(Enrolment { token: token.clone(), key });
            task.header().enrolment.replace(Some(enrolment));
            runnable = link_inputs(task.0);
        }
        task.clone()
    });
    if token.is_stopped() {
        task.cancel(Reason::Requested);
    }
    runnable
}

/// # Safety
/// The caller holds the task `RUNNING`.
impl Header {
    /// It lasts until `leave_token`.
    #[inline]
    pub(super) unsafe fn token(&self) -> Option<&StopToken> {
        // SAFETY: `RUNNING` makes the enrolment ours.
        unsafe { self.enrolment.get().map(|enrolment| &enrolment.as_ref().token) }
    }

    #[inline]
    pub(super) unsafe fn leave_token(&self) {
        #[inline(never)]
        unsafe fn leave(header: &Header) {
            // SAFETY: `enrol` made the block, and taking it out of the header makes it ours.
            unsafe {
                let Some(enrolment) = header.enrolment.replace(None) else { return };
                enrolment.as_ref().token.unlist_task(enrolment.as_ref().key);
                block::destroy(enrolment);
            }
        }
        // SAFETY: passed on from the caller.
        unsafe {
            if self.token().is_some() {
                leave(self);
            }
        }
    }
}
