//! The policy: what has been measured and what is queued, and from those, where a task is expected to end first.
//!
//! All times are in seconds. A place is a number: 0 for the host, and then the scheduler's devices.

use std::collections::HashMap;

pub(super) const HOST: usize = 0;
/// A device's first runs may load kernels, or make a library's handles. After this many, such a time is believed.
const MOST_TRIALS: u32 = 8;

/// A task's name, and the class of its size.
pub(super) type Kind = (&'static str, u32);

/// Sizes within an eighth of an octave count as one.
pub(super) fn kind(name: &'static str, bytes: usize) -> Kind {
    (name, (8.0 * (bytes as f64).log2()) as u32)
}

pub(super) struct Model {
    queues: Vec<Queue>,
    /// For each place.
    times: HashMap<Kind, Vec<Time>>,
}

/// The tasks that have been placed there, and have not ended.
#[derive(Default)]
struct Queue {
    workers: usize,
    tasks: usize,
    work: f64,
    copies: f64,
}

#[derive(Clone, Copy, Default)]
struct Time {
    expected: Option<f64>,
    is_trusted: bool,
    samples: u32,
    trial_began_at: Option<f64>,
}

pub(super) struct Sample {
    pub(super) seconds: f64,
    /// Whether it may have shared its device with other work.
    pub(super) is_upper_bound: bool,
    /// Whether most of it went by before all of its work was enqueued.
    pub(super) is_doubtful: bool,
}

/// A place that could run a task.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub(super) place: usize,
    pub(super) copies: f64,
    /// For what it would change there, and the host has now.
    pub(super) way_back: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Estimate {
    pub(super) place: usize,
    /// For its inputs' kernels, and for the tasks before it.
    pub(super) wait: f64,
    pub(super) copies: f64,
    pub(super) way_back: f64,
    /// `None` until it has been measured.
    pub(super) work: Option<f64>,
}

impl Estimate {
    pub(super) fn end(&self) -> f64 {
        self.wait + self.copies + self.work.unwrap_or(0.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Choice {
    pub(super) estimate: Estimate,
    /// Whether it is there to be measured.
    pub(super) is_trial: bool,
}

impl Model {
    pub(super) fn new(host_workers: usize, devices: usize) -> Self {
        let workers = std::iter::once(host_workers).chain(std::iter::repeat_n(1, devices));
        Self {
            queues: workers.map(|workers| Queue { workers, ..Queue::default() }).collect(),
            times: HashMap::new(),
        }
    }

    fn times_of(&mut self, kind: Kind) -> &mut [Time] {
        self.times.entry(kind).or_insert_with(|| vec![Time::default(); self.queues.len()])
    }

    /// `inputs_due` is how long the kernels that write its inputs are expected to take yet.
    pub(super) fn estimate(
        &mut self,
        kind: Kind,
        Candidate { place, copies, way_back }: Candidate,
        inputs_due: f64,
    ) -> Estimate {
        let times = self.times_of(kind);
        // Until a device has been measured, it counts as like another.
        let alike = times[if place == HOST { 0..1 } else { 1..times.len() }].iter();
        let work = std::iter::once(&times[place])
            .chain(alike)
            .find(|it| it.is_trusted)
            .and_then(|it| it.expected);

        let longest = self.queues[1..].iter().map(|it| it.work + it.copies).fold(0.0, f64::max);
        let queue = &self.queues[place];
        let worker_is_free =
            if queue.tasks < queue.workers { 0.0 } else { queue.work / queue.workers as f64 };
        // Its copies run beside the work before it.
        let copies_start = inputs_due.min(longest).max(queue.copies);
        Estimate { place, wait: copies_start.max(worker_is_free - copies), copies, way_back, work }
    }

    /// Queues a task in one of those places, of which there are some. `None` if it should wait for another to end, and ask again.
    ///
    /// A copy can pay off over several tasks. So `forgone`, the time that the earlier ones on these arrays would have saved on a
    /// device, counts against it. Waiting until that covers the copy costs at most twice what foresight would.
    pub(super) fn choose(
        &mut self,
        kind: Kind,
        estimates: &[Estimate],
        forgone: f64,
        now: f64,
    ) -> Option<Choice> {
        let times = self.times_of(kind);
        let trial_of = |place| {
            times[if place == HOST { 0..1 } else { 1..times.len() }]
                .iter()
                .find_map(|it| it.trial_began_at)
        };
        let cost = |it: &Estimate| {
            let credit = if it.place == HOST { 0.0 } else { forgone.min(it.copies + it.way_back) };
            it.end() + it.way_back - credit
        };
        let earliest = |a: &&Estimate, b: &&Estimate| cost(a).total_cmp(&cost(b));
        // Nothing may be left to run beside the way back, so a long queue on the host is no reason to take a longer one.
        let on_host = estimates.iter().find(|it| it.place == HOST).and_then(|it| it.work);
        let is_worth_it = |it: &&Estimate| {
            it.work.is_some() && on_host.is_none_or(|work| it.way_back <= work + forgone)
        };
        let unknown = || estimates.iter().filter(|it| it.work.is_none());
        let untried = unknown().filter(|it| trial_of(it.place).is_none());
        let trial =
            untried.min_by(|a, b| (a.place == HOST).cmp(&(b.place == HOST)).then(earliest(a, b)));
        let longest_trial =
            unknown().filter_map(|it| Some(now - trial_of(it.place)?)).reduce(f64::max);

        let estimate = match (estimates, trial) {
            (&[only], _) | (_, Some(&only)) => only,
            _ => {
                let best = *estimates.iter().filter(is_worth_it).min_by(earliest)?;
                // A place that is on trial may turn out faster, but will take at least as long as it has.
                let is_hasty = longest_trial
                    .is_some_and(|trial| self.queues[best.place].tasks > 0 && best.wait > trial);
                (!is_hasty).then_some(best)?
            }
        };
        let (is_trial, queue) = (trial.is_some(), &mut self.queues[estimate.place]);
        queue.tasks += 1;
        queue.work += estimate.work.unwrap_or(0.0);
        queue.copies += estimate.copies;
        if is_trial {
            self.times_of(kind)[estimate.place].trial_began_at = Some(now);
        }
        Some(Choice { estimate, is_trial })
    }

    /// Takes a task out of its queue, whether or not it has run.
    pub(super) fn end(
        &mut self,
        kind: Kind,
        Choice { estimate, is_trial }: Choice,
        sample: Option<Sample>,
    ) {
        let queue = &mut self.queues[estimate.place];
        queue.tasks -= 1;
        // Rounding errors must not pile up.
        let less = |total: f64, own| if queue.tasks == 0 { 0.0 } else { total - own };
        (queue.work, queue.copies) =
            (less(queue.work, estimate.work.unwrap_or(0.0)), less(queue.copies, estimate.copies));

        let time = &mut self.times_of(kind)[estimate.place];
        time.trial_began_at.take_if(|_| is_trial);
        if let Some(Sample { seconds, is_upper_bound, is_doubtful }) = sample {
            time.expected = Some(match time.expected {
                None => seconds,
                Some(old) if is_upper_bound || is_doubtful || !time.is_trusted => old.min(seconds),
                Some(old) => old + (seconds - old) / 4.0,
            });
            time.samples = time.samples.saturating_add(1);
            time.is_trusted |= !is_doubtful || time.samples >= MOST_TRIALS;
        }
    }
}

#[cfg(test)]
#[path = "model_tests.rs"]
mod tests;
