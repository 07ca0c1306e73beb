//! A tile that can travel between ranks: it is serialised as its columns.

use faer::Mat;
use serde::{Deserialize, Serialize, Serializer};

#[derive(Deserialize)]
#[serde(from = "Vec<Vec<f64>>")]
pub struct Tile(pub Mat<f64>);

impl Serialize for Tile {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..self.0.ncols()).map(|j| self.0.col_as_slice(j)))
    }
}

impl From<Vec<Vec<f64>>> for Tile {
    fn from(columns: Vec<Vec<f64>>) -> Self {
        let mut tile = Mat::zeros(columns.first().map_or(0, Vec::len), columns.len());
        for (j, column) in columns.iter().enumerate() {
            tile.col_as_slice_mut(j).copy_from_slice(column);
        }
        Self(tile)
    }
}
