//! Tasks with two bodies: where they go, and what traces show of that. The policy itself is tested in simulated time.

use crate::rig::*;
use epochal::ErrorKind;
use epochal::anywhere::Submit;
use epochal::diagnostics::Recording;
use epochal_contract::support::{Count, Log, join, until};
use epochal_cuda::prelude::*;
use epochal_cuda::{Place, SubmitHybrid};
use serde_json::Value;

/// `x ← 32 x + 1`. It notes its device, or `None` for the host.
fn step<'scope>(
    to: &impl Submit<'scope>,
    place: Place,
    x: &mut Array,
    places: &Log<Option<usize>>,
) {
    let (on_host, on_device) = (places.clone(), places.clone());
    to.hybrid_task(
        place,
        "step",
        x.write(),
        move |x| {
            assert_eq!(epochal_cuda::current_device(), None);
            on_host.push(None);
            x.iter_mut().for_each(|x| *x = mixed(*x, *x, 1));
            Ok(())
        },
        move |stream, x| {
            assert_eq!(selected(), Some(stream.device()));
            on_device.push(Some(stream.device()));
            mix(stream, &x, x.as_ptr(), 1)
        },
    );
}

fn after_steps(steps: usize) -> u32 {
    (0..steps).fold(0, |x, _| mixed(x, x, 1))
}

on_both! {
    fn a_pinned_task_runs_there_from_any_destination() {
        let (cuda, mut x, places) = (Cuda::new().unwrap(), Array::zeros(8), Log::new());
        let last = *cuda.devices().last().unwrap();
        for (place, expected) in [(Place::Host, None), (Place::Device(last), Some(last))] {
            step(&cuda, place, &mut x, &places);
            step(&cuda.slot(0).unwrap(), place, &mut x, &places);
            cuda.repeat(2, |g| step(g, place, &mut x, &places));
            cuda.scope(|scope| step(scope, place, &mut x, &places)).unwrap();
            assert_eq!(places.take(), [expected; 5]);
        }
        assert_all(&x, after_steps(10));
    }

    fn a_place_with_no_device_of_its_scheduler_is_refused() {
        let (cuda, [mut x, mut y]) = (Cuda::new().unwrap(), [1, 1].map(Array::zeros));
        step(&cuda, Place::Device(200), &mut x, &Log::new());
        assert_fails(x.get_wait(), ErrorKind::Refused, "Device(200)");
        cuda.cuda_task(Place::Host, "none", y.write(), |_, _| Ok(()));
        assert_fails(y.get_wait(), ErrorKind::Refused, "Host");
    }

    fn a_task_that_fits_on_no_device_runs_on_the_host() {
        let (cuda, mut x, places) = (Cuda::builder().memory_budget(16).build().unwrap(), Array::zeros(8), Log::new());
        (0..4).for_each(|_| step(&cuda, Place::Anywhere, &mut x, &places));
        assert_all(&x, after_steps(4));
        assert_eq!(places.take(), [None; 4]);
        step(&cuda, Place::AnyDevice, &mut x, &places);
        assert_fails(x.get_wait(), ErrorKind::Device, "budget");
    }

    fn a_trace_shows_kernels_and_copies_when_they_ran_and_why() {
        let (cuda, mut x, places) = (Cuda::new().unwrap(), Array::from(vec![0; 8]), Log::new());
        let (hold, recording) = (Hold::new(&cuda), Recording::start(&cuda).unwrap());
        let block = hold.blocker();
        join(&cuda, cuda.named("held").submit_cuda(x.write(), move |stream, _| block(stream)));
        step(&cuda, Place::Device(0), &mut x, &places);
        join(&cuda, cuda.submit_cuda(x.read(), |_, _| Ok(())));
        join(&cuda, cuda.named("release").submit((), |()| ()));
        std::thread::sleep(std::time::Duration::from_millis(50));
        drop(hold);
        assert_all(&x, 1);

        let (trace, mut json, mut svg) = (recording.finish(), Vec::new(), Vec::new());
        trace.write_json(&mut json).and(trace.write_svg(&mut svg)).unwrap();
        let all: Value = serde_json::from_slice(&json).unwrap();
        let find = |category: &str, name: &str| {
            let mut events = all["traceEvents"].as_array().unwrap().iter();
            events.find(|it| it["cat"] == category && it["name"] == name).unwrap_or_else(|| panic!("no {name} in {all}"))
        };
        let order = [("device", "upload"), ("task", "release"), ("device", "step"), ("device", "download")];
        assert!(order.map(|(category, name)| find(category, name)["ts"].as_f64())[1..].is_sorted(), "{all}");
        assert!(find("device", "upload")["ts"].as_f64() <= find("device", "held")["ts"].as_f64(), "{all}");
        assert_eq!(find("device", "upload")["args"]["task"], "held");
        assert!(find("task", "step")["args"]["placed"].as_str().unwrap().starts_with("on device 0, "));
        assert!(String::from_utf8(svg).unwrap().contains("device 0, copies out"));
        assert!(trace.summary().to_string().contains("on device 0, stream"), "{}", trace.summary());
    }
}

epochal_contract::tests! {
    fn with_no_device_it_runs_the_hosts_body() {
        let (pool, mut x, places) = (PoolScheduler::new(2).unwrap(), Array::zeros(8), Log::new());
        [Place::Anywhere, Place::AnyDevice, Place::Device(3)].into_iter().for_each(|it| step(&pool, it, &mut x, &places));
        assert_all(&x, after_steps(3));
        assert_eq!(places.take(), [None; 3]);
        pool.cuda_task(Place::Anywhere, "none", x.write(), |_, _| Ok(()));
        assert_fails(x.get_wait(), ErrorKind::Refused, "no CUDA device");
    }

    fn on_the_debug_scheduler_the_places_take_turns() {
        let (cuda, mut x, places) = (DebugCudaScheduler::builder().devices([0]).build().unwrap(), Array::zeros(8), Log::new());
        (0..4).for_each(|_| step(&cuda, Place::Anywhere, &mut x, &places));
        assert_all(&x, after_steps(4));
        assert_eq!(places.take(), [Some(0), None, Some(0), None]);
    }

    fn a_busy_host_holds_up_neither_the_devices_tasks_nor_the_copies_for_its_own() {
        let host = PoolScheduler::builder().participants(1);
        let (cuda, places, busy) = (CudaScheduler::builder().host(host).build().unwrap(), Log::new(), Count::default());
        let (own, mut x) = (busy.clone(), Array::zeros(8));
        cuda.submit((), move |()| (own.bump(), own.await_reaching(2)));
        busy.await_reaching(1);
        step(&cuda, Place::AnyDevice, &mut x, &places);
        step(&cuda, Place::Host, &mut x, &places);
        until(|| cuda.status().iter().any(|it| it.bytes_downloaded == 32));
        assert_eq!(places.take().len(), 1);
        busy.bump();
        assert_all(&x, after_steps(2));
    }

    fn while_the_device_is_on_trial_the_host_goes_on() {
        let (cuda, on_host) = (CudaScheduler::builder().devices([0]).build().unwrap(), Count::default());
        let (hold, mut arrays) = (Hold::new(&cuda), Vec::from_iter((0..200).map(|_| Array::zeros(8))));
        for x in &mut arrays {
            let (block, on_host) = (hold.blocker(), on_host.clone());
            let host = move |_: &mut [u32]| (on_host.bump(), Ok(())).1;
            cuda.hybrid_task(Place::Anywhere, "held", x.write(), host, move |stream, _| block(stream));
        }
        on_host.await_reaching(199);
        drop(hold);
        arrays.iter().for_each(|x| assert_all(x, 0));
    }

    fn tasks_that_wait_for_a_trial_can_be_stopped() {
        let (cuda, token) = (CudaScheduler::new().unwrap(), epochal::StopToken::new());
        let (hold, mut arrays) = (Hold::new(&cuda), Vec::from_iter((0..20).map(|_| Array::zeros(8))));
        for x in &mut arrays {
            let block = hold.blocker();
            cuda.under(&token).cuda_task(Place::AnyDevice, "held", x.write(), move |stream, _| block(stream));
        }
        cuda.run_all();
        token.stop();
        drop(hold);
        let stopped = arrays.iter().filter(|x| x.get_wait().is_err()).count();
        assert_eq!(stopped, if cuda.devices().len() > 1 { 19 } else { 0 });
    }
}

#[test]
fn after_a_fault_new_tasks_go_elsewhere() {
    needs!(the stand-in);
    passes_with(&[], || {
        let (cuda, mut x, places) = (CudaScheduler::new().unwrap(), Array::zeros(8), Log::new());
        cuda.submit_cuda((), |stream, ()| trap(stream));
        until(|| cuda.status()[0].fault.is_some());
        (0..6).for_each(|_| step(&cuda, Place::Anywhere, &mut x, &places));
        assert_all(&x, after_steps(6));
        assert!(!places.take().contains(&Some(0)));
    });
}

#[test]
fn a_refused_measurement_costs_only_itself() {
    needs!(the stand-in);
    passes_with(&["STAND_IN_FAIL=cuEventElapsedTime@1"], || {
        let (cuda, mut x) = (CudaScheduler::new().unwrap(), Array::zeros(8));
        (0..6).for_each(|_| step(&cuda, Place::AnyDevice, &mut x, &Log::new()));
        assert_all(&x, after_steps(6));
    });
}
