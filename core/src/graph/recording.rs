//! What the closure of a `repeat` has submitted so far, and the checks that make a program of it.
#![forbid(unsafe_code)]

use super::order::Edges;
use super::program::{Label, Program, Step};
use crate::access::recorded::{Places, Record};
use crate::raw::contain;
use crate::raw::context::{self, Take, TakeWatcher};
use crate::sys::{Error, ErrorKind, Site};
use alloc::{boxed::Box, format, string::String, sync::Arc, vec::Vec};
use core::cell::RefCell;
use core::mem;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(crate) struct Recording {
    number: usize,
    location: Site,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    places: Places,
    steps: Vec<Box<dyn Step>>,
    labels: Vec<Label>,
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
        state.refuse_strays();
        state.finish().inspect_err(|error| state.fail(error.clone()))
    }

    /// `make` gives the task its body.
    #[inline]
    pub(crate) fn add<B: Record>(
        &self,
        (name, location): (Option<&str>, Site),
        buffers: B,
        make: impl FnOnce(B::Recorded) -> Box<dyn Step>,
    ) {
        let state = &mut *self.state.borrow_mut();
        let step = make(buffers.record(&mut state.places));
        state.add(name, location, step);
    }
}

impl State {
    fn add(&mut self, name: Option<&str>, location: Site, step: Box<dyn Step>) {
        let name = name.map(|name| {
            let last = self.labels.last().and_then(|last| last.name.clone());
            last.filter(|last| **last == name).unwrap_or_else(|| Arc::new(String::from(name)))
        });
        self.labels.push(Label { name, location, recorded_as: Some(self.places.task) });
        self.steps.push(step);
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

    fn refuse_strays(&mut self) {
        if let Some(at) = self.places.stray() {
            self.fail(stray(at));
        }
    }

    fn finish(&mut self) -> Result<(Program, Places), Error> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let reductions = self.places.end_sharing().map_err(stray)?;
        let (keys, recorded) = (Vec::from_iter(reductions.keys().copied()), self.steps.len());
        for terms in reductions.values() {
            self.labels.push(Label { name: None, location: terms.taken_at(), recorded_as: None });
            self.steps.push(<dyn Step>::merging(terms.clone()));
        }
        let merger =
            |value, epoch| (recorded + keys.partition_point(|&it| it < (value, epoch))) as u32;
        let refuse = |(why, task): (_, u32)| refused(self.labels[task as usize].location, why);
        let mut edges =
            Edges::of(&self.places.uses, self.places.values.len(), merger).map_err(refuse)?;
        if let Some(order) = edges.sort(self.steps.len(), recorded).map_err(refuse)? {
            reorder(&mut self.steps, &order);
            reorder(&mut self.labels, &order);
        }
        if self.steps.iter().any(|step| step.is_condition()) {
            edges.add_conditions(&Vec::from_iter(self.steps.iter().map(|it| it.is_condition())));
        }
        let (steps, labels) = (mem::take(&mut self.steps), mem::take(&mut self.labels));
        let mut places = mem::take(&mut self.places);
        let (uses, values) = (mem::take(&mut places.uses), places.values.clone());
        let reductions = reductions.into_values().collect();
        Ok((Program::new(steps, labels, edges, (uses, values), reductions), places))
    }
}

fn reorder<T>(items: &mut Vec<T>, order: &[u32]) {
    let mut old = Vec::from_iter(items.drain(..).map(Some));
    items.extend(order.iter().filter_map(|&index| old[index as usize].take()));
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

    fn took(&self, take: Take) {
        let _ = self.state.try_borrow_mut().map(|mut state| state.places.took(take));
    }

    /// The wait may be for a stray, whose turn would never come.
    fn before_wait(&self) {
        let _ = self.state.try_borrow_mut().map(|mut state| state.refuse_strays());
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        let State { places, steps, .. } = self.state.get_mut();
        if !places.values.is_empty() {
            let why = format!("the closure that was recording it at {} panicked", self.location);
            places
                .release(Some(&Error::new(ErrorKind::Abandoned, self.location, why).unseen_here()));
        }
        steps.drain(..).for_each(|step| contain(|| drop(step)));
    }
}
