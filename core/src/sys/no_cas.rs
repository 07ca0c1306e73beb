//! Atomics for a target with no compare-and-swap: each change is a short critical section. `portable-atomic` would do, but
//! a library can neither choose how that works nor build without the choice.

use core::sync::atomic::{self, Ordering, Ordering::Relaxed};

macro_rules! atomic {
    ($name:ident $(<$pointee:ident>)?, $word:ty $(, $update:ident: $operation:path)*) => {
        pub(crate) struct $name$(<$pointee>)?(atomic::$name$(<$pointee>)?);

        impl$(<$pointee>)? $name$(<$pointee>)? {
            pub(crate) const fn new(word: $word) -> Self {
                Self(atomic::$name::new(word))
            }

            #[inline(always)]
            pub(crate) fn load(&self, order: Ordering) -> $word {
                self.0.load(order)
            }

            /// A plain store could land in the middle of another core's update.
            #[inline(always)]
            pub(crate) fn store(&self, word: $word, order: Ordering) {
                self.swap(word, order);
            }

            /// Critical sections acquire and release, but a load takes none, so the store releases too.
            #[inline(always)]
            pub(crate) fn fetch_update(&self, _: Ordering, _: Ordering, f: impl FnOnce($word) -> Option<$word>) -> Result<$word, $word> {
                // `critical_section::with` stays a call in a build for size, which passes `f`'s captures through memory.
                // SAFETY: the one release below follows on every path, since panics do not unwind on such a target.
                let restore = unsafe { critical_section::acquire() };
                let before = self.0.load(Relaxed);
                let outcome = match f(before) {
                    Some(word) => Ok((self.0.store(word, Ordering::Release), before).1),
                    None => Err(before),
                };
                // SAFETY: it pairs with that acquire.
                unsafe { critical_section::release(restore) };
                outcome
            }

            pub(crate) fn compare_exchange(&self, old: $word, new: $word, set: Ordering, fetch: Ordering) -> Result<$word, $word> {
                self.fetch_update(set, fetch, |word| (word == old).then_some(new))
            }

            atomic!(@updates $word, swap: |_, new| new $(, $update: $operation)*);
        }
    };
    (@updates $word:ty $(, $update:ident: $operation:expr)*) => {$(
        #[inline(always)]
        pub(crate) fn $update(&self, operand: $word, order: Ordering) -> $word {
            let (Ok(before) | Err(before)) = self.fetch_update(order, order, |word| Some(($operation)(word, operand)));
            before
        }
    )*};
}

atomic!(AtomicPtr<T>, *mut T);
atomic!(AtomicU32, u32, fetch_sub: u32::wrapping_sub);
atomic!(AtomicUsize, usize, fetch_add: usize::wrapping_add, fetch_sub: usize::wrapping_sub, fetch_or: core::ops::BitOr::bitor, fetch_and: core::ops::BitAnd::bitand);
