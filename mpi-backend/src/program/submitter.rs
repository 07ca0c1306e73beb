//! Placing a task on a rank, and bringing it what it reads.

use super::accesses::ThisRank;
use super::copies::Tracked;
use super::{DistributedBuffers, DistributedView, Step};
use crate::Cluster;
use epochal::backend::{AccessKind, Link};
use epochal::{BoxError, Error, ErrorKind, JoinHandle, Scheduler};
use mpi::Rank;
use std::panic::Location;

/// A borrowed [`Cluster`], with the [rank](Cluster::at) and the [scheduler](Cluster::on) that it gives
/// its tasks.
#[derive(Clone, Copy, Debug)]
#[must_use = "it does nothing until a task is submitted to it"]
pub struct Submitter<'a> {
    cluster: &'a Cluster,
    link: Link<'a>,
    rank: Option<Rank>,
}

impl<'a> Submitter<'a> {
    pub(super) fn new(cluster: &'a Cluster, link: Link<'a>) -> Self {
        Self { cluster, link, rank: None }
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
        if self.follow(&accesses(&buffers)) == self.cluster.rank() {
            Some(self.admit(buffers, body))
        } else {
            None
        }
    }

    /// Admits a task whose values are all on this rank.
    #[track_caller]
    pub(super) fn admit<B, F, R>(&self, buffers: B, body: F) -> JoinHandle<R>
    where
        B: DistributedBuffers,
        F: FnOnce(DistributedView<'_, B>) -> Result<R, BoxError> + Send + 'static,
        R: Send + 'static,
    {
        let leases = Vec::from_iter(accesses(&buffers).iter().filter_map(|it| it.value.lease()));
        // In this order, so that `finish` finds the copies counted out.
        let kept = (leases, self.cluster.unfinished.read());
        self.link.try_submit(buffers.into_buffers(&mut ThisRank), move |views| {
            let _kept = kept;
            body(views)
        })
    }

    /// Does what every rank does for a task, and returns the one that runs it.
    #[track_caller]
    fn follow(&self, accesses: &[Access<'_>]) -> Rank {
        let (cluster, site) = (self.cluster, Location::caller());
        let rank = match self.place(accesses) {
            Ok(rank) => rank,
            Err(why) => panic!("{}", Error::new(ErrorKind::Refused, site, why)),
        };
        cluster.endpoint.sites.note(site);
        cluster.position.note(Step::Task, rank as u64);
        for Access { value, writes } in accesses {
            cluster.position.note(if *writes { Step::Write } else { Step::Read }, value.number());
            if *writes { value.drop_copies() } else { value.bring(cluster, rank, site) }
        }
        rank
    }

    fn place(&self, accesses: &[Access<'_>]) -> Result<Rank, String> {
        if !accesses.iter().all(|access| access.value.belongs_to(self.cluster)) {
            return Err("it names a value of another cluster".into());
        }
        let mut uses = Vec::from_iter(accesses.iter().map(|it| (it.value.number(), it.writes)));
        uses.sort_unstable();
        if uses.windows(2).any(|pair| pair[0].0 == pair[1].0 && pair[1].1) {
            return Err(
                "it names one value twice, so it would wait for itself; only reads may repeat"
                    .into(),
            );
        }
        let mut writers = accesses.iter().filter(|it| it.writes).map(|it| it.value.owner());
        let first_owner = accesses.first().map(|access| access.value.owner());
        let rank = self.rank.or_else(|| writers.next()).or(first_owner);
        let rank = rank.ok_or("it names no value, so it has no rank; choose one with at(rank)")?;
        match writers.find(|owner| *owner != rank) {
            None => Ok(rank),
            Some(owner) => Err(format!(
                "it runs on rank {rank}, but writes a value of rank {owner}; \
                 a task can write only the values of one owner, and runs there"
            )),
        }
    }
}

struct Access<'a> {
    value: &'a dyn Tracked,
    writes: bool,
}

fn accesses(buffers: &impl DistributedBuffers) -> Vec<Access<'_>> {
    let mut accesses = Vec::new();
    buffers.describe(&mut |value, kind| {
        accesses.push(Access { value, writes: kind != AccessKind::Read })
    });
    accesses
}
