//! Making a pool.

use crate::{patient, until};
use epochal::ErrorKind;
use epochal::prelude::*;
use epochal_contract::support::{Count, Log, gate, join, quiet_panic};
use std::thread;

tests! {

fn a_bad_option_is_an_error_that_names_it() {
    for (builder, name) in [
        (patient(0), "participants"),
        (patient(5000), "4096"),
        (patient(1).window(Some(0)), "window"),
        (patient(1).strict_window(0), "window"),
        (patient(1).max_batch_items(0), "max_batch_items"),
        (patient(1).thread_name("a\0b"), "NUL"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(error.kind() == ErrorKind::Setup && error.to_string().contains(name), "{error}");
    }
}

fn threads_get_their_name_and_stack() {
    let pool = patient(1).thread_name("solver").stack_size(64 << 20).build().unwrap();
    let task = pool.submit((), |()| {
        std::hint::black_box(&[std::hint::black_box(1u8); 16 << 20]);
        thread::current().name().map(String::from)
    });
    assert_eq!(join(&pool, task).as_deref(), Some("solver-0"));
}

fn hooks_run_once_on_each_thread_and_may_panic() {
    let (starts, exits) = (Log::new(), Log::new());
    let (on_start, on_exit) = (starts.clone(), exits.clone());
    let builder = patient(3)
        .on_thread_start(move |number| {
            on_start.push(number);
            quiet_panic("at the start")
        })
        .on_thread_exit(move |number| on_exit.push(number));
    let pool = builder.build().unwrap();
    assert_eq!(join(&pool, pool.spawn(async { 1 })), 1);
    drop(pool);
    for mut numbers in [starts.take(), exits.take()] {
        numbers.sort_unstable();
        assert_eq!(numbers, [0, 1, 2]);
    }
}

fn threads_that_stood_in_for_blocked_tasks_exit_when_unneeded() {
    let exits = Count::default();
    let count = exits.clone();
    let pool = patient(1).on_thread_exit(move |_| count.bump()).build().unwrap();
    let (gate, key) = gate();
    for read in vec![gate.read(); 5] {
        pool.submit((), |()| epochal::block_on(read).is_ok());
    }
    until(|| pool.counters().blocked_waits == 5);
    key.skip();
    exits.await_reaching(5);
    assert_eq!((join(&pool, pool.spawn(async { 1 })), exits.get()), (1, 5));
}

}
