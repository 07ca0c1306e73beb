//! What only some tasks have, from admission to their end: a stop token, and an observer's record. The
//! others test one word for both.

use super::{Header, StopToken};
use crate::sys::{block, sync::Guarded};
use crate::trace::{self, Event, Observed, TaskTrace};
use core::ptr::NonNull;

pub(crate) struct Extension(Guarded<Option<NonNull<Fields>>>);

struct Fields {
    /// With the task's key there.
    token: Option<(StopToken, u64)>,
    trace: Option<TaskTrace>,
}

/// # Safety
/// The caller holds the task `RUNNING`, or has yet to share it. What it borrows lasts until `clear`.
impl Extension {
    #[inline]
    pub(super) fn none() -> Self {
        Self(Guarded::new(None))
    }

    pub(crate) unsafe fn set(&self, token: Option<(StopToken, u64)>, trace: Option<TaskTrace>) {
        // SAFETY: passed on from the caller.
        unsafe { self.0.replace(Some(block::boxed(Fields { token, trace }))) };
    }

    #[inline]
    unsafe fn fields(&self) -> Option<&Fields> {
        // SAFETY: passed on from the caller, so they are ours.
        unsafe { self.0.get().map(|fields| fields.as_ref()) }
    }

    #[inline]
    pub(super) unsafe fn token(&self) -> Option<&StopToken> {
        // SAFETY: passed on from the caller.
        unsafe { self.fields() }?.token.as_ref().map(|(token, _)| token)
    }

    /// Whether its token has been stopped, which may not have reached the task yet.
    pub(crate) unsafe fn is_stopped(&self) -> bool {
        // SAFETY: passed on from the caller.
        unsafe { self.token() }.is_some_and(StopToken::is_stopped)
    }

    #[inline]
    pub(super) unsafe fn observed(&self) -> Option<Observed> {
        // SAFETY: passed on from the caller.
        unsafe { self.fields() }?.trace.as_ref().map(TaskTrace::observed)
    }

    /// Begins an activation, unless the task's token has been stopped.
    #[inline]
    pub(super) unsafe fn resume(&self, header: &Header) -> bool {
        #[inline(never)]
        fn resume(Fields { token, trace }: &Fields, header: &Header) -> bool {
            let goes_on = !token.as_ref().is_some_and(|(token, _)| token.is_stopped());
            if let Some(task) = trace.as_ref().filter(|_| goes_on) {
                trace::tell(Some(task.observed()), Event::Resumed(header.attributes.domain()));
            }
            goes_on
        }
        // SAFETY: passed on from the caller.
        unsafe { self.fields() }.is_none_or(|fields| resume(fields, header))
    }

    /// Ends an activation that has not ended the task.
    #[inline]
    pub(super) unsafe fn suspend(&self) {
        // SAFETY: passed on from the caller.
        if let task @ Some(_) = unsafe { self.observed() } {
            trace::tell(task, Event::Suspended);
        }
    }

    /// The task still holds its inputs, which its probe looks at.
    #[inline]
    pub(crate) unsafe fn clear(&self) {
        #[inline(never)]
        unsafe fn destroy(fields: NonNull<Fields>) {
            // SAFETY: `set` made the block, and taking it out of the header made it ours.
            unsafe {
                fields.as_ref().token.iter().for_each(|(token, key)| token.unlist_task(*key));
                block::destroy(fields);
            }
        }
        // SAFETY: passed on from the caller.
        unsafe {
            if let Some(fields) = self.0.get() {
                self.0.replace(None);
                destroy(fields);
            }
        }
    }
}
