//! Sharing a device with other code. These tests look at the whole device, so each has its own process.

use crate::rig::*;
use epochal_contract::child::passes;
use epochal_contract::support::{join, until};
use epochal_cuda::cudarc::driver::{CudaContext, CudaStream, result, sys};
use epochal_cuda::prelude::*;
use std::sync::Arc;

const MIB: usize = 1 << 20;

fn tenant() -> Arc<CudaStream> {
    CudaContext::new(0).unwrap().new_stream().unwrap()
}

fn free_memory(tenant: &CudaStream) -> usize {
    tenant.synchronize().unwrap();
    tenant.context().mem_get_info().unwrap().0
}

fn on_device(cuda: &CudaScheduler, bytes: usize) -> Array {
    let mut x = Array::zeros(bytes / 4);
    join(cuda, cuda.submit_cuda(x.overwrite(), |_, _| Ok(())));
    x
}

#[test]
fn a_capture_on_another_thread_and_our_work_leave_each_other_alone() {
    passes(|| {
        let tenant = tenant();
        tenant.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
        on_a_new_thread(|| {
            let cuda = CudaScheduler::builder().memory_budget(40).build().unwrap();
            let mut arrays = [1, 2].map(|item| Array::from(vec![item; 10]));
            arrays.iter_mut().for_each(|x| drop(submit_step(&cuda, 0, x, 0)));
            arrays.iter().zip([32, 64]).for_each(|(x, item)| assert_all(x, item));
            assert_eq!(cuda.status()[0].fault, None);
        });
        // SAFETY: the stream is capturing.
        unsafe { result::stream::end_capture(tenant.cu_stream()) }.unwrap();
    });
}

#[test]
fn the_default_budget_leaves_room_beside_another_tenant() {
    passes(|| {
        let tenant = tenant();
        // SAFETY: it is never read.
        let _taken = unsafe { tenant.alloc::<u8>(free_memory(&tenant) / 4) }.unwrap();
        let (cuda, free) = (CudaScheduler::new().unwrap(), free_memory(&tenant));
        let budget = cuda.status()[0].memory_budget;
        assert!((free / 10 * 7..free / 100 * 91).contains(&budget), "{budget} of {free}");
    });
}

#[test]
fn freed_memory_is_kept_for_reuse_until_its_scheduler_is_dropped() {
    passes(|| {
        let (tenant, cuda) = (tenant(), CudaScheduler::new().unwrap());
        let before = free_memory(&tenant);
        // A real pool grows in steps of 32 MiB.
        let taken = || (before + 32 * MIB - free_memory(&tenant)) / (128 * MIB);
        let (survivor, dropped) = (on_device(&cuda, 128 * MIB), on_device(&cuda, 128 * MIB));
        drop(dropped);
        until(|| cuda.status()[0].memory_used == 128 * MIB);
        tenant.context().synchronize().unwrap();
        assert_eq!(taken(), 2);
        drop(cuda);
        assert_eq!(taken(), 1);
        drop(survivor);
        until(|| taken() == 0);
    });
}
