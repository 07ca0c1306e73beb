//! A transfer is a series of steps under the array's lock, which whoever needs it takes. So one that
//! is cancelled, or whose task is paused, holds nobody up.
#![forbid(unsafe_code)]

use crate::device::{for_device, waits_in_place};
use crate::driver::{Fence, Trouble};

/// When a transfer can take its next step.
pub(super) enum Next {
    Done,
    Again,
    After(Fence),
}

/// A step copies at most one chunk, and other tasks get a turn between two.
pub(super) async fn take_steps(
    mut step: impl FnMut() -> Result<Next, Trouble>,
) -> Result<(), Trouble> {
    loop {
        match step()? {
            Next::Done => return Ok(()),
            Next::Again if waits_in_place() => {}
            Next::Again => epochal::yield_now().await,
            Next::After(fence) => for_device(fence.passed()).await?,
        }
    }
}
