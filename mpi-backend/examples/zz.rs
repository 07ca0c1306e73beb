#![allow(missing_docs)]
use epochal_mpi::prelude::*;
use mpi::traits::*;
use std::time::Instant;
fn main() {
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Multiple).unwrap();
    let (world, pool) = (universe.world(), PoolScheduler::builder().participants(1).window(None).build().unwrap());
    let cluster = Cluster::new(&world, &pool).unwrap();
    let (serves, other) = (world.rank() == 0, 1 - world.rank());
    for trips in [100u32, 2000] {
    let mut r = vec![];
    for _ in 0..31 {
        let mut value = Async::new(vec![1.0f64]);
        pool.pause();
        world.barrier();
        let t = Instant::now();
        let legs = Vec::from_iter((0..2 * trips).map(|leg| match leg.is_multiple_of(2) == serves {
                true => cluster.send(value.read(), other, 0),
                false => cluster.receive(value.overwrite(), other, 0),
        }));
        let a = t.elapsed();
        world.barrier();
        let t = Instant::now();
        pool.resume();
        value.get_mut_wait().unwrap();
        let b = t.elapsed();
        let t = Instant::now();
        pool.block_on(epochal::when_all(legs)).unwrap();
        let c = t.elapsed();
        world.barrier();
        let t = Instant::now();
        let mut data=[1f64];
        for leg in 0..2 * trips { if leg.is_multiple_of(2) == serves { world.process_at_rank(other).send(&data[..]); } else { world.process_at_rank(other).receive_into(&mut data[..]); } }
        r.push([a, b, c, t.elapsed()].map(|it| it / trips));
    }
    if serves { println!("{trips}: submit, run, join, plain {:?}", [0,1,2,3].map(|i| { r.sort_by_key(|it| it[i]); r[15][i] })); }
    }
    cluster.finish().unwrap();
}
