//! Intrusive lists: a private one, and a lock-free one that is only ever emptied whole, which
//! rules out the ABA problem.

use super::sync::{Acquire, AtomicPtr, Guarded, Relaxed, Release, const_fn};
use core::ptr::{self, NonNull};

pub(crate) type Next<T> = Guarded<Option<NonNull<T>>>;

/// A node with a link that belongs to whichever list it is in.
pub(crate) trait Linked: Sized {
    fn next(&self) -> &Next<Self>;
}

/// A last-in, first-out list with one owner. Dropping it leaks the nodes.
pub(crate) struct List<T: Linked>(Option<NonNull<T>>);

impl<T: Linked> Default for List<T> {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl<T: Linked> List<T> {
    pub(crate) const EMPTY: Self = Self(None);

    /// # Safety
    /// The caller owns the chain that starts at `head`, as for [`Self::push`].
    #[inline]
    pub(crate) unsafe fn from_head(head: *mut T) -> Self {
        Self(NonNull::new(head))
    }

    #[inline]
    pub(crate) fn head(&self) -> Option<NonNull<T>> {
        self.0
    }

    /// # Safety
    /// `node` stays valid, and its link unused by others, until it is popped.
    #[inline]
    pub(crate) unsafe fn push(&mut self, node: NonNull<T>) {
        // SAFETY: the caller hands us the link.
        unsafe { node.as_ref().next().replace(self.0) };
        self.0 = Some(node);
    }

    /// The list does not touch the node again, so the caller may free it.
    #[inline]
    pub(crate) fn pop(&mut self) -> Option<NonNull<T>> {
        let node = self.0?;
        // SAFETY: nodes in the list are valid and their links are ours.
        self.0 = unsafe { node.as_ref().next().get() };
        Some(node)
    }

    pub(crate) fn reversed(mut self) -> Self {
        let mut reversed = Self::EMPTY;
        while let Some(node) = self.pop() {
            // SAFETY: the node moves from one of our lists to another.
            unsafe { reversed.push(node) };
        }
        reversed
    }
}

/// A list that any thread can push to or empty. Dropping it leaks the nodes.
pub(crate) struct Stack<T: Linked>(AtomicPtr<T>);

impl<T: Linked> Stack<T> {
    const_fn! {
        #[inline]
        pub(crate) fn new() -> Self {
            Self(AtomicPtr::new(ptr::null_mut()))
        }
    }

    /// A hint, unless the caller orders it with a fence.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.load(Relaxed).is_null()
    }

    /// # Safety
    /// As for [`List::push`].
    #[inline(always)]
    pub(crate) unsafe fn push(&self, node: NonNull<T>) {
        // SAFETY: a chain of one.
        unsafe { self.push_chain(node, node) }
    }

    /// Puts `list` on top, in constant time if the stack is empty.
    pub(crate) fn push_all(&self, mut list: List<T>) {
        let Some(first) = list.head() else { return };
        // Release pairs with `take_all`.
        if self.0.compare_exchange(ptr::null_mut(), first.as_ptr(), Release, Relaxed).is_err() {
            let last = core::iter::from_fn(|| list.pop()).last().unwrap_or(first);
            // SAFETY: the list was ours, and popping left its links as they were.
            unsafe { self.push_chain(first, last) }
        }
    }

    #[inline(always)]
    unsafe fn push_chain(&self, first: NonNull<T>, last: NonNull<T>) {
        // Release pairs with `take_all`.
        let _ = self.0.fetch_update(Release, Relaxed, |head| {
            // SAFETY: the chain is ours until the update succeeds.
            unsafe { last.as_ref().next().replace(NonNull::new(head)) };
            Some(first.as_ptr())
        });
    }

    #[inline(always)]
    pub(crate) fn take_all(&self) -> List<T> {
        if self.is_empty() {
            return List::EMPTY;
        }
        // SAFETY: the swap makes the chain ours. Acquire pairs with the pushes.
        unsafe { List::from_head(self.0.swap(ptr::null_mut(), Acquire)) }
    }
}

#[cfg(feature = "alloc")]
pub(crate) use bag::Bag;

#[cfg(feature = "alloc")]
mod bag {
    use super::{Guarded, Linked, List, Next, Stack, const_fn};
    use crate::sys::block;

    /// A `Stack` of owned items, each in a node of its own. Dropping it leaks them.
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
        const_fn! {
            pub(crate) fn new() -> Self {
                Self(Stack::new())
            }
        }

        #[inline]
        pub(crate) fn is_empty(&self) -> bool {
            self.0.is_empty()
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
}
