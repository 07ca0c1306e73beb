//! The two-dimensional block-cyclic layout.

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
}
