//! Recording tasks, and keeping a graph to run again.

use super::Scheduler;
use crate::access::View;
use crate::access::recorded::{Places, Record, Repeatable};
use crate::data::Async;
use crate::graph::{self, Program, Recording};
use crate::raw::{Link, context};
use crate::sys::{Error, ErrorKind, Site, error::BoxError};
use crate::task::JoinHandle;
use alloc::{format, sync::Arc};
use core::panic::Location;

/// Takes the tasks of a graph: see [`Scheduler::repeat`]. Nothing runs until the recording has ended.
#[derive(Clone, Copy)]
pub struct Recorder<'a> {
    recording: &'a Recording,
    name: Option<&'a str>,
}

impl<'a> Recorder<'a> {
    /// This recorder, giving `name` to the tasks that it takes, for reports and traces.
    pub fn named(&self, name: &'a str) -> Self {
        Self { name: Some(name), ..*self }
    }

    pub(super) fn unnamed(&self) -> Self {
        Self { name: None, ..*self }
    }

    #[track_caller]
    pub(super) fn refuse(&self, why: &str) {
        self.recording.refuse(Location::caller(), why);
    }

    /// Records a declared task. `body` is called once in each round, and keeps its captures between them.
    #[inline]
    #[track_caller]
    pub fn submit<B, F>(&self, buffers: B, mut body: F)
    where
        B: Repeatable + 'static,
        F: FnMut(View<'_, B>) + Send + 'static,
    {
        self.add::<B, false>(buffers, move |views| (body(views), Ok(false)).1);
    }

    /// Like [`submit`](Self::submit), but an error that `body` returns ends the run, as a panic does.
    #[inline]
    #[track_caller]
    pub fn try_submit<B, F>(&self, buffers: B, mut body: F)
    where
        B: Repeatable + 'static,
        F: FnMut(View<'_, B>) -> Result<(), BoxError> + Send + 'static,
    {
        self.add::<B, false>(buffers, move |views| body(views).map(|()| false));
    }

    /// Records a task that ends the run by returning true. Its round is finished, tasks recorded after it
    /// included, and no task of the next one starts. So the number of rounds is the same on every scheduler.
    ///
    /// Each round waits for the condition of the last, so record it as early as its values allow.
    #[inline]
    #[track_caller]
    pub fn until<B, F>(&self, buffers: B, mut condition: F)
    where
        B: Repeatable + 'static,
        F: FnMut(View<'_, B>) -> bool + Send + 'static,
    {
        self.add::<B, true>(buffers, move |views| Ok(condition(views)));
    }

    #[inline]
    #[track_caller]
    fn add<B: Repeatable + 'static, const IS_CONDITION: bool>(
        &self,
        buffers: B,
        body: impl FnMut(View<'_, B>) -> Result<bool, BoxError> + Send + 'static,
    ) {
        self.recording.add::<B, IS_CONDITION>((self.name, Location::caller()), buffers, body);
    }
}

impl_debug!([] Recorder<'_>, |_| { .. });

#[track_caller]
fn record(f: impl FnOnce(&Recorder<'_>)) -> Result<(Program, Places), Error> {
    Recording::make(Location::caller(), |recording| f(&Recorder { recording, name: None }))
}

#[track_caller]
pub(super) fn repeat(
    link: Link<'_>,
    times: usize,
    f: impl FnOnce(&Recorder<'_>),
) -> JoinHandle<usize> {
    graph::start(link, times, record(f).map(|(program, places)| (Arc::new(program), places)))
}

/// Recorded tasks that are kept, with their captures and their measured times, to be run again and again.
///
/// It holds no value between its runs, so each run is given their buffers.
///
/// ```
/// # use epochal_core::{Async, Error, Graph, Scheduler};
/// fn program(s: &impl Scheduler) -> Result<(), Error> {
///     let (mut step, mut total) = (Async::new(1), Async::new(0));
///     let mut graph = Graph::record(|g| {
///         g.submit((step.read(), total.write()), |(step, total)| *total += step);
///     })?;
///     graph.repeat(s, 10, (step.read(), total.write()));
///     s.submit(step.write(), |step| *step = 100);
///     graph.repeat(s, 5, (step.read(), total.write()));
///     assert_eq!(*total.get_wait()?, 510);
///     Ok(())
/// }
/// ```
pub struct Graph {
    program: Arc<Program>,
    /// Each run writes it, so that they come one after another.
    turn: Async<()>,
}

impl Graph {
    /// Calls `record` as [`Scheduler::repeat`] does, but runs nothing. The values pass on unchanged.
    ///
    /// # Errors
    /// [`Refused`](ErrorKind::Refused) for what would fail a `repeat`. The values that it writes then fail too.
    #[track_caller]
    pub fn record(record: impl FnOnce(&Recorder<'_>)) -> Result<Self, Error> {
        let (mut program, mut places) = self::record(record).map_err(context::deliver)?;
        let are_marked = places.mark(&mut program.values);
        places.release(None);
        if are_marked.is_none() {
            let why =
                "a process can keep 2^32 - 1 graphs that use a value which no earlier one did";
            return Err(Error::new(ErrorKind::Refused, Location::caller(), why));
        }
        Ok(Self { program: Arc::new(program), turn: Async::empty() })
    }

    /// Runs `times` rounds as [`Scheduler::repeat`] does, after its earlier runs. They count from 0 again.
    ///
    /// `buffers` has a `write()` of each value that the graph changes in any way, and a `read()` of each other, in any
    /// order and shape. For a partition, name the parts or `..`. If one is missing, the run fails with
    /// [`Refused`](ErrorKind::Refused), and so do the values that were given to write.
    #[track_caller]
    pub fn repeat(
        &mut self,
        s: &impl Scheduler,
        times: usize,
        buffers: impl Repeatable + 'static,
    ) -> JoinHandle<usize> {
        let mut places = Places::default();
        (buffers, self.turn.overwrite()).record(&mut places);
        let checked = self.check(&mut places, Location::caller());
        let checked = checked.inspect_err(|error| places.release(Some(error)));
        graph::start(s.link(), times, checked.map(|()| (self.program.clone(), places)))
    }

    fn check(&self, places: &mut Places, location: Site) -> Result<(), Error> {
        let refuse = |why: &str| Error::new(ErrorKind::Refused, location, why).unseen_here();
        places.refusal.map_or(Ok(()), |why| Err(refuse(why)))?;
        places
            .end_sharing()
            .map_err(|_| refuse("a graph needs its values to itself; give it write() buffers"))?;
        let Some(value) = self.program.values.iter().find(|value| !places.covers(value)) else {
            return Ok(());
        };
        let (kind, user) =
            (if value.is_written { "write" } else { "read" }, self.program.user_of(value));
        Err(refuse(&format!(
            "it was given no buffer to {kind} a value of the task recorded at {user}; \
             a new value, a new partition or a delegated one cannot stand in for the recorded one"
        )))
    }
}

impl_debug!([] Graph, |it| { tasks: it.program.len(), .. });
