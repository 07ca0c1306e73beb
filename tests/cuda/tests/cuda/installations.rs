//! Drivers, devices and libraries of different ages.

use crate::rig::*;
use epochal::ErrorKind;
use epochal_contract::support::join;
use epochal_cuda::prelude::*;

fn a_kernel_runs() {
    let (cuda, mut x) = (CudaScheduler::new().unwrap(), Array::zeros(10));
    submit_step(&cuda, 0, &mut x, 7);
    assert_all(&x, 7);
}

#[test]
fn a_kernel_runs_on_a_driver_that_is_older_than_nvrtc() {
    needs!(the stand-in);
    passes_with(&["STAND_IN_PTX=70", "STAND_IN_CAPABILITY=90"], a_kernel_runs);
}

#[test]
fn a_kernel_runs_on_a_device_that_is_newer_than_nvrtc() {
    needs!(the stand-in);
    passes_with(&["STAND_IN_PTX=990", "STAND_IN_CAPABILITY=990"], a_kernel_runs);
}

#[test]
fn a_device_that_is_too_old_for_nvrtc_is_a_clear_error() {
    needs!(the stand-in);
    passes_with(&["STAND_IN_CAPABILITY=30"], || {
        let (cuda, mut x) = (CudaScheduler::new().unwrap(), Array::zeros(1));
        submit_step(&cuda, 0, &mut x, 0);
        assert_fails(
            x.get_wait(),
            ErrorKind::Device,
            "too new for a device of compute capability 3.0",
        );
    });
}

#[test]
fn cuda_13_is_found_by_its_versioned_names() {
    let Ok(path) = std::env::var("CUDA_13_LIBRARY_PATH") else {
        return skipped("CUDA_13_LIBRARY_PATH does not say where its libraries are");
    };
    passes_with(&[&format!("LD_LIBRARY_PATH={path}")], || {
        a_kernel_runs();
        let cuda = CudaScheduler::new().unwrap();
        join(&cuda, cuda.submit_cuda((), |it, ()| Ok(it.blas().and(it.solver()).map(drop)?)));
        let loaded = std::fs::read_to_string("/proc/self/maps").unwrap();
        assert!(loaded.contains("libnvrtc.so.13") && !loaded.contains("libnvrtc.so.12"));
        assert!(loaded.lines().any(|it| it.ends_with("[stack]") && it.contains(" rw-p ")));
    });
}
