//! What surrounds the closure of a task that can run on a device: choosing its place, and readying its arrays there.

mod gather;

use crate::array::{Access, Target};
use crate::device::{Device, domain_of, on_own_device, waits_in_place};
use crate::placement::{Booking, Fleet, Request};
use crate::{Site, Stream, lock};
use epochal::backend::{
    self, Accesses, Destination, Domain, Prepare, PrepareAgain, TakesPlainBuffers,
};
use epochal::{BoxError, Buffers, Error, Repeatable, View};
use gather::{Gathered, gather};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Instant;

type Preparing = Pin<Box<dyn Future<Output = Result<Ready, Error>> + Send>>;

/// A task's buffers, and its launch. That begins once they are ready, so it holds no stream while they wait for room in the host's
/// budget. Users cannot name this type.
pub struct Launching<B>(Launch, B);

/// It readies the arrays of a task's accesses. Users cannot name this type.
pub struct Launch {
    plan: Arc<Plan>,
    leaves: usize,
    /// A recorded task has no domain of its own, and enqueues from its graph's worker.
    is_recorded: bool,
    preparing: Option<Preparing>,
    ready: Option<Arc<Ready>>,
}

struct Plan {
    /// In the order that the task declares them.
    accesses: Vec<Access>,
    /// `None` if it runs on the device that it was sent to.
    request: Option<Request>,
    /// For the leaves.
    ready: Mutex<Option<Arc<Ready>>>,
}

impl Destination for Launch {
    type Value = Access;
}

impl TakesPlainBuffers for Launch {}

impl Launch {
    pub(crate) fn with<B: Accesses<Self>>(
        request: Option<Request>,
        declared: B,
    ) -> Launching<B::Buffers> {
        let mut accesses = Vec::new();
        declared.describe(&mut |access, _| accesses.push(access.clone()));
        let plan = Arc::new(Plan { accesses, request, ready: Mutex::new(None) });
        let mut launch = Self { plan, leaves: 0, is_recorded: false, preparing: None, ready: None };
        let buffers = declared.into_buffers(&mut launch);
        Launching(launch, buffers)
    }

    pub(crate) fn next_leaf(&mut self) -> Leaf {
        self.leaves += 1;
        Leaf { plan: self.plan.clone(), index: self.leaves - 1, ready: None }
    }
}

/// Where one of a task's accesses will be. Users cannot name this type.
pub struct Leaf {
    plan: Arc<Plan>,
    index: usize,
    ready: Option<Arc<Ready>>,
}

impl Leaf {
    /// What it works on, that one's address and size, and the stream unless it is on the host.
    pub(crate) fn get(&mut self) -> (&Target, (u64, usize), Option<&Stream>) {
        let ready = self.ready.insert(lock(&self.plan.ready).clone().expect("its launch is ready"));
        let target = &ready.targets[self.index];
        match &ready.gathered {
            Some(it) => {
                (target, (it.addresses[self.index], target.extent.bytes()), Some(&it.stream))
            }
            None => (target, target.on_host(), None),
        }
    }

    pub(crate) fn rewind(&mut self) {
        self.ready = None;
    }
}

/// A task's arrays, in its place. Users cannot name this type.
pub struct Ready {
    /// `None` on the host. Its fence comes before another task can borrow a target.
    gathered: Option<Gathered>,
    targets: Vec<Target>,
    booking: Mutex<Option<Booking>>,
    location: Site,
}

impl Ready {
    pub(crate) fn is_on_host(&self) -> bool {
        self.gathered.is_none()
    }

    pub(crate) fn run_on_host(
        &self,
        body: impl FnOnce() -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        let Some(booking) = lock(&self.booking).take() else { return body() };
        let start = Instant::now();
        body().map(|()| booking.ran_on_host(start.elapsed()))
    }

    pub(crate) fn run_on_device<'a, R>(
        &'a self,
        body: impl FnOnce(&'a Stream) -> Result<R, BoxError>,
    ) -> Result<R, BoxError> {
        let gathered @ Gathered { device, stream, .. } =
            self.gathered.as_ref().expect("it is on a device");
        let (_selected, booking) = (device.context.select(), lock(&self.booking).take());
        let measurement = device.memory.meter.start(stream.timeline, booking.is_some());
        let measurement = measurement.map(|measurement| (measurement, Instant::now()));
        // After a fault every call fails, so the fault is the better explanation.
        let explain = |error| {
            device.context.probe().map_or_else(|fault| fault.at(self.location).into(), |()| error)
        };
        let output = on_own_device(|| body(stream)).map_err(explain)?;
        if let Some((measurement, start)) = measurement {
            let enqueueing = start.elapsed();
            measurement.stop(None, move |time| {
                booking
                    .zip(time)
                    .into_iter()
                    .for_each(|(booking, time)| booking.ran_on_device(time, enqueueing));
            });
        }
        gathered.scatter().map_err(|trouble| trouble.at(self.location))?;
        Ok(output)
    }
}

async fn prepare(plan: Arc<Plan>, can_move: bool, location: Site) -> Result<Ready, Error> {
    let (device, booking) = match plan.request {
        Some(request) => Fleet::place(request, &plan.accesses, location).await?,
        None => (Some(Device::current(location)?), None),
    };
    let number = device.as_ref().map(|device| device.context.ordinal());
    if can_move
        && let Some(number) = number.filter(|&number| crate::current_device() != Some(number))
    {
        backend::move_to_domain(domain_of(number))?;
        epochal::yield_now().await;
    }
    let (mut targets, takes_turns) = (Vec::with_capacity(plan.accesses.len()), !waits_in_place());
    for access in &plan.accesses {
        let target = match number {
            Some(_) => access.settle(number, takes_turns).await,
            None => access.ready_on_host(takes_turns).await,
        };
        targets.push(target.map_err(|setback| setback.at(location))?);
    }
    let gathered = match device {
        Some(device) => {
            Some(gather(device, &targets).await.map_err(|trouble| trouble.at(location))?)
        }
        None => None,
    };
    // Only now, so that its copies have not waited for a host worker.
    if can_move && gathered.is_none() {
        backend::move_to_domain(Domain::Host)?;
        epochal::yield_now().await;
    }
    Ok(Ready { gathered, targets, booking: Mutex::new(booking), location })
}

impl<B: Buffers + 'static> Prepare for Launching<B> {
    type Buffers = B;
    type State = Launch;
    type View<'a> = (&'a Ready, View<'a, B>);
    const STARTS_ON_DEVICE: bool = true;

    fn split(self) -> (B, Launch) {
        (self.1, self.0)
    }

    unsafe fn poll_ready(
        this: &mut Launch,
        at: Site,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        if this.ready.is_none() {
            let preparing = this.preparing.get_or_insert_with(|| {
                let can_move =
                    !this.is_recorded && matches!(backend::current_domain(), Some(Domain::Cuda(_)));
                Box::pin(prepare(this.plan.clone(), can_move, at))
            });
            this.ready = Some(Arc::new(ready!(preparing.as_mut().poll(cx))?));
            lock(&this.plan.ready).clone_from(&this.ready);
        }
        Poll::Ready(Ok(()))
    }

    unsafe fn view<'a>(this: &'a mut Launch, views: View<'a, B>) -> Self::View<'a> {
        (this.ready.as_ref().expect("the last poll was ready"), views)
    }
}

impl<B: Repeatable + 'static> PrepareAgain for Launching<B> {
    fn rewind(this: &mut Launch) {
        let _dropped_after_the_lock = lock(&this.plan.ready).take();
        (this.is_recorded, this.preparing, this.ready) = (true, None, None);
    }
}
