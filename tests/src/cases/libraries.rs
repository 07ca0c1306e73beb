//! Lazy results, shared handles, and one algorithm for every destination.

use crate::support::{Drops, gate};
use epochal::prelude::*;
use epochal::{Partition, Priority, ScopedScheduler, Sum};

/// Adds their sum to each of the numbers, through every method of the trait.
fn add_sum<'scope>(to: &impl Submit<'scope>, numbers: &mut Partition<Vec<u64>>) {
    let mut sum = to.labelled("zero").compute((), |()| 0);
    to.nest((&*numbers, &mut sum), |to, (numbers, sum)| {
        for part in 0..numbers.counts() {
            to.task((numbers.read(part), sum.reduce(Sum)), |(part, sum)| {
                *sum += part.iter().sum::<u64>()
            });
        }
    });
    to.at_priority(Priority::High).nest((&sum, numbers), |to, (sum, numbers)| {
        for part in 0..numbers.counts() {
            to.try_task((sum.read(), numbers.reduce(part, Sum)), |(sum, part)| {
                part.iter_mut().for_each(|it| *it += sum);
                Ok(())
            });
        }
    });
}

cases! { libraries_cases:
    fn one_algorithm_runs_on_a_scheduler_in_a_scope_and_in_a_recording(s) {
        let make = || Async::new(vec![1, 2, 3]).partition_unevenly(3, [1, 0, 2]);
        let (mut direct, mut scoped, mut recorded) = (make(), make(), make());
        (0..3).for_each(|_| add_sum(s, &mut direct));
        s.scope(|scope| (0..3).for_each(|_| add_sum(scope, &mut scoped))).unwrap();
        s.repeat(3, |g| add_sum(g, &mut recorded));
        for numbers in [direct, scoped, recorded] {
            assert_eq!(numbers.get_wait(..).unwrap(), [127, 128, 129]);
        }
    }

    fn a_lazy_result_comes_at_once_and_carries_its_failure(s) {
        let ((late, key), _current) = (gate(), ScopedScheduler::new(s));
        let text = String::from("moved");
        let length = epochal::compute(late.read(), move |()| text.into_bytes().len());
        let twice = s.compute((length.read(), length.read()), |(a, b)| a + b);
        assert!(!twice.read().is_ready());
        key.skip();
        assert_eq!(*twice.get_wait().unwrap(), 10);

        let line = line!() + 1;
        let failed = s.try_compute((), |()| Ok("x".parse::<u8>()?));
        let error = epochal::compute(failed.read(), |it| it + 1).get_wait().unwrap_err();
        assert_eq!((error.location().file(), error.location().line()), (file!(), line));
    }

    fn a_shared_value_is_read_after_its_writes_and_dropped_after_its_last_handle(s) {
        let (drops, (late, key), route) = (Drops::default(), gate(), s.route());
        let mut value = Async::new((0, drops.token()));
        s.submit((late.read(), value.write()), |(_, value)| value.0 = 5);
        let shared = value.into_shared();
        let read_later = |shared: epochal::Shared<(u8, _)>| s.submit((), move |()| route.compute(shared.read(), |it| it.0));
        let (readers, last) = ([(); 20].map(|()| read_later(shared.clone())), shared.clone());
        drop(shared);
        key.skip();
        assert!(readers.into_iter().all(|it| s.block_on(it).unwrap().take_wait().unwrap() == 5));
        s.run_all();
        assert_eq!((last.get_wait().unwrap().0, drops.count()), (5, 0));
        drop(last);
        assert_eq!(drops.count(), 1);
    }
}
