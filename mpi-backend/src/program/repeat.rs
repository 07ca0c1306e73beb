//! Repeating a graph, by submitting its tasks again in each round.

use super::accesses::Named;
use super::submitter::Kept;
use super::{Ranks, Submitter};
use crate::{Cluster, Site, lock};
use epochal::anywhere::{Iterate, Submit, Until};
use epochal::backend::{AccessKind, Accesses};
use epochal::mode::Overwrite;
use epochal::{
    Async, BoxError, Buffers, Delegate, Error, JoinHandle, Priority, Repeatable, Scheduler, Task,
    View, WriteBuffer,
};
use std::cell::RefCell;
use std::fmt;
use std::panic::Location;
use std::sync::{Arc, Mutex};

/// A recorded task.
struct Step {
    submit: Box<SubmitRound>,
    /// Its latest round, on the rank that runs it.
    latest: Option<JoinHandle<()>>,
}

/// It returns the task, and for a condition this rank's read of its verdict.
type SubmitRound = dyn FnMut(Submitter<'_>) -> (Option<JoinHandle<()>>, Option<JoinHandle<bool>>);

/// Takes the tasks of a graph, through [`Submit`] and [`Until`]: see [`Iterate::iterate`].
#[derive(Clone, Copy)]
pub struct ClusterRecorder<'a> {
    submitter: Submitter<'a>,
    steps: &'a RefCell<Vec<Step>>,
}

impl Iterate<Ranks> for Cluster {
    type Recorder<'a> = ClusterRecorder<'a>;

    /// Calls `record` once, and runs the tasks that it submits `times` over, as [`Scheduler::repeat`] does. Every rank calls it.
    ///
    /// It returns once it has submitted the last round, and so blocks for each round's [condition](Until::until). The handle gives the
    /// number of rounds once this rank's tasks have ended. It fails if a condition has, or one of those in the last round.
    ///
    /// A failure spreads as it would through the same calls of [`Cluster::submit`], and only a condition's ends the rounds.
    fn iterate(
        &self,
        times: usize,
        record: impl FnOnce(&ClusterRecorder<'_>),
    ) -> JoinHandle<usize> {
        let (steps, mut rounds, mut has_ended) = (RefCell::default(), 0, Ok::<_, Error>(false));
        record(&ClusterRecorder { submitter: self.submitter(), steps: &steps });
        let mut steps = steps.into_inner();
        while rounds < times && matches!(has_ended, Ok(false)) {
            let submitter = Submitter { round: rounds, ..self.submitter() };
            let submit = |step: &mut Step| {
                let verdict;
                (step.latest, verdict) = (step.submit)(submitter);
                verdict
            };
            for verdict in Vec::from_iter(steps.iter_mut().filter_map(submit)) {
                let holds = self.route.block_on(verdict);
                has_ended = has_ended.and_then(|earlier| Ok(earlier | holds?));
            }
            rounds = if steps.is_empty() { times } else { rounds + 1 };
        }
        let last = Vec::from_iter(steps.into_iter().filter_map(|step| step.latest));
        self.route.named("end of the rounds").submit_async(self.stake(), async move |_| {
            for task in last {
                has_ended = task.await.and(has_ended);
            }
            Ok(has_ended.map(|_| rounds)?)
        })
    }

    fn read_wait<A, F, R>(&self, reads: A, body: F) -> Result<R, Error>
    where
        A: Accesses<Ranks, Buffers: 'static>,
        F: FnOnce(View<'_, A::Buffers>) -> R + Send + 'static,
        R: Send + 'static,
    {
        self.route.block_on(self.read_everywhere(reads, body, Location::caller()))
    }
}

impl ClusterRecorder<'_> {
    /// `then` follows each round's task.
    #[track_caller]
    fn record<A, F>(
        &self,
        accesses: A,
        body: F,
        then: impl Fn(&Cluster, Site) -> Option<JoinHandle<bool>> + 'static,
    ) where
        A: Accesses<Ranks, Buffers: 'static> + 'static,
        F: FnMut(View<'_, A::Buffers>) -> Result<(), BoxError> + Send + 'static,
    {
        let (Submitter { cluster, name, priority, .. }, site) =
            (self.submitter, Location::caller());
        let rank = self.submitter.place(&accesses, site);
        let body = (rank == cluster.rank()).then(|| Arc::new(Mutex::new(body)));
        // Its rounds call its body one after another. Unless a write of what its rank owns sees to that, `turn` does.
        // A copy may be new in each round, and an overwrite of `turn` passes on no failure.
        let mut is_ordered = false;
        accesses.describe(&mut |Named { datum, parts, .. }, kind| {
            is_ordered |= matches!(kind, AccessKind::Write | AccessKind::Overwrite)
                && datum.owner(parts.start) == rank
        });
        let mut turn = (body.is_some() && !is_ordered).then(|| Async::new(()));
        let submit = move |submitter: Submitter<'_>| {
            let again = |accesses: &A| {
                accesses.duplicate().expect("a cluster's accesses can be declared again")
            };
            let task = |buffers, (kept, site)| {
                one_round(
                    buffers,
                    body.clone().expect("this rank runs it"),
                    turn.as_mut().map(Async::overwrite),
                    kept,
                )
                .submitted_at(site)
            };
            let task = Submitter { name, priority, ..submitter }.submit_on::<A, _, _>(
                (rank, site),
                (&accesses, again),
                task,
            );
            (task, then(submitter.cluster, site))
        };
        self.steps.borrow_mut().push(Step { submit: Box::new(submit), latest: None });
    }
}

fn one_round<B, F>(
    buffers: B,
    body: Arc<Mutex<F>>,
    turn: Option<WriteBuffer<(), Overwrite>>,
    kept: Kept,
) -> Task<()>
where
    B: Buffers + 'static,
    F: FnMut(View<'_, B>) -> Result<(), BoxError> + Send + 'static,
{
    Task::try_declared((buffers, turn), move |(views, _)| kept.around(|| lock(&body)(views)))
}

impl Submit<'static, Ranks> for ClusterRecorder<'_> {
    type Inner = Self;

    fn try_task<A, F>(&self, accesses: A, body: F)
    where
        A: Accesses<Ranks, Buffers: Repeatable + 'static> + 'static,
        F: FnMut(View<'_, A::Buffers>) -> Result<(), BoxError> + Send + 'static,
    {
        self.record(accesses, body, |_, _| None);
    }

    fn nest<V, F>(&self, mut values: V, body: F)
    where
        V: Delegate<Buffers: 'static>,
        F: FnOnce(&Self, View<'_, V::Buffers>) + Send + 'static,
    {
        body(&Self { submitter: self.submitter.cluster.submitter(), ..*self }, values.view());
    }

    fn labelled(&self, name: &'static str) -> impl Submit<'static, Ranks> {
        Self { submitter: Submitter { name: Some(name), ..self.submitter }, ..*self }
    }

    fn at_priority(&self, priority: Priority) -> impl Submit<'static, Ranks> {
        Self { submitter: Submitter { priority: Some(priority), ..self.submitter }, ..*self }
    }
}

impl Until<Ranks> for ClusterRecorder<'_> {
    fn until<A, F>(&self, accesses: A, mut condition: F)
    where
        A: Accesses<Ranks, Buffers: Repeatable + 'static> + 'static,
        F: FnMut(View<'_, A::Buffers>) -> bool + Send + 'static,
    {
        let mut verdict =
            self.submitter.cluster.sized(self.submitter.place(&accesses, Location::caller()), 1);
        let urgent = Self {
            submitter: Submitter { priority: Some(Priority::High), ..self.submitter },
            ..*self
        };
        urgent.record(
            (verdict.overwrite(), accesses),
            move |(verdict, views)| {
                *verdict = Some(condition(views));
                Ok(())
            },
            move |cluster, site| {
                Some(cluster.read_everywhere(verdict.read(), |&holds| holds, site))
            },
        );
    }
}

impl fmt::Debug for ClusterRecorder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClusterRecorder").finish_non_exhaustive()
    }
}
