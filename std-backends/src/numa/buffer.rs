//! A slice in pages of its own, on chosen nodes.

use super::binder::Binder;
use super::pages::{Pages, page_size};
use crate::{Async, Error, ErrorKind};
use std::alloc::Layout;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::ptr::NonNull;
use std::sync::Arc;
use std::{fmt, slice};

/// Where memory goes. A node that has none stands for the nearest one that has some.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Placement {
    /// All on this node.
    Node(usize),
    /// Page by page over these nodes, such as [`NumaScheduler::nodes`](super::NumaScheduler::nodes).
    Interleaved(Vec<usize>),
}

impl Placement {
    pub(super) fn nodes(&self) -> &[usize] {
        match self {
            Self::Node(node) => slice::from_ref(node),
            Self::Interleaved(nodes) => nodes,
        }
    }

    pub(super) fn home(&self) -> Option<usize> {
        if let [only] = *self.nodes() { Some(only) } else { None }
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(node) => write!(f, "node {node}"),
            Self::Interleaved(nodes) => write!(f, "nodes {nodes:?}"),
        }
    }
}

/// A slice whose pages are on chosen nodes, made by
/// [`NumaScheduler::buffer`](super::NumaScheduler::buffer). It takes whole pages, and may outlive
/// its scheduler. [`page_nodes`](super::page_nodes) tells where the pages really are.
pub struct NodeBuffer<T> {
    /// Aligned for `T`, and starts with `len` of them.
    pages: Pages,
    len: usize,
    placement: Placement,
    binder: Arc<Binder>,
    items: PhantomData<T>,
}

impl<T> NodeBuffer<T> {
    #[track_caller]
    pub(super) fn new(
        binder: &Arc<Binder>,
        placement: Placement,
        len: usize,
        mut item: impl FnMut(usize) -> T,
    ) -> Result<Self, Error> {
        let pages = match Layout::array::<T>(len) {
            Ok(layout) if layout.align() <= page_size() => {
                binder.allocate(&placement, layout.size())
            }
            Ok(_) => Err("its items are aligned to more than a page".into()),
            Err(_) => Err(format!("{len} items of {} bytes are too many", size_of::<T>())),
        };
        let (pages, binder) = (or_error(pages)?, binder.clone());
        let mut buffer = Self { pages, len: 0, placement, binder, items: PhantomData };
        for index in 0..len {
            // SAFETY: there is room for `len` items. If `item` panics, only those so far count.
            unsafe { buffer.pages.start().cast::<T>().add(index).write(item(index)) };
            buffer.len += 1;
        }
        Ok(buffer)
    }

    /// Where it was asked to be.
    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    /// Moves the items to new pages, and then frees the old ones. For a buffer that is inside a
    /// value, use [`NumaScheduler::move_value`](super::NumaScheduler::move_value).
    ///
    /// # Errors
    /// As for [`NumaScheduler::buffer`](super::NumaScheduler::buffer). It then stays as it was.
    #[track_caller]
    pub fn move_to(&mut self, placement: Placement) -> Result<(), Error> {
        if placement != self.placement {
            // The kernel's own migration leaves a page alone if it is on any node of the set.
            let bytes = size_of_val::<[T]>(self);
            let pages = or_error(self.binder.allocate(&placement, bytes))?;
            // SAFETY: both mappings hold `bytes`, and dropping the old one drops no item.
            unsafe { pages.start().copy_from_nonoverlapping(self.pages.start(), bytes) };
            (self.pages, self.placement) = (pages, placement);
        }
        Ok(())
    }

    fn items(&self) -> NonNull<[T]> {
        NonNull::slice_from_raw_parts(self.pages.start().cast(), self.len)
    }
}

impl<T: 'static> NodeBuffer<T> {
    /// Makes it a value whose [home](Async::set_home) is its node, so that the tasks which write it
    /// run there. With `Async::new`, or if it is interleaved, the value has no home.
    pub fn into_value(self) -> Async<Self> {
        let home = self.placement.home();
        let mut value = Async::new(self);
        value.set_home(home);
        value
    }
}

#[track_caller]
pub(super) fn or_error<R>(outcome: Result<R, String>) -> Result<R, Error> {
    let location = Location::caller();
    outcome.map_err(|why| Error::new(ErrorKind::Placement, location, why))
}

impl<T> Deref for NodeBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the items are valid, and ours.
        unsafe { self.items().as_ref() }
    }
}

impl<T> DerefMut for NodeBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe { self.items().as_mut() }
    }
}

impl<T> AsRef<[T]> for NodeBuffer<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T> AsMut<[T]> for NodeBuffer<T> {
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<'a, T> IntoIterator for &'a NodeBuffer<T> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T> IntoIterator for &'a mut NodeBuffer<T> {
    type Item = &'a mut T;
    type IntoIter = slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<T> Drop for NodeBuffer<T> {
    fn drop(&mut self) {
        // SAFETY: the items are valid, and are not used again.
        unsafe { self.items().drop_in_place() }
    }
}

impl<T: fmt::Debug> fmt::Debug for NodeBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

static_assertions::assert_impl_all!(NodeBuffer<u8>: Send, Sync);
static_assertions::assert_not_impl_any!(NodeBuffer<std::rc::Rc<u8>>: Send, Sync);
