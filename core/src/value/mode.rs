//! What an access needs of a value's content, and how it sees it.

/// The mode of a buffer: [`Required`], [`Optional`] or [`Overwrite`].
pub trait Mode: sealed::Sealed + 'static {
    /// What the guard or view points to.
    type Content<T>;

    /// # Safety
    /// `content` is valid, and holds a `T` if the mode needs one.
    #[doc(hidden)]
    unsafe fn project<T>(content: *mut Option<T>, writes: bool) -> *mut Self::Content<T>;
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

impl Mode for Required {
    type Content<T> = T;

    #[inline]
    unsafe fn project<T>(content: *mut Option<T>, writes: bool) -> *mut T {
        // SAFETY: it is `Some`, and only a writer makes a mutable reference.
        unsafe {
            if writes {
                (*content).as_mut().unwrap_unchecked()
            } else {
                core::ptr::from_ref((*content).as_ref().unwrap_unchecked()).cast_mut()
            }
        }
    }
}

impl Mode for Optional {
    type Content<T> = Option<T>;

    #[inline]
    unsafe fn project<T>(content: *mut Option<T>, _: bool) -> *mut Option<T> {
        content
    }
}

impl Mode for Overwrite {
    type Content<T> = Option<T>;

    #[inline]
    unsafe fn project<T>(content: *mut Option<T>, _: bool) -> *mut Option<T> {
        content
    }
}
