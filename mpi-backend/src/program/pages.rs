//! A vector's address space on one rank. Only the pages that are written take memory.
#![allow(unsafe_code)]

use bytemuck::Pod;
use epochal::BoxError;
use epochal::partition::{Split, Views};
use memmap2::{MmapMut, MmapOptions};
use std::io;
use std::marker::PhantomData;
use std::ops::Range;

/// Users cannot name this type.
pub struct Pages<E>(MmapMut, PhantomData<E>);

impl<E: Pod> Pages<E> {
    pub(super) fn zeros(len: usize) -> io::Result<Self> {
        const {
            assert!(
                size_of::<E>() > 0 && align_of::<E>() <= 4096,
                "items need a size, and at most a page's alignment"
            )
        };
        let bytes = len.checked_mul(size_of::<E>()).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Self(MmapOptions::new().len(bytes).no_reserve_swap().map_anon()?, PhantomData))
    }
}

/// Gives the pages that lie wholly in `items` back to the system. They are then zeros.
pub(super) fn release<E: Pod>(items: &mut [E]) {
    let _bytes = bytemuck::cast_slice_mut::<E, u8>(items);
    #[cfg(target_os = "linux")]
    // SAFETY: the pages are within bytes that we borrow, and that may have any value.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let skipped = _bytes.as_ptr().align_offset(page).min(_bytes.len());
        let whole = &mut _bytes[skipped..];
        libc::madvise(whole.as_mut_ptr().cast(), whole.len() / page * page, libc::MADV_DONTNEED);
    }
}

impl<'a, E> Views<'a> for Pages<E> {
    type Shared = &'a [E];
    type Exclusive = &'a mut [E];
}

// SAFETY: it is split as a vector is.
unsafe impl<E: Pod + Send + Sync> Split for Pages<E> {
    type Shape = usize;
    type Raw = *mut E;

    fn raw(&mut self) -> Result<(*mut E, usize), BoxError> {
        let items = bytemuck::cast_slice_mut(&mut self.0);
        let len = items.len();
        Ok((items.as_mut_ptr(), len))
    }

    unsafe fn view(raw: &*mut E, region: Range<usize>) -> &[E] {
        // SAFETY: passed on from the caller.
        unsafe { Vec::view(raw, region) }
    }

    unsafe fn view_mut(raw: &*mut E, region: Range<usize>) -> &mut [E] {
        // SAFETY: passed on from the caller.
        unsafe { Vec::view_mut(raw, region) }
    }
}
