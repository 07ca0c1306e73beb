//! A large reduction's idle accumulators, kept near the threads that last used them.
#![forbid(unsafe_code)]

use alloc::vec::Vec;

#[cfg(feature = "std")]
mod by_thread {
    use super::Vec;
    use crate::sys::{lock::Lock, sync::Padded, thread_id::ThreadId};
    use alloc::boxed::Box;
    use std::sync::OnceLock;

    const SHELVES: usize = 64;

    type Shelf<T> = Padded<Lock<Vec<T>>>;

    pub(in crate::access) struct Spares<T>(OnceLock<Box<[Shelf<T>]>>);

    impl<T> Default for Spares<T> {
        fn default() -> Self {
            Self(OnceLock::new())
        }
    }

    impl<T> Spares<T> {
        #[inline]
        fn own(&self) -> &Lock<Vec<T>> {
            let shelves = || (0..SHELVES).map(|_| Padded(Lock::new(Vec::new()))).collect();
            &self.0.get_or_init(shelves)[ThreadId::current().number() % SHELVES]
        }

        #[inline]
        pub(in crate::access) fn take(&self) -> Option<T> {
            self.own().with(Vec::pop)
        }

        #[inline]
        pub(in crate::access) fn put(&self, spare: T) {
            self.own().with(|spares| spares.push(spare));
        }

        pub(in crate::access) fn take_all(&self) -> Vec<T> {
            let shelves = self.0.get().into_iter().flatten();
            shelves.flat_map(|shelf| shelf.with(core::mem::take)).collect()
        }
    }
}

/// Without `std` there are no teams, so it stays empty.
#[cfg(not(feature = "std"))]
mod by_thread {
    use super::Vec;

    pub(in crate::access) struct Spares<T>(core::marker::PhantomData<T>);

    impl<T> Default for Spares<T> {
        fn default() -> Self {
            Self(core::marker::PhantomData)
        }
    }

    impl<T> Spares<T> {
        pub(in crate::access) fn take(&self) -> Option<T> {
            None
        }

        pub(in crate::access) fn put(&self, _: T) {
            unreachable!("only a team's member leaves a spare")
        }

        pub(in crate::access) fn take_all(&self) -> Vec<T> {
            Vec::new()
        }
    }
}

pub(super) use by_thread::Spares;
