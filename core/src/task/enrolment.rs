//! A task's entries in its stop token and with the observer, from admission to its end. Most tasks
//! have neither, and test one word for both.

use super::header::Header;
use super::state::Reason;
use super::{RawTask, Runnable, TaskRef};
use crate::scheduler::Route;
use crate::{StopToken, block};
#[cfg(feature = "std")]
use {
    super::observation::Observation,
    crate::observe::{self, Event, Observed},
    core::ptr::NonNull,
};

/// In place of a pointer to this, a task can have an odd word: a packed `Observation`.
pub(super) struct Enrolment {
    /// With the task's key there.
    token: Option<(StopToken, u64)>,
    #[cfg(feature = "std")]
    observation: Option<Observation>,
}

/// Links the task's inputs, and enters it in `token`. The token's lock is held across both, since
/// the task must be unshared until it is linked, and can end straight afterwards.
///
/// # Safety
/// As for `TaskRef::admit`.
#[inline(never)]
#[cfg_attr(not(feature = "std"), expect(unused_variables, reason = "nothing is observed"))]
pub(super) unsafe fn enrol(
    task: &TaskRef,
    (route, name): (Route, Option<&str>),
    token: Option<&StopToken>,
    link_inputs: unsafe fn(RawTask) -> Option<Runnable>,
) -> Option<Runnable> {
    #[cfg(feature = "std")]
    // SAFETY: the task is unshared, and leaves before it releases its inputs.
    let observation = unsafe { Observation::begin(task.0, route, name) };
    #[cfg(feature = "std")]
    if let Some(word) =
        observation.as_ref().filter(|_| token.is_none()).and_then(Observation::packed)
    {
        core::mem::forget(observation);
        // SAFETY: the task is still unshared.
        return unsafe {
            task.header().enrolment.replace(Some(NonNull::without_provenance(word)));
            link_inputs(task.0)
        };
    }
    // SAFETY: the task is still unshared.
    let link = |token| unsafe {
        let enrolment = Enrolment {
            token,
            #[cfg(feature = "std")]
            observation,
        };
        task.header().enrolment.replace(Some(block::boxed(enrolment)));
        link_inputs(task.0)
    };
    let Some(token) = token else { return link(None) };
    let mut runnable = None;
    token.list_task(|key| {
        runnable = link(Some((token.clone(), key)));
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
    #[inline]
    unsafe fn enrolment(&self) -> Option<&Enrolment> {
        // SAFETY: `RUNNING` makes the enrolment ours.
        unsafe { self.enrolment.get().filter(|word| word.is_aligned()).map(|it| it.as_ref()) }
    }

    /// It lasts until `leave`.
    #[inline]
    pub(super) unsafe fn token(&self) -> Option<&StopToken> {
        // SAFETY: passed on from the caller.
        unsafe { self.enrolment()?.token.as_ref().map(|(token, _)| token) }
    }

    #[cfg(feature = "std")]
    #[inline]
    pub(super) unsafe fn observed(&self) -> Option<Observed> {
        // SAFETY: passed on from the caller.
        let (word, enrolment) = unsafe { (self.enrolment.get()?, self.enrolment()) };
        match enrolment {
            Some(enrolment) => enrolment.observation.as_ref().map(|it| it.observed),
            None => Some(Observation::unpack(word.addr())),
        }
    }

    /// Begins an activation, unless the task's token has been stopped.
    #[inline]
    pub(super) unsafe fn resume(&self) -> bool {
        #[inline(never)]
        unsafe fn resume_enrolled(header: &Header) -> bool {
            // SAFETY: passed on from the caller.
            unsafe {
                let goes_on = !header.is_stopped();
                #[cfg(feature = "std")]
                if let task @ Some(_) = header.observed().filter(|_| goes_on) {
                    observe::tell(task, Event::Resumed(header.domain.get()));
                }
                goes_on
            }
        }
        // SAFETY: passed on from the caller.
        unsafe { self.enrolment.get().is_none() || resume_enrolled(self) }
    }

    /// Ends an activation that has not ended the task.
    #[inline]
    pub(super) unsafe fn suspend(&self) {
        #[cfg(feature = "std")]
        // SAFETY: passed on from the caller.
        if let task @ Some(_) = unsafe { self.observed() } {
            observe::tell(task, Event::Suspended);
        }
    }

    /// The task still holds its inputs.
    #[inline]
    pub(super) unsafe fn leave(&self) {
        #[inline(never)]
        unsafe fn leave_enrolled(header: &Header) {
            // SAFETY: `enrol` made the block, and taking it out of the header makes it ours.
            unsafe {
                let Some(enrolment) = header.enrolment.replace(None) else { return };
                #[cfg(feature = "std")]
                if !enrolment.is_aligned() {
                    return observe::tell(
                        Some(Observation::unpack(enrolment.addr())),
                        Event::Ended,
                    );
                }
                if let Some((token, key)) = &enrolment.as_ref().token {
                    token.unlist_task(*key);
                }
                block::destroy(enrolment);
            }
        }
        // SAFETY: passed on from the caller.
        unsafe {
            if self.enrolment.get().is_some() {
                leave_enrolled(self);
            }
        }
    }
}
