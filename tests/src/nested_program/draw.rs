//! Draws a program, and works out its serial run with no runtime.

use super::{Ending, Step, Target, VALUES};
use crate::mixed_program::{Kind, LENGTH, Numbers, mix};
use fastrand::Rng;
use std::mem;
use std::ops::Range;

const DEEPEST: usize = 5;

pub(super) struct Program {
    pub(super) steps: Vec<Step>,
    /// `None` for a value that ends failed.
    pub(super) expected: Vec<Option<Numbers>>,
    pub(super) depth: usize,
}

/// A whole value is its own one part.
#[derive(Clone)]
struct Handle {
    /// The elements of each part, and whether it has failed.
    parts: Vec<(Numbers, bool)>,
    is_whole: bool,
    is_mutable: bool,
    /// Whether what it was split from had failed.
    is_blocked: bool,
}

impl Handle {
    fn read(&self, parts: &Range<usize>) -> (Numbers, bool) {
        let parts = &self.parts[parts.clone()];
        let has_failed = self.is_blocked || parts.iter().any(|part| part.1);
        (parts.iter().flat_map(|part| part.0.clone()).collect(), has_failed)
    }

    fn write(&mut self, parts: &Range<usize>, elements: Numbers, fails: bool) {
        let mut elements = elements.into_iter();
        for (part, has_failed) in &mut self.parts[parts.clone()] {
            part.fill_with(|| elements.next().unwrap());
            *has_failed |= fails;
        }
    }
}

struct Draw {
    rng: Rng,
    can_fail: bool,
    depth: usize,
}

pub(super) fn program(seed: u64) -> Program {
    let parts = vec![(vec![1; LENGTH], false)];
    let mut values =
        vec![Handle { parts, is_whole: true, is_mutable: true, is_blocked: false }; VALUES];
    let mut draw = Draw { rng: Rng::with_seed(seed), can_fail: seed % 2 == 1, depth: 0 };
    let steps = draw.steps(&mut values, 30, 0, false);
    let outcome = |value: &Handle| Some(value.read(&(0..1))).filter(|it| !it.1).map(|it| it.0);
    Program { steps, expected: values.iter().map(outcome).collect(), depth: draw.depth }
}

impl Draw {
    fn steps(
        &mut self,
        handles: &mut [Handle],
        count: usize,
        depth: usize,
        is_stopped: bool,
    ) -> Vec<Step> {
        self.depth = self.depth.max(depth);
        (0..count).filter_map(|_| self.step(handles, depth, is_stopped)).collect()
    }

    fn step(&mut self, handles: &mut [Handle], depth: usize, is_stopped: bool) -> Option<Step> {
        let (target, other, number) =
            (self.target(handles), self.target(handles), self.rng.u64(..));
        let is_value = |(index, _): &Target| handles[*index].is_whole && handles[*index].is_mutable;
        match self.rng.u8(..20) {
            0..6 if depth < DEEPEST => Some(self.nest(handles, depth, is_stopped)),
            6..9 => self.split(handles, target, depth, is_stopped),
            9 if is_value(&target) && is_value(&other) && target.0 != other.0 => {
                handles.swap(target.0, other.0);
                Some(Step::Swap(target.0, other.0))
            }
            10 if is_value(&target) => {
                let (elements, has_failed) = &mut handles[target.0].parts[0];
                elements.iter_mut().for_each(|it| *it = mix(*it, number));
                *has_failed |= is_stopped;
                Some(Step::Replace { number, value: target.0 })
            }
            11 | 12 if is_value(&target) && handles[target.0].parts[0].1 => {
                handles[target.0].parts[0] = (vec![7; LENGTH], is_stopped);
                Some(Step::Heal(target.0))
            }
            _ => self.task(handles, (number, other, target), is_stopped),
        }
    }

    fn target(&mut self, handles: &[Handle]) -> Target {
        let index = self.rng.usize(..handles.len());
        let (count, first) =
            (handles[index].parts.len(), self.rng.usize(..handles[index].parts.len()));
        (index, first..if self.rng.bool() { first + 1 } else { self.rng.usize(first + 1..=count) })
    }

    fn task(
        &mut self,
        handles: &mut [Handle],
        (number, read, mut write): (u64, Target, Target),
        is_stopped: bool,
    ) -> Option<Step> {
        use Kind::*;
        handles[write.0].is_mutable.then_some(())?;
        let kind = [Write, Commute, Reduce, ReduceInOrder][self.rng.usize(..4)];
        // A failed member of a shared write may or may not skip the others, and so fail their other parts.
        if kind != Write && (kind != Commute || self.can_fail) {
            write.1.end = write.1.start + 1;
        }
        let is_apart =
            read.0 != write.0 || read.1.end <= write.1.start || write.1.end <= read.1.start;
        let (read, fails) = (is_apart.then_some(read), self.can_fail && self.rng.u8(..150) == 0);
        let (input, input_failed) =
            read.as_ref().map(|it| handles[it.0].read(&it.1)).unwrap_or_default();
        let (term, (old, had_failed)) =
            (input.into_iter().fold(number, mix), handles[write.0].read(&write.1));
        let new = old.into_iter().map(|old| kind.apply(old, term)).collect();
        handles[write.0].write(&write.1, new, fails || is_stopped || input_failed || had_failed);
        Some(Step::Task { number, read, write, kind, fails })
    }

    fn split(
        &mut self,
        handles: &mut [Handle],
        target: Target,
        depth: usize,
        is_stopped: bool,
    ) -> Option<Step> {
        let (index, Handle { is_whole, is_mutable, .. }) = (target.0, handles[target.0].clone());
        (is_mutable || !is_whole).then_some(())?;
        let is_shared = !is_mutable || !is_whole && self.rng.u8(..4) == 0;
        let ((mut rest, is_blocked), mut parts) = (handles[index].read(&target.1), Vec::new());
        while parts.is_empty() || !rest.is_empty() {
            parts.push((rest.drain(..self.rng.usize(..=rest.len())).collect::<Numbers>(), false));
        }
        let lengths = parts.iter().map(|part| part.0.len()).collect();
        let inner = Handle { parts, is_whole: false, is_mutable: !is_shared, is_blocked };

        let (outer, count) = (mem::replace(&mut handles[index], inner), self.rng.usize(..6));
        let steps = self.steps(handles, count, depth, is_stopped);
        let inner = Handle { is_blocked: false, ..mem::replace(&mut handles[index], outer) };
        let (elements, has_failed) = inner.read(&(0..inner.parts.len()));
        handles[index].write(&target.1, elements, has_failed);
        Some(Step::Split { target, lengths, is_shared, steps })
    }

    fn nest(&mut self, outer: &mut [Handle], depth: usize, is_stopped: bool) -> Step {
        let mut handles = Vec::new();
        for (index, handle) in outer.iter().enumerate() {
            if handles.is_empty() && index + 1 == outer.len() || self.rng.u8(..4) > 0 {
                handles.push((index, handle.is_mutable && self.rng.u8(..4) > 0));
            }
        }
        let ending = match self.rng.u8(..120) {
            0 if self.can_fail => Ending::Fails,
            1 if self.can_fail => Ending::StoppedBeforeItStarts,
            2 | 3 if self.can_fail && !is_stopped => Ending::StopsItsChildren,
            _ => Ending::Normal,
        };
        let runs = !is_stopped && ending != Ending::StoppedBeforeItStarts;
        let lend =
            |&(index, is_mutable): &(usize, bool)| Handle { is_mutable, ..outer[index].clone() };
        let (mut inner, count) =
            (Vec::from_iter(handles.iter().map(lend)), self.rng.usize(1..5) * usize::from(runs));
        let steps = self.steps(&mut inner, count, depth + 1, ending == Ending::StopsItsChildren);
        for (&(index, _), mut inner) in handles.iter().zip(inner).filter(|it| it.0.1) {
            inner.parts.iter_mut().for_each(|part| part.1 |= !runs || ending == Ending::Fails);
            outer[index] = inner;
        }
        Step::Nest { handles, ending, steps }
    }
}
