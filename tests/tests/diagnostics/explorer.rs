//! Finding an order that breaks a test, and replaying it.

use crate::assert_says;
use epochal::diagnostics::explore;
use epochal::prelude::*;
use epochal_contract::child::in_child;
use epochal_contract::support::{Count, panic_text, quiet_panic, within_deadline};

/// The check is five steps further from the start than the load, so no shuffle of a round exposes it.
fn load_and_check(s: &DebugScheduler, declares_the_dependency: bool) {
    let (mut file, mut steps, loaded) = (Async::new(()), Async::new(0), Count::default());
    let loads = loaded.clone();
    s.submit(file.write(), move |_| loads.bump());
    (0..5).for_each(|_| drop(epochal::submit(steps.write(), |steps| *steps += 1)));
    let needs = Vec::from_iter(declares_the_dependency.then(|| file.read()));
    let check = s.submit((steps.read(), needs), move |_| loaded.get());
    if s.block_on(check).unwrap() == 0 {
        quiet_panic("it was not loaded");
    }
}

#[test]
fn it_finds_a_missing_dependency_and_the_seed_replays_it() {
    let test = || {
        let mut runs = 0;
        explore(1000, |s| {
            runs += 1;
            eprintln!("run {runs}");
            load_and_check(s, false);
        });
    };
    let (passed, printed) = in_child(&[], test);
    assert!(!passed && printed.contains("it was not loaded"), "{printed}");
    let replay = printed.split_whitespace().find(|word| word.starts_with("EPOCHAL_SEED=")).unwrap();
    let seed: u64 = replay["EPOCHAL_SEED=".len()..].parse().unwrap();
    assert!(seed > 0 && printed.contains(&format!("run {}\n", seed + 1)), "{printed}");

    let (passed, printed) = in_child(&["env", replay], test);
    assert!(!passed && printed.contains(replay) && !printed.contains("run 2"), "{printed}");
    assert!(in_child(&["env", "EPOCHAL_SEED=0"], test).0);
    assert_says(&in_child(&["env", "EPOCHAL_SEED=x"], test).1, &["EPOCHAL_SEED is a whole number"]);
}

#[test]
fn a_correct_program_passes_every_seed() {
    within_deadline(|| {
        let mut runs = 0;
        explore(300, |s| (runs += 1, load_and_check(s, true)).1);
        assert_eq!(runs, 300);
    });
}

#[test]
fn a_failure_that_nobody_looks_at_fails_the_seed() {
    let text = panic_text(|| explore(3, |s| drop(s.submit((), |()| quiet_panic("unseen")))));
    assert_says(&text, &["seed 0", "unseen"]);
    assert_says(&panic_text(|| explore(0, |_| ())), &["at least one seed"]);
}

#[test]
fn tasks_that_are_left_stuck_are_explained() {
    let cycle = |s: &DebugScheduler| {
        let (mut a, mut b) = (Async::new(0), Async::new(0));
        let (write_a, write_b) = (a.write(), b.write());
        s.submit((b.read(), write_a), |_| ());
        s.submit((a.read(), write_b), |_| ());
    };
    assert_says(&panic_text(|| explore(1, cycle)), &["seed 0", "left tasks behind", "a cycle"]);
}
