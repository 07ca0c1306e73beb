//! The same tile kernels in faer.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, MatMut, MatRef, Par};

type Outcome = Result<(), epochal::BoxError>;

fn tile(items: &[f64], rows: i32) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(items, rows as usize, items.len() / rows as usize)
}

fn tile_mut(items: &mut [f64], rows: i32) -> MatMut<'_, f64> {
    let columns = items.len() / rows as usize;
    MatMut::from_column_major_slice_mut(items, rows as usize, columns)
}

pub fn factor(n: i32, akk: &mut [f64], bad: &mut [i32]) -> Outcome {
    let mut memory =
        MemBuffer::new(cholesky_in_place_scratch::<f64>(n as usize, Par::Seq, Default::default()));
    let (a, stack) = (tile_mut(akk, n), MemStack::new(&mut memory));
    bad[0] = match cholesky_in_place(a, Default::default(), Par::Seq, stack, Default::default()) {
        Ok(_) => 0,
        Err(LltError::NonPositivePivot { index }) => index as i32 + 1,
    };
    Ok(())
}

pub fn solve([m, n]: [i32; 2], akk: &[f64], aik: &mut [f64]) -> Outcome {
    solve_lower_triangular_in_place(tile(akk, n), tile_mut(aik, m).transpose_mut(), Par::Seq);
    Ok(())
}

pub fn update_diagonal([m, _]: [i32; 2], aik: &[f64], aii: &mut [f64]) -> Outcome {
    let (aik, lower, full) =
        (tile(aik, m), BlockStructure::TriangularLower, BlockStructure::Rectangular);
    triangular::matmul(
        tile_mut(aii, m),
        lower,
        Accum::Add,
        aik,
        full,
        aik.transpose(),
        full,
        -1.0,
        Par::Seq,
    );
    Ok(())
}

pub fn update([m, n]: [i32; 2], aik: &[f64], ajk: &[f64], aij: &mut [f64]) -> Outcome {
    matmul(tile_mut(aij, m), Accum::Add, tile(aik, m), tile(ajk, n).transpose(), -1.0, Par::Seq);
    Ok(())
}
