//! Async producers that await room. They share one hold, which the group's rechecks look after.
#![forbid(unsafe_code)]

use super::super::context::WorkerContext;
use super::super::group::Group;
use super::hold::Hold;
use super::leads::{HAS_PROMISE, Submitter};
use crate::sync::{Relaxed, ignore_panic, lock_std, unmodelled::AtomicBool};
use std::sync::Mutex;
use std::task::Waker;

#[derive(Default)]
pub(super) struct Producers {
    /// Whether the next opening or rest must start a recheck.
    want_attention: AtomicBool,
    waiting: Mutex<Option<Waiting>>,
}

struct Waiting {
    hold: Hold,
    /// With their submitters.
    wakers: Vec<(usize, Waker)>,
}

impl Producers {
    pub(super) fn any(&self) -> bool {
        self.want_attention.load(Relaxed)
    }

    pub(super) fn take_attention(&self) -> bool {
        self.any() && self.want_attention.swap(false, Relaxed)
    }
}

impl Group {
    /// Whether the caller's next admission would not be held back. If it would, `waker` is woken when that changes.
    pub(in crate::pool) fn has_room(&self, waker: &Waker) -> bool {
        let has_room = self.poll_room(waker);
        HAS_PROMISE.set(has_room);
        has_room
    }

    fn poll_room(&self, waker: &Waker) -> bool {
        let window = &self.window;
        if !window.is_full.load(Relaxed) || !window.check_if_full() || self.is_closed() {
            return true;
        }
        let submitter = WorkerContext::find(self, |context| {
            let in_slot = context.filter(|it| it.with_permit(|_| ()).is_some());
            let submitter = Submitter::current(in_slot).number();
            in_slot.inspect(|it| it.followed.set(submitter));
            submitter
        });
        if window.leads.length(submitter) + 1 < self.longest_lead() {
            return true;
        }
        let (waker, mut waiting) = (waker.clone(), lock_std(&window.producers.waiting));
        let Waiting { wakers, .. } =
            waiting.get_or_insert_with(|| Waiting { hold: Hold::begin(self), wakers: Vec::new() });
        if !wakers.iter().any(|other| other.0 == submitter && other.1.will_wake(&waker)) {
            wakers.push((submitter, waker));
        }
        window.producers.want_attention.store(true, Relaxed);
        drop(waiting);
        self.recheck_soon();
        false
    }

    /// Wakes those whose wait is over.
    pub(in crate::pool) fn recheck_producers(&self) {
        let (window, producers) = (&self.window, &self.window.producers);
        let mut waiting = lock_std(&producers.waiting);
        let Some(Waiting { hold, wakers }) = &mut *waiting else { return };
        producers.want_attention.store(false, Relaxed);
        let is_over = hold.try_end(self, false);
        let woken =
            Vec::from_iter(wakers.extract_if(.., |it| is_over || window.leads.length(it.0) == 0));
        // A hold that can give way goes on, or those who keep catching up would keep waiting too.
        if is_over || window.is_strict && wakers.is_empty() {
            *waiting = None;
        } else {
            producers.want_attention.store(true, Relaxed);
            self.recheck_soon();
        }
        drop(waiting);
        woken.into_iter().for_each(|(_, waker)| ignore_panic(|| waker.wake()));
    }
}
