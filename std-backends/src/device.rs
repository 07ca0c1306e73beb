//! The hooks through which the pool and the debug scheduler run tasks of another domain.
#![forbid(unsafe_code)]

use crate::backend::Domain;

/// Something that a thread selects before it runs certain tasks, such as a GPU. Give it to
/// [`PoolBuilder::device`](crate::PoolBuilder::device) or
/// [`DebugBuilder::device`](crate::DebugBuilder::device).
pub trait Device: Send + Sync + 'static {
    /// Whether tasks of this domain run here. The answer never changes.
    fn accepts(&self, domain: Domain) -> bool;

    /// Selects the device on this thread, calls `work`, and restores what was selected before. It
    /// must not panic.
    fn enter(&self, work: Box<dyn FnOnce() + '_>);
}
