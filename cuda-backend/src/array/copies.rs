//! Where an array's content is, and moving it.
//!
//! Either the host's copy is valid and the devices' are whole or partial copies of it, or the first
//! device copy alone has the content. Epochs keep tasks from conflicting. Eviction has no epoch, and instead leaves
//! alone a copy that has users.
//!
//! A transfer is a series of steps under the lock, which whoever needs it takes. So one that is
//! cancelled, or whose task is paused, holds nobody up. Nothing is woken under the lock, which is why
//! device copies are dropped outside it.

use super::Memory;
use super::device_copy::DeviceCopy;
use crate::device::for_device;
use crate::driver::{CHUNK_BYTES, Chunk, Fence, Trouble};
use crate::lock;
use bytemuck::Pod;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{mem, ptr};

/// Users cannot name this type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Overwrite,
}

pub(crate) struct Storage {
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
    /// This many bytes have arrived, and the chunk has the next ones.
    Stale(usize, Option<Chunk>),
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

/// `None` once a transfer is complete, and otherwise what to wait for before its next step.
pub(super) type Step = Result<Option<Fence>, Trouble>;

pub(super) async fn take_steps(mut step: impl FnMut() -> Step) -> Result<(), Trouble> {
    while let Some(fence) = step()? {
        for_device(fence.passed()).await?;
    }
    Ok(())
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
        self.lock().only_copy().is_none()
    }

    /// Whether the content must come to the host before it can go to `memory`.
    pub(crate) fn is_only_elsewhere(&self, memory: &Memory) -> bool {
        self.lock().only_copy().is_some_and(|copy| !copy.is_in(memory))
    }

    /// Makes the host's copy valid, for a task whose turn has come.
    pub(crate) async fn fetch(&self) -> Result<(), Trouble> {
        self.fetch_in_turn(!crate::device::waits_in_place()).await
    }

    /// A download keeps a chunk while it is suspended, so tasks take turns. Threads need not.
    pub(super) async fn fetch_in_turn(&self, takes_turns: bool) -> Result<(), Trouble> {
        let source =
            self.lock().only_copy().map(|copy| (copy.memory.clone(), copy.written.clone()));
        let Some((memory, written)) = source else { return Ok(()) };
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
    fn only_copy(&self) -> Option<&DeviceCopy> {
        self.devices.first().filter(|_| matches!(self.on_host, OnHost::Stale(..)))
    }

    pub(super) fn is_only_in(&self, memory: &Memory) -> bool {
        self.only_copy().is_some_and(|copy| copy.is_in(memory))
    }

    pub(super) fn in_memory(&mut self, memory: &Memory) -> Option<&mut DeviceCopy> {
        self.devices.iter_mut().find(|copy| copy.is_in(memory))
    }

    /// Makes the copy in `memory` the only one, and returns the others.
    #[must_use]
    pub(super) fn keep_only(&mut self, memory: &Memory) -> Vec<DeviceCopy> {
        self.on_host = OnHost::Stale(0, None);
        self.devices.extract_if(.., |copy| !copy.is_in(memory)).collect()
    }

    /// No task is enqueueing a write of the array.
    pub(super) fn step_to_host(&mut self) -> Step {
        let OnHost::Stale(arrived, arriving) = &mut self.on_host else { return Ok(None) };
        let (host, copy) = (self.host.bytes_mut(), &mut self.devices[0]);
        if !copy.written.has_passed()? {
            return Ok(Some(copy.written.clone()));
        }
        if let Some(chunk) = arriving {
            let Some(bytes) = chunk.arrived()? else { return Ok(Some(chunk.fence())) };
            host[*arrived..][..bytes.len()].copy_from_slice(bytes);
            copy.memory.downloaded.fetch_add(bytes.len() as u64, Relaxed);
            (*arrived, *arriving) = (*arrived + bytes.len(), None);
        }
        if *arrived == host.len() {
            self.on_host = OnHost::Valid;
            return Ok(None);
        }
        let chunk = match Chunk::take(copy.memory.context)? {
            Ok(chunk) => chunk,
            Err(busy) => return Ok(Some(busy)),
        };
        let len = CHUNK_BYTES.min(host.len() - *arrived);
        // SAFETY: the range is in the copy, whose write has passed. What comes later waits for `reads`.
        let chunk = unsafe { chunk.download(copy.start + *arrived as u64, len) }?;
        copy.reads.add(chunk.fence());
        Ok(Some(arriving.insert(chunk).fence()))
    }

    /// There is a copy in `memory`. Either it is whole, or the host's is valid.
    pub(super) fn step_to_device(&mut self, memory: &Memory) -> Step {
        let copy = self.devices.iter_mut().find(|copy| copy.is_in(memory)).expect("it has a user");
        while copy.filled < copy.bytes {
            if matches!(self.on_host, OnHost::Zeros) {
                copy.fill_with_zeros()?;
                break;
            }
            let chunk = match Chunk::take(memory.context)? {
                Ok(chunk) => chunk,
                Err(busy) => return Ok(Some(busy)),
            };
            let rest = &self.host.bytes()[copy.filled..];
            let bytes = &rest[..CHUNK_BYTES.min(rest.len())];
            // SAFETY: the range is in the copy, which only the upload lane has used. What comes later
            // waits for `written`.
            copy.written = unsafe { chunk.upload(bytes, copy.start + copy.filled as u64) }?;
            copy.filled += bytes.len();
            memory.uploaded.fetch_add(bytes.len() as u64, Relaxed);
        }
        Ok(None)
    }
}
