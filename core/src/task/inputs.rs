//! How a task waits for the turns of its inputs.
//!
//! It can wait in all of their gates at once, and count them down. That takes two atomic updates for each input. With a
//! few inputs it is cheaper to *watch* one: when that gate opens, the others mostly have too, and otherwise the task moves
//! on to one that has not.

use crate::access::{Dependency, EachInput, count_dependencies, each_dependency};
use crate::raw::{RawTask, Runnable};
use crate::sys::sync::Relaxed;

/// What `link_all` found.
#[derive(Clone, Copy)]
pub(super) struct Linked {
    /// The inputs whose turn has come, and the extra ones.
    ready: u32,
    pub(super) waits: bool,
}

/// Makes the task wait in every gate that is closed. With an `extra` input, it cannot start before `count_ready`.
///
/// # Safety
/// The inputs are the task's own. The task is admitted but unshared, and the caller keeps a reference throughout.
#[inline(always)]
pub(super) unsafe fn link_all(task: RawTask, inputs: &impl EachInput, extra: u32) -> Linked {
    // SAFETY: the task is unshared until its first input is linked, and cannot run before we have
    // been through all of them.
    unsafe {
        let (count, mut ready) = (count_dependencies(inputs) as u32 + extra, extra);
        task.header().unready.store(count, Relaxed);
        settle(inputs);
        each_dependency(inputs, |it, kind| {
            ready += u32::from(!Dependency::wait_in(it, it.claim(kind), task))
        });
        Linked { ready, waits: ready < count }
    }
}

/// # Safety
/// The inputs are held, and no other thread is using them.
#[inline(always)]
pub(super) unsafe fn settle(inputs: &impl EachInput) {
    each_dependency(inputs, |it, kind| {
        if it.claim(kind).writes {
            // SAFETY: a write that others share has no debt.
            unsafe { it.epoch.settle_alone() };
        }
    });
}

/// Returns the task if it is ready.
///
/// # Safety
/// It follows `link_all`. Unless the task waits, it is still unshared.
#[inline(always)]
pub(super) unsafe fn count_ready(
    task: RawTask,
    Linked { ready, waits }: Linked,
) -> Option<Runnable> {
    // SAFETY: passed on from the caller. The inputs' reference lasts while any is uncounted.
    unsafe {
        if !waits {
            task.header().state.admit_ready();
            return Some(Runnable::new(task));
        }
        (ready > 0).then(|| task.count_inputs_ready(ready))?
    }
}

#[cfg(feature = "std")]
pub(super) use watching::{entry, is_waiting, watch_next};

#[cfg(feature = "std")]
mod watching {
    use super::*;
    use crate::epoch::Claim;
    use crate::raw::{Entry, Look};
    use crate::sys::block::LINE;
    use core::ptr;

    /// Each move looks at every input, so a task with more than this counts them instead.
    const MOST_WATCHED: usize = 16;

    /// For a task of that size, unless it has too many inputs. Its worker will miss the rest of its block or the inputs of a
    /// `Vec`, and the epoch that it writes.
    #[inline(always)]
    pub(in crate::task) fn entry(
        task: RawTask,
        bytes: usize,
        inputs: &impl EachInput,
    ) -> Option<Entry> {
        let start = task.0.as_ptr().cast::<u8>().cast_const();
        let (mut epoch, mut elsewhere, mut count) = (start, None, 0);
        each_dependency(inputs, |it, kind| {
            if it.claim(kind).writes {
                epoch = it.epoch.address().as_ptr();
            }
            let node = ptr::from_ref(it).cast::<u8>();
            if node.addr().wrapping_sub(start.addr()) >= bytes {
                elsewhere.get_or_insert((node, 0)).1 += size_of::<Dependency>();
            }
            count += 1;
        });
        let rest = bytes.checked_sub(2 * LINE + 1).map(|it| (start.wrapping_add(2 * LINE), it + 1));
        let (more, length) = elsewhere.or(rest).unwrap_or((start, 0));
        (count <= MOST_WATCHED)
            .then(|| Entry::new(task, ptr::slice_from_raw_parts(more, length), epoch))
    }

    /// # Safety
    /// The task is on the heap and holds its inputs, and no other thread is using them.
    pub(in crate::task) unsafe fn is_waiting(task: RawTask) -> bool {
        let mut is_waiting = false;
        // SAFETY: passed on from the caller. A write that others share has no debt.
        unsafe {
            (task.heap_vtable().each_dependency)(task, &mut |it, kind| {
                it.claim(kind).writes.then(|| it.epoch.settle_alone());
                is_waiting |= !it.claim(kind).has_turn();
            });
        }
        is_waiting
    }

    /// Follows the opening of the gate that the task watched, or its turn in a backlog.
    ///
    /// # Safety
    /// The inputs are the task's own, and the caller gives up their reference. So they may be freed before this returns.
    #[inline(always)]
    pub(in crate::task) unsafe fn watch_next(
        task: RawTask,
        inputs: *const impl EachInput,
    ) -> Option<Runnable> {
        // SAFETY: a cancellation releases the inputs. None can begin while the task has no other reference, or is queued.
        unsafe {
            let look = task.header().state.look_at_inputs();
            if look == Look::Busy {
                task.release();
                return None;
            }
            settle(&*inputs);
            while let Some((node, claim)) = closed_gate(&*inputs) {
                if look == Look::Queued {
                    return watch_shared(task, inputs);
                } else if Dependency::wait_in(node, claim, task) {
                    return None;
                }
            }
            let state = &task.header().state;
            if look == Look::Alone {
                state.admit_ready()
            } else {
                state.end_look()
            }
            Some(Runnable::new(task))
        }
    }

    /// Returns the task if its inputs are ready after all.
    ///
    /// # Safety
    /// As for `watch_next`. The caller has made the task `QUEUED`, and it is in no gate.
    #[inline(never)]
    unsafe fn watch_shared(task: RawTask, inputs: *const impl EachInput) -> Option<Runnable> {
        // SAFETY: we hold the task `QUEUED` or `RUNNING` whenever we use its inputs. `begin_move` adds the gate's reference.
        unsafe {
            while let Some((node, claim)) = closed_gate(&*inputs) {
                task.header().state.begin_move();
                if !Dependency::wait_in(node, claim, task) {
                    drop(task.wake());
                }
                if !task.header().state.end_move() {
                    return None;
                }
            }
            task.header().state.end_look();
            Some(Runnable::new(task))
        }
    }

    /// The task's first node, and the input whose turn is likely to come last: a later one before an earlier, and a read
    /// before a write, since that waits only for readers of an older epoch.
    ///
    /// # Safety
    /// The inputs are held.
    #[inline(always)]
    unsafe fn closed_gate(inputs: &impl EachInput) -> Option<(*const Dependency, Claim)> {
        let (mut first, mut read, mut write) = (None, None, None);
        each_dependency(inputs, |it, kind| {
            let claim = it.claim(kind);
            first = first.or(Some(ptr::from_ref(it)));
            // SAFETY: passed on from the caller.
            if !unsafe { claim.has_turn() } {
                *if claim.writes { &mut write } else { &mut read } = Some(claim);
            }
        });
        first.zip(read.or(write))
    }
}
