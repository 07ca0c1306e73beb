//! Arrays: what is copied when, and who waits for whom.

use crate::rig::*;
use epochal::ErrorKind;
use epochal_contract::support::{Count, gate, join, panic_text, quiet_panic};
use epochal_cuda::prelude::*;
use epochal_cuda::{CudaTask, DeviceStatus};

fn traffic(status: Vec<DeviceStatus>) -> (u64, u64) {
    (status[0].bytes_uploaded, status[0].bytes_downloaded)
}

on_both! {
    fn a_chain_of_kernels_is_enqueued_while_its_first_is_running() {
        let cuda = Cuda::new().unwrap();
        let (hold, mut x) = (Hold::new(&cuda), Array::from(vec![1; 100]));
        let block = hold.blocker();
        cuda.submit_cuda(x.write(), move |stream, _| block(stream));
        let steps = Vec::from_iter((0..50).map(|salt| submit_step(&cuda, 0, &mut x, salt)));
        steps.into_iter().for_each(|step| join(&cuda, step));
        drop(hold);
        assert_all(&x, (0..50).fold(1, |x, salt| mixed(x, x, salt)));
    }

    fn a_chain_keeps_to_one_stream_and_independent_tasks_spread() {
        let cuda = Cuda::new().unwrap();
        let stream_of = |x: &mut Array| {
            join(&cuda, cuda.submit_cuda(x.write(), |stream, _| Ok(stream.cu_stream().addr())))
        };
        let (mut x, mut y) = (Array::zeros(1), Array::zeros(1));
        let (first, other) = (stream_of(&mut x), stream_of(&mut y));
        assert_ne!(first, other);
        assert_eq!([(); 3].map(|()| stream_of(&mut x)), [first; 3]);
    }

    fn a_copy_is_made_once_and_only_when_it_is_needed() {
        let cuda = Cuda::new().unwrap();
        let (x, mut y) = (Array::from(vec![2; 100]), Array::zeros(100));
        submit_mix(&cuda, 0, (&mut y, &x), 0);
        join(&cuda, submit_mix(&cuda, 0, (&mut y, &x), 0));
        assert_all(&x, 2);
        assert_eq!(traffic(cuda.status()), (400, 0), "zeros are not copied, nor a read back");
        assert_all(&y, 64);
        assert_all(&y, 64);
        join(&cuda, cuda.submit_cuda(y.read(), |_, _| Ok(())));
        assert_eq!(traffic(cuda.status()), (400, 400));

        cuda.submit(y.write(), |y| y.fill(5));
        submit_step(&cuda, 0, &mut y, 1);
        assert_all(&y, 161);
        assert_eq!(traffic(cuda.status()), (800, 800));
    }

    fn an_overwrite_copies_nothing_in() {
        let (cuda, mut x) = (Cuda::new().unwrap(), Array::from(vec![7; 100]));
        cuda.submit_cuda(x.overwrite(), |stream, mut x| Ok(stream.memset_zeros(&mut x)?));
        assert_all(&x, 0);
        submit_step(&cuda, 0, &mut x, 1);
        cuda.submit(x.overwrite(), |x| x.fill(9));
        assert_all(&x, 9);
        assert_eq!(traffic(cuda.status()), (0, 400));
    }

    fn arrays_of_any_size_arrive_whole() {
        let cuda = Cuda::new().unwrap();
        // The last is more than all the pinned memory that may be under way.
        for len in [0, 1, (1 << 20) - 1, 1 << 20, (1 << 20) + 1, 11 << 20] {
            let mut x = Array::from(Vec::from_iter(0..len));
            cuda.submit_cuda(x.write(), |stream, x| {
                if x.is_empty() { Ok(()) } else { mix(stream, &x, x.as_ptr(), 3) }
            });
            assert!(x.get_wait().unwrap().iter().copied().eq((0..len).map(|i| mixed(i, i, 3))));
        }
    }

    fn copies_go_on_while_a_kernel_runs() {
        let cuda = Cuda::new().unwrap();
        let (hold, mut busy) = (Hold::new(&cuda), Array::zeros(1));
        let block = hold.blocker();
        join(&cuda, cuda.submit_cuda(busy.write(), move |stream, _| block(stream)));
        let mut x = Array::from(vec![1; 1000]);
        submit_step(&cuda, 0, &mut x, 0);
        assert_all(&x, 32);
    }

    fn a_task_declares_arrays_beside_ordinary_values() {
        let cuda = Cuda::new().unwrap();
        let (mut salt, mut seen, mut sum) = (Async::new(0), Async::new(0), Array::zeros(10));
        let parts = [1, 2, 3].map(|item| Array::from(vec![item; 10]));
        cuda.submit(salt.write(), |salt| *salt = 100);
        let reads = Vec::from_iter(parts.iter().chain(&parts[..1]).map(Array::read));
        cuda.submit_cuda((salt.read(), [seen.write()], (reads, sum.write())), |stream, views| {
            let (salt, [seen], (parts, sum)) = views;
            *seen = parts.len();
            parts.iter().try_for_each(|part| mix(stream, &sum, part.as_ptr(), *salt))
        });
        assert_all(&sum, [1, 2, 3, 1].into_iter().fold(0, |sum, part| mixed(sum, part, 100)));
        assert_eq!(*seen.get_wait().unwrap(), 4);
    }

    fn a_task_declares_every_kind_of_ordinary_access_beside_an_array() {
        let cuda = Cuda::new().unwrap();
        let (mut count, mut sum, mut x) = (Async::new(0), Async::new(0), Array::zeros(10));
        let mut parts = Async::new([0; 4]).partition(4, 1);
        for index in 0..4 {
            let array = (index % 2 == 0).then(|| x.write());
            let accesses = (count.commute(), sum.reduce(epochal::Sum), parts.write(index), array);
            cuda.submit_cuda(accesses, move |_, (count, sum, part, array)| {
                (*count, *sum, part[0]) = (*count + 1, *sum + index, usize::from(array.is_some()));
                Ok(())
            });
        }
        assert_eq!((*count.get_wait().unwrap(), *sum.get_wait().unwrap()), (4, 6));
        assert_eq!(join(&cuda, cuda.submit(parts.read(..), |all| all.to_vec())), [1, 0, 1, 0]);
    }

    fn a_read_and_a_write_of_one_array_are_refused() {
        let (cuda, mut x) = (Cuda::new().unwrap(), Array::zeros(1));
        let text = panic_text(|| cuda.submit_cuda((x.read(), x.write()), |_, _| Ok(())));
        assert!(text.contains("twice"), "{text}");
    }

    fn an_error_or_a_panic_fails_what_is_written_until_an_overwrite() {
        let (cuda, mut x, mut y) = (Cuda::new().unwrap(), Array::zeros(9), Array::zeros(9));
        cuda.submit_cuda(x.write(), |_, _| Err::<(), _>("no good".into()));
        submit_mix(&cuda, 0, (&mut y, &x), 0);
        assert_fails(y.get_wait(), ErrorKind::Failed, "no good");
        cuda.submit_cuda(x.overwrite(), |_, _| -> Result<(), _> { quiet_panic("worse") });
        assert_fails(x.get_wait(), ErrorKind::Panicked, "worse");
        cuda.submit_cuda(x.overwrite(), |stream, mut x| Ok(stream.memset_zeros(&mut x)?));
        x.write().skip();
        assert_all(&x, 0);
    }

    fn a_task_that_never_runs_fails_what_it_was_to_write() {
        let (cuda, mut x, mut y) = (Cuda::new().unwrap(), Array::zeros(1), Array::zeros(1));
        drop(CudaTask::declared(x.write(), |_, _| Ok(())));
        assert_fails(x.get_wait(), ErrorKind::Cancelled, "");
        let (gate, key) = gate();
        cuda.submit_cuda((gate.read(), y.write()), |_, _| Ok(())).cancel();
        key.skip();
        assert_fails(y.get_wait(), ErrorKind::Cancelled, "");
    }

    fn an_array_outlives_its_scheduler_and_serves_others() {
        let mut x = Array::from(vec![1; 10]);
        for salt in [1, 2] {
            let cuda = Cuda::new().unwrap();
            join(&cuda, submit_step(&cuda, 0, &mut x, salt));
        }
        let pool = PoolScheduler::new(1).unwrap();
        assert_eq!(join(&pool, pool.submit(x.read(), |x| x[9])), 33 * 32 + 2);
    }

    fn cudarcs_own_memory_works_with_views() {
        let (cuda, mut x) = (Cuda::new().unwrap(), Array::zeros(3));
        let seen = cuda.submit_cuda(x.write(), |stream, mut x| {
            stream.memcpy_dtod(&stream.clone_htod(&[1, 2, 3])?, &mut x)?;
            Ok(stream.clone_dtoh(&x)?)
        });
        assert_eq!(join(&cuda, seen), [1, 2, 3]);
        assert_eq!(x.get_wait().unwrap(), [1, 2, 3]);
    }

    fn a_copy_into_a_longer_slice_stays_within_the_view() {
        let (cuda, x) = (Cuda::new().unwrap(), Array::from(vec![7; 2]));
        let seen = cuda.submit_cuda(x.read(), |stream, x| {
            let mut host = vec![0; 4];
            Ok(stream.memcpy_dtoh(&x, &mut host).map(|()| host)?)
        });
        assert_eq!(join(&cuda, seen), [7, 7, 0, 0]);
    }

    fn loops_that_never_wait_for_the_device_can_be_timed_out() {
        async fn times_out(step: impl AsyncFn()) {
            let for_ever = async { loop { step().await } };
            let outcome: Result<(), _> = epochal::timeout(std::time::Duration::from_millis(1), for_ever).await;
            assert_fails(outcome, ErrorKind::TimedOut, "");
        }
        let cuda = Cuda::new().unwrap();
        join(&cuda, cuda.spawn_cuda(times_out(async || epochal_cuda::set_device(0).await.unwrap())));
        join(&cuda, cuda.spawn(times_out(async || assert!(epochal_cuda::stream().await.is_err()))));
    }

    fn a_view_refuses_another_stream() {
        let (cuda, mut x) = (Cuda::new().unwrap(), Array::zeros(3));
        let task = cuda.submit_cuda(x.write(), |stream, mut x| {
            Ok(stream.context().new_stream()?.memset_zeros(&mut x)?)
        });
        assert_fails(cuda.block_on(task), ErrorKind::Panicked, "not its task's own");
    }
}

epochal_contract::tests! {
    fn a_host_task_waits_for_real_completion_and_keeps_no_worker() {
        let host = PoolScheduler::builder().participants(1);
        let cuda = CudaScheduler::builder().host(host).build().unwrap();
        let (hold, mut x, ran) = (Hold::new(&cuda), Array::from(vec![1; 10]), Count::default());
        let (block, count) = (hold.blocker(), ran.clone());
        cuda.submit_cuda(x.write(), move |stream, x| {
            block(stream)?;
            mix(stream, &x, x.as_ptr(), 0)
        });
        let reader = cuda.submit(x.read(), move |x| (count.bump(), x[0]).1);
        cuda.run_all();
        assert_eq!(join(&cuda, cuda.submit((), |()| 5)), 5);
        assert_eq!(ran.get(), 0);
        drop(hold);
        assert_eq!(join(&cuda, reader), 32);
    }

    fn a_reader_that_is_cancelled_while_it_fetches_holds_nobody_up() {
        let cuda = CudaScheduler::new().unwrap();
        let (hold, mut x) = (Hold::new(&cuda), Array::from(vec![1; 3 << 20]));
        let block = hold.blocker();
        join(&cuda, cuda.submit_cuda(x.write(), move |stream, _| block(stream)));
        let readers = Vec::from_iter((0..10).map(|_| cuda.submit(x.read(), |_| ())));
        cuda.run_all();
        drop(hold);
        readers.iter().for_each(|reader| reader.cancel());
        submit_step(&cuda, 0, &mut x, 0);
        assert_all(&x, 32);
    }
}
