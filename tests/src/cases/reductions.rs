//! Reductions.

use crate::support::{Drops, Token, gate, join, quiet_panic};
use epochal::prelude::*;
use epochal::{ErrorKind, Reduction, Sum, channel};

/// Counts its accumulators' drops. Merging a negative one panics.
#[derive(Clone)]
struct Counted(Drops);

impl PartialEq for Counted {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Reduction<(i32, Token)> for Counted {
    fn identity(&self) -> (i32, Token) {
        (0, self.0.token())
    }

    fn merge(&self, into: &mut (i32, Token), from: (i32, Token)) {
        into.0 += if from.0 < 0 { quiet_panic("cannot merge") } else { from.0 };
    }
}

#[derive(PartialEq)]
struct Modulo(u32);

impl Reduction<u32> for Modulo {
    fn identity(&self) -> u32 {
        0
    }

    fn merge(&self, into: &mut u32, from: u32) {
        *into = (*into + from) % self.0;
    }
}

cases! { reductions_cases:
    fn they_run_at_once_and_are_merged_before_the_next_access(s) {
        for in_order in [false, true] {
            let mut total = Async::new(100);
            let mut term = || if in_order { total.reduce_in_order(Sum) } else { total.reduce(Sum) };
            let ((ping, pinged), (pong, ponged)) = (channel::bounded(1), channel::bounded(1));
            // Neither ends before the other has started.
            for (number, to, mut from) in [(1, ping, ponged), (2, pong, pinged)] {
                s.submit_async(term(), async move |sum| {
                    *sum += number;
                    let _ = to.send(()).await;
                    Ok(from.recv().await)
                });
            }
            s.submit(total.write(), |total| *total *= 2);
            s.submit(total.reduce(Sum), |sum| *sum += 4);
            assert_eq!(*total.get_wait().unwrap(), 210);
        }
    }

    fn a_fixed_order_gives_the_bits_of_the_serial_sum(s) {
        let terms = (0..1000).map(|i| f64::from(i - 500).powi(5) * 1.1_f64.powi(i % 97));
        assert_ne!(terms.clone().sum::<f64>(), terms.clone().rev().sum::<f64>());
        let (mut total, (late, key), now) = (Async::<f64>::empty(), gate(), Async::new(()));
        for (index, term) in terms.clone().enumerate() {
            let after = if index == 700 { late.read() } else { now.read() };
            s.submit((after, total.reduce_in_order(Sum)), move |(_, sum)| *sum += term);
        }
        s.run_all();
        key.skip();
        assert_eq!(total.get_wait().unwrap().to_bits(), terms.sum::<f64>().to_bits());
    }

    fn accumulators_are_reused_and_each_is_dropped(s) {
        let (drops, (late, key)) = (Drops::default(), gate());
        let (mut total, counted) = (Async::empty(), Counted(drops.clone()));
        s.submit((late.read(), total.reduce(counted.clone())), |(_, sum)| sum.0 += 1);
        for _ in 0..50 {
            join(s, s.submit(total.reduce(counted.clone()), |sum| sum.0 += 1));
        }
        key.skip();
        assert_eq!(total.take_wait().unwrap().0, 51);
        assert_eq!(drops.count(), 1);
    }

    fn a_fixed_order_does_not_join_a_reduction_without_one(s) {
        let (mut total, (late, key)) = (Async::new(0), gate());
        s.submit((late.read(), total.reduce(Sum)), |(_, sum)| *sum += 1);
        let ordered = s.submit(total.reduce_in_order(Sum), |sum| *sum += 2);
        s.run_all();
        assert!(!ordered.is_finished());
        key.skip();
        assert_eq!(*total.get_wait().unwrap(), 3);
    }

    fn unequal_operations_take_turns(s) {
        let (mut total, (late, key)) = (Async::new(0), gate());
        s.submit((late.read(), total.reduce(Modulo(10))), |(_, sum)| *sum += 17);
        let second = s.submit(total.reduce(Modulo(100)), |sum| *sum += 17);
        s.run_all();
        assert!(!second.is_finished());
        key.skip();
        assert_eq!(*total.get_wait().unwrap(), 24);
    }

    fn the_value_gets_the_failure_that_a_serial_run_meets_first(s) {
        let (mut total, (late, key)) = (Async::new(0), gate());
        s.submit((late.read(), total.reduce(Sum)), |_| quiet_panic("first"));
        assert!(s.block_on(s.submit(total.reduce(Sum), |_| quiet_panic("second"))).is_err());
        let skipped = s.submit(total.reduce(Sum), |_| ());
        assert_eq!(s.block_on(skipped).unwrap_err().cause().to_string(), "second");
        key.skip();
        assert_eq!(total.get_wait().unwrap_err().cause().to_string(), "first");
    }

    fn a_panic_in_a_merge_or_a_dropped_buffer_fails_the_value_and_leaks_nothing(s) {
        for in_order in [false, true] {
            let (drops, made) = (Drops::default(), 1 + 3);
            let (mut total, counted) = (Async::new((0, drops.token())), Counted(drops.clone()));
            let buffers = [1, -9, 1].map(|term| match in_order {
                true => (term, total.reduce_in_order(counted.clone())),
                false => (term, total.reduce(counted.clone())),
            });
            for (term, buffer) in buffers.into_iter().rev() {
                join(s, s.submit(buffer, move |sum| sum.0 += term));
            }
            assert_eq!(total.get_wait().err().unwrap().cause().to_string(), "cannot merge");
            drop(total);
            assert_eq!(drops.count(), if in_order { made } else { 2 });
        }
        let mut total = Async::new(0);
        drop(total.reduce(Sum));
        assert_eq!(total.get_wait().unwrap_err().kind(), ErrorKind::Abandoned);
    }
}
