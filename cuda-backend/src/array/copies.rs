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
use super::transfer::{Next, take_steps};
use crate::device::for_device;
use crate::driver::{CHUNK_BYTES, Chunk, Fence, Trouble};
use crate::lock;
use bytemuck::Pod;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{mem, ptr};

/// Users cannot name this type.
pub struct Storage {
    pub(crate) bytes: usize,
    copies: Mutex<Copies>,
}

pub(super) struct Copies {
    host: Box<dyn Items>,
    on_host: OnHost,
    pub(super) devices: Vec<DeviceCopy>,
}

enum OnHost {
    Zeros,
    Valid,
    Stale(Download),
}

trait Items: Send {
    fn bytes(&self) -> &[u8];
    fn bytes_mut(&mut self) -> &mut [u8];
}

impl<T: Pod + Send> Items for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(self)
    }
}

impl Storage {
    pub(super) fn new<T: Pod + Send>(items: Vec<T>, is_zero: bool) -> Arc<Self> {
        let bytes = size_of_val(&*items);
        let on_host = if is_zero { OnHost::Zeros } else { OnHost::Valid };
        let copies = Copies { host: Box::new(items), on_host, devices: Vec::new() };
        Arc::new(Self { bytes, copies: Mutex::new(copies) })
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Copies> {
        lock(&self.copies)
    }

    pub(super) fn is_on_host(&self) -> bool {
        self.lock().source().is_none()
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
    pub(crate) async fn fetch(&self) -> Result<(), Trouble> {
        self.fetch_in_turn(!crate::device::waits_in_place()).await
    }

    /// A download keeps chunks while it is suspended, so tasks take turns. Threads need not.
    pub(super) async fn fetch_in_turn(&self, takes_turns: bool) -> Result<(), Trouble> {
        let (memory, written) = {
            let copies = self.lock();
            let Some(source) = copies.source() else { return Ok(()) };
            (copies.devices[source].memory.clone(), copies.devices[source].written.clone())
        };
        for_device(written.passed()).await?;
        let _turn = if takes_turns { Some(memory.turn_to_download().await) } else { None };
        take_steps(|| self.lock().step_to_host()).await
    }

    /// # Safety
    /// The items are `T`s, the host's copy is valid, and nothing writes the array meanwhile.
    pub(super) unsafe fn host_items<T: Pod>(&self) -> &[T] {
        let items = ptr::from_ref(bytemuck::cast_slice(self.lock().host.bytes()));
        // SAFETY: the vector lives as long as we do, and only a stale one is downloaded into.
        unsafe { &*items }
    }

    /// Makes the host's copy the only one, whatever it holds.
    ///
    /// # Safety
    /// The items are `T`s, and no other task or reference uses the array meanwhile.
    #[expect(clippy::mut_from_ref, reason = "an epoch makes the access exclusive")]
    pub(super) unsafe fn write_on_host<T: Pod>(&self) -> &mut [T] {
        let mut copies = self.lock();
        copies.on_host = OnHost::Valid;
        let items = ptr::from_mut(bytemuck::cast_slice_mut(copies.host.bytes_mut()));
        let stale = mem::take(&mut copies.devices);
        drop(copies);
        drop(stale);
        // SAFETY: as in `host_items`. With no device copy left, eviction does not come here.
        unsafe { &mut *items }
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

    /// No task is enqueueing a write of the array.
    pub(super) fn step_to_host(&mut self) -> Result<Next, Trouble> {
        let (Some(source), OnHost::Stale(download)) = (self.source(), &mut self.on_host) else {
            return Ok(Next::Done);
        };
        let next = download.step(self.host.bytes_mut(), &mut self.devices[source]);
        match next {
            Ok(Next::Done) => self.on_host = OnHost::Valid,
            // Another device may have the content too.
            Err(_) => *download = Download::default(),
            Ok(_) => {}
        }
        next
    }

    /// There is a copy in `memory`.
    pub(super) fn step_to_device(&mut self, memory: &Memory) -> Result<Next, Trouble> {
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
        let rest = &self.host.bytes()[copy.filled..];
        let bytes = &rest[..CHUNK_BYTES.min(rest.len())];
        // SAFETY: the range is in the copy, which only the upload timeline has used. What comes later
        // waits for `written`.
        copy.written = unsafe { chunk.upload(bytes, copy.start + copy.filled as u64) }?;
        copy.filled += bytes.len();
        memory.uploaded.fetch_add(bytes.len() as u64, Relaxed);
        Ok(if copy.is_whole() { Next::Done } else { Next::Again })
    }
}
