//! Reading a Matrix Market file, and refusing a matrix that cannot be factorised.

use crate::text;
use crate::tiles::Tiles;
use faer::Mat;
use nalgebra_sparse::io::{MatrixMarketScalar, load_coo_from_matrix_market_str};
use nalgebra_sparse::{CooMatrix, CscMatrix};
use std::panic;
use std::path::Path;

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
    let entries = read_entries(path)?;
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

fn read_entries(path: &Path) -> Result<CooMatrix<f64>, String> {
    let text = text::read(path)?;
    parse(&text).map_err(|reason| match text::first_binary_line(&text) {
        None => reason,
        Some(line) => format!(
            "not a valid Matrix Market file: line {line} is not text; unpack it first if it is an \
             archive, or is packed with anything but gzip"
        ),
    })
}

fn parse(text: &str) -> Result<CooMatrix<f64>, String> {
    // The parser knows no byte-order mark, and no blank line before the sizes.
    let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty());
    let text = Vec::from_iter(lines).join("\n");
    let header = text.lines().next().filter(|line| line.starts_with("%%"));
    let header = header.unwrap_or_default().to_lowercase();
    if header.contains("integer") {
        let integers = load::<i64>(&text)?;
        let mut reals = CooMatrix::new(integers.nrows(), integers.ncols());
        integers.triplet_iter().for_each(|(i, j, &x)| reals.push(i, j, x as f64));
        return Ok(reals);
    }
    match ["complex", "pattern"].into_iter().find(|field| header.contains(field)) {
        Some(field) => Err(format!("it is a {field} matrix, and must be real or integer")),
        None => load(&text),
    }
}

fn load<T: MatrixMarketScalar>(text: &str) -> Result<CooMatrix<T>, String> {
    // The parser panics on an index that overflows.
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| ()));
    let loaded = panic::catch_unwind(|| load_coo_from_matrix_market_str(text));
    panic::set_hook(hook);
    loaded.or(Err("a size or an index is too large"))?.map_err(|error| {
        // Its messages have several lines, and quote the file.
        let words = Vec::from_iter(error.message().split_whitespace()).join(" ");
        let plain = |it| if matches!(it, ' '..='~') { it } else { '?' };
        let reason = String::from_iter(words.chars().map(plain).take(300));
        format!("not a valid Matrix Market file: {reason}")
    })
}
