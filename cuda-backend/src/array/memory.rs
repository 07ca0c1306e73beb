//! One scheduler's share of a device's memory: the budget, and eviction.
//!
//! A task gets room for all of its arrays at once, and only one task at a time waits for room. So
//! whoever keeps a copy from being evicted needs no more memory to finish.
#![forbid(unsafe_code)]

use super::copies::take_steps;
use super::device_copy::DeviceCopy;
use super::{Claim, Residence, Storage};
use crate::device::for_device;
use crate::driver::{Context, Trouble};
use crate::{DeviceStatus, lock};
use async_lock::Semaphore;
use event_listener::Event;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

const DOWNLOADS_AT_ONCE: usize = 4;

pub(crate) struct Memory {
    pub(crate) context: &'static Context,
    budget: usize,
    /// Taken after an array's lock, if both are.
    ledger: Mutex<Ledger>,
    /// A copy has been freed, or has lost its last user.
    pub(super) eased: Event,
    turnstile: async_lock::Mutex<()>,
    pub(super) downloads: Semaphore,
    /// These order no other memory, so they are Relaxed.
    clock: AtomicU64,
    pub(super) uploaded: AtomicU64,
    pub(super) downloaded: AtomicU64,
}

#[derive(Default)]
struct Ledger {
    used: usize,
    /// The part of `used` that is freed as soon as the device is done with it.
    retiring: usize,
    peak: usize,
    evictions: u64,
    /// By `listed_at`.
    residents: BTreeMap<u64, Weak<Storage>>,
}

impl Memory {
    pub(crate) fn new(context: &'static Context, budget: usize) -> Arc<Self> {
        Arc::new(Self {
            context,
            budget,
            ledger: Mutex::default(),
            eased: Event::new(),
            turnstile: async_lock::Mutex::new(()),
            downloads: Semaphore::new(DOWNLOADS_AT_ONCE),
            clock: AtomicU64::new(0),
            uploaded: AtomicU64::new(0),
            downloaded: AtomicU64::new(0),
        })
    }

    pub(crate) fn status(&self) -> DeviceStatus {
        let fault = self.context.probe().err().map(|trouble| trouble.0);
        let ledger = lock(&self.ledger);
        DeviceStatus {
            device: self.context.ordinal(),
            memory_budget: self.budget,
            memory_used: ledger.used,
            memory_peak: ledger.peak,
            bytes_uploaded: self.uploaded.load(Relaxed),
            bytes_downloaded: self.downloaded.load(Relaxed),
            evictions: ledger.evictions,
            fault,
        }
    }

    pub(super) fn tick(&self) -> u64 {
        self.clock.fetch_add(1, Relaxed)
    }

    pub(super) fn begin_retiring(&self, listed_at: u64, bytes: usize) {
        let mut ledger = lock(&self.ledger);
        ledger.residents.remove(&listed_at);
        ledger.retiring += bytes;
    }

    pub(super) fn end_retiring(&self, bytes: usize) {
        let mut ledger = lock(&self.ledger);
        (ledger.used, ledger.retiring) = (ledger.used - bytes, ledger.retiring - bytes);
        drop(ledger);
        self.eased.notify(1);
    }

    /// Fails if the arrays could not all be here even with nothing else.
    pub(crate) fn check_fits(&self, claims: &[Claim]) -> Result<(), Trouble> {
        let arrays = claims.iter().map(|(array, _)| array);
        if arrays.clone().fold(0, |sum: usize, it| sum.saturating_add(it.bytes)) <= self.budget {
            return Ok(());
        }
        let distinct = BTreeMap::from_iter(arrays.map(|array| (Arc::as_ptr(array), array.bytes)));
        match distinct.values().sum::<usize>() {
            need if need <= self.budget => Ok(()),
            need => Err(Trouble(format!(
                "the task's arrays take {need} bytes, but the memory budget of CUDA device {} is {} bytes",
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
        let _turn = self.turnstile.lock().await;
        // First those that are here, so that they are not evicted for the others.
        let found = Vec::from_iter(claims.iter().map(existing));
        let mut all = Vec::with_capacity(found.len());
        for (found, claim) in found.into_iter().zip(claims) {
            all.push(match found.or_else(|| existing(claim)) {
                Some(residence) => residence,
                None => self.add_copy(&claim.0).await?,
            });
        }
        Ok(all)
    }

    async fn add_copy(self: &Arc<Self>, array: &Arc<Storage>) -> Result<Residence, Trouble> {
        let mut limit = self.budget;
        loop {
            let used = self.shrink_to(limit - array.bytes).await?;
            if let Some(copy) = DeviceCopy::allocate(self, array.bytes)? {
                let mut copies = array.lock();
                let mut ledger = lock(&self.ledger);
                ledger.used += array.bytes;
                ledger.peak = ledger.peak.max(ledger.used);
                ledger.residents.insert(copy.listed_at, Arc::downgrade(array));
                copies.devices.push(copy);
                return Ok(Residence::counted(self, array));
            }
            // Something else has taken the memory that the budget counted on.
            if lock(&self.ledger).retiring == 0 && !self.evict_one().await? {
                return Err(self.context.refusal(format_args!(
                    "has no room for {} bytes beside {used} in use, though its memory budget is {}",
                    array.bytes, self.budget
                )));
            }
            let ledger = lock(&self.ledger);
            limit = ledger.used - ledger.retiring + array.bytes;
        }
    }

    /// Returns what is in use, once that is at most `limit`.
    async fn shrink_to(&self, limit: usize) -> Result<usize, Trouble> {
        loop {
            let eased = self.eased.listen();
            self.context.check()?;
            let (used, retiring) = {
                let ledger = lock(&self.ledger);
                (ledger.used, ledger.retiring)
            };
            if used <= limit {
                return Ok(used);
            } else if used - retiring > limit && self.evict_one().await? {
            } else if retiring > 0 {
                for_device(eased).await;
            } else {
                eased.await;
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
                lock(&self.ledger).evictions += 1;
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn resident_from(&self, time: u64) -> Option<(u64, Weak<Storage>)> {
        lock(&self.ledger).residents.range(time..).next().map(|(at, array)| (*at, array.clone()))
    }

    /// Gives up as soon as the copy has a user, or has been used since it was listed.
    async fn evict(&self, array: &Arc<Storage>, listed_at: u64) -> Result<bool, Trouble> {
        let mut evicted = None;
        take_steps(|| {
            let mut copies = array.lock();
            let idle = |copy: &&mut DeviceCopy| copy.listed_at == listed_at && copy.users == 0;
            let Some(copy) = copies.in_memory(self).filter(idle) else { return Ok(None) };
            if copy.last_use > listed_at {
                let residents = &mut lock(&self.ledger).residents;
                residents.remove(&listed_at);
                residents.insert(copy.last_use, Arc::downgrade(array));
                copy.listed_at = copy.last_use;
                return Ok(None);
            }
            let next = if copies.is_only_in(self) { copies.step_to_host()? } else { None };
            if next.is_none() {
                evicted = copies.devices.extract_if(.., |copy| copy.is_in(self)).next();
            }
            Ok(next)
        })
        .await?;
        Ok(evicted.is_some())
    }
}
