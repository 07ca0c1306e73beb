//! What the benchmark programs share. `peers/common.h` is the same for C and C++, and
//! `docs/performance.md` defines the workloads.
//!
//! A program is called as `PROGRAM WORKLOAD THREADS SIZE GRAIN [PERIOD]`. It runs the workload once to warm
//! up and once on the clock, and prints one line of JSON.
#![allow(missing_docs, reason = "only the programs beside it use this")]

pub mod declared;
pub mod executor;
pub mod forks;
pub mod graphs;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

pub const BATCH_ITEMS: usize = 64;

/// A word on a cache line of its own. Its accesses compile to plain moves.
#[repr(align(64))]
pub struct Line(AtomicU64);

impl Line {
    #[inline]
    pub fn update(&self, f: impl FnOnce(u64) -> u64) {
        self.0.store(f(self.0.load(Relaxed)), Relaxed);
    }
}

/// The data that no runtime is told of: fanout's sinks, batch items and per-thread tallies.
pub static LINES: [Line; 2048] = [const { Line(AtomicU64::new(0)) }; 2048];

pub fn take_lines(count: usize) -> impl Iterator<Item = u64> {
    LINES[..count].iter().map(|line| line.0.swap(0, Relaxed))
}

#[inline]
pub fn step(x: u64) -> u64 {
    x.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407)
}

/// A dependent chain of arithmetic, which sets how long a task takes.
#[inline]
pub fn churn(x: u64, rounds: usize) -> u64 {
    (0..rounds).fold(x, |x, _| (x ^ (x >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9))
}

pub fn digest(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, |digest, value| step(digest ^ value))
}

pub const TEMPORARY_BYTES: usize = 1 << 20;

pub fn temporary(number: usize) -> Vec<u64> {
    vec![number as u64 + 1; TEMPORARY_BYTES / size_of::<u64>()]
}

/// It takes longer than making one does.
pub fn add_temporary(sum: u64, temporary: &[u64]) -> u64 {
    temporary.iter().fold(sum, |sum, term| churn(sum ^ term, 2))
}

/// The body of an empty task.
#[inline]
pub fn tally() {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static OWN: usize = THREADS.fetch_add(1, Relaxed));
    LINES[OWN.with(|own| *own)].update(|count| count + 1);
}

pub fn take_tallies() -> u64 {
    take_lines(LINES.len()).sum()
}

/// With a grain, the items take from none to twice that many rounds.
#[inline]
pub fn batch_item(index: usize, grain: usize) {
    let rounds = 2 * grain * index / (BATCH_ITEMS - 1);
    LINES[index].update(|x| churn(x.wrapping_add(index as u64 + 1), rounds));
}

pub fn take_batch_digest() -> u64 {
    digest(take_lines(BATCH_ITEMS))
}

pub fn every_millisecond(times: usize, mut f: impl FnMut()) {
    let start = Instant::now();
    for tick in 1..=times as u64 {
        thread::sleep(Duration::from_millis(tick).saturating_sub(start.elapsed()));
        f();
    }
}

#[derive(Clone, Copy)]
pub struct Run {
    pub workload: &'static str,
    pub threads: usize,
    pub size: usize,
    pub grain: usize,
    /// A graph starts again after this many tasks. It divides the size.
    pub period: usize,
}

impl Run {
    pub fn from_arguments() -> Self {
        let usage = "the arguments are WORKLOAD THREADS SIZE GRAIN [PERIOD]";
        let word = |index| env::args().nth(index).expect(usage);
        let [threads, size, grain] = [2, 3, 4].map(|index| word(index).parse().expect(usage));
        let period = env::args().nth(5).map_or(size, |word| word.parse().expect(usage));
        Self { workload: word(1).leak(), threads, size, grain, period }
    }

    pub fn unknown(self) -> ! {
        panic!("this program has no workload \"{}\"", self.workload)
    }

    /// `work` returns its checksum.
    pub fn measure(self, work: impl Fn(Self) -> u64) {
        self.measure_counting(work, Vec::new);
    }

    /// Also prints by how much each of `counters` rose.
    pub fn measure_counting(
        self,
        work: impl Fn(Self) -> u64,
        counters: impl Fn() -> Vec<(&'static str, u64)>,
    ) {
        work(if self.workload == "idle" { Self { size: 50, ..self } } else { self });
        let (before, cpu, wall) = (counters(), cpu_time::ProcessTime::now(), Instant::now());
        let checksum = work(self);
        let time = if self.workload == "idle" { cpu.elapsed() } else { wall.elapsed() };
        print!("{{");
        for ((name, after), (_, before)) in counters().into_iter().zip(before) {
            print!("\"{name}\": {}, ", after - before);
        }
        let status = fs::read_to_string("/proc/self/status").expect("this is Linux");
        let peak = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1);
        let (seconds, peak) = (time.as_secs_f64(), peak.expect("the status has a peak"));
        println!("\"seconds\": {seconds}, \"checksum\": {checksum}, \"peak_kib\": {peak}}}");
    }
}

/// The median of each case's figures. They take turns, after one round of warming up.
pub fn medians<const N: usize>(rounds: usize, cases: [&dyn Fn() -> f64; N]) -> [f64; N] {
    let figures = Vec::from_iter((0..=rounds).map(|_| cases.map(|case| case())).skip(1));
    std::array::from_fn(|case| {
        let mut figures = Vec::from_iter(figures.iter().map(|round| round[case]));
        figures.sort_by(f64::total_cmp);
        figures[rounds / 2]
    })
}
