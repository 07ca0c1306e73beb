//! What a snapshot lists, and that keeping the registry changes nothing else.

use crate::{assert_says, below};
use epochal::backend::TaskState;
use epochal::diagnostics::{Recording, Snapshot, TaskInfo};
use epochal::prelude::*;
use epochal::{ErrorKind, FailureHook, spawn_local};
use epochal_contract::child::in_child;
use epochal_contract::support::{Count, gate, join, panic_text, until, within_deadline};
use std::sync::mpsc;

fn watched(participants: usize) -> PoolScheduler {
    PoolScheduler::builder().participants(participants).registry(true).build().unwrap()
}

fn find(s: &impl Scheduler, name: &str) -> Option<TaskInfo> {
    Snapshot::of(s).tasks().into_iter().find(|task| task.name.as_deref() == Some(name))
}

/// The recording lasts as long as the scheduler.
struct Observed(PoolScheduler, #[expect(dead_code, reason = "it records until dropped")] Recording);

impl Scheduler for Observed {
    fn link(&self) -> epochal::backend::Link<'_> {
        self.0.link()
    }
}

epochal_contract::suite!(contract_with_everything_on, |hook: FailureHook| {
    let builder = PoolScheduler::builder().participants(2).registry(true);
    let pool = builder.failure_hook(move |error| hook(error)).build().unwrap();
    let recording = Recording::start_within(&pool, 1 << 20).unwrap();
    Observed(pool, recording)
});

#[test]
fn each_task_has_its_name_place_state_route_and_buffers() {
    within_deadline(|| {
        let (pool, mut a, b) = (watched(1), Async::new(0).named("a"), Async::new(0).named("b"));
        let ((closed, key), (go_on, hold), started) =
            (gate(), mpsc::channel::<()>(), Count::default());
        let blocked_at = below(1);
        pool.named("blocked").submit((), move |()| closed.get_wait().is_ok());
        until(|| find(&pool, "blocked").is_some_and(|task| task.blocked_at.is_some()));
        let (slot, starts, submitted) = (pool.slot(0).unwrap(), started.clone(), below(1));
        slot.named("running").submit(a.write(), move |_| (starts.bump(), hold.recv().is_ok()));
        started.await_reaching(1);
        pool.named("queued").submit((), |()| ());
        pool.named("waiting").submit((a.read(), b.read()), |_| ());

        let tasks = Snapshot::of(&pool).tasks();
        let names = |list: &[epochal::diagnostics::BufferInfo]| {
            String::from_iter(list.iter().map(|it| it.name.as_deref().map_or("?", |name| name)))
        };
        let rows = tasks
            .iter()
            .map(|it| (it.name.as_deref().unwrap(), it.state, names(&it.holds), names(&it.awaits)));
        assert_eq!(
            Vec::from_iter(rows),
            [
                ("blocked", TaskState::Running, "".into(), "?".into()),
                ("running", TaskState::Running, "a".into(), "".into()),
                ("queued", TaskState::Queued, "".into(), "".into()),
                ("waiting", TaskState::Waiting, "b".into(), "a".into()),
            ]
        );
        assert!(tasks[0].blocked_at.unwrap().to_string().starts_with(&blocked_at));
        assert!(tasks[1].location.to_string().starts_with(&submitted));
        assert_eq!((tasks[1].route, tasks[2].route), (slot.route(), pool.route()));
        let report = Snapshot::of(&pool).to_string();
        assert_says(
            &report,
            &["4 live tasks", "task \"running\"", "is running", "behind it", "task \"waiting\""],
        );

        key.skip();
        drop(go_on);
        until(|| Snapshot::of(&pool).tasks().is_empty());
    });
}

#[test]
fn it_is_on_for_debug_schedulers_and_off_for_a_pool() {
    let (debug, pool, (closed, key)) =
        (DebugScheduler::new(), PoolScheduler::new(1).unwrap(), gate());
    let tasks = (debug.submit(closed.read(), |_| ()), pool.submit(closed.read(), |_| ()));
    assert_eq!((Snapshot::of(&debug).tasks().len(), Snapshot::of(&pool).tasks().len()), (1, 0));
    assert_says(&Snapshot::of(&pool).to_string(), &["EPOCHAL_REGISTRY=1"]);
    key.skip();
    (join(&debug, tasks.0), join(&pool, tasks.1)).0
}

#[test]
fn the_environment_turns_it_on_and_a_bad_value_is_refused() {
    let test = || {
        let (pool, (closed, key)) = (PoolScheduler::new(1).unwrap(), gate());
        let task = pool.submit(closed.read(), |_| ());
        eprintln!("listed {}", Snapshot::take().tasks().len());
        key.skip();
        join(&pool, task);
    };
    assert_says(&in_child(&["env", "EPOCHAL_REGISTRY=1"], test).1, &["listed 1"]);
    assert_says(&in_child(&["env", "EPOCHAL_REGISTRY=0"], test).1, &["listed 0"]);
    assert_says(
        &in_child(&["env", "EPOCHAL_REGISTRY=yes"], test).1,
        &["EPOCHAL_REGISTRY is 0 or 1"],
    );
}

#[test]
fn a_task_that_nothing_can_wake_is_still_cancelled() {
    within_deadline(|| {
        let (sender, failures) = mpsc::channel();
        let builder = PoolScheduler::builder().registry(true);
        let pool =
            builder.failure_hook(move |error| sender.send(error.kind()).unwrap()).build().unwrap();
        pool.spawn(std::future::pending::<()>());
        assert_eq!(failures.recv().unwrap(), ErrorKind::Cancelled);
    });
}

#[test]
fn a_local_task_is_listed_if_its_schedulers_tasks_are() {
    within_deadline(|| {
        let (pool, (closed, key)) = (watched(1), gate());
        let (read, place) = (closed.read(), below(2));
        pool.block_on(async {
            let task = spawn_local(async { read.await.is_ok() });
            assert!(
                Snapshot::take()
                    .tasks()
                    .iter()
                    .any(|it| it.location.to_string().starts_with(&place))
            );
            key.skip();
            assert!(task.await.unwrap());
        });
    });
}

#[test]
fn snapshots_race_safely_with_tasks_that_end_fail_and_are_cancelled() {
    within_deadline(|| {
        let pool = PoolScheduler::builder()
            .participants(2)
            .registry(true)
            .failure_hook(|_| ())
            .build()
            .unwrap();
        let seen = Count::default();
        std::thread::scope(|scope| {
            let work = scope.spawn(|| {
                while seen.get() < 200 {
                    let mut value = Async::new(vec![0]).named("value");
                    for step in 0..20 {
                        let (read, write) = (value.read(), value.write());
                        let task = pool.spawn(async move {
                            (drop(read.await), write.await.map(|it| it.commit()))
                        });
                        pool.submit(value.overwrite(), move |value| *value = Some(vec![step]));
                        (step % 3 == 0).then(|| task.cancel());
                    }
                    assert_eq!(value.get_wait().unwrap(), &[19]);
                }
            });
            while !work.is_finished() {
                let snapshot = Snapshot::of(&pool);
                snapshot.write_dot(std::io::sink()).unwrap();
                snapshot.to_string().contains("\"value\"").then(|| seen.bump());
                snapshot.tasks().iter().take(1).for_each(|_| seen.bump());
            }
        });
    });
}

#[test]
fn a_value_is_named_once() {
    assert_says(&panic_text(|| Async::new(0).named("a").named("b")), &["only once"]);
}
