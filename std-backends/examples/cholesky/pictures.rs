//! Recording the run, for `--trace` and `--graph`.

use crate::tiles::Tiles;
use epochal::Async;
use epochal::diagnostics::Trace;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Pictures {
    /// Writes a timeline, and says where the time went: FILE.svg for a browser, or with the feature `perfetto` FILE.json
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Writes the task graph, for Graphviz
    #[arg(long, value_name = "FILE")]
    graph: Option<PathBuf>,
    /// Gives that graph one node for each kind of kernel, and not for each task
    #[arg(long, requires = "graph")]
    by_name: bool,
}

impl Pictures {
    /// Whether any is asked for. A file that cannot be written is better found before a long run.
    pub fn are_wanted(&self) -> Result<bool, String> {
        self.trace.as_deref().map(timeline_writer).transpose()?;
        for path in self.trace.iter().chain(&self.graph) {
            File::options().append(true).create(true).open(path).map_err(explain(path))?;
        }
        Ok(self.trace.is_some() || self.graph.is_some())
    }

    pub fn write(&self, trace: &Trace) -> Result<(), String> {
        if let Some(path) = &self.trace {
            let write = timeline_writer(path)?;
            File::create(path).and_then(|file| write(trace, file)).map_err(explain(path))?;
        }
        if let Some(path) = &self.graph {
            let write: Writer =
                if self.by_name { Trace::write_dot_by_name } else { Trace::write_dot };
            File::create(path).and_then(|file| write(trace, file)).map_err(explain(path))?;
        }
        Ok(())
    }
}

type Writer = fn(&Trace, File) -> io::Result<()>;

fn timeline_writer(path: &Path) -> Result<Writer, String> {
    match path.extension().map(|it| it.to_ascii_lowercase()) {
        Some(extension) if extension == "svg" => Ok(Trace::write_svg),
        #[cfg(feature = "perfetto")]
        Some(extension) if extension == "json" => Ok(Trace::write_json),
        _ => Err(format!(
            "{}: a trace is FILE.svg, or FILE.json with --features perfetto",
            path.display()
        )),
    }
}

fn explain(path: &Path) -> impl FnOnce(io::Error) -> String {
    move |why| format!("{}: {why}", path.display())
}

pub fn name_tiles<T>(tiles: Tiles<Async<T>>) -> Tiles<Async<T>> {
    let mut names = (0..).flat_map(|i| (0..=i).map(move |j| format!("A[{i},{j}]")));
    tiles.map(|tile| tile.named(names.next().expect("the names never end")))
}
