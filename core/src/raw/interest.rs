//! Whether a route's tasks are observed.
#![forbid(unsafe_code)]

use super::route::AtomicRoute;
use crate::sys::{Route, sync::const_fn};
use crate::trace::Interest;
use alloc::{string::String, vec::Vec};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(super) struct TraceFlags {
    /// The route whose interest counts instead.
    pub(super) whole: AtomicRoute,
    /// An `Interest`. It guards nothing, so Relaxed.
    bits: AtomicU64,
}

impl TraceFlags {
    const_fn! {
        pub(super) fn new() -> Self {
            Self { whole: AtomicRoute::unset(), bits: AtomicU64::new(0) }
        }
    }

    pub(super) fn reset(&self) {
        self.whole.store(None);
        self.bits.store(0, Relaxed);
    }
}

fn unpack(bits: u64) -> Interest {
    Interest { probes: bits >> 32 != 0, tag: bits as u32 }
}

/// For an [`Observer`](crate::trace::Observer).
impl Route {
    /// The main route of the scheduler that this one is [part of](crate::backend::Port::part_of). Once this
    /// one is gone, it is its own.
    pub fn whole(self) -> Self {
        self.with_backend_even_if_closed(|_| self.last_whole()).unwrap_or(self)
    }

    /// What is wanted of the tasks that its scheduler admits: nothing, once that is gone.
    pub fn interest(self) -> Interest {
        let read = || self.whole().with_backend_even_if_closed(|_| self.last_interest());
        self.with_backend_even_if_closed(|_| read()).flatten().unwrap_or_default()
    }

    #[inline(always)]
    pub(super) fn last_whole(self) -> Self {
        self.target().extras.interest.whole.load().unwrap_or(self)
    }

    /// It takes no count, so for a scheduler that is gone it may be a later one's.
    #[inline]
    pub(crate) fn last_interest(self) -> Interest {
        unpack(self.last_whole().target().extras.interest.bits.load(Relaxed))
    }

    /// Changes that, and returns what it was, or `None` if the scheduler is gone. `edit` may be called
    /// more than once.
    pub fn edit_interest(self, edit: impl Fn(&mut Interest)) -> Option<Interest> {
        let edited = |bits| {
            let mut interest = unpack(bits);
            edit(&mut interest);
            Some(u64::from(interest.probes) << 32 | u64::from(interest.tag))
        };
        self.with_backend(|backend| {
            let whole = backend.map(|_| self.last_whole())?;
            let bits = &whole.target().extras.interest.bits;
            whole.with_backend(|it| {
                it.and_then(|_| bits.fetch_update(Relaxed, Relaxed, edited).ok())
            })
        })
        .map(unpack)
    }

    /// See [`Backend::slot_names`](super::Backend::slot_names).
    pub fn slot_names(self) -> Vec<String> {
        self.whole().with_backend(|backend| backend.map(|it| it.slot_names())).unwrap_or_default()
    }
}
