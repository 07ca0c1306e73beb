//! The run as a timeline: a row for each worker, and a colour for each kind of task.

use super::Trace;
use super::kinds::Kinds;
use super::offloaded::DeviceSlice;
use super::trace::Slice;
use crate::diagnostics::text::{one_line, shortened};
use std::io::{self, Write};
use std::time::Duration;

/// Okabe and Ito's, which readers with colour blindness can tell apart.
pub(super) const COLOURS: [&str; 7] =
    ["#56b4e9", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#0072b2", "#f0e442"];
const WIDTH: f64 = 1000.0;
const LEFT: f64 = 150.0;
const PLOT: f64 = WIDTH - LEFT - 30.0;
const TOP: f64 = 40.0;
const ROW: f64 = 38.0;
const BAR: f64 = 26.0;
const LEGEND_COLUMNS: usize = 5;

pub(super) fn colour(kind: usize) -> &'static str {
    COLOURS.get(kind).unwrap_or(&"#999999")
}

fn text(raw: &str, most: usize) -> String {
    html_escape::encode_text(&one_line(&shortened(raw, most))).into()
}

struct Timeline<'a> {
    trace: &'a Trace,
    kinds: Vec<usize>,
    start: u64,
    /// Pixels for a nanosecond.
    scale: f64,
}

/// Some time on a row. With a label it is a device's copy, and otherwise its task's own work.
struct Bar {
    start: u64,
    end: u64,
    task: Option<usize>,
    label: Option<&'static str>,
    is_critical: bool,
}

/// Each row's name, and its bars by their start.
fn rows(trace: &Trace) -> Vec<(&str, Vec<Bar>)> {
    let mut rows = Vec::from_iter(trace.tracks.iter().map(|name| (name.as_str(), Vec::new())));
    for &Slice { task, track, start, end, .. } in &trace.slices {
        let is_critical = trace.tasks[task].is_critical;
        rows[track].1.push(Bar { start, end, task: Some(task), label: None, is_critical });
    }
    let bar = |&DeviceSlice { label, task, start, end }: &DeviceSlice| Bar {
        start,
        end,
        task,
        label,
        is_critical: false,
    };
    rows.extend(
        trace
            .device_tracks
            .iter()
            .map(|(name, slices)| (name.as_str(), slices.iter().map(bar).collect())),
    );
    rows
}

pub(super) fn write(trace: &Trace, mut to: impl Write) -> io::Result<()> {
    let ((start, end), Kinds { of_tasks: kinds, all: labels }) =
        (trace.span(), Kinds::new(trace, COLOURS.len()));
    let timeline = Timeline { trace, kinds, start, scale: PLOT / (end - start).max(1) as f64 };
    let mut legend = Vec::from_iter(
        labels.iter().enumerate().take(COLOURS.len()).map(|(kind, it)| (colour(kind), &*it.label)),
    );
    legend.extend((labels.len() > COLOURS.len()).then_some((colour(usize::MAX), "others")));
    legend.push(("#000000", "on the critical path"));
    let rows = rows(trace);
    let bottom = TOP + ROW * rows.len() as f64;
    let height = bottom + 36.0 + 20.0 * legend.len().div_ceil(LEGEND_COLUMNS) as f64;

    writeln!(
        to,
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">"##
    )?;
    writeln!(to, r##"<rect width="100%" height="100%" fill="#ffffff"/>"##)?;
    let summary = trace.summary().to_string();
    let heading = Vec::from_iter(summary.lines().take(2)).join("; ");
    writeln!(to, r#"<text x="{LEFT}" y="16">{}</text>"#, text(&heading, 200))?;
    if let Some(warning) = trace.dropped.warning() {
        writeln!(to, r##"<text x="{LEFT}" y="32" fill="#c62828">{warning}</text>"##)?;
    }
    timeline.write_axis(&mut to, end - start, bottom)?;

    for (track, (name, slices)) in rows.into_iter().enumerate() {
        let y = TOP + ROW * track as f64;
        writeln!(
            to,
            r#"<text x="{}" y="{}" text-anchor="end">{}</text>"#,
            LEFT - 8.0,
            y + 17.0,
            text(name, 20)
        )?;
        timeline.write_row(&mut to, &slices, y)?;
    }
    for (index, (colour, label)) in legend.into_iter().enumerate() {
        let x = LEFT + PLOT / LEGEND_COLUMNS as f64 * (index % LEGEND_COLUMNS) as f64;
        let y = bottom + 30.0 + 20.0 * (index / LEGEND_COLUMNS) as f64;
        let (drop, height) = if colour == "#000000" { (5.0, 3) } else { (0.0, 12) };
        writeln!(
            to,
            r#"<rect x="{x}" y="{}" width="12" height="{height}" fill="{colour}"/>"#,
            y + drop
        )?;
        // The end of a path says most.
        let file = label.rsplit_once('/').map(|it| it.1).filter(|it| it.contains(".rs:"));
        writeln!(
            to,
            r#"<text x="{}" y="{}">{}</text>"#,
            x + 17.0,
            y + 10.0,
            text(file.unwrap_or(label), 22)
        )?;
    }
    writeln!(to, "</svg>")?;
    to.flush()
}

impl Timeline<'_> {
    fn x(&self, time: u64) -> f64 {
        LEFT + (time - self.start) as f64 * self.scale
    }

    fn write_axis(&self, to: &mut impl Write, length: u64, bottom: f64) -> io::Result<()> {
        let steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
        let step = steps.into_iter().find(|step| length / step < 10).unwrap_or(length);
        for time in (0..=length / step).map(|tick| tick * step) {
            let (x, label) = (self.x(self.start + time), Duration::from_nanos(time));
            writeln!(to, r##"<path d="M{x:.1} {}V{bottom}" stroke="#dddddd"/>"##, TOP - 4.0)?;
            let label = if time == 0 { "0".into() } else { format!("{label:?}") };
            writeln!(
                to,
                r#"<text x="{x:.1}" y="{}" text-anchor="middle">{label}</text>"#,
                bottom + 14.0
            )?;
        }
        Ok(())
    }

    fn title(&self, bar: &Bar) -> String {
        let task = bar.task.filter(|_| bar.label.is_none()).map(|task| &self.trace.tasks[task]);
        let name = task.map(|task| task.name()).or(bar.label.map(Into::into)).unwrap_or_default();
        let reason =
            task.and_then(|task| task.reason.as_ref()).map(|it| format!(": {}", text(it, 400)));
        format!(
            "{}, {:.1?}{}",
            text(&name, 200),
            Duration::from_nanos(bar.end - bar.start),
            reason.unwrap_or_default()
        )
    }

    /// Slices that fit into one pixel are drawn as one, as pale as the worker was idle there.
    fn write_row(&self, to: &mut impl Write, mut slices: &[Bar], y: f64) -> io::Result<()> {
        while let [first, others @ ..] = slices {
            let x = self.x(first.start);
            let together = others.iter().take_while(|slice| self.x(slice.end) < x + 1.0).count();
            let group;
            (group, slices) = slices.split_at(1 + together);
            let length = |slice: &Bar| slice.end - slice.start;
            let longest = group.iter().max_by_key(|it| length(it)).unwrap_or(first);
            let width = (self.x(group[together].end) - x).max(0.2);
            let busy = (group.iter().map(length).sum::<u64>() as f64 * self.scale / width)
                .clamp(0.25, 1.0);
            let title = match together {
                0 => self.title(first),
                _ => format!("{} activations", group.len()),
            };
            // A gap sets neighbours of one colour apart.
            let kind =
                longest.task.filter(|_| longest.label.is_none()).map(|task| self.kinds[task]);
            let (fill, width) =
                (colour(kind.unwrap_or(usize::MAX)), if width > 3.0 { width - 0.7 } else { width });
            let pale =
                if busy < 0.995 { format!(r#" opacity="{busy:.2}""#) } else { String::new() };
            writeln!(
                to,
                r#"<rect x="{x:.2}" y="{y}" width="{width:.2}" height="{BAR}" fill="{fill}"{pale}><title>{title}</title></rect>"#
            )?;
            if group.iter().any(|slice| slice.is_critical) {
                writeln!(
                    to,
                    r#"<rect x="{x:.2}" y="{}" width="{width:.2}" height="3"/>"#,
                    y + BAR + 2.0
                )?;
            }
        }
        Ok(())
    }
}
