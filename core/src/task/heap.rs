//! A task on the heap: one block with the header, the inputs, and the body or its result.

use super::body::Body;
use super::header::{Header, TaskVTable};
use super::state::Reason;
use super::steps::{self, discard};
use super::{JoinHandle, RawTask, Released, Runnable, TaskRef, waker};
use crate::scheduler::Link;
use crate::scope::Member;
use crate::value::{self, Declare, Inputs};
use crate::waker_slot::WakerSlot;
use crate::{Error, block};
use core::mem::{self, ManuallyDrop};
use core::panic::Location;
use core::ptr::NonNull;
use core::task::{Poll, ready};

/// The part of a heap task that does not depend on its types.
#[repr(C)]
pub(super) struct Joinable {
    pub(super) header: Header,
    pub(super) joiner: WakerSlot,
    pub(super) scope: Option<Member>,
}

/// What a handle needs of a task whose types it does not know. A heap task's header points here.
#[repr(C)]
pub(super) struct HeapVTable {
    task: TaskVTable,
    pub(super) link_inputs: unsafe fn(RawTask) -> Option<Runnable>,
    pub(super) discard_result: unsafe fn(RawTask),
    /// Where the body starts, too.
    pub(super) result_offset: usize,
    #[cfg(feature = "std")]
    pub(super) body_size: usize,
    #[cfg(feature = "std")]
    pub(super) each_input: unsafe fn(RawTask, &mut VisitInput<'_>),
}

#[cfg(feature = "std")]
type VisitInput<'a> = dyn FnMut(value::Input<'_>) + 'a;

#[repr(C)]
struct HeapTask<B: Body> {
    joinable: Joinable,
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
///
/// # Safety
/// Whatever `body` and its output borrow outlives them: it is `'static`, or `scope` waits.
#[inline(always)]
#[track_caller]
pub(super) unsafe fn create<B: Body>(
    buffers: B::Buffers,
    body: B,
    scope: Option<&crate::scope::Members>,
) -> JoinHandle<B::Output> {
    let location = Location::caller();
    let inputs = value::declare(buffers, location);
    let vtable: &'static HeapVTable = &HeapTask::<B>::VTABLE;
    let header = Header::new(NonNull::from(vtable).cast(), location);
    let scope = scope.map(crate::scope::Members::join);
    let task = block::allocate::<HeapTask<B>>();
    // SAFETY: the block is new. It then holds a task with one reference, the handle's.
    unsafe {
        task.write(HeapTask {
            joinable: Joinable { header, joiner: WakerSlot::new(), scope },
            inputs,
            stage: Stage { body: ManuallyDrop::new(body) },
        });
        JoinHandle::new(RawTask(task.cast()))
    }
}

/// Makes a task and admits it.
///
/// # Panics
/// Also if the scheduler cannot run it. If `accepts` panics, the dropped handle cancels the task.
///
/// # Safety
/// As for [`create`].
#[inline(always)]
#[track_caller]
pub(crate) unsafe fn start<B: Body>(
    link: Link<'_>,
    buffers: B::Buffers,
    body: B,
    scope: Option<&crate::scope::Members>,
) -> JoinHandle<B::Output> {
    let detour = link.detour(buffers.home());
    // SAFETY: passed on from the caller. The task is new, and is a `HeapTask<B>`.
    unsafe {
        let handle = create(buffers, body, scope);
        let list = |task: &TaskRef| scope.into_iter().for_each(|scope| scope.list(task.clone()));
        let outcome = match detour {
            // A copy for each type of task is faster, but slow to compile.
            #[cfg(not(debug_assertions))]
            None => handle.task.admit(link, HeapTask::<B>::link_inputs, list),
            detour => handle.task.admit_erased(detour.unwrap_or(link), &list),
        };
        match outcome {
            Ok(()) => handle,
            Err(refusal) => handle.refuse(refusal),
        }
    }
}

impl RawTask {
    /// # Safety
    /// This is a heap task, and the caller holds a reference.
    #[inline]
    pub(super) unsafe fn joinable<'a>(self) -> &'a Joinable {
        // SAFETY: a heap task starts with its `Joinable`.
        unsafe { self.0.cast().as_ref() }
    }

    /// It comes after `HeapTask::end` has returned, whose argument may borrow from the scope's caller.
    ///
    /// # Safety
    /// As for `joinable`. The task has ended, and this is called once.
    #[inline(always)]
    unsafe fn leave_scope(self) {
        // SAFETY: passed on from the caller.
        unsafe { self.joinable().scope.iter().for_each(|scope| scope.leave()) }
    }

    /// # Safety
    /// As for `joinable`.
    #[inline]
    pub(super) unsafe fn heap_vtable(self) -> &'static HeapVTable {
        // SAFETY: `create` pointed the header at a `HeapVTable`.
        unsafe { self.header().vtable.cast().as_ref() }
    }
}

/// # Safety
/// Each function requires that `task` is a `HeapTask<B>`, and what its vtable entry says.
impl<B: Body> HeapTask<B> {
    const VTABLE: HeapVTable = HeapVTable {
        task: TaskVTable { poll: Self::poll, cancel: Self::cancel, free: Self::free },
        link_inputs: Self::link_inputs,
        discard_result: Self::discard_result,
        result_offset: mem::offset_of!(Self, stage),
        #[cfg(feature = "std")]
        body_size: size_of::<B>(),
        #[cfg(feature = "std")]
        // SAFETY: passed on from the caller.
        each_input: |task, mut f| B::Buffers::each(unsafe { Self::inputs(task) }, &mut f),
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
    unsafe fn link_inputs(task: RawTask) -> Option<Runnable> {
        // SAFETY: passed on from the caller.
        unsafe { steps::link_inputs::<B::Buffers>(task, Self::inputs(task)) }
    }

    unsafe fn poll(task: RawTask, released: &mut Released) -> Poll<()> {
        // SAFETY: the caller holds `RUNNING`, and a reference for the waker to borrow.
        unsafe {
            let (body, waker) = (Self::stage::<B>(task), waker::borrowed(task));
            let result = ready!(steps::poll(task, body, Self::inputs(task), &waker));
            Self::end(task, true, result, released);
            task.leave_scope();
        }
        Poll::Ready(())
    }

    unsafe fn cancel(task: RawTask, reason: Reason, released: &mut Released) {
        // SAFETY: `RUNNING` makes the body ours.
        unsafe {
            Self::end(task, false, Err(steps::cancellation(task, reason)), released);
            task.leave_scope();
        }
    }

    /// Drops the body, releases the inputs and delivers the result, in that order: whoever learns
    /// of the end finds the captures gone and the values readable.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn end(
        task: RawTask,
        had_turn: bool,
        mut result: Result<B::Output, Error>,
        released: &mut Released,
    ) {
        // SAFETY: `RUNNING` makes the stage and the inputs' claims ours until `finish`.
        unsafe {
            let Joinable { header, joiner, scope } = task.joinable();
            steps::end(
                task,
                Self::stage::<B>(task),
                Self::inputs(task),
                had_turn,
                &mut result,
                released,
            );
            let failure = result.as_ref().err();
            let has_lost = || !had_turn && header.state.load().cancelled() == Some(Reason::Lost);
            if let (Some(scope), Some(error)) = (scope, failure)
                && !has_lost()
            {
                scope.record(error);
            }

            let has_destructor = mem::needs_drop::<B::Output>() || failure.is_some();
            if header.state.finish_if_alone() {
                if has_destructor {
                    released.dispatch();
                }
                discard(result);
            } else {
                Self::stage(task).write(result);
                let before = header.state.finish();
                released.wake(joiner.fired(before.0));
                if !before.has_handle() {
                    if has_destructor {
                        released.dispatch();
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
