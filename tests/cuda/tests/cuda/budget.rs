//! Device memory: the budget, eviction, and when memory is used again.

use crate::rig::*;
use epochal::ErrorKind;
use epochal_contract::support::{join, quiet_panic, until};
use epochal_cuda::prelude::*;

const LEN: usize = 1000;
const BYTES: usize = 4 * LEN;

on_both! {
    fn with_room_for_three_tasks_that_need_two_finish_and_one_that_needs_four_fails() {
        let cuda = Cuda::builder().memory_budget(3 * BYTES).build().unwrap();
        let mut expected = [0, 1, 2, 3, 4, 5, 6, 7];
        let mut arrays = expected.map(|item| Array::from(vec![item; LEN]));
        for salt in 0..200 {
            let out = salt as usize * 3 % 8;
            let input = (out + 1 + salt as usize % 7) % 8;
            let [x, y] = arrays.get_disjoint_mut([out, input]).unwrap();
            submit_mix(&cuda, 0, (x, y), salt);
            expected[out] = mixed(expected[out], expected[input], salt);
        }
        let four = Vec::from_iter(arrays[..4].iter().map(Array::read));
        let text = "take 16000 bytes, but the memory budget of CUDA device 0 is 12000 bytes";
        assert_fails(cuda.block_on(cuda.submit_cuda(four, |_, _| Ok(()))), ErrorKind::Device, text);
        arrays.iter().zip(expected).for_each(|(array, item)| assert_all(array, item));
        let status = cuda.status().remove(0);
        assert!(status.memory_peak == 3 * BYTES && status.evictions > 0, "{status:?}");
    }

    fn a_task_that_can_never_fit_does_not_wait_for_room() {
        let cuda = Cuda::builder().memory_budget(BYTES).build().unwrap();
        let (hold, mut busy, mut large) = (Hold::new(&cuda), Array::zeros(LEN), Array::zeros(LEN + 1));
        let block = hold.blocker();
        join(&cuda, cuda.submit_cuda(busy.write(), move |stream, _| block(stream)));
        submit_step(&cuda, 0, &mut large, 0);
        assert_fails(large.get_wait(), ErrorKind::Device, "take 4004 bytes");
        join(&cuda, cuda.submit_cuda([(); 5].map(|()| busy.read()), |_, _| Ok(())));
    }

    fn the_copy_that_has_gone_unused_for_longest_is_evicted() {
        let cuda = Cuda::builder().memory_budget(2 * BYTES).build().unwrap();
        let [a, b, c] = [1, 2, 3].map(|item| Array::from(vec![item; LEN]));
        for array in [&a, &b, &a, &c, &a] {
            join(&cuda, cuda.submit_cuda(array.read(), |_, _| Ok(())));
        }
        let status = cuda.status().remove(0);
        let counts = (status.evictions, status.bytes_uploaded, status.bytes_downloaded);
        assert_eq!(counts, (1, 3 * BYTES as u64, 0));
    }

    fn memory_is_freed_when_its_array_is_dropped() {
        let (cuda, mut x) = (Cuda::new().unwrap(), Array::zeros(LEN));
        join(&cuda, submit_step(&cuda, 0, &mut x, 0));
        assert_eq!(cuda.status()[0].memory_used, BYTES);
        drop(x);
        until(|| cuda.status()[0].memory_used == 0);
    }

    fn memory_stays_while_a_kernel_may_use_it_though_its_tasks_were_stopped() {
        let cuda = Cuda::new().unwrap();
        let (hold, mut x, token) = (Hold::new(&cuda), Array::zeros(LEN), epochal::StopToken::new());
        until(|| cuda.status()[0].memory_used == 0);
        let (block, own) = (hold.blocker(), token.clone());
        let task = cuda.under(&token).submit_cuda(x.write(), move |stream, x| {
            block(stream)?;
            mix(stream, &x, x.as_ptr(), 0).map(|()| own.stop())
        });
        let next = cuda.under(&token).submit_cuda(x.write(), |_, _| Ok(()));
        drop(x);
        drop(cuda.block_on(task));
        assert_eq!(cuda.block_on(next).unwrap_err().kind(), ErrorKind::Cancelled);
        assert_eq!(cuda.status()[0].memory_used, BYTES);
        drop(hold);
        until(|| cuda.status()[0].memory_used == 0);
    }

    fn memory_stays_while_the_kernel_of_a_task_that_panicked_may_use_it() {
        let cuda = Cuda::new().unwrap();
        let (hold, mut x) = (Hold::new(&cuda), Array::zeros(LEN));
        until(|| cuda.status()[0].memory_used == 0);
        let block = hold.blocker();
        let task = cuda.submit_cuda(x.write(), move |stream, x| -> Result<(), _> {
            block(stream)?;
            mix(stream, &x, x.as_ptr(), 0)?;
            quiet_panic("after the launch")
        });
        drop(x);
        assert_fails(cuda.block_on(task), ErrorKind::Panicked, "after the launch");
        assert_eq!(cuda.status()[0].memory_used, BYTES);
        drop(hold);
        until(|| cuda.status()[0].memory_used == 0);
    }
}

epochal_contract::tests! {
    fn reuse_waits_for_slow_readers_on_two_streams() {
        let cuda = CudaScheduler::builder().memory_budget(BYTES + 8).build().unwrap();
        let (holds, x) = ([Hold::new(&cuda), Hold::new(&cuda)], Array::from(vec![7; LEN]));
        let mut outputs = [Array::zeros(1), Array::zeros(1)];
        let streams = [0, 1].map(|i| {
            let block = holds[i].blocker();
            let reader = cuda.submit_cuda((x.read(), outputs[i].write()), move |stream, (x, out)| {
                block(stream)?;
                mix(stream, &out, x.as_ptr(), 0).map(|()| stream.cu_stream().addr())
            });
            join(&cuda, reader)
        });
        assert_ne!(streams[0], streams[1]);
        drop(x);

        let mut next = Array::from(vec![9; LEN]);
        let writer = submit_step(&cuda, 0, &mut next, 0);
        for (hold, output) in holds.into_iter().zip(&outputs) {
            cuda.run_all();
            assert!(!writer.is_finished());
            drop(hold);
            assert_all(output, 7);
        }
        assert_all(&next, 9 * 32);
    }

    fn a_task_that_is_cancelled_while_it_waits_for_room_holds_nobody_up() {
        let cuda = CudaScheduler::builder().memory_budget(BYTES).build().unwrap();
        let (hold, mut arrays) = (Hold::new(&cuda), [(); 3].map(|()| Array::zeros(LEN)));
        let block = hold.blocker();
        join(&cuda, cuda.submit_cuda(arrays[0].write(), move |stream, _| block(stream)));
        let first = submit_step(&cuda, 0, &mut arrays[1], 1);
        cuda.run_all();
        submit_step(&cuda, 0, &mut arrays[2], 2);
        cuda.run_all();
        first.cancel();
        assert_fails(cuda.block_on(first), ErrorKind::Cancelled, "");
        drop(hold);
        assert_all(&arrays[2], 2);
    }
}
