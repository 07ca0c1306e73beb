//! Partitions that stand on another's parts: parts of parts, and the stand-ins of delegated ones.

use super::grid::Grid;
use super::whole::{Ancestor, Part, Parted, of_whole};
use super::{Cuts, Partition, Select, Split, shape};
use crate::access::shared::Share;
use crate::data::Async;
use crate::epoch::{Chain, Claimant};
use alloc::{sync::Arc, vec::Vec};
use core::ops::Deref;

impl<T: Split> Partition<T> {
    /// Splits some parts further. Together they are cut as `cuts` says, into a partition of their own.
    ///
    /// That takes a place in their order, like a write. It ends once the new partition has been dropped and its accesses
    /// have ended. If one of its parts has failed, so do all that it was split from.
    ///
    /// ```
    /// # use epochal_core::{Async, Scheduler};
    /// fn fill(s: &impl Scheduler, value: Async<Vec<usize>>) -> Async<Vec<usize>> {
    ///     let mut halves = value.partition(1000, 500);
    ///     let mut tenths = halves.split(1, 100);
    ///     for i in 0..tenths.counts() {
    ///         s.submit(tenths.write(i), move |tenth| tenth.fill(i));
    ///     }
    ///     drop(tenths);
    ///     s.submit(halves.write(1), |half| half.reverse());
    ///     halves.into_whole()
    /// }
    /// ```
    ///
    /// # Panics
    /// As an access does for `parts`, and as [`Async::partition_unevenly`] does for `cuts`.
    #[track_caller]
    pub fn split(&mut self, parts: impl Select<T::Shape>, cuts: impl Cuts<T::Shape>) -> Self {
        let (region, indices) = self.select(parts);
        let (grid, indices) = (Grid::new(region, cuts), Vec::from_iter(indices));
        let (mut ancestors, mut writes) = (self.write.pattern.ancestors().to_vec(), Vec::new());
        for &index in &indices {
            let write = self.parts[index].chain.write_settled().expect("the heap has room");
            let (epoch, provenance) = write.borrow().into_raw();
            ancestors.push(Arc::new(Ancestor(epoch, provenance)));
            writes.push(write);
        }
        let pattern = Parted::Parts { whole: of_whole(&self.write).clone(), ancestors };
        let first = Share::first(&mut Chain::new(Some(())), pattern, writes);
        Self::new(first, grid, &self.parts[indices[0]])
    }

    /// Like [`split`](Self::split), only to read them. It takes a place like a read, so several can be in use at once.
    #[track_caller]
    pub fn split_shared(
        &self,
        parts: impl Select<T::Shape>,
        cuts: impl Cuts<T::Shape>,
    ) -> SharedParts<T> {
        let selected = self.selected(parts.among(self.counts()), &parts);
        let cut_from = Some(self.cut_from.unwrap_or_else(|| shape::size(&selected)));
        let (region, indices) = self.locate(selected);
        let grid = Arc::new(Grid::new(region, cuts));
        // SAFETY: `SharedParts` lends them only as shared.
        let parts = indices.map(|index| unsafe { self.parts[index].alias() }).collect();
        SharedParts(Self { parts, write: self.write.clone(), grid, cut_from, whole: None })
    }
}

/// Parts of parts that can only be read, from [`Partition::split_shared`]. It dereferences to a `Partition`.
///
/// The next writer of the parts that it was split from waits until it is dropped.
pub struct SharedParts<T: Split>(Partition<T>);

impl<T: Split> Deref for SharedParts<T> {
    type Target = Partition<T>;

    fn deref(&self) -> &Partition<T> {
        &self.0
    }
}

impl_debug!([T: Split] SharedParts<T>, |it| (it.0));

#[cfg(feature = "std")]
mod delegated {
    use super::super::whole::enclosing;
    use super::*;
    use crate::data::delegate::{Identity, Lendable, Place};

    // SAFETY: a stand-in's parts have shares of their own, and its grid is its own.
    unsafe impl<T: Split> Lendable for Partition<T> {
        type Content = Part<T>;
        type StandIn = Self;

        fn values(&self) -> &[Async<Part<T>>] {
            &self.parts
        }

        fn values_mut(&mut self) -> &mut [Async<Part<T>>] {
            &mut self.parts
        }

        fn vacant(&self, part: &Async<Part<T>>) -> Async<Part<T>> {
            let share = Share::join(self.write.clone()).expect("our parts are members");
            Async::of(Chain::ending_in::<Parted<T>>(share)).like(part)
        }

        fn stand_in(&self, each: impl FnMut(&Async<Part<T>>) -> Async<Part<T>>) -> Self {
            let (parts, grid) =
                (self.parts.iter().map(each).collect(), Grid::clone(&self.grid).into());
            Self { parts, write: self.write.clone(), grid, cut_from: self.cut_from, whole: None }
        }

        fn enclosing(&self) -> Vec<Place> {
            enclosing(&self.write).map(|it| it.place()).collect()
        }

        fn identity(&self) -> Option<Identity> {
            Some(self.grid.clone())
        }
    }
}
