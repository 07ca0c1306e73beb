//! Blocking access to an `Async`.
//!
//! These return plain references. No later access can be taken while the `Async` is borrowed, so
//! they need no hold of their own, and cannot be the cause of a deadlock.
#![forbid(unsafe_code)]

use super::Async;
use crate::access::mode;
use crate::epoch::{Claimant, TurnWait};
use crate::raw::context;
use crate::raw::wait::{self, WaitOptions};
use crate::sys::Error;
use core::panic::Location;
use core::time::Duration;

impl<T> Async<T> {
    /// Blocks until every write taken so far has ended, and reads the value.
    ///
    /// It waits for this value alone, whichever scheduler writes it, and may be called from a
    /// task. It runs the debug schedulers that this thread has given work to.
    ///
    /// # Errors
    /// The value's failure; [`Empty`](crate::ErrorKind::Empty); or
    /// [`WaitLimit`](crate::ErrorKind::WaitLimit) if the scheduler allows no more blocked waits.
    ///
    /// # Panics
    /// With a report, if a debug scheduler finds that the wait can never end.
    #[track_caller]
    pub fn get_wait(&self) -> Result<&T, Error> {
        self.get_within(WaitOptions::user(None))
    }

    /// Like [`get_wait`](Self::get_wait), but gives up after `timeout`.
    ///
    /// # Errors
    /// Also [`TimedOut`](crate::ErrorKind::TimedOut), which leaves the value as it is.
    #[track_caller]
    pub fn get_wait_timeout(&self, timeout: Duration) -> Result<&T, Error> {
        self.get_within(WaitOptions::user(Some(timeout)))
    }

    /// Blocks until every access taken so far has ended, and gives the value to change.
    ///
    /// # Errors
    /// As for [`get_wait`](Self::get_wait), which also says when it panics.
    #[track_caller]
    pub fn get_mut_wait(&mut self) -> Result<&mut T, Error> {
        Ok(self.wait_until_unused()?.as_mut().expect("it is not empty"))
    }

    /// Blocks until every access taken so far has ended, and takes the content out. The value is
    /// then empty.
    ///
    /// # Errors
    /// As for [`get_wait`](Self::get_wait), which also says when it panics.
    #[track_caller]
    pub fn take_wait(&mut self) -> Result<T, Error> {
        self.wait_until_unused()?;
        Ok(self.chain.take().expect("it is not empty"))
    }

    #[track_caller]
    fn get_within(&self, options: WaitOptions) -> Result<&T, Error> {
        self.chain.as_read().tell_recordings(true, options.location);
        wait::unless_deadlocked(for_turn(self.chain.as_read(), options))?;
        self.chain.as_read().trace_pass();
        self.content()
    }

    /// Returns content that is not `None`.
    #[track_caller]
    fn wait_until_unused(&mut self) -> Result<&mut Option<T>, Error> {
        let write = self.write();
        let outcome = for_turn(write.borrow(), WaitOptions::user(None));
        outcome.iter().for_each(|()| write.borrow().trace_pass());
        write.skip();
        wait::unless_deadlocked(outcome)?;
        self.content()?;
        Ok(self.chain.get_mut().expect("the skipped write had its turn"))
    }

    /// Every write has ended.
    #[track_caller]
    fn content(&self) -> Result<&T, Error> {
        let location = Location::caller();
        let content =
            self.chain.get().and_then(|it| it.as_ref().ok_or_else(|| mode::empty(location)));
        content.map_err(context::deliver)
    }
}

/// Returns `Ok` only if the turn has come.
pub(super) fn for_turn(
    hold: crate::epoch::Borrowed<'_>,
    options: WaitOptions,
) -> Result<(), Error> {
    if !hold.has_turn() {
        let mut turn = TurnWait::new(hold);
        wait::until(options, |waker| turn.poll(waker, options.location))?;
    }
    Ok(())
}
