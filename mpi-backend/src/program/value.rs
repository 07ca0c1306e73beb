//! A value with an owner.

use super::copies::Whereabouts;
use super::{DistributedRead, DistributedWrite};
use crate::{Cluster, Portable};
use epochal::Async;
use epochal::backend::AccessKind;
use epochal::mode::Overwrite;
use mpi::Rank;
use std::fmt;
use std::rc::Rc;

/// One value of a [`Cluster`]. Every rank has this handle, and only the owner has the content.
///
/// Another rank gets a copy when a task there reads the value. It keeps the copy until the value is
/// written again or dropped, or until [`Cluster::drop_copies`].
///
/// Unlike an [`Async`]'s, its order of access is that in which the tasks are submitted.
pub struct Distributed<T>(pub(super) Rc<Whereabouts<T>>);

impl<T: Portable> Distributed<T> {
    #[track_caller]
    pub(super) fn new(cluster: &Cluster, owner: Rank, content: impl FnOnce() -> Async<T>) -> Self {
        cluster.check_rank(owner);
        Self(Rc::new(Whereabouts::new(cluster, owner, content)))
    }

    /// The rank that has the content, and runs the tasks that write it.
    pub fn owner(&self) -> Rank {
        self.0.owner
    }

    /// A read, to declare to a task, which sees `&T`.
    pub fn read(&self) -> DistributedRead<T> {
        DistributedRead { value: self.0.clone(), mode: |buffer| buffer }
    }

    /// A write, to declare to a task, which sees `&mut T`.
    pub fn write(&mut self) -> DistributedWrite<T> {
        DistributedWrite {
            value: self.0.clone(),
            kind: AccessKind::Write,
            buffer: |value| value.write(),
        }
    }

    /// A write that needs no earlier content, so it fills an empty value and heals a failed one. The
    /// task sees `None`, and sets it.
    pub fn overwrite(&mut self) -> DistributedWrite<T, Overwrite> {
        DistributedWrite {
            value: self.0.clone(),
            kind: AccessKind::Overwrite,
            buffer: |value| value.overwrite(),
        }
    }
}

impl<T> fmt::Debug for Distributed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Distributed").field("owner", &self.0.owner).finish()
    }
}
