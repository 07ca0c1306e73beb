//! The program of docs/tutorial.md: one solver, from a serial loop to a cluster.
#![forbid(unsafe_code)]

use epochal::anywhere::*;
use epochal::diagnostics::Recording;
use epochal::prelude::*;
use epochal::{BoxError, Error, Partition, Sum};

use epochal_mpi::Cluster;
use epochal_mpi::mpi::{self, Rank};

const POINTS: usize = 64;
const PART: usize = 16;
const STEPS: usize = 5000;

/// One step for the points of `new`. Each slice comes with the number of its first point.
/// Returns the sum of the squares of the changes.
fn relax((old, old_start): (&[f64], usize), (new, new_start): (&mut [f64], usize)) -> f64 {
    let old = |point: usize| old[point - old_start];
    let mut change = 0.0;
    for (point, new) in (new_start..).zip(new) {
        let is_inner = (1..POINTS - 1).contains(&point);
        *new = if is_inner { 0.5 * (old(point - 1) + old(point + 1)) } else { point.min(1) as f64 };
        change += (*new - old(point)).powi(2);
    }
    change
}

fn serial() -> Vec<f64> {
    let (mut a, mut b) = (vec![0.0; POINTS], vec![0.0; POINTS]);
    for _ in 0..STEPS / 2 {
        relax((&a, 0), (&mut b, 0));
        relax((&b, 0), (&mut a, 0));
    }
    a
}

fn rod() -> Partition<Vec<f64>> {
    Async::new(vec![0.0; POINTS]).partition(POINTS, PART)
}

fn submit_step(s: &impl Scheduler, old: &Partition<Vec<f64>>, new: &mut Partition<Vec<f64>>) {
    for i in 0..old.counts() {
        let around = i.saturating_sub(1)..old.counts().min(i + 2);
        let (old_start, new_start) = (old.start(around.start), new.start(i));
        s.submit((old.read(around), new.write(i)), move |(old, new)| {
            relax((old, old_start), (new, new_start))
        });
    }
}

fn with_tasks(s: &impl Scheduler) -> Result<Vec<f64>, Error> {
    let (mut a, mut b) = (rod(), rod());
    for _ in 0..STEPS / 2 {
        submit_step(s, &a, &mut b); // This does not wait for the tasks.
        submit_step(s, &b, &mut a);
    }
    a.into_whole().take_wait() // This does, and reports a failure of any.
}

fn step<D: Destination, P: Parts<f64, D>>(
    to: &impl Submit<'static, D>,
    old: &P,
    new: &mut P,
    change: &mut impl Value<f64, D>,
) {
    for i in 0..old.counts() {
        let around = i.saturating_sub(1)..old.counts().min(i + 2);
        let (old_start, new_start) = (old.start(around.start), new.start(i));
        let accesses = (old.read(around), new.write(i), change.reduce_in_order(Sum));
        to.labelled("relax").task(accesses, move |(old, new, change)| {
            *change += relax((old, old_start), (new, new_start))
        });
    }
}

/// Returns the temperature in the middle.
fn converge<D: Destination>(
    to: &impl Iterate<D>,
    [mut a, mut b]: [impl Parts<f64, D>; 2],
    mut change: impl Value<f64, D>,
) -> Result<f64, Error> {
    let run = to.iterate(STEPS / 2, |g| {
        g.labelled("reset").task(change.overwrite(), |change| *change = Some(0.0));
        step(g, &a, &mut b, &mut change);
        step(g, &b, &mut a, &mut change);
        g.until(change.read(), |change| *change < 1e-9);
    });
    println!("{} rounds", epochal::block_on(run)?);
    to.read_wait(a.read(..), |a| a[POINTS / 2])
}

fn traced(pool: &PoolScheduler) -> Result<(), BoxError> {
    let recording = Recording::start(pool)?;
    converge(pool, [rod(), rod()], Async::empty())?;
    println!("{}", recording.finish().summary());
    Ok(())
}

fn on_ranks(pool: &PoolScheduler) -> Result<f64, Error> {
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Multiple).unwrap();
    let cluster = Cluster::new(&universe.world(), pool)?;
    let owner = |part: usize| (part * PART * cluster.size() as usize / POINTS) as Rank;
    let rod = || cluster.partition(POINTS, PART, owner);
    let middle = converge(&cluster, [rod(), rod()], cluster.empty(0))?;
    cluster.finish()?;
    Ok(middle)
}

fn main() -> Result<(), BoxError> {
    assert_eq!(with_tasks(&DebugScheduler::new())?, serial());

    let pool = PoolScheduler::new(2)?;
    assert_eq!(with_tasks(&pool)?, serial());

    let middle = converge(&pool, [rod(), rod()], Async::empty())?;
    assert!((middle - 0.5).abs() < 0.01);

    traced(&pool)?;

    assert_eq!(on_ranks(&pool)?, middle);
    Ok(())
}
