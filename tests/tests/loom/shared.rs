//! Writes that are shared: commutative ones, reductions and partitions.

use crate::tasks::{plain, run_elsewhere};
use crate::{Checked, model};
use epochal::{Async, Reduction, Scheduler};
use loom::future::block_on;

/// Merging is not commutative, so the result shows its order.
#[derive(PartialEq)]
struct Digits;

impl Reduction<Checked> for Digits {
    fn identity(&self) -> Checked {
        Checked::new()
    }

    fn merge(&self, into: &mut Checked, from: Checked) {
        into.add(9 * into.get() + from.get());
    }
}

fn read(value: &Async<Checked>) -> u32 {
    value.read().try_acquire().expect("no task is left").unwrap().get()
}

#[test]
fn tasks_that_hold_two_values_commutatively_run_alone_and_none_is_stranded() {
    model(2, || {
        let (schedulers, mut values) =
            ([plain(), plain()], [(); 2].map(|()| Async::new(Checked::new())));
        for s in &schedulers {
            s.submit(values.each_mut().map(|it| it.commute()), |both| both.map(|it| it.add(1)));
            values.reverse();
        }
        let other = run_elsewhere(&schedulers[1]);
        schedulers[0].run_all();
        other.join().unwrap();
        schedulers.iter().for_each(Scheduler::run_all);
        assert_eq!(values.each_ref().map(read), [2, 2]);
    });
}

#[test]
fn a_task_that_steps_aside_wakes_one_that_it_kept_waiting() {
    model(2, || {
        let (first, second, mut gate) = (plain(), plain(), Async::new(()));
        let [mut free, mut taken] = [(); 2].map(|()| Async::new(Checked::new()));
        let (key, both) = (gate.write(), (free.commute(), taken.commute()));
        first.submit_async(taken.commute(), async move |_| Ok(gate.read().await.map(drop)?));
        first.run_all();

        first.submit(both, |(free, _)| free.add(1));
        let single = second.submit(free.commute(), |free| free.add(1));
        let other = run_elsewhere(&first);
        second.run_all();
        other.join().unwrap();
        second.run_all();
        assert!(single.is_finished());

        key.skip();
        first.run_all();
        assert_eq!(read(&free), 2);
    });
}

#[test]
fn a_commutative_write_joins_a_write_that_is_ending_or_follows_it() {
    model(3, || {
        let (first, second, mut value) = (plain(), plain(), Async::new(Checked::new()));
        first.submit(value.commute(), |it| it.add(1));
        let other = run_elsewhere(&first);
        second.submit(value.commute(), |it| it.add(1));
        second.run_all();
        other.join().unwrap();
        [first, second].iter().for_each(Scheduler::run_all);
        assert_eq!(read(&value), 2);
    });
}

#[test]
fn accumulators_are_merged_once_and_in_order_if_that_was_asked_for() {
    for in_order in [false, true] {
        model(3, move || {
            let (schedulers, mut value) = ([plain(), plain()], Async::new(Checked::new()));
            for (s, digit) in schedulers.iter().zip([1, 2]) {
                let buffer =
                    if in_order { value.reduce_in_order(Digits) } else { value.reduce(Digits) };
                s.submit(buffer, move |sum| sum.add(digit));
            }
            let other = run_elsewhere(&schedulers[1]);
            schedulers[0].run_all();
            let merged = block_on(value.read().into_future()).unwrap().get();
            assert!(merged == 12 || !in_order && [3, 21].contains(&merged), "{merged}");
            other.join().unwrap();
        });
    }
}

#[test]
fn parts_find_the_whole_once_and_it_comes_after_both() {
    model(2, || {
        let schedulers = [plain(), plain()];
        let mut parts = Async::new([Checked::new(), Checked::new()]).partition(2, 1);
        for (index, s) in schedulers.iter().enumerate() {
            s.submit(parts.write(index), |part| part[0].add(1));
        }
        let other = run_elsewhere(&schedulers[1]);
        schedulers[0].run_all();
        let whole = block_on(parts.into_whole().read().into_future()).unwrap();
        assert_eq!(whole.each_ref().map(Checked::get), [1, 1]);
        other.join().unwrap();
    });
}

#[test]
fn a_delegated_value_comes_back_whether_its_child_or_its_parent_ends_first() {
    model(3, || {
        let (parents, children, mut value) = (plain(), plain(), Async::new(Checked::new()));
        let (route, (thread, is_started)) = (children.route(), std::sync::mpsc::channel());
        parents.submit(epochal::delegate(&mut value), move |value| {
            route.submit(value.write(), |it| it.add(1));
            thread.send((run_elsewhere(&children), children)).unwrap();
        });
        parents.submit(value.write(), |it| it.add(it.get()));
        parents.run_all();
        is_started.try_recv().unwrap().0.join().unwrap();
        parents.run_all();
        assert_eq!(read(&value), 2);
    });
}
