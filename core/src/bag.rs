//! A lock-free collection of owned items. Dropping it leaks them.

use crate::block;
use crate::stack::{Linked, List, Next, Stack};
use crate::sync::Guarded;

pub(crate) struct Bag<T>(Stack<Item<T>>);

struct Item<T> {
    next: Next<Self>,
    value: T,
}

impl<T> Linked for Item<T> {
    fn next(&self) -> &Next<Self> {
        &self.next
    }
}

impl<T> Bag<T> {
    crate::sync::const_fn! {
        pub(crate) fn new() -> Self {
            Self(Stack::new())
        }
    }

    pub(crate) fn add(&self, value: T) {
        // SAFETY: the item is new, and is freed only after it has been popped.
        unsafe { self.0.push(block::boxed(Item { next: Guarded::new(None), value })) }
    }

    /// Empties the bag, oldest first.
    pub(crate) fn take(&self) -> impl Iterator<Item = T> {
        let mut items = self.0.take_all().reversed();
        core::iter::from_fn(move || {
            let item = items.pop()?;
            // SAFETY: `add` made the block, and popping it made it ours.
            unsafe {
                let value = item.read().value;
                block::free(item);
                Some(value)
            }
        })
    }

    /// Returns how many it kept.
    pub(crate) fn retain(&self, mut keep: impl FnMut(&T) -> bool) -> usize {
        let (mut items, mut kept, mut count) = (self.0.take_all(), List::EMPTY, 0);
        while let Some(item) = items.pop() {
            // SAFETY: `add` made the block, and popping it made it ours.
            unsafe {
                if keep(&item.as_ref().value) {
                    kept.push(item);
                    count += 1;
                } else {
                    block::destroy(item);
                }
            }
        }
        self.0.push_all(kept);
        count
    }
}
