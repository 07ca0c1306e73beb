//! A list of items for each of some numbers, in two flat arrays.
#![forbid(unsafe_code)]

use alloc::{vec, vec::Vec};
use core::ops::Index;

pub(super) struct Adjacency<T = u32> {
    /// Where each list starts, and the last one ends.
    starts: Vec<usize>,
    items: Vec<T>,
}

impl<T: Copy + Default> Adjacency<T> {
    /// Each pair is a list's number and an item, and they keep their order.
    pub(super) fn new(lists: usize, pairs: impl Iterator<Item = (u32, T)> + Clone) -> Self {
        let mut starts = vec![0; lists + 2];
        pairs.clone().for_each(|(list, _)| starts[list as usize + 2] += 1);
        (2..lists + 2).for_each(|list| starts[list] += starts[list - 1]);
        let mut items = vec![T::default(); starts.pop().unwrap_or(0)];
        pairs.for_each(|(list, item)| {
            let end = &mut starts[list as usize + 1];
            items[*end] = item;
            *end += 1;
        });
        Self { starts, items }
    }
}

impl Adjacency {
    /// For the edges of a graph, whose items are numbers of its lists too.
    pub(super) fn without_repeats(mut self) -> Self {
        let (mut last_seen_in, mut kept) = (vec![u32::MAX; self.len()], 0);
        for list in 0..self.len() {
            for index in core::mem::replace(&mut self.starts[list], kept)..self.starts[list + 1] {
                let item = self.items[index];
                self.items[kept] = item;
                kept += usize::from(last_seen_in[item as usize] != list as u32);
                last_seen_in[item as usize] = list as u32;
            }
        }
        self.starts[last_seen_in.len()] = kept;
        self.items.truncate(kept);
        self
    }

    pub(super) fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub(super) fn lists(&self) -> impl Iterator<Item = &[u32]> + Clone {
        self.starts.array_windows().map(|&[start, end]| &self.items[start..end])
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = (u32, u32)> + Clone {
        (0..).zip(self.lists()).flat_map(|(list, items)| items.iter().map(move |&it| (list, it)))
    }
}

impl<T> Index<usize> for Adjacency<T> {
    type Output = [T];

    #[inline]
    fn index(&self, list: usize) -> &[T] {
        &self.items[self.starts[list]..self.starts[list + 1]]
    }
}
