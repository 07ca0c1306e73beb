//! Where a recording keeps its entries: a log for each thread, within one budget.
//!
//! The atomics here are counts and flags that guard nothing, so they are Relaxed.

use super::chunk::{self, Chunk};
use super::clock::Clock;
use super::entry::{self, Entry};
use super::offloaded::Offloaded;
use crate::diagnostics::Site;
use crate::sync::lock_std;
use epochal_core::trace::Access;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::{mem, ptr};

/// What a chunk or a name costs beyond its content, in tables that have just doubled.
const OVERHEAD: usize = 192;
const RECENT_LABELS: usize = 8;

static OPEN: Mutex<Vec<Arc<Session>>> = Mutex::new(Vec::new());

/// What a full [`Recording`](super::Recording) left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dropped {
    /// Tasks that were admitted once it had no room for more.
    pub tasks: usize,
    /// Runs of those tasks, and of any others or of batch items once it was full.
    pub activations: usize,
}

/// What the threads of one recording share.
pub(super) struct Session {
    pub(super) number: u32,
    pub(super) clock: Clock,
    bytes_left: AtomicUsize,
    /// Kept for the runs of tasks that have been admitted.
    reserve: usize,
    /// All logs stop together, so that the trace has an end and no holes.
    is_full: AtomicBool,
    dropped: [AtomicUsize; 2],
    logs: Mutex<Vec<Arc<Mutex<Log>>>>,
    pub(super) offloaded: Mutex<Offloaded>,
}

/// Where a task was submitted, and its name.
pub(super) type Label = (Site, Option<Arc<str>>);

/// Its lock is taken only to add a chunk or a name.
pub(super) struct Log {
    pub(super) thread: Thread,
    chunks: Vec<Arc<Chunk>>,
    pub(super) labels: Vec<Label>,
    label_indices: HashMap<Label, u32>,
    pub(super) value_names: Vec<(u64, Arc<String>)>,
    named_values: HashSet<u64>,
}

/// A thread's way to write to its log.
pub(super) struct LogWriter {
    session: Arc<Session>,
    log: Arc<Mutex<Log>>,
    chunk: Option<Arc<Chunk>>,
    recent_labels: Vec<(Label, u32)>,
    last_time: u64,
}

impl Session {
    pub(super) fn open(bytes: usize) -> Arc<Self> {
        static OPENED: AtomicU32 = AtomicU32::new(0);
        let session = Arc::new(Self {
            number: OPENED.fetch_add(1, Relaxed) % (u32::MAX >> 1) + 1,
            clock: Clock::start(),
            bytes_left: AtomicUsize::new(bytes),
            reserve: bytes / 2,
            is_full: AtomicBool::new(false),
            dropped: Default::default(),
            logs: Mutex::default(),
            offloaded: Mutex::default(),
        });
        lock_std(&OPEN).push(session.clone());
        session
    }

    /// `None` if that recording is over.
    pub(super) fn numbered(number: u32) -> Option<Arc<Self>> {
        lock_std(&OPEN).iter().find(|session| session.number == number).cloned()
    }

    /// Takes the logs' contents. No chunk is added afterwards.
    pub(super) fn close(&self) -> Vec<Log> {
        lock_std(&OPEN).retain(|session| session.number != self.number);
        self.is_full.store(true, Relaxed);
        let take = |log: Arc<Mutex<Log>>| {
            let mut log = lock_std(&log);
            let empty = Log::new(log.thread.clone());
            mem::replace(&mut *log, empty)
        };
        let logs = mem::take(&mut *lock_std(&self.logs));
        logs.into_iter().map(take).collect()
    }

    pub(super) fn dropped(&self) -> Dropped {
        let [tasks, activations] = self.dropped.each_ref().map(|count| count.load(Relaxed));
        Dropped { tasks, activations }
    }

    pub(super) fn spend(&self, bytes: usize) -> bool {
        let spend = |left: usize| left.checked_sub(bytes + OVERHEAD);
        !self.is_full.load(Relaxed) && {
            let spent = self.bytes_left.fetch_update(Relaxed, Relaxed, spend);
            spent.inspect_err(|_| self.is_full.store(true, Relaxed)).is_ok()
        }
    }
}

impl Log {
    fn new(thread: Thread) -> Self {
        let (chunks, labels, label_indices, value_names, named_values) = Default::default();
        Self { thread, chunks, labels, label_indices, value_names, named_values }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = Entry> {
        self.chunks.iter().flat_map(|chunk| chunk.entries())
    }
}

impl LogWriter {
    /// `None` if that recording is over. A thread has one log at a time.
    #[cold]
    pub(super) fn for_this_thread(recording: u32) -> Option<Self> {
        let session = Session::numbered(recording)?;
        let (mut logs, thread) = (lock_std(&session.logs), thread::current());
        let own = logs.iter().find(|log| lock_std(log).thread.id() == thread.id()).cloned();
        let log = own.unwrap_or_else(|| {
            let log = Arc::new(Mutex::new(Log::new(thread)));
            logs.extend(session.spend(size_of::<Log>()).then(|| log.clone()));
            log
        });
        drop(logs);
        let chunk = lock_std(&log).chunks.last().cloned();
        Some(Self { session, log, chunk, recent_labels: Vec::new(), last_time: 0 })
    }

    /// It always rises, so that a thread's entries keep their order on a coarse clock.
    #[inline]
    pub(super) fn now(&mut self) -> u64 {
        self.last_time = self.session.clock.ticks().max(self.last_time + 1);
        self.last_time
    }

    #[inline(always)]
    pub(super) fn write(&mut self, entry: Entry) {
        if self.session.is_full.load(Relaxed)
            || !self.chunk.as_ref().is_some_and(|it| it.push(entry))
        {
            self.write_in_new_chunk(entry);
        }
    }

    #[cold]
    fn write_in_new_chunk(&mut self, entry: Entry) {
        if self.session.spend(chunk::WORDS * size_of::<u64>()) {
            let chunk = self.chunk.insert(Arc::new(Chunk::new()));
            chunk.push(entry);
            lock_std(&self.log).chunks.push(chunk.clone());
        } else {
            self.drop_entry(entry);
        }
    }

    #[inline]
    pub(super) fn has_room_for_task(&self) -> bool {
        self.session.bytes_left.load(Relaxed) > self.session.reserve
    }

    #[cold]
    pub(super) fn drop_entry(&self, entry: Entry) {
        if let Entry::Admitted { .. } | Entry::Ran { .. } = entry {
            self.session.dropped[usize::from(matches!(entry, Entry::Ran { .. }))]
                .fetch_add(1, Relaxed);
        }
    }

    /// Its index in the log. If there is no room for it, there is none for an entry either.
    #[inline]
    pub(super) fn label(&mut self, location: Site, name: Option<&str>) -> u32 {
        let is_it = |((at, its_name), _): &&(Label, u32)| {
            ptr::eq(*at, location) && its_name.as_deref() == name
        };
        let recent = self.recent_labels.iter().find(is_it).map(|(_, index)| *index);
        recent.or_else(|| self.older_label((location, name.map(Into::into)))).unwrap_or(0)
    }

    #[cold]
    fn older_label(&mut self, label: Label) -> Option<u32> {
        let mut log = lock_std(&self.log);
        let index = log.label_indices.get(&label).copied().or_else(|| {
            self.session.spend(label.1.as_ref().map_or(0, |name| name.len())).then_some(())?;
            let index = log.labels.len() as u32;
            log.labels.push(label.clone());
            log.label_indices.insert(label.clone(), index);
            Some(index)
        })?;
        self.recent_labels.truncate(RECENT_LABELS - 1);
        self.recent_labels.insert(0, (label, index));
        Some(index)
    }

    /// What stands for it in an entry.
    #[inline]
    pub(super) fn access(&mut self, access: &Access) -> u64 {
        let word = entry::access(access);
        if let Some(name) = &access.name {
            self.keep_name(entry::value_and_use(word).0, name);
        }
        word
    }

    fn keep_name(&mut self, value: u64, name: &Arc<String>) {
        let mut log = lock_std(&self.log);
        if !log.named_values.contains(&value) && self.session.spend(name.len()) {
            log.named_values.insert(value);
            log.value_names.push((value, name.clone()));
        }
    }
}
