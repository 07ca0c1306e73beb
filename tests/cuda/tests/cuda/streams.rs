//! Borrowing a stream, and awaiting its work.

use crate::rig::*;
use epochal::{ErrorKind, yield_now};
use epochal_contract::support::{Count, Drops, Log, Peak, join, on_drop, until};
use epochal_cuda::prelude::*;
use epochal_cuda::stream;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;

on_both! {
    fn awaiting_a_stream_suspends_the_task_and_run_all_does_not_wait_for_it() {
        let cuda = Cuda::new().unwrap();
        let hold = Hold::new(&cuda);
        let block = hold.blocker();
        let waiting = cuda.spawn_cuda(async move {
            let stream = stream().await.unwrap();
            block(&stream).unwrap();
            stream.finished().await
        });
        cuda.run_all();
        assert_eq!(join(&cuda, cuda.spawn_cuda(async { 5 })), 5);
        assert!(!waiting.is_finished());
        drop(hold);
        join(&cuda, waiting).unwrap();
    }

    fn streams_and_their_handles_come_from_a_bounded_pool() {
        let cuda = Cuda::builder().streams_per_device(2).build().unwrap();
        let (peak, seen) = (Arc::new(Peak::default()), Log::new());
        let tasks = Vec::from_iter((0..20).map(|_| {
            let (peak, seen) = (peak.clone(), seen.clone());
            cuda.spawn_cuda(async move {
                let stream = stream().await.unwrap();
                peak.enter();
                let blas = stream.blas().unwrap().handle().addr();
                seen.push((stream.cu_stream().addr(), blas, stream.solver().unwrap().cu().addr()));
                while peak.most() < 2 {
                    yield_now().await;
                }
                stream.finished().await.unwrap();
                peak.leave();
            })
        }));
        tasks.into_iter().for_each(|task| join(&cuda, task));
        assert_eq!((peak.most(), BTreeSet::from_iter(seen.take()).len()), (2, 2));
    }

    fn a_task_that_is_cancelled_while_it_awaits_its_stream_gives_it_back() {
        let cuda = Cuda::builder().streams_per_device(1).build().unwrap();
        let (hold, drops) = (Hold::new(&cuda), Drops::default());
        let (block, token) = (hold.blocker(), drops.token());
        let waiting = cuda.spawn_cuda(async move {
            let (stream, _token) = (stream().await.unwrap(), token);
            block(&stream).unwrap();
            stream.finished().await
        });
        cuda.run_all();
        waiting.cancel();
        assert_fails(cuda.block_on(waiting), ErrorKind::Cancelled, "");
        assert_eq!(drops.count(), 1);
        join(&cuda, cuda.submit_cuda((), |_, ()| Ok(())));
    }

    // The stand-in aborts at a call on its callback thread.
    fn a_completion_releases_the_next_task_and_the_last_handle_to_an_array() {
        let cuda = Cuda::new().unwrap();
        let (hold, mut x, mut y) = (Hold::new(&cuda), Array::zeros(100), Array::zeros(1));
        let (block, mut done, threads) = (hold.blocker(), Async::new(()), Log::new());
        let (turn, log) = (done.write(), threads.clone());
        join(&cuda, submit_step(&cuda, 0, &mut x, 1));
        cuda.spawn_cuda(async move {
            let (stream, first) = (stream().await.unwrap(), thread::current().id());
            let _x = (x, on_drop(|| log.push(thread::current().id() == first)));
            block(&stream).unwrap();
            stream.finished().await.unwrap();
            turn.skip();
        });
        cuda.submit_cuda((done.read(), y.write()), |stream, (_, y)| mix(stream, &y, y.as_ptr(), 3));
        cuda.run_all();
        drop(hold);
        assert_all(&y, 3);
        cuda.run_all();
        assert_eq!(threads.take(), [true]);
        until(|| cuda.status()[0].memory_used == 4);
    }

    fn a_task_that_awaits_a_stream_is_dropped_once_its_scheduler_is_gone() {
        let cuda = Cuda::new().unwrap();
        let (hold, dropped) = (Hold::new(&cuda), Count::default());
        let (block, count) = (hold.blocker(), dropped.clone());
        cuda.spawn_cuda(async move {
            let (stream, _note) = (stream().await.unwrap(), on_drop(move || count.bump()));
            block(&stream).unwrap();
            stream.finished().await.unwrap();
            unreachable!("it is cancelled by its wake")
        });
        cuda.run_all();
        drop((cuda, hold));
        dropped.await_reaching(1);
    }
}
