//! The lists of a token's and a scope's tasks.

use crate::backlogs::{in_order, run_elsewhere};
use crate::tasks::plain;
use crate::{Checked, model};
use epochal::backend::{Backend, Port, Runnable};
use epochal::{Async, Scheduler, StopToken};
use loom::thread;

fn is_cancelled_by_a_stop_during_its_admission(s: impl Scheduler) {
    let (token, mut gate) = (StopToken::new(), Async::new(()));
    let (key, theirs) = (gate.write(), token.clone());
    let stopper = thread::spawn(move || theirs.stop());
    let task = s.under(&token).submit(gate.read(), |_| ());
    stopper.join().unwrap();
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

/// Leaves it to the model to run each task.
#[derive(Default)]
struct ByHand(std::sync::Mutex<Vec<Runnable>>);

impl Backend for ByHand {
    fn queue(&self, task: Runnable) {
        self.0.lock().unwrap().push(task);
    }

    fn keeps_own_count(&self) -> bool {
        true
    }
}

#[test]
fn a_scope_ends_after_the_tasks_of_every_page() {
    model(2, || {
        let (s, number) = (Port::new(|_| ByHand::default()), Checked::new());
        let worker = s.scope(|scope| {
            // Two fill the first cohort, and the next has two pages.
            for index in 0..5 {
                let number = &number;
                scope.submit((), move |()| _ = (index == 2).then(|| number.add(1)));
            }
            let mut tasks = std::mem::take(&mut *s.0.lock().unwrap());
            let theirs = tasks.remove(2);
            tasks.into_iter().for_each(Runnable::run);
            thread::spawn(|| theirs.run())
        });
        assert_eq!(number.get(), 1);
        worker.unwrap().join().unwrap();
    });
}
