//! The order within a round or a batch.

use crate::random::Random;

/// The order in which a [`DebugScheduler`](super::DebugScheduler) runs the tasks of a round, and
/// the indices of a batch. A correct program gives the same result in each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Order {
    /// As they became ready.
    Fifo,
    /// Last first, which exposes a program that relies on the order of submission.
    #[default]
    Reverse,
    /// Shuffled. One seed gives one trace, on every run and platform.
    Random {
        /// Chooses the shuffles.
        seed: u64,
    },
    /// Like `Random`, but a ready task may also sit out a few rounds or many, as on a slow worker. So a
    /// task can overtake one that is far nearer the start of the graph.
    Uneven {
        /// Chooses the shuffles and the delays.
        seed: u64,
    },
}

impl Order {
    /// [`Random`](Self::Random) with the default seed, 0.
    pub const RANDOM: Self = Self::Random { seed: 0 };
}

pub(super) struct Arranger {
    order: Order,
    random: Random,
}

impl Arranger {
    pub(super) fn new(order: Order) -> Self {
        let seed =
            if let Order::Random { seed } | Order::Uneven { seed } = order { seed } else { 0 };
        Self { order, random: Random(seed) }
    }

    /// How many rounds a task sits out. It is at least n with a chance of about 1 in n + 1.
    pub(super) fn delay(&mut self) -> u64 {
        const LONGEST: usize = 1 << 12;
        match self.order {
            Order::Uneven { .. } => (LONGEST / (1 + self.random.below(LONGEST)) - 1) as u64,
            _ => 0,
        }
    }

    pub(super) fn arrange<T>(&mut self, items: &mut [T]) {
        match self.order {
            Order::Fifo => {}
            Order::Reverse => items.reverse(),
            Order::Random { .. } | Order::Uneven { .. } => self.random.shuffle(items),
        }
    }

    /// Each index below `count` once. Only a shuffle needs memory: a word for each.
    pub(super) fn indices(&mut self, count: usize) -> impl Iterator<Item = usize> + use<> {
        let (is_reversed, mut shuffled) = (self.order == Order::Reverse, Vec::new());
        if count > 1 && matches!(self.order, Order::Random { .. } | Order::Uneven { .. }) {
            shuffled.extend(0..count);
            self.random.shuffle(&mut shuffled);
        }
        let in_order = move |place| if is_reversed { count - 1 - place } else { place };
        (0..count).map(move |place| shuffled.get(place).copied().unwrap_or(in_order(place)))
    }
}
