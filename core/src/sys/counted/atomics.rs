//! The standard types, with the methods that Epochal uses. A store is an update, and so is a failed exchange.

use super::{count_read, count_update};
use core::sync::atomic::{self, Ordering};
use std::sync::{LockResult, MutexGuard, TryLockResult};

macro_rules! atomic {
    ($name:ident $(<$T:ident>)?: $value:ty, $($update:ident)*) => {
        #[repr(transparent)]
        pub struct $name$(<$T>)?(atomic::$name$(<$T>)?);

        impl$(<$T>)? Default for $name$(<$T>)? {
            fn default() -> Self {
                Self(Default::default())
            }
        }

        impl$(<$T>)? $name$(<$T>)? {
            pub const fn new(value: $value) -> Self {
                Self(atomic::$name::new(value))
            }

            pub fn into_inner(self) -> $value {
                self.0.into_inner()
            }

            pub fn get_mut(&mut self) -> &mut $value {
                self.0.get_mut()
            }

            pub fn load(&self, order: Ordering) -> $value {
                count_read(self);
                self.0.load(order)
            }

            #[track_caller]
            pub fn store(&self, value: $value, order: Ordering) {
                count_update(self);
                self.0.store(value, order);
            }

            #[track_caller]
            pub fn compare_exchange(&self, old: $value, new: $value, success: Ordering, failure: Ordering) -> Result<$value, $value> {
                count_update(self);
                self.0.compare_exchange(old, new, success, failure)
            }

            #[track_caller]
            pub fn fetch_update(&self, success: Ordering, failure: Ordering, mut f: impl FnMut($value) -> Option<$value>) -> Result<$value, $value> {
                let mut old = self.load(failure);
                while let Some(new) = f(old) {
                    match self.compare_exchange(old, new, success, failure) {
                        Err(seen) => old = seen,
                        updated => return updated,
                    }
                }
                Err(old)
            }

            $(#[track_caller]
            pub fn $update(&self, value: $value, order: Ordering) -> $value {
                count_update(self);
                self.0.$update(value, order)
            })*
        }
    };
}

atomic!(AtomicBool: bool, swap);
atomic!(AtomicPtr<T>: *mut T, swap);
atomic!(AtomicU32: u32, swap fetch_add fetch_sub);
atomic!(AtomicU64: u64, swap fetch_add fetch_sub fetch_and fetch_or);
atomic!(AtomicUsize: usize, swap fetch_add fetch_sub fetch_and fetch_or fetch_min fetch_max);
atomic!(AtomicIsize: isize, fetch_add);

/// Locking counts twice, for the unlocking too.
#[derive(Default)]
pub struct Mutex<T>(std::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    #[track_caller]
    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        count_update(self);
        count_update(self);
        self.0.lock()
    }

    #[track_caller]
    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        count_update(self);
        count_update(self);
        self.0.try_lock()
    }

    pub fn into_inner(self) -> LockResult<T> {
        self.0.into_inner()
    }
}
