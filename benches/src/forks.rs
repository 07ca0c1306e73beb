//! The recursions and loops, on any runtime that has a join.

use crate::{BATCH_ITEMS, LINES, Run, batch_item, churn, digest, step, take_batch_digest};
use std::sync::LazyLock;

pub trait Forks {
    fn join<A: Send, B: Send>(a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B + Send)
    -> (A, B);

    fn for_each(count: usize, body: impl Fn(usize) + Send + Sync);

    fn sum(count: usize, term: impl Fn(usize) -> u64 + Send + Sync) -> u64;
}

/// `None` if the workload is not one of these.
pub fn work<F: Forks>(Run { workload, size, grain, .. }: Run) -> Option<u64> {
    Some(match workload {
        "fib" => fib::<F>(size),
        "queens" => queens::<F>((1 << size) - 1, [0; 3], (1 << size) - 1),
        "search" => search::<F>(size as u64, 1),
        "sort" => {
            let mut values = Vec::from_iter((0..size as u64).map(|it| churn(step(it), 2)));
            sort::<F>(&mut values, &mut vec![0; size]);
            digest(values)
        }
        "product" => {
            let (a, mut c) = (
                Vec::from_iter((0..size * size).map(|it| (it % 7) as f64)),
                vec![0.0; size * size],
            );
            product::<F>(&a, &a, &mut c);
            digest(c.into_iter().map(f64::to_bits))
        }
        "batch" => {
            (0..size).for_each(|_| F::for_each(BATCH_ITEMS, |i| batch_item(i, grain)));
            take_batch_digest()
        }
        "sum" => {
            static TERMS: LazyLock<Vec<u64>> = LazyLock::new(|| Vec::from_iter(0..10_000_000));
            let terms = &TERMS[..];
            (0..size).map(|_| F::sum(terms.len(), |i| terms[i])).sum()
        }
        "slow-items" => {
            let slow = |i: usize| LINES[i].update(|x| churn(x + i as u64 + 1, grain));
            (0..size).for_each(|call| {
                let first = 1000 + 997 * (call % 8);
                F::for_each(10_000, |i| {
                    _ = (first..first + 8).contains(&i).then(|| slow(i - first))
                });
            });
            take_batch_digest()
        }
        _ => return None,
    })
}

fn fib<F: Forks>(n: usize) -> u64 {
    if n < 2 {
        return n as u64;
    }
    let (a, b) = F::join(|| fib::<F>(n - 1), || fib::<F>(n - 2));
    a + b
}

/// Counts the solutions with the next queen on one of `free`. The masks are the columns and diagonals under attack.
fn queens<F: Forks>(all: u32, masks @ [columns, left, right]: [u32; 3], free: u32) -> u64 {
    if free == 0 {
        return u64::from(columns == all);
    }
    let queen = free & free.wrapping_neg();
    let next = [columns | queen, (left | queen) << 1, (right | queen) >> 1];
    let here = || queens::<F>(all, next, all & !(next[0] | next[1] | next[2]));
    let (a, b) = F::join(here, || queens::<F>(all, masks, free ^ queen));
    a + b
}

/// A tree with that many leaves, whose nodes hash for some 30 ns and mostly split very unevenly.
fn search<F: Forks>(leaves: u64, seed: u64) -> u64 {
    let hash = churn(step(seed), 20);
    if leaves == 1 {
        return hash;
    }
    let few = (leaves >> (1 + (hash >> 61))).max(1);
    let left = if hash >> 60 & 1 == 0 { few } else { leaves - few };
    let (a, b) = F::join(|| search::<F>(left, hash), || search::<F>(leaves - left, !hash));
    a ^ b
}

fn sort<F: Forks>(values: &mut [u64], spare: &mut [u64]) {
    if values.len() <= 1024 {
        return values.sort_unstable();
    }
    let half = values.len() / 2;
    let ((a, b), (spare_a, spare_b)) = (values.split_at_mut(half), spare.split_at_mut(half));
    F::join(|| sort::<F>(a, spare_a), || sort::<F>(b, spare_b));
    merge(a, b, spare);
    values.copy_from_slice(spare);
}

#[inline(never)]
fn merge(a: &[u64], b: &[u64], merged: &mut [u64]) {
    let (mut i, mut j) = (0, 0);
    while i < a.len() && j < b.len() {
        merged[i + j] = a[i].min(b[j]);
        let is_from_a = usize::from(a[i] <= b[j]);
        (i, j) = (i + is_from_a, j + 1 - is_from_a);
    }
    merged[i + j..].copy_from_slice(if i < a.len() { &a[i..] } else { &b[j..] });
}

const BLOCK: usize = 16;

/// Adds `a` times `b` to `c`. Each is stored as its four quarters in turn, down to a block.
fn product<F: Forks>(a: &[f64], b: &[f64], c: &mut [f64]) {
    if c.len() == BLOCK * BLOCK {
        return block_product(a, b, c);
    }
    let size = c.len() / 4;
    let quarter = |i: usize, j: usize, c: &mut [f64]| {
        (0..2).for_each(|k| {
            product::<F>(&a[(2 * i + k) * size..][..size], &b[(2 * k + j) * size..][..size], c)
        });
    };
    let half = |i: usize, c: &mut [f64]| {
        let (left, right) = c.split_at_mut(size);
        F::join(|| quarter(i, 0, left), || quarter(i, 1, right));
    };
    let (top, bottom) = c.split_at_mut(2 * size);
    F::join(|| half(0, top), || half(1, bottom));
}

#[inline(never)]
fn block_product(a: &[f64], b: &[f64], c: &mut [f64]) {
    for (a, c) in a.as_chunks::<BLOCK>().0.iter().zip(c.as_chunks_mut::<BLOCK>().0) {
        for (a, b) in a.iter().zip(b.as_chunks::<BLOCK>().0) {
            c.iter_mut().zip(b).for_each(|(c, b)| *c += a * b);
        }
    }
}
