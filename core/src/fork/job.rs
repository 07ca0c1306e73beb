//! The second half of a join. It stays on its owner's stack, whoever runs it.

use crate::sys::sync::{AcqRel, Acquire, AtomicUsize, Guarded};
use crate::sys::unwind::{self, Panic};
use core::cell::UnsafeCell;
use core::mem::ManuallyDrop;
use core::ptr;

const DONE: usize = 1;
/// Its owner wants a wake.
const AWAITED: usize = 2;
/// Above the flags, where its thief lists its forks.
const THIEF: usize = 4;

pub(super) struct Header {
    /// The owner's job before this one, or null.
    pub(super) older: *const Header,
    /// The one after it, once that is offered.
    pub(super) newer: Guarded<*const Header>,
    /// Its updates and loads pair with each other, so the owner comes after the thief.
    latch: AtomicUsize,
    run: unsafe fn(*const Header),
}

#[repr(C)]
pub(super) struct Job<F, R> {
    header: Header,
    stage: UnsafeCell<Stage<F, R>>,
}

union Stage<F, R> {
    body: ManuallyDrop<F>,
    outcome: ManuallyDrop<Result<R, Panic>>,
}

impl<F: FnOnce() -> R + Send, R: Send> Job<F, R> {
    #[inline(always)]
    pub(super) fn new(older: *const Header, body: F) -> Self {
        let (newer, latch) = (Guarded::new(ptr::null()), AtomicUsize::new(0));
        let header = Header { older, newer, latch, run: Self::run };
        Self { header, stage: UnsafeCell::new(Stage { body: ManuallyDrop::new(body) }) }
    }

    #[inline(always)]
    pub(super) fn header(&self) -> *const Header {
        ptr::from_ref(self).cast()
    }

    /// # Safety
    /// The job is the caller's to run, and this is called once.
    #[inline(always)]
    pub(super) unsafe fn take_body(&self) -> F {
        // SAFETY: passed on from the caller.
        unsafe { ManuallyDrop::take(&mut (*self.stage.get()).body) }
    }

    /// # Safety
    /// It is done, and this is called once.
    pub(super) unsafe fn take_outcome(&self) -> Result<R, Panic> {
        // SAFETY: passed on from the caller.
        unsafe { ManuallyDrop::take(&mut (*self.stage.get()).outcome) }
    }

    unsafe fn run(header: *const Header) {
        // SAFETY: `header` came from a `Self`, and the rest is as for `Header::run`.
        unsafe {
            let job = &*header.cast::<Self>();
            let outcome = ManuallyDrop::new(unwind::catch(job.take_body()));
            job.stage.get().write(Stage { outcome });
        }
    }
}

impl Header {
    /// It does not unwind.
    ///
    /// # Safety
    /// The caller has stolen `job`, and calls this once.
    pub(super) unsafe fn run(job: *const Self) {
        // SAFETY: its owner waits for `finish`.
        unsafe { ((*job).run)(job) }
    }

    /// Returns whether its owner wants a wake. The job may be gone before then.
    ///
    /// # Safety
    /// The caller has stolen and run `job`.
    pub(super) unsafe fn finish(job: *const Self) -> bool {
        // SAFETY: its owner waits for this.
        unsafe { &(*job).latch }.swap(DONE, AcqRel) & AWAITED != 0
    }

    pub(super) fn name_thief(&self, shard: usize) {
        self.latch.fetch_add(shard * THIEF, AcqRel);
    }

    /// Zero until it is named, and once the job is done.
    pub(super) fn thief(&self) -> usize {
        self.latch.load(Acquire) / THIEF
    }

    pub(super) fn is_done(&self) -> bool {
        self.latch.load(Acquire) & DONE != 0
    }

    /// Returns false if it is done.
    pub(super) fn ask_for_wake(&self) -> bool {
        self.latch.fetch_or(AWAITED, AcqRel) & DONE == 0
    }
}
