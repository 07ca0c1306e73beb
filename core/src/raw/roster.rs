//! The live tasks of a stop token or a scope. It lists whole `cohort`s, so that threads rarely come here.
#![forbid(unsafe_code)]

use super::{TaskRef, cohort::Cohort};
use crate::sys::lock::Lock;
use crate::sys::sync::{Acquire, AtomicUsize, Release, full_fence};
use alloc::{collections::BTreeMap, sync::Arc, vec::Vec};
use core::task::{Poll, Waker};
#[cfg(feature = "std")]
use {crate::sys::sync::Padded, crate::sys::thread_id::ThreadId, alloc::boxed::Box};

/// A key's remainder by one more than this is the number of its list, where the main one's is the last.
const SHARDS: usize = if cfg!(loom) { 3 } else { 15 };
#[cfg(feature = "std")]
const ARRIVALS_BEFORE_SHARDS: usize = if cfg!(loom) { 1 } else { 64 };

pub(crate) struct Roster {
    /// The store pairs with the loads, which publishes what came before the stop.
    is_stopped: AtomicUsize,
    /// Held by a visitor.
    visit: Lock<()>,
    list: Lock<List>,
    /// Further lists, once cohorts have come often. A thread that holds one's lock may take that of `list`.
    #[cfg(feature = "std")]
    shards: std::sync::OnceLock<Box<[Padded<Lock<List>>; SHARDS]>>,
}

#[derive(Default)]
struct List {
    arrivals: usize,
    /// By their arrival, which can wrap around, and their address.
    cohorts: BTreeMap<(usize, usize), Arc<Cohort>>,
    /// These two are used only in the main list.
    occupied_shards: usize,
    when_empty: Option<Waker>,
}

impl List {
    fn is_empty(&self) -> bool {
        self.cohorts.is_empty() && self.occupied_shards == 0
    }

    fn waker_if_empty(&mut self) -> Option<Waker> {
        if self.is_empty() { self.when_empty.take() } else { None }
    }
}

impl Roster {
    pub(crate) fn new(is_stopped: bool) -> Self {
        Self {
            is_stopped: AtomicUsize::new(is_stopped.into()),
            visit: Lock::new(()),
            list: Lock::new(List::default()),
            #[cfg(feature = "std")]
            shards: Default::default(),
        }
    }

    fn shard(&self, _number: usize) -> Option<&Lock<List>> {
        #[cfg(feature = "std")]
        return self.shards.get()?.get(_number).map(|shard| &shard.0);
        #[cfg(not(feature = "std"))]
        None
    }

    fn own_list(&self) -> usize {
        #[cfg(feature = "std")]
        if self.shards.get().is_some() {
            return ThreadId::current().number() % SHARDS;
        }
        SHARDS
    }

    /// Returns its key.
    pub(super) fn add(&self, cohort: &Arc<Cohort>) -> usize {
        let number = self.own_list();
        let shard = self.shard(number);
        shard.unwrap_or(&self.list).with(|list| {
            if shard.is_some() && list.is_empty() {
                self.list.with(|main| main.occupied_shards += 1);
            }
            list.arrivals = list.arrivals.wrapping_add(1);
            #[cfg(feature = "std")]
            if list.arrivals == ARRIVALS_BEFORE_SHARDS {
                let shard = |_| Padded(Lock::new(List::default()));
                self.shards.get_or_init(|| Box::new(core::array::from_fn(shard)));
            }
            let key = list.arrivals.wrapping_mul(SHARDS + 1) + number;
            list.cohorts.insert((key, Arc::as_ptr(cohort).addr()), cohort.clone());
            key
        })
    }

    pub(super) fn remove(&self, cohort: &Arc<Cohort>, key: usize) {
        let shard = self.shard(key % (SHARDS + 1));
        let waker = shard.unwrap_or(&self.list).with(|list| {
            list.cohorts.remove(&(key, Arc::as_ptr(cohort).addr()));
            if shard.is_some() && list.is_empty() {
                return self.list.with(|main| (main.occupied_shards -= 1, main.waker_if_empty()).1);
            }
            list.waker_if_empty()
        });
        waker.into_iter().for_each(Waker::wake);
    }

    #[inline]
    pub(crate) fn is_stopped(&self) -> bool {
        self.is_stopped.load(Acquire) != 0
    }

    /// Returns the tasks to cancel, oldest first for each thread. Later ones cancel themselves.
    pub(crate) fn stop(&self) -> Vec<TaskRef> {
        self.is_stopped.store(1, Release);
        full_fence();
        let mut tasks = Vec::new();
        let mut visit = |list: &mut List| list.cohorts.values().for_each(|it| it.visit(&mut tasks));
        self.visit.with(|()| {
            self.list.with(&mut visit);
            (0..SHARDS).map_while(|it| self.shard(it)).for_each(|shard| shard.with(&mut visit));
        });
        tasks
    }

    #[cold]
    pub(super) fn await_visitor(&self) {
        self.visit.with(|()| ());
    }

    /// Ready once no task is left, and no thread has slots in reserve. It keeps one waker.
    pub(crate) fn poll_empty(&self, waker: Option<&Waker>) -> Poll<()> {
        let (is_empty, _old_waker) = self.list.with(|list| {
            let waker = waker.filter(|_| !list.is_empty()).cloned();
            (list.is_empty(), core::mem::replace(&mut list.when_empty, waker))
        });
        if is_empty { Poll::Ready(()) } else { Poll::Pending }
    }
}
