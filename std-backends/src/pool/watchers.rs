//! Threads that wait for some state of the pool, such as having nothing left to run.
#![forbid(unsafe_code)]

use crate::backend::wait_until;
use crate::sync::{AtomicBool, Mutex, Relaxed, SeqCst, fence, lock};
use std::task::Waker;
use std::time::Instant;

#[derive(Default)]
pub(super) struct Watchers {
    /// Spares the lock while nobody waits. The fences order it, as in `sleep`.
    any: AtomicBool,
    wakers: Mutex<Vec<Waker>>,
}

impl Watchers {
    /// Blocks until `holds` returns true, lending the thread's slots. Returns false at the deadline.
    pub(super) fn wait(&self, deadline: Option<Instant>, mut holds: impl FnMut() -> bool) -> bool {
        let mut own = None;
        let mut register = |waker: &Waker| {
            if holds() {
                return true;
            }
            let mut wakers = lock(&self.wakers);
            wakers.push(waker.clone());
            own = Some(waker.data());
            self.any.store(true, Relaxed);
            drop(wakers);
            fence(SeqCst);
            holds()
        };
        // Any other error is a foreign backend's refusal of a wait that cannot be refused.
        while wait_until(deadline, &mut register).is_err() {
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                // Those who nap for hours would fill the list.
                lock(&self.wakers).retain(|waker| Some(waker.data()) != own);
                return false;
            }
        }
        true
    }

    /// The caller has changed the state, and then fenced.
    #[inline]
    pub(super) fn any(&self) -> bool {
        self.any.load(Relaxed)
    }

    /// The caller has changed the state, and then fenced.
    #[inline]
    pub(super) fn wake(&self) {
        if self.any() {
            let mut wakers = lock(&self.wakers);
            self.any.store(false, Relaxed);
            // These are wakers of blocked threads, which run no code of the user's.
            wakers.drain(..).for_each(Waker::wake);
        }
    }
}
