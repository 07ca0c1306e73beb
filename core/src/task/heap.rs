//! A task on the heap: one block with the header, the inputs, and the body or its result.

use super::admission::InputSteps;
use super::body::Body;
use super::steps::{self, discard};
use super::{JoinHandle, Unadmitted, inputs};
use crate::access::{self, AccessKind, Dependency, Inputs};
use crate::raw::reaper::Postponed;
use crate::raw::{
    Header, Home, Link, RawTask, ReadyTasks, Reason, ScopeState, TaskRef, TaskVTable, waker,
};
use crate::sys::{Error, block, waker_slot::WakerSlot};
use alloc::sync::Arc;
use core::mem::{self, ManuallyDrop};
use core::panic::Location;
use core::ptr::NonNull;
use core::task::{Poll, ready};

/// The part of a heap task that does not depend on its types. A backlog needs the low bits of its address.
#[repr(C, align(8))]
pub(super) struct HeapHeader {
    pub(super) header: Header,
    pub(super) joiner: WakerSlot,
}

/// What a handle needs of a task whose types it does not know. A heap task's header points here.
#[repr(C)]
pub(super) struct HeapVTable {
    task: TaskVTable,
    pub(super) input_steps: InputSteps,
    pub(super) discard_result: unsafe fn(RawTask),
    pub(super) result_offset: usize,
    pub(super) body_needs_drop: bool,
    pub(super) each_dependency: unsafe fn(RawTask, &mut Visit<'_>),
}

type Visit<'a> = dyn FnMut(&Dependency, AccessKind) + 'a;

#[repr(C)]
struct HeapTask<B: Body> {
    heap_header: HeapHeader,
    /// Outlives the body: a cancelled task's waiter nodes stay in their gates until those open.
    inputs: Inputs<B::Buffers>,
    stage: Stage<B>,
}

#[repr(C)]
union Stage<B: Body> {
    body: ManuallyDrop<B>,
    result: ManuallyDrop<Result<B::Output, Error>>,
}

/// Makes a task that has not been admitted.
///
/// # Panics
/// If `buffers` names one value twice. Its writes fail.
#[inline(always)]
#[track_caller]
pub(crate) fn create<B: Body + 'static>(buffers: B::Buffers, body: B) -> Unadmitted<B::Output> {
    // SAFETY: the body is `'static`, and so are its buffers and output.
    unsafe { create_borrowing(buffers, body) }
}

/// Makes a task and admits it.
///
/// # Panics
/// Also if the scheduler cannot run it.
#[inline(always)]
#[track_caller]
pub(crate) fn start<B: Body + 'static>(
    link: Link<'_>,
    buffers: B::Buffers,
    body: B,
) -> JoinHandle<B::Output> {
    // SAFETY: as in `create`.
    unsafe { start_borrowing(link, buffers, body, None) }
}

/// # Safety
/// Whatever `body` and its output borrow outlives them: it is `'static`, or the task is admitted to a scope that waits.
#[inline(always)]
#[track_caller]
unsafe fn create_borrowing<B: Body>(buffers: B::Buffers, body: B) -> Unadmitted<B::Output> {
    let (location, mut home) = (Location::caller(), Home::default());
    let inputs = access::declare(buffers, &mut home, location);
    let vtable: &'static HeapVTable = &HeapTask::<B>::VTABLE;
    let header = Header::new(NonNull::from(vtable).cast(), location);
    let task = block::allocate::<HeapTask<B>>();
    // SAFETY: the block is new. It then holds a task with one reference, the handle's.
    unsafe {
        task.write(HeapTask {
            heap_header: HeapHeader { header, joiner: WakerSlot::new() },
            inputs,
            stage: Stage { body: ManuallyDrop::new(body) },
        });
        Unadmitted::new(JoinHandle::new(RawTask(task.cast())), home)
    }
}

/// # Safety
/// As for `create_borrowing`.
#[inline(always)]
#[track_caller]
pub(super) unsafe fn start_borrowing<B: Body>(
    link: Link<'_>,
    buffers: B::Buffers,
    body: B,
    scope: Option<&Arc<ScopeState>>,
) -> JoinHandle<B::Output> {
    // SAFETY: passed on from the caller. The task is a `HeapTask<B>`.
    match unsafe {
        create_borrowing(buffers, body).admit_as(link, scope, Some(HeapTask::<B>::INPUT_STEPS))
    } {
        Ok(handle) => handle,
        Err(refusal) => panic!("{refusal}"),
    }
}

/// Admits a task that finishes the work of the one which is ending on this thread. It has that one's route, priority, location
/// and scope, and no stop token.
///
/// # Safety
/// The caller is the release of one of that task's inputs. What `buffers` and `body` borrow outlives its scope, or is `'static`.
#[cfg(feature = "std")]
pub(crate) unsafe fn start_sequel<B: Body>(name: &str, buffers: B::Buffers, body: B) {
    let admit = |ending: &TaskRef, _| {
        let header = ending.header();
        // SAFETY: passed on from the caller. The ending task has not left its scope, which so waits for the new one too.
        unsafe {
            let mut task = create_borrowing(buffers, body);
            task.set_location(header.location);
            let link = Link::from(header.route.load().expect("a task that has run has a route"));
            let link =
                link.with(|it| (it.name, it.priority) = (Some(name), header.attributes.priority()));
            // A refusal cancels it, which fails its values.
            let _ = task.admit_as(link, header.extension.shared_scope(), None);
        }
    };
    crate::raw::context::with_running_task(admit).expect("a task is ending");
}

impl RawTask {
    /// # Safety
    /// This is a heap task, and the caller holds a reference.
    #[inline]
    pub(super) unsafe fn heap_header<'a>(self) -> &'a HeapHeader {
        // SAFETY: a heap task starts with its `HeapHeader`.
        unsafe { self.0.cast().as_ref() }
    }

    /// It comes after `HeapTask::end` has returned, whose argument may borrow from the scope's caller.
    ///
    /// # Safety
    /// The caller holds the task `RUNNING`, and has ended it.
    #[inline(always)]
    unsafe fn leave_rosters(self) {
        // SAFETY: passed on from the caller.
        unsafe { self.header().extension.leave_rosters(self.header()) }
    }

    /// # Safety
    /// As for `heap_header`.
    #[inline]
    pub(super) unsafe fn heap_vtable(self) -> &'static HeapVTable {
        // SAFETY: `create` pointed the header at a `HeapVTable`.
        unsafe { self.header().vtable.cast().as_ref() }
    }
}

/// # Safety
/// Each function requires that `task` is a `HeapTask<B>`, and what its vtable entry says.
impl<B: Body> HeapTask<B> {
    const INPUT_STEPS: InputSteps = InputSteps {
        link_all: Self::link_all,
        #[cfg(feature = "std")]
        entry: Self::entry,
    };

    const VTABLE: HeapVTable = HeapVTable {
        task: TaskVTable {
            poll: Self::poll,
            cancel: Self::cancel,
            free: Self::free,
            #[cfg(feature = "std")]
            // SAFETY: passed on from the caller.
            watch_next: |task| unsafe { inputs::watch_next(task, &raw const (*task.0.cast::<Self>().as_ptr()).inputs) },
            #[cfg(feature = "std")]
            is_waiting: inputs::is_waiting,
            #[cfg(feature = "std")]
            declares_buffers: size_of::<Inputs<B::Buffers>>() > 0,
        },
        input_steps: Self::INPUT_STEPS,
        discard_result: Self::discard_result,
        result_offset: mem::offset_of!(Self, stage),
        body_needs_drop: mem::needs_drop::<B>(),
        // SAFETY: passed on from the caller.
        each_dependency: |task, f| access::each_dependency(unsafe { Self::inputs(task) }, f),
    };

    #[inline]
    unsafe fn inputs<'a>(task: RawTask) -> &'a Inputs<B::Buffers> {
        // SAFETY: the inputs stay valid until the task is freed.
        unsafe { &(*task.0.cast::<Self>().as_ptr()).inputs }
    }

    #[inline]
    unsafe fn stage<T>(task: RawTask) -> NonNull<T> {
        // SAFETY: the stage lies inside the block.
        unsafe { task.0.byte_add(mem::offset_of!(Self, stage)).cast() }
    }

    #[inline(always)]
    unsafe fn link_all(task: RawTask, extra: u32) -> inputs::Linked {
        // SAFETY: passed on from the caller.
        unsafe { inputs::link_all(task, Self::inputs(task), extra) }
    }

    #[cfg(feature = "std")]
    #[inline(always)]
    unsafe fn entry(task: RawTask) -> Option<crate::raw::Entry> {
        // SAFETY: passed on from the caller.
        inputs::entry(task, size_of::<Self>(), unsafe { Self::inputs(task) })
    }

    unsafe fn poll(task: RawTask, ready: &mut ReadyTasks) -> Poll<()> {
        // SAFETY: the caller holds `RUNNING`, and a reference for the waker to borrow.
        unsafe {
            let (body, waker) = (Self::stage::<B>(task), waker::borrowed(task));
            let result = ready!(steps::poll(task, body, Self::inputs(task), &waker));
            Self::end(task, true, result, ready);
            task.leave_rosters();
        }
        Poll::Ready(())
    }

    unsafe fn cancel(task: RawTask, reason: Reason, ready: &mut ReadyTasks) {
        // SAFETY: `RUNNING` makes the body ours.
        unsafe {
            let body = Self::stage::<B>(task);
            if let Some(stop) = body.as_ref().stop_other_threads() {
                return stop(Postponed::new(task));
            }
            let error = body.as_ref().cancelled(steps::cancellation(task, reason));
            Self::end(task, false, Err(error), ready);
            task.leave_rosters();
        }
    }

    /// Drops the body, releases the inputs and delivers the result, in that order: whoever learns
    /// of the end finds the captures gone and the values readable.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn end(
        task: RawTask,
        had_turn: bool,
        mut result: Result<B::Output, Error>,
        ready: &mut ReadyTasks,
    ) {
        // SAFETY: `RUNNING` makes the stage and the inputs' claims ours until `finish`.
        unsafe {
            let HeapHeader { header, joiner } = task.heap_header();
            let (body, inputs) = (Self::stage::<B>(task), Self::inputs(task));
            steps::end(task, body, inputs, had_turn, &mut result, ready);
            let failure = result.as_ref().err();
            let has_lost = || !had_turn && header.state.load().cancelled() == Some(Reason::Lost);
            if let Some(error) = failure
                && let Some(scope) = header.extension.scope()
                && !has_lost()
            {
                scope.record(error);
            }

            let has_destructor = mem::needs_drop::<B::Output>() || failure.is_some();
            // With a slot in a roster it is never alone. If nobody wants its result, it finishes as it leaves.
            let is_unwanted =
                || header.extension.membership().is_some() && !header.state.load().has_handle();
            if header.state.finish_if_alone() || is_unwanted() {
                if has_destructor {
                    ready.dispatch();
                }
                discard(result);
            } else {
                if has_destructor && let Some(scope) = header.extension.scope() {
                    scope.keep_result(TaskRef::clone(&ManuallyDrop::new(TaskRef::new(task))));
                }
                Self::stage(task).write(result);
                let before = header.state.finish();
                ready.wake(joiner.fired(before.0));
                if !before.has_handle() {
                    if has_destructor {
                        ready.dispatch();
                    }
                    Self::discard_result(task);
                }
            }
        }
    }

    /// Drops the result if it is still there. The caller holds a reference.
    unsafe fn discard_result(task: RawTask) {
        // SAFETY: a successful claim makes the result ours.
        unsafe {
            if task.header().state.claim_result() {
                discard(Self::stage::<Result<B::Output, Error>>(task).read());
            }
        }
    }

    unsafe fn free(task: RawTask) {
        // SAFETY: no reference is left, and the stage, which has no destructor, is empty.
        unsafe { block::destroy(task.0.cast::<Self>()) }
    }
}
