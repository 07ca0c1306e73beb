//! LU with partial pivoting, on square tiles that are stored by rows. The MPI example uses this file too.

use epochal::anywhere::*;

pub type Tile = Vec<f64>;

/// Factors the tiles in place, which are given as `columns[j][i]`. For each panel, `swaps` gets the row, counted
/// from the panel's first, that each of its rows was swapped with.
pub fn factor<D: Destination, T: Value<Tile, D>>(
    to: &impl Submit<'static, D>,
    columns: &mut [Vec<T>],
    swaps: &mut [impl Value<Vec<usize>, D>],
    side: usize,
) {
    let writes = |tiles: &mut [T]| Vec::from_iter(tiles.iter_mut().map(T::write));
    for (k, swaps) in swaps.iter_mut().enumerate() {
        let (left, rest) = columns.split_at_mut(k);
        let (panel, right) = rest.split_first_mut().expect("it has column k");
        to.try_task((writes(&mut panel[k..]), swaps.overwrite()), move |(mut tiles, swaps)| {
            *swaps = Some(factor_panel(&mut tiles, side).ok_or("the matrix is singular")?);
            Ok(())
        });
        for column in left.iter_mut().chain(&mut *right) {
            to.task((swaps.read(), writes(&mut column[k..])), move |(swaps, mut tiles)| {
                (0..side).for_each(|row| swap_rows(&mut tiles, row, swaps[row], side));
            });
        }
        for column in right {
            let (top, below) = column[k..].split_first_mut().expect("it has row k");
            to.task((panel[k].read(), top.write()), move |(l, u)| solve(l, u, side));
            for (l, a) in panel[k + 1..].iter().zip(below) {
                to.task((l.read(), top.read(), a.write()), move |(l, u, a)| {
                    subtract_product(l, u, a, side)
                });
            }
        }
    }
}

/// Every later task waits for the panel, so its loops use whichever workers are idle.
fn factor_panel(tiles: &mut [&mut Tile], side: usize) -> Option<Vec<usize>> {
    let larger = |a: (f64, usize), b: (f64, usize)| if b.0 > a.0 { b } else { a };
    let step = |j: usize| {
        let size_at = |row: usize| (tiles[row / side][row % side * side + j].abs(), row);
        let (size, pivot) = epochal::parallel_reduce(j..tiles.len() * side, size_at, larger)?;
        (size > 0.0).then(|| swap_rows(tiles, j, pivot, side))?;
        let pivot_row = tiles[0][j * side..][j..side].to_vec();
        epochal::parallel_for(&mut *tiles, |(number, tile)| {
            for row in tile.chunks_mut(side).skip(if number == 0 { j + 1 } else { 0 }) {
                row[j] /= pivot_row[0];
                subtract(row[j], &pivot_row[1..], &mut row[j + 1..]);
            }
        });
        Some(pivot)
    };
    (0..side).map(step).collect()
}

/// `upper` is in the first tile.
fn swap_rows(tiles: &mut [&mut Tile], upper: usize, lower: usize, side: usize) {
    let (a, b) = (upper * side, lower % side * side);
    match tiles.get_disjoint_mut([0, lower / side]) {
        Ok([first, other]) => first[a..a + side].swap_with_slice(&mut other[b..b + side]),
        Err(_) => (0..side).for_each(|j| tiles[0].swap(a + j, b + j)),
    }
}

/// Divides `u` by the lower triangle of `l`, with ones on its diagonal.
fn solve(l: &[f64], u: &mut [f64], side: usize) {
    for i in 1..side {
        let (above, rest) = u.split_at_mut(i * side);
        subtract_product(&l[i * side..][..side], above, &mut rest[..side], side);
    }
}

fn subtract_product(l: &[f64], u: &[f64], a: &mut [f64], side: usize) {
    for (l, a) in l.chunks(side).zip(a.chunks_mut(side)) {
        l.iter().zip(u.chunks(side)).for_each(|(&factor, u)| subtract(factor, u, a));
    }
}

fn subtract(factor: f64, x: &[f64], y: &mut [f64]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y -= factor * x);
}
