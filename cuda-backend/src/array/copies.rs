//! Where an array's content is, and moving it.
//!
//! Either the host's copy is valid, or at least one device's is whole. Any other is being filled from
//! those. Epochs keep tasks from conflicting. Eviction has no epoch, and instead leaves alone a copy
//! that has users.
//!
//! Nothing is woken under the lock, which is why device copies are dropped outside it.

use super::Memory;
use super::device_copy::DeviceCopy;
use super::download::Download;
use super::extent::Deferred;
use super::host_memory::HostMemory;
use super::transfer::{Next, take_steps};
use crate::device::for_device;
use crate::driver::{CHUNK_BYTES, Chunk, Fence, Trouble};
use crate::lock;
use crate::placement::Outlook;
use bytemuck::Pod;
use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

/// An array, one of its parts, or an accumulator. Of a whole and its parts only one side is in use at a time, and the other
/// has no copy on any device.
pub(crate) struct Storage {
    pub(crate) bytes: usize,
    pub(super) host: HostMemory,
    /// Taken before `copies`, if both are.
    pub(super) deferred: Mutex<Deferred>,
    copies: Mutex<Copies>,
    pub(crate) outlook: Mutex<Outlook>,
}

/// What it would take to bring some content to a place.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Journey {
    None,
    FromHost,
    /// From the device of that number.
    FromDevice(usize),
}

pub(super) struct Copies {
    on_host: OnHost,
    pub(super) devices: Vec<DeviceCopy>,
}

enum OnHost {
    Zeros,
    Valid,
    Stale(Download),
}

impl Storage {
    pub(super) fn new<T: Pod + Send + Sync>(items: Vec<T>, is_zero: bool) -> Arc<Self> {
        let storage = Self::in_memory(HostMemory::new(items));
        storage.keep_on_host(is_zero);
        storage
    }

    /// Room on a device, whose content is never read on the host.
    pub(crate) fn scratch(bytes: usize) -> Arc<Self> {
        Self::new(vec![0u8; bytes], true)
    }

    pub(super) fn in_memory(host: HostMemory) -> Arc<Self> {
        let copies = Copies { on_host: OnHost::Valid, devices: Vec::new() };
        Arc::new(Self {
            bytes: host.as_ptr().len(),
            host,
            deferred: Mutex::default(),
            outlook: Mutex::default(),
            copies: Mutex::new(copies),
        })
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Copies> {
        lock(&self.copies)
    }

    /// To `memory`, or else to the host.
    pub(crate) fn journey_to(&self, memory: Option<&Memory>) -> Journey {
        let mut copies = self.lock();
        if memory.is_some_and(|memory| copies.in_memory(memory).is_some()) {
            return Journey::None;
        }
        match (&copies.on_host, copies.devices.iter().find(|copy| copy.is_whole())) {
            (OnHost::Stale(_), Some(source)) => {
                Journey::FromDevice(source.memory.context.ordinal())
            }
            (OnHost::Valid, _) if memory.is_some() => Journey::FromHost,
            _ => Journey::None,
        }
    }

    /// The fence behind the content, if that must come to `memory` from another device's.
    pub(crate) fn written_elsewhere(&self, memory: &Memory) -> Option<Fence> {
        let mut copies = self.lock();
        if copies.in_memory(memory).is_some_and(|copy| copy.is_whole()) {
            return None;
        }
        copies.source().map(|source| copies.devices[source].written.clone())
    }

    /// Makes the host's copy valid, for a task whose turn has come.
    ///
    /// A download keeps chunks while it is suspended, so tasks take turns. Threads need not.
    pub(super) async fn fetch(&self, takes_turns: bool) -> Result<(), Trouble> {
        let (memory, written) = {
            let copies = self.lock();
            let Some(source) = copies.source() else { return Ok(()) };
            (copies.devices[source].memory.clone(), copies.devices[source].written.clone())
        };
        for_device(written.passed()).await?;
        let _turn = if takes_turns { Some(memory.turn_to_download().await) } else { None };
        take_steps(|| self.lock().step_to_host(self)).await
    }

    pub(super) fn is_zero(&self) -> bool {
        matches!(self.lock().on_host, OnHost::Zeros)
    }

    /// Makes the host's copy the only one, whatever it holds, and returns the others. No task is using those.
    pub(super) fn keep_on_host(&self, is_zero: bool) -> Vec<DeviceCopy> {
        let mut copies = self.lock();
        copies.on_host = if is_zero { OnHost::Zeros } else { OnHost::Valid };
        mem::take(&mut copies.devices)
    }
}

impl Copies {
    /// Which device's copy to read, unless the host's is valid.
    fn source(&self) -> Option<usize> {
        let OnHost::Stale(_) = self.on_host else { return None };
        let whole = (0..self.devices.len()).filter(|&index| self.devices[index].is_whole());
        let has_faulted = |index: usize| self.devices[index].memory.context.probe().is_err();
        whole.reduce(|first, next| if has_faulted(first) { next } else { first })
    }

    pub(super) fn is_only_in(&self, memory: &Memory) -> bool {
        let is_elsewhere = |copy: &DeviceCopy| {
            copy.is_whole() && !copy.is_in(memory) && copy.memory.context.probe().is_ok()
        };
        matches!(self.on_host, OnHost::Stale(_))
            && self.devices.iter().any(|copy| copy.is_whole() && copy.is_in(memory))
            && !self.devices.iter().any(is_elsewhere)
    }

    pub(super) fn in_memory(&mut self, memory: &Memory) -> Option<&mut DeviceCopy> {
        self.devices.iter_mut().find(|copy| copy.is_in(memory))
    }

    /// Makes the copy in `memory` the only one, and returns the others.
    #[must_use]
    pub(super) fn keep_only(&mut self, memory: &Memory) -> Vec<DeviceCopy> {
        self.on_host = OnHost::Stale(Download::default());
        self.devices.extract_if(.., |copy| !copy.is_in(memory)).collect()
    }

    /// These are `array`'s, and no task is enqueueing a write of it.
    pub(super) fn step_to_host(&mut self, array: &Storage) -> Result<Next, Trouble> {
        let (Some(source), OnHost::Stale(download)) = (self.source(), &mut self.on_host) else {
            return Ok(Next::Done);
        };
        // SAFETY: nothing borrows a stale copy, and we have the lock.
        let next = download.step(unsafe { &mut *array.host.as_ptr() }, &mut self.devices[source]);
        match next {
            Ok(Next::Done) => self.on_host = OnHost::Valid,
            // Another device may have the content too.
            Err(_) => *download = Download::default(),
            Ok(_) => {}
        }
        next
    }

    /// These are `array`'s, whose turn has come, and there is a copy in `memory`.
    pub(super) fn step_to_device(
        &mut self,
        array: &Storage,
        memory: &Memory,
    ) -> Result<Next, Trouble> {
        let target = self.devices.iter().position(|it| it.is_in(memory)).expect("it has a user");
        if self.devices[target].is_whole() {
            return Ok(Next::Done);
        }
        if let Some(source) = self.source() {
            let pair = self.devices.get_disjoint_mut([target, source]);
            let [target, source] = pair.expect("only the source is whole");
            if !source.written.has_passed()? {
                return Ok(Next::After(source.written.clone()));
            }
            target.fill_from(source)?;
            memory.from_peers.fetch_add(target.bytes as u64, Relaxed);
            return Ok(Next::Done);
        }
        let copy = &mut self.devices[target];
        if let OnHost::Zeros = self.on_host {
            return copy.fill_with_zeros().map(|()| Next::Done);
        }
        let chunk = match Chunk::take(memory.context)? {
            Ok(chunk) => chunk,
            Err(busy) => return Ok(Next::After(busy)),
        };
        // SAFETY: the turn keeps writers out, and only a stale copy is downloaded into.
        let rest = &unsafe { &*array.host.as_ptr() }[copy.filled..];
        let bytes = &rest[..CHUNK_BYTES.min(rest.len())];
        // SAFETY: the range is in the copy, which only the upload timeline has used. What comes later
        // waits for `written`.
        copy.written =
            unsafe { chunk.upload(bytes, copy.start + copy.filled as u64, &memory.meter) }?;
        copy.filled += bytes.len();
        memory.uploaded.fetch_add(bytes.len() as u64, Relaxed);
        Ok(if copy.is_whole() { Next::Done } else { Next::Again })
    }
}
