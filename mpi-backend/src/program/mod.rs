//! The program that every rank runs.
//!
//! Each rank follows every task, and so knows who holds a copy of what. From that alone a sender knows
//! what to send and a reader what to receive, and both give the transfer the same number.
//!
//! | File | Job |
//! |---|---|
//! | `value`, `parts`, `array` | the kinds of data, and how each is stored on a rank |
//! | `accesses`, `submitter`, `repeat` | what a task declares, where it runs, and submitting it |
//! | `position` | numbers values and transfers, and hashes the program |
//! | `datum` | who has a copy, and moving content to a task and back |
//! | `reduction` | collects terms |
//! | `budget` | bounds a rank's copies |
//! | `errands` | the tasks that send and receive |
#![deny(unsafe_code)]

mod accesses;
#[cfg(feature = "cuda")]
mod array;
mod budget;
mod datum;
mod errands;
mod pages;
mod parts;
mod position;
mod reduction;
mod repeat;
mod submitter;
mod value;

pub use accesses::{
    DistributedAccess, DistributedBuffers, DistributedRead, DistributedView, DistributedWrite,
    Ranks,
};
#[cfg(feature = "cuda")]
pub use array::DistributedArray;
pub use parts::DistributedParts;
pub use repeat::ClusterRecorder;
pub use submitter::Submitter;
pub use value::Distributed;

pub(crate) use budget::Budgets;
pub(crate) use position::Position;

use crate::{Cluster, Portable};
use epochal::anywhere::Iterate;
use epochal::{BoxError, Error, JoinHandle, Scheduler};
use mpi::Rank;

/// Every rank makes these calls, with the same values and in the same order.
impl Cluster {
    /// Admits a declared task on the owner of the first value that it writes. If there is none, that is the first that it reads,
    /// and else the first that it reduces. That rank gets the handle.
    ///
    /// What the task names is sent there, unless that version is there, and what it writes goes back to its owner. If it fails, so do
    /// the values that it writes, and their readers on every rank.
    ///
    /// # Panics
    /// On every rank, if it names no value, names one that it writes twice, or names one of another cluster.
    #[track_caller]
    pub fn submit<B, F, R>(&self, buffers: B, body: F) -> Option<JoinHandle<R>>
    where
        B: DistributedBuffers,
        F: FnOnce(DistributedView<'_, B>) -> R + Send + 'static,
        R: Send + 'static,
    {
        self.submitter().submit(buffers, body)
    }

    /// Like [`submit`](Self::submit), but an error that `body` returns fails the task.
    #[track_caller]
    pub fn try_submit<B, F, R>(&self, buffers: B, body: F) -> Option<JoinHandle<R>>
    where
        B: DistributedBuffers,
        F: FnOnce(DistributedView<'_, B>) -> Result<R, BoxError> + Send + 'static,
        R: Send + 'static,
    {
        self.submitter().try_submit(buffers, body)
    }

    /// This cluster, running the tasks that it admits on `rank`. That is how to bring values to one rank.
    ///
    /// # Panics
    /// If there is no such rank.
    #[track_caller]
    pub fn at(&self, rank: Rank) -> Submitter<'_> {
        self.submitter().at(rank)
    }

    /// This cluster, admitting tasks through `scheduler`: `cluster.on(&pool.with_priority(High))`. It
    /// may differ between ranks.
    pub fn on<'a>(&'a self, scheduler: &'a impl Scheduler) -> Submitter<'a> {
        Submitter::new(self, scheduler.link())
    }

    /// Brings a value to every rank, blocks until it is here, and clones it.
    ///
    /// # Errors
    /// The value's failure, or [`Empty`](epochal::ErrorKind::Empty).
    ///
    /// # Panics
    /// If the value belongs to another cluster.
    #[track_caller]
    pub fn get_wait<T: Portable + Clone>(&self, value: &Distributed<T>) -> Result<T, Error> {
        self.read_wait(value.read(), T::clone)
    }

    /// Says that the copies of a value are no longer needed. Each is dropped once the tasks admitted so
    /// far have read it. A later read has the value sent again.
    ///
    /// # Panics
    /// If the value belongs to another cluster.
    #[track_caller]
    pub fn drop_copies<T: Portable>(&self, value: &Distributed<T>) {
        assert!(value.0.belongs_to(self), "a distributed value was used with another cluster");
        value.0.drop_copies(self);
    }

    fn submitter(&self) -> Submitter<'_> {
        self.on(&self.route)
    }
}
