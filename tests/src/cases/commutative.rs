//! Commutative writes.

use crate::support::{Log, gate, join, panic_text, quiet_panic};
use epochal::prelude::*;
use epochal::{ErrorKind, JoinHandle, WriteBuffer, channel, yield_now};

/// Adds `term` once `after` can be read.
fn add(
    s: &impl Scheduler,
    after: &Async<()>,
    to: &mut Async<Vec<u32>>,
    term: u32,
) -> JoinHandle<()> {
    s.submit((after.read(), to.commute()), move |(_, list)| list.push(term))
}

/// Starts a task that has the value, and keeps it until the returned write is skipped.
fn occupy(s: &impl Scheduler, value: &mut Async<Vec<u32>>) -> (JoinHandle<()>, WriteBuffer<()>) {
    let ((gate, key), (started, mut start)) = (gate(), channel::bounded::<()>(1));
    let holder = s.submit_async(value.commute(), async move |_| {
        drop(started);
        Ok(gate.read().await.map(drop)?)
    });
    assert!(s.block_on(start.recv()).is_none());
    (holder, key)
}

cases! { commutative_cases:
    fn they_run_as_they_become_ready_between_the_accesses_around_them(s) {
        let (mut list, (late, key), now) = (Async::new(Vec::new()), gate(), Async::new(()));
        s.submit(list.write(), |list| list.push(0));
        add(s, &late, &mut list, 1);
        let second = add(s, &now, &mut list, 2);
        let seen = s.submit(list.read(), |list| list.clone());
        let after_the_read = add(s, &now, &mut list, 3);

        join(s, second);
        s.run_all();
        assert!(!seen.is_finished() && !after_the_read.is_finished());
        key.skip();
        assert_eq!(join(s, seen), [0, 2, 1]);
        assert_eq!(*list.get_wait().unwrap(), [0, 2, 1, 3]);
    }

    fn tasks_that_hold_several_in_any_order_run_alone_and_all_end(s) {
        let mut counts = [(); 5].map(|()| Async::new(0));
        for task in 0..500 {
            let buffers = [task % 5, (task + 1 + task / 5 % 4) % 5].map(|it| counts[it].commute());
            s.submit_async(buffers, async |[a, b]| {
                let old = (*a, *b);
                yield_now().await;
                (*a, *b) = (old.0 + 1, old.1 + 1);
                Ok(())
            });
        }
        assert_eq!(counts.map(|count| *count.get_wait().unwrap()), [200; 5]);
    }

    fn a_task_that_waits_for_one_value_keeps_no_other(s) {
        let (mut values, now) = ([(); 3].map(|()| Async::new(Vec::new())), Async::new(()));
        let (_, key) = occupy(s, &mut values[1]);
        s.submit(values.each_mut().map(|it| it.commute()), |all| all.map(|it| it.push(1)));
        s.run_all();
        for free in [0, 2] {
            join(s, add(s, &now, &mut values[free], 2));
        }
        key.skip();
        assert_eq!(values.map(|mut it| it.take_wait().unwrap()), [vec![2, 1], vec![1], vec![2, 1]]);
    }

    fn a_woken_task_that_still_cannot_run_lets_the_next_one(s) {
        let (mut a, mut b, now) = (Async::new(Vec::new()), Async::new(Vec::new()), Async::new(()));
        let (_, key_of_a) = occupy(s, &mut a);
        let (_, key_of_b) = occupy(s, &mut b);
        s.submit((a.commute(), b.commute()), |(a, _)| a.push(1));
        let next = add(s, &now, &mut a, 2);
        s.run_all();
        key_of_a.skip();
        join(s, next);
        key_of_b.skip();
        assert_eq!(*a.get_wait().unwrap(), [2, 1]);
    }

    fn a_waiter_whose_scheduler_is_paused_holds_up_no_other(s) {
        let (mut list, now, other) = (Async::new(Vec::new()), Async::new(()), PoolScheduler::new(1).unwrap());
        let (_, key) = occupy(s, &mut list);
        add(&other, &now, &mut list, 1);
        other.run_all();
        other.pause();
        let next = add(s, &now, &mut list, 2);
        s.run_all();
        key.skip();
        join(s, next);
        other.resume();
        assert_eq!(*list.get_wait().unwrap(), [2, 1]);
    }

    fn after_a_failure_the_rest_are_skipped_and_overwriting_heals(s) {
        let (mut list, (late, key)) = (Async::new(Vec::new()), gate());
        let skipped = add(s, &late, &mut list, 1);
        let failed = s.submit(list.commute(), |_| quiet_panic("half done"));
        assert!(s.block_on(failed).is_err());
        key.skip();

        assert_eq!(s.block_on(skipped).unwrap_err().cause().to_string(), "half done");
        assert_eq!(list.get_wait().unwrap_err().cause().to_string(), "half done");
        s.submit(list.overwrite(), |list| *list = Some(vec![5]));
        add(s, &late, &mut list, 6);
        assert_eq!(*list.get_wait().unwrap(), [5, 6]);
    }

    fn cancelling_the_holder_or_a_waiter_strands_nobody(s) {
        for cancels_holder in [true, false] {
            let (mut list, now) = (Async::new(Vec::new()), Async::new(()));
            let (holder, key) = occupy(s, &mut list);
            let waiters = [1, 2, 3].map(|term| add(s, &now, &mut list, term));
            s.run_all();
            if cancels_holder { holder.cancel() } else { waiters[0].cancel() }
            key.skip();
            for waiter in waiters {
                assert_eq!(s.block_on(waiter).unwrap_err().kind(), ErrorKind::Cancelled);
            }
            assert_eq!(list.get_wait().unwrap_err().kind(), ErrorKind::Cancelled);
        }
    }

    fn an_empty_value_is_an_error_unless_it_is_expected(s) {
        let (mut sum, mut missing) = (Async::<u32>::empty(), Async::<u32>::empty());
        for term in 1..=4 {
            s.submit(sum.commute().optional(), move |sum| *sum.get_or_insert(0) += term);
        }
        s.submit(missing.commute(), |_| ());
        assert_eq!(*sum.get_wait().unwrap(), 10);
        assert_eq!(missing.get_wait().unwrap_err().kind(), ErrorKind::Empty);
    }

    fn a_dropped_or_repeated_buffer_fails_the_value(s) {
        let (mut dropped, mut twice) = (Async::new(0), Async::new(0));
        drop(dropped.commute());
        assert_eq!(dropped.get_wait().unwrap_err().kind(), ErrorKind::Abandoned);

        let text = panic_text(|| s.submit([twice.commute(), twice.commute()], |_| ()));
        assert!(text.contains("names one value twice"), "{text}");
        assert_eq!(twice.get_wait().unwrap_err().kind(), ErrorKind::Refused);
    }

    fn a_borrowed_value_can_be_written_so(s) {
        let (mut total, order) = (0, Log::new());
        s.scope(|scope| {
            let mut total = Async::scoped(&mut total);
            for term in 1..=10 {
                let order = &order;
                scope.submit(total.commute(), move |total| (**total += term, order.push(term)));
            }
        })
        .unwrap();
        assert_eq!((total, order.take().len()), (55, 10));
    }
}
