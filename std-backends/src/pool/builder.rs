//! The pool's builder.
#![forbid(unsafe_code)]

use super::options::MOST_PARTICIPANTS;
use super::{Options, Owner, Plan, PoolScheduler, available_cpus, option_methods};
use crate::backend::Device;
use crate::{Error, ErrorKind};
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

/// The options of a [`PoolScheduler`].
///
/// ```
/// use epochal::prelude::*;
///
/// let pool = PoolScheduler::builder().participants(4).stack_size(64 << 20).build()?;
/// assert_eq!(pool.participants(), 4);
/// # Ok::<(), epochal::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "call build() to make the scheduler"]
pub struct PoolBuilder {
    options: Options,
    devices: Vec<(Arc<dyn Device>, usize)>,
    pin_slots: bool,
}

impl PoolBuilder {
    pub(super) fn new() -> Self {
        Self { options: Options::new("PoolScheduler"), devices: Vec::new(), pin_slots: false }
    }

    option_methods!();

    /// Gives each slot one of the CPUs that the building thread may use, in turn, and pins the worker
    /// that holds the slot there. A thread of the application that runs a batch is not pinned.
    pub fn pin_slots(self, pin_slots: bool) -> Self {
        Self { pin_slots, ..self }
    }

    /// Adds an arena with this many participants, which run the device's tasks and no others. Each
    /// of its threads [enters](Device::enter) the device for life.
    pub fn device(mut self, device: impl Device, participants: usize) -> Self {
        self.devices.push((Arc::new(device), participants));
        self
    }

    /// Makes the pool, and starts a thread for each participant.
    ///
    /// # Errors
    /// [`Setup`](ErrorKind::Setup) if an option is out of range, or a thread cannot be started.
    #[track_caller]
    pub fn build(self) -> Result<PoolScheduler, Error> {
        let location = Location::caller();
        let refuse = |why: String| Error::new(ErrorKind::Setup, location, why);
        let participants = self.options.check(available_cpus).map_err(refuse)?;
        let cpus = if self.pin_slots { core_affinity::get_core_ids() } else { Some(Vec::new()) };
        let cpus =
            cpus.ok_or_else(|| refuse("this system does not let threads be pinned".into()))?;
        let mut plans = vec![Plan { participants, cpus, ..Plan::default() }];
        for (device, participants) in self.devices {
            if !(1..=MOST_PARTICIPANTS).contains(&participants) {
                let why =
                    format!("a device has 1 to {MOST_PARTICIPANTS} workers, not {participants}");
                return Err(refuse(why));
            }
            plans.push(Plan { participants, device: Some(device), ..Plan::default() });
        }
        Ok(PoolScheduler { owner: Owner::start(self.options, plans).map_err(refuse)? })
    }
}

impl fmt::Debug for PoolBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("PoolBuilder");
        fields.field("participants", &self.options.participants).finish_non_exhaustive()
    }
}
