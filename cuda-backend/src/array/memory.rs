//! One scheduler's share of a device's memory: the budget, and eviction.
//!
//! A task gets room for all of its arrays at once, and only one task at a time waits for room. So
//! whoever keeps a copy from being evicted needs no more memory to finish.
#![forbid(unsafe_code)]

use super::device_copy::DeviceCopy;
use super::transfer::{Next, take_steps};
use super::{Claim, Residence, Storage};
use crate::device::for_device;
use crate::driver::{Context, MemoryPool, Meter, Trouble};
use crate::{DeviceStatus, lock};
use epochal::channel::{self, Receiver, Sender};
use epochal::{Permit, Route, Semaphore};
use std::collections::{BTreeMap, HashMap};
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

const DOWNLOADS_AT_ONCE: usize = 4;

/// Those whose schedulers are gone, and whose copies others must evict.
static ORPHANS: Mutex<Vec<Weak<Memory>>> = Mutex::new(Vec::new());

pub(crate) struct Memory {
    pub(crate) context: &'static Context,
    pub(crate) pool: MemoryPool,
    pub(crate) meter: Arc<Meter>,
    budget: usize,
    /// Taken after an array's lock, if both are.
    usage: Mutex<Usage>,
    /// Tells the task in the turnstile that a copy has been freed, or has lost its last user.
    eased: (Sender<()>, Receiver<()>),
    turnstile: Semaphore,
    /// For each scheduler, so that a paused one holds up no other.
    downloads: Mutex<HashMap<Option<Route>, Semaphore>>,
    /// These order no other memory, so they are Relaxed.
    clock: AtomicU64,
    pub(super) uploaded: AtomicU64,
    pub(super) downloaded: AtomicU64,
    pub(super) from_peers: AtomicU64,
}

#[derive(Default)]
struct Usage {
    used: usize,
    /// The part of `used` that is freed as soon as the device is done with it.
    retiring: usize,
    peak: usize,
    evictions: u64,
    /// By `listed_at`.
    residents: BTreeMap<u64, Weak<Storage>>,
}

impl Memory {
    pub(crate) fn new(
        context: &'static Context,
        budget: Option<usize>,
    ) -> Result<Arc<Self>, Trouble> {
        let budget = budget.map_or_else(|| default_budget(context), Ok)?;
        Ok(Arc::new(Self {
            context,
            pool: MemoryPool::new(context, budget)?,
            meter: Arc::default(),
            budget,
            usage: Mutex::default(),
            eased: channel::bounded(1),
            turnstile: Semaphore::new(1),
            downloads: Mutex::default(),
            clock: AtomicU64::new(0),
            uploaded: AtomicU64::new(0),
            downloaded: AtomicU64::new(0),
            from_peers: AtomicU64::new(0),
        }))
    }

    pub(crate) fn status(&self) -> DeviceStatus {
        let fault = self.context.probe().err().map(|trouble| trouble.0);
        let usage = lock(&self.usage);
        DeviceStatus {
            device: self.context.ordinal(),
            memory_budget: self.budget,
            memory_used: usage.used,
            memory_peak: usage.peak,
            bytes_uploaded: self.uploaded.load(Relaxed),
            bytes_downloaded: self.downloaded.load(Relaxed),
            bytes_from_peers: self.from_peers.load(Relaxed),
            evictions: usage.evictions,
            fault,
        }
    }

    pub(super) fn tick(&self) -> u64 {
        self.clock.fetch_add(1, Relaxed)
    }

    pub(super) fn begin_retiring(&self, listed_at: u64, bytes: usize) {
        let mut usage = lock(&self.usage);
        usage.residents.remove(&listed_at);
        usage.retiring += bytes;
    }

    pub(super) fn end_retiring(&self, bytes: usize) {
        let mut usage = lock(&self.usage);
        (usage.used, usage.retiring) = (usage.used - bytes, usage.retiring - bytes);
        drop(usage);
        self.ease();
    }

    pub(super) fn ease(&self) {
        let _told_already = self.eased.0.try_send(());
    }

    pub(super) async fn turn_to_download(&self) -> Permit {
        let new = || Semaphore::new(DOWNLOADS_AT_ONCE);
        let turns = lock(&self.downloads).entry(Route::current()).or_insert_with(new).clone();
        turns.acquire().await
    }

    /// Its scheduler is going.
    pub(crate) fn orphan(self: &Arc<Self>) {
        self.pool.release_freed();
        let mut orphans = lock(&ORPHANS);
        orphans.retain(|orphan| orphan.strong_count() > 0);
        orphans.push(Arc::downgrade(self));
    }

    pub(crate) fn budget(&self) -> usize {
        self.budget
    }

    /// Fails if the arrays could not all be here even with nothing else.
    pub(crate) fn check_fits(&self, claims: &[Claim]) -> Result<(), Trouble> {
        let arrays = claims.iter().map(|(array, _)| array);
        if arrays.clone().fold(0, |sum: usize, it| sum.saturating_add(it.bytes)) <= self.budget {
            return Ok(());
        }
        match distinct_bytes(arrays) {
            need if need <= self.budget => Ok(()),
            need => Err(Trouble(format!(
                "the task's arrays take {need} bytes, but the memory budget of CUDA device {} is {} bytes; \
                 a range of parts takes its room twice",
                self.context.ordinal(),
                self.budget
            ))),
        }
    }

    /// Gives each array a copy here, which may have no content yet. They fit.
    pub(crate) async fn host(
        self: &Arc<Self>,
        claims: &[Claim],
    ) -> Result<Vec<Residence>, Trouble> {
        let existing = |(array, _): &Claim| Residence::existing(self, array);
        if let Some(all) = claims.iter().map(existing).collect() {
            return Ok(all);
        }
        let _turn = self.turnstile.acquire().await;
        // First those that are here, so that they are not evicted for the others.
        let found = Vec::from_iter(claims.iter().map(existing));
        let mut all = Vec::with_capacity(found.len());
        for (found, claim) in found.into_iter().zip(claims) {
            all.push(match found.or_else(|| existing(claim)) {
                Some(residence) => residence,
                None => self.add_copy(&claim.0, claims).await?,
            });
        }
        Ok(all)
    }

    async fn add_copy(
        self: &Arc<Self>,
        array: &Arc<Storage>,
        claims: &[Claim],
    ) -> Result<Residence, Trouble> {
        let mut limit = self.budget - array.bytes;
        loop {
            let used = self.shrink_to(limit).await?;
            if let Some(copy) = DeviceCopy::allocate(self, array.bytes)? {
                let mut copies = array.lock();
                let mut usage = lock(&self.usage);
                usage.used += array.bytes;
                usage.peak = usage.peak.max(usage.used);
                usage.residents.insert(copy.listed_at, Arc::downgrade(array));
                copies.devices.push(copy);
                return Ok(Residence::counted(self, array));
            }
            // Something else has taken the memory that the budget counted on.
            let arrays = claims.iter().map(|(array, _)| array);
            let own = distinct_bytes(arrays.filter(|array| array.lock().in_memory(self).is_some()));
            if self.evict_orphans().await? {
                continue;
            } else if used <= own {
                return Err(self.context.refusal(format_args!(
                    "has no room for {} bytes beside {used} in use, though its memory budget is {}",
                    array.bytes, self.budget
                )));
            }
            limit = used - 1;
        }
    }

    /// Returns whether that freed anything.
    async fn evict_orphans(&self) -> Result<bool, Trouble> {
        let is_other = |it: &&Arc<Self>| !ptr::eq(&***it, self) && lock(&it.usage).used > 0;
        let mut any = false;
        for orphan in orphans_of(self.context).iter().filter(is_other) {
            let _turn = orphan.turnstile.acquire().await;
            orphan.shrink_to(0).await?;
            any = true;
        }
        Ok(any)
    }

    /// Returns what is in use, once that is at most `limit`. The caller is in the turnstile.
    async fn shrink_to(&self, limit: usize) -> Result<usize, Trouble> {
        loop {
            self.context.check()?;
            let (used, retiring) = {
                let usage = lock(&self.usage);
                (usage.used, usage.retiring)
            };
            if used <= limit {
                return Ok(used);
            } else if used - retiring > limit && self.evict_one().await? {
            } else if retiring > 0 {
                for_device(self.eased.1.clone().recv()).await;
            } else {
                self.eased.1.clone().recv().await;
            }
        }
    }

    /// Evicts the copy that has gone unused for longest. Returns false if all have users.
    async fn evict_one(&self) -> Result<bool, Trouble> {
        let mut from = 0;
        while let Some((listed_at, array)) = self.resident_from(from) {
            from = listed_at + 1;
            if let Some(array) = array.upgrade()
                && self.evict(&array, listed_at).await?
            {
                lock(&self.usage).evictions += 1;
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn resident_from(&self, time: u64) -> Option<(u64, Weak<Storage>)> {
        lock(&self.usage).residents.range(time..).next().map(|(at, array)| (*at, array.clone()))
    }

    /// Gives up as soon as the copy has a user, or has been used since it was listed.
    async fn evict(&self, array: &Arc<Storage>, listed_at: u64) -> Result<bool, Trouble> {
        let mut evicted = None;
        take_steps(|| {
            let mut copies = array.lock();
            let idle = |copy: &&mut DeviceCopy| copy.listed_at == listed_at && copy.users == 0;
            let Some(copy) = copies.in_memory(self).filter(idle) else { return Ok(Next::Done) };
            if copy.last_use > listed_at {
                let residents = &mut lock(&self.usage).residents;
                residents.remove(&listed_at);
                residents.insert(copy.last_use, Arc::downgrade(array));
                copy.listed_at = copy.last_use;
                return Ok(Next::Done);
            }
            let next =
                if copies.is_only_in(self) { copies.step_to_host(array)? } else { Next::Done };
            if let Next::Done = next {
                evicted = copies.devices.extract_if(.., |copy| copy.is_in(self)).next();
            }
            Ok(next)
        })
        .await?;
        Ok(evicted.is_some())
    }
}

fn orphans_of(context: &Context) -> Vec<Arc<Memory>> {
    let mut all = Vec::from_iter(lock(&ORPHANS).iter().filter_map(Weak::upgrade));
    all.retain(|orphan| ptr::eq(orphan.context, context));
    all
}

/// What is free or can be evicted, less a reserve for kernels, handles and workspaces.
fn default_budget(context: &Context) -> Result<usize, Trouble> {
    let (free, _) = context.call("tell its free memory", || context.raw.mem_get_info())?;
    let free = orphans_of(context).iter().fold(free, |sum, orphan| sum + lock(&orphan.usage).used);
    Ok(free - (1 << 30).clamp(free / 10, free / 4))
}

pub(crate) fn distinct_bytes<'a>(arrays: impl Iterator<Item = &'a Arc<Storage>>) -> usize {
    BTreeMap::from_iter(arrays.map(|array| (Arc::as_ptr(array), array.bytes))).values().sum()
}
