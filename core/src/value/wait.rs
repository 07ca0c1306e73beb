//! Blocking access to an `Async`.
//!
//! These return plain references. No later access can be taken while the `Async` is borrowed, so
//! they need no hold of their own, and cannot be the cause of a deadlock.

use super::acquire::Buffer;
use super::cell::ValueCell;
use super::mode::Required;
use super::{Acquire, Async};
use crate::Error;
use crate::epoch::{Claim, EpochPtr};
use crate::observe::{Lease, Origin};
use crate::scheduler::context;
use crate::scheduler::wait::{self, Terms};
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
        self.get_within(Terms::user(None))
    }

    /// Like [`get_wait`](Self::get_wait), but gives up after `timeout`.
    ///
    /// # Errors
    /// Also [`TimedOut`](crate::ErrorKind::TimedOut), which leaves the value as it is.
    #[track_caller]
    pub fn get_wait_timeout(&self, timeout: Duration) -> Result<&T, Error> {
        self.get_within(Terms::user(Some(timeout)))
    }

    /// Blocks until every access taken so far has ended, and gives the value to change.
    ///
    /// # Errors
    /// As for [`get_wait`](Self::get_wait), which also says when it panics.
    #[track_caller]
    pub fn get_mut_wait(&mut self) -> Result<&mut T, Error> {
        self.wait_until_unused()?;
        // SAFETY: we hold the epoch, its reads are open, and `&mut self` keeps out every other
        // access for as long as the reference lives.
        unsafe { Ok(&mut *ValueCell::<T>::content::<Required>(self.last, true)) }
    }

    /// Blocks until every access taken so far has ended, and takes the content out. The value is
    /// then empty.
    ///
    /// # Errors
    /// As for [`get_wait`](Self::get_wait), which also says when it panics.
    #[track_caller]
    pub fn take_wait(&mut self) -> Result<T, Error> {
        self.wait_until_unused()?;
        let mut guard = self.write().optional().try_acquire().expect("no access is left")?;
        let content = guard.take().expect("it was checked not to be empty");
        guard.commit();
        Ok(content)
    }

    #[track_caller]
    fn get_within(&self, terms: Terms) -> Result<&T, Error> {
        let buffer = self.read();
        let (claim, origin) = (buffer.claim(), buffer.origin());
        if !buffer.is_ready() {
            wait::unless_deadlocked(Acquire::new(buffer).wait_for_turn(terms))?;
        }
        // SAFETY: we hold the epoch and its reads are open; `&self` keeps out the next writer.
        unsafe {
            Lease::pass(claim, origin);
            self.check()?;
            Ok(&*ValueCell::<T>::content::<Required>(self.last, false))
        }
    }

    #[track_caller]
    fn wait_until_unused(&mut self) -> Result<(), Error> {
        let mut write = Acquire::new(self.write());
        let outcome = write.wait_for_turn(Terms::user(None));
        let write = write.into_buffer();
        if outcome.is_ok() {
            // SAFETY: the buffer is held.
            unsafe { Lease::pass(write.claim(), write.origin()) };
        }
        write.skip();
        wait::unless_deadlocked(outcome)?;
        // SAFETY: the skipped write had its turn, so its reads are open.
        unsafe { self.check() }
    }

    /// # Safety
    /// The last epoch's reads are open.
    #[track_caller]
    unsafe fn check(&self) -> Result<(), Error> {
        // SAFETY: passed on from the caller.
        unsafe { ValueCell::<T>::check::<Required>(self.last, Location::caller()) }
            .map_err(context::deliver)
    }
}

/// Blocks until the turn of a shared write has come.
///
/// # Safety
/// The write has members throughout, and `origin` is its own.
#[track_caller]
pub(super) unsafe fn for_shared_write(epoch: EpochPtr, origin: Origin) -> Result<(), Error> {
    struct Borrowed(EpochPtr, Origin);

    impl Buffer for Borrowed {
        type Guard = ();

        fn claim(&self) -> Claim {
            Claim { epoch: self.0, writes: true }
        }

        fn origin(&self) -> Origin {
            self.1
        }

        unsafe fn enter(self, _: &'static Location<'static>) -> Result<(), Error> {
            Ok(())
        }
    }

    wait::unless_deadlocked(Acquire::new(Borrowed(epoch, origin)).wait_for_turn(Terms::user(None)))
}
