//! Tasks that are delegated values, and submit further tasks on them.

use crate::nested_program;
use crate::support::{Drops, gate, join, panic_text, quiet_panic};
use epochal::anywhere::Submit;
use epochal::prelude::*;
use epochal::{ErrorKind, StopToken, delegate};
use std::mem;

fn append<'scope>(to: &impl Submit<'scope>, list: &mut Async<Vec<u8>>, item: u8) {
    to.task(list.write(), move |list| list.push(item));
}

cases! { delegation_cases:
    fn random_programs_that_nest_five_deep_equal_their_serial_run(s) {
        let outcomes = Vec::from_iter((0..40 / s.fewer() as u64).map(|seed| nested_program::check(s, seed)));
        assert!(outcomes.iter().filter(|(_, depth)| *depth == 5).count() > 30 / s.fewer().pow(2));
        let sound: usize = outcomes.iter().map(|(sound, _)| sound).sum();
        assert!((90 / s.fewer().pow(2)..150).contains(&sound), "{sound} of 160 values are sound, so failures are not well covered");
        s.unhandled();
    }

    fn a_parent_ends_at_once_and_each_place_lasts_until_its_own_children_have(s) {
        let (mut slow, mut quick, (late, key)) = (Async::new(vec![0]), Async::new(vec![0]), gate());
        let (route, late) = (s.route(), late.into_shared());
        let parent = s.submit(delegate((&mut slow, &mut quick)), move |(slow, quick)| {
            route.submit((late.read(), slow.write()), |(_, slow)| slow.push(1));
            append(&route, quick, 1);
        });
        append(s, &mut slow, 2);
        append(s, &mut quick, 2);
        join(s, parent);
        assert_eq!(*quick.get_wait().unwrap(), [0, 1, 2]);
        s.run_all();
        assert!(!slow.read().is_ready());
        key.skip();
        assert_eq!(*slow.get_wait().unwrap(), [0, 1, 2]);
    }

    fn a_writer_waits_for_the_readers_of_a_delegated_value(s) {
        let (mut value, mut seen, (late, key)) = (Async::new(1), Async::new(0), gate());
        let late = late.into_shared();
        s.nest((&value, &mut seen), move |s, (value, seen)| {
            s.task((late.read(), value.read(), seen.write()), |(_, value, seen)| *seen = *value);
        });
        assert_eq!(join(s, s.submit(value.read(), |it| *it)), 1);
        let writer = s.submit(value.write(), |it| *it = 2);
        s.run_all();
        assert!(!writer.is_finished());
        key.skip();
        assert_eq!((*seen.get_wait().unwrap(), *value.get_wait().unwrap()), (1, 2));
    }

    fn the_content_is_neither_cloned_nor_dropped_and_the_parent_can_look_at_it(s) {
        let drops = Drops::default();
        let mut value = Async::new(vec![drops.token()]);
        let address = value.get_wait().unwrap().as_ptr().addr();
        s.nest(&mut value, move |s, value| {
            assert!(value.read().is_ready());
            s.nest(value, move |s, value| s.task(value.write(), move |it| assert_eq!(it.as_ptr().addr(), address)));
        });
        assert_eq!((value.get_wait().unwrap().as_ptr().addr(), drops.count()), (address, 0));
        drop(value);
        s.run_all();
        assert_eq!(drops.count(), 1);
    }

    fn a_failure_of_a_child_or_its_parent_fails_the_value_and_names_its_place(s) {
        let [mut a, mut b, mut c] = [(); 3].map(|()| Async::new(vec![]));
        let line = line!() + 1;
        s.nest((&mut a, &mut b), |s, (a, b)| (s.task(a.write(), |_| quiet_panic("child")), append(s, b, 1)).1);
        let error = a.get_wait().unwrap_err();
        assert_eq!((error.cause().to_string(), error.location().line()), ("child".into(), line));
        assert_eq!(*b.get_wait().unwrap(), [1]);

        s.nest((&b, &mut c), |s, (_, c)| {
            append(s, c, 1);
            quiet_panic("parent")
        });
        assert_eq!(c.get_wait().unwrap_err().cause().to_string(), "parent");
        assert!(b.get_wait().is_ok());

        drop(delegate(&mut b));
        let error = b.get_wait().unwrap_err();
        assert_eq!((error.kind(), error.location().line()), (ErrorKind::Abandoned, line!() - 2));
    }

    fn children_can_fill_an_empty_value_and_heal_a_failed_one(s) {
        let mut values = [Async::empty(), Async::sized(8), Async::new(0)];
        s.submit(values[2].write(), |_| quiet_panic("healed"));
        s.nest(&mut values, |s, values| {
            assert!(values.iter().all(|value| value.get_wait().is_err()));
            values.iter_mut().for_each(|value| s.task(value.overwrite(), |it| *it = Some(7)));
        });
        assert_eq!(values.each_ref().map(|it| *it.get_wait().unwrap()), [7; 3]);
    }

    fn a_stop_reaches_children_whose_parent_has_ended(s) {
        let (mut value, token, (late, key)) = (Async::new(0), StopToken::new(), gate());
        let (route, late) = (s.route(), late.into_shared());
        join(s, s.under(&token).submit(delegate(&mut value), move |value| {
            route.task((late.read(), value.write()), |_| unreachable!());
        }));
        token.stop();
        assert_eq!(value.get_wait().unwrap_err().kind(), ErrorKind::Cancelled);
        key.skip();
    }

    fn a_parent_that_is_cancelled_while_it_awaits_fails_the_value_after_its_children(s) {
        let (mut value, (late, key), (started, start)) = (Async::new(0), gate(), gate());
        let route = s.route();
        let parent = s.submit_async(delegate(&mut value), async move |value| {
            route.task((late.read(), value.write()), |(_, value)| *value = 1);
            start.skip();
            Ok(late.read().await.map(drop)?)
        });
        started.get_wait().unwrap();
        parent.cancel();
        assert_eq!(s.block_on(parent).unwrap_err().kind(), ErrorKind::Cancelled);
        assert!(!value.read().is_ready());
        key.skip();
        assert_eq!(value.get_wait().unwrap_err().kind(), ErrorKind::Cancelled);
    }

    fn what_a_parent_leaves_in_its_place_becomes_the_value_and_what_it_keeps_is_its_own(s) {
        let (mut value, route) = (Async::new(vec![1]), s.route());
        let parent = s.submit(delegate(&mut value), move |value| {
            let doubled = route.compute(value.read(), |it| it.repeat(2));
            mem::replace(value, doubled)
        });
        let mut kept = join(s, parent);
        append(s, &mut kept, 2);
        assert_eq!((value.get_wait().unwrap(), kept.get_wait().unwrap()), (&vec![1, 1], &vec![1, 2]));
    }

    fn a_delegated_partition_cannot_be_replaced(s) {
        let make = || Async::new(vec![1; 4]).partition(4, 2);
        let mut parts = make();
        let mut kept = join(s, s.submit(delegate(&mut parts), move |parts| mem::replace(parts, make())));
        let error = parts.get_wait(0).unwrap_err();
        assert!(error.to_string().contains("replaced a partition"), "{error}");

        let mut whole = parts.into_whole();
        s.submit(whole.overwrite(), |it| *it = Some(vec![]));
        join(s, s.submit(kept.write(1), |part| part[1] += 1));
        assert_eq!(kept.get_wait(..).unwrap(), [1, 1, 1, 2]);
        assert!(!whole.read().is_ready());
        drop(kept);
        assert!(whole.get_wait().unwrap().is_empty());
    }

    fn a_scope_hears_of_a_replaced_partition(s) {
        let mut halves = [0, 1].map(|_| Async::new([0; 2]).partition(2, 1));
        let outcome = s.scope(|scope| scope.nest(<(_, _)>::from(halves.each_mut()), |_, (a, b)| mem::swap(a, b)));
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Refused);
    }

    fn a_task_that_delegates_a_value_that_it_also_writes_is_refused(s) {
        let (mut a, mut b) = (Async::new(0), Async::new([0; 2]).partition(2, 1));
        assert!(panic_text(|| s.submit((delegate(&a), a.write()), |_| ())).contains("twice"));
        assert!(panic_text(|| s.submit((b.read(1), delegate(&mut b)), |_| ())).contains("twice"));
        assert!(a.get_wait().is_err() && b.get_wait(0).is_err());
    }

    fn a_scope_waits_for_the_children_of_borrowed_values(s) {
        fn add<'scope>(to: &impl Submit<'scope>, sum: &mut Async<&'scope mut u32>, terms: &'scope [u32]) {
            if let [term, rest @ ..] = terms {
                to.nest(sum, move |to, sum| (to.task(sum.write(), move |sum| **sum += term), add(to, sum, rest)).1);
            }
        }
        let (mut sum, terms) = (0, Vec::from_iter(1..=100));
        s.scope(|scope| add(scope, &mut Async::scoped(&mut sum), &terms)).unwrap();
        assert_eq!(sum, 5050);
    }
}
