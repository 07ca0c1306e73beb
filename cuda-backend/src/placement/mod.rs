//! Choosing where a task runs. `model` has the policy, and this gives it what a scheduler's arrays and devices know.
#![forbid(unsafe_code)]

mod model;

use crate::array::{Access, Journey, distinct_bytes};
use crate::device::Device;
use crate::driver::Way;
use crate::{Site, lock};
use epochal::backend::{AccessKind, DeviceTrace};
use epochal::{Error, ErrorKind, Route, Semaphore};
use model::{Candidate, Choice, Estimate, HOST, Kind, Model, Sample};
use std::collections::HashMap;
use std::future::poll_fn;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

/// Where a [hybrid task](crate::SubmitHybrid) may run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// On the host or on any device.
    #[default]
    Anywhere,
    /// On the host.
    Host,
    /// On any device.
    AnyDevice,
    /// On the device of that number.
    Device(usize),
}

#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub(crate) place: Place,
    pub(crate) name: &'static str,
    pub(crate) has_host_body: bool,
}

/// What placement remembers of an array or a part.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outlook {
    /// When a device is expected to have written it.
    written_at: Option<Instant>,
    /// Its share of the seconds that its tasks on the host would have saved on a device.
    forgone: f64,
}

static FLEETS: Mutex<Vec<(Route, Weak<Fleet>)>> = Mutex::new(Vec::new());

/// A scheduler's places.
pub(crate) struct Fleet {
    pub(crate) devices: Vec<Arc<Device>>,
    route: Route,
    /// `None` on a debug scheduler, whose choices must not depend on times.
    started_at: Option<Instant>,
    state: Mutex<State>,
}

struct State {
    model: Model,
    /// For each place, when the last work that was measured there ended.
    busy_until: Vec<Option<Instant>>,
    /// Tasks of one kind wait for its trials in line. The first of each line is woken when any task ends.
    lines: HashMap<Kind, Semaphore>,
    waiting: Vec<Waker>,
    /// On a debug scheduler, how many tasks of each name there have been.
    turns: HashMap<&'static str, usize>,
}

/// A task's place in the model's queues.
pub(crate) struct Booking {
    fleet: Arc<Fleet>,
    kind: Kind,
    choice: Choice,
    sample: Option<Sample>,
}

impl Fleet {
    /// `host_workers` is `None` for a debug scheduler.
    pub(crate) fn new(
        route: Route,
        devices: Vec<Arc<Device>>,
        host_workers: Option<usize>,
    ) -> Arc<Self> {
        devices.iter().for_each(|device| _ = device.memory.meter.route.set(route));
        let (model, busy_until) =
            (Model::new(host_workers.unwrap_or(1), devices.len()), vec![None; 1 + devices.len()]);
        let (lines, waiting, turns) = Default::default();
        let state = Mutex::new(State { model, busy_until, lines, waiting, turns });
        let fleet = Arc::new(Self {
            devices,
            route,
            started_at: host_workers.map(|_| Instant::now()),
            state,
        });
        let mut fleets = lock(&FLEETS);
        fleets.retain(|(other, fleet)| *other != route && fleet.strong_count() > 0);
        fleets.push((route, Arc::downgrade(&fleet)));
        fleet
    }

    fn current() -> Option<Arc<Self>> {
        let route = Route::current()?.whole();
        lock(&FLEETS).iter().find(|(own, _)| *own == route)?.1.upgrade()
    }

    /// The device for a task of the current scheduler whose turn has come, or `None` for the host.
    pub(crate) async fn place(
        request: Request,
        accesses: &[Access],
        location: Site,
    ) -> Result<(Option<Arc<Device>>, Option<Booking>), Error> {
        let refuse = |why: String| Error::new(ErrorKind::Refused, location, why);
        let Some(fleet) = Self::current() else {
            let why = "it has no body for the host, and its scheduler has no CUDA device";
            return if request.has_host_body { Ok((None, None)) } else { Err(refuse(why.into())) };
        };
        let bytes = accesses.iter().map(|access| access.extent.bytes()).sum();
        let places = fleet.places_for(request, accesses).ok_or_else(|| {
            refuse(format!(
                "none of its scheduler's CUDA devices is within its place, {:?}",
                request.place
            ))
        })?;
        let (place, booking) = match fleet.started_at {
            Some(start) => {
                let booking =
                    fleet.book(model::kind(request.name, bytes), &places, accesses, start).await;
                (booking.choice.estimate.place, Some(booking))
            }
            None => (fleet.take_turns(request.name, &places), None),
        };
        Ok((fleet.device(place).cloned(), booking))
    }

    fn device(&self, place: usize) -> Option<&Arc<Device>> {
        self.devices.get(place.checked_sub(1)?)
    }

    /// A device that has faulted or is too small counts only if there is nothing else, and then says why.
    fn places_for(&self, request: Request, accesses: &[Access]) -> Option<Vec<usize>> {
        let is_allowed = |&place: &usize| match (self.device(place), request.place) {
            (None, wanted) => {
                request.has_host_body && matches!(wanted, Place::Anywhere | Place::Host)
            }
            (Some(device), Place::Device(number)) => device.context.ordinal() == number,
            (Some(_), wanted) => wanted != Place::Host,
        };
        let pieces = accesses.iter().flat_map(|access| access.extent.pieces());
        // Several parts are also copied side by side.
        let ranges = accesses.iter().filter(|access| access.extent.pieces().len() > 1);
        let needed = distinct_bytes(pieces) + ranges.map(|it| it.extent.bytes()).sum::<usize>();
        let is_able = |device: &Arc<Device>| {
            device.context.check().is_ok() && needed <= device.memory.budget()
        };
        let mut allowed = (0..=self.devices.len()).filter(is_allowed);
        let able =
            Vec::from_iter(allowed.clone().filter(|&place| self.device(place).is_none_or(is_able)));
        if able.is_empty() { Some(vec![allowed.next()?]) } else { Some(able) }
    }

    fn take_turns(&self, name: &'static str, places: &[usize]) -> usize {
        let place = {
            let mut state = lock(&self.state);
            let turn = state.turns.entry(name).or_default();
            *turn += 1;
            places[*turn % places.len()]
        };
        DeviceTrace::of(self.route)
            .inspect(|it| it.explain(format!("on {}, in its turn", self.name(place))));
        place
    }

    async fn book(
        self: &Arc<Self>,
        kind: Kind,
        places: &[usize],
        accesses: &[Access],
        start: Instant,
    ) -> Booking {
        if let Some(booking) = self.try_book(kind, places, accesses, start, None) {
            return booking;
        }
        let line = lock(&self.state).lines.entry(kind).or_insert_with(|| Semaphore::new(1)).clone();
        let _first_in_line = line.acquire().await;
        poll_fn(|cx| {
            self.try_book(kind, places, accesses, start, Some(cx.waker()))
                .map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    fn try_book(
        self: &Arc<Self>,
        kind: Kind,
        places: &[usize],
        accesses: &[Access],
        start: Instant,
        waker: Option<&Waker>,
    ) -> Option<Booking> {
        let (now, waker) = (Instant::now(), waker.cloned());
        let own = accesses.iter().filter(|it| it.kind != AccessKind::Reduce);
        let pieces =
            own.flat_map(|it| it.extent.pieces().iter().map(|piece| (&piece.outlook, it.kind)));
        let (mut written_at, mut forgone) = (now, 0.0);
        for outlook in pieces.clone().map(|(outlook, _)| *lock(outlook)) {
            (written_at, forgone) = (
                outlook.written_at.map_or(written_at, |at| at.max(written_at)),
                forgone + outlook.forgone,
            );
        }
        let candidates =
            Vec::from_iter(places.iter().map(|&place| self.candidate(place, accesses)));

        let mut state = lock(&self.state);
        let estimate = |it| state.model.estimate(kind, it, (written_at - now).as_secs_f64());
        let estimates = Vec::from_iter(candidates.into_iter().map(estimate));
        let Some(choice) =
            state.model.choose(kind, &estimates, forgone, (now - start).as_secs_f64())
        else {
            state.waiting.extend(waker);
            return None;
        };
        drop(state);
        let (booking, chosen) =
            (Booking { fleet: self.clone(), kind, choice, sample: None }, choice.estimate);

        let savings = estimates.iter().filter_map(|other| Some(chosen.work? - other.work?));
        let share = savings.fold(0.0, f64::max) / pieces.clone().count() as f64;
        for (outlook, kind) in pieces {
            let (mut outlook, is_on_host) = (lock(outlook), chosen.place == HOST);
            outlook.forgone = if is_on_host { outlook.forgone + share } else { 0.0 };
            if kind != AccessKind::Read {
                outlook.written_at =
                    (!is_on_host).then(|| now + Duration::from_secs_f64(chosen.end().max(0.0)));
            }
        }
        DeviceTrace::of(self.route).inspect(|it| it.explain(self.explain(choice, &estimates)));
        Some(booking)
    }

    fn candidate(&self, place: usize, accesses: &[Access]) -> Candidate {
        let (device, mut candidate) =
            (self.device(place), Candidate { place, copies: 0.0, way_back: 0.0 });
        for Access { extent, kind, .. } in accesses
            .iter()
            .filter(|it| !matches!(it.kind, AccessKind::Overwrite | AccessKind::Reduce))
        {
            for piece in extent.pieces() {
                let by = |device: &Device, way| device.memory.meter.expected(way, piece.bytes);
                match (piece.journey_to(device.map(|it| &*it.memory)), device) {
                    (Journey::FromHost, Some(to)) => {
                        candidate.copies += by(to, Way::Up);
                        candidate.way_back +=
                            if *kind == AccessKind::Read { 0.0 } else { by(to, Way::Down) };
                    }
                    (Journey::FromDevice(_), Some(to)) => candidate.copies += by(to, Way::FromPeer),
                    (Journey::FromDevice(number), None) => {
                        let from = self.devices.iter().find(|it| it.context.ordinal() == number);
                        candidate.copies += by(from.unwrap_or(&self.devices[0]), Way::Down);
                    }
                    _ => {}
                }
            }
        }
        candidate
    }

    fn name(&self, place: usize) -> String {
        self.device(place)
            .map_or("the host".into(), |it| format!("device {}", it.context.ordinal()))
    }

    fn explain(&self, Choice { estimate, is_trial }: Choice, all: &[Estimate]) -> String {
        let why = match (all.len(), is_trial) {
            (1, _) => "its only place",
            (_, true) => "to measure it there",
            (_, false) => "where it should end first",
        };
        let time = |seconds: f64| Duration::from_secs_f64(seconds.max(0.0));
        let describe = |&Estimate { place, wait, copies, way_back, work }: &Estimate| {
            let work = work.map_or("unknown".into(), |work| format!("{:.1?}", time(work)));
            format!(
                "; {}: wait {:.1?}, copies {:.1?}, way back {:.1?}, work {work}",
                self.name(place),
                time(wait),
                time(copies),
                time(way_back)
            )
        };
        format!(
            "on {}, {why}{}",
            self.name(estimate.place),
            String::from_iter(all.iter().map(describe))
        )
    }
}

impl Booking {
    pub(crate) fn ran_on_host(mut self, time: Duration) {
        self.sample =
            Some(Sample { seconds: time.as_secs_f64(), is_upper_bound: false, is_doubtful: false });
    }

    /// `enqueueing` is how long its closure took.
    pub(crate) fn ran_on_device(mut self, time: Range<Instant>, enqueueing: Duration) {
        let busy_until = &mut lock(&self.fleet.state).busy_until[self.choice.estimate.place];
        let (length, is_upper_bound) = (time.end - time.start, *busy_until > Some(time.start));
        *busy_until = Some(time.end).max(*busy_until);
        self.sample = Some(Sample {
            seconds: length.as_secs_f64(),
            is_upper_bound,
            is_doubtful: enqueueing > length / 2,
        });
    }
}

impl Drop for Booking {
    fn drop(&mut self) {
        let mut state = lock(&self.fleet.state);
        state.model.end(self.kind, self.choice, self.sample.take());
        let waiting = std::mem::take(&mut state.waiting);
        drop(state);
        waiting.into_iter().for_each(Waker::wake);
    }
}
