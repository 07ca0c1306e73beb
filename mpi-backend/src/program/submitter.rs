//! Placing a task on a rank, and bringing it what it reads.

use super::accesses::Named;
use super::position::Step;
use super::{DistributedBuffers, DistributedView, Ranks};
use crate::transport::Endpoint;
use crate::{Cluster, Site};
use epochal::anywhere::Submit;
use epochal::backend::{AccessKind, Accesses, Link};
use epochal::{
    BoxError, Delegate, Error, ErrorKind, JoinHandle, Priority, ReadBuffer, Repeatable, Scheduler,
    Task, View,
};
use mpi::Rank;
use smallvec::SmallVec;
use std::borrow::Borrow;
use std::mem;
use std::panic::Location;
use std::sync::Arc;

/// A borrowed [`Cluster`], with the [rank](Cluster::at) and the [scheduler](Cluster::on) that it gives
/// its tasks.
#[derive(Clone, Copy, Debug)]
#[must_use = "it does nothing until a task is submitted to it"]
pub struct Submitter<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) link: Link<'a>,
    pub(super) rank: Option<Rank>,
    /// These two replace the link's own.
    pub(super) name: Option<&'static str>,
    pub(super) priority: Option<Priority>,
    pub(super) round: usize,
}

impl<'a> Submitter<'a> {
    pub(super) fn new(cluster: &'a Cluster, link: Link<'a>) -> Self {
        Self { cluster, link, rank: None, name: None, priority: None, round: 0 }
    }

    /// Like [`Cluster::at`].
    #[track_caller]
    pub fn at(self, rank: Rank) -> Self {
        self.cluster.check_rank(rank);
        Self { rank: Some(rank), ..self }
    }

    /// Like [`Cluster::on`].
    pub fn on(self, scheduler: &'a impl Scheduler) -> Self {
        Self { link: scheduler.link(), ..self }
    }

    /// Like [`Cluster::submit`].
    #[track_caller]
    pub fn submit<B, F, R>(&self, buffers: B, body: F) -> Option<JoinHandle<R>>
    where
        B: DistributedBuffers,
        F: FnOnce(DistributedView<'_, B>) -> R + Send + 'static,
        R: Send + 'static,
    {
        self.try_submit(buffers, move |views| Ok(body(views)))
    }

    /// Like [`Cluster::try_submit`].
    #[track_caller]
    pub fn try_submit<B, F, R>(&self, buffers: B, body: F) -> Option<JoinHandle<R>>
    where
        B: DistributedBuffers,
        F: FnOnce(DistributedView<'_, B>) -> Result<R, BoxError> + Send + 'static,
        R: Send + 'static,
    {
        let task = |buffers, (kept, site): (Kept, _)| {
            Task::try_declared(buffers, move |views| kept.around(|| body(views))).submitted_at(site)
        };
        let site = Location::caller();
        self.submit_on::<B, _, _>((self.place(&buffers, site), site), (buffers, |own| own), task)
    }

    /// Does what every rank does for a task that has been placed on `rank`. That one admits what `task` makes.
    #[track_caller]
    pub(super) fn submit_on<B: Accesses<Ranks>, A: Borrow<B>, R>(
        &self,
        (rank, site): (Rank, Site),
        (accesses, into_own): (A, fn(A) -> B),
        task: impl FnOnce(B::Buffers, (Kept, Site)) -> Task<R>,
    ) -> Option<JoinHandle<R>> {
        let written_elsewhere = self.follow(accesses.borrow(), rank, site);
        let handle = if rank == self.cluster.rank() {
            Some(self.admit(into_own(accesses), site, task))
        } else {
            None
        };
        for (Named { datum, .. }, part) in written_elsewhere {
            datum.written((&mut datum.lock(), part), (self.cluster, site), rank);
        }
        handle
    }

    /// Admits a task whose values are all on this rank.
    #[track_caller]
    fn admit<B: Accesses<Ranks>, R>(
        &self,
        accesses: B,
        site: Site,
        task: impl FnOnce(B::Buffers, (Kept, Site)) -> Task<R>,
    ) -> JoinHandle<R> {
        let mut ranks = Ranks { leases: Default::default(), round: self.round };
        let buffers = accesses.into_buffers(&mut ranks);
        let kept = Kept {
            _ranks: ranks,
            endpoint: self.cluster.endpoint.clone(),
            _unfinished: self.cluster.unfinished.read(),
        };
        let named = self.name.map_or(self.link, |name| self.link.named(name));
        self.priority
            .map_or(named, |priority| named.with_priority(priority))
            .schedule(task(buffers, (kept, site)))
    }

    /// The rank that runs the task.
    ///
    /// # Panics
    /// If it is refused. Nothing has changed then.
    #[track_caller]
    pub(super) fn place(&self, accesses: &impl Accesses<Ranks>, site: Site) -> Rank {
        let (check, mut refusal) = (self.cluster.position.next_check(), None);
        // The owners of the first that it writes, reads and reduces.
        let mut firsts = [None; 3];
        accesses.describe(&mut |Named { datum, parts, .. }, kind| {
            if !datum.belongs_to(self.cluster) {
                return refusal = Some("it names a value of another cluster");
            }
            let only_reads = kind == AccessKind::Read;
            firsts[usize::from(only_reads) + 2 * usize::from(kind == AccessKind::Reduce)].get_or_insert(datum.owner(parts.start));
            for unit in &mut datum.lock().units[parts.clone()] {
                let (earlier, only_read) = mem::replace(&mut unit.named_by, (check, only_reads));
                if earlier == check && !(only_read && only_reads) {
                    refusal = Some("it names one value twice, so it would wait for itself; only reads may repeat");
                }
            }
        });
        let rank = self.rank.or(firsts.into_iter().flatten().next());
        match refusal.map_or(
            rank.ok_or("it names no value, so it has no rank; choose one with at(rank)"),
            Err,
        ) {
            Ok(rank) => rank,
            Err(why) => panic!("{}", Error::new(ErrorKind::Refused, site, why)),
        }
    }

    /// Readies on `rank` what a task there names. Returns the parts that it writes and that rank does not own.
    #[track_caller]
    fn follow(
        &self,
        accesses: &impl Accesses<Ranks>,
        rank: Rank,
        site: Site,
    ) -> Vec<(Named, usize)> {
        let (at @ (cluster, _), mut all) = ((self.cluster, site), SmallVec::<[_; 8]>::new());
        accesses.describe(&mut |named, kind| all.push((named, kind)));
        cluster.note_task(rank, site);
        let brought = all.iter().filter(|(_, kind)| *kind != AccessKind::Reduce);
        let bytes = brought.clone().flat_map(|(named, _)| {
            named.parts.clone().map(|part| named.datum.bytes_on(part, rank))
        });
        let missing =
            brought.map(|(named, _)| named.datum.bytes_missing(named.parts.clone(), cluster, rank));
        cluster.make_room(rank, bytes.fold(0, u64::saturating_add), || {
            missing.clone().fold(0, u64::saturating_add)
        });

        let mut written_elsewhere = Vec::new();
        for (named @ Named { datum, parts, reduction }, kind) in all {
            let state = &mut *datum.lock();
            for part in parts.clone() {
                let step = match kind {
                    AccessKind::Read => Step::Read,
                    AccessKind::Reduce => Step::Reduce,
                    AccessKind::Overwrite => Step::Overwrite,
                    _ => Step::Write,
                };
                cluster.position.note(step, datum.number(part));
                if let Some(operation) = reduction {
                    datum.add_term((state, part), at, rank, operation);
                    continue;
                }
                datum.end_group((state, part), at);
                datum.bring((state, part), at, rank, kind != AccessKind::Overwrite);
                match (kind, datum.owner(part) == rank) {
                    (AccessKind::Read, _) => {}
                    (_, true) => datum.written((state, part), at, rank),
                    (_, false) => written_elsewhere.push((named.clone(), part)),
                }
            }
        }
        written_elsewhere
    }
}

/// What a task keeps until it ends. The fields are dropped in order, so `finish` finds the copies counted out.
pub(super) struct Kept {
    _ranks: Ranks,
    endpoint: Arc<Endpoint>,
    _unfinished: ReadBuffer<()>,
}

impl Kept {
    pub(super) fn around<R>(self, body: impl FnOnce() -> R) -> R {
        let result = body();
        self.endpoint.glance();
        result
    }
}

impl Cluster {
    /// Admits a task on every rank, and returns this one's.
    #[track_caller]
    pub(super) fn read_everywhere<B, F, R>(&self, reads: B, body: F, site: Site) -> JoinHandle<R>
    where
        B: DistributedBuffers,
        F: FnOnce(DistributedView<'_, B>) -> R + Send + 'static,
        R: Send + 'static,
    {
        let (submitter, mut only_reads) =
            (Submitter::new(self, self.courier()).at(self.rank()), true);
        reads.describe(&mut |_, kind| only_reads &= kind == AccessKind::Read);
        assert!(only_reads, "a task that runs on every rank can only read");
        submitter.place(&reads, site);
        for rank in 0..self.size() {
            submitter.follow(&reads, rank, site);
        }
        submitter.admit(reads, site, |buffers, (kept, site)| {
            Task::declared(buffers, move |views| kept.around(|| body(views))).submitted_at(site)
        })
    }
}

macro_rules! submit {
    ($type:ty, |$this:ident| $submitter:expr, $inner:expr) => {
        /// `nest` calls its body at once, since every rank must see the tasks that it submits.
        impl Submit<'static, Ranks> for $type {
            type Inner = Self;

            fn try_task<A, F>(&self, accesses: A, body: F)
            where
                A: Accesses<Ranks, Buffers: Repeatable + 'static> + 'static,
                F: FnMut(View<'_, A::Buffers>) -> Result<(), BoxError> + Send + 'static,
            {
                self.try_submit(accesses, body);
            }

            fn nest<V, F>(&self, mut values: V, body: F)
            where
                V: Delegate<Buffers: 'static>,
                F: FnOnce(&Self, View<'_, V::Buffers>) + Send + 'static,
            {
                let $this = self;
                body($inner, values.view());
            }

            fn labelled(&self, name: &'static str) -> impl Submit<'static, Ranks> {
                let $this = self;
                Submitter { name: Some(name), ..$submitter }
            }

            fn at_priority(&self, priority: Priority) -> impl Submit<'static, Ranks> {
                let $this = self;
                Submitter { priority: Some(priority), ..$submitter }
            }
        }
    };
}
submit!(Cluster, |cluster| cluster.submitter(), cluster);
submit!(
    Submitter<'_>,
    |submitter| *submitter,
    &Submitter { name: None, priority: None, ..*submitter }
);
