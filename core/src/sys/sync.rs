//! Atomics, cells and thread-locals, swapped for loom's under `--cfg loom` so that the models
//! check the code that ships. `--cfg epochal_counts` swaps in those of `counted`.

pub(crate) use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
#[cfg(loom)]
pub(crate) use loom::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
#[cfg(all(not(loom), target_has_atomic = "ptr"))]
pub(crate) use unmodelled::{AtomicPtr, AtomicU32, AtomicUsize};

#[cfg(all(feature = "std", not(loom)))]
pub(crate) use unmodelled::AtomicU64;

#[cfg(epochal_counts)]
pub(crate) use super::counted as unmodelled;
/// For hints and statistics, which would only add states to a model.
#[cfg(not(epochal_counts))]
pub(crate) use core::sync::atomic as unmodelled;

#[cfg(not(target_has_atomic = "ptr"))]
pub(crate) use super::no_cas::{AtomicPtr, AtomicU32, AtomicUsize};

/// Orders the caller's earlier stores before its later loads.
#[inline(always)]
pub(crate) fn full_fence() {
    #[cfg(not(loom))]
    use core::sync::atomic::fence;
    #[cfg(loom)]
    use loom::sync::atomic::fence;
    fence(core::sync::atomic::Ordering::SeqCst);
}

/// A full fence straight after an atomic update, which on x86 is one already.
#[cfg(feature = "std")]
#[inline(always)]
pub(crate) fn fence_after_update() {
    if cfg!(all(any(target_arch = "x86", target_arch = "x86_64"), not(loom))) {
        core::sync::atomic::compiler_fence(core::sync::atomic::Ordering::SeqCst);
    } else {
        full_fence();
    }
}

/// Keeps a value off its neighbours' cache lines, which processors fetch in pairs.
#[cfg(feature = "std")]
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Padded<T>(pub(crate) T);

#[cfg(feature = "std")]
impl<T> core::ops::Deref for Padded<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// Makes a function `const`, except under loom, whose atomics and cells cannot be made so.
macro_rules! const_fn {
    ($(#[$meta:meta])* $vis:vis fn $($rest:tt)*) => {
        #[cfg(not(loom))]
        $(#[$meta])* $vis const fn $($rest)*
        #[cfg(loom)]
        $(#[$meta])* $vis fn $($rest)*
    };
}
pub(crate) use const_fn;

/// An array of copies of a `const_fn!` call.
macro_rules! array_of {
    ($element:expr) => {{
        #[cfg(not(loom))]
        let array = [const { $element }; _];
        #[cfg(loom)]
        let array = core::array::from_fn(|_| $element);
        array
    }};
}
pub(crate) use array_of;

#[cfg(not(loom))]
use core::cell::UnsafeCell;
#[cfg(loom)]
use loom::cell::UnsafeCell;

/// A field that some protocol hands from thread to thread. loom checks that it does.
///
/// # Safety
/// Every method requires that nothing else writes the field meanwhile; those that write also
/// require that nothing else reads it.
pub(crate) struct Guarded<T>(UnsafeCell<T>);

impl<T> Guarded<T> {
    const_fn! {
        #[inline]
        pub(crate) fn new(value: T) -> Self {
            Self(UnsafeCell::new(value))
        }
    }

    #[inline]
    pub(crate) unsafe fn with<R>(&self, f: impl FnOnce(&T) -> R) -> R {
        #[cfg(loom)]
        // SAFETY: the caller excludes writers.
        return self.0.with(|value| f(unsafe { &*value }));
        #[cfg(not(loom))]
        // SAFETY: the caller excludes writers.
        f(unsafe { &*self.0.get() })
    }

    #[inline]
    pub(crate) unsafe fn replace(&self, value: T) -> T {
        #[cfg(loom)]
        // SAFETY: the caller has exclusive access.
        return self.0.with_mut(|place| unsafe { place.replace(value) });
        #[cfg(not(loom))]
        // SAFETY: the caller has exclusive access.
        unsafe {
            self.0.get().replace(value)
        }
    }

    #[inline]
    pub(crate) unsafe fn get(&self) -> T
    where
        T: Copy,
    {
        // SAFETY: the caller excludes writers.
        unsafe { self.with(|value| *value) }
    }
}

/// Declares thread-locals with constant initialisers, a syntax that loom lacks.
macro_rules! local {
    ($($(#[$doc:meta])* static $name:ident: $type:ty = $init:expr;)*) => {$(
        #[cfg(not(loom))]
        std::thread_local!($(#[$doc])* static $name: $type = const { $init });
        #[cfg(loom)]
        loom::thread_local!($(#[$doc])* static $name: $type = $init);
    )*};
}
pub(crate) use local;

/// Ends the process before a count that only leaks can raise this far wraps around.
#[inline]
pub(crate) fn check_count(count: usize) {
    if count > isize::MAX as usize {
        super::unwind::abort(format_args!("a reference count overflowed"));
    }
}
