//! Real parsers accept each picture, and find the users' text in it as text.

use crate::traces::{events, record};
use epochal::diagnostics::{Snapshot, Trace};
use epochal::prelude::*;
use std::io::{self, Write};
use std::process::{Command, Stdio};

/// Each name, and how a picture shows it.
const NAMES: [(&str, &str); 7] = [
    ("say \"hi\" \\", "say \"hi\" \\"),
    ("two\nlines\r\t", r"two\nlines\r\t"),
    ("<script>a()</script>", "<script>a()</script>"),
    ("行列 ñ שלום 🦀", "行列 ñ שלום 🦀"),
    (r"&amp; \N \l ]]> {|}", r"&amp; \N \l ]]> {|}"),
    ("\0\u{1b}\u{ffff}", r"\u{0}\u{1b}\u{ffff}"),
    ("\"]; x -> y //", "\"]; x -> y //"),
];

fn submit_all(s: &impl Scheduler, values: &mut [Async<u8>]) {
    for (value, (name, _)) in values.iter_mut().zip(NAMES) {
        s.named(name).submit(value.write(), |_| ());
        s.named(name).submit(value.read(), |_| ());
    }
}

fn trace() -> Trace {
    let pool = PoolScheduler::new(2).unwrap();
    record(&pool, |s| submit_all(s, &mut NAMES.map(|(name, _)| Async::new(0).named(name))))
}

fn written(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[track_caller]
fn assert_shows_every_name(svg: &str) {
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(svg, options).unwrap();
    assert!(!document.descendants().any(|node| node.has_tag_name("script")));
    for (_, shown) in NAMES {
        let shows =
            |node: roxmltree::Node<'_, '_>| node.has_tag_name("text") && node.text() == Some(shown);
        assert!(document.descendants().any(shows), "{shown} is not in {svg}");
    }
}

/// `None` if Graphviz is not installed.
fn rendered(dot: &str) -> Option<String> {
    let mut command = Command::new("dot");
    command.arg("-Tsvg").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child =
        command.spawn().inspect_err(|why| eprintln!("skipped: dot cannot be run: {why}")).ok()?;
    child.stdin.take().unwrap().write_all(dot.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{dot}");
    Some(String::from_utf8(output.stdout).unwrap())
}

#[test]
fn json_keeps_each_name_exactly() {
    let slices = events(&trace(), "X");
    for (name, _) in NAMES {
        assert!(
            slices.iter().any(|slice| slice["name"] == name && slice["args"]["writes"][0] == name)
        );
    }
}

#[test]
fn the_timeline_is_xml_and_shows_each_name() {
    assert_shows_every_name(&written(|to| trace().write_svg(to)));
}

#[test]
fn graphviz_draws_a_trace_with_each_name() {
    let Some(svg) = rendered(&written(|to| trace().write_dot(to))) else { return };
    assert_shows_every_name(&svg);
    assert_eq!(
        (svg.matches("class=\"node\"").count(), svg.matches("class=\"edge\"").count()),
        (14, 7)
    );
}

#[test]
fn graphviz_draws_a_snapshot_with_each_name() {
    let (s, mut values) = (DebugScheduler::new(), NAMES.map(|(name, _)| Async::new(0).named(name)));
    let kept = values.each_mut().map(Async::write);
    submit_all(&s, &mut values);
    let snapshot = Snapshot::of(&s);
    kept.into_iter().for_each(|write| write.skip());
    s.run_all();
    assert!(!snapshot.to_string().contains(['\0', '\r', '\u{1b}']));
    let Some(svg) = rendered(&written(|to| snapshot.write_dot(to))) else { return };
    assert_shows_every_name(&svg);
}

#[test]
fn pictures_of_no_task_and_of_very_many_stay_valid_and_small() {
    let (s, mut value) = (DebugScheduler::new(), Async::new(0));
    for tasks in [0, 1, 30_000] {
        let trace = record(&s, |s| (0..tasks).for_each(|_| drop(s.submit(value.write(), |_| ()))));
        let (svg, dot) = (written(|to| trace.write_svg(to)), written(|to| trace.write_dot(to)));
        roxmltree::Document::parse(&svg).unwrap();
        assert!(svg.len() < 500_000 && !svg.contains("NaN") && !svg.contains("inf"));
        assert_eq!(dot.contains("not drawn: the last 28,000 tasks"), tasks == 30_000);
    }
}

#[test]
fn a_failed_write_is_reported() {
    assert!(trace().write_svg(&mut [0; 100][..]).is_err());
}
