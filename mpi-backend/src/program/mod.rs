//! The program that every rank runs.
//!
//! Each rank follows every task, and so knows who holds a copy of what. From that alone an owner knows
//! what to send and a reader what to receive, and both give the transfer the same number.
#![deny(unsafe_code)]

mod accesses;
mod copies;
mod submitter;
mod value;

pub use accesses::{DistributedBuffers, DistributedRead, DistributedView, DistributedWrite};
pub use submitter::Submitter;
pub use value::Distributed;

use crate::transport::Key;
use crate::{Cluster, Portable};
use copies::Tracked;
use epochal::{Async, BoxError, Error, JoinHandle, Scheduler};
use mpi::Rank;
use std::cell::Cell;
use std::panic::Location;

/// How far this rank has come in the program.
#[derive(Default)]
pub(crate) struct Position {
    values: Cell<u64>,
    transfers: Cell<u64>,
    /// A hash of every step so far, by which two ranks notice that their programs differ.
    fingerprint: Cell<u64>,
}

#[derive(Clone, Copy)]
enum Step {
    Value = 1,
    Task,
    Read,
    Write,
    Broadcast,
    DropCopies,
}

impl Position {
    pub(crate) fn fingerprint(&self) -> u64 {
        self.fingerprint.get()
    }

    fn note(&self, step: Step, subject: u64) {
        let mix = |hash: u64, word: u64| {
            (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
        };
        self.fingerprint.update(|hash| mix(mix(hash, step as u64), subject));
    }

    fn next_value(&self, owner: Rank) -> u64 {
        self.note(Step::Value, owner as u64);
        self.values.replace(self.values.get() + 1)
    }

    fn next_transfer(&self) -> (Key, u64) {
        (Key::Transfer(self.transfers.replace(self.transfers.get() + 1)), self.fingerprint())
    }
}

/// Every rank makes these calls, with the same values and in the same order.
impl Cluster {
    /// A value that lives on rank `owner`. Only that rank calls `content`.
    ///
    /// # Panics
    /// If there is no such rank.
    #[track_caller]
    pub fn value<T: Portable>(&self, owner: Rank, content: impl FnOnce() -> T) -> Distributed<T> {
        Distributed::new(self, owner, || Async::new(content()))
    }

    /// Like [`value`](Self::value), with no content yet.
    #[track_caller]
    pub fn empty<T: Portable>(&self, owner: Rank) -> Distributed<T> {
        Distributed::new(self, owner, Async::empty)
    }

    /// Admits a declared task on the owner of what it writes, or if it only reads, of the first value.
    /// That rank gets the handle. What the task reads is sent there, unless that version is there.
    ///
    /// If the task fails, so do the values that it writes, and their readers on every rank.
    ///
    /// # Panics
    /// On every rank, if it writes values of different owners, names none, names one that it writes
    /// twice, or names one of another cluster.
    #[track_caller]
    pub fn submit<B, F, R>(&self, buffers: B, body: F) -> Option<JoinHandle<R>>
    where
        B: DistributedBuffers,
        F: FnOnce(DistributedView<'_, B>) -> R + Send + 'static,
        R: Send + 'static,
    {
        self.on(&self.route).submit(buffers, body)
    }

    /// Like [`submit`](Self::submit), but an error that `body` returns fails the task.
    #[track_caller]
    pub fn try_submit<B, F, R>(&self, buffers: B, body: F) -> Option<JoinHandle<R>>
    where
        B: DistributedBuffers,
        F: FnOnce(DistributedView<'_, B>) -> Result<R, BoxError> + Send + 'static,
        R: Send + 'static,
    {
        self.on(&self.route).try_submit(buffers, body)
    }

    /// This cluster, running the tasks that it admits on `rank`. That is how to bring values to one
    /// rank. Such a task may write only what that rank owns.
    ///
    /// # Panics
    /// If there is no such rank.
    #[track_caller]
    pub fn at(&self, rank: Rank) -> Submitter<'_> {
        self.on(&self.route).at(rank)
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
        self.check_own(&*value.0);
        self.position.note(Step::Broadcast, value.0.number());
        for rank in 0..self.size() {
            value.0.bring(self, rank, Location::caller());
        }
        let clone = Submitter::new(self, self.courier()).admit(value.read(), |it| Ok(it.clone()));
        self.route.block_on(clone)
    }

    /// Says that the copies of a value are no longer needed. Each is dropped once the tasks admitted so
    /// far have read it. A later read has the value sent again.
    ///
    /// # Panics
    /// If the value belongs to another cluster.
    #[track_caller]
    pub fn drop_copies<T: Portable>(&self, value: &Distributed<T>) {
        self.check_own(&*value.0);
        self.position.note(Step::DropCopies, value.0.number());
        value.0.drop_copies();
    }

    #[track_caller]
    fn check_own(&self, value: &dyn Tracked) {
        assert!(value.belongs_to(self), "a distributed value was used with another cluster");
    }
}
