//! The two-dimensional block-cyclic layout, and what it makes each rank store and receive.

use mpi::Rank;

#[derive(Clone, Copy)]
pub struct Grid {
    pub rows: usize,
    pub columns: usize,
}

impl Grid {
    /// The squarest grid of that many ranks.
    pub fn of(ranks: usize) -> Self {
        let columns = (1..=ranks.isqrt()).rfind(|&side| ranks.is_multiple_of(side)).unwrap_or(1);
        Self { rows: ranks / columns, columns }
    }

    pub fn owner(self, i: usize, j: usize) -> Rank {
        (i % self.rows * self.columns + j % self.columns) as Rank
    }

    /// For each column of tiles, how many of other ranks' tiles the tasks of `rank` read.
    pub fn needs(self, rank: Rank, side: usize) -> Vec<u64> {
        // Tile (i, k) is read for those to its right, and for those in column i below the diagonal.
        let is_read = |i, k| {
            (k + 1..=i).any(|j| self.owner(i, j) == rank)
                || (i..side).any(|m| self.owner(m, i) == rank)
        };
        let column = |k| (k..side).filter(|&i| self.owner(i, k) != rank && is_read(i, k)).count();
        (0..side).map(|k| column(k) as u64).collect()
    }
}
