//! The lists of a token's and a scope's tasks.

use crate::backlogs::{in_order, run_elsewhere};
use crate::model;
use crate::tasks::plain;
use epochal::{Async, Scheduler, StopToken};
use loom::thread;

fn is_cancelled_by_a_stop_during_its_admission(s: impl Scheduler) {
    let (token, mut gate) = (StopToken::new(), Async::new(()));
    let (key, theirs) = (gate.write(), token.clone());
    let stopper = thread::spawn(move || theirs.stop());
    let task = s.under(&token).submit(gate.read(), |_| ());
    stopper.join().unwrap();
    s.run_all();
    assert!(task.is_finished());
    key.skip();
    s.run_all();
}

#[test]
fn a_waiting_task_is_cancelled_by_a_stop_during_its_admission() {
    model(3, || is_cancelled_by_a_stop_during_its_admission(plain()));
}

#[test]
fn a_task_in_a_backlog_is_cancelled_by_a_stop_during_its_admission() {
    model(3, || is_cancelled_by_a_stop_during_its_admission(in_order()));
}

#[test]
fn a_task_leaves_its_page_while_a_stop_visits_it() {
    model(2, || {
        let (s, token) = (in_order(), StopToken::new());
        s.under(&token).submit((), |()| ());
        let worker = run_elsewhere(&s);
        token.stop();
        worker.join().unwrap();
        s.run_all();
    });
}
