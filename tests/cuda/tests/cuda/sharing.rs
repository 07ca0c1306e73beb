//! Schedulers that pause, end or run short of memory leave the device usable for the others.

use crate::rig::*;
use epochal::{ErrorKind, when_all};
use epochal_contract::support::{Count, join, on_drop, until};
use epochal_cuda::prelude::*;
use epochal_cuda::{CudaBuilder, stream};

fn quiet() -> CudaBuilder<epochal::PoolBuilder> {
    CudaScheduler::builder().host(PoolScheduler::builder().failure_hook(|_| ()))
}

#[test]
fn a_task_waits_for_memory_that_another_still_needs() {
    needs!(the stand-in);
    passes_with(&["STAND_IN_MEMORY=1000"], || {
        let cuda = quiet().memory_budget(1 << 30).streams_per_device(1).build().unwrap();
        let only_stream = join(&cuda, cuda.spawn_cuda(stream()));
        let arrays = [1, 2].map(|item| Array::from(vec![item; 150]));
        let tasks = arrays.each_ref().map(|array| cuda.submit_cuda(array.read(), |_, _| Ok(())));
        cuda.run_all();
        drop(only_stream);
        assert!(cuda.block_on(when_all(tasks)).is_ok());
    });
}

#[test]
fn the_copies_of_a_dropped_scheduler_are_evicted() {
    needs!(the stand-in);
    passes_with(&["STAND_IN_MEMORY=1000"], || {
        let mut x = Array::zeros(150);
        for _ in 0..2 {
            let cuda = CudaScheduler::new().unwrap();
            join(&cuda, submit_step(&cuda, 0, &mut x, 1));
        }
        assert_all(&x, 33);
    });
}

epochal_contract::tests! {
    fn a_task_that_waits_for_a_stream_is_cancelled_after_its_scheduler() {
        let cuda = quiet().streams_per_device(1).build().unwrap();
        let only_stream = join(&cuda, cuda.spawn_cuda(stream()));
        let task = cuda.submit_cuda((), |_, ()| Ok(()));
        cuda.run_all();
        drop((cuda, only_stream));
        assert_fails(epochal::block_on(task), ErrorKind::Cancelled, "shut down");
    }

    fn a_task_that_waits_for_room_is_cancelled_after_its_scheduler() {
        let cuda = quiet().memory_budget(4).build().unwrap();
        let (hold, [a, b]) = (Hold::new(&cuda), [1; 2].map(Array::zeros));
        let block = hold.blocker();
        join(&cuda, cuda.submit_cuda(a.read(), move |stream, _| block(stream)));
        let task = cuda.submit_cuda(b.read(), |_, _| Ok(()));
        cuda.run_all();
        drop((cuda, hold));
        assert_fails(epochal::block_on(task), ErrorKind::Cancelled, "shut down");
    }

    fn the_destructor_of_a_task_that_a_device_wakes_too_late_can_wait_for_one() {
        let (cuda, saved, mut x) = (quiet().build().unwrap(), Count::default(), Array::zeros(1 << 22));
        let (hold, count) = (Hold::new(&cuda), saved.clone());
        join(&cuda, submit_step(&cuda, 0, &mut x, 5));
        let (block, save) = (hold.blocker(), on_drop(move || (assert_all(&x, 5), count.bump()).1));
        cuda.spawn_cuda(async move {
            let (_save, stream) = (save, stream().await.unwrap());
            block(&stream).unwrap();
            stream.finished().await
        });
        cuda.run_all();
        drop((cuda, hold));
        saved.await_reaching(1);
    }

    fn a_paused_schedulers_downloads_hold_up_no_others() {
        let (cuda, other) = (CudaScheduler::new().unwrap(), PoolScheduler::new(1).unwrap());
        let mut arrays = [3 << 20; 5].map(Array::zeros);
        for array in &mut arrays {
            let task = cuda.submit_cuda(array.write(), |stream, _| Ok(stream.finished()));
            cuda.block_on(join(&cuda, task)).unwrap();
        }
        let (mut gate, reads) = (Async::new(()), Vec::from_iter(arrays[1..].iter().map(Array::read)));
        // Paused from its own one slot, straight after the reader's first activation.
        let other = std::sync::Arc::new(other);
        let (key, pool) = (gate.write(), other.clone());
        let reader = other.submit(reads, |_| ());
        other.submit((), move |()| (pool.pause(), key.skip()));
        until(|| gate.read().is_ready());
        assert_eq!(join(&cuda, cuda.submit(arrays[0].read(), |items| items[0])), 0);
        other.resume();
        join(&other, reader);
    }

    fn memory_that_is_dropped_on_another_devices_worker_does_not_affect_the_next_task() {
        needs!(two devices);
        let cuda = CudaScheduler::new().unwrap();
        let scratch = cuda.submit_cuda_on(0, (), |stream, ()| Ok(stream.alloc_zeros::<u8>(16)?));
        let scratch = Async::new(join(&cuda, scratch));
        cuda.pause();
        cuda.submit_cuda_on(1, scratch.read(), |_, _| Ok(()));
        drop(scratch);
        cuda.run_all();
        assert_eq!(join(&cuda, cuda.submit_cuda_on(1, (), |_, ()| Ok(selected()))), Some(1));
    }

    fn a_kernel_is_compiled_for_its_device() {
        // NVRTC's default architecture has no such addition.
        static ADD: Kernel = Kernel::new("absent", "__global__ void add(double *x) { atomicAdd(x, 1.0); }");
        let cuda = CudaScheduler::new().unwrap();
        let task = cuda.submit_cuda((), |stream, ()| Ok(stream.kernel(&ADD).map(drop)?));
        assert_fails(cuda.block_on(task), ErrorKind::Device, "cannot load");
    }
}
