//! Where a value, its epochs and its wakers' nodes live: what any storage has, and the heap's.

use super::{Chain, Epoch, WakerNode};
use crate::raw::contain;
use crate::sys::Error;
use crate::sys::sync::Guarded;
use crate::trace::DebugInfo;
use core::cell::UnsafeCell;
use core::mem;
use core::ptr::NonNull;

/// What epochs need of a value's storage, which is all that knows the value's type.
pub(crate) struct Storage {
    pub(super) new_waker_node: unsafe fn(NonNull<ValueHeader>) -> Option<NonNull<WakerNode>>,
    pub(super) free_epoch: unsafe fn(NonNull<Epoch>),
    /// Drops the value. It does not unwind.
    pub(super) destroy: unsafe fn(NonNull<ValueHeader>),
    pub(super) has_destructor: bool,
    /// Whether `destroy` is sound even after the last buffer's borrows have ended.
    pub(super) may_outlive_buffers: bool,
    #[cfg(feature = "std")]
    pub(super) sizing: Option<&'static super::sized::Sizing>,
}

/// The untyped start of a value.
pub(crate) struct ValueHeader {
    pub(super) storage: &'static Storage,
    /// Guarded by the epochs, like the content.
    pub(super) failure: Guarded<Option<Error>>,
    pub(super) debug_info: DebugInfo,
}

impl ValueHeader {
    #[inline]
    pub(super) fn new(storage: &'static Storage) -> Self {
        let (failure, debug_info) = Default::default();
        Self { storage, failure: Guarded::new(failure), debug_info }
    }

    /// The first failure stands.
    ///
    /// # Safety
    /// The caller has exclusive access to the value.
    #[cold]
    pub(super) unsafe fn fail(&self, failure: Error) {
        // SAFETY: passed on from the caller.
        unsafe {
            if self.failure.with(Option::is_none) {
                self.failure.replace(Some(failure));
            }
        }
    }
}

#[repr(C)]
pub(super) struct ValueCell<T> {
    pub(super) header: ValueHeader,
    pub(super) content: UnsafeCell<Option<T>>,
}

impl<T> ValueCell<T> {
    #[inline]
    pub(super) fn new(content: Option<T>, storage: &'static Storage) -> Self {
        Self { header: ValueHeader::new(storage), content: UnsafeCell::new(content) }
    }
}

/// Leads to a value, from whichever of its epochs. Users cannot name this type.
///
/// # Safety
/// The methods require a hold on the value whose turn has come, and that no other access conflicts.
pub struct ValuePtr<T>(NonNull<ValueCell<T>>);

// SAFETY: it is used only under a hold, which has the same bounds.
unsafe impl<T: Send + Sync> Send for ValuePtr<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for ValuePtr<T> {}

impl<T> ValuePtr<T> {
    /// # Safety
    /// The caller holds `epoch`, whose value is a `T`.
    #[inline]
    pub(crate) unsafe fn of(epoch: super::EpochPtr) -> Self {
        // SAFETY: passed on from the caller.
        Self(unsafe { epoch.value() }.cast())
    }

    #[cfg(feature = "std")]
    #[inline(always)]
    pub(super) fn header(&self) -> NonNull<ValueHeader> {
        self.0.cast()
    }

    #[inline(always)]
    pub(crate) fn cast<U>(&self) -> ValuePtr<U> {
        ValuePtr(self.0.cast())
    }

    /// Swaps the failures of two values, and their contents too if `with_content`.
    #[cfg(feature = "std")]
    pub(crate) unsafe fn swap(&self, other: &Self, with_content: bool) {
        // SAFETY: the caller has exclusive access to each, so they are not the same.
        unsafe {
            let (own, others) = (&self.0.as_ref().header.failure, &other.0.as_ref().header.failure);
            own.replace(others.replace(own.replace(None)));
            if with_content {
                core::ptr::swap_nonoverlapping(self.content(), other.content(), 1);
            }
        }
    }

    #[inline(always)]
    pub(crate) unsafe fn content(&self) -> *mut Option<T> {
        // SAFETY: the hold keeps the value alive.
        unsafe { self.0.as_ref() }.content.get()
    }

    /// Drops the value's failure and its content, whose destructor may panic.
    #[inline]
    pub(crate) unsafe fn clear(&self) {
        // SAFETY: the caller has exclusive access.
        drop(unsafe { (self.0.as_ref().header.failure.replace(None), (*self.content()).take()) });
    }
}

/// Where a chain gets room for its next epoch, which its `Storage` frees.
pub(crate) trait EpochSource {
    /// If not, a write must free the epochs before it as soon as it can.
    const IS_HEAP: bool = false;

    fn allocate(&self) -> Option<NonNull<Epoch>>;
}

pub(crate) struct Heap;

#[cfg(feature = "alloc")]
mod heap {
    use super::*;
    use crate::sys::block;

    impl EpochSource for Heap {
        const IS_HEAP: bool = true;

        #[inline(always)]
        fn allocate(&self) -> Option<NonNull<Epoch>> {
            Some(block::allocate())
        }
    }

    impl<T> Chain<T, Heap> {
        pub(crate) fn new(content: Option<T>) -> Self
        where
            T: 'static,
        {
            Self::stored(content, const { &Self::storage(true, Self::destroy) })
        }

        pub(crate) fn borrowing(content: T) -> Self {
            Self::stored(
                Some(content),
                const { &Self::storage(!mem::needs_drop::<T>(), Self::destroy) },
            )
        }

        /// An empty value that may be destroyed as late as this one.
        #[cfg(feature = "std")]
        pub(crate) fn empty_like(&self) -> Self {
            let storages = const {
                &[Self::storage(false, Self::destroy), Self::storage(true, Self::destroy)]
            };
            Self::stored(None, &storages[usize::from(self.storage_in_use().may_outlive_buffers)])
        }

        /// A value that is handed to `E` after its last access, instead of being dropped.
        pub(crate) fn ending_in<E: crate::epoch::Ending<T>>(content: T) -> Self {
            Self::stored(Some(content), const { &Self::storage(false, Self::end::<E>) })
        }

        fn stored(content: Option<T>, storage: &'static Storage) -> Self {
            let cell = block::boxed(ValueCell::new(content, storage));
            // SAFETY: both blocks are new, and `storage` frees them.
            unsafe { Self::start(cell, block::allocate(), Heap) }
        }

        pub(in crate::epoch) const fn storage(
            may_outlive_buffers: bool,
            destroy: unsafe fn(NonNull<ValueHeader>),
        ) -> Storage {
            Storage {
                new_waker_node: |_| Some(block::boxed(WakerNode::new(block::destroy::<WakerNode>))),
                free_epoch: block::free,
                destroy,
                has_destructor: mem::needs_drop::<T>(),
                may_outlive_buffers,
                #[cfg(feature = "std")]
                sizing: None,
            }
        }

        unsafe fn destroy(value: NonNull<ValueHeader>) {
            // SAFETY: `stored` made this block, and the last epoch is gone.
            unsafe {
                contain(|| value.cast::<ValueCell<T>>().drop_in_place());
                block::free(value.cast::<ValueCell<T>>());
            }
        }

        unsafe fn end<E: crate::epoch::Ending<T>>(value: NonNull<ValueHeader>) {
            // SAFETY: as in `destroy`.
            unsafe {
                let ValueCell { header, content } = value.cast::<ValueCell<T>>().read();
                block::free(value.cast::<ValueCell<T>>());
                E::end(content.into_inner(), header.failure.replace(None));
            }
        }
    }
}

pub(crate) trait Ending<T> {
    /// It does not unwind.
    fn end(content: Option<T>, failure: Option<Error>);
}
