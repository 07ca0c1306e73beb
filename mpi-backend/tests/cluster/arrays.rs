//! Device arrays and hybrid tasks, on ranks that each have a device.
#![forbid(unsafe_code)]

use crate::jobs::initialise;
use crate::rig::assert_fails;
use epochal::anywhere::{Iterate, Submit};
use epochal::{ErrorKind, Round, Sum};
use epochal_cuda::{CudaScheduler, Place, SubmitHybrid};
use epochal_mpi::prelude::*;

pub fn arrays_reach_each_ranks_device(_: &str) {
    const LEN: usize = 1000;
    let universe = initialise();
    let cuda = match CudaScheduler::builder().devices([0]).build() {
        Ok(cuda) => cuda,
        Err(why) => return println!("skipped: {why}"),
    };
    let cluster = Cluster::builder().memory_budget(0).build(&universe.world(), &cuda).unwrap();
    let (mut a, mut b) =
        (cluster.array::<u32>(0, LEN), cluster.array::<u32>(cluster.size() - 1, LEN));
    let mut rounds = cluster.value(0, || 0);
    cluster.iterate(5, |g| {
        g.task(a.write(), |a| a.iter_mut().for_each(|it| *it += 1));
        g.cuda_task(
            Place::AnyDevice,
            "copy",
            (a.read(), b.overwrite(), Round, rounds.reduce(Sum)),
            |stream, (a, mut b, round, rounds)| {
                *rounds += round;
                Ok(stream.memcpy_dtod(&a, &mut b)?)
            },
        );
        // It writes the arrays of two owners.
        g.hybrid_task(
            Place::Anywhere,
            "copy back",
            (b.write(), a.overwrite()),
            |(b, a)| {
                a.copy_from_slice(b);
                Ok(())
            },
            |stream, (b, mut a)| Ok(stream.memcpy_dtod(&b, &mut a)?),
        );
    });
    let found = cluster.read_wait((a.read(), b.read(), rounds.read()), |(a, b, rounds)| {
        ([a, b].concat(), *rounds)
    });
    assert!(found.unwrap() == (vec![5; 2 * LEN], 10));
    assert_eq!(cuda.status()[0].bytes_uploaded > 0, cluster.rank() == b.owner());

    cluster.cuda_task(Place::AnyDevice, "fail", b.write(), |_, _| Err("no kernel".into()));
    assert_fails(cluster.read_wait(b.read(), |_| ()), ErrorKind::Failed, "no kernel");
    cluster.at(0).task(b.overwrite(), |b| b.fill(9));
    assert_eq!(cluster.read_wait(b.read(), |b| b[0]).unwrap(), 9);
    cluster.finish().unwrap();
}
