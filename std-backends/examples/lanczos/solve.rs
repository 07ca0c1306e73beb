//! The algorithm: the Lanczos iteration, as a textbook has it.

use crate::chain::Chain;
use crate::vector::{Scalar, Vector, dot, map, scale, subtract};
use epochal::Error;

const TOLERANCE: f64 = 1e-12;

/// Returns the lowest eigenvalue, and the number of steps.
pub fn ground_state_energy(h: &Chain) -> Result<(f64, usize), Error> {
    let (mut v, mut previous) = (h.alternating_state(), None::<(Scalar, Vector)>);
    let (mut tridiagonal, mut energy, mut untested) = (Vec::new(), f64::INFINITY, None);
    loop {
        let mut w = h.times(&v);
        if let Some((beta, previous)) = previous {
            w = subtract(w, &beta, &previous);
        }
        let alpha = dot(&v, &w);
        let w = subtract(w, &alpha, &v);
        let beta = map(&dot(&w, &w), f64::sqrt);
        (previous, v) = (Some((beta.clone(), v)), scale(&map(&beta, f64::recip), w));

        // The test is of the step before, so that the workers have this one meanwhile.
        if let Some((alpha, beta)) = untested.replace((alpha, beta)) {
            tridiagonal.push((*alpha.get_wait()?, *beta.get_wait()?));
            let before = std::mem::replace(&mut energy, lowest_eigenvalue(&tridiagonal));
            if before - energy < TOLERANCE || *beta.get_wait()? < TOLERANCE.sqrt() {
                return Ok((energy, tridiagonal.len()));
            }
        }
    }
}

/// By bisection. Each row is its diagonal entry and the one beside that.
fn lowest_eigenvalue(rows: &[(f64, f64)]) -> f64 {
    // That is so if every pivot of the shifted matrix is positive.
    let is_below_all = |shift: f64| {
        let next = |carried: f64, &(alpha, beta): &(f64, f64)| {
            Some(alpha - shift - carried)
                .filter(|&pivot| pivot > 0.0)
                .map(|pivot| beta * beta / pivot)
        };
        rows.iter().try_fold(0.0, next).is_some()
    };
    let bound = rows.iter().map(|(alpha, beta)| alpha.abs() + 2.0 * beta).sum::<f64>();
    let (mut low, mut high) = (-bound, bound);
    for _ in 0..100 {
        let middle = low.midpoint(high);
        *if is_below_all(middle) { &mut low } else { &mut high } = middle;
    }
    low
}
