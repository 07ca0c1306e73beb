//! The run in Chrome's trace event format.

use super::Trace;
use super::entry::Use;
use super::replay::Reason;
use serde_json::{Value, json};
use std::io::{self, Write};

pub(super) fn write(trace: &Trace, mut to: impl Write) -> io::Result<()> {
    let micros = |nanos: u64| nanos as f64 / 1000.0;
    let title =
        trace.dropped.warning().map_or("Epochal".into(), |warning| format!("Epochal: {warning}"));
    let title = json!({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": title}});
    write!(to, "{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{title}")?;
    let mut emit = |event: Value| write!(to, ",\n{event}");

    let tracks = trace.tracks.iter().chain(trace.device_tracks.iter().map(|(name, _)| name));
    for (track, name) in tracks.enumerate() {
        emit(
            json!({"ph": "M", "pid": 1, "tid": track + 1, "name": "thread_name", "args": {"name": name}}),
        )?;
    }
    for slice in &trace.slices {
        let task = &trace.tasks[slice.task];
        let names = |writes| {
            let values =
                task.declared.iter().filter(move |access| (access.1 != Use::Read) == writes);
            Vec::from_iter(
                values.filter_map(|(value, _)| trace.value_names.get(value).map(|it| it.as_str())),
            )
        };
        let mut args = json!({"submitted at": task.place(), "critical": task.is_critical, "reads": names(false), "writes": names(true)});
        task.reason.iter().for_each(|reason| args["placed"] = reason.as_str().into());
        emit(json!({
            "ph": "X", "pid": 1, "tid": slice.track + 1, "cat": "task", "name": task.name(),
            "ts": micros(slice.start), "dur": micros(slice.end - slice.start), "args": args,
        }))?;
    }
    for (track, (_, slices)) in (trace.tracks.len() + 1..).zip(&trace.device_tracks) {
        for slice in slices {
            let task = slice.task.map(|task| &trace.tasks[task]);
            emit(json!({
                "ph": "X", "pid": 1, "tid": track, "cat": "device", "name": trace.name_of(slice),
                "ts": micros(slice.start), "dur": micros(slice.end - slice.start),
                "args": {"task": task.map(|it| it.name()), "placed": task.and_then(|it| it.reason.as_ref())},
            }))?;
        }
    }
    for &(at, bytes) in &trace.bytes_alive {
        emit(
            json!({"ph": "C", "pid": 1, "name": "bytes alive", "ts": micros(at), "args": {"bytes": bytes}}),
        )?;
    }
    for (id, edge) in trace.edges.iter().enumerate() {
        let name = match edge.reason {
            Reason::Wrote(value) | Reason::Read(value) => {
                trace.value_names.get(&value).map_or("value", |it| it)
            }
            Reason::Spawned => "spawn",
            Reason::Joined => "join",
        };
        for (phase, (slice, at)) in [("s", edge.from), ("f", edge.to)] {
            // An arrow belongs to the slice that encloses its time, so that must lie inside.
            let slice = &trace.slices[slice];
            let at = at.max(slice.start + 1).min(slice.end - 1);
            emit(json!({
                "ph": phase, "bp": "e", "pid": 1, "tid": slice.track + 1, "cat": "dependency", "name": name,
                "id": id + 1, "ts": micros(at),
            }))?;
        }
    }
    writeln!(to, "\n]}}")?;
    to.flush()
}
