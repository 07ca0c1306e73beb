//! The four tile kernels, each one sequential call of faer. LAPACK's names are in brackets.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, Mat, Par};

/// Replaces the lower triangle of `akk`, whose first row is `offset`, by its factor (potrf).
pub fn factor(akk: &mut Mat<f64>, offset: usize) -> Result<(), String> {
    factor_with(akk, Par::Seq).map_err(|LltError::NonPositivePivot { index }| {
        format!("the matrix is not positive definite: pivot {} is not positive", offset + index + 1)
    })
}

pub fn factor_with(a: &mut Mat<f64>, threads: Par) -> Result<(), LltError> {
    let scratch = cholesky_in_place_scratch::<f64>(a.nrows(), threads, Default::default());
    let mut memory = MemBuffer::new(scratch);
    let stack = MemStack::new(&mut memory);
    cholesky_in_place(a.as_mut(), Default::default(), threads, stack, Default::default()).map(drop)
}

/// `aik ← aik · akk⁻ᵀ` (trsm).
pub fn solve(akk: &Mat<f64>, aik: &mut Mat<f64>) {
    solve_lower_triangular_in_place(akk.as_ref(), aik.as_mut().transpose_mut(), Par::Seq);
}

/// `aii ← aii − aik · aikᵀ`, in the lower triangle (syrk).
pub fn update_diagonal(aik: &Mat<f64>, aii: &mut Mat<f64>) {
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    triangular::matmul(aii, lower, Accum::Add, aik, full, aik.transpose(), full, -1.0, Par::Seq);
}

/// `aij ← aij − aik · ajkᵀ` (gemm).
pub fn update(aik: &Mat<f64>, ajk: &Mat<f64>, aij: &mut Mat<f64>) {
    matmul(aij, Accum::Add, aik, ajk.transpose(), -1.0, Par::Seq);
}
