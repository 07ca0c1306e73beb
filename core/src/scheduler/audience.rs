//! Whether a route's tasks are observed.
#![forbid(unsafe_code)]

use super::Route;
use crate::observe::Interest;
use alloc::{string::String, vec::Vec};
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64};

pub(super) struct Audience {
    /// The route whose interest counts instead. Its store pairs with the loads.
    whole: AtomicPtr<super::route::Target>,
    /// It guards nothing, so Relaxed.
    interest: AtomicU64,
}

impl Audience {
    pub(super) const fn new() -> Self {
        Self { whole: AtomicPtr::new(ptr::null_mut()), interest: AtomicU64::new(0) }
    }

    pub(super) fn reset(&self) {
        self.whole.store(ptr::null_mut(), Release);
        self.interest.store(0, Relaxed);
    }

    pub(super) fn set_whole(&self, whole: Route) {
        self.whole.store(whole.0.as_ptr(), Release);
    }
}

/// For the diagnostics of `epochal` alone, like `observe`.
#[doc(hidden)]
impl Route {
    /// The main route of the scheduler that this one leads into.
    #[inline(always)]
    pub fn whole(self) -> Self {
        NonNull::new(self.target().audience.whole.load(Acquire)).map_or(self, Self)
    }

    #[inline(always)]
    pub(crate) fn is_observed(self) -> bool {
        crate::observe::observer().is_some() && self.interest() != Interest::default()
    }

    /// What is wanted of the tasks that its scheduler admits.
    #[inline]
    pub fn interest(self) -> Interest {
        Interest::from_bits(self.whole().target().audience.interest.load(Relaxed))
    }

    /// Changes that, and returns what it was, or `None` if the scheduler is gone. `edit` may be called
    /// more than once.
    pub fn edit_interest(self, edit: impl Fn(&mut Interest)) -> Option<Interest> {
        let edited = |bits| {
            let mut interest = Interest::from_bits(bits);
            edit(&mut interest);
            Some(interest.to_bits())
        };
        self.with_backend(|backend| {
            let whole = backend.map(|_| self.whole())?;
            let bits = &whole.target().audience.interest;
            whole.with_backend(|it| {
                it.and_then(|_| bits.fetch_update(Relaxed, Relaxed, edited).ok())
            })
        })
        .map(Interest::from_bits)
    }

    /// See [`Backend::slot_names`](super::Backend::slot_names).
    pub fn slot_names(self) -> Vec<String> {
        self.whole().with_backend(|backend| backend.map(|it| it.slot_names())).unwrap_or_default()
    }
}
