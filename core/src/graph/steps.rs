//! A graph's bodies, with their ways to their values.
//!
//! Those of one type and one line share an array. So recording allocates nothing for most tasks, and one indirect
//! call runs a whole span of them.

use crate::access::View;
use crate::access::recorded::{Pass, Record, Terms};
use crate::raw::contain;
use crate::sys::sync::{AtomicUsize, Relaxed};
use crate::sys::{Site, error::BoxError};
use alloc::{boxed::Box, collections::BTreeMap, sync::Arc, vec::Vec};
use core::any::{Any, TypeId};
use core::cell::UnsafeCell;
use core::ops::Range;

/// A recorded task.
pub(super) trait Step: Send + 'static {
    const IS_CONDITION: bool = false;

    /// Returns whether it is a condition that holds.
    fn run(&mut self, pass: Pass, location: Site) -> Result<bool, Halt>;
}

pub(super) enum Halt {
    Empty,
    Returned(BoxError),
}

pub(super) struct Declared<B: Record, F, const IS_CONDITION: bool>(pub B::Recorded, pub F);

impl<B: Record + 'static, F, const IS_CONDITION: bool> Step for Declared<B, F, IS_CONDITION>
where
    F: FnMut(View<'_, B>) -> Result<bool, BoxError> + Send + 'static,
{
    const IS_CONDITION: bool = IS_CONDITION;

    #[inline(always)]
    fn run(&mut self, pass: Pass, location: Site) -> Result<bool, Halt> {
        struct EndRound<'a, B: Record>(&'a B::Recorded, Pass);
        impl<B: Record> Drop for EndRound<'_, B> {
            fn drop(&mut self) {
                B::end_round(self.0, self.1);
            }
        }
        if !B::is_filled(&self.0, pass) {
            return Err(Halt::Empty);
        }
        let _end = B::PREPARES.then(|| EndRound::<B>(&self.0, pass));
        if B::PREPARES {
            B::prepare(&self.0, pass, location).map_err(|error| Halt::Returned(error.into()))?;
        }
        (self.1)(B::lend_again(&self.0, pass)).map_err(Halt::Returned)
    }
}

impl Step for Arc<dyn Terms> {
    fn run(&mut self, pass: Pass, _: Site) -> Result<bool, Halt> {
        self.merge(pass);
        Ok(false)
    }
}

/// No task starts once the word has one of these bits, which are never cleared.
#[derive(Clone, Copy)]
pub(super) struct StopBits<'a>(pub &'a AtomicUsize, pub usize);

impl StopBits<'_> {
    #[inline(always)]
    pub(super) fn is_set(self) -> bool {
        self.0.load(Relaxed) & self.1 != 0
    }
}

trait AnyArray: Any + Send {
    /// # Safety
    /// As for `Steps::run`.
    unsafe fn run(&self, indices: Range<usize>, pass: Pass, stop: StopBits) -> Result<bool, Halt>;
}

/// With the place where they were recorded.
struct Array<S>(Vec<UnsafeCell<S>>, Site);

impl<S: Step> AnyArray for Array<S> {
    unsafe fn run(&self, indices: Range<usize>, pass: Pass, stop: StopBits) -> Result<bool, Halt> {
        let mut holds = false;
        for step in self.0[indices].iter().take_while(|_| !stop.is_set()) {
            // SAFETY: passed on from the caller.
            holds |= unsafe { &mut *step.get() }.run(pass, self.1)?;
        }
        Ok(holds)
    }
}

impl<S> Drop for Array<S> {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|step| contain(|| drop(step)));
    }
}

/// The tasks that have one type and were recorded at one place.
pub(super) struct Kind {
    key: (TypeId, usize),
    array: Box<dyn AnyArray>,
    pub(super) location: Site,
    pub(super) is_condition: bool,
}

/// Tasks that follow each other both in the graph and in their array.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub(super) start: u32,
    pub(super) end: u32,
    kind: u32,
    index: u32,
}

impl Span {
    /// Those of its tasks that are in `tasks`, of which there is at least one.
    #[inline]
    pub(super) fn within(self, tasks: Range<u32>) -> Self {
        let (start, end) = (self.start.max(tasks.start), self.end.min(tasks.end));
        Self { start, end, index: self.index + (start - self.start), ..self }
    }

    pub(super) fn each_alone(self) -> impl Iterator<Item = Self> {
        (self.start..self.end).map(move |task| self.within(task..task + 1))
    }
}

#[derive(Default)]
pub(super) struct Steps {
    kinds: Vec<Kind>,
    by_key: BTreeMap<(TypeId, usize), u32>,
    /// Each task is in one, in the order of their numbers.
    spans: Vec<Span>,
}

// SAFETY: a step is `Send`, and is used only by whoever has its turn.
unsafe impl Sync for Steps {}

impl Steps {
    #[inline]
    pub(super) fn push<S: Step>(&mut self, location: Site, step: S) {
        let key = (TypeId::of::<S>(), core::ptr::from_ref(location).addr());
        let last = self.spans.last().map(|span| span.kind);
        let kind = last.filter(|&kind| self.kinds[kind as usize].key == key).unwrap_or_else(|| {
            *self.by_key.entry(key).or_insert_with(|| {
                let array = Box::new(Array::<S>(Vec::with_capacity(1), location));
                self.kinds.push(Kind { key, array, location, is_condition: S::IS_CONDITION });
                self.kinds.len() as u32 - 1
            })
        });
        let array: &mut dyn Any = &mut *self.kinds[kind as usize].array;
        let Array(array, _) = array.downcast_mut::<Array<S>>().expect("its key has its type");
        let index = array.len() as u32;
        array.push(UnsafeCell::new(step));
        self.append(kind, index);
    }

    #[inline]
    fn append(&mut self, kind: u32, index: u32) {
        let start = self.len() as u32;
        match self.spans.last_mut() {
            Some(last) if (last.kind, last.index + (last.end - last.start)) == (kind, index) => {
                last.end += 1;
            }
            _ => self.spans.push(Span { start, end: start + 1, kind, index }),
        }
    }

    /// `order` has each task once.
    pub(super) fn reorder(&mut self, order: &[u32]) {
        let old = Vec::from_iter(self.spans.drain(..).flat_map(Span::each_alone));
        order.iter().map(|&task| old[task as usize]).for_each(|it| self.append(it.kind, it.index));
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.spans.last().map_or(0, |span| span.end as usize)
    }

    #[inline]
    pub(super) fn spans(&self) -> &[Span] {
        &self.spans
    }

    pub(super) fn kind(&self, span: Span) -> &Kind {
        &self.kinds[span.kind as usize]
    }

    pub(super) fn location(&self, task: u32) -> Site {
        self.kind(self.spans[self.spans.partition_point(|span| span.end <= task)]).location
    }

    /// Returns whether one of them was a condition that holds.
    ///
    /// # Safety
    /// The pass is for each of these tasks in turn, and their earlier rounds have ended.
    #[inline(always)]
    pub(super) unsafe fn run(&self, span: Span, pass: Pass, stop: StopBits) -> Result<bool, Halt> {
        let indices = span.index as usize..(span.index + (span.end - span.start)) as usize;
        // SAFETY: passed on from the caller.
        unsafe { self.kind(span).array.run(indices, pass, stop) }
    }
}
