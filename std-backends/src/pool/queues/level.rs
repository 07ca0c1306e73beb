//! Priority levels. Each has queues of its own, and so do the tasks that are pinned to a slot.
#![forbid(unsafe_code)]

use crate::Priority;
use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, PartialEq)]
pub(in crate::pool) enum Level {
    Normal,
    High,
    Low,
    /// Never stolen from.
    Pinned,
}

impl Level {
    pub(in crate::pool) const BY_RANK: [Self; 4] =
        [Self::High, Self::Pinned, Self::Normal, Self::Low];
    pub(in crate::pool) const SHARED: [Self; 3] = [Self::High, Self::Normal, Self::Low];
}

impl From<Priority> for Level {
    fn from(priority: Priority) -> Self {
        match priority {
            Priority::Low => Self::Low,
            Priority::High => Self::High,
            _ => Self::Normal,
        }
    }
}

/// One `T` for each level.
pub(super) struct Levels<T>(pub(super) [T; 4]);

impl<T> Levels<T> {
    pub(in crate::pool) fn new(mut make: impl FnMut() -> T) -> Self {
        Self(std::array::from_fn(|_| make()))
    }

    pub(in crate::pool) fn map<U>(&self, f: impl FnMut(&T) -> U) -> Levels<U> {
        Levels(self.0.each_ref().map(f))
    }
}

impl<T> Index<Level> for Levels<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, level: Level) -> &T {
        &self.0[level as usize]
    }
}

impl<T> IndexMut<Level> for Levels<T> {
    #[inline(always)]
    fn index_mut(&mut self, level: Level) -> &mut T {
        &mut self.0[level as usize]
    }
}
