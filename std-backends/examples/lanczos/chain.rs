//! The Hamiltonian of the periodic Heisenberg chain, on the states with half of their spins up.
//!
//! Block `k` of a vector is a matrix. It has a row for each state of the left half with `k` spins up, and a column for each
//! of the right half with the rest. Only the two bonds between the halves lead to other blocks, `k - 1` and `k + 1`.

use crate::half::Half;
use crate::vector::{Block, Vector};
use epochal::{Async, delegate, submit};
use std::mem;
use std::sync::Arc;

/// About how many elements one task works out.
const BAND: usize = 1 << 15;

/// The blocks `k - 1`, `k` and `k + 1`.
type Around<B> = [Option<B>; 3];

#[derive(Clone)]
pub struct Chain(Arc<Half>);

impl Chain {
    pub fn new(sites: usize) -> Self {
        Self(Arc::new(Half::new(sites / 2)))
    }

    fn shape(&self, k: usize) -> (usize, usize) {
        (self.0.sectors[k].states.len(), self.0.sectors[self.0.sites - k].states.len())
    }

    /// The state whose spins alternate, which has a part in the ground state.
    pub fn alternating_state(&self) -> Vector {
        let (half, spins) = (&self.0, 0x5555_5555u32);
        let [left, right] = [spins, spins >> half.sites].map(|it| it as usize % half.indices.len());
        let (k, mut blocks) =
            (left.count_ones() as usize, Vec::from_iter(half.sectors.iter().map(|_| None)));
        let (rows, columns) = self.shape(k);
        let mut block = vec![0.0; rows * columns];
        block[half.indices[left] as usize * columns + half.indices[right] as usize] = 1.0;
        blocks[k] = Some(Async::new(block));
        Vector(blocks)
    }

    /// The product with `x`. A task for each block submits one for each band of its rows.
    pub fn times(&self, x: &Vector) -> Vector {
        let block = |k: usize| {
            let [before, own, after] = [k.wrapping_sub(1), k, k + 1].map(|k| x.0.get(k)?.as_ref());
            before.or(own).or(after)?;
            let (chain, mut y) = (self.clone(), Async::empty());
            submit(delegate(((before, own, after), &mut y)), move |(x, y)| {
                chain.submit_bands(k, x.into(), y)
            });
            Some(y)
        };
        Vector((0..x.0.len()).map(block).collect())
    }

    fn submit_bands(&self, k: usize, x: Around<&Block>, y: &mut Block) {
        let (rows, columns) = self.shape(k);
        submit(y.overwrite(), move |y| *y = Some(vec![0.0; rows * columns]));
        let mut bands = mem::take(y).partition(rows * columns, BAND.next_multiple_of(columns));
        for band in 0..bands.counts() {
            let (chain, first_row) = (self.clone(), bands.start(band) / columns);
            submit((x.map(|x| x.map(Async::read)), bands.write(band)), move |(x, band)| {
                for (row, y) in (first_row..).zip(band.chunks_mut(columns)) {
                    // A new page that is read before it is written faults twice, and interrupts the other cores.
                    y.fill(0.0);
                    chain.add_row(k, row, x, y);
                }
            });
        }
        *y = bands.into_whole();
    }

    fn add_row(&self, k: usize, row: usize, x: Around<&Vec<f64>>, y: &mut [f64]) {
        let half = &*self.0;
        let (left, right) = (&half.sectors[k], &half.sectors[half.sites - k]);
        let row_of = |k: usize, row: u32| row as usize * self.shape(k).1..;
        let own = x[1].map(|x| &x[row_of(k, row as u32)]);
        if let Some((x, own)) = x[1].zip(own) {
            for &other in &left.exchanges[row] {
                y.iter_mut().zip(&x[row_of(k, other)]).for_each(|(y, x)| *y += 0.5 * x);
            }
            for (column, y) in y.iter_mut().enumerate() {
                let exchanged: f64 =
                    right.exchanges[column].iter().map(|&it| own[it as usize]).sum();
                *y += (left.diagonal[row] + right.diagonal[column]) * own[column] + 0.5 * exchanged;
            }
        }

        let (first, last, state) = (1, 1 << (half.sites - 1), left.states[row]);
        for (left_site, right_site) in [(last, first), (first, last)] {
            let is_up = state & left_site != 0;
            let (other_k, other) = if is_up { (k - 1, x[0]) } else { (k + 1, x[2]) };
            let other =
                other.map(|x| &x[row_of(other_k, half.indices[(state ^ left_site) as usize])]);
            for (column, (y, &state)) in y.iter_mut().zip(&right.states).enumerate() {
                let is_opposed = (state & right_site != 0) != is_up;
                *y += own.map_or(0.0, |x| x[column]) * if is_opposed { -0.25 } else { 0.25 };
                if let Some(other) = other.filter(|_| is_opposed) {
                    *y += 0.5 * other[half.indices[(state ^ right_site) as usize] as usize];
                }
            }
        }
    }
}
