//! Lazy results, shared handles, and one algorithm for every destination.

use crate::support::{Drops, Log, gate};
use epochal::anywhere::Submit;
use epochal::backend::{AccessKind, Accesses, Destination};
use epochal::prelude::*;
use epochal::{
    BoxError, Delegate, Partition, Priority, Repeatable, Route, ScopedScheduler, Sum, View,
    WriteBuffer,
};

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

/// A destination with values of its own, as a cluster is. It notes their numbers before it makes each task.
struct Noting(Route, Log<(u8, AccessKind)>);
struct Numbered;
struct NumberedWrite(u8, WriteBuffer<u8>);

impl Destination for Numbered {
    type Value = u8;
}

// SAFETY: it describes one write, and takes that.
unsafe impl Accesses<Numbered> for NumberedWrite {
    type Buffers = WriteBuffer<u8>;

    fn describe<'a>(&'a self, f: &mut impl FnMut(&'a u8, AccessKind)) {
        f(&self.0, AccessKind::Write);
    }

    fn into_buffers(self, _: &mut Numbered) -> WriteBuffer<u8> {
        self.1
    }
}

impl Submit<'static, Numbered> for Noting {
    type Inner = Self;

    fn try_task<A, F>(&self, accesses: A, body: F)
    where
        A: Accesses<Numbered, Buffers: Repeatable + 'static>,
        F: FnMut(View<'_, A::Buffers>) -> Result<(), BoxError> + Send + 'static,
    {
        accesses.describe(&mut |number, kind| self.1.push((*number, kind)));
        self.0.try_submit(accesses.into_buffers(&mut Numbered), body);
    }

    fn nest<V: Delegate, F: FnOnce(&Self, View<'_, V::Buffers>)>(&self, mut values: V, body: F) {
        body(self, values.view());
    }

    fn labelled(&self, _: &'static str) -> impl Submit<'static, Numbered> {
        Self(self.0, self.1.clone())
    }

    fn at_priority(&self, _: Priority) -> impl Submit<'static, Numbered> {
        self.labelled("")
    }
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

    fn an_algorithm_can_be_generic_over_a_backends_own_values(s) {
        fn swap<'scope, D: Destination>(to: &impl Submit<'scope, D>, pair: [impl Accesses<D, Buffers = WriteBuffer<u8>> + 'scope; 2]) {
            to.labelled("swap").task(pair, |[a, b]| std::mem::swap(a, b));
        }
        let (noting, [mut a, mut b, mut c]) = (Noting(s.route(), Log::new()), [1, 2, 3].map(Async::new));
        swap(s, [a.write(), b.write()]);
        swap(&noting, [NumberedWrite(7, b.write()), NumberedWrite(8, c.write())]);
        assert_eq!(noting.1.take(), [(7, AccessKind::Write), (8, AccessKind::Write)]);
        assert_eq!([a, b, c].map(|it| *it.get_wait().unwrap()), [2, 3, 1]);
    }

    fn a_recording_refuses_a_nested_body_that_swaps_or_replaces_a_value(s) {
        let [mut a, mut b, mut c] = [1, 2, 3].map(Async::new);
        let swap = s.repeat(2, |g| g.nest((&mut a, &mut b), |_, (a, b)| std::mem::swap(a, b)));
        let replace = s.repeat(2, |g| g.nest(&mut c, |g, c| *c = g.compute(c.read(), |c| c + 1)));
        for run in [swap, replace] {
            assert!(s.block_on(run).unwrap_err().to_string().contains("swapped or replaced"));
        }
        assert!(c.get_wait().is_err());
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
