//! Stands in for `unwind` where nothing can catch a panic: one that would unwind aborts instead.
#![forbid(unsafe_code)]

use super::{Error, ErrorKind, Site};

pub(crate) enum Panic {}

impl Panic {
    pub(crate) fn into_error(self, _: ErrorKind, _: Site) -> Error {
        match self {}
    }

    pub(crate) fn discard(self) {}

    pub(crate) fn resume(self) -> ! {
        match self {}
    }
}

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

pub(crate) fn ignore_panic(f: impl FnOnce()) {
    let _ = catch(f);
}

#[cold]
pub(crate) fn abort(reason: core::fmt::Arguments<'_>) -> ! {
    loop {
        ignore_panic(|| panic!("epochal: aborting: {reason}"));
    }
}
