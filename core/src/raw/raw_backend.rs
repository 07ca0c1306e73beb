//! A backend made of a pointer and a table of functions.

use super::{Backend, Runnable};
#[cfg(feature = "alloc")]
use super::{Batch, Help, wait::Blocking, wait::Wait};
use crate::sys::{Domain, Error};

/// The functions of a [`RawBackend`]. Each gets its pointer, and does what the [`Backend`] method of
/// the same name does. `None` means that method's default.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs, clippy::type_complexity, reason = "each field mirrors a documented method")]
pub struct RawVTable {
    pub queue: unsafe fn(*const (), Runnable),
    pub accepts: Option<unsafe fn(*const (), Domain) -> bool>,
    #[cfg(feature = "alloc")]
    pub run_batch: Option<unsafe fn(*const (), &Batch<'_>)>,
    #[cfg(feature = "alloc")]
    pub wait: Option<unsafe fn(*const (), Blocking<'_>) -> Result<(), Error>>,
    #[cfg(feature = "alloc")]
    pub help: Option<unsafe fn(*const (), &Wait<'_>) -> Result<Help, Error>>,
    /// Called once, after every other call has returned.
    pub drop: Option<unsafe fn(*const ())>,
}

impl RawVTable {
    /// A table with only the required function.
    pub const fn new(queue: unsafe fn(*const (), Runnable)) -> Self {
        Self {
            queue,
            accepts: None,
            #[cfg(feature = "alloc")]
            run_batch: None,
            #[cfg(feature = "alloc")]
            wait: None,
            #[cfg(feature = "alloc")]
            help: None,
            drop: None,
        }
    }
}

/// A [`Backend`] whose state is behind an untyped pointer, such as a runtime written in C.
#[derive(Debug)]
pub struct RawBackend {
    data: *const (),
    vtable: &'static RawVTable,
}

// SAFETY: `new` requires it.
unsafe impl Send for RawBackend {}
// SAFETY: as above.
unsafe impl Sync for RawBackend {}

impl RawBackend {
    /// # Safety
    /// Until the table's `drop` is called, each of its functions must be sound to call with `data`:
    /// from any thread or interrupt, at once, and from inside another of them. `drop` itself may be
    /// called on any thread. None may keep a borrowed argument past its return.
    pub const unsafe fn new(data: *const (), vtable: &'static RawVTable) -> Self {
        Self { data, vtable }
    }
}

impl Backend for RawBackend {
    fn queue(&self, task: Runnable) {
        // SAFETY: `new` requires that the call is sound.
        unsafe { (self.vtable.queue)(self.data, task) }
    }

    fn accepts(&self, domain: Domain) -> bool {
        // SAFETY: as in `queue`.
        self.vtable.accepts.map_or(domain == Domain::Host, |f| unsafe { f(self.data, domain) })
    }

    #[cfg(feature = "alloc")]
    fn run_batch(&self, batch: &Batch<'_>) {
        match self.vtable.run_batch {
            // SAFETY: as in `queue`.
            Some(f) => unsafe { f(self.data, batch) },
            None => batch.run(0..batch.count()),
        }
    }

    #[cfg(feature = "alloc")]
    fn wait(&self, wait: Blocking<'_>) -> Result<(), Error> {
        match self.vtable.wait {
            // SAFETY: as in `queue`.
            Some(f) => unsafe { f(self.data, wait) },
            None => wait.block(),
        }
    }

    #[cfg(feature = "alloc")]
    fn help(&self, wait: &Wait<'_>) -> Result<Help, Error> {
        // SAFETY: as in `queue`.
        self.vtable.help.map_or(Ok(Help::Idle), |f| unsafe { f(self.data, wait) })
    }
}

impl Drop for RawBackend {
    fn drop(&mut self) {
        if let Some(f) = self.vtable.drop {
            // SAFETY: as in `queue`; no other call can be in progress.
            unsafe { f(self.data) }
        }
    }
}
