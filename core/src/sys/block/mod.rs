//! Memory for tasks, epochs and values.
//!
//! With `std`, small blocks come from per-thread caches that exchange batches through a bounded
//! depot. Each block is an allocation of its own, so it may outlive the thread that made it, and
//! whatever the depot has no room for goes back to the allocator. A thread that is attached to a
//! `region` takes its blocks from there instead.

#[cfg(feature = "std")]
mod cache;
#[cfg(feature = "std")]
mod depot;
#[cfg(feature = "std")]
mod free_lists;
#[cfg(feature = "std")]
mod region;
mod slice;
#[cfg(feature = "std")]
mod supplied;

#[cfg(feature = "std")]
pub(crate) use cache::LINE;
pub(crate) use slice::BlockSlice;
#[cfg(feature = "std")]
pub use supplied::TaskMemory;

#[cfg(not(loom))]
use alloc::alloc as system;
use core::alloc::Layout;
use core::ptr::NonNull;
#[cfg(loom)]
use loom::alloc as system;

/// Room for a `T`, uninitialised.
#[inline(always)]
pub(crate) fn allocate<T>() -> NonNull<T> {
    const { assert!(size_of::<T>() > 0) };
    allocate_for(Layout::new::<T>()).cast()
}

/// Its size is not zero.
#[inline(always)]
fn allocate_for(layout: Layout) -> NonNull<u8> {
    #[cfg(feature = "std")]
    if let Some(class) = cache::class_of(layout) {
        return cache::take(class);
    }
    from_system(layout)
}

#[inline(always)]
pub(crate) fn boxed<T>(value: T) -> NonNull<T> {
    let block = allocate::<T>();
    // SAFETY: the block is new and fits a `T`.
    unsafe { block.write(value) };
    block
}

/// Frees the block without dropping its content.
///
/// # Safety
/// `block` came from `allocate::<T>` and is not used again.
#[inline(always)]
pub(crate) unsafe fn free<T>(block: NonNull<T>) {
    // SAFETY: passed on from the caller.
    unsafe { free_for(block.cast(), Layout::new::<T>()) }
}

/// # Safety
/// `block` came from `allocate_for` with that layout, and is not used again.
#[inline(always)]
unsafe fn free_for(block: NonNull<u8>, layout: Layout) {
    #[cfg(feature = "std")]
    if let Some(class) = cache::class_of(layout) {
        // SAFETY: `allocate_for` chose the same class.
        return unsafe { cache::give(class, block) };
    }
    // SAFETY: passed on from the caller.
    unsafe { system::dealloc(block.as_ptr(), layout) }
}

/// # Safety
/// As for [`free`], and the content is valid.
#[inline(always)]
pub(crate) unsafe fn destroy<T>(block: NonNull<T>) {
    // SAFETY: passed on from the caller.
    unsafe {
        block.drop_in_place();
        free(block);
    }
}

/// Fetches cache lines to be written. The address need not be valid.
#[cfg(feature = "std")]
#[inline(always)]
pub(crate) fn prefetch(start: *const u8, lines: usize) {
    for line in (0..lines).map(|line| start.wrapping_add(line * LINE)) {
        // SAFETY: a prefetch has no effect on the program.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            core::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
        }
        let _ = line;
    }
}

fn from_system(layout: Layout) -> NonNull<u8> {
    // SAFETY: no block has size zero.
    NonNull::new(unsafe { system::alloc(layout) }).unwrap_or_else(|| {
        super::unwind::abort(format_args!("no memory for a block of {} bytes", layout.size()))
    })
}
