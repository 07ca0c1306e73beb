//! The four tile kernels, each one sequential call of faer. `factorise.rs` says what they do.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, Mat, MatMut, MatRef, Par};

/// A tile's storage: a matrix, or its columns one after another.
pub trait Stored {
    fn view(&self, rows: usize) -> MatRef<'_, f64>;

    fn view_mut(&mut self, rows: usize) -> MatMut<'_, f64>;
}

impl Stored for Mat<f64> {
    fn view(&self, _: usize) -> MatRef<'_, f64> {
        self.as_ref()
    }

    fn view_mut(&mut self, _: usize) -> MatMut<'_, f64> {
        self.as_mut()
    }
}

macro_rules! stored_by_columns {
    ($($type:ty),*) => {$(
        impl Stored for $type {
            fn view(&self, rows: usize) -> MatRef<'_, f64> {
                MatRef::from_column_major_slice(self, rows, self.len() / rows)
            }

            fn view_mut(&mut self, rows: usize) -> MatMut<'_, f64> {
                let columns = self.len() / rows;
                MatMut::from_column_major_slice_mut(self, rows, columns)
            }
        }
    )*};
}
stored_by_columns!([f64], Vec<f64>);

/// The error is the number of the first pivot that is not positive, from 1.
pub fn factor(akk: MatMut<'_, f64>, threads: Par) -> Result<(), usize> {
    let mut memory =
        MemBuffer::new(cholesky_in_place_scratch::<f64>(akk.nrows(), threads, Default::default()));
    let outcome = cholesky_in_place(
        akk,
        Default::default(),
        threads,
        MemStack::new(&mut memory),
        Default::default(),
    );
    outcome.map(drop).map_err(|LltError::NonPositivePivot { index }| index + 1)
}

pub fn solve<S: Stored + ?Sized>([m, n]: [usize; 2], akk: &S, aik: &mut S) {
    solve_lower_triangular_in_place(akk.view(n), aik.view_mut(m).transpose_mut(), Par::Seq);
}

pub fn update_diagonal<S: Stored + ?Sized>([m, _]: [usize; 2], aik: &S, aii: &mut S) {
    let (aik, lower, full) =
        (aik.view(m), BlockStructure::TriangularLower, BlockStructure::Rectangular);
    triangular::matmul(
        aii.view_mut(m),
        lower,
        Accum::Add,
        aik,
        full,
        aik.transpose(),
        full,
        -1.0,
        Par::Seq,
    );
}

pub fn update<S: Stored + ?Sized>([m, n]: [usize; 2], aik: &S, ajk: &S, aij: &mut S) {
    matmul(aij.view_mut(m), Accum::Add, aik.view(m), ajk.view(n).transpose(), -1.0, Par::Seq);
}
