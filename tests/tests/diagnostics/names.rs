//! What a trace says for each name.

use crate::assert_says;
use crate::traces::{events, record};
use epochal::Sum;
use epochal::diagnostics::Trace;
use epochal::prelude::*;
use std::time::Duration;

fn text(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

/// Takes at least a millisecond, which gives the checks of sums a floor.
fn work() {
    std::thread::sleep(Duration::from_millis(1));
}

epochal_contract::tests! {
    fn the_items_of_a_batch_count_under_their_tasks_name_and_on_the_critical_path() {
        let program = |s: &epochal::Route| {
            let mut value = Async::new(0);
            s.named("outer").submit(value.write(), |_| {
                epochal::execute_batch(2, |_| epochal::execute_batch(2, |_| work()));
            });
            s.named("after").submit(value.read(), |_| ());
        };
        let (pool, debug) = (PoolScheduler::new(3).unwrap(), DebugScheduler::new());
        for trace in [pool.route(), debug.route()].map(|route| record(&route, program)) {
            assert!(events(&trace, "X").iter().all(|it| it["name"] == "outer" || it["name"] == "after"));
            let summary = trace.summary();
            let [(outer, share), (after, _)] = &summary.critical_tasks[..] else { panic!("{summary}") };
            assert!(outer == "outer" && after == "after" && share.as_millis() >= 1, "{summary}");
            let (_, tasks, total) = summary.work_by_name.iter().find(|it| it.0 == "outer").unwrap();
            assert!(summary.tasks == 2 && *tasks == 1 && total.as_millis() >= 4, "{summary}");
            assert!(!summary.to_string().contains("guess"), "{summary}");
        }
    }

    fn a_name_keeps_its_colour_whichever_takes_longer() {
        let legend = |slow: &str| {
            let trace = record(&DebugScheduler::new(), |s| {
                for name in ["a", "b", "c"] {
                    let is_slow = name == slow;
                    s.named(name).submit((), move |()| is_slow.then(work));
                }
            });
            let svg = text(|to| trace.write_svg(to));
            Vec::from_iter(svg.lines().skip_while(|it| !it.contains(r#"width="12""#)).map(String::from))
        };
        assert!(legend("a").len() > 6);
        assert_eq!(legend("a"), legend("c"));
    }

    fn many_tasks_fold_into_a_node_and_a_total_for_each_name() {
        let trace: Trace = record(&DebugScheduler::new(), |s| {
            let mut total = Async::new(0);
            (0..400).for_each(|_| drop(s.named("add").submit(total.reduce(Sum), |sum| *sum += 1)));
            (0..30).for_each(|_| drop(s.named("read").submit(total.read(), |_| ())));
        });
        let dot = text(|to| trace.write_dot_by_name(to));
        assert_says(&dot, &["k0 [", "add", "400 tasks", "k1 [", "read", "30 tasks", "k0 -> k1 [label=\" 30\""]);
        assert_eq!(dot.matches("label=").count(), 4, "{dot}");

        let summary = trace.summary();
        let mut totals = Vec::from_iter(summary.work_by_name.iter().map(|it| (&*it.0, it.1)));
        totals.sort();
        assert_eq!(totals, [("add", 400), ("read", 30)]);
        assert_eq!(summary.work_by_name.iter().map(|it| it.2).sum::<Duration>(), summary.work);
        assert_says(&summary.to_string(), &["work by name:", "400 × add"]);
    }

    fn between_two_large_groups_each_task_has_an_arrow_and_the_longest_path_is_kept() {
        let trace = record(&DebugScheduler::new(), |s| {
            let mut total = Async::new(0);
            (0..100).for_each(|_| drop(s.named("add").submit(total.reduce(Sum), |_: &mut u8| ())));
            (0..100).for_each(|_| drop(s.named("read").submit(total.read(), |_| ())));
        });
        assert_eq!(events(&trace, "s").len(), 199);
        let longest = |name| {
            let slices = events(&trace, "X").into_iter().filter(|it| it["name"] == name);
            slices.map(|it| (it["dur"].as_f64().unwrap() * 1000.0).round() as u128).max().unwrap()
        };
        assert_eq!(trace.summary().critical_path.as_nanos(), longest("add") + longest("read"));
    }
}
