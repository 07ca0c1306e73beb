//! Ready tasks that are in no slot's deque. They leave in the order of their arrival, a few at a time, so that several workers
//! start neighbours.
//!
//! Adding one takes no lock. A taker empties the stack, and leaves what is too much for it in a locked queue, which the next
//! takers empty first. Models never have that many.
#![forbid(unsafe_code)]

use crate::backend::{Runnable, TaskList, TaskStack};
use crate::sync::{SeqCst, lock_std, unmodelled::AtomicBool};
use std::collections::VecDeque;
use std::sync::Mutex;

const MOST_TAKEN: usize = 32;

#[derive(Default)]
pub(in crate::pool) struct Inbox {
    newer: TaskStack,
    /// Whether takers must take the lock. It stays set until one of them finds both queues empty.
    is_long: AtomicBool,
    /// Each list starts with its oldest.
    older: Mutex<VecDeque<TaskList>>,
}

impl Inbox {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.newer.is_empty() && !self.is_long.load(SeqCst)
    }

    #[inline]
    pub(in crate::pool) fn push(&self, task: Runnable) {
        self.newer.push(task);
    }

    /// The list starts with its newest.
    pub(in crate::pool) fn push_all(&self, tasks: TaskList) {
        self.newer.push_all(tasks);
    }

    /// The list starts with the newest of them. If it has several, the caller announces them, and so any that it has left.
    #[inline]
    pub(super) fn take_oldest(&self) -> TaskList {
        if self.is_empty() { TaskList::default() } else { self.take_some() }
    }

    fn take_some(&self) -> TaskList {
        let (mut newest_first, mut oldest_first) = (TaskList::default(), TaskList::default());
        if !self.is_long.load(SeqCst) {
            newest_first = self.newer.take_all();
            newest_first.by_ref().take(MOST_TAKEN).for_each(|task| oldest_first.push(task));
            if newest_first.is_empty() {
                return oldest_first.reversed();
            }
        }
        let (mut older, mut taken) = (lock_std(&self.older), TaskList::default());
        // Reversing a long list takes a while, and meanwhile the others must not go on to later tasks.
        self.is_long.store(true, SeqCst);
        if older.is_empty() && newest_first.is_empty() {
            newest_first = self.newer.take_all();
        }
        newest_first.for_each(|task| oldest_first.push(task));
        older.extend(Some(oldest_first).filter(|list| !list.is_empty()));
        older.iter_mut().flatten().take(MOST_TAKEN).for_each(|task| taken.push(task));
        while older.pop_front_if(|list| list.is_empty()).is_some() {}
        self.is_long.store(!older.is_empty() || !self.newer.is_empty(), SeqCst);
        taken
    }
}
