//! Vector clocks, which say whether one operation is *certain* to precede another. So a missing
//! wait is found even when the timing happens to be right.
#![forbid(unsafe_code)]

use std::sync::Mutex;

/// By stream, how many of its operations are known to have ended.
#[derive(Clone, Default)]
pub struct Clock(Vec<u64>);

/// What the host has learnt from queries and synchronisations. All that it enqueues comes later.
pub static HOST: Mutex<Clock> = Mutex::new(Clock(Vec::new()));

/// An operation, as its stream and its number there.
pub type Moment = (usize, u64);

impl Clock {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn tick(&mut self, stream: usize) -> Moment {
        self.0.resize(self.0.len().max(stream + 1), 0);
        self.0[stream] += 1;
        (stream, self.0[stream])
    }

    pub fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own = (*own).max(*other));
    }

    pub fn follows(&self, (stream, number): Moment) -> bool {
        self.0.get(stream).is_some_and(|known| *known >= number)
    }
}
