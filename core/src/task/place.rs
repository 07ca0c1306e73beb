//! A place in a static for one task after another: the header, and room for its inputs and body.
//!
//! The place never goes away, so its wakers hold no reference, and one that is kept does not keep
//! it occupied. Such a waker can at most cause a spare poll of a later task that has no inputs.

use super::{body::Body, inputs, steps};
use crate::access::{self, Declare, Inputs};
use crate::raw::parking::{self, Berth};
use crate::raw::{Header, Home, RawTask, ReadyTasks, Reason, State, TaskVTable};
use crate::sys::{Error, Route, kept, sync::const_fn};
use core::cell::UnsafeCell;
use core::mem::{self, MaybeUninit};
use core::panic::Location;
use core::ptr::NonNull;
use core::task::{Poll, ready};

/// Only the header's state is valid while the place is vacant.
#[repr(C)]
pub(crate) struct Place<const BYTES: usize>(Berth, UnsafeCell<MaybeUninit<Shape<BYTES>>>);

#[repr(C, align(8))]
struct Shape<const BYTES: usize>(Header, [[u8; BYTES]; SLACK]);

/// With `std`, values and waits also carry what pools and traces need. A pool that fitted a task in an earlier release still must.
const SLACK: usize = if cfg!(feature = "std") { 3 } else { 1 };

// SAFETY: the state word guards the task, which is `Send`. The berth has its own protocol.
unsafe impl<const BYTES: usize> Sync for Place<BYTES> {}

/// A vacant place that is now its finder's to fill.
pub(crate) struct Vacancy<const BYTES: usize>(RawTask);

impl<const BYTES: usize> Place<BYTES> {
    const_fn! {
        /// All zeros, so that it takes no room in the program's image.
        pub(crate) fn new() -> Self {
            let place = Self(Berth::new(), UnsafeCell::new(MaybeUninit::zeroed()));
            #[cfg(loom)]
            // SAFETY: the state is the header's first field.
            unsafe {
                place.1.get().cast::<State>().write(State::with_handle());
                (*place.1.get().cast::<State>()).vacate();
            }
            place
        }
    }

    #[inline]
    pub(crate) fn occupy(&'static self) -> Option<Vacancy<BYTES>> {
        // SAFETY: the task follows the berth, since both are aligned to 8 bytes.
        let task = RawTask(unsafe { NonNull::from(self).cast::<Berth>().add(1) }.cast());
        // SAFETY: it is a place.
        unsafe { state(task) }.occupy().then(|| Vacancy(task))
    }
}

/// # Safety
/// `task` is a place. It may be vacant, or being filled.
#[inline]
unsafe fn state(task: RawTask) -> &'static State {
    // SAFETY: a place's state is always valid, and this refers to no other field.
    unsafe { &(*task.0.as_ptr()).state }
}

impl<const BYTES: usize> Vacancy<BYTES> {
    /// Fills the place and admits the task. If that `is_bound`, it never leaves `route`.
    ///
    /// # Panics
    /// If `buffers` names one value twice. Its writes fail, and the place is vacant again.
    #[track_caller]
    #[inline(always)]
    pub(crate) fn start<B: Body + 'static>(
        self,
        (route, is_bound): (Route, bool),
        buffers: B::Buffers,
        body: impl FnOnce() -> B,
    ) {
        const {
            if size_of::<Stored<B>>() > size_of::<Shape<BYTES>>() {
                too_large((size_of::<Stored<B>>() - size_of::<Header>()).div_ceil(SLACK));
            }
            assert!(
                align_of::<Stored<B>>() <= 8,
                "a TaskPool cannot hold a task that is aligned to more than 8 bytes"
            );
            assert!(
                !<B::Buffers as Declare>::SUSPENDS,
                "a TaskPool's tasks can declare only plain buffers"
            );
        }
        let inputs = access::declare(buffers, &mut Home::default(), Location::caller());
        let task = self.0;
        let vtable: &'static TaskVTable = &Stored::<B>::VTABLE;
        // SAFETY: the place is ours and large enough, and we hold a reference until the end. Only a task with
        // no inputs may be polled at any time, so only that one lets wakers in before its first poll.
        unsafe {
            let stored = task.0.cast::<Stored<B>>().as_ptr();
            // Unlike a call of `write`, an assignment lets the compiler build it there.
            *(&raw mut (*stored).body).cast::<MaybeUninit<B>>() = MaybeUninit::new(body());
            mem::forget(self);
            Header::new(vtable.into(), kept(Location::caller())).write_all_but_state(task.0);
            (&raw mut (*stored).inputs).write(inputs);
            is_bound.then(|| task.header().attributes.bind());
            task.header().route.store(route);
            let runnable = {
                task.header().state.admit(false);
                inputs::count_ready(task, inputs::link_all(task, &(*stored).inputs, 0))
            };
            if size_of::<Inputs<B::Buffers>>() == 0 {
                state(task).admit_wakers();
            }
            if let Some(runnable) = runnable {
                runnable.dispatch();
            }
            task.release();
        }
    }
}

impl<const BYTES: usize> Drop for Vacancy<BYTES> {
    fn drop(&mut self) {
        // SAFETY: it is a place.
        unsafe { state(self.0) }.vacate();
        parking::unpark_all();
    }
}

/// A constant's panic cannot format a number.
const fn too_large(mut bytes: usize) -> ! {
    let mut text = *b"this task is too large for its TaskPool: raise BYTES to                     ";
    let mut at = text.trim_ascii_end().len() + 1 + bytes.ilog10() as usize;
    while bytes > 0 {
        (text[at], at, bytes) = (b'0' + (bytes % 10) as u8, at - 1, bytes / 10);
    }
    let Ok(text) = str::from_utf8(text.trim_ascii_end()) else { unreachable!() };
    panic!("{}", text)
}

#[repr(C)]
struct Stored<B: Body> {
    header: Header,
    inputs: Inputs<B::Buffers>,
    body: B,
}

/// # Safety
/// Each function requires that `task` is a `Stored<B>`, and what its vtable entry says.
impl<B: Body> Stored<B> {
    const VTABLE: TaskVTable = TaskVTable {
        poll: Self::poll,
        cancel: Self::cancel,
        free: Self::free,
        #[cfg(feature = "std")]
        watch_next: |_| unreachable!("a static task waits in all of its gates"),
        #[cfg(feature = "std")]
        is_waiting: |_| unreachable!("a static task enters no backlog"),
        #[cfg(feature = "std")]
        declares_buffers: size_of::<Inputs<B::Buffers>>() > 0,
    };

    unsafe fn parts<'a>(task: RawTask) -> (NonNull<B>, &'a Inputs<B::Buffers>) {
        let stored = task.0.cast::<Self>().as_ptr();
        // SAFETY: both lie in the place, and the inputs stay valid until it is vacated.
        unsafe { (NonNull::new_unchecked(&raw mut (*stored).body), &(*stored).inputs) }
    }

    unsafe fn poll(task: RawTask, ready: &mut ReadyTasks) -> Poll<()> {
        // SAFETY: the caller holds `RUNNING`. The waker's functions expect a place.
        unsafe {
            let (body, inputs) = Self::parts(task);
            // Its turn has come, so a spare poll does no harm. It may have to wait for room in a budget.
            if cfg!(feature = "std")
                && size_of::<Inputs<B::Buffers>>() > 0
                && state(task).load().has_handle()
            {
                state(task).admit_wakers();
            }
            let waker = parking::waker(task);
            Self::end(task, true, ready!(steps::poll(task, body, inputs, &waker)), ready);
        }
        Poll::Ready(())
    }

    unsafe fn cancel(task: RawTask, reason: Reason, ready: &mut ReadyTasks) {
        // SAFETY: the caller holds `RUNNING`.
        unsafe { Self::end(task, false, Err(steps::cancellation(task, reason)), ready) }
    }

    unsafe fn end(
        task: RawTask,
        had_turn: bool,
        mut result: Result<B::Output, Error>,
        ready: &mut ReadyTasks,
    ) {
        // SAFETY: the caller holds `RUNNING`, and a reference besides the place's.
        unsafe {
            let (body, inputs) = Self::parts(task);
            steps::end(task, body, inputs, had_turn, &mut result, ready);
            steps::discard(result);
            state(task).finish();
            task.release();
        }
    }

    unsafe fn free(task: RawTask) {
        // SAFETY: no reference is left, and the body is gone.
        unsafe {
            (&raw mut (*task.0.cast::<Self>().as_ptr()).inputs).drop_in_place();
            drop(Vacancy::<0>(task));
        }
    }
}
