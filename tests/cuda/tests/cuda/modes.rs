//! Parts, commutative writes and reductions of arrays, and arrays in nested tasks and repeated graphs.

use crate::rig::*;
use epochal::anywhere::Submit;
use epochal::{ErrorKind, Graph, Reduction, delegate};
use epochal_contract::support::{gate, join, quiet_panic};
use epochal_cuda::prelude::*;
use epochal_cuda::{Place, SubmitHybrid};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// `x ← 32 x + salt`.
fn step<'scope>(to: &impl Submit<'scope>, x: &mut Array, salt: u32) {
    to.cuda_task(Place::Device(0), "step", x.write(), move |stream, x| {
        mix(stream, &x, x.as_ptr(), salt)
    });
}

#[derive(PartialEq)]
struct Least;

impl Reduction<u32> for Least {
    fn identity(&self) -> u32 {
        u32::MAX
    }

    fn merge(&self, into: &mut u32, from: u32) {
        *into = if from == 13 { quiet_panic("unlucky") } else { from.min(*into) };
    }
}

on_both! {
    fn only_the_parts_that_a_task_names_move_and_the_whole_need_not_fit() {
        let cuda = Cuda::builder().memory_budget(400).build().unwrap();
        let mut parts = Array::from(vec![1; 1000]).partition(100);
        join(&cuda, cuda.submit_cuda(parts.write(3), |stream, x| mix(stream, &x, x.as_ptr(), 0)));
        assert_eq!(parts.get_wait(2).unwrap(), [1; 100]);
        assert_eq!((cuda.status()[0].bytes_uploaded, cuda.status()[0].bytes_downloaded), (400, 0));
        assert_eq!(parts.get_wait(2..4).unwrap()[99..=100], [1, 32]);

        for part in (0..parts.counts()).filter(|&part| part != 3) {
            cuda.submit_cuda(parts.write(part), |stream, x| mix(stream, &x, x.as_ptr(), 0));
        }
        assert_fails(cuda.block_on(cuda.submit_cuda(parts.read(..2), |_, _| Ok(()))), ErrorKind::Device, "budget");
        assert_all(&parts.into_whole(), 32);
    }

    fn zeros_reach_a_part_without_a_copy_and_a_dropped_part_buffer_fails_the_array() {
        let (cuda, mut parts) = (Cuda::new().unwrap(), Array::zeros(10).partition([4, 6]));
        join(&cuda, cuda.submit_cuda(parts.write(..), |stream, x| mix(stream, &x, x.as_ptr(), 5)));
        assert_eq!((parts.start(1), parts.size(1), cuda.status()[0].bytes_uploaded), (4, 6, 0));
        drop(parts.write(1));
        assert_eq!(parts.get_wait(0).unwrap(), [5; 4]);
        let mut whole = parts.into_whole();
        assert_fails(whole.get_wait(), ErrorKind::Abandoned, "never committed");
        cuda.submit_cuda(whole.overwrite(), |stream, mut x| Ok(stream.memset_zeros(&mut x)?));
        assert_all(&whole, 0);
    }

    fn a_late_commutative_write_or_term_holds_up_no_other() {
        let (cuda, ones, (late, key)) = (Cuda::new().unwrap(), Array::from(vec![1; 8]), gate());
        let (mut x, mut y) = (Array::zeros(8), Array::zeros(8));
        let [_, early] = [Some(late.read()), None].map(|waits| {
            cuda.submit_cuda((waits, ones.read(), x.commute(), y.reduce(Merge::Add)), |stream, (_, ones, x, y)| {
                [x, y].iter().try_for_each(|out| launch(&ADD, stream, out, ones.as_ptr(), 0))
            })
        });
        join(&cuda, early);
        key.skip();
        [x, y].iter().for_each(|it| assert_all(it, 2));
    }

    fn accumulators_start_from_the_identity_and_a_panic_in_a_merge_fails_the_array() {
        let (cuda, mut x) = (Cuda::new().unwrap(), Array::from(vec![50, 5]));
        for term in [20, 30] {
            cuda.submit(x.reduce_in_order(Least), move |least| least[1] = least[1].min(term));
        }
        join(&cuda, cuda.submit_cuda(x.reduce(Least), |_, _| Ok(())));
        assert_eq!(x.get_wait().unwrap(), [50, 5]);
        cuda.submit(x.reduce(Least), |least| least[0] = 13);
        assert_fails(x.get_wait(), ErrorKind::Panicked, "in the merge of its reduction");
        cuda.submit(x.overwrite(), |x| x.fill(1));
        assert_all(&x, 1);
    }

    fn a_long_reduction_keeps_few_accumulators() {
        let (cuda, ones, mut sums) = (Cuda::new().unwrap(), Array::from(vec![1; 100]), [(); 2].map(|()| Array::zeros(100)));
        cuda.repeat(300, |g| {
            let buffers = (ones.read(), [sums[0].reduce(Merge::Add), sums[1].reduce_in_order(Merge::Add)]);
            g.cuda_task(Place::Device(0), "add", buffers, |stream, (ones, sums)| {
                sums.iter().try_for_each(|sum| launch(&ADD, stream, sum, ones.as_ptr(), 0))
            });
        });
        sums.iter().for_each(|sum| assert_all(sum, 300));
        assert!(cuda.status()[0].memory_peak < 40 * 400, "{:?}", cuda.status());
    }

    fn a_repeated_array_stays_on_its_device_and_a_graph_can_be_kept() {
        let (cuda, mut x) = (Cuda::new().unwrap(), Array::from(vec![1; 10]));
        let mut graph = Graph::record(|g| step(g, &mut x, 1)).unwrap();
        graph.repeat(&cuda, 3, x.write());
        step(&cuda, &mut x, 2);
        graph.repeat(&cuda, 2, x.write());
        assert_all(&x, [1, 1, 1, 2, 1, 1].into_iter().fold(1, |x, salt| mixed(x, x, salt)));
        assert_eq!((cuda.status()[0].bytes_uploaded, cuda.status()[0].bytes_downloaded), (40, 40));

        let run = cuda.repeat(5, |g| g.cuda_task(Place::AnyDevice, "fails", (epochal::Round, x.write()), |_, (round, _)| {
            if round == 2 { quiet_panic("round 2") } else { Ok(()) }
        }));
        assert_eq!(cuda.block_on(run).unwrap_err().round(), Some(2));
        cuda.submit(x.overwrite(), |x| x.fill(0));
        step(&cuda, &mut x, 3);
        assert_all(&x, 3);
    }

    fn an_array_can_be_delegated_again_and_again_without_moving() {
        fn descend(s: &epochal::Route, x: &mut Array, depth: u32) {
            step(s, x, depth);
            (depth > 0).then(|| s.nest(x, move |s, x| descend(s, x, depth - 1)));
        }
        let (cuda, mut x) = (Cuda::new().unwrap(), Array::zeros(4));
        descend(&cuda.route(), &mut x, 2000);
        assert_all(&x, (0..=2000).rev().fold(0, |x, salt| mixed(x, x, salt)));
        assert_eq!(cuda.status()[0].bytes_downloaded, 16);
    }

    fn a_delegated_array_that_is_replaced_fails_and_waits_for_the_one_that_was_kept() {
        let (cuda, mut x) = (Cuda::new().unwrap(), Array::zeros(4));
        let mut kept = join(&cuda, cuda.submit(delegate(&mut x), |x| mem::replace(x, Array::zeros(9))));
        assert_fails(x.get_wait(), ErrorKind::Refused, "replaced a CudaArray");
        let healed = cuda.submit(x.overwrite(), |x| x.fill(7));
        step(&cuda, &mut kept, 1);
        assert_all(&kept, 1);
        assert!(!healed.is_finished());
        drop(kept);
        assert_eq!(x.get_wait().unwrap(), [7; 4]);
    }

    fn a_graph_on_an_array_that_was_taken_from_its_parent_keeps_later_writes_waiting() {
        let (cuda, mut x, (late, key)) = (Cuda::new().unwrap(), Array::zeros(4), gate());
        let mut kept = join(&cuda, cuda.submit(delegate(&mut x), |x| mem::replace(x, Array::zeros(9))));
        let run = cuda.repeat(2, |g| g.submit((late.read(), kept.write()), |(_, kept)| kept.fill(1)));
        drop(kept);
        let healed = cuda.submit(x.overwrite(), |x| x.fill(7));
        cuda.run_all();
        assert!(!healed.is_finished());
        key.skip();
        join(&cuda, run);
        assert_all(&x, 7);
    }

    fn a_graph_that_a_parent_recorded_and_kept_does_not_hold_its_array() {
        let (cuda, mut x) = (Cuda::new().unwrap(), Array::zeros(4));
        let s = cuda.route();
        let _kept = join(&cuda, cuda.submit(delegate(&mut x), move |x| {
            let mut graph = Graph::record(|g| step(g, x, 1)).unwrap();
            graph.repeat(&s, 1, x.write());
            graph
        }));
        step(&cuda, &mut x, 2);
        assert_all(&x, 34);
    }
}

/// Two are equal if they are near, which is not transitive.
struct Near(i32);

impl PartialEq for Near {
    fn eq(&self, other: &Self) -> bool {
        self.0.abs_diff(other.0) <= 1
    }
}

impl Reduction<u32> for Near {
    fn identity(&self) -> u32 {
        0
    }

    fn merge(&self, into: &mut u32, from: u32) {
        *into += from;
    }
}

#[test]
fn an_accumulator_is_not_merged_while_a_task_has_it_whatever_its_operation_equals() {
    let (pool, mut x) = (PoolScheduler::new(2).unwrap(), Array::zeros(1));
    let (first, (has_it, tell), (others_ended, key)) = (x.reduce(Near(0)), gate(), gate());
    pool.submit(x.reduce(Near(1)), move |term| {
        term[0] += 1000;
        tell.skip();
        others_ended.get_wait().unwrap();
        term[0] -= 999;
    });
    has_it.get_wait().unwrap();
    for near in [-1, 1].repeat(10) {
        join(&pool, pool.submit(x.reduce(Near(near)), |term| term[0] += 1));
    }
    pool.submit(first, |term| term[0] += 1);
    key.skip();
    assert_all(&x, 22);
}

#[test]
fn a_task_that_waits_for_the_hosts_budget_holds_no_stream() {
    let host = PoolScheduler::builder().participants(2).memory_budget(1000);
    let cuda = CudaScheduler::builder().host(host).streams_per_device(1).build().unwrap();
    let (alive, most, mut x) = (Arc::new(()), Arc::new(AtomicUsize::new(0)), Array::zeros(1));
    for _ in 0..10 {
        let (mut sized, alive, most) = (Async::sized(1000), Arc::downgrade(&alive), most.clone());
        cuda.submit_cuda(sized.overwrite(), move |_, sized| {
            *sized = alive.upgrade();
            Ok(most.fetch_max(alive.strong_count() - 1, SeqCst))
        });
        cuda.submit_cuda((sized.read(), x.write()), |_, _| Ok(()));
    }
    x.get_wait().unwrap();
    // A value can be dropped just after its reader has let the next one go on.
    assert!(most.load(SeqCst) <= 2, "{most:?} were alive");
}
