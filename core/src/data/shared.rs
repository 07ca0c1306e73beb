//! A handle to a value that is only read any more.

use super::Async;
use core::ops::Deref;

/// A value that is only read from now on, from [`Async::into_shared`].
///
/// It dereferences to `&Async<T>`, so it has `read` and `get_wait`, and goes to any function that takes one. A clone
/// costs at most one atomic update, and no allocation. The value is dropped after its last handle and its last read.
///
/// ```
/// # use epochal_core::{Async, Shared};
/// let matrix: Shared<Vec<f64>> = Async::new(vec![1.0; 9]).into_shared();
/// let (first, second) = (matrix.clone(), matrix);
/// assert!(std::ptr::eq(first.get_wait()?, second.get_wait()?));
/// # Ok::<(), epochal_core::Error>(())
/// ```
pub struct Shared<T>(Async<T>);

impl<T> Async<T> {
    /// Gives up writing the value, for a handle that can be cloned. The writes taken so far still happen.
    pub fn into_shared(self) -> Shared<T> {
        Shared(self)
    }

    /// A second handle, which keeps the next writer waiting as a read would.
    ///
    /// # Safety
    /// The result is only ever borrowed as shared.
    pub(super) unsafe fn alias(&self) -> Self {
        // SAFETY: passed on from the caller.
        Self::of(unsafe { self.chain.alias() })
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        // SAFETY: a `Shared` lends it only as shared.
        Self(unsafe { self.0.alias() })
    }
}

impl<T> Deref for Shared<T> {
    type Target = Async<T>;

    fn deref(&self) -> &Async<T> {
        &self.0
    }
}

impl_debug!([T] Shared<T>, |it| (it.0));
