//! The options of both CUDA schedulers.
#![forbid(unsafe_code)]

use crate::array::Memory;
use crate::device::{Device, Hooks, NO_SUCH_DEVICE};
use crate::driver::{Context, HELPERS_IN_USE, Trouble};
use crate::placement::Fleet;
use crate::stream::Streams;
use crate::{CudaScheduler, DebugCudaScheduler, device_count};
use epochal::{DebugBuilder, Error, ErrorKind, PoolBuilder, Scheduler};
use std::collections::BTreeSet;
use std::panic::Location;
use std::sync::{Arc, LazyLock};

const MOST_STREAMS: usize = 128;

/// The options of a [`CudaScheduler`] or a [`DebugCudaScheduler`]. `H` builds its host side.
///
/// ```
/// use epochal_cuda::prelude::*;
///
/// let host = PoolScheduler::builder().participants(4);
/// let cuda = CudaScheduler::builder().host(host).devices([0]).memory_budget(1 << 30).build()?;
/// assert_eq!(cuda.status()[0].memory_budget, 1 << 30);
/// # Ok::<(), epochal::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "call build() to make the scheduler"]
pub struct CudaBuilder<H> {
    host: H,
    devices: Option<BTreeSet<usize>>,
    default_device: Option<usize>,
    streams: usize,
    workers: usize,
    memory_budget: Option<usize>,
}

impl<H> CudaBuilder<H> {
    pub(crate) fn new(host: H) -> Self {
        Self {
            host,
            devices: None,
            default_device: None,
            streams: 4,
            workers: 1,
            memory_budget: None,
        }
    }

    /// The options that the host scheduler has too, such as its participants or order, and the
    /// failure hook.
    pub fn host(self, host: H) -> Self {
        Self { host, ..self }
    }

    /// The numbers of the devices to use. The default is all of them.
    pub fn devices(self, devices: impl IntoIterator<Item = usize>) -> Self {
        Self { devices: Some(devices.into_iter().collect()), ..self }
    }

    /// Where tasks without an affinity run. The default is the lowest of the devices.
    pub fn default_device(self, device: usize) -> Self {
        Self { default_device: Some(device), ..self }
    }

    /// How many streams each device lends to tasks, from 1 to 128. Each has its own cuBLAS and
    /// cuSOLVER handle, made on first use. The default is 4.
    pub fn streams_per_device(self, streams: usize) -> Self {
        Self { streams, ..self }
    }

    /// How many bytes the copies of arrays may take on each device. Past that, those that have gone
    /// unused for longest are evicted. The default is the memory that is free when the scheduler is
    /// built, less a reserve: 1 GiB, but from a tenth to a quarter of that.
    pub fn memory_budget(self, bytes: usize) -> Self {
        Self { memory_budget: Some(bytes), ..self }
    }

    #[track_caller]
    fn open(&self, waits_in_place: bool) -> Result<(Vec<Arc<Device>>, Vec<Hooks>), Error> {
        let count = device_count()?.min(NO_SUCH_DEVICE.into());
        let numbers = self.devices.clone().unwrap_or_else(|| (0..count).collect());
        let location = Location::caller();
        let refuse = |Trouble(why)| Error::new(ErrorKind::Setup, location, why);
        let default = self.check(&numbers, count).map_err(Trouble).map_err(refuse)?;
        let devices = numbers.iter().map(|&number| self.open_one(number));
        let devices = devices.collect::<Result<Vec<_>, _>>().map_err(refuse)?;
        for device in &devices {
            let peers = devices.iter().filter(|peer| !Arc::ptr_eq(peer, device));
            peers.for_each(|peer| device.memory.pool.open_to(peer.context));
        }
        LazyLock::force(&HELPERS_IN_USE);
        let hooks = devices.iter().map(|device| Hooks {
            device: Some(device.clone()),
            is_default: device.context.ordinal() == default,
            waits_in_place,
        });
        let hooks = hooks.collect();
        Ok((devices, hooks))
    }

    /// Returns the default device, if every option is in range.
    fn check(&self, numbers: &BTreeSet<usize>, count: usize) -> Result<usize, String> {
        let lowest = *numbers.first().ok_or("the list of CUDA devices is empty")?;
        match (numbers.range(count..).next(), self.default_device.unwrap_or(lowest)) {
            (Some(number), _) => {
                Err(format!("there is no CUDA device {number}; the highest is {}", count - 1))
            }
            (_, default) if !numbers.contains(&default) => {
                Err(format!("the default CUDA device, {default}, is not among {numbers:?}"))
            }
            _ if !(1..=MOST_STREAMS).contains(&self.streams) => {
                Err(format!("a device has 1 to {MOST_STREAMS} streams, not {}", self.streams))
            }
            (_, default) => Ok(default),
        }
    }

    fn open_one(&self, number: usize) -> Result<Arc<Device>, Trouble> {
        let context = Context::of(number)?;
        let memory = Memory::new(context, self.memory_budget)?;
        Ok(Arc::new(Device { context, memory, streams: Streams::new(context, self.streams)? }))
    }
}

impl CudaBuilder<PoolBuilder> {
    /// How many threads enqueue each device's work at once, whatever its number of streams. The
    /// default is 1.
    pub fn participants_per_device(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// Opens the devices, and starts the threads.
    ///
    /// # Errors
    /// [`Setup`](ErrorKind::Setup) if there is no driver, a device is missing or has faulted, or an
    /// option is out of range.
    #[track_caller]
    pub fn build(self) -> Result<CudaScheduler, Error> {
        let (devices, hooks) = self.open(false)?;
        let host =
            hooks.into_iter().fold(self.host, |host, hooks| host.device(hooks, self.workers));
        let (host, on_devices) = (host.build()?, self.workers * devices.len());
        let fleet = Fleet::new(host.route(), devices, Some(host.participants() - on_devices));
        Ok(CudaScheduler { host, fleet })
    }
}

impl CudaBuilder<DebugBuilder> {
    /// Opens the devices.
    ///
    /// # Errors
    /// [`Setup`](ErrorKind::Setup) if there is no driver, a device is missing or has faulted, or an
    /// option is out of range.
    #[track_caller]
    pub fn build(self) -> Result<DebugCudaScheduler, Error> {
        let (devices, mut hooks) = self.open(true)?;
        hooks.push(Hooks { device: None, is_default: false, waits_in_place: true });
        let host = hooks.into_iter().fold(self.host, DebugBuilder::device).build();
        Ok(DebugCudaScheduler { fleet: Fleet::new(host.route(), devices, None), host })
    }
}
