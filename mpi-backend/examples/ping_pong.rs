//! Times round trips between two ranks, with a cluster's tasks and with plain MPI.
#![forbid(unsafe_code)]

use epochal::BoxError;
use epochal_mpi::prelude::*;
use mpi::traits::*;
use std::time::Instant;

/// The length of the `Vec<f64>`, and how many round trips are timed together.
const CASES: [(usize, u32); 3] = [(1, 2000), (1 << 13, 500), (1 << 20, 10)];
const REPEATS: usize = 7;

fn main() -> Result<(), BoxError> {
    let (universe, _) =
        mpi::initialize_with_threading(mpi::Threading::Multiple).ok_or("MPI is running already")?;
    let (world, pool) = (universe.world(), PoolScheduler::new(1)?);
    if world.size() != 2 {
        return Err("start it with mpirun -n 2".into());
    }
    let cluster = Cluster::new(&world, &pool)?;
    let (serves, other) = (world.rank() == 0, 1 - world.rank());
    if serves {
        println!("| Bytes | Round trip, µs | with plain MPI | MB/s | with plain MPI |");
        println!("|--:|--:|--:|--:|--:|");
    }
    for (length, trips) in CASES {
        let mut data = vec![1.0f64; length];
        let plain = median_seconds(trips, || {
            for leg in 0..2 * trips {
                if leg.is_multiple_of(2) == serves {
                    world.process_at_rank(other).send(&data[..]);
                } else {
                    world.process_at_rank(other).receive_into(&mut data[..]);
                }
            }
            Ok(())
        })?;
        let mut value = Async::new(data);
        let ours = median_seconds(trips, || {
            let legs = (0..2 * trips).map(|leg| match leg.is_multiple_of(2) == serves {
                true => cluster.send(value.read(), other, 0),
                false => cluster.receive(value.overwrite(), other, 0),
            });
            Ok(pool.block_on(epochal::when_all(Vec::from_iter(legs))).map(drop)?)
        })?;
        if serves {
            let bytes = 8 * length;
            let [rate, plain_rate] = [ours, plain].map(|seconds| 2e-6 * bytes as f64 / seconds);
            let [ours, plain] = [ours, plain].map(|seconds| 1e6 * seconds);
            println!("| {bytes} | {ours:.1} | {plain:.1} | {rate:.1} | {plain_rate:.1} |");
        }
    }
    cluster.finish()?;
    Ok(())
}

/// The time of one of the `trips` that `run` makes.
fn median_seconds(
    trips: u32,
    mut run: impl FnMut() -> Result<(), BoxError>,
) -> Result<f64, BoxError> {
    let mut times = Vec::new();
    for _ in 0..REPEATS {
        let start = Instant::now();
        run()?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[REPEATS / 2].as_secs_f64() / f64::from(trips))
}
