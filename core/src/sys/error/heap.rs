//! An error on the heap. The last copy to be dropped reports a failure that nobody saw.

use super::{Error, ErrorKind};
use crate::sys::{Site, unwind};
use alloc::{boxed::Box, collections::BTreeSet, sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use core::{fmt, mem};

/// What a fallible task body returns: `?` converts any error into it, and `.into()` any text.
pub type BoxError = Box<dyn core::error::Error + Send + Sync>;

pub(crate) type Cause = BoxError;

/// Receives each failure that no value, handle or scope brought to the program.
pub type FailureHook = Arc<dyn Fn(&Error) + Send + Sync>;

/// How many further failures an error that stands for several spells out.
const LISTED: usize = 8;

/// The program has yet to receive the failure.
const UNSEEN: usize = 1;

pub(super) type Repr = Arc<Failure>;

pub(super) struct Failure {
    pub(super) kind: ErrorKind,
    pub(super) location: Site,
    round: Option<usize>,
    /// `None` when this stands for `several`.
    cause: Option<BoxError>,
    several: Vec<Error>,
    /// One for each of `several`, if they come from `when_all`.
    positions: Vec<usize>,
    /// `UNSEEN`, and above it when that was last set or cleared. An error that stands for several
    /// passes it on to them as it is dropped, so marking one takes constant time. Relaxed
    /// throughout: only the destructor reads it, and `Arc` orders that after every store.
    mark: AtomicUsize,
    hook: Option<FailureHook>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(cause) = &self.cause {
            cause.fmt(f)?;
            return self.round.map_or(Ok(()), |round| write!(f, " (in round {round})"));
        }
        let Some((first, rest)) = self.several.split_first() else { return Ok(()) };
        write!(f, "{}", first.0)?;
        let mut positions = self.positions.iter();
        match (positions.next(), rest.len()) {
            (None, more) => write!(f, " (and {more} more in its scope)"),
            (Some(position), 0) => write!(f, " (at position {position})"),
            (Some(position), more) => write!(f, " (at position {position}, and {more} more)"),
        }?;
        rest.iter().take(LISTED).try_for_each(|error| match positions.next() {
            None => write!(f, "\n  {error}"),
            Some(position) => write!(f, "\n  at position {position}: {error}"),
        })
    }
}

impl Error {
    /// Makes an error with this cause. Backends use it to fail a wait or their own creation.
    #[cold]
    pub fn new(kind: ErrorKind, location: Site, cause: impl Into<BoxError>) -> Self {
        Self::from_parts(kind, location, Some(cause.into()), Default::default())
    }

    /// The first cause alone: the error that the task returned, which `downcast_ref` recovers, or
    /// the text of its panic.
    pub fn cause(&self) -> &(dyn core::error::Error + Send + Sync + 'static) {
        match &self.0.cause {
            Some(cause) => &**cause,
            None => self.0.several[0].cause(),
        }
    }

    /// Every failure that this error stands for. Only those of scopes and of `when_all` have several.
    /// A scope lists each cause once, and `when_all` once for each member that failed with it.
    pub fn failures(&self) -> &[Error] {
        if self.0.several.is_empty() { core::slice::from_ref(self) } else { &self.0.several }
    }

    /// For the error of [`when_all`](crate::when_all), the index of the member behind each of
    /// [`failures`](Self::failures). Otherwise it is empty.
    pub fn positions(&self) -> &[usize] {
        &self.0.positions
    }

    /// For a failure in a [repeated](crate::Scheduler::repeat) graph, the round that it was in. The first is 0.
    pub fn round(&self) -> Option<usize> {
        self.failures()[0].0.round
    }

    /// It changes only a new error, since one that is passed on keeps its first cause.
    pub(crate) fn in_round(mut self, round: Option<usize>) -> Self {
        Arc::get_mut(&mut self.0).into_iter().for_each(|it| it.round = it.round.or(round));
        self
    }

    fn from_parts(
        kind: ErrorKind,
        location: Site,
        cause: Option<BoxError>,
        (positions, several): (Vec<usize>, Vec<Error>),
    ) -> Self {
        let (mark, hook, round) = (AtomicUsize::new(0), None, None);
        Self(Arc::new(Failure { kind, location, round, cause, several, positions, mark, hook }))
    }

    /// An error that a body returned. One of ours passes through, to keep its first cause.
    #[cold]
    pub(crate) fn returned(error: BoxError, location: Site) -> Self {
        match error.downcast::<Self>() {
            Ok(error) => *error,
            Err(error) => Self::new(ErrorKind::Failed, location, error),
        }
    }

    /// One error for all of `errors`, or `None` if there are none.
    pub(crate) fn all_of(errors: &[Error]) -> Option<Self> {
        let mut all = Vec::from_iter(distinct_causes(errors));
        if all.len() < 2 {
            return all.pop();
        }
        Some(Self::from_parts(all[0].kind(), all[0].location(), None, (Vec::new(), all)))
    }

    /// One error for all of `errors`, of which there are some.
    #[cold]
    pub(crate) fn at_positions(errors: Vec<(usize, Error)>) -> Self {
        let each = errors.iter().flat_map(|(position, error)| {
            distinct_causes(core::slice::from_ref(error)).map(|failure| (*position, failure))
        });
        Self::from_parts(errors[0].1.kind(), errors[0].1.location(), None, each.unzip())
    }

    /// The same for every copy of one failure.
    pub(crate) fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Marks the failure as one that the program has yet to receive. A new one gets `hook`.
    #[cold]
    pub(crate) fn unseen_with(
        mut self,
        hook: Option<impl FnOnce() -> Option<FailureHook>>,
    ) -> Self {
        if let (Some(failure), Some(hook)) = (Arc::get_mut(&mut self.0), hook) {
            // Reporting a panic here would ask for the hook again.
            unwind::ignore_panic(|| drop(mem::replace(&mut failure.hook, hook())));
        }
        self.marked(UNSEEN)
    }

    /// For a failure that the program received and then let fail another value. Unless it is a
    /// cancellation, it is unseen again until that value is looked at.
    pub(crate) fn passed_on(self) -> Self {
        if self.kind() == ErrorKind::Cancelled { self } else { self.marked(UNSEEN) }
    }

    /// Marks the failure as received by the program.
    pub(crate) fn seen(self) -> Self {
        self.marked(0)
    }

    fn marked(self, flag: usize) -> Self {
        static CLOCK: AtomicUsize = AtomicUsize::new(2 * UNSEEN);
        self.0.mark.store(CLOCK.fetch_add(2 * UNSEEN, Relaxed) | flag, Relaxed);
        self
    }
}

/// Listing a cause for each path by which it came would grow exponentially along a graph.
fn distinct_causes(errors: &[Error]) -> impl Iterator<Item = Error> {
    let mut listed = BTreeSet::new();
    errors.iter().flat_map(Error::failures).filter(move |it| listed.insert(it.identity())).cloned()
}

impl Drop for Failure {
    /// The hook's call, its captures and the cause can each panic, and two panics at once would abort.
    fn drop(&mut self) {
        let (mark, hook) = (*self.mark.get_mut(), self.hook.take());
        self.several.iter().for_each(|error| _ = error.0.mark.fetch_max(mark, Relaxed));
        if let cause @ Some(_) = self.cause.take_if(|_| mark & UNSEEN != 0) {
            let error = Error::from_parts(self.kind, self.location, cause, Default::default());
            let error = error.in_round(self.round);
            let default = || crate::sys::hook::get().unwrap_or(print)(&error);
            unwind::ignore_panic(|| hook.as_ref().map_or_else(default, |it| it(&error)));
        }
        unwind::ignore_panic(|| drop(self.cause.take()));
        unwind::ignore_panic(|| drop(hook));
    }
}

/// The default hook.
#[cfg(feature = "std")]
fn print(error: &Error) {
    // One shutdown can cancel millions of tasks.
    const SHOWN: usize = 10;
    static CANCELLATIONS: AtomicUsize = AtomicUsize::new(0);
    match (error.kind() == ErrorKind::Cancelled).then(|| CANCELLATIONS.fetch_add(1, Relaxed)) {
        None | Some(..SHOWN) => std::eprintln!("epochal: unhandled failure: {error}"),
        Some(SHOWN) => std::eprintln!("epochal: further cancelled tasks are not listed"),
        Some(_) => {}
    }
}

#[cfg(not(feature = "std"))]
fn print(_: &Error) {}
