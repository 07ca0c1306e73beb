//! Traces and reports see the tasks inside a repeated graph.

use crate::traces::{arrows, record};
use crate::{assert_says, below};
use epochal::Round;
use epochal::prelude::*;
use epochal_contract::child::passes;
use epochal_contract::support::{gate, impatient, within_deadline};
use std::time::Instant;

#[test]
fn a_trace_has_each_rounds_tasks_and_a_critical_path_through_them() {
    fn check(s: &impl Scheduler, workers: usize) {
        let start = Instant::now();
        let trace = record(s, |s| {
            let (mut a, mut others) = (Async::new(0), [0; 2].map(Async::new));
            s.named("before").submit(a.write(), |_| ());
            s.named("run").repeat(3, |g| {
                // It outlasts all that has run before it, however slow that was.
                g.named("advance").submit(a.write(), move |_| {
                    let before = start.elapsed();
                    while start.elapsed() < 3 * before {}
                });
                for other in &mut others {
                    g.named("copy").submit((a.read(), other.write()), |(a, other)| *other = *a);
                }
            });
            s.named("after").submit(a.write(), |_| ());
        });
        let arrows = arrows(&trace);
        let count = |arrow| arrows.iter().filter(|it| *it == arrow).count();
        assert_eq!(
            ["before>advance", "advance>copy", "copy>advance"].map(count),
            [1, 6, 4],
            "{arrows:?}"
        );
        let summary = trace.summary();
        let on_path = |name| summary.critical_tasks.iter().filter(|it| it.0 == name).count();
        assert_eq!(summary.tasks, 3 + 3 * 3);
        // Beside other workers, one that loses its core after a release can end the longest path.
        assert!(workers > 1 || on_path("advance") == 3, "{summary}");
    }
    within_deadline(|| {
        check(&DebugScheduler::new(), 1);
        [1, 3]
            .into_iter()
            .for_each(|workers| check(&PoolScheduler::new(workers).unwrap(), workers));
    });
}

#[test]
fn a_report_names_the_task_and_the_round_that_waits() {
    passes(|| {
        let (s, mut value, (closed, key)) = (impatient(), Async::new(0).named("field"), gate());
        let recorded = below(2);
        s.named("solver").repeat(10, |g| {
            g.named("halo").submit((Round, value.write()), move |(round, _)| {
                (round == 3).then(|| closed.get_wait().is_ok());
            });
        });
        let report = value.get_wait().unwrap_err().to_string();
        assert_says(&report, &["deadlock", "task \"halo\"", &recorded, "in round 3"]);
        key.skip();
    });
}

#[test]
fn a_report_explains_a_body_that_waits_for_its_graphs_own_value() {
    passes(|| {
        let (s, mut value) = (impatient(), Async::new(0).named("field"));
        let (send, receive) = std::sync::mpsc::channel::<epochal::ReadBuffer<i32>>();
        let run = s.named("solver").repeat(10, |g| {
            g.submit(value.write(), |_| ());
            g.named("peek").submit((), move |()| drop(epochal::block_on(receive.recv().unwrap())));
        });
        send.send(value.read()).unwrap();
        let report = s.block_on(run).unwrap_err().to_string();
        assert_says(
            &report,
            &["a cycle", "task \"peek\"", "in round 0", "to read \"field\"", "task \"solver\""],
        );
    });
}
