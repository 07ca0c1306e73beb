//! Repeating a graph, by submitting its tasks again in each round.

use super::submitter::Kept;
use super::{Ranks, Submitter};
use crate::{Cluster, Site, lock};
use epochal::backend::Accesses;
use epochal::{
    Async, BoxError, Buffers, Delegate, Error, Iterate, JoinHandle, Priority, Repeatable,
    Scheduler, Submit, Task, Until, View,
};
use std::cell::RefCell;
use std::fmt;
use std::panic::Location;
use std::sync::{Arc, Mutex};

/// A recorded task.
struct Step {
    /// Each of its rounds on this rank writes this, so they call its body one after another.
    turn: Async<()>,
    submit: Box<SubmitRound>,
}

/// A condition returns this rank's read of its verdict.
type SubmitRound = dyn FnMut(Submitter<'_>, &mut Async<()>) -> Option<JoinHandle<bool>>;

/// Takes the tasks of a graph, through [`Submit`] and [`Until`]: see [`Cluster::repeat`].
#[derive(Clone, Copy)]
pub struct ClusterRecorder<'a> {
    submitter: Submitter<'a>,
    steps: &'a RefCell<Vec<Step>>,
}

impl Cluster {
    /// Calls `record` once, and runs the tasks that it submits `times` over, as [`Scheduler::repeat`] does. Every rank calls it.
    ///
    /// It returns once it has submitted the last round, and so blocks for each round's [condition](Until::until). The handle gives the
    /// number of rounds once this rank's tasks have ended, or the failure of one of those or of a condition.
    ///
    /// A task that fails is skipped in later rounds, and its failure spreads as any task's. Only a condition that fails ends the
    /// rounds.
    #[track_caller]
    pub fn repeat(
        &self,
        times: usize,
        record: impl FnOnce(&ClusterRecorder<'_>),
    ) -> JoinHandle<usize> {
        let (steps, mut rounds, mut has_ended) = (RefCell::default(), 0, Ok::<_, Error>(false));
        record(&ClusterRecorder { submitter: self.submitter(), steps: &steps });
        let mut steps = steps.into_inner();
        while rounds < times && matches!(has_ended, Ok(false)) {
            let submitter = Submitter { round: rounds, ..self.submitter() };
            let verdicts = Vec::from_iter(
                steps.iter_mut().filter_map(|Step { turn, submit }| submit(submitter, turn)),
            );
            for verdict in verdicts {
                let holds = self.route.block_on(verdict);
                has_ended = has_ended.and_then(|earlier| Ok(earlier | holds?));
            }
            rounds = if steps.is_empty() { times } else { rounds + 1 };
        }
        let (turns, unfinished) =
            (Vec::from_iter(steps.iter().map(|step| step.turn.read())), self.unfinished.read());
        self.route.named("end of the rounds").try_submit(turns, move |_| {
            let _unfinished = unfinished;
            Ok(has_ended.map(|_| rounds)?)
        })
    }
}

impl Iterate<Ranks> for Cluster {
    type Recorder<'a> = ClusterRecorder<'a>;

    fn iterate(
        &self,
        times: usize,
        record: impl FnOnce(&ClusterRecorder<'_>),
    ) -> JoinHandle<usize> {
        self.repeat(times, record)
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
        let submit = move |submitter: Submitter<'_>, turn: &mut Async<()>| {
            let accesses =
                accesses.duplicate().expect("a cluster's accesses can be declared again");
            let task = |buffers, (kept, site)| {
                one_round(buffers, body.clone().expect("this rank runs it"), turn, kept)
                    .submitted_at(site)
            };
            Submitter { name, priority, ..submitter }.submit_on(rank, accesses, site, task);
            then(submitter.cluster, site)
        };
        self.steps.borrow_mut().push(Step { turn: Async::new(()), submit: Box::new(submit) });
    }
}

fn one_round<B, F>(buffers: B, body: Arc<Mutex<F>>, turn: &mut Async<()>, kept: Kept) -> Task<()>
where
    B: Buffers + 'static,
    F: FnMut(View<'_, B>) -> Result<(), BoxError> + Send + 'static,
{
    Task::try_declared((buffers, turn.write()), move |(views, ())| {
        kept.around(|| lock(&body)(views))
    })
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
            self.submitter.cluster.empty(self.submitter.place(&accesses, Location::caller()));
        let urgent = Self {
            submitter: Submitter { priority: Some(Priority::High), ..self.submitter },
            ..*self
        };
        urgent.record(
            (verdict.overwrite(), accesses),
            move |(verdict, views)| Ok(*verdict = Some(condition(views))),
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
