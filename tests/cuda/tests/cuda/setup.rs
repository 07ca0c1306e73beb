//! Creating a scheduler where it cannot work.

use crate::rig::*;
use epochal::ErrorKind;
use epochal_contract::child::in_child;
use epochal_cuda::device_count;
use epochal_cuda::prelude::*;

#[track_caller]
fn cannot_start_with(setting: &str, text: &str) {
    let (passed, printed) = in_child(&["env", setting], || {
        let errors = [CudaScheduler::new().err(), DebugCudaScheduler::new().err()];
        for error in errors.map(Option::unwrap) {
            assert_eq!(error.kind(), ErrorKind::Setup);
            eprintln!("{error}");
        }
        let (pool, mut x) = (PoolScheduler::new(1).unwrap(), Array::zeros(3));
        pool.submit(x.write(), |x| x.fill(2));
        assert_all(&x, 2);
    });
    assert!(passed && printed.matches(text).count() == 2, "{printed}");
}

#[test]
fn no_driver_is_a_clear_error() {
    let installed = std::process::Command::new("/sbin/ldconfig").arg("-p").output().unwrap().stdout;
    if String::from_utf8_lossy(&installed).contains("libcuda.so") {
        return skipped("a driver is installed");
    }
    cannot_start_with("LD_LIBRARY_PATH=", "there is no CUDA driver");
}

#[test]
fn the_toolkits_stub_is_a_clear_error() {
    let Ok(folder) = std::env::var("CUDA_STUB_FOLDER") else {
        return skipped("CUDA_STUB_FOLDER does not say where the stub is");
    };
    cannot_start_with(&format!("LD_LIBRARY_PATH={folder}"), "the toolkit's stub, not a driver");
}

#[test]
fn no_device_is_a_clear_error() {
    let on_stand_in = std::env::var_os("STAND_IN_DEVICES").is_some();
    let setting = if on_stand_in { "STAND_IN_DEVICES=0" } else { "CUDA_VISIBLE_DEVICES=" };
    cannot_start_with(setting, "finds no device");
}

on_both! {
    fn an_option_out_of_range_is_named() {
        let count = device_count().unwrap();
        for (builder, text) in [
            (Cuda::builder().devices([]), "is empty".into()),
            (Cuda::builder().devices([0, count]), format!("there is no CUDA device {count}")),
            (Cuda::builder().devices([0]).default_device(1), "device, 1, is not among".into()),
            (Cuda::builder().streams_per_device(0), "1 to 128 streams, not 0".into()),
            (Cuda::builder().streams_per_device(129), "1 to 128 streams, not 129".into()),
        ] {
            assert_fails(builder.build(), ErrorKind::Setup, &text);
        }
    }
}

#[test]
fn a_device_needs_a_worker() {
    assert_fails(
        CudaScheduler::builder().participants_per_device(0).build(),
        ErrorKind::Setup,
        "not 0",
    );
}
