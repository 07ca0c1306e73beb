//! The pool's builder.
#![forbid(unsafe_code)]

use super::{Options, Owner, Plan, PoolScheduler, available_cpus, option_methods};
use crate::{Error, ErrorKind};
use std::fmt;
use std::panic::Location;

/// The options of a [`PoolScheduler`].
///
/// ```
/// use epochal::prelude::*;
///
/// let pool = PoolScheduler::builder().participants(4).stack_size(8 << 20).build()?;
/// assert_eq!(pool.participants(), 4);
/// # Ok::<(), epochal::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "call build() to make the scheduler"]
pub struct PoolBuilder {
    options: Options,
}

impl PoolBuilder {
    pub(super) fn new() -> Self {
        Self { options: Options::new("PoolScheduler") }
    }

    option_methods!();

    /// Makes the pool, and starts a thread for each participant.
    ///
    /// # Errors
    /// [`Setup`](ErrorKind::Setup) if an option is out of range, or a thread cannot be started.
    #[track_caller]
    pub fn build(self) -> Result<PoolScheduler, Error> {
        let location = Location::caller();
        let refuse = |why: String| Error::new(ErrorKind::Setup, location, why);
        let participants = self.options.check(available_cpus).map_err(refuse)?;
        let plans = vec![Plan { participants, ..Plan::default() }];
        Ok(PoolScheduler { owner: Owner::start(self.options, plans).map_err(refuse)? })
    }
}

impl fmt::Debug for PoolBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("PoolBuilder");
        fields.field("participants", &self.options.participants).finish_non_exhaustive()
    }
}
