//! Host tasks and CUDA tasks: who admits which, nesting, and what the arenas share.

use crate::rig::*;
use epochal::{ErrorKind, ScopedScheduler, Shutdown, Task, current_scheduler, migrate, yield_now};
use epochal_contract::child::passes;
use epochal_contract::support::{Count, Log, Peak, gate, join, panic_text};
use epochal_cuda::prelude::*;
use epochal_cuda::{CudaTask, current_device, set_device, stream};
use std::sync::Arc;
use std::thread;

on_both! {
    fn a_nested_task_of_the_other_domain_needs_a_route() {
        let cuda = Cuda::new().unwrap();
        let from_host = cuda.spawn(async {
            let task = || CudaTask::new(async { current_device() });
            assert_fails(task().await, ErrorKind::Refused, "route");
            (task().bind(current_scheduler()).await.unwrap(), current_device())
        });
        assert_eq!(join(&cuda, from_host), (Some(0), None));
        let from_device = cuda.spawn_cuda(async {
            let task = || Task::new(async { current_device() });
            assert_fails(task().await, ErrorKind::Refused, "route");
            (task().bind(current_scheduler()).await.unwrap(), current_device())
        });
        assert_eq!(join(&cuda, from_device), (None, Some(0)));
    }

    fn a_host_task_cannot_use_a_device() {
        let cuda = Cuda::new().unwrap();
        let (stream, moved) = join(&cuda, cuda.spawn(async { (stream().await, set_device(0).await) }));
        assert_fails(stream, ErrorKind::Refused, "only a CUDA task");
        assert_fails(moved, ErrorKind::Refused, "only a CUDA task");
    }

    fn a_cuda_task_can_move_to_another_cuda_scheduler_and_not_to_a_host_only_one() {
        let ([first, second], pool) = ([(); 2].map(|()| Cuda::new().unwrap()), PoolScheduler::new(1).unwrap());
        let (host_only, back, (gate, key)) = (pool.route(), first.route(), gate());
        let read = gate.read();
        let task = first.spawn_cuda(async move {
            read.await.unwrap();
            assert_fails(migrate(host_only).await, ErrorKind::Refused, "CUDA domain");
            yield_now().await;
            let rerouted = (current_scheduler(), selected());
            migrate(back).await.unwrap();
            [rerouted, (current_scheduler(), selected())]
        });
        first.run_all();
        assert_fails(task.reroute(host_only), ErrorKind::Refused, "CUDA domain");
        task.reroute(second.route()).unwrap();
        key.skip();
        assert_eq!(join(&second, task), [(second.route(), Some(0)), (back, Some(0))]);
    }

    fn it_can_be_the_scoped_scheduler() {
        let (cuda, mut x) = (Cuda::new().unwrap(), Array::zeros(1));
        let _scoped = ScopedScheduler::new(&cuda);
        submit_step(&current_scheduler(), 0, &mut x, 4);
        assert_eq!(epochal::block_on(epochal::submit(x.read(), |x| x[0])).unwrap(), 4);
    }

    fn a_cuda_task_can_block_on_host_work_and_the_reverse() {
        let cuda = Cuda::builder().streams_per_device(1).build().unwrap();
        let outer = cuda.spawn_cuda(async {
            let on_host = epochal::submit((), |()| {
                let mut x = Array::zeros(1);
                submit_step(&current_scheduler(), 0, &mut x, 4);
                x.get_wait().unwrap()[0]
            });
            (epochal::block_on(on_host).unwrap(), current_device(), selected())
        });
        assert_eq!(join(&cuda, outer), (4, Some(0), Some(0)));
    }
}

#[test]
fn it_can_be_the_global_scheduler() {
    passes(|| {
        epochal::set_global_scheduler(CudaScheduler::new().unwrap());
        let mut x = Array::zeros(1);
        submit_step(&current_scheduler(), 0, &mut x, 4);
        assert_all(&x, 4);
    });
}

epochal_contract::tests! {
    fn a_host_only_scheduler_refuses_a_cuda_task() {
        let (pool, debug) = (PoolScheduler::new(1).unwrap(), DebugScheduler::new());
        for route in [pool.route(), debug.route()] {
            let text = panic_text(|| route.spawn_cuda(async {}));
            assert!(text.contains("does not run tasks of the CUDA domain"), "{text}");
        }
    }

    fn the_debug_order_repeats_whatever_the_devices_timing() {
        let trace = |seed| {
            let host = DebugScheduler::builder().order(Order::Random { seed });
            let cuda = DebugCudaScheduler::builder().host(host).memory_budget(100).build().unwrap();
            let (log, devices) = (Log::new(), cuda.devices());
            let mut arrays = [(); 5].map(|()| Array::zeros(10));
            for step in 0..60 {
                let (log, write) = (log.clone(), arrays[step % 5].write());
                let note = move || log.push((step, thread::current().id(), selected()));
                match devices.get(step % 3) {
                    None => cuda.submit(write, move |_| note()),
                    Some(&device) => cuda.submit_cuda_on(device, write, move |stream, x| {
                        note();
                        mix(stream, &x, x.as_ptr(), 0)
                    }),
                };
            }
            cuda.run_all();
            let trace = log.take();
            assert_eq!(trace.len(), 60);
            for &(step, thread, device) in &trace {
                assert_eq!((thread, device), (thread::current().id(), devices.get(step % 3).copied()));
            }
            trace
        };
        assert_eq!(trace(1), trace(1));
        assert_ne!(trace(1), trace(2));
    }

    fn a_device_has_one_worker_or_as_many_as_asked() {
        for (workers, streams) in [(None, 8), (Some(3), 1)] {
            let builder = CudaScheduler::builder().streams_per_device(streams);
            let cuda = workers.into_iter().fold(builder, |it, n| it.participants_per_device(n)).build().unwrap();
            let (workers, peak, met) = (workers.unwrap_or(1), Arc::new(Peak::default()), Count::default());
            for _ in 0..100 {
                let (peak, met) = (peak.clone(), met.clone());
                cuda.spawn_cuda(async move {
                    peak.enter();
                    met.bump();
                    met.await_reaching(workers);
                    thread::yield_now();
                    peak.leave();
                });
            }
            cuda.run_all();
            assert_eq!(peak.most(), workers);
        }
    }

    fn only_its_own_workers_enter_a_devices_arena() {
        let cuda = CudaScheduler::new().unwrap();
        let here = || (thread::current().id(), selected());
        let (on_device, elsewhere) = (Log::new(), Log::new());
        for _ in 0..100 {
            let (mut x, first, second) = (Array::zeros(1), on_device.clone(), elsewhere.clone());
            cuda.submit(x.write(), move |_| second.push(here()));
            cuda.block_on(cuda.submit_cuda(x.write(), move |_, _| {
                first.push(here());
                Ok(())
            })).unwrap();
            let (first, second) = (on_device.clone(), elsewhere.clone());
            join(&cuda, cuda.spawn_cuda(async move {
                stream().await.unwrap().finished().await.unwrap();
                first.push(here());
            }));
            cuda.execute_batch(4, |_| second.push(here()));
        }
        elsewhere.push(here());
        let (on_device, elsewhere) = (on_device.take(), elsewhere.take());
        assert_eq!(on_device, [(on_device[0].0, Some(0)); 200]);
        assert!(elsewhere.iter().all(|(thread, device)| *thread != on_device[0].0 && device.is_none()));
    }

    fn each_device_has_a_worker_of_its_own() {
        needs!(two devices);
        let (cuda, met) = (CudaScheduler::builder().devices([0, 1]).build().unwrap(), Count::default());
        let tasks = [0, 1].map(|device| {
            let met = met.clone();
            cuda.submit_cuda_on(device, (), move |_, ()| {
                met.bump();
                met.await_reaching(2);
                Ok((thread::current().id(), selected()))
            })
        });
        let [first, second] = tasks.map(|task| join(&cuda, task));
        assert!(first.0 != second.0 && (first.1, second.1) == (Some(0), Some(1)), "{first:?}, {second:?}");
    }

    fn a_worker_restores_its_threads_earlier_device_on_exit() {
        for earlier in [None, Some(1)] {
            if earlier.is_some() {
                needs!(two devices);
            }
            let (at_exit, exits) = (Log::new(), Count::default());
            let (log, count) = (at_exit.clone(), exits.clone());
            let host = (PoolScheduler::builder().participants(1))
                .on_thread_start(move |_| earlier.into_iter().for_each(select))
                .on_thread_exit(move |_| (log.push(selected()), count.bump()).1);
            let cuda = CudaScheduler::builder().host(host).devices([0]).build().unwrap();
            assert_eq!(join(&cuda, cuda.spawn_cuda(async { selected() })), Some(0));
            cuda.shutdown(Shutdown::Drain);
            exits.await_reaching(2);
            let at_exit = at_exit.take();
            assert!(at_exit.iter().all(|&device| device == earlier), "{at_exit:?}");
        }
    }

    fn pause_and_run_all_span_the_arenas() {
        let (cuda, ran) = (CudaScheduler::new().unwrap(), Count::default());
        cuda.pause();
        for device in cuda.devices() {
            let ran = ran.clone();
            cuda.submit_cuda_on(device, (), move |_, ()| {
                ran.bump();
                epochal::submit((), move |()| current_scheduler().spawn_cuda(async move { ran.bump() }));
                Ok(())
            });
        }
        cuda.execute_batch(100, |_| thread::yield_now());
        assert_eq!(ran.get(), 0);
        cuda.run_all();
        assert_eq!(ran.get(), 2 * cuda.devices().len());
    }
}
