//! Tiled Cholesky factorisation. The algorithm is in `factorise.rs`.

mod check;
mod factorise;
mod input;
mod kernels;
#[cfg(feature = "numa")]
mod numa;
mod on_host;
mod pictures;
#[cfg(test)]
mod tests;
mod text;
mod tiles;

use clap::{Parser, ValueEnum};
use epochal::diagnostics::{Recording, Trace};
use epochal::prelude::*;
use factorise::{Layout, factorise};
use faer::Mat;
use indicatif::{ProgressBar, ProgressStyle};
use on_host::OnHost;
use std::fmt;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use tiles::Tiles;

/// Factorises a symmetric positive definite matrix, with one task for each tile kernel.
#[derive(Parser)]
#[command(name = "cholesky")]
struct Arguments {
    /// A Matrix Market file, plain or gzipped: real or integer, with at most 20000 rows [default: a covariance matrix]
    #[arg(value_name = "FILE.mtx[.gz]")]
    file: Option<PathBuf>,
    /// The size of the covariance matrix, at most 20000
    #[arg(long, value_name = "N", default_value_t = 4096, conflicts_with = "file")]
    size: usize,
    /// The side of a tile
    #[arg(long, value_name = "B", default_value = "256")]
    tile: NonZeroUsize,
    /// How many threads run tasks [default: one for each CPU]
    #[arg(long, value_name = "T")]
    threads: Option<NonZeroUsize>,
    #[arg(long, value_enum, default_value_t = Kind::Pool)]
    scheduler: Kind,
    #[command(flatten)]
    pictures: pictures::Pictures,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// Work stealing, on several threads
    Pool,
    /// One thread, in a repeatable order
    Debug,
    /// Tiles and threads spread over the NUMA nodes; it needs `--features numa`
    Numa,
}

#[derive(Debug)]
struct Report {
    size: usize,
    log_determinant: f64,
    residual: f64,
    tasks: usize,
    time: Duration,
    /// Lines on where the work ran.
    machine: String,
    trace: Option<Trace>,
}

fn main() -> ExitCode {
    let print = |report| write!(io::stdout(), "{report}").map_err(|error| error.to_string());
    match run(&Arguments::parse()).and_then(print) {
        Ok(()) => ExitCode::SUCCESS,
        Err(reason) => {
            eprintln!("cholesky: {reason}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &Arguments) -> Result<Report, String> {
    let (size, tile) = (arguments.size, arguments.tile.get());
    let matrix = match &arguments.file {
        Some(path) => {
            input::read(path, tile).map_err(|why| format!("{}: {why}", path.display()))?
        }
        None => {
            input::check_size(size, tile)?;
            Tiles::from_fn(size, tile, tiles::covariance(size))
        }
    };
    let record = arguments.pictures.are_wanted()?;
    let values = || matrix.clone().map(Async::new);
    let on_pool = |pool: PoolScheduler| measure(&pool, &matrix, values(), record);
    let report = match (arguments.scheduler, arguments.threads.map(NonZeroUsize::get)) {
        (Kind::Debug, _) => measure(&DebugScheduler::new(), &matrix, values(), record),
        (Kind::Pool, None) => PoolScheduler::builder().build().and_then(on_pool),
        (Kind::Pool, Some(threads)) => PoolScheduler::new(threads).and_then(on_pool),
        #[cfg(feature = "numa")]
        (Kind::Numa, threads) => numa::run(threads, &matrix, record),
        #[allow(unreachable_patterns, reason = "with the feature")]
        (Kind::Numa, _) => return Err("--scheduler numa needs a build with --features numa".into()),
    };
    let report = report.map_err(|error| error.cause().to_string())?;
    report.trace.iter().try_for_each(|trace| arguments.pictures.write(trace))?;
    Ok(report)
}

/// Factorises `values`, which are a copy of `matrix`.
fn measure(
    s: &impl Scheduler,
    matrix: &Tiles<Mat<f64>>,
    values: Tiles<Async<Mat<f64>>>,
    record: bool,
) -> Result<Report, epochal::Error> {
    let mut values = if record { pictures::name_tiles(values) } else { values };
    let recording = record.then(|| Recording::start(s)).transpose()?;
    let side = matrix.rows.len();
    let bar = progress_bar(side);
    let progress = bar.clone();
    let start = Instant::now();
    // The work that is left falls with the cube of the columns that are left.
    let on_column = move |k: usize| progress.set_position((side.pow(3) - (side - k).pow(3)) as u64);
    let layout = Layout { size: matrix.size, tile: matrix.tile };
    factorise(s, &mut OnHost::new(layout, on_column), layout, &mut values.rows);
    // The last tile depends on all others, so a bad pivot anywhere arrives here.
    let outcome = values.rows[side - 1][side - 1].get_wait().map(drop);
    let time = start.elapsed();
    bar.finish_and_clear();
    s.run_all();
    outcome?;
    let trace = recording.map(Recording::finish);

    let factor = values.map(|mut tile| tile.take_wait().expect("the last tile would have failed"));
    let (log_determinant, residual) =
        (check::log_determinant(&factor), check::residual(matrix, &factor));
    Ok(Report {
        size: matrix.size,
        log_determinant,
        residual,
        tasks: side * (side + 1) * (side + 2) / 6,
        time,
        machine: String::new(),
        trace,
    })
}

/// It is drawn only on a terminal.
fn progress_bar(side: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("factorising {wide_bar} {percent}%");
    ProgressBar::new(side.pow(3) as u64).with_style(style.expect("the template is valid"))
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.time.as_secs_f64();
        writeln!(f, "size: {}", self.size)?;
        writeln!(f, "log-determinant: {}", self.log_determinant)?;
        writeln!(f, "residual: {:.3e}", self.residual)?;
        writeln!(f, "tasks: {}", self.tasks)?;
        writeln!(f, "time: {seconds:.4} s")?;
        writeln!(f, "GFLOP/s: {:.2}", (self.size as f64).powi(3) / 3.0 / seconds / 1e9)?;
        f.write_str(&self.machine)?;
        self.trace.iter().try_for_each(|trace| writeln!(f, "\n{}", trace.summary()))
    }
}
