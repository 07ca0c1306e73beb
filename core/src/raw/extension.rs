//! What only some tasks have, from admission to their end: a slot in the rosters of a stop token or a scope, and an
//! observer's record. The others test one word for all of that.

use super::cohort::{Membership, NO_SLOT};
use super::{Header, ScopeState, StopToken};
use crate::sys::{block, sync::Guarded};
use crate::trace::{self, Event, Observed, TaskTrace};
use core::ptr::NonNull;

/// A `Membership`, or the address of a `Traced` with `NO_SLOT` in its low bits.
pub(crate) struct Extension(Guarded<Option<NonNull<u8>>>);

#[repr(align(64))]
struct Traced {
    trace: TaskTrace,
    membership: Option<Membership>,
}

#[inline(always)]
fn traced(word: NonNull<u8>) -> Option<*mut Traced> {
    (word.addr().get() & NO_SLOT == NO_SLOT).then(|| word.as_ptr().wrapping_sub(NO_SLOT).cast())
}

/// # Safety
/// The caller holds the task `RUNNING` or has yet to share it; or it only reads, and has its `Runnable`. What it borrows
/// lasts until the task ends.
impl Extension {
    #[inline]
    pub(super) fn none() -> Self {
        Self(Guarded::new(None))
    }

    /// It has nothing yet.
    #[inline]
    pub(crate) unsafe fn set_membership(&self, membership: Membership) {
        // SAFETY: passed on from the caller.
        unsafe { self.0.replace(Some(membership.0)) };
    }

    /// It has no trace yet.
    pub(crate) unsafe fn set_trace(&self, trace: TaskTrace) {
        // SAFETY: passed on from the caller. The block is at least that large.
        unsafe {
            let traced = block::boxed(Traced { trace, membership: self.membership() });
            self.0.replace(Some(traced.cast().add(NO_SLOT)));
        }
    }

    #[inline]
    pub(crate) unsafe fn membership(&self) -> Option<Membership> {
        // SAFETY: passed on from the caller, so the block is ours.
        unsafe {
            let word = self.0.get()?;
            traced(word).map_or(Some(Membership(word)), |traced| (*traced).membership)
        }
    }

    #[inline]
    pub(super) unsafe fn token(&self) -> Option<&StopToken> {
        // SAFETY: passed on from the caller.
        unsafe { self.membership()?.token() }
    }

    #[inline]
    pub(crate) unsafe fn scope(&self) -> Option<&ScopeState> {
        // SAFETY: passed on from the caller.
        unsafe { self.shared_scope().map(|scope| &**scope) }
    }

    #[inline]
    pub(crate) unsafe fn shared_scope(&self) -> Option<&alloc::sync::Arc<ScopeState>> {
        // SAFETY: passed on from the caller.
        unsafe { self.membership()?.scope() }
    }

    /// Whether its token has been stopped, which may not have reached the task yet.
    #[inline]
    pub(crate) unsafe fn is_stopped(&self) -> bool {
        // SAFETY: passed on from the caller.
        unsafe { self.token() }.is_some_and(StopToken::is_stopped)
    }

    #[inline]
    pub(super) unsafe fn observed(&self) -> Option<Observed> {
        // SAFETY: passed on from the caller, so the block is ours.
        unsafe { traced(self.0.get()?).map(|traced| (*traced).trace.observed()) }
    }

    /// Begins an activation, unless the task's token has been stopped.
    #[inline]
    pub(super) unsafe fn resume(&self, header: &Header) -> bool {
        #[inline(never)]
        unsafe fn resume(header: &Header) -> bool {
            // SAFETY: passed on from the caller.
            let (goes_on, task) =
                unsafe { (!header.extension.is_stopped(), header.extension.observed()) };
            if goes_on && task.is_some() {
                trace::tell(task, Event::Resumed(header.attributes.domain()));
            }
            goes_on
        }
        // SAFETY: passed on from the caller.
        unsafe { self.0.get().is_none() || resume(header) }
    }

    /// Ends an activation that has not ended the task.
    #[inline]
    pub(super) unsafe fn suspend(&self) {
        // SAFETY: passed on from the caller.
        if let task @ Some(_) = unsafe { self.observed() } {
            trace::tell(task, Event::Suspended);
        }
    }

    /// Ends its trace, and stops passing its token on. The task still holds its inputs, which its probe looks at.
    #[inline]
    pub(crate) unsafe fn body_ended(&self, header: &Header) {
        #[inline(never)]
        unsafe fn destroy(this: &Extension, traced: *mut Traced) {
            // SAFETY: `set_trace` made the block, and taking it out of the header makes it ours.
            unsafe {
                this.0.replace((*traced).membership.map(|it| it.0));
                block::destroy(NonNull::new_unchecked(traced));
            }
        }
        // SAFETY: passed on from the caller.
        if let Some(word) = unsafe { self.0.get() } {
            header.attributes.set_ending();
            // SAFETY: as above.
            traced(word).inspect(|&traced| unsafe { destroy(self, traced) });
        }
    }

    /// The task's last step, which can end its scope. Its trace has ended.
    #[inline]
    pub(crate) unsafe fn leave_rosters(&self, header: &Header) {
        #[inline(never)]
        unsafe fn leave(header: &Header, membership: Membership) {
            // SAFETY: taking it out of the header makes it ours.
            unsafe {
                header.extension.0.replace(None);
                membership.leave();
            }
            header.state.finish_unlisted();
        }
        // SAFETY: passed on from the caller.
        unsafe { self.0.get().map(|word| leave(header, Membership(word))) };
    }
}
