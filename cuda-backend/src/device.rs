//! A scheduler's view of one device, and which one the running task is on.
#![forbid(unsafe_code)]

use crate::Site;
use crate::array::Memory;
use crate::driver::Context;
use crate::stream::Streams;
use epochal::backend::{self, Domain};
use epochal::{Error, ErrorKind};
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::panic::Location;
use std::sync::Arc;
use std::task::Poll;

pub(crate) struct Device {
    pub(crate) context: &'static Context,
    pub(crate) memory: Arc<Memory>,
    pub(crate) streams: Arc<Streams>,
}

/// What a scheduler has done on one device so far.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceStatus {
    /// The device's number.
    pub device: usize,
    /// The most bytes that copies of arrays may take.
    pub memory_budget: usize,
    /// The bytes that they take now, including those that are about to be freed.
    pub memory_used: usize,
    /// The most that they have taken.
    pub memory_peak: usize,
    /// Bytes copied to the device from the host.
    pub bytes_uploaded: u64,
    /// Bytes copied to the host.
    pub bytes_downloaded: u64,
    /// Bytes copied to the device from another, or from another scheduler's share of it.
    pub bytes_from_peers: u64,
    /// Copies that were discarded to make room.
    pub evictions: u64,
    /// The fault that has made the device unusable.
    pub fault: Option<String>,
}

thread_local! {
    static ENTERED: RefCell<Option<Arc<Device>>> = const { RefCell::new(None) };
    static WAITS_IN_PLACE: Cell<bool> = const { Cell::new(false) };
}

/// What a host scheduler needs to run a device's tasks.
pub(crate) struct Hooks {
    /// `None` stands for the host, on a debug scheduler.
    pub(crate) device: Option<Arc<Device>>,
    pub(crate) is_default: bool,
    pub(crate) waits_in_place: bool,
}

impl epochal::backend::Device for Hooks {
    fn accepts(&self, domain: Domain) -> bool {
        match (domain, &self.device) {
            (Domain::Host, None) => true,
            (Domain::Cuda(None), Some(_)) => self.is_default,
            (Domain::Cuda(Some(wanted)), Some(own)) => usize::from(wanted) == own.context.ordinal(),
            _ => false,
        }
    }

    fn enter(&self, work: Box<dyn FnOnce() + '_>) {
        let _selected = self.device.as_ref().map(|device| device.context.select());
        // A debug scheduler can be driven from the destructor of another thread-local.
        let outer = ENTERED.try_with(|entered| entered.replace(self.device.clone()));
        let waited_in_place = WAITS_IN_PLACE.replace(self.waits_in_place);
        work();
        WAITS_IN_PLACE.set(waited_in_place);
        let _ = outer.map(|outer| ENTERED.replace(outer));
    }
}

/// No scheduler has this device or a higher one, so that it stands for all that are out of range.
pub(crate) const NO_SUCH_DEVICE: u8 = u8::MAX;

pub(crate) fn domain_of(device: usize) -> Domain {
    Domain::Cuda(Some(u8::try_from(device).unwrap_or(NO_SUCH_DEVICE)))
}

impl Device {
    fn of_this_task() -> Option<Arc<Self>> {
        let is_cuda = matches!(backend::current_domain(), Some(Domain::Cuda(_)));
        ENTERED.try_with(|entered| entered.borrow().clone()).ok().flatten().filter(|_| is_cuda)
    }

    pub(crate) fn current(location: Site) -> Result<Arc<Self>, Error> {
        let why = "only a CUDA task on a CUDA scheduler can use a device; see spawn_cuda";
        Self::of_this_task().ok_or_else(|| Error::new(ErrorKind::Refused, location, why))
    }
}

/// Runs one activation's worth of a CUDA task's own code, and leaves its device selected.
pub(crate) fn on_own_device<R>(f: impl FnOnce() -> R) -> R {
    let Some(context) = Device::of_this_task().map(|device| device.context) else { return f() };
    // The destructor of cudarc's memory selects that memory's device, and does not switch back.
    drop(context.select_afterwards());
    let _selected = context.select_afterwards();
    let result = f();
    debug_assert!(
        context.is_current(),
        "the task switched away from CUDA device {} by hand, or used or dropped another device's \
         stream or memory; call set_device instead",
        context.ordinal()
    );
    result
}

/// Whether this is a debug scheduler's task, whose order must not depend on a device's speed.
pub(crate) fn waits_in_place() -> bool {
    WAITS_IN_PLACE.get()
}

/// Awaits something that the device brings about, with no help from any task.
pub(crate) async fn for_device<F: Future>(future: F) -> F::Output {
    if waits_in_place() { pollster::block_on(future) } else { future.await }
}

/// The device that the calling CUDA task is running on. It is `None` anywhere else.
pub fn current_device() -> Option<usize> {
    Device::of_this_task().map(|device| device.context.ordinal())
}

/// Gives the running CUDA task an affinity for `device`. It goes straight on if it is there
/// already, and otherwise resumes there.
///
/// # Errors
/// [`Refused`](ErrorKind::Refused) if its scheduler has no such device, or if the caller is not a
/// CUDA task. The task stays where it is.
#[track_caller]
pub fn set_device(device: usize) -> impl Future<Output = Result<(), Error>> {
    let (location, mut checkpoint) = (Location::caller(), backend::checkpoint());
    poll_fn(move |cx| {
        std::task::ready!(std::pin::Pin::new(&mut checkpoint).poll(cx));
        let here = Device::current(location)?.context.ordinal();
        backend::set_domain(domain_of(device))?;
        if here == device {
            return Poll::Ready(Ok(()));
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}
