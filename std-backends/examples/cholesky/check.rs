//! What is computed from the factor L: the log-determinant, and a check against the original.

use crate::tiles::Tiles;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Mat, Par};

pub fn log_determinant(l: &Tiles<Mat<f64>>) -> f64 {
    let diagonal = l.rows.iter().enumerate().map(|(k, row)| row[k].diagonal().column_vector());
    2.0 * diagonal.flat_map(|pivots| pivots.iter()).map(|pivot| pivot.ln()).sum::<f64>()
}

/// Solves A x = b through L, and returns ‖b − A x‖ / ‖b‖.
pub fn residual(a: &Tiles<Mat<f64>>, l: &Tiles<Mat<f64>>) -> f64 {
    let part = |i| Mat::from_fn(a.span(i).len(), 1, |r, _| 1.0 + ((i * a.tile + r) % 7) as f64);
    let b = multiply(a, &Vec::from_iter((0..a.rows.len()).map(part)));
    let ax = multiply(a, &solve(l, b.clone()));
    let errors = b.iter().zip(ax).map(|(b, ax)| (b - ax).norm_l2());
    errors.fold(0.0, f64::hypot) / b.iter().map(Mat::norm_l2).fold(0.0, f64::hypot)
}

fn multiply(a: &Tiles<Mat<f64>>, x: &[Mat<f64>]) -> Vec<Mat<f64>> {
    let mut product = Vec::from_iter(x.iter().enumerate().map(|(i, x)| &a.rows[i][i] * x));
    for (i, row) in a.rows.iter().enumerate() {
        for (j, tile) in row[..i].iter().enumerate() {
            product[i] += tile * &x[j];
            product[j] += tile.transpose() * &x[i];
        }
    }
    product
}

fn solve(l: &Tiles<Mat<f64>>, mut x: Vec<Mat<f64>>) -> Vec<Mat<f64>> {
    for (i, row) in l.rows.iter().enumerate() {
        let (solved, rest) = x.split_at_mut(i);
        solved.iter().zip(row).for_each(|(xj, lij)| rest[0] -= lij * xj);
        solve_lower_triangular_in_place(row[i].as_ref(), rest[0].as_mut(), Par::Seq);
    }
    for (i, row) in l.rows.iter().enumerate().rev() {
        let (unsolved, rest) = x.split_at_mut(i);
        solve_upper_triangular_in_place(row[i].transpose(), rest[0].as_mut(), Par::Seq);
        unsolved.iter_mut().zip(row).for_each(|(xj, lij)| *xj -= lij.transpose() * &rest[0]);
    }
    x
}
