//! Long copies, and copies between devices.

use crate::rig::*;
use epochal::ErrorKind;
use epochal_contract::support::{Log, join, until};
use epochal_cuda::prelude::*;

/// Ten chunks and a bit.
const LEN: u32 = (10 << 20) + 3;

fn ramp(len: u32) -> Array {
    Array::from(Vec::from_iter(0..len))
}

on_both! {
    fn an_array_goes_between_devices_without_the_host() {
        needs!(two devices);
        let (cuda, mut x) = (Cuda::new().unwrap(), Array::zeros(100));
        let steps = Vec::from_iter((0..4).map(|salt| submit_step(&cuda, salt as usize % 2, &mut x, salt)));
        steps.into_iter().for_each(|step| join(&cuda, step));
        let moved = cuda.status().into_iter().map(|it| [it.bytes_uploaded, it.bytes_downloaded, it.bytes_from_peers]);
        assert_eq!(Vec::from_iter(moved.take(2)), [[0, 0, 400], [0, 0, 800]]);
        assert_all(&x, (0..4).fold(0, |x, salt| mixed(x, x, salt)));
    }

    fn an_array_goes_between_two_schedulers_of_one_device_without_the_host() {
        let (both, mut x) = ([(); 2].map(|()| Cuda::new().unwrap()), ramp(LEN));
        for cuda in both.iter().chain(&both) {
            join(cuda, submit_step(cuda, 0, &mut x, 0));
        }
        assert!(both.iter().all(|cuda| cuda.status()[0].bytes_downloaded == 0));
        assert!(x.get_wait().unwrap().iter().copied().eq((0..LEN).map(|i| i << 20)));
    }

    fn only_the_last_whole_copy_is_saved_when_it_is_evicted() {
        let both = [(); 2].map(|()| Cuda::builder().memory_budget(400).build().unwrap());
        let (mut x, other) = (Array::zeros(100), Array::zeros(100));
        join(&both[0], submit_step(&both[0], 0, &mut x, 9));
        join(&both[1], both[1].submit_cuda(x.read(), |_, _| Ok(())));
        for (cuda, saved) in both.iter().zip([0, 400]) {
            join(cuda, cuda.submit_cuda(other.read(), |_, _| Ok(())));
            assert_eq!((cuda.status()[0].evictions, cuda.status()[0].bytes_downloaded), (1, saved));
        }
        assert_all(&x, 9);
    }
}

epochal_contract::tests! {
    fn other_tasks_of_the_device_run_between_the_chunks_of_an_upload() {
        let (cuda, x, log) = (CudaScheduler::new().unwrap(), ramp(2 << 20), Log::new());
        let (first, second) = (log.clone(), log.clone());
        cuda.pause();
        let upload = cuda.submit_cuda(x.read(), move |_, _| {
            first.push("uploaded");
            Ok(())
        });
        cuda.spawn_cuda(async move { second.push("other") });
        cuda.resume();
        join(&cuda, upload);
        assert_eq!(log.take(), ["other", "uploaded"]);
    }

    // The stand-in aborts if a chunk in flight is freed or reused.
    fn a_task_that_is_cancelled_between_the_chunks_of_its_upload_harms_no_array() {
        let (cuda, mut x) = (CudaScheduler::new().unwrap(), ramp(LEN));
        cuda.pause();
        let upload = cuda.submit_cuda(x.read(), |_, _| -> Result<(), _> { unreachable!("it is cancelled") });
        let canceller = cuda.spawn_cuda(async move { (upload.cancel(), upload.await).1 });
        cuda.resume();
        assert_fails(join(&cuda, canceller), ErrorKind::Cancelled, "");
        submit_step(&cuda, 0, &mut x, 1);
        assert!(x.get_wait().unwrap().iter().copied().eq((0..LEN).map(|i| mixed(i, i, 1))));
        drop(x);
        until(|| cuda.status()[0].memory_used == 0);
    }

    fn many_long_copies_at_once_arrive_whole() {
        let cuda = CudaScheduler::builder().participants_per_device(2).build().unwrap();
        let checks = Vec::from_iter((0..6).map(|salt| {
            let mut x = ramp(LEN);
            submit_step(&cuda, 0, &mut x, salt);
            let is_right = move |x: &[u32]| x.iter().copied().eq((0..LEN).map(|i| mixed(i, i, salt)));
            [(); 2].map(|()| cuda.submit(x.read(), is_right))
        }));
        assert!(checks.into_iter().flatten().all(|check| join(&cuda, check)));
        assert_eq!(cuda.status()[0].bytes_downloaded, 6 * 4 * u64::from(LEN));
    }
}
