//! Runs paralight's parallel iterators as loops: a route is one of its thread pools.

use super::items::{Divisible, chunks};
use crate::sys::Route;
use crate::sys::sync::{Relaxed, unmodelled::AtomicUsize};
use alloc::vec::Vec;
use core::ops::ControlFlow::{self, Break, Continue};
use core::ops::Range;
use paralight::iter::{Accumulator, ExactSizeAccumulator, GenericThreadPool, SourceCleanup};

/// Each piece has a result of its own.
const PIECES_PER_SLOT: usize = 32;

/// Indices whose items nobody has had yet. Those that are left go to the source's clean-up.
struct Indices<'a, C: SourceCleanup>(Range<usize>, &'a C);

impl<C: SourceCleanup> Iterator for Indices<'_, C> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        self.0.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<C: SourceCleanup> Drop for Indices<'_, C> {
    fn drop(&mut self) {
        if C::NEEDS_CLEANUP && !self.0.is_empty() {
            // SAFETY: they are the source's, and each index is in one `Indices` until it is handed out.
            unsafe { self.1.cleanup_item_range(self.0.clone()) }
        }
    }
}

/// Some pieces of `size` indices, and a place for the result of each.
struct Pieces<'a, C: SourceCleanup, T> {
    indices: Indices<'a, C>,
    size: usize,
    results: &'a mut [Option<T>],
}

impl<C: SourceCleanup + Sync, T: Send> Divisible for Pieces<'_, C, T> {
    fn length(&self) -> usize {
        self.results.len()
    }

    fn divide(self, at: usize) -> (Self, Self) {
        let Self { mut indices, size, results } = self;
        let (results, later) = results.split_at_mut(at);
        let rest = Indices(indices.0.start + at * size..indices.0.end, indices.1);
        indices.0.end = rest.0.start;
        (Self { indices, size, results }, Self { indices: rest, size, results: later })
    }
}

/// The results are in order, and there is at least one.
fn in_pieces<C: SourceCleanup + Sync, T: Send>(
    route: Route,
    indices: Indices<C>,
    run: impl Fn(Indices<C>) -> T + Sync,
) -> impl ExactSizeIterator<Item = T> {
    let slots = route.with_backend(|backend| backend.map_or(1, |it| it.parallelism().max(1)));
    let size = indices.0.len().div_ceil(slots.saturating_mul(PIECES_PER_SLOT)).max(1);
    let mut results = Vec::from_iter((0..indices.0.len().div_ceil(size).max(1)).map(|_| None));
    let pieces = chunks(Pieces { indices, size, results: &mut results }, 1);
    super::reduce(
        route.into(),
        pieces,
        |(_, it)| it.results[0] = Some(run(it.indices)),
        |(), ()| (),
    );
    results.into_iter().map(|result| result.expect("each piece has run"))
}

// SAFETY: each index starts in one `Indices`, which hands it out once or else cleans it up.
unsafe impl GenericThreadPool for Route {
    fn upper_bounded_pipeline<Output: Send, Accum>(
        self,
        length: usize,
        init: impl Fn() -> Accum + Sync,
        process: impl Fn(Accum, usize) -> ControlFlow<Accum, Accum> + Sync,
        finalize: impl Fn(Accum) -> Output + Sync,
        reduce: impl Fn(Output, Output) -> Output,
        cleanup: &(impl SourceCleanup + Sync),
    ) -> Output {
        // Only a hint to skip what comes later, so Relaxed.
        let bound = AtomicUsize::new(usize::MAX);
        let outputs = in_pieces(self, Indices(0..length, cleanup), |mut indices| {
            let mut total = init();
            while indices.0.start <= bound.load(Relaxed)
                && let Some(index) = indices.next()
            {
                let flow = process(total, index);
                flow.is_break().then(|| bound.fetch_min(index, Relaxed));
                let (Break(next) | Continue(next)) = flow;
                total = next;
            }
            finalize(total)
        });
        outputs.reduce(reduce).expect("there is at least one")
    }

    fn iter_pipeline<Output, Accum: Send>(
        self,
        length: usize,
        accum: impl Accumulator<usize, Accum> + Sync,
        reduce: impl ExactSizeAccumulator<Accum, Output>,
        cleanup: &(impl SourceCleanup + Sync),
    ) -> Output {
        reduce.accumulate_exact(in_pieces(self, Indices(0..length, cleanup), |it| {
            accum.accumulate(it)
        }))
    }
}
