//! What a recording finds. Only the order and the sums of times are checked, never their sizes.

use crate::assert_says;
use epochal::anywhere::Submit;
use epochal::diagnostics::{Recording, Trace};
use epochal::prelude::*;
use epochal::{ErrorKind, Task};
use epochal_contract::support::{join, within_deadline};
use serde_json::Value;
use std::time::{Duration, Instant};

pub fn record<S: Scheduler>(s: &S, program: impl FnOnce(&S)) -> Trace {
    let recording = Recording::start(s).unwrap();
    program(s);
    s.run_all();
    recording.finish()
}

pub fn events(trace: &Trace, phase: &str) -> Vec<Value> {
    let mut json = Vec::new();
    trace.write_json(&mut json).unwrap();
    let all: Value = serde_json::from_slice(&json).unwrap();
    all["traceEvents"].as_array().unwrap().iter().filter(|it| it["ph"] == phase).cloned().collect()
}

/// "from>to" for each arrow, by the slices that enclose its ends, as Perfetto binds them.
pub fn arrows(trace: &Trace) -> Vec<String> {
    let slices = events(trace, "X");
    let name = |end: &Value| {
        let nanos = |time: &Value| (time.as_f64().unwrap() * 1000.0).round() as u64;
        let encloses = |it: &&Value| {
            it["tid"] == end["tid"]
                && (nanos(&it["ts"])..nanos(&it["ts"]) + nanos(&it["dur"]))
                    .contains(&nanos(&end["ts"]))
        };
        let [slice] = Vec::from_iter(slices.iter().filter(encloses))[..] else {
            panic!("{end} is astray")
        };
        slice["name"].as_str().unwrap().to_owned()
    };
    let pairs = events(trace, "s").into_iter().zip(events(trace, "f"));
    let mut arrows = Vec::from_iter(pairs.map(|(from, to)| {
        assert!(from["id"] == to["id"] && from["ts"].as_f64() <= to["ts"].as_f64());
        format!("{}>{}", name(&from), name(&to))
    }));
    arrows.sort();
    arrows
}

fn on_each_scheduler(test: fn(epochal::Route)) {
    within_deadline(move || {
        test(DebugScheduler::new().route());
        test(PoolScheduler::new(1).unwrap().route());
        test(PoolScheduler::new(3).unwrap().route());
    });
}

#[test]
fn arrows_follow_reads_after_writes_and_writes_after_reads() {
    on_each_scheduler(|s| {
        let trace = record(&s, |s| {
            let (mut a, mut b) = (Async::new(0), Async::new(0));
            s.named("fill").submit(a.write(), |_| ());
            s.named("copy").submit((a.read(), b.write()), |_| ());
            let read = a.read();
            s.named("peek").spawn(async { drop(read.await) });
            s.schedule(Task::declared((), |()| ()));
            s.named("clear").submit(a.write(), |_| ());
            s.named("show").submit(vec![b.read(); 4], |_| ());
        });
        let mut arrows = arrows(&trace);
        arrows.dedup();
        assert_eq!(
            arrows,
            ["copy>clear", "copy>show", "fill>clear", "fill>copy", "fill>peek", "peek>clear"]
        );
        assert_eq!(trace.summary().tasks, 6);
    });
}

#[test]
fn arrows_follow_spawns_joins_and_scopes() {
    on_each_scheduler(|s| {
        let trace = record(&s, |s| {
            join(
                s,
                s.named("parent").spawn(async {
                    let s = epochal::current_scheduler();
                    s.named("child").spawn(async {}).await.unwrap();
                    s.scope(|scope| drop(scope.named("member").spawn(async {}))).unwrap();
                }),
            );
        });
        assert_eq!(
            arrows(&trace),
            ["child>parent", "member>parent", "parent>child", "parent>member"]
        );
    });
}

#[test]
fn a_chain_is_all_critical_path_and_every_worker_has_a_track() {
    within_deadline(|| {
        let (pool, mut value) = (PoolScheduler::new(3).unwrap(), Async::new(0));
        let trace = record(&pool, |s| {
            (0..100).for_each(|n| drop(s.named(&n.to_string()).submit(value.write(), |_| ())))
        });
        let summary = trace.summary();
        let names = summary.critical_tasks.iter().map(|(name, _)| name.parse::<i32>().unwrap());
        assert!(names.eq(0..100));
        assert_eq!((summary.critical_path, summary.best_speed_up()), (summary.work, 1.0));
        let (workers, idle): (Vec<_>, Vec<_>) = summary.idle.iter().cloned().unzip();
        assert_eq!(workers, ["worker 0", "worker 1", "worker 2"]);
        assert_eq!(idle.into_iter().sum::<Duration>() + summary.work, 3 * summary.elapsed);
        assert_eq!(pool.counters().tasks, 100);
    });
}

#[test]
fn the_critical_path_takes_the_longer_branch_and_leaves_out_waits() {
    let s = DebugScheduler::with_order(Order::Fifo);
    let start = Instant::now();
    let trace = record(&s, |s| {
        let (mut source, mut short, mut long) = (Async::new(0), Async::new(0), Async::new(0));
        s.named("source").submit(source.write(), |_| ());
        s.named("short").submit((source.read(), short.write()), |_| ());
        // It outlasts all that has run before it, however slow that was.
        s.named("long").submit((source.read(), long.write()), move |_| {
            let before = start.elapsed();
            while start.elapsed() < 2 * before {}
        });
        s.named("sink").submit(short.read(), move |_| long.get_wait().is_ok());
    });
    let summary = trace.summary();
    let names = Vec::from_iter(summary.critical_tasks.iter().map(|(name, _)| name.as_str()));
    assert!(
        names == ["source", "long", "sink"] || names == ["source", "short", "sink"],
        "{names:?}"
    );
    let time = |name: &str| -> f64 {
        events(&trace, "X")
            .iter()
            .filter(|it| it["name"] == name)
            .map(|it| it["dur"].as_f64().unwrap())
            .sum()
    };
    assert!(names[1] == "long" || time("short") + time("sink") > time("long"), "{summary}");
    assert!(summary.critical_path < summary.work && summary.work <= summary.elapsed);
    assert_says(
        &summary.to_string(),
        &["work:", "4 tasks", "speed-up:", "critical path:", "3 tasks", "idle:"],
    );
}

#[test]
fn slices_never_overlap_on_a_track_though_tasks_block_and_run_batches() {
    on_each_scheduler(|s| {
        fn nest(depth: usize) {
            epochal::execute_batch(3, |_| ());
            if depth > 0 {
                epochal::block_on(epochal::submit((), move |()| nest(depth - 1))).unwrap();
            }
        }
        let trace = record(&s, |s| join(s, s.submit((), |()| nest(10))));
        let (slices, mut ends) = (events(&trace, "X"), std::collections::HashMap::new());
        for slice in &slices {
            let [start, length] =
                ["ts", "dur"].map(|key| (slice[key].as_f64().unwrap() * 1000.0).round() as u64);
            assert!(
                ends.insert(slice["tid"].as_u64(), start + length).is_none_or(|end| end <= start)
            );
        }
        // Each task runs before its batch, in its items and after it.
        assert!(slices.len() >= 3 * 11);
        assert_eq!(trace.summary().tasks, 11);
    });
}

#[test]
fn the_warning_on_small_tasks_follows_their_mean() {
    let s = DebugScheduler::new();
    for spin in [Duration::ZERO, Duration::from_micros(50)] {
        let task = move |()| {
            let start = Instant::now();
            while start.elapsed() < spin {}
        };
        let summary = record(&s, |s| (0..1000).for_each(|_| drop(s.submit((), task)))).summary();
        let is_small = summary.work / 1000 < Duration::from_micros(2);
        assert!(summary.work >= 500 * spin);
        assert_eq!(
            (summary.tasks_are_too_small, summary.to_string().contains("warning:")),
            (is_small, is_small)
        );
    }
}

#[test]
fn a_full_recording_says_what_it_dropped() {
    for bytes in [0, 100_000] {
        let (s, mut value) = (DebugScheduler::new(), Async::new(0));
        let recording = Recording::start_within(&s, bytes).unwrap();
        for number in 0..10_000 {
            s.named(&format!("task {number}")).submit(value.write(), |value| *value += 1);
            s.run_all();
        }
        let trace = recording.finish();
        let summary = trace.summary();
        assert_eq!(
            (summary.tasks + summary.dropped.activations, summary.tasks > 0),
            (10_000, bytes > 0)
        );
        assert!(
            summary.tasks * 100 <= bytes
                && summary.dropped.tasks + 1 >= summary.dropped.activations
        );
        let mut outputs = [summary.to_string().into_bytes(), Vec::new(), Vec::new(), Vec::new()];
        trace.write_json(&mut outputs[1]).and(trace.write_svg(&mut outputs[2])).unwrap();
        trace.write_dot(&mut outputs[3]).unwrap();
        for text in outputs {
            assert_says(&String::from_utf8(text).unwrap(), &["was full, and dropped"]);
        }
    }
}

#[test]
fn a_scheduler_has_one_recording_at_a_time_and_each_has_only_its_own_tasks() {
    within_deadline(|| {
        let (pool, other) = (PoolScheduler::new(1).unwrap(), PoolScheduler::new(1).unwrap());
        let first = Recording::start(&pool).unwrap();
        assert_eq!(
            Recording::start(&pool.slot(0).unwrap()).unwrap_err().kind(),
            ErrorKind::Refused
        );
        join(&pool, pool.slot(0).unwrap().spawn(async {}));
        join(&other, other.spawn(async {}));
        assert_eq!(first.finish().summary().tasks, 1);
        drop(Recording::start(&pool).unwrap());
        assert_says(&record(&pool, |_| ()).summary().to_string(), &["no task ran"]);
        let gone = other.route();
        other.shutdown(epochal::Shutdown::Cancel);
        drop(other);
        epochal_contract::support::until(|| {
            Recording::start(&gone).is_err_and(|it| it.to_string().contains("gone"))
        });
    });
}

#[test]
fn a_device_has_its_own_track() {
    use epochal::backend::Domain;
    struct Second;
    impl epochal::backend::Device for Second {
        fn accepts(&self, domain: Domain) -> bool {
            domain == Domain::Cuda(Some(1))
        }
        fn enter(&self, work: Box<dyn FnOnce() + '_>) {
            work();
        }
    }
    within_deadline(|| {
        let pool = PoolScheduler::builder().participants(1).device(Second, 1).build().unwrap();
        let debug = DebugScheduler::builder().device(Second).build();
        for s in [pool.route(), debug.route()] {
            let trace = record(&s, |s| {
                drop(s.schedule(Task::new(async {}).in_domain(Domain::Cuda(Some(1)))))
            });
            let is_its_track = |track: &Value| track["tid"] == events(&trace, "X")[0]["tid"];
            let track = events(&trace, "M").into_iter().find(is_its_track).unwrap();
            assert_says(track["args"]["name"].as_str().unwrap(), &["device 1"]);
        }
    });
}

#[test]
fn a_submitter_far_ahead_leaves_room_for_the_first_tasks_to_run() {
    let (s, mut value) = (DebugScheduler::new(), Async::new(0));
    let recording = Recording::start_within(&s, 1 << 20).unwrap();
    (0..50_000).for_each(|_| drop(s.submit(value.write(), |_| ())));
    s.run_all();
    let summary = recording.finish().summary();
    assert!(
        summary.tasks > 10_000 && summary.tasks + summary.dropped.activations == 50_000,
        "{summary}"
    );
}

#[test]
fn a_blocking_call_is_on_the_critical_path_and_off_the_workers_tracks() {
    within_deadline(|| {
        let (pool, spin) = (PoolScheduler::new(1).unwrap(), Duration::from_millis(2));
        let call = move || {
            let start = Instant::now();
            while start.elapsed() < spin {}
        };
        let trace = record(&pool, |s| drop(s.submit((), move |()| epochal::blocking(call))));
        assert!(trace.summary().critical_path >= spin / 2 && trace.summary().idle.len() == 1);
        assert_eq!(
            Vec::from_iter(events(&trace, "X").iter().map(|it| it["tid"].clone())),
            [1, 2, 1]
        );
    });
}

#[test]
fn a_cancelled_task_is_not_taken_for_an_earlier_one_at_its_address() {
    let trace = record(&DebugScheduler::new(), |s| {
        let start = |name| s.named(name).spawn(async {});
        (0..200).for_each(|_| drop(start("unrelated")));
        s.run_all();
        let cancelled = start("cancelled");
        cancelled.cancel();
        s.run_all();
        s.named("joiner").spawn(async { cancelled.await.is_err() });
    });
    assert_eq!(arrows(&trace), [""; 0]);
}

#[test]
fn accesses_that_share_a_write_depend_on_their_neighbours_and_not_on_each_other() {
    on_each_scheduler(|s| {
        let trace = record(&s, |s| {
            let (mut sum, mut grid) = (Async::new(0), Async::new([0; 2]));
            s.named("fill").submit(grid.write(), |_| ());
            let mut parts = grid.partition(2, 1);
            for (index, name) in ["left", "right"].into_iter().enumerate() {
                s.named(name).submit((parts.write(index), sum.reduce(epochal::Sum)), |_| ());
            }
            s.named("total").submit(sum.read(), |_| ());
            s.named("show").submit(parts.into_whole().read(), |_| ());
        });
        assert_eq!(
            arrows(&trace),
            ["fill>left", "fill>right", "left>show", "left>total", "right>show", "right>total"]
        );
    });
}

#[test]
fn it_shows_the_bytes_alive_and_their_peak() {
    within_deadline(|| {
        let trace = record(&PoolScheduler::new(2).unwrap(), |s| {
            let mut values = [100, 20].map(Async::sized);
            for value in &mut values {
                join(s, s.submit(value.overwrite(), |value| *value = Some(())));
            }
            s.run_all();
        });
        let graph =
            Vec::from_iter(events(&trace, "C").iter().map(|it| it["args"]["bytes"].clone()));
        assert_eq!(graph, [100, 120, 20, 0]);
        assert_eq!(trace.summary().peak_bytes, 120);
        assert_says(&trace.summary().to_string(), &["120 bytes at their peak"]);
    });
}

#[test]
fn a_path_leads_through_the_children_of_a_delegated_value() {
    let trace = record(&DebugScheduler::new(), |s| {
        let mut value = Async::new(0);
        s.labelled("parent")
            .nest(&mut value, |s, value| s.labelled("child").task(value.write(), |_| ()));
        s.labelled("later").task(value.read(), |_| ());
    });
    assert_eq!(
        arrows(&trace),
        ["child>hand back", "hand back>later", "parent>child", "parent>hand back"]
    );
}
