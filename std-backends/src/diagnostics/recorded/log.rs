//! Where a recording keeps its entries: a log for each thread, within one budget.
//!
//! The atomics here are counts and flags that guard nothing, so they are Relaxed.

use crate::backend::Domain;
use crate::diagnostics::Site;
use crate::observe::Access;
use std::collections::HashMap;
use std::mem;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::Instant;

const CHUNK: usize = 512;
/// What a name costs beyond its text, with a table that has just doubled.
const NAME_OVERHEAD: usize = 128;

static OPEN: Mutex<Vec<Arc<Shelf>>> = Mutex::new(Vec::new());

/// Times are nanoseconds since the recording began.
#[derive(Clone, Copy)]
pub(super) enum Entry {
    /// The name is an index into the log's, or past their end. The next three kinds add to the last of these.
    Admitted {
        task: u64,
        location: Site,
        address: usize,
        name: u32,
    },
    Declared {
        values: [u64; 3],
        writes: [bool; 3],
        count: u8,
    },
    Spawned {
        parent: u64,
        at: u64,
    },
    InScope(usize),
    /// Task zero is some items of a batch.
    Ran {
        task: u64,
        start: u64,
        end: u64,
        slot: u16,
        domain: Domain,
        has_ended: bool,
    },
    Acquired {
        task: u64,
        at: u64,
        value: u64,
        writes: bool,
    },
    Released {
        task: u64,
        at: u64,
        value: u64,
        writes: bool,
    },
    Joined {
        task: u64,
        at: u64,
        address: usize,
    },
}

/// What a full [`Recording`](super::Recording) left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dropped {
    /// Tasks that were admitted after it was full.
    pub tasks: usize,
    /// Runs of any task, or of some items of a batch, that ended after that.
    pub activations: usize,
}

/// What the threads of one recording share.
pub(super) struct Shelf {
    pub(super) number: u32,
    pub(super) start: Instant,
    bytes_left: AtomicUsize,
    /// All logs stop together, so that the trace has an end and no holes.
    is_full: AtomicBool,
    dropped: [AtomicUsize; 2],
    logs: Mutex<Vec<Arc<Mutex<Log>>>>,
}

pub(super) struct Log {
    pub(super) thread: Thread,
    pub(super) chunks: Vec<Vec<Entry>>,
    pub(super) task_names: Vec<Arc<str>>,
    name_indices: HashMap<Arc<str>, u32>,
    last_name: u32,
    pub(super) value_names: HashMap<u64, Arc<String>>,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shelf {
    pub(super) fn open(bytes: usize) -> Arc<Self> {
        static OPENED: AtomicU32 = AtomicU32::new(0);
        let shelf = Arc::new(Self {
            number: OPENED.fetch_add(1, Relaxed) % u32::MAX + 1,
            start: Instant::now(),
            bytes_left: AtomicUsize::new(bytes),
            is_full: AtomicBool::new(false),
            dropped: Default::default(),
            logs: Mutex::default(),
        });
        lock(&OPEN).push(shelf.clone());
        shelf
    }

    pub(super) fn find(number: u32) -> Option<Arc<Self>> {
        lock(&OPEN).iter().find(|shelf| shelf.number == number).cloned()
    }

    pub(super) fn log_of_this_thread(&self) -> Arc<Mutex<Log>> {
        let (mut logs, thread) = (lock(&self.logs), thread::current());
        logs.iter().find(|log| lock(log).thread.id() == thread.id()).cloned().unwrap_or_else(|| {
            let log = Arc::new(Mutex::new(Log::new(thread)));
            logs.extend(self.spend(size_of::<Log>()).then(|| log.clone()));
            log
        })
    }

    /// Takes the logs' contents. Nothing is added afterwards.
    pub(super) fn close(&self) -> Vec<Log> {
        lock(&OPEN).retain(|shelf| shelf.number != self.number);
        self.is_full.store(true, Relaxed);
        let take = |log: Arc<Mutex<Log>>| {
            let mut log = lock(&log);
            let empty = Log::new(log.thread.clone());
            mem::replace(&mut *log, empty)
        };
        mem::take(&mut *lock(&self.logs)).into_iter().map(take).collect()
    }

    pub(super) fn dropped(&self) -> Dropped {
        let [tasks, activations] = self.dropped.each_ref().map(|count| count.load(Relaxed));
        Dropped { tasks, activations }
    }

    fn spend(&self, bytes: usize) -> bool {
        if self.is_full.load(Relaxed) {
            return false;
        }
        let spent = self.bytes_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes));
        spent.inspect_err(|_| self.is_full.store(true, Relaxed)).is_ok()
    }
}

impl Log {
    fn new(thread: Thread) -> Self {
        let (name_indices, value_names) = Default::default();
        Self {
            thread,
            chunks: Vec::new(),
            task_names: Vec::new(),
            name_indices,
            last_name: 0,
            value_names,
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, shelf: &Shelf, entry: Entry) {
        match self.chunks.last_mut() {
            Some(chunk) if chunk.len() < CHUNK && !shelf.is_full.load(Relaxed) => chunk.push(entry),
            _ => self.push_in_new_chunk(shelf, entry),
        }
    }

    #[cold]
    fn push_in_new_chunk(&mut self, shelf: &Shelf, entry: Entry) {
        if shelf.spend(CHUNK * size_of::<Entry>() + 4 * size_of::<Vec<Entry>>()) {
            self.chunks.push_mut(Vec::with_capacity(CHUNK)).push(entry);
        } else if let Entry::Admitted { .. } | Entry::Ran { .. } = entry {
            shelf.dropped[usize::from(matches!(entry, Entry::Ran { .. }))].fetch_add(1, Relaxed);
        }
    }

    pub(super) fn task_name(&mut self, shelf: &Shelf, name: &str) -> Option<u32> {
        if self.task_names.get(self.last_name as usize).is_none_or(|last| **last != *name) {
            self.last_name = self.name_indices.get(name).copied().or_else(|| {
                shelf.spend(name.len() + NAME_OVERHEAD).then_some(())?;
                let index = self.task_names.len() as u32;
                self.name_indices.insert(self.task_names.push_mut(name.into()).clone(), index);
                Some(index)
            })?;
        }
        Some(self.last_name)
    }

    #[inline]
    pub(super) fn keep_value_name(&mut self, shelf: &Shelf, access: &Access) {
        if let Some(name) = &access.name
            && !self.value_names.contains_key(&access.value)
            && shelf.spend(name.len() + NAME_OVERHEAD)
        {
            self.value_names.insert(access.value, name.clone());
        }
    }
}
