//! Why a recorded run took as long as it did.

use super::folded::MOST_NAMES;
use super::kinds::Kinds;
use super::{Dropped, Trace};
use crate::diagnostics::text::{Count, one_line};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// Below about this mean, the runtime's own cost is more than a fifth of the run.
const SMALL_TASK: Duration = Duration::from_micros(2);
const MOST_KINDS: usize = 8;

/// Where a recorded run's time went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// How many tasks ran.
    pub tasks: usize,
    /// From the first task's start to the last one's end.
    pub elapsed: Duration,
    /// The time spent in tasks and batch items, less their waits. Calls of [`blocking`](crate::blocking) count.
    pub work: Duration,
    /// For each name, how many tasks ran and their work, the most work first. With more than 64 names,
    /// tasks go by where they were submitted.
    pub work_by_name: Vec<(String, usize, Duration)>,
    /// The work along the longest chain of dependencies. No number of workers could be faster.
    pub critical_path: Duration,
    /// The name of each task on that chain, first to last, and its share.
    pub critical_tasks: Vec<(String, Duration)>,
    /// The name of each worker, and how long it did no work. That includes the runtime's own.
    pub idle: Vec<(String, Duration)>,
    /// The name of each stream of a device, and how long it was busy with kernels or copies. The other figures are the host's.
    pub on_devices: Vec<(String, Duration)>,
    /// The most bytes that were alive in [sized](crate::Async::sized) values, after any change meanwhile.
    pub peak_bytes: usize,
    /// Whether the mean task took under 2 µs.
    pub tasks_are_too_small: bool,
    /// What did not fit into the recording. The other figures leave it out.
    pub dropped: Dropped,
    /// For each kind of task on the critical path, how many are and their share.
    critical_kinds: Vec<(String, usize, Duration)>,
    mean_task: Duration,
    /// Whether any batch was started outside the recorded tasks.
    has_stray_batches: bool,
}

impl Summary {
    pub(super) fn new(trace: &Trace) -> Self {
        let (time, (start, end)) = (Duration::from_nanos, trace.span());
        let mut busy = vec![0; trace.tracks.len()];
        trace.slices.iter().for_each(|slice| busy[slice.track] += slice.end - slice.start);
        let idle = |(name, busy): (&String, &u64)| {
            (name.clone(), time((end - start).saturating_sub(*busy)))
        };
        let ran = || trace.tasks.iter().filter(|task| task.work > 0 && !task.is_batch());
        let mean_task =
            ran().map(|task| task.work).sum::<u64>().checked_div(ran().count() as u64).map(time);

        let totals = Kinds::new(trace, MOST_NAMES).all.into_iter().filter(|kind| kind.work > 0);
        let mut work_by_name = Vec::from_iter(totals.map(|it| (it.label, it.tasks, time(it.work))));
        work_by_name.sort_by_key(|(.., work)| Reverse(*work));

        let Kinds { of_tasks: kinds, all: labels } = Kinds::new(trace, MOST_KINDS);
        let mut by_kind = BTreeMap::<usize, (usize, u64)>::new();
        for &(task, share) in &trace.critical_path {
            let (count, total) = by_kind.entry(kinds[task]).or_default();
            (*count, *total) = (*count + 1, *total + share);
        }
        let label =
            |(kind, (count, total)): (usize, _)| (labels[kind].label.clone(), count, time(total));
        let mut critical_kinds = Vec::from_iter(by_kind.into_iter().map(label));
        critical_kinds.sort_by_key(|(.., total)| Reverse(*total));
        let workers = if trace.slots == 0 { trace.tracks.len() } else { trace.slots };
        let shares = trace.critical_path.iter();
        Self {
            tasks: ran().count(),
            elapsed: time(end - start),
            work: time(busy.iter().sum()),
            work_by_name,
            critical_path: time(shares.clone().map(|(_, share)| share).sum()),
            critical_tasks: shares
                .map(|&(task, share)| (trace.tasks[task].name(), time(share)))
                .collect(),
            idle: trace.tracks.iter().zip(&busy).take(workers).map(idle).collect(),
            on_devices: Vec::from_iter(trace.device_tracks.iter().map(|(name, slices)| {
                (name.clone(), time(slices.iter().map(|slice| slice.end - slice.start).sum()))
            })),
            peak_bytes: trace.bytes_alive.iter().map(|&(_, bytes)| bytes).max().unwrap_or(0),
            has_stray_batches: trace.tasks.iter().any(|task| task.location.is_none()),
            tasks_are_too_small: mean_task.is_some_and(|mean| mean < SMALL_TASK),
            dropped: trace.dropped,
            critical_kinds,
            mean_task: mean_task.unwrap_or_default(),
        }
    }

    /// The work over the critical path: the speed-up that any number of workers could reach.
    pub fn best_speed_up(&self) -> f64 {
        if self.critical_path.is_zero() {
            1.0
        } else {
            self.work.div_duration_f64(self.critical_path)
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.work.is_zero() {
            f.write_str("no task ran while it was recorded")?;
        } else {
            let share = |part: Duration, whole| 100.0 * part.div_duration_f64(whole);
            writeln!(
                f,
                "work: {:.2?} in {}, over {:.2?}",
                self.work,
                Count(self.tasks, "task"),
                self.elapsed
            )?;
            let reached = self.work.div_duration_f64(self.elapsed);
            writeln!(
                f,
                "speed-up: {reached:.2}, of at most {:.2} on any number of workers",
                self.best_speed_up()
            )?;
            write!(
                f,
                "critical path: {:.2?} in {}",
                self.critical_path,
                Count(self.critical_tasks.len(), "task")
            )?;
            write_shares(f, &self.critical_kinds, self.critical_path)?;
            f.write_str("\nwork by name:")?;
            write_shares(f, &self.work_by_name, self.work)?;
            for (heading, times) in
                [("idle", &self.idle), ("busy on devices, beside that work", &self.on_devices)]
            {
                times.first().map_or(Ok(()), |_| write!(f, "\n{heading}:"))?;
                for (worker, time) in times {
                    write!(
                        f,
                        "\n  {:3.0}%  {time:.2?} on {}",
                        share(*time, self.elapsed),
                        one_line(worker)
                    )?;
                }
            }
        }
        if self.peak_bytes > 0 {
            write!(f, "\nsized values: {} at their peak", Count(self.peak_bytes, "byte"))?;
        }
        if self.has_stray_batches {
            f.write_str("\nwarning: the critical path does not follow batches outside tasks, so the best speed-up is only a guess")?;
        }
        if self.tasks_are_too_small {
            write!(
                f,
                "\nwarning: the mean task takes {:.2?}, and under {SMALL_TASK:?} the runtime's own cost shows; \
                 give each task more work, or use execute_batch",
                self.mean_task
            )?;
        }
        self.dropped.warning().map_or(Ok(()), |warning| write!(f, "\nwarning: {warning}"))
    }
}

fn write_shares(
    f: &mut fmt::Formatter<'_>,
    kinds: &[(String, usize, Duration)],
    whole: Duration,
) -> fmt::Result {
    kinds.iter().take(MOST_KINDS).try_for_each(|(label, count, time)| {
        let share = 100.0 * time.div_duration_f64(whole);
        let count = if *count == 0 { String::new() } else { format!("{count} × ") };
        write!(f, "\n  {share:3.0}%  {time:.2?} in {count}{}", one_line(label))
    })
}

impl Dropped {
    pub(super) fn warning(self) -> Option<String> {
        let (tasks, runs) = (Count(self.tasks, "task"), Count(self.activations, "activation"));
        (self != Self::default())
            .then(|| format!("the recording was full, and dropped the last {tasks} and {runs}"))
    }
}
