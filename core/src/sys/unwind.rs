//! Keeps panics in users' code from unwinding through the runtime.
#![forbid(unsafe_code)]

use super::{Error, ErrorKind, Site};
use alloc::{boxed::Box, string::String};
use std::io::Write;

pub(crate) struct Panic(Box<dyn core::any::Any + Send>);

impl Panic {
    #[cold]
    pub(crate) fn into_error(self, kind: ErrorKind, location: Site) -> Error {
        let message = match (self.0.downcast_ref::<&str>(), self.0.downcast_ref::<String>()) {
            (Some(text), _) => String::from(*text),
            (_, Some(text)) => text.clone(),
            _ => String::from("the panic's payload is not text"),
        };
        self.discard();
        Error::new(kind, location, message)
    }

    pub(crate) fn discard(self) {
        // A payload's destructor may panic with another such payload, without end.
        core::mem::forget(catch(|| drop(self)));
    }

    pub(crate) fn resume(self) -> ! {
        std::panic::resume_unwind(self.0)
    }
}

#[inline(always)]
pub(crate) fn catch<R>(f: impl FnOnce() -> R) -> Result<R, Panic> {
    std::panic::catch_unwind(core::panic::AssertUnwindSafe(f)).map_err(Panic)
}

/// For what can panic while a panic is being reported. The panic hook has printed it.
pub(crate) fn ignore_panic(f: impl FnOnce()) {
    catch(f).unwrap_or_else(Panic::discard);
}

/// Ends the process, for when going on would be unsound. It does so even if printing panics.
#[cold]
pub(crate) fn abort(reason: core::fmt::Arguments<'_>) -> ! {
    let _never_dropped = catch(|| writeln!(std::io::stderr(), "epochal: aborting: {reason}"));
    std::process::abort()
}
