//! Keeps panics in users' code from unwinding through the runtime.
//!
//! Without `std` nothing can catch a panic, so one that would unwind aborts instead.
#![forbid(unsafe_code)]

use crate::scheduler::context;
use crate::{Error, ErrorKind};
use core::fmt;
use core::panic::Location;

#[cfg(feature = "std")]
pub(crate) struct Panic(alloc::boxed::Box<dyn core::any::Any + Send>);
#[cfg(not(feature = "std"))]
pub(crate) enum Panic {}

#[cfg(feature = "std")]
impl Panic {
    #[cold]
    pub(crate) fn into_error(self, kind: ErrorKind, location: &'static Location<'static>) -> Error {
        use alloc::string::String;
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

#[cfg(not(feature = "std"))]
impl Panic {
    pub(crate) fn into_error(self, _: ErrorKind, _: &'static Location<'static>) -> Error {
        match self {}
    }

    #[cfg(feature = "alloc")]
    pub(crate) fn discard(self) {}

    #[cfg(feature = "alloc")]
    pub(crate) fn resume(self) -> ! {
        match self {}
    }
}

#[cfg(feature = "std")]
#[inline(always)]
pub(crate) fn catch<R>(f: impl FnOnce() -> R) -> Result<R, Panic> {
    std::panic::catch_unwind(core::panic::AssertUnwindSafe(f)).map_err(Panic)
}

#[cfg(not(feature = "std"))]
#[inline(always)]
pub(crate) fn catch<R>(f: impl FnOnce() -> R) -> Result<R, Panic> {
    if cfg!(panic = "abort") {
        return Ok(f());
    }
    // A panic cannot leave an `extern "C"` function.
    extern "C" fn without_unwinding<R, F: FnOnce() -> R>(f: &mut Option<F>, out: &mut Option<R>) {
        *out = f.take().map(|f| f());
    }
    let mut out = None;
    without_unwinding(&mut Some(f), &mut out);
    Ok(out.expect("the closure was there to call"))
}

/// Runs a destructor, waker or backend call that has no caller to fail. A panic in it goes to the
/// failure hook.
#[inline(always)]
#[track_caller]
pub(crate) fn contain(f: impl FnOnce()) {
    if let Err(panic) = catch(f) {
        report(panic, Location::caller());
    }
}

#[cold]
fn report(panic: Panic, fallback: &'static Location<'static>) {
    let location = context::task_location().unwrap_or(fallback);
    let _dropped_unseen =
        panic.into_error(ErrorKind::CleanUpPanicked, location).unseen(context::current());
}

/// For what can panic while a panic is being reported. The panic hook has printed it.
#[cfg(feature = "alloc")]
pub(crate) fn ignore_panic(f: impl FnOnce()) {
    if let Err(panic) = catch(f) {
        panic.discard();
    }
}

/// Runs `f`, after which borrowed memory is no longer in use elsewhere.
#[cfg(feature = "alloc")]
pub(crate) fn abort_on_panic<R>(what: &str, f: impl FnOnce() -> R) -> R {
    catch(f).unwrap_or_else(|_panic| abort(format_args!("{what} panicked")))
}

/// Ends the process, for when going on would be unsound. It does so even if printing panics.
#[cold]
pub(crate) fn abort(reason: fmt::Arguments<'_>) -> ! {
    #[cfg(feature = "std")]
    {
        use std::io::Write;
        let _never_dropped = catch(|| writeln!(std::io::stderr(), "epochal: aborting: {reason}"));
        std::process::abort()
    }
    #[cfg(not(feature = "std"))]
    loop {
        let _ = catch(|| panic!("epochal: aborting: {reason}"));
    }
}
