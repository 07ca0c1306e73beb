//! Seeded random programs that nest tasks and parts, with failures and stops.

mod draw;
mod run;

use crate::mixed_program::{Kind, LENGTH};
use epochal::prelude::*;
use std::ops::Range;

const VALUES: usize = 4;

/// A task's steps see a list of handles, each to a value or to a partition. This is one's index, and some of its parts.
type Target = (usize, Range<usize>);

enum Step {
    Task {
        number: u64,
        read: Option<Target>,
        write: Target,
        kind: Kind,
        fails: bool,
    },
    Heal(usize),
    Swap(usize, usize),
    /// Replaces a value by a lazy result of itself.
    Replace {
        number: u64,
        value: usize,
    },
    /// Runs the steps with a partition of the target in its handle's place.
    Split {
        target: Target,
        lengths: Vec<usize>,
        is_shared: bool,
        steps: Vec<Step>,
    },
    /// Delegates those handles, each to be changed or not.
    Nest {
        handles: Vec<(usize, bool)>,
        ending: Ending,
        steps: Vec<Step>,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Normal,
    Fails,
    StoppedBeforeItStarts,
    /// Its children wait for a gate, which opens after it has stopped them.
    StopsItsChildren,
}

/// Runs one on `s`, and compares it with the serial run. Returns how many values ended sound, and how deep its tasks nested.
pub(crate) fn check(s: &impl Scheduler, seed: u64) -> (usize, usize) {
    let draw::Program { steps, expected, depth } = draw::program(seed);
    let mut values = [(); VALUES].map(|()| Async::new(vec![1; LENGTH]));
    let handles = values.iter_mut().map(|value| (None, Some(value), None, None));
    run::steps(s.route(), None, &mut Vec::from_iter(handles), steps);
    for (value, expected) in values.iter().zip(&expected) {
        assert_eq!(value.get_wait().ok(), expected.as_ref(), "seed {seed}");
    }
    (expected.iter().flatten().count(), depth)
}
