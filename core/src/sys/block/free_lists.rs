//! Lock-free stacks of numbered items, which are pushed and popped many at a time.
#![forbid(unsafe_code)]

use crate::sys::sync::{AcqRel, Acquire, AtomicU32, AtomicU64, Relaxed};
use alloc::boxed::Box;
use core::iter;

/// Items are numbered below this. In a head or a link, it ends the list.
pub(super) const END: u32 = (1 << 24) - 1;
/// Above the top item, a head counts its updates. If it has not changed, nor have the links below it.
const UPDATE: u64 = 1 << 24;

/// An item is in one list at most, and whoever pushes it owns it.
pub(super) struct FreeLists<const LISTS: usize> {
    /// The updates and loads pair with each other. They order the links, and the use of an item.
    heads: [AtomicU64; LISTS],
    /// Not in the items, since a popper that is about to fail reads links of items in use.
    links: Box<[AtomicU32]>,
}

fn top(head: u64) -> u32 {
    (head % UPDATE) as u32
}

fn with_top(head: u64, item: u32) -> u64 {
    (head - head % UPDATE).wrapping_add(UPDATE) + u64::from(item)
}

impl<const LISTS: usize> FreeLists<LISTS> {
    pub(super) fn new(items: u32) -> Self {
        assert!(items <= END, "too many items to number");
        Self {
            heads: core::array::from_fn(|_| AtomicU64::new(END.into())),
            links: (0..items).map(|_| AtomicU32::new(END)).collect(),
        }
    }

    pub(super) fn push(&self, list: usize, mut items: impl Iterator<Item = u32>) {
        let Some(bottom) = items.next() else { return };
        let link = |item: u32, below| self.links[item as usize].store(below, Relaxed);
        let new_top = items.fold(bottom, |below, item| (link(item, below), item).1);
        let _ = self.heads[list].fetch_update(AcqRel, Acquire, |head| {
            link(bottom, top(head));
            Some(with_top(head, new_top))
        });
    }

    /// Takes up to `most` items. Use them up before pushing any of them again.
    pub(super) fn pop(&self, list: usize, most: usize) -> impl Iterator<Item = u32> {
        let cut = |head| {
            let rest = self.walk(top(head)).nth(most).unwrap_or(END);
            (top(head) != END).then(|| with_top(head, rest))
        };
        self.walk(self.heads[list].fetch_update(AcqRel, Acquire, cut).map_or(END, top)).take(most)
    }

    fn walk(&self, first: u32) -> impl Iterator<Item = u32> {
        let item = |number| (number != END).then_some(number);
        iter::successors(item(first), move |&above| item(self.links[above as usize].load(Relaxed)))
    }
}

#[cfg(all(test, loom))]
#[test]
fn an_item_has_one_owner_even_if_it_comes_back_during_a_pop() {
    use alloc::{sync::Arc, vec::Vec};
    use loom::cell::UnsafeCell;

    loom::model(|| {
        let (lists, cells) = (FreeLists::<1>::new(3), [(); 3].map(UnsafeCell::new));
        lists.push(0, 0..3);
        #[expect(clippy::arc_with_non_send_sync, reason = "loom checks the sharing")]
        let shared = Arc::new((lists, cells));
        let take = |(lists, cells): &(FreeLists<1>, [UnsafeCell<()>; 3]), most| {
            let touch = |&item: &u32| cells[item as usize].with_mut(|_| ());
            Vec::from_iter(lists.pop(0, most).inspect(touch))
        };
        let theirs = shared.clone();
        let other = loom::thread::spawn(move || {
            let mut kept = take(&theirs, 2);
            theirs.0.push(0, kept.drain(..1));
            kept
        });
        let mut all = [take(&shared, 1), other.join().unwrap(), take(&shared, 3)].concat();
        all.sort_unstable();
        assert_eq!(all, [0, 1, 2]);
    });
}
