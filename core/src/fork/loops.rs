//! Parallel loops, as forks.
#![forbid(unsafe_code)]

use super::forks::{self, Forks};
use super::items::{Chunks, Items};
use crate::raw::{Link, context};
use core::marker::PhantomData;

/// A loop is never cut into more pieces than this. So a long one has pieces that the compiler can vectorise.
const MOST_PIECES: usize = 8192;

struct Loop<I, M, R> {
    map: M,
    reduce: R,
    /// How many items a piece has.
    piece: usize,
    items: PhantomData<fn(I)>,
}

pub(crate) fn reduce<I: Items, T: Send>(
    link: Link<'_>,
    items: I,
    map: impl Fn(I::Item) -> T + Sync,
    reduce: impl Fn(T, T) -> T + Sync,
) -> Option<T> {
    Loop::start(link, items, map, reduce, |this, forks, items| {
        match forks.shared.root.team.parallelism {
            0 | 1 => this.serially(items),
            _ if forks.offered() == 0 => this.spread(forks, items),
            _ => this.on_demand(forks, items),
        }
    })
}

pub(crate) fn reduce_in_order<I: Items, T: Send>(
    link: Link<'_>,
    items: I,
    map: impl Fn(I::Item) -> T + Sync,
    reduce: impl Fn(T, T) -> T + Sync,
) -> Option<T> {
    Loop::start(link, items, map, reduce, Loop::pairwise)
}

/// No part that these are given is empty.
impl<I: Items, T: Send, M: Fn(I::Item) -> T + Sync, R: Fn(T, T) -> T + Sync> Loop<I, M, R> {
    fn start(
        link: Link<'_>,
        items: I,
        map: M,
        reduce: R,
        run: impl FnOnce(&Self, &Forks, Chunks<I::View>) -> T + Send,
    ) -> Option<T> {
        let items = Some(items.into_chunks()).filter(|items| items.count > 0)?;
        let this =
            &Self { map, reduce, piece: items.count.div_ceil(MOST_PIECES), items: PhantomData };
        let enter = || forks::enter(link, move |forks| run(this, forks, items));
        Some(context::under(link.attributes.token, enter))
    }

    #[inline]
    fn serially(&self, items: Chunks<I::View>) -> T {
        I::each(items).map(&self.map).reduce(&self.reduce).expect("it is not empty")
    }

    /// Goes from piece to piece until a worker wants some.
    fn on_demand(&self, forks: &Forks, items: Chunks<I::View>) -> T {
        if items.count <= self.piece || forks.is_in_demand() {
            return self.spread(forks, items);
        }
        let (first, mut rest) = items.divide(self.piece);
        let mut total = self.serially(first);
        while rest.count > self.piece && !forks.is_in_demand() {
            let next;
            (next, rest) = rest.divide(self.piece);
            total = I::each(next).map(&self.map).fold(total, &self.reduce);
        }
        (self.reduce)(total, self.spread(forks, rest))
    }

    /// Offers all but the first piece, in parts that double in size. The next few items may be the slow ones.
    fn spread(&self, forks: &Forks, items: Chunks<I::View>) -> T {
        if items.count <= self.piece {
            return self.serially(items);
        }
        let half = items.count / 2;
        let (first, rest) = items.divide(half);
        let first = || {
            (first.count <= self.piece).then(|| forks.offer());
            self.spread(forks, first)
        };
        let (a, b) = forks.join_privately(first, || Forks::with_own(|it| self.on_demand(it, rest)));
        (self.reduce)(a, b)
    }

    /// Its tree depends on nothing but the number of items.
    fn pairwise(&self, forks: &Forks, items: Chunks<I::View>) -> T {
        if items.count <= self.piece {
            return self.serially(items);
        }
        let half = items.count / 2;
        let (first, rest) = items.divide(half);
        let rest = || Forks::with_own(|forks| self.pairwise(forks, rest));
        let (a, b) = forks.join(|| self.pairwise(forks, first), rest);
        (self.reduce)(a, b)
    }
}
