//! Tasks that are tied to a slot or a thread, and calls that give their slot up.

use crate::{patient, pool, until};
use epochal::prelude::*;
use epochal::{ErrorKind, StopToken, migrate, participant_index, spawn_local, when_all, yield_now};
use epochal_contract::support::{Count, Peak, gate, join, on_drop};
use std::rc::Rc;
use std::sync::Arc;
use std::thread;

tests! {

fn a_tied_task_and_its_children_run_only_in_their_slot() {
    let pool = pool(4);
    let tasks = (0..400).map(|index| {
        let untied = pool.route();
        pool.slot(index % 4).unwrap().spawn(async move {
            let first = participant_index();
            yield_now().await;
            untied.spawn(async {}).await.unwrap();
            [first, participant_index(), epochal::spawn(async { participant_index() }).await.unwrap()]
        })
    });
    let slots = pool.block_on(when_all(tasks)).unwrap();
    assert_eq!(slots, Vec::from_iter((0..400).map(|index| [Some(index % 4); 3])));
}

fn a_chain_of_declared_tasks_goes_from_slot_to_slot() {
    let (pool, mut slots) = (pool(3), Async::new(Vec::new()));
    for index in 0..300 {
        pool.slot(index / 2 % 3).unwrap().submit(slots.write(), |all| all.push(participant_index()));
    }
    pool.run_all();
    assert!(slots.read().is_ready());
    assert_eq!(slots.take_wait().unwrap(), Vec::from_iter((0..300).map(|n| Some(n / 2 % 3))));
}

fn a_tied_task_waits_for_its_slot_while_others_are_free() {
    let (pool, steps) = (pool(2), Count::default());
    let (slot, step) = (pool.slot(0).unwrap(), steps.clone());
    slot.submit((), move |()| (step.bump(), step.await_reaching(2)));
    steps.await_reaching(1);
    let tied = slot.spawn(async { participant_index() });
    assert_eq!(join(&pool, pool.spawn(async { participant_index() })), Some(1));
    assert!(!tied.is_finished());
    steps.bump();
    assert_eq!(join(&pool, tied), Some(0));
}

fn a_tied_task_that_blocks_gets_the_same_slot_back() {
    let pool = pool(3);
    let tasks = (0..90).map(|index| {
        let (slot, untied) = (pool.slot(index % 3).unwrap().route(), pool.route());
        slot.submit((), move |()| {
            [slot, untied, slot].map(|it| (join(&it, it.spawn(yield_now())), participant_index()).1)
        })
    });
    let slots = pool.block_on(when_all(tasks)).unwrap();
    assert_eq!(slots, Vec::from_iter((0..90).map(|index| [Some(index % 3); 3])));
}

fn a_task_can_tie_itself_and_does_not_starve_the_others() {
    let (pool, done) = (pool(1), StopToken::new());
    let (slot, untied) = (pool.slot(0).unwrap().route(), pool.route());
    let task = pool.spawn(async move {
        migrate(slot).await.unwrap();
        let stopper = done.clone();
        untied.spawn(async move { stopper.stop() });
        while !done.is_stopped() {
            yield_now().await;
        }
        epochal::current_scheduler()
    });
    assert_eq!(join(&pool, task), slot);
}

fn pause_holds_tied_tasks_and_a_gone_pool_cancels_them() {
    let pool = patient(2).failure_hook(|_| ()).build().unwrap();
    let slot = pool.slot(1).unwrap().route();
    pool.pause();
    let task = slot.spawn(async {});
    until(|| pool.counters().sleeps >= pool.counters().wakes);
    assert!(!task.is_finished());
    pool.run_all();
    assert!(task.is_finished());
    drop(pool);
    assert_eq!(slot.block_on(slot.spawn(async {})).unwrap_err().kind(), ErrorKind::Cancelled);
}

fn a_slot_keeps_the_token_that_was_given_before() {
    let (pool, token) = (pool(1), StopToken::new());
    token.stop();
    assert!(pool.block_on(pool.under(&token).slot(0).unwrap().spawn(async {})).is_err());
}

fn a_wait_that_never_sleeps_still_shares_its_slot() {
    for is_local in [false, true] {
        let pool = pool(1);
        let task = pool.submit((), move |()| {
            let other = epochal::spawn(async {});
            let spin = async move {
                while !other.is_finished() {
                    yield_now().await;
                }
            };
            if is_local { epochal::block_on(spawn_local(spin)).unwrap() } else { epochal::block_on(spin) }
        });
        assert!(pool.block_on(task).is_ok());
    }
}

fn local_tasks_cannot_take_every_thread() {
    let (pool, (gate, key)) = (patient(1).max_blocked_waits(8).build().unwrap(), gate());
    let tasks = Vec::from_iter(vec![gate.read(); 50].into_iter().map(|read| {
        pool.spawn(async { spawn_local(async { read.await.is_ok() }).await })
    }));
    pool.run_all();
    key.skip();
    let refusals = Vec::from_iter(pool.block_on(when_all(tasks)).unwrap().into_iter().filter_map(Result::err));
    assert!(refusals.len() == 46 && refusals[0].to_string().contains("spawn_local"), "{refusals:?}");
}

fn a_local_loser_on_a_worker_is_gone_when_when_any_returns() {
    let (pool, mut value, cleaned) = (pool(2), Async::new(0), Count::default());
    let (write, count) = (value.write(), cleaned.clone());
    let maker = pool.submit((), |()| {
        let held = (write, on_drop(|| drop(epochal::submit((), move |()| count.bump()))));
        spawn_local(async move { (std::future::pending::<()>().await, drop(held)).0 })
    });
    let members = [join(&pool, maker), pool.spawn(async {})];
    assert!(matches!(pool.block_on(epochal::when_any(members)), Some((1, Ok(())))));
    assert_eq!(value.read().try_acquire().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    cleaned.await_reaching(1);
}

fn the_destructor_of_a_task_that_a_timer_wakes_too_late_can_sleep() {
    let (pool, slept) = (patient(1).failure_hook(|_| ()).build().unwrap(), Count::default());
    let (count, other, nap) = (slept.clone(), crate::pool(1), std::time::Duration::from_millis(20));
    let held = on_drop(move || (other.block_on(epochal::sleep(nap)), count.bump()).1);
    pool.spawn(async move { (epochal::sleep(nap).await, drop(held)) });
    pool.shutdown(epochal::Shutdown::Drain);
    slept.await_reaching(1);
}

fn a_slot_that_does_not_exist_is_refused() {
    let error = pool(2).slot(2).unwrap_err();
    assert!(error.kind() == ErrorKind::Refused && error.to_string().contains("no slot 2"), "{error}");
}

fn a_tied_task_stays_on_one_cpu_when_the_slots_are_pinned() {
    if !cfg!(target_os = "linux") {
        return eprintln!("skipped: only Linux says which CPUs a thread may use");
    }
    let allowed = || Vec::from_iter(core_affinity::get_core_ids().unwrap().iter().map(|it| it.id));
    let (cpus, pool) = (allowed(), patient(3).pin_slots(true).build().unwrap());
    let tasks = (0..30).map(|index| {
        pool.slot(index % 3).unwrap().submit((), move |()| {
            let before = allowed();
            let meanwhile = epochal::block_on(epochal::submit((), move |()| allowed()));
            [before, meanwhile.unwrap(), allowed()].concat()
        })
    });
    let expected = Vec::from_iter((0..30).map(|index| vec![cpus[index % 3 % cpus.len()]; 3]));
    assert_eq!(pool.block_on(when_all(tasks)).unwrap(), expected);
    pool.execute_batch(8, |_| ());
    assert_eq!(allowed(), cpus);
}

fn blocking_calls_hold_no_slot_and_take_one_again() {
    let (pool, arrived, peak) = (pool(1), Count::default(), Arc::new(Peak::default()));
    let tasks = (0..8).map(|_| {
        let (arrived, peak) = (arrived.clone(), peak.clone());
        pool.submit((), move |()| {
            epochal::blocking(|| (arrived.bump(), arrived.await_reaching(8)));
            peak.visit();
        })
    });
    pool.block_on(when_all(tasks)).unwrap();
    assert_eq!(peak.most(), 1);
}

fn past_the_limit_a_blocking_call_keeps_its_slot() {
    let pool = patient(1).max_blocked_waits(0).build().unwrap();
    assert_eq!(join(&pool, pool.submit((), |()| epochal::blocking(participant_index))), Some(0));
}

fn a_worker_stays_with_the_local_tasks_that_it_made_and_frees_its_slot() {
    for participants in [1, 2] {
        let (pool, (gate, key)) = (pool(participants), gate());
        let tasks = Vec::from_iter(vec![gate.read(); 6].into_iter().map(|read| {
            pool.spawn(async move {
                let maker = thread::current().id();
                let local = spawn_local(async move {
                    let _bound = (Rc::new(()), read.await);
                    epochal::spawn(yield_now()).await.unwrap();
                    thread::current().id() == maker
                });
                local.await.unwrap()
            })
        }));
        pool.run_all();
        key.skip();
        assert_eq!(pool.block_on(when_all(tasks)).unwrap(), [true; 6]);
    }
}

}
