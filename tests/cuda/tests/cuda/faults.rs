//! Errors and faults. A fault lasts as long as the process, so those tests run in their own.

use crate::rig::*;
use epochal::ErrorKind;
use epochal_contract::child::{in_child, passes};
use epochal_contract::support::join;
use epochal_cuda::prelude::*;
use epochal_cuda::stream;

const FAULT: &str = "CUDA device 0 has faulted";

fn kernel_3_of_10_faults(cuda: &impl SubmitCuda) {
    let (hold, mut x, mut y) = (Hold::new(cuda), Array::zeros(100), Array::zeros(100));
    let (block, on_host) = (hold.blocker(), Array::from(vec![4; 100]));
    let finished = (0..10).map(|kernel| {
        let task = cuda.submit_cuda((x.write(), on_host.read()), move |stream, (x, input)| {
            match kernel {
                0 => block(stream)?,
                2 => trap(stream)?,
                _ => mix(stream, &x, input.as_ptr(), 0)?,
            }
            Ok(stream.finished())
        });
        cuda.spawn(join(cuda, task))
    });
    let waiters = Vec::from_iter(finished).split_off(2);
    cuda.run_all();
    let reader = cuda.submit(x.read(), |_| ());
    drop(hold);

    for waiter in waiters {
        assert_fails(join(cuda, waiter), ErrorKind::Device, FAULT);
    }
    assert_fails(cuda.block_on(reader), ErrorKind::Device, FAULT);
    assert_fails(x.get_wait(), ErrorKind::Device, FAULT);
    submit_mix(cuda, 0, (&mut y, &on_host), 0);
    assert_fails(y.get_wait(), ErrorKind::Device, FAULT);
    let late = cuda.spawn_cuda(async { stream().await?.finished().await });
    assert_fails(join(cuda, late), ErrorKind::Device, FAULT);
    assert_fails(CudaScheduler::new(), ErrorKind::Setup, FAULT);

    assert_eq!(join(cuda, cuda.submit(on_host.read(), |x| x[0])), 4);
    cuda.submit(x.overwrite(), |x| x.fill(1));
    assert_all(&x, 1);
}

#[track_caller]
fn passes_with_no_panic(test: fn()) {
    let printed = passes(test);
    assert!(!printed.contains("panicked"), "{printed}");
}

#[test]
fn after_a_fault_every_waiter_gets_an_error_on_the_pool() {
    passes_with_no_panic(|| {
        let cuda = CudaScheduler::new().unwrap();
        kernel_3_of_10_faults(&cuda);
        assert!(cuda.status()[0].fault.as_ref().unwrap().contains(FAULT));
    });
}

#[test]
fn after_a_fault_every_waiter_gets_an_error_on_the_debug_scheduler() {
    passes_with_no_panic(|| kernel_3_of_10_faults(&DebugCudaScheduler::new().unwrap()));
}

#[test]
fn a_fault_fails_the_tasks_that_wait_for_room() {
    passes_with_no_panic(|| {
        let cuda = CudaScheduler::builder().memory_budget(4).build().unwrap();
        let (hold, mut arrays) = (Hold::new(&cuda), [(); 5].map(|()| Array::zeros(1)));
        let block = hold.blocker();
        join(&cuda, cuda.submit_cuda(arrays[0].write(), move |it, _| block(it).and(trap(it))));
        arrays[1..].iter_mut().for_each(|x| drop(submit_step(&cuda, 0, x, 0)));
        cuda.run_all();
        drop(hold);
        arrays.iter().for_each(|x| assert_fails(x.get_wait(), ErrorKind::Device, FAULT));
    });
}

#[test]
fn a_fault_reaches_dependants_on_another_device_and_leaves_it_working() {
    // A real fault ends every context of the process.
    needs!(the stand-in);
    passes_with_no_panic(|| {
        let (cuda, [mut x, mut y, mut z]) =
            (CudaScheduler::new().unwrap(), [(); 3].map(|()| Array::zeros(1)));
        cuda.submit_cuda(x.write(), |stream, _| trap(stream));
        submit_mix(&cuda, 1, (&mut y, &x), 0);
        assert_fails(y.get_wait(), ErrorKind::Device, FAULT);
        submit_step(&cuda, 1, &mut z, 2);
        assert_all(&z, 2);
    });
}

on_both! {
    fn a_launch_error_fails_its_dependants_and_no_others() {
        let (cuda, [mut x, mut y, mut z]) = (Cuda::new().unwrap(), [(); 3].map(|()| Array::zeros(1)));
        cuda.submit_cuda(x.write(), |stream, x| {
            let threads = LaunchConfig { block_dim: (4096, 1, 1), ..LaunchConfig::for_num_elems(1) };
            // SAFETY: the arguments are the kernel's.
            unsafe { stream.kernel(&MIX)?.arg(&x).arg(&x).arg(&0).arg(&1).launch(threads) }?;
            Ok(())
        });
        submit_mix(&cuda, 0, (&mut y, &x), 0);
        assert_fails(y.get_wait(), ErrorKind::Failed, "CUDA_ERROR_INVALID_VALUE");
        submit_step(&cuda, 0, &mut z, 2);
        assert_all(&z, 2);
    }

    fn a_kernel_that_does_not_compile_or_is_not_there_says_why() {
        static BROKEN: Kernel = Kernel::new("broken", "__global__ void broken() { nonsense; }");
        static MANGLED: Kernel = Kernel::new("mangled", "__global__ void mangled() {}");
        let cuda = Cuda::new().unwrap();
        let load = |kernel| cuda.block_on(cuda.submit_cuda((), move |it, ()| Ok(it.kernel(kernel).map(drop)?)));
        assert_fails(load(&BROKEN), ErrorKind::Device, "\"nonsense\" is undefined");
        assert_fails(load(&MANGLED), ErrorKind::Device, "extern \"C\" kernel `mangled`");
    }
}

/// Whichever call fails, a result is right or is an error, and nothing hangs or is freed early.
#[test]
fn any_call_of_the_driver_can_fail() {
    needs!(the stand-in);
    let names = "cuStreamCreate cuEventCreate cuEventRecord cuEventQuery cuStreamWaitEvent \
        cuLaunchHostFunc cuMemAllocFromPoolAsync cuMemFreeAsync cuMemHostAlloc cuMemcpyHtoDAsync_v2 \
        cuMemPoolCreate cuMemPoolSetAttribute cuMemPoolSetAccess cuMemcpyPeerAsync \
        cuMemcpyDtoHAsync_v2 cuMemsetD8Async cuModuleLoadData cuLaunchKernel";
    for failure in names.split(' ').flat_map(|name| [1, 4].map(|n| format!("{name}@{n}"))) {
        let (passed, printed) = in_child(&["env", &format!("STAND_IN_FAIL={failure}")], || {
            let Ok(cuda) = CudaScheduler::builder().memory_budget(80).build() else { return };
            let mut arrays = [0, 1, 0, 3].map(|item| match item {
                0 => (Array::zeros(10), 0),
                _ => (Array::from(vec![item; 10]), item),
            });
            for salt in 0..12 {
                let [x, y] = arrays.get_disjoint_mut([salt % 4, (salt + 1) % 4]).unwrap();
                submit_mix(&cuda, salt / 3 % 2, (&mut x.0, &y.0), 1);
                x.1 = mixed(x.1, y.1, 1);
            }
            for (array, expected) in arrays {
                match array.get_wait() {
                    Ok(items) => assert_eq!(items, [expected; 10]),
                    Err(error) => {
                        let is_cause = |text| error.to_string().contains(text);
                        assert!(is_cause("OUT_OF_MEMORY") || is_cause("has no room"), "{error}");
                    }
                }
            }
        });
        assert!(passed && !printed.contains("panicked"), "{failure}: {printed}");
    }
}

#[test]
fn an_error_that_does_not_stick_is_no_fault() {
    needs!(the stand-in);
    for name in ["cuEventCreate", "cuEventRecord", "cuEventQuery", "cuStreamQuery"] {
        for number in 1..=3 {
            passes_with(&[&format!("STAND_IN_FAIL={name}@{number}")], || {
                let (cuda, mut x) = (CudaScheduler::new().unwrap(), Array::from(vec![1; 10]));
                for (device, expected) in [(0, 1 << 5), (1, 1 << 10), (0, 1 << 15)] {
                    submit_step(&cuda, device, &mut x, 0);
                    assert_all(&x, expected);
                    assert!(cuda.status().iter().all(|it| it.fault.is_none()));
                }
            });
        }
    }
}

#[test]
fn an_array_survives_a_fault_of_the_device_that_wrote_it_if_another_has_read_it() {
    needs!(the stand-in);
    passes_with_no_panic(|| {
        let (cuda, mut x) = (CudaScheduler::new().unwrap(), Array::zeros(10));
        submit_step(&cuda, 0, &mut x, 7);
        let read = cuda.submit_cuda_on(1, x.read(), |stream, _| Ok(stream.finished()));
        cuda.block_on(join(&cuda, read)).unwrap();
        let fault = cuda.submit_cuda((), |stream, ()| trap(stream).map(|()| stream.finished()));
        assert!(cuda.block_on(fault).and_then(|finished| cuda.block_on(finished)).is_err());
        assert_all(&x, 7);
    });
}

#[test]
fn a_device_with_less_memory_than_the_budget_evicts_and_then_says_so() {
    needs!(the stand-in);
    passes_with(&["STAND_IN_MEMORY=1000"], || {
        let cuda = CudaScheduler::builder().memory_budget(1 << 20).build().unwrap();
        let mut arrays = [100, 100, 100, 100, 300].map(Array::zeros);
        for _ in 0..2 {
            arrays.iter_mut().for_each(|x| drop(submit_step(&cuda, 0, x, 1)));
        }
        arrays[..4].iter().for_each(|x| assert_all(x, 33));
        assert_fails(arrays[4].get_wait(), ErrorKind::Device, "has no room for 1200 bytes");
    });
}
