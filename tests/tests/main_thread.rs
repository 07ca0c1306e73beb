//! The scheduler that a frame loop drives.
#![cfg(not(loom))]

use epochal::backend::Link;
use epochal::prelude::*;
use epochal::{ErrorKind, MainThreadScheduler, yield_now};
use epochal_contract::support::{Count, DEADLINE, Log, Subject, erase, gate, on_drop};
use std::cell::Cell;
use std::future::pending;
use std::rc::Rc;
use std::sync::mpsc;
use std::thread;
use std::time::Instant;

/// The suite shares its scheduler between threads.
struct Shared(MainThreadScheduler);

// SAFETY: it has no unsafe code, and is kept from other threads only so that it is not ticked there.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

impl Scheduler for Shared {
    fn link(&self) -> Link<'_> {
        self.0.link()
    }
}

epochal_contract::suite!(contract, no_threads, |hook| {
    Shared(MainThreadScheduler::builder().failure_hook(move |e| hook(e)).build())
});

epochal_contract::tests! {

fn a_tick_runs_one_task_or_until_its_deadline() {
    let (main, log) = (MainThreadScheduler::new(), Log::new());
    for (number, log) in vec![log.clone(); 3].into_iter().enumerate() {
        main.spawn(async move { (log.push(number), yield_now().await, log.push(number)) });
    }
    main.run_until(Instant::now());
    assert!(main.run_one() && !main.is_idle());
    assert_eq!(log.take(), [0]);
    main.run_until(Instant::now() + DEADLINE);
    assert!(!main.run_one() && main.is_idle());
    assert_eq!(log.take(), [1, 2, 0, 1, 2]);
}

fn many_scopes_do_not_nest() {
    let make = |hook| erase(|_| Shared(MainThreadScheduler::new()), hook);
    epochal_contract::cases::scopes::many_tasks_can_each_open_a_scope(&Subject::new(make));
}

fn local_tasks_share_values_with_a_pool_and_stay_on_their_thread() {
    let (wake, wakes) = mpsc::channel();
    let main = MainThreadScheduler::builder().wake_hook(move || _ = wake.send(())).build();
    let (pool, mut value, seen) = (PoolScheduler::new(2).unwrap(), Async::new(0), Rc::new(Cell::new(0)));
    let (home, route) = (thread::current().id(), main.route());
    for _ in 0..1000 {
        pool.submit(value.write(), |value| *value += 1);
        let (declared, free_form, read) = (seen.clone(), seen.clone(), value.read());
        main.submit_local(value.read(), move |value| declared.update(|sum| sum + value));
        main.spawn_local(async move { read.await.map(|value| free_form.update(|sum| sum + *value)) });
    }
    while seen.get() < 1000 * 1001 {
        wakes.recv().unwrap();
        main.run_one();
    }
    // A worker that waits for such a task does not run it.
    let from_a_worker = pool.submit((), move |()| route.block_on(route.submit((), |()| thread::current().id())));
    assert_eq!(main.block_on(from_a_worker).unwrap().unwrap(), home);
}

fn a_local_task_that_is_cancelled_elsewhere_is_dropped_in_a_tick() {
    let (main, (gate, key), drops) = (MainThreadScheduler::new(), gate(), Count::default());
    let held = || Rc::new(on_drop({ let drops = drops.clone(); move || drops.bump() }));
    let (first, second) = (held(), held());
    let tasks = [
        main.submit_local(gate.read(), move |_| drop(first)),
        main.spawn_local(async move { (pending::<()>().await, drop(second)).0 }),
    ];
    main.run_all();
    thread::scope(|threads| _ = threads.spawn(|| tasks.iter().for_each(|task| task.cancel())));
    assert_eq!(drops.get(), 0);
    main.run_all();
    key.skip();
    assert_eq!((drops.get(), tasks.map(|it| main.block_on(it).unwrap_err().kind())), (2, [ErrorKind::Cancelled; 2]));
}

fn dropping_it_drops_its_local_tasks_and_fails_their_writes() {
    let (main, mut value, held) = (MainThreadScheduler::new(), Async::new(0), Rc::new(()));
    let (write, (gate, key), suspended, waiting) = (value.write(), gate(), held.clone(), held.clone());
    let tasks = [
        main.spawn_local(async move { (write.await, pending::<()>().await, suspended).1 }),
        main.submit_local(gate.read(), move |_| drop(waiting)),
    ];
    main.run_all();
    drop(main);
    assert!(Rc::strong_count(&held) == 1 && value.get_wait().is_err());
    key.skip();
    assert!(tasks.iter().all(|task| task.is_finished()));
}

}
