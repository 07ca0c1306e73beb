//! Several devices: affinity, moving between them, and contexts.

use crate::rig::*;
use epochal::{ErrorKind, current_scheduler, migrate, yield_now};
use epochal_contract::support::{Log, gate, join, on_drop, panic_text, until};
use epochal_cuda::prelude::*;
use epochal_cuda::{CudaTask, current_device, set_device, stream};

fn here() -> usize {
    assert_eq!(current_device(), selected());
    current_device().unwrap()
}

on_both! {
    fn a_task_without_affinity_runs_on_the_default_device() {
        needs!(two devices);
        for (builder, expected) in [
            (Cuda::builder(), 0),
            (Cuda::builder().default_device(1), 1),
            (Cuda::builder().devices([1]), 1),
        ] {
            let cuda = builder.build().unwrap();
            assert_eq!(join(&cuda, cuda.spawn_cuda(async { here() })), expected);
        }
    }

    fn set_device_moves_the_task_and_it_stays_there() {
        let _: &dyn Unpin = &set_device(0);
        needs!(two devices);
        let cuda = Cuda::new().unwrap();
        let task = cuda.spawn_cuda(async {
            for device in [1, 1, 0, 1] {
                set_device(device).await.unwrap();
                assert_eq!(here(), device);
                yield_now().await;
                let stream = stream().await.unwrap();
                stream.finished().await.unwrap();
                assert_eq!((here(), stream.device()), (device, device));
            }
        });
        join(&cuda, task);
    }

    fn an_unknown_device_is_an_error() {
        let cuda = Cuda::builder().devices([0]).build().unwrap();
        for device in [1, 255, 256, usize::MAX] {
            let task = cuda.spawn_cuda(async move { (set_device(device).await, here()) });
            let (outcome, here) = join(&cuda, task);
            assert_fails(outcome, ErrorKind::Refused, "CUDA domain on device");
            assert_eq!(here, 0);
        }
        let text = panic_text(|| cuda.submit_cuda_on(1, (), |_, ()| Ok(())));
        assert!(text.contains("on device 1"), "{text}");
    }

    fn a_task_cannot_move_to_a_scheduler_that_lacks_its_device() {
        needs!(two devices);
        let (cuda, other) = (Cuda::new().unwrap(), Cuda::builder().devices([0]).build().unwrap());
        let (there, (gate, key)) = (other.route(), gate());
        let read = gate.read();
        let task = cuda.spawn_cuda(async move {
            set_device(1).await.unwrap();
            read.await.unwrap();
            assert_fails(migrate(there).await, ErrorKind::Refused, "on device 1");
            yield_now().await;
            (current_scheduler(), here())
        });
        cuda.run_all();
        assert_fails(task.reroute(there), ErrorKind::Refused, "on device 1");
        key.skip();
        assert_eq!(join(&cuda, task), (cuda.route(), 1));
    }

    fn choosing_the_current_device_still_binds_a_task_to_it() {
        needs!(two devices);
        let (cuda, other) = (Cuda::new().unwrap(), Cuda::builder().default_device(1).build().unwrap());
        let there = other.route();
        let device_after_moving = |chooses: bool| {
            let task = cuda.spawn_cuda(async move {
                if chooses {
                    set_device(0).await.unwrap();
                }
                migrate(there).await.unwrap();
                here()
            });
            cuda.run_all();
            join(&other, task)
        };
        assert_eq!([false, true].map(device_after_moving), [1, 0]);
    }

    fn a_nested_task_runs_on_its_own_device_and_its_parent_resumes_on_its_own() {
        needs!(two devices);
        let cuda = Cuda::new().unwrap();
        let parent = cuda.spawn_cuda(async {
            let child = || CudaTask::new(async { here() });
            let first = (child().on_device(1).await.unwrap(), here());
            set_device(1).await.unwrap();
            [first, (child().await.unwrap(), here()), (child().on_device(1).await.unwrap(), here())]
        });
        assert_eq!(join(&cuda, parent), [(1, 0), (0, 1), (1, 1)]);
    }

    fn a_task_that_switches_device_by_hand_is_caught() {
        needs!(two devices);
        if !cfg!(debug_assertions) {
            return skipped("only debug builds check");
        }
        let cuda = Cuda::new().unwrap();
        let task = cuda.spawn_cuda(async { select(1) });
        assert_fails(cuda.block_on(task), ErrorKind::Panicked, "away from CUDA device 0 by hand");
        assert_eq!(join(&cuda, cuda.spawn_cuda(async { here() })), 0);
    }

    fn a_switch_by_hand_is_caught_in_a_declared_task_and_in_any_activation() {
        needs!(two devices);
        if !cfg!(debug_assertions) {
            return skipped("only debug builds check");
        }
        let cuda = Cuda::new().unwrap();
        let declared = cuda.submit_cuda((), |_, ()| {
            select(1);
            Ok(())
        });
        let in_the_middle = cuda.spawn_cuda(async {
            yield_now().await;
            select(1);
            yield_now().await;
        });
        for task in [declared, in_the_middle] {
            assert_fails(cuda.block_on(task), ErrorKind::Panicked, "away from CUDA device 0 by hand");
        }
    }

    fn a_view_refuses_a_stream_of_another_device() {
        needs!(two devices);
        let (cuda, mut x) = (Cuda::new().unwrap(), Array::zeros(1));
        let elsewhere = || join(&cuda, cuda.submit_cuda_on(1, (), |it, ()| Ok((**it).clone())));
        let other = elsewhere();
        let task = cuda.submit_cuda(x.read(), move |_, x| {
            Ok(other.memcpy_dtod(&x, &mut other.alloc_zeros::<u32>(1)?)?)
        });
        assert_fails(cuda.block_on(task), ErrorKind::Panicked, "was not current");
        let other = elsewhere();
        let task = cuda.submit_cuda(x.write(), move |_, mut x| Ok(other.memset_zeros(&mut x)?));
        assert_fails(cuda.block_on(task), ErrorKind::Panicked, "to a stream of device 1");
    }

    fn two_devices_are_used_in_turn_and_an_array_is_dropped_on_a_new_thread() {
        needs!(two devices);
        select(1);
        let (cuda, mut x) = (Cuda::new().unwrap(), Array::from(vec![1; 100]));
        for salt in 0..10 {
            join(&cuda, submit_step(&cuda, salt as usize % 2, &mut x, salt));
            assert_eq!(selected(), Some(1));
        }
        join(&cuda, cuda.submit_cuda_on(0, x.read(), |_, _| Ok(())));
        assert_all(&x, (0..10).fold(1, |x, salt| mixed(x, x, salt)));
        assert!(cuda.status()[..2].iter().all(|status| status.memory_used >= 400));
        cuda.run_all();
        on_a_new_thread(move || {
            drop(x);
            assert_eq!(selected(), None);
        });
        until(|| cuda.status().iter().all(|status| status.memory_used == 0));
        assert_eq!(selected(), Some(1));
    }
}

epochal_contract::tests! {
    fn a_task_resumes_on_its_device_though_a_destructor_has_switched_its_worker() {
        needs!(two devices);
        let (cuda, (gate, key)) = (CudaScheduler::new().unwrap(), gate());
        let read = gate.read();
        let suspended = cuda.spawn_cuda(async move { read.await.map(|_| selected()) });
        cuda.run_all();
        cuda.pause();
        // Its worker drops the result, outside any task's own code.
        drop(cuda.spawn_cuda(async { on_drop(|| select(1)) }));
        cuda.run_all();
        key.skip();
        assert_eq!(join(&cuda, suspended).unwrap(), Some(0));
    }

    fn staying_on_a_device_takes_no_turn_in_its_queue() {
        let (cuda, log) = (CudaScheduler::new().unwrap(), Log::new());
        let (first, second) = (log.clone(), log.clone());
        cuda.spawn_cuda(async move {
            epochal::current_scheduler().spawn_cuda(async move { second.push("other") });
            set_device(0).await.unwrap();
            first.push("stayed");
            let nested = first.clone();
            CudaTask::new(async move { nested.push("nested") }).await.unwrap();
            first.push("resumed");
        });
        cuda.run_all();
        assert_eq!(log.take(), ["stayed", "nested", "resumed", "other"]);
    }
}
