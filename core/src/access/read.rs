//! Shared access: the buffer and the guard.
#![forbid(unsafe_code)]

use super::acquire::{Acquire, Buffer, try_acquire};
use super::input::Plain;
use super::mode::{self, Mode, Optional, Required};
use super::{Declare, Granted, Lend};
use crate::epoch::{Borrowed, Claimant, Hold, Reads, Turn};
use crate::raw::Home;
use crate::sys::{Error, Site, detail};
use core::fmt;
use core::marker::PhantomData;
use core::ops::Deref;

/// A place in a value's order of access, to read it.
///
/// Declare it to a task, which sees `&T`, or await it for a [`ReadGuard`]. The value's next writer
/// waits until the buffer and all its clones are dropped.
#[must_use = "a buffer does nothing until it is declared to a task or awaited"]
pub struct ReadBuffer<T, M: Mode = Required>(Hold<T, Reads>, PhantomData<fn(M) -> M>);

impl<T> ReadBuffer<T> {
    /// Makes the access see an `Option<T>`, so that an empty value is no error.
    pub fn optional(self) -> ReadBuffer<T, Optional> {
        ReadBuffer::new(self.0)
    }
}

impl<T, M: Mode> ReadBuffer<T, M> {
    #[inline]
    pub(crate) fn new(hold: Hold<T, Reads>) -> Self {
        Self(hold, PhantomData)
    }

    #[inline]
    pub(super) fn into_hold(self) -> Hold<T, Reads> {
        self.0
    }

    /// Whether its turn has come, so that awaiting it would not wait.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.borrow().has_turn()
    }

    /// What awaiting it would give, or the buffer back if its turn has not come.
    #[track_caller]
    pub fn try_acquire(self) -> Result<Result<ReadGuard<T, M>, Error>, Self> {
        try_acquire(self)
    }
}

impl<T: Send + Sync, M: Mode> Declare for ReadBuffer<T, M> {
    type Inputs = Plain<T, M, Reads>;

    #[inline(always)]
    fn into_inputs(self, _: &mut Home) -> Self::Inputs {
        Plain::new(self.0)
    }
}

impl<'a, T: Send + Sync, M: Mode> Lend<'a> for ReadBuffer<T, M> {
    type View = &'a M::Content<T>;

    #[inline(always)]
    fn lend(input: &Self::Inputs, granted: Granted) -> Self::View {
        input.lend(granted)
    }
}

impl<T, M: Mode> Claimant for ReadBuffer<T, M> {
    #[inline]
    fn borrow(&self) -> Borrowed<'_> {
        self.0.borrow()
    }
}

impl<T, M: Mode> Buffer for ReadBuffer<T, M> {
    type Guard = ReadGuard<T, M>;

    fn enter(self, location: Site) -> Result<Result<Self::Guard, Error>, Self> {
        let turn = self.0.into_turn(location).map_err(Self::new)?;
        let outcome = mode::check::<M>(|| turn.failure(), || turn.content().is_none(), location);
        Ok(outcome.map(|()| ReadGuard(turn, PhantomData)))
    }
}

impl<T, M: Mode> IntoFuture for ReadBuffer<T, M> {
    type Output = Result<ReadGuard<T, M>, Error>;
    type IntoFuture = Acquire<Self>;

    #[track_caller]
    fn into_future(self) -> Acquire<Self> {
        Acquire::new(self)
    }
}

impl<T, M: Mode> Clone for ReadBuffer<T, M> {
    #[inline]
    fn clone(&self) -> Self {
        Self::new(self.0.clone())
    }
}

impl_debug!([T, M: Mode] ReadBuffer<T, M>, |it| { ready: it.is_ready() });

/// A read whose turn has come. Dropping it releases the value.
pub struct ReadGuard<T, M: Mode = Required>(Turn<T, Reads>, PhantomData<fn(M) -> M>);

impl<T, M: Mode> Deref for ReadGuard<T, M> {
    type Target = M::Content<T>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        M::project(self.0.content()).expect(const { detail("it passed its check") })
    }
}

impl<T, M: Mode<Content<T>: fmt::Debug>> fmt::Debug for ReadGuard<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
