//! Borrowing a stream, and awaiting its work.

use crate::rig::*;
use epochal::{ErrorKind, yield_now};
use epochal_contract::support::{Count, Drops, Log, Peak, join, on_drop, until};
use epochal_cuda::cudarc::driver::result;
use epochal_cuda::prelude::*;
use epochal_cuda::stream;
use std::collections::BTreeSet;
use std::ffi::c_void;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Wake, Waker};
use std::thread::{self, ThreadId};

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

/// Logs the threads on which it is woken and dropped.
struct Spy(Log<ThreadId>, Count);

impl Wake for Spy {
    fn wake(self: Arc<Self>) {
        self.0.push(thread::current().id());
    }
}

impl Drop for Spy {
    fn drop(&mut self) {
        self.0.push(thread::current().id());
        self.1.bump();
    }
}

epochal_contract::tests! {
    fn a_full_window_does_not_hold_back_a_completion() {
        let host = PoolScheduler::builder().participants(1).strict_window(4);
        let cuda = CudaScheduler::builder().host(host).build().unwrap();
        let (hold, mut x, submitted) = (Hold::new(&cuda), Array::zeros(1), Count::default());
        let block = hold.blocker();
        cuda.submit_cuda(x.write(), move |stream, _| block(stream));
        thread::scope(|threads| {
            threads.spawn(|| (0..200).for_each(|_| (cuda.submit(x.write(), |x| x[0] += 1), submitted.bump()).1));
            submitted.await_reaching(3);
            cuda.run_all();
            assert!(submitted.get() < 200);
            drop(hold);
        });
        assert_all(&x, 200);
    }

    fn the_drivers_callback_neither_wakes_a_waker_nor_drops_it() {
        // Only the stand-in is known to have one thread for callbacks.
        needs!(the stand-in);
        static CALLBACK_THREAD: OnceLock<ThreadId> = OnceLock::new();
        extern "C" fn note_thread(_: *mut c_void) {
            CALLBACK_THREAD.get_or_init(|| thread::current().id());
        }
        let (cuda, threads, dropped) = (CudaScheduler::new().unwrap(), Log::new(), Count::default());
        // The watcher's own tick can beat any one callback.
        for round in 1..=50 {
            let hold = Hold::new(&cuda);
            let block = hold.blocker();
            let mut finished = join(&cuda, cuda.submit_cuda((), move |stream, ()| {
                // SAFETY: the stream is this task's, and the function makes no CUDA call.
                unsafe { result::stream::launch_host_function(stream.cu_stream(), note_thread, std::ptr::null_mut()) }?;
                block(stream)?;
                Ok(Box::pin(stream.finished()))
            }));
            let waker = Waker::from(Arc::new(Spy(threads.clone(), dropped.clone())));
            assert!(finished.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
            drop((waker, hold));
            dropped.await_reaching(round);
        }
        let threads = threads.take();
        assert!(threads.len() == 100 && !threads.contains(CALLBACK_THREAD.wait()), "{threads:?}");
    }
}

#[test]
fn a_device_that_is_still_working_is_no_deadlock() {
    use std::time::Duration;
    // In a process of its own, since any other test's tasks would hide a deadlock.
    epochal_contract::child::passes(|| {
        let host = DebugScheduler::builder().grace(Duration::from_millis(1));
        let cuda = DebugCudaScheduler::builder().host(host).build().unwrap();
        let hold = Hold::new(&cuda);
        let block = hold.blocker();
        let task = cuda.spawn_cuda(async move {
            let stream = stream().await.unwrap();
            block(&stream).unwrap();
            // Many grace periods pass, which no event can stand for.
            thread::spawn(|| (thread::sleep(Duration::from_millis(50)), drop(hold)));
            stream.finished().await
        });
        assert!(join(&cuda, task).is_ok());
    });
}
