//! Compresses a file of any size to gzip in constant memory: one task reads it, many compress its
//! chunks, and the main thread writes them in order. Ctrl-C stops it, and leaves no output.

use clap::Parser;
use epochal::prelude::*;
use epochal::{BoxError, Pipeline, StopToken};
use flate2::{Compression, write::GzEncoder};
use futures_util::{Stream, StreamExt};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const CHUNK_BYTES: u64 = 1 << 20;

/// Compresses a file to gzip, in parallel and in constant memory.
#[derive(Parser)]
struct Arguments {
    input: PathBuf,
    /// It must not exist yet.
    output: PathBuf,
}

/// The last chunk is short, and may be empty: so an empty file gives valid gzip too.
fn chunks<R: Read>(
    open: impl FnOnce() -> io::Result<R>,
) -> impl Stream<Item = io::Result<Vec<u8>>> {
    async_stream::try_stream! {
        let mut input = epochal::blocking(open)?;
        let mut is_full = true;
        while is_full {
            let mut chunk = Vec::with_capacity(CHUNK_BYTES as usize);
            let read = epochal::blocking(|| input.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk));
            is_full = read? as u64 == CHUNK_BYTES;
            yield chunk;
        }
    }
}

/// gzip allows one such member after another.
fn to_member(chunk: Vec<u8>) -> Result<Vec<u8>, BoxError> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&chunk)?;
    Ok(encoder.finish()?)
}

fn compress<R: Read + Send + 'static>(
    pool: &PoolScheduler,
    stop: &StopToken,
    open: impl FnOnce() -> io::Result<R> + Send + 'static,
    mut output: impl Write,
) -> Result<(), BoxError> {
    let mut members = Pipeline::new(&pool.under(stop), 2, chunks(open))
        .parallel_map(2 * pool.participants(), to_member)
        // A read that is stuck, as on a pipe, cannot be cancelled and is not waited for.
        .take_until(stop.stopped());
    while let Some(member) = pool.block_on(members.next()) {
        output.write_all(&member.map_err(|error| format!("the input: {}", error.cause()))?)?;
    }
    if stop.is_stopped() { Err("it was stopped".into()) } else { Ok(()) }
}

fn run(Arguments { input, output }: &Arguments, stop: &StopToken) -> Result<(), BoxError> {
    if output.exists() {
        return Err("the output exists already".into());
    }
    let pool = PoolScheduler::builder().build()?;
    // It is removed unless it gets its name below.
    let mut unfinished = tempfile::Builder::new()
        .make_in(output.parent().unwrap_or(Path::new(".")), |path| File::create_new(path))?;
    let input = input.clone();
    compress(&pool, stop, || File::open(input), &mut unfinished)?;
    unfinished.persist_noclobber(output)?;
    Ok(())
}

fn run_until_ctrl_c(arguments: &Arguments) -> u8 {
    let stop = StopToken::new();
    let on_ctrl_c = stop.clone();
    let handled = ctrlc::set_handler(move || on_ctrl_c.stop());
    let Err(error) = handled.map_err(BoxError::from).and_then(|()| run(arguments, &stop)) else {
        return 0;
    };
    let (input, output) = (arguments.input.display(), arguments.output.display());
    if stop.is_stopped() {
        eprintln!("stopped; {output} was not written");
        return 130;
    }
    eprintln!("error: cannot compress {input} to {output}: {error}");
    1
}

fn main() -> ExitCode {
    run_until_ctrl_c(&Arguments::parse()).into()
}

#[cfg(test)]
mod tests;
