//! Pages and their memory policies, through libnuma.
//!
//! These three functions of libnuma's only make the system call and return its error. Its
//! higher-level ones print warnings, and some exit the process.

use libc::{MPOL_BIND, MPOL_INTERLEAVE, c_int, c_long, c_uint, c_ulong, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::{self, NonNull};
use std::{io, slice};

#[link(name = "numa")]
unsafe extern "C" {
    fn set_mempolicy(mode: c_int, mask: *const c_ulong, max_node: c_ulong) -> c_long;
    fn mbind(
        start: *mut c_void,
        bytes: c_ulong,
        mode: c_int,
        mask: *const c_ulong,
        max_node: c_ulong,
        flags: c_uint,
    ) -> c_long;
    fn move_pages(
        process: c_int,
        count: c_ulong,
        pages: *const *const c_void,
        nodes: *const c_int,
        status: *mut c_int,
        flags: c_int,
    ) -> c_long;
}

fn check(result: c_long) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub(super) fn page_size() -> usize {
    // SAFETY: it has no precondition.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Memory bound to one node, or interleaved over several.
pub(super) struct Policy {
    mode: c_int,
    mask: Vec<c_ulong>,
}

impl Policy {
    pub(super) fn new(nodes: &[usize]) -> Self {
        const BITS: usize = c_ulong::BITS as usize;
        let mut mask = vec![0; nodes.iter().max().map_or(0, |last| last / BITS + 1)];
        nodes.iter().for_each(|node| mask[node / BITS] |= 1 << (node % BITS));
        Self { mode: if nodes.len() > 1 { MPOL_INTERLEAVE } else { MPOL_BIND }, mask }
    }

    /// The kernel reads one bit fewer than it is told to.
    fn max_node(&self) -> c_ulong {
        self.mask.len() as c_ulong * c_ulong::from(c_ulong::BITS) + 1
    }

    pub(super) fn apply_to_this_thread(&self) -> io::Result<()> {
        // SAFETY: the call reads only the mask.
        check(unsafe { set_mempolicy(self.mode, self.mask.as_ptr(), self.max_node()) })
    }

    /// It governs the pages that have yet to be touched.
    pub(super) fn apply_to(&self, pages: &Pages) -> io::Result<()> {
        let (start, bytes) = (pages.start.as_ptr().cast(), pages.bytes as c_ulong);
        // SAFETY: the call reads only the mask, and changes no content.
        check(unsafe { mbind(start, bytes, self.mode, self.mask.as_ptr(), self.max_node(), 0) })
    }
}

/// A mapping of its own, so that its policy affects no other allocation.
pub(super) struct Pages {
    start: NonNull<u8>,
    bytes: usize,
}

// SAFETY: it only owns memory.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    /// Maps at least one page.
    pub(super) fn new(bytes: usize) -> io::Result<Self> {
        let (bytes, access) = (bytes.max(1), libc::PROT_READ | libc::PROT_WRITE);
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping affects no other memory.
        let start = unsafe { libc::mmap(ptr::null_mut(), bytes, access, kind, -1, 0) };
        let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED);
        Ok(Self { start: start.ok_or_else(io::Error::last_os_error)?, bytes })
    }

    pub(super) fn start(&self) -> NonNull<u8> {
        self.start
    }

    pub(super) fn leak(self) -> &'static mut [MaybeUninit<u8>] {
        let pages = ManuallyDrop::new(self);
        // SAFETY: the mapping is never unmapped, and nothing else refers to it.
        unsafe { slice::from_raw_parts_mut(pages.start.as_ptr().cast(), pages.bytes) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and is not used again.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.bytes) };
    }
}

/// Asks the kernel which node each page of `data` is really on, in the order of their addresses.
/// A page that has never been written, or is swapped out, gives `None`. So may one that the kernel's NUMA balancing is watching.
///
/// It takes any slice: a [`NodeBuffer`](super::NodeBuffer), a `Vec`, or `slice::from_ref(&value)`.
///
/// # Errors
/// If the kernel refuses to say, as it does in many containers.
pub fn page_nodes<T>(data: &[T]) -> io::Result<Vec<Option<usize>>> {
    let (range, page) = (data.as_ptr_range(), page_size());
    let first =
        range.start.addr() - if size_of_val(data) > 0 { range.start.addr() % page } else { 0 };
    let pages =
        Vec::from_iter((first..range.end.addr()).step_by(page).map(ptr::without_provenance));
    let mut status = vec![0; pages.len()];
    let count = pages.len() as c_ulong;
    // SAFETY: both lists have `count` entries. With no nodes given, the call moves nothing.
    check(unsafe { move_pages(0, count, pages.as_ptr(), ptr::null(), status.as_mut_ptr(), 0) })?;
    Ok(status.into_iter().map(|node| usize::try_from(node).ok()).collect())
}

#[test]
fn the_kernel_is_told_to_read_every_bit_of_a_wide_mask() {
    for nodes in [&[0][..], &[63], &[64], &[255], &[0, 8, 252]] {
        let (policy, word) = (Policy::new(nodes), c_ulong::BITS as usize);
        let read = 0..policy.max_node() as usize - 1;
        let set = read.filter(|bit| policy.mask[bit / word] >> (bit % word) & 1 == 1);
        assert_eq!(Vec::from_iter(set), nodes);
    }
}
