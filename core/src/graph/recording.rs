//! What the closure of a `repeat` has submitted so far, and the checks that make a program of it.
#![forbid(unsafe_code)]

use super::order::Edges;
use super::program::Program;
use super::steps::{Declared, Steps};
use super::tuner::Tuner;
use crate::access::View;
use crate::access::recorded::{Places, Record};
use crate::raw::context::{self, BeforeWait, Take, TakeWatcher};
use crate::sys::sync::{Relaxed, unmodelled::AtomicUsize};
use crate::sys::{Error, ErrorKind, Site, error::BoxError, lock::Lock};
use crate::trace::{Name, Stamp};
use alloc::{format, string::String, sync::Arc, vec::Vec};
use core::cell::RefCell;
use core::mem;
use std::sync::OnceLock;

pub(crate) struct Recording {
    number: usize,
    location: Site,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    places: Places,
    steps: Steps,
    names: Vec<(u32, Option<Name>)>,
    /// Once there is one, each task fails as it is submitted.
    failure: Option<Error>,
}

impl Recording {
    /// The places that are returned have no shared write.
    ///
    /// # Errors
    /// If the tasks cannot be repeated. The values that they write have then failed.
    pub(crate) fn make(
        location: Site,
        record: impl FnOnce(&Self),
    ) -> Result<(Program, Places), Error> {
        // It only has to differ, so Relaxed.
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let number = MADE.fetch_add(2, Relaxed) | 1;
        let recording = Self { number, location, state: RefCell::default() };
        context::in_recording(&recording, || record(&recording));
        let mut state = recording.state.borrow_mut();
        state.refuse_strays(stray);
        state.finish().inspect_err(|error| state.fail(error.clone()))
    }

    pub(crate) fn refuse(&self, location: Site, why: &str) {
        let state = &mut *self.state.borrow_mut();
        state.failure.is_none().then(|| state.fail(refused(location, why)));
    }

    /// Only a condition's body returns true.
    #[inline]
    pub(crate) fn add<B: Record + 'static, const IS_CONDITION: bool>(
        &self,
        (name, location): (Option<&str>, Site),
        buffers: B,
        body: impl FnMut(View<'_, B>) -> Result<bool, BoxError> + Send + 'static,
    ) {
        let state = &mut *self.state.borrow_mut();
        let step = Declared::<B, _, IS_CONDITION>(buffers.record(&mut state.places), body);
        state.steps.push(location, step);
        state.end_task(name, location);
    }
}

impl State {
    fn end_task(&mut self, name: Option<&str>, location: Site) {
        if name != self.names.last().and_then(|(_, last)| last.as_deref()).map(|last| &**last) {
            self.names.push((self.places.task, name.map(|name| Arc::new(String::from(name)))));
        }
        self.places.task += 1;
        const MOST: usize = i32::MAX as usize;
        let is_too_large = self.steps.len().max(self.places.uses.len()) > MOST;
        let too_large =
            is_too_large.then_some("a graph can have 2^31 - 1 tasks, and as many accesses");
        let refuse = || Some(refused(location, self.places.refusal.or(too_large)?));
        if let Some(error) = self.failure.clone().or_else(refuse) {
            self.fail(error);
        }
    }

    #[cold]
    fn fail(&mut self, error: Error) {
        mem::take(&mut self.places).release(Some(&error));
        self.failure = Some(error);
    }

    fn refuse_strays(&mut self, error: impl FnOnce(Site) -> Error) {
        if let Some(at) = self.places.stray() {
            self.fail(error(at));
        }
    }

    fn finish(&mut self) -> Result<(Program, Places), Error> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let reductions = self.places.end_sharing().map_err(stray)?;
        let (keys, recorded) = (Vec::from_iter(reductions.keys().copied()), self.steps.len());
        reductions.values().for_each(|terms| self.steps.push(terms.taken_at(), terms.clone()));
        let (mut recorded_as, mut successors) = (Vec::new(), OnceLock::new());
        if self.places.needs_sorting {
            let merger =
                |value, epoch| (recorded + keys.partition_point(|&it| it < (value, epoch))) as u32;
            let refuse = |(why, task)| refused(self.steps.location(task), why);
            let mut edges =
                Edges::of(&self.places.uses, self.places.values.len(), merger).map_err(refuse)?;
            recorded_as = edges.sort(self.steps.len(), recorded).map_err(refuse)?;
            self.steps.reorder(&recorded_as);
            successors = edges.into_successors(&self.steps).into();
        }
        let mut places = mem::take(&mut self.places);
        let program = Program {
            steps: mem::take(&mut self.steps),
            recorded_as,
            names: mem::take(&mut self.names),
            uses: mem::take(&mut places.uses),
            values: places.values.clone(),
            reductions: reductions.into_values().collect(),
            successors,
            tuner: Lock::new(Tuner::new()),
        };
        Ok((program, places))
    }
}

fn refused(location: Site, why: &str) -> Error {
    Error::new(ErrorKind::Refused, location, why).unseen_here()
}

fn stray(location: Site) -> Error {
    let why = "this access is to a value of a graph that is being recorded, and is not among its tasks, so \
               it has no place in the rounds; record it, or make it before or after";
    refused(location, why)
}

/// The state is borrowed only while a release calls a backend, whose accesses are not the program's.
impl TakeWatcher for Recording {
    fn number(&self) -> usize {
        self.number
    }

    fn took(&self, address: usize, stamp: Stamp, writes: bool, is_immediate: bool, location: Site) {
        let take = Take { address, stamp, writes, is_immediate, location };
        let _ = self.state.try_borrow_mut().map(|mut state| state.places.takes.add(take));
    }
}

impl BeforeWait for Recording {
    /// The wait may be for a stray, whose turn would never come.
    fn before_wait(&self) {
        let why = "the closure that records a graph waited while this access to one of its values was not \
                   among its tasks; record it before the wait, or make it before or after the recording \
                   (to test a value in each round, use `until`)";
        let _ = self.state.try_borrow_mut().map(|mut it| it.refuse_strays(|at| refused(at, why)));
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        let places = &mut self.state.get_mut().places;
        if !places.values.is_empty() {
            let why = format!("the closure that was recording it at {} panicked", self.location);
            places
                .release(Some(&Error::new(ErrorKind::Abandoned, self.location, why).unseen_here()));
        }
    }
}
