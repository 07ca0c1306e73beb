//! Reading a Matrix Market file, and refusing a matrix that cannot be factorised.

use crate::tiles::Tiles;
use faer::Mat;
use nalgebra_sparse::io::{MatrixMarketErrorKind, load_coo_from_matrix_market_str};
use nalgebra_sparse::{CooMatrix, CscMatrix};
use std::path::Path;
use std::{fs, panic};

/// The matrix is stored dense, twice: about 3 GiB at this size.
pub const LARGEST_SIZE: usize = 20_000;
/// About 22 million tasks.
const MOST_TILES_PER_SIDE: usize = 512;
/// How far two mirrored entries may differ, relative to the larger: rounding, and no more.
const ASYMMETRY: f64 = 1e-12;

pub fn check_size(size: usize, tile: usize) -> Result<(), String> {
    if !(1..=LARGEST_SIZE).contains(&size) {
        return Err(format!("the size is {size}, and must be from 1 to {LARGEST_SIZE}"));
    }
    match size.div_ceil(MOST_TILES_PER_SIDE) {
        least if tile < least => Err(format!("--tile must be at least {least} for size {size}")),
        _ => Ok(()),
    }
}

pub fn read(path: &Path, tile: usize) -> Result<Tiles<Mat<f64>>, String> {
    let bytes = fs::read(path).map_err(|error| error.to_string())?;
    let entries = parse(&String::from_utf8_lossy(&bytes))?;
    let (size, columns) = (entries.nrows(), entries.ncols());
    if size != columns {
        return Err(format!("the matrix is not square: it is {size} by {columns}"));
    }
    check_size(size, tile)?;
    let entries = CscMatrix::from(&entries);
    let mut tiles = Tiles::from_fn(size, tile, |_, _| 0.0);
    if let Some((i, j, x)) = entries.triplet_iter().find(|(.., x)| !x.is_finite()) {
        return Err(format!("the matrix is not finite: entry ({}, {}) is {x}", i + 1, j + 1));
    }
    for (i, j, &x) in entries.triplet_iter() {
        let mirrored = entries.index_entry(j, i).into_value();
        if (x - mirrored).abs() > ASYMMETRY * x.abs().max(mirrored.abs()) {
            let (i, j) = (i + 1, j + 1);
            return Err(format!(
                "the matrix is not symmetric: entry ({i}, {j}) is {x}, but ({j}, {i}) is {mirrored}"
            ));
        }
        if let Some(target) = tiles.rows[i / tile].get_mut(j / tile) {
            target[(i % tile, j % tile)] = x;
        }
    }
    Ok(tiles)
}

fn parse(text: &str) -> Result<CooMatrix<f64>, String> {
    // The parser knows no byte-order mark, and no blank line before the sizes.
    let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty());
    let text = Vec::from_iter(lines).join("\n");
    // It panics on an index that overflows.
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| ()));
    let parsed = panic::catch_unwind(|| load_coo_from_matrix_market_str(&text));
    panic::set_hook(hook);
    parsed.or(Err("a size or an index is too large"))?.map_err(|error| match error.kind() {
        MatrixMarketErrorKind::TypeMismatch => {
            let header = text.lines().next().unwrap_or_default();
            format!("only real and integer matrices can be factorised, and this is \"{header}\"")
        }
        _ => {
            let words = error.message().split_whitespace().take(60).flat_map(|word| [word, " "]);
            let reason =
                String::from_iter(words.flat_map(str::chars).filter(|c| !c.is_control()).take(300));
            format!("not a valid Matrix Market file: {}", reason.trim_end())
        }
    })
}
