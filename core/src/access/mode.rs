//! What an access needs of a value's content, and how it sees it.
#![forbid(unsafe_code)]

use crate::sys::{Error, ErrorKind, Site};

/// The mode of a buffer: [`Required`], [`Optional`] or [`Overwrite`].
pub trait Mode: sealed::Sealed + 'static {
    /// What the guard or view points to.
    type Content<T>;

    /// `None` if the content does not suit the mode.
    #[doc(hidden)]
    fn project<T>(content: &Option<T>) -> Option<&Self::Content<T>>;

    #[doc(hidden)]
    fn project_mut<T>(content: &mut Option<T>) -> Option<&mut Self::Content<T>>;
}

pub(crate) mod sealed {
    pub trait Sealed {
        const NEEDS_CONTENT: bool = false;
        const DISCARDS_CONTENT: bool = false;
    }
}

/// The access sees a `T`. An empty value is an error.
#[derive(Debug)]
pub enum Required {}

/// The access sees an `Option<T>`, which is `None` if the value is empty.
#[derive(Debug)]
pub enum Optional {}

/// The access sees an `Option<T>` that starts as `None`, even if the value had failed.
#[derive(Debug)]
pub enum Overwrite {}

impl sealed::Sealed for Required {
    const NEEDS_CONTENT: bool = true;
}

impl sealed::Sealed for Optional {}

impl sealed::Sealed for Overwrite {
    const DISCARDS_CONTENT: bool = true;
}

macro_rules! mode {
    ($mode:ident: $content:ty, $project:path, $project_mut:path) => {
        impl Mode for $mode {
            type Content<T> = $content;

            #[inline(always)]
            fn project<T>(content: &Option<T>) -> Option<&$content> {
                $project(content)
            }

            #[inline(always)]
            fn project_mut<T>(content: &mut Option<T>) -> Option<&mut $content> {
                $project_mut(content)
            }
        }
    };
}
mode!(Required: T, Option::as_ref, Option::as_mut);
mode!(Optional: Option<T>, Some, Some);
mode!(Overwrite: Option<T>, Some, Some);

/// Whether an access in mode `M`, made at `location`, can go ahead. It asks only what it needs to know.
#[inline(always)]
pub(crate) fn check<M: Mode>(
    failure: impl FnOnce() -> Option<Error>,
    is_empty: impl FnOnce() -> bool,
    location: Site,
) -> Result<(), Error> {
    if let Some(failure) = (!M::DISCARDS_CONTENT).then(failure).flatten() {
        return Err(failure);
    }
    if M::NEEDS_CONTENT && is_empty() { Err(empty(location)) } else { Ok(()) }
}

#[cold]
pub(crate) fn empty(location: Site) -> Error {
    let advice = "fill it with overwrite() first, or expect this with optional()";
    Error::new(ErrorKind::Empty, location, advice).unseen_here()
}
