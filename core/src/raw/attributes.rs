//! What a task is given beside its buffers and its body.
//!
//! A new attribute is a field of `Attributes`, and a method of `Scheduler` that sets it. If backends need it
//! after admission, it also takes some bits of `Stored`, or a field of the `Extension` if it is rare.
#![forbid(unsafe_code)]

use super::StopToken;
use crate::sys::{Domain, IfAlloc};
use core::sync::atomic::{AtomicU16, Ordering::Relaxed};

/// What a task is admitted with.
#[derive(Clone, Copy, Default)]
pub(crate) struct Attributes<'a> {
    pub(crate) priority: Priority,
    pub(crate) token: Option<&'a StopToken>,
    pub(crate) name: Option<&'a str>,
    /// Keeps it out of traces and reports, which show the tasks that it runs instead.
    pub(crate) is_hidden: bool,
}

/// Orders tasks that are ready at the same time. It never keeps one from running, and a backend
/// may ignore it. See [`Scheduler::with_priority`](crate::Scheduler::with_priority).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// After the others.
    Low,
    /// What a task has unless it is given another.
    #[default]
    Normal,
    /// Before the others.
    High,
}

/// The NUMA node that a value's writers should run on, or none. A task has that of the first value which it
/// writes and which has one. It travels in the write buffer, so that a
/// submitter never has to read the value's own cache line, which the workers are writing.
///
/// A task's home can also be its scheduler's default device, whose number no node has.
#[derive(Clone, Copy)]
pub struct Home(IfAlloc<usize>);

impl Home {
    pub(crate) const DEVICE: usize = usize::MAX - 1;

    pub(crate) fn on_device() -> Self {
        Self::new(Some(Self::DEVICE))
    }

    #[inline(always)]
    pub(crate) fn new(node: Option<usize>) -> Self {
        Self(IfAlloc::new(|| node.unwrap_or(usize::MAX)))
    }

    #[inline(always)]
    pub(crate) fn node(self) -> Option<usize> {
        self.0.get().copied().filter(|&node| node != usize::MAX)
    }

    #[inline(always)]
    pub(crate) fn fill(&mut self, other: Self) {
        *self = Self::new(self.node().or(other.node()));
    }
}

impl Default for Home {
    #[inline(always)]
    fn default() -> Self {
        Self::new(None)
    }
}

/// The attributes that stay in a task's header: a priority in the low bits, three flags, a count and a domain.
///
/// Only the task's owner sets them, and its state orders that before it is next queued, so Relaxed.
pub(crate) struct Stored(IfAlloc<AtomicU16>);

const PRIORITY: u16 = 0b11;
const HIDDEN: u16 = 0b100;
const SCOPED: u16 = 0b1000;
/// Its body is gone, so what is admitted now is not its child.
const ENDING: u16 = 0b1_0000;
/// How many guards it has, up to three.
const GUARDS: u16 = 0b110_0000;
const DOMAIN_SHIFT: u32 = 7;
/// In place of a domain: it is local, and its body is not `Send`, so it can change neither its route nor its domain.
const BOUND: u16 = !0 >> DOMAIN_SHIFT;

impl Stored {
    #[inline]
    pub(super) fn new() -> Self {
        Self(IfAlloc::new(AtomicU16::default))
    }

    #[inline]
    fn bits(&self) -> u16 {
        self.0.get().map_or(0, |bits| bits.load(Relaxed))
    }

    #[inline]
    fn set(&self, mask: u16, new: u16) {
        self.0.get().inspect(|bits| bits.store(self.bits() & !mask | new, Relaxed));
    }

    #[inline]
    pub(crate) fn priority(&self) -> Priority {
        match self.bits() & PRIORITY {
            0 => Priority::Normal,
            1 => Priority::Low,
            _ => Priority::High,
        }
    }

    pub(crate) fn is_hidden(&self) -> bool {
        self.bits() & HIDDEN != 0
    }

    pub(crate) fn is_scoped(&self) -> bool {
        self.bits() & SCOPED != 0
    }

    #[inline]
    pub(crate) fn set_scoped(&self) {
        self.set(SCOPED, SCOPED);
    }

    #[cfg(feature = "std")]
    #[inline]
    pub(super) fn is_ending(&self) -> bool {
        self.bits() & ENDING != 0
    }

    #[cfg(feature = "alloc")]
    #[inline]
    pub(super) fn set_ending(&self) {
        self.set(ENDING, ENDING);
    }

    #[cfg(feature = "std")]
    pub(super) fn has_guards(&self) -> bool {
        self.bits() & GUARDS != 0
    }

    #[cfg(feature = "std")]
    #[inline]
    pub(super) fn count_guard(&self, change: i16) {
        let count = (self.bits() & GUARDS).saturating_add_signed(change << GUARDS.trailing_zeros());
        self.set(GUARDS, count.min(GUARDS));
    }

    /// None of them is set yet.
    #[inline]
    pub(crate) fn keep(&self, &Attributes { priority, is_hidden, .. }: &Attributes<'_>) {
        if priority != Priority::Normal {
            self.set(PRIORITY, if priority == Priority::Low { 1 } else { 2 });
        }
        is_hidden.then(|| self.set(HIDDEN, HIDDEN));
    }

    #[inline]
    pub(crate) fn domain(&self) -> Domain {
        match self.bits() >> DOMAIN_SHIFT {
            0 => Domain::Host,
            1 | BOUND => Domain::Local,
            code => Domain::Cuda(u8::try_from(code - 2).ok()),
        }
    }

    pub(crate) fn bind(&self) {
        self.set(!0 << DOMAIN_SHIFT, BOUND << DOMAIN_SHIFT);
    }

    pub(super) fn is_bound(&self) -> bool {
        self.bits() >> DOMAIN_SHIFT == BOUND
    }

    pub(crate) fn set_domain(&self, domain: Domain) {
        let code = match domain {
            Domain::Host => 0,
            Domain::Local => 1,
            Domain::Cuda(device) => 2 + device.map_or(256, u16::from),
        };
        self.set(!0 << DOMAIN_SHIFT, code << DOMAIN_SHIFT);
    }
}
