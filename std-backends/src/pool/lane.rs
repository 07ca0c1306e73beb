//! Lanes: an arena's queues for each priority, and each slot's for the tasks that are tied to it.
#![forbid(unsafe_code)]

use crate::Priority;
use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lane {
    Normal,
    High,
    Low,
    /// Never stolen from.
    Tied,
}

impl Lane {
    pub(super) const BY_RANK: [Self; 4] = [Self::High, Self::Tied, Self::Normal, Self::Low];
    /// Those whose tasks can run in any slot.
    pub(super) const SHARED: [Self; 3] = [Self::High, Self::Normal, Self::Low];
}

impl From<Priority> for Lane {
    fn from(priority: Priority) -> Self {
        match priority {
            Priority::Low => Self::Low,
            Priority::High => Self::High,
            _ => Self::Normal,
        }
    }
}

/// One `T` for each lane.
pub(super) struct Lanes<T>([T; 4]);

impl<T> Lanes<T> {
    pub(super) fn new(mut make: impl FnMut() -> T) -> Self {
        Self(std::array::from_fn(|_| make()))
    }

    pub(super) fn map<U>(&self, f: impl FnMut(&T) -> U) -> Lanes<U> {
        Lanes(self.0.each_ref().map(f))
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut()
    }
}

impl<T> Index<Lane> for Lanes<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, lane: Lane) -> &T {
        &self.0[lane as usize]
    }
}

impl<T> IndexMut<Lane> for Lanes<T> {
    #[inline(always)]
    fn index_mut(&mut self, lane: Lane) -> &mut T {
        &mut self.0[lane as usize]
    }
}
