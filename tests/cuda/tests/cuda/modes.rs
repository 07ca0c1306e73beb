//! Parts, commutative writes and reductions of arrays, and arrays in nested tasks and repeated graphs.

use crate::rig::*;
use epochal::{ErrorKind, Graph, Reduction, Submit, delegate};
use epochal_contract::support::{gate, join, quiet_panic};
use epochal_cuda::prelude::*;
use epochal_cuda::{Place, SubmitHybrid};
use std::mem;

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
        assert!(x.get_wait().unwrap_err().to_string().contains("merge"));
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
        let seen = cuda.submit(x.read(), |_| ());
        let healed = cuda.submit(x.overwrite(), |x| x.fill(7));
        step(&cuda, &mut kept, 1);
        assert_all(&kept, 1);
        assert!(!healed.is_finished());
        drop(kept);
        assert_fails(cuda.block_on(seen), ErrorKind::Failed, "replaced a CudaArray");
        assert_eq!(x.get_wait().unwrap(), [7; 4]);
    }
}
