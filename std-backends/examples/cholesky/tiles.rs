//! A symmetric matrix, stored as the tiles on and below its diagonal.

use faer::Mat;
use std::ops::Range;

#[derive(Clone)]
pub struct Tiles<T> {
    pub size: usize,
    /// The side of a tile. The last ones are smaller if it does not divide the size.
    pub tile: usize,
    /// Row `i` has `i + 1` tiles. Those on the diagonal are stored whole.
    pub rows: Vec<Vec<T>>,
}

impl Tiles<Mat<f64>> {
    pub fn from_fn(size: usize, tile: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let mut tiles = Self { size, tile, rows: Vec::new() };
        for i in 0..size.div_ceil(tile) {
            let make = |j| {
                let (rows, columns) = (tiles.span(i), tiles.span(j));
                Mat::from_fn(rows.len(), columns.len(), |r, c| entry(i * tile + r, j * tile + c))
            };
            tiles.rows.push((0..=i).map(make).collect());
        }
        tiles
    }
}

impl<T> Tiles<T> {
    /// The matrix's rows that row `i` of the tiles covers.
    pub fn span(&self, i: usize) -> Range<usize> {
        i * self.tile..self.size.min((i + 1) * self.tile)
    }

    pub fn map<U>(self, mut f: impl FnMut(T) -> U) -> Tiles<U> {
        let rows = self.rows.into_iter().map(|row| row.into_iter().map(&mut f).collect());
        Tiles { size: self.size, tile: self.tile, rows: rows.collect() }
    }
}

/// The covariance of two of `size` evenly spaced points: an exponential kernel, plus noise.
pub fn covariance(size: usize) -> impl Fn(usize, usize) -> f64 {
    move |i, j| (-10.0 * i.abs_diff(j) as f64 / size as f64).exp() + if i == j { 0.1 } else { 0.0 }
}
