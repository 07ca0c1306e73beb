//! Streams, events and the callback thread.

use crate::calls::{INVALID_HANDLE, IS_CALLBACK_THREAD, NOT_READY, Out, Status, reject, setting};
use crate::clock::{Clock, HOST, Moment};
use crate::devices::Device;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

pub struct Stream {
    pub device: &'static Device,
    number: usize,
    end: Mutex<End>,
}

struct End {
    latest: Mark,
    queue: Option<mpsc::Sender<Job>>,
}

type Job = Box<dyn FnOnce() + Send>;

/// An operation's place in the order of things.
pub struct Operation {
    pub device: &'static Device,
    pub moment: Moment,
    pub clock: Clock,
}

/// A point in a stream.
#[derive(Clone)]
struct Mark {
    clock: Clock,
    reached: Arc<OnceLock<Instant>>,
}

/// With whether it keeps its time.
struct Event(&'static Device, Mutex<Mark>, bool);

impl Mark {
    fn start() -> Self {
        Self { clock: Clock::default(), reached: Arc::new(Instant::now().into()) }
    }

    /// Work is skipped after a fault, so the fault is looked at last.
    fn query(&self, device: &Device) -> Status {
        let reached = self.reached.get();
        device.check()?;
        reached.map(|_| HOST.lock().unwrap().join(&self.clock)).ok_or(NOT_READY)
    }

    fn synchronize(&self, device: &Device) -> Status {
        self.reached.wait();
        self.query(device)?;
        device.pools.lock().unwrap().iter().for_each(|pool| pool.trim(None));
        Ok(())
    }
}

/// Starts a thread that runs jobs in order, each after a seeded delay.
fn start_queue(number: usize) -> mpsc::Sender<Job> {
    let (queue, jobs) = mpsc::channel::<Job>();
    let mut rng = fastrand::Rng::with_seed((setting("STAND_IN_SEED", 0) << 16 | number) as u64);
    let has_delays = setting("STAND_IN_DELAYS", 1) != 0;
    thread::spawn(move || {
        for job in jobs {
            match rng.u8(..32) {
                _ if !has_delays => {}
                0 => thread::sleep(Duration::from_micros(rng.u64(..500))),
                1..8 => thread::yield_now(),
                _ => {}
            }
            job();
        }
    });
    queue
}

impl Stream {
    /// Queues `work`, which is skipped if the device has faulted by then. Its error is a fault.
    pub fn enqueue(
        &self,
        work: impl FnOnce(&Operation) -> Status + Send + 'static,
    ) -> Status<Moment> {
        self.enqueue_after(&Clock::default(), work)
    }

    fn enqueue_after(
        &self,
        earlier: &Clock,
        work: impl FnOnce(&Operation) -> Status + Send + 'static,
    ) -> Status<Moment> {
        self.device.check_current()?;
        let End { latest, queue } = &mut *self.end.lock().unwrap();
        latest.clock.join(earlier);
        latest.clock.join(&HOST.lock().unwrap());
        latest.reached = Arc::default();
        let (device, moment) = (self.device, latest.clock.tick(self.number));
        let Mark { clock, reached } = latest.clone();
        let job = Box::new(move || {
            let operation = Operation { device, moment, clock };
            if let Err(code) = device.check().and_then(|()| work(&operation)) {
                device.fault.get_or_init(|| code);
            }
            reached.get_or_init(Instant::now);
        });
        queue.get_or_insert_with(|| start_queue(self.number)).send(job).unwrap();
        Ok(moment)
    }

    fn mark(&self) -> Status<Mark> {
        self.device.check_current()?;
        Ok(self.end.lock().unwrap().latest.clone())
    }

    pub fn synchronize(&self) -> Status {
        self.mark()?.synchronize(self.device)
    }
}

impl Event {
    fn mark(&self) -> Status<Mark> {
        self.0.check_current()?;
        Ok(self.1.lock().unwrap().clone())
    }

    fn milliseconds_until(&self, end: &Self) -> Status<f32> {
        let time = |event: &Self| {
            let Mark { clock, reached } = event.mark()?;
            (event.2 && !clock.is_empty()).then_some(()).ok_or(INVALID_HANDLE)?;
            reached.get().copied().ok_or(NOT_READY)
        };
        let (start, end) = (time(self)?, time(end)?);
        Ok(1e3 * ((end - start).as_secs_f32() - (start - end).as_secs_f32()))
    }
}

/// A stream as the driver takes it.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Handle(Option<&'static Stream>);

impl std::ops::Deref for Handle {
    type Target = Stream;

    fn deref(&self) -> &Stream {
        self.0.unwrap_or_else(|| reject(format_args!("the default stream, which it does not have")))
    }
}

static CALLBACKS: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
    let queue = start_queue(0);
    queue.send(Box::new(|| IS_CALLBACK_THREAD.set(true))).unwrap();
    queue
});

export! {
    fn cuStreamCreate(stream: Out<&'static Stream>, _flags: u32) {
        static NUMBERS: AtomicUsize = AtomicUsize::new(1);
        let (device, number) = (Device::current()?, NUMBERS.fetch_add(1, SeqCst));
        let end = Mutex::new(End { latest: Mark::start(), queue: None });
        let stream = stream.write(Box::leak(Box::new(Stream { device, number, end })));
        device.streams.lock().unwrap().push(stream)
    }

    fn cuStreamDestroy_v2(stream: Handle) {
        stream.device.check_current()?;
        stream.end.lock().unwrap().queue = None
    }

    fn cuStreamQuery(stream: Handle) {
        stream.mark()?.query(stream.device)?
    }

    fn cuStreamSynchronize(stream: Handle) {
        stream.synchronize()?
    }

    fn cuStreamWaitEvent(stream: Handle, event: &Event, _flags: u32) {
        let Mark { clock, reached } = event.1.lock().unwrap().clone();
        stream.enqueue_after(&clock, move |_| {
            reached.wait();
            Ok(())
        })?
    }

    fn cuLaunchHostFunc(stream: Handle, callback: extern "C" fn(usize), data: usize) {
        stream.enqueue(move |_| {
            let (returned, has_returned) = mpsc::channel();
            CALLBACKS.send(Box::new(move || {
                callback(data);
                returned.send(()).unwrap();
            })).unwrap();
            has_returned.recv().unwrap();
            Ok(())
        })?
    }

    fn cuEventCreate(event: Out<Box<Event>>, flags: u32) {
        const DISABLE_TIMING: u32 = 2;
        event.write(Box::new(Event(Device::current()?, Mutex::new(Mark::start()), flags & DISABLE_TIMING == 0)))
    }

    fn cuEventElapsedTime(milliseconds: Out<f32>, start: &Event, end: &Event) {
        milliseconds.write(start.milliseconds_until(end)?)
    }

    fn cuEventElapsedTime_v2(milliseconds: Out<f32>, start: &Event, end: &Event) {
        milliseconds.write(start.milliseconds_until(end)?)
    }

    fn cuEventDestroy_v2(event: Box<Event>) {
        event.0.check_current()?
    }

    fn cuEventRecord(event: &Event, stream: Handle) {
        event.0.check_current()?;
        stream.enqueue(|_| Ok(()))?;
        *event.1.lock().unwrap() = stream.mark()?
    }

    fn cuEventQuery(event: &Event) {
        event.mark()?.query(event.0)?
    }

    fn cuEventSynchronize(event: &Event) {
        event.mark()?.synchronize(event.0)?
    }
}
