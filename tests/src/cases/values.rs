//! Values, buffers, and the two ways in which a task takes them.

use crate::program::Program;
use crate::support::{Count, Drops, Log, gate, join, panic_text};
use epochal::prelude::*;
use epochal::{ErrorKind, yield_now};

cases! { values_cases:

fn access_follows_the_order_in_which_buffers_were_taken(s) {
    let mut value = Async::new(1);
    let (first, middle, second, last) = (value.write(), value.read(), value.write(), value.read());
    let last = s.submit(last, |value| *value);
    s.submit(second, |value| *value *= 10);
    let middle = s.submit(middle, |value| *value);
    s.submit(first, |value| *value += 1);
    assert_eq!((join(s, middle), join(s, last)), (2, 20));
}

fn readers_of_one_epoch_share_it_and_hold_back_the_next_writer(s) {
    let mut value = Async::new(7);
    let read = value.read();
    let (clone, write) = (read.clone(), value.write());
    let (first, second) = (s.block_on(read).unwrap(), s.block_on(clone).unwrap());
    assert_eq!((*first, *second), (7, 7));
    drop(first);
    assert!(!write.is_ready());
    drop(second);
    assert!(write.is_ready());
    write.skip();
}

fn random_programs_equal_their_serial_run(s) {
    for seed in 0..60 / s.fewer() as u64 {
        Program::random(seed, 200).check(s);
    }
    s.unhandled();
}

fn a_task_declares_a_tuple_an_array_or_a_vec(s) {
    let mut values: Vec<_> = (0..40).map(Async::new).collect();
    let [a, b, c, ..] = &mut values[..] else { unreachable!() };
    s.submit([a.write(), b.write()], |[a, b]| std::mem::swap(a, b));
    s.submit((a.read(), ([b.read()], c.write())), |(a, ([b], c))| *c = 10 * a + b);
    let writes: Vec<_> = values.iter_mut().map(Async::write).collect();
    s.submit(writes, |all| all.into_iter().for_each(|value| *value += 100));
    let reads: Vec<_> = values.iter().map(Async::read).collect();
    let seen = join(s, s.submit(reads, |all| all.into_iter().copied().collect::<Vec<_>>()));
    assert_eq!((&seen[..4], seen.len()), (&[101, 100, 110, 103][..], 40));
    assert!(join(s, s.submit(Vec::<epochal::ReadBuffer<u8>>::new(), |none| none.is_empty())));
}

fn a_declared_task_starts_only_when_all_of_its_buffers_are_ready(s) {
    let ((a, open_a), (b, open_b), runs) = (gate(), gate(), Count::default());
    let count = runs.clone();
    s.submit((a.read(), b.read()), move |_| count.bump());
    open_a.skip();
    s.run_all();
    assert_eq!(runs.get(), 0);
    open_b.skip();
    s.run_all();
    assert_eq!(runs.get(), 1);
}

fn an_async_body_holds_its_buffers_to_its_end(s) {
    let (mut value, (pause, resume)) = (Async::new(1), gate());
    let pause = pause.read();
    s.submit_async(value.write(), async |value| {
        *value += 1;
        pause.await?;
        *value *= 10;
        Ok(())
    });
    s.run_all();
    assert!(!value.read().is_ready());
    resume.skip();
    assert_eq!(*value.get_wait().unwrap(), 20);
}

fn a_free_form_task_can_release_a_buffer_early(s) {
    let (mut early, mut late) = (Async::new(0), Async::new(0));
    let write = early.write();
    s.submit((early.read(), late.write()), |(early, late)| *late = early + 1);
    let read = late.read();
    let task = s.spawn(async move {
        let mut guard = write.await.unwrap();
        *guard = 5;
        guard.commit();
        *read.await.unwrap()
    });
    assert_eq!(join(s, task), 6);
}

fn a_buffer_can_be_tested_without_waiting(s) {
    let (gate, key) = gate();
    let read = gate.read();
    let task = s.spawn(async move {
        let read = read.try_acquire().expect_err("the write has not ended");
        key.skip();
        yield_now().await;
        read.is_ready() && matches!(read.try_acquire(), Ok(Ok(_)))
    });
    assert!(join(s, task));
}

fn buffers_keep_the_value_and_it_is_dropped_when_the_last_access_ends(s) {
    let drops = Drops::default();
    let mut value = Async::new((drops.token(), 1));
    s.submit(value.write(), |value| value.1 += 1);
    let read = value.read();
    drop(value);
    s.run_all();
    let guard = s.block_on(read).unwrap();
    assert_eq!((guard.1, drops.count()), (2, 0));
    drop(guard);
    assert_eq!(drops.count(), 1);
}

fn a_kept_handle_does_not_keep_the_value_or_the_captures(s) {
    let drops = Drops::default();
    let (value, capture) = (Async::new(drops.token()), drops.token());
    let handle = s.submit(value.read(), move |_| _ = &capture);
    drop(value);
    s.run_all();
    assert!(handle.is_finished());
    assert_eq!(drops.count(), 2);
}

fn an_empty_value_is_an_error_unless_the_read_is_optional(s) {
    let value = Async::<u8>::empty();
    assert_eq!(value.get_wait().unwrap_err().kind(), ErrorKind::Empty);
    assert_eq!(s.block_on(s.submit(value.read(), |_| ())).unwrap_err().kind(), ErrorKind::Empty);
    assert_eq!(join(s, s.submit(value.read().optional(), |value| *value)), None);
}

fn a_value_can_be_overwritten_accumulated_into_and_taken_out(s) {
    let (mut value, seen) = (Async::<u32>::empty(), Log::new());
    for term in [1, 2, 3] {
        s.submit(value.write().optional(), move |sum| *sum.get_or_insert(0) += term);
    }
    assert_eq!(*value.get_wait().unwrap(), 6);
    let log = seen.clone();
    s.submit(value.overwrite(), move |value| log.push(value.replace(9)));
    assert_eq!(value.take_wait().unwrap(), 9);
    assert_eq!(seen.take(), [None]);
    assert_eq!(value.take_wait().unwrap_err().kind(), ErrorKind::Empty);
}

fn naming_a_value_as_read_and_write_is_refused_with_its_location(s) {
    let mut value = Async::new(0);
    let (text, line) = (panic_text(|| s.submit((value.read(), value.write()), |_| ())), line!());
    assert!(text.contains("twice") && text.contains(&format!("{}:{line}", file!())), "{text}");
    assert_eq!(value.get_wait().unwrap_err().kind(), ErrorKind::Refused);
}

fn naming_a_value_as_two_writes_is_refused(s) {
    let mut value = Async::new(0);
    assert!(panic_text(|| s.submit([value.write(), value.write()], |_| ())).contains("twice"));

    let mut values: Vec<_> = (0..100).map(Async::new).collect();
    let mut writes: Vec<_> = values.iter_mut().map(Async::write).collect();
    writes.push(values[50].write());
    assert!(panic_text(|| s.submit(writes, |_| ())).contains("twice"));
}

fn two_reads_may_name_one_value_only_in_the_same_epoch(s) {
    let mut value = Async::new(2);
    assert_eq!(join(s, s.submit((value.read(), value.read()), |(a, b)| a * b)), 4);
    let before = value.read();
    s.submit(value.write(), |value| *value += 1);
    assert!(panic_text(|| s.submit((before, value.read()), |_| ())).contains("twice"));
    assert_eq!(*value.get_wait().unwrap(), 3);
}

}
