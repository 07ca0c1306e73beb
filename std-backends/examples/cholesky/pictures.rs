//! Recording the run, for `--trace` and `--graph`.

use crate::tiles::Tiles;
use epochal::Async;
use epochal::diagnostics::Trace;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Pictures {
    /// Writes a timeline, and says where the time went: FILE.svg for a browser, or else JSON for Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Writes the task graph, for Graphviz
    #[arg(long, value_name = "FILE")]
    graph: Option<PathBuf>,
}

impl Pictures {
    /// Whether any is asked for. A file that cannot be written is better found before a long run.
    pub fn are_wanted(&self) -> Result<bool, String> {
        for path in self.trace.iter().chain(&self.graph) {
            File::options().append(true).create(true).open(path).map_err(explain(path))?;
        }
        Ok(self.trace.is_some() || self.graph.is_some())
    }

    pub fn write(&self, trace: &Trace) -> Result<(), String> {
        if let Some(path) = &self.trace {
            let is_svg = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("svg"));
            let write = |file| if is_svg { trace.write_svg(file) } else { trace.write_json(file) };
            File::create(path).and_then(write).map_err(explain(path))?;
        }
        if let Some(path) = &self.graph {
            File::create(path).and_then(|file| trace.write_dot(file)).map_err(explain(path))?;
        }
        Ok(())
    }
}

fn explain(path: &Path) -> impl FnOnce(io::Error) -> String {
    move |why| format!("{}: {why}", path.display())
}

pub fn name_tiles<T>(tiles: Tiles<Async<T>>) -> Tiles<Async<T>> {
    let mut names = (0..).flat_map(|i| (0..=i).map(move |j| format!("A[{i},{j}]")));
    tiles.map(|tile| tile.named(names.next().expect("the names never end")))
}
