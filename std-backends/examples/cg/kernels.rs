//! The work on one band of rows. A is the five-point Laplacian on a square grid.

/// `q ← A p`, and returns `p · q`. A slice comes with its first row's number.
#[inline(never)]
pub fn multiply((p, p_row): (&[f64], usize), (q, q_row): (&mut [f64], usize), side: usize) -> f64 {
    let mut sum = 0.0;
    for (row, q) in (q_row..).zip(q.chunks_exact_mut(side)) {
        let line = |row: usize| &p[(row - p_row) * side..][..side];
        let own = line(row);
        q.iter_mut().zip(own).for_each(|(q, p)| *q = 4.0 * p);
        subtract(&mut q[1..], own);
        subtract(q, &own[1..]);
        for neighbour in [row.wrapping_sub(1), row + 1].into_iter().filter(|&it| it < side) {
            subtract(q, line(neighbour));
        }
        sum += dot(own, q);
    }
    sum
}

/// `x ← x + α p` and `r ← r − α q`, and returns `r · r`.
#[inline(never)]
pub fn descend(alpha: f64, (x, p): (&mut [f64], &[f64]), (r, q): (&mut [f64], &[f64])) -> f64 {
    x.iter_mut().zip(p).for_each(|(x, p)| *x += alpha * p);
    r.iter_mut().zip(q).for_each(|(r, q)| *r -= alpha * q);
    dot(r, r)
}

/// `p ← r + β p`.
#[inline(never)]
pub fn turn(beta: f64, p: &mut [f64], r: &[f64]) {
    p.iter_mut().zip(r).for_each(|(p, r)| *p = r + beta * *p);
}

/// Zero over zero is zero, so that steps after an exact solution change nothing.
pub fn ratio(above: f64, below: f64) -> f64 {
    if above == 0.0 { 0.0 } else { above / below }
}

/// Eight sums at once, which the compiler can keep in vector registers.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    a_rest.iter().zip(b_rest).map(|(a, b)| a * b).chain(sums).sum()
}

fn subtract(from: &mut [f64], terms: &[f64]) {
    from.iter_mut().zip(terms).for_each(|(from, term)| *from -= term);
}
