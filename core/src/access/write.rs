//! Exclusive access: the buffer and the guard.
#![forbid(unsafe_code)]

use super::acquire::{Acquire, Buffer, try_acquire};
use super::input::Plain;
use super::mode::{self, Mode, Optional, Required};
use super::{Declare, Granted, Lend};
use crate::epoch::{Borrowed, Claimant, Hold, Turn, Writes};
use crate::raw::{Home, context};
use crate::sys::{Error, Site, detail, error::Cause};
use core::fmt;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::panic::Location;
use core::task::Waker;

/// A place in a value's order of access, to change it.
///
/// Declare it to a task, which sees `&mut T`; await it for a [`WriteGuard`]; or
/// [`skip`](Self::skip) it. Merely dropping it fails the value, so that nobody reads a stale one.
#[must_use = "dropping a write buffer fails its value; declare it, await it or skip() it"]
pub struct WriteBuffer<T, M: Mode = Required> {
    hold: Hold<T, Writes>,
    home: Home,
    mode: PhantomData<fn(M) -> M>,
}

impl<T> WriteBuffer<T> {
    /// Makes the access see an `Option<T>`, to fill an empty value or to take the content out.
    pub fn optional(self) -> WriteBuffer<T, Optional> {
        self.into_mode()
    }

    pub(crate) fn into_mode<M: Mode>(self) -> WriteBuffer<T, M> {
        (!M::NEEDS_CONTENT).then(|| self.hold.begin_fill());
        WriteBuffer::new(self.hold, self.home)
    }
}

impl<T, M: Mode> WriteBuffer<T, M> {
    #[inline]
    pub(crate) fn new(hold: Hold<T, Writes>, home: Home) -> Self {
        Self { hold, home, mode: PhantomData }
    }

    #[inline]
    pub(super) fn into_hold(self) -> Hold<T, Writes> {
        self.hold
    }

    /// Whether its turn has come, so that awaiting it would not wait.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.borrow().has_turn()
    }

    /// What awaiting it would give, or the buffer back if its turn has not come.
    #[track_caller]
    pub fn try_acquire(self) -> Result<Result<WriteGuard<T, M>, Error>, Self> {
        try_acquire(self)
    }

    /// Passes the value on unchanged. It does not wait for its turn.
    pub fn skip(self) {
        self.hold.leave(None);
    }

    /// Fails the value with `cause`. It does not wait for its turn.
    #[track_caller]
    pub fn fail(self, cause: impl Into<Cause>) {
        fail(self.hold, cause.into());
    }
}

#[track_caller]
fn fail<T>(hold: Hold<T, Writes>, cause: Cause) {
    let location = context::task_location().unwrap_or(Location::caller());
    hold.leave(Some(Error::returned(cause, location).unseen_here()));
}

impl<T: Send + Sync, M: Mode> Declare for WriteBuffer<T, M> {
    type Inputs = Plain<T, M, Writes>;

    #[inline(always)]
    fn into_inputs(self, home: &mut Home) -> Self::Inputs {
        home.fill(self.home);
        Plain::new(self.hold)
    }
}

impl<'a, T: Send + Sync, M: Mode> Lend<'a> for WriteBuffer<T, M> {
    type View = &'a mut M::Content<T>;

    #[inline(always)]
    fn lend(input: &Self::Inputs, granted: Granted) -> Self::View {
        input.lend_mut(granted)
    }
}

impl<T, M: Mode> Claimant for WriteBuffer<T, M> {
    #[inline]
    fn borrow(&self) -> Borrowed<'_> {
        self.hold.borrow()
    }
}

impl<T, M: Mode> Buffer for WriteBuffer<T, M> {
    type Guard = WriteGuard<T, M>;

    #[inline]
    fn poll_room(&self, waker: &Waker) -> bool {
        M::NEEDS_CONTENT || self.hold.poll_room(Some(waker))
    }

    fn enter(self, location: Site) -> Result<Result<Self::Guard, Error>, Self> {
        let mut turn = self.hold.into_turn(location).map_err(|hold| Self::new(hold, self.home))?;
        if let Err(error) =
            mode::check::<M>(|| turn.failure(), || turn.content().is_none(), location)
        {
            turn.into_hold().leave(Some(error.clone()));
            return Ok(Err(error));
        } else if !M::NEEDS_CONTENT {
            turn.take_room();
        }
        if M::DISCARDS_CONTENT {
            turn.clear();
        }
        Ok(Ok(WriteGuard(turn, PhantomData)))
    }
}

impl<T, M: Mode> IntoFuture for WriteBuffer<T, M> {
    type Output = Result<WriteGuard<T, M>, Error>;
    type IntoFuture = Acquire<Self>;

    #[track_caller]
    fn into_future(self) -> Acquire<Self> {
        Acquire::new(self)
    }
}

impl_debug!([T, M: Mode] WriteBuffer<T, M>, |it| { ready: it.is_ready() });

/// A write whose turn has come. End it with [`commit`](Self::commit).
///
/// Merely dropping it fails the value, so that nobody reads a half-written one.
#[must_use = "dropping a write guard fails its value; commit() it"]
pub struct WriteGuard<T, M: Mode = Required>(Turn<T, Writes>, PhantomData<fn(M) -> M>);

impl<T, M: Mode> WriteGuard<T, M> {
    /// Ends the write, and passes the value on as it is now.
    #[inline]
    pub fn commit(mut self) {
        (!M::NEEDS_CONTENT).then(|| self.0.end_fill());
        self.0.commit();
    }

    /// Ends the write, and fails the value with `cause`.
    #[track_caller]
    pub fn fail(self, cause: impl Into<Cause>) {
        let cause = cause.into();
        fail(self.0.into_hold(), cause);
    }
}

impl<T, M: Mode> Deref for WriteGuard<T, M> {
    type Target = M::Content<T>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        M::project(self.0.content()).expect(const { detail("it passed its check") })
    }
}

impl<T, M: Mode> DerefMut for WriteGuard<T, M> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        M::project_mut(self.0.content_mut()).expect(const { detail("it passed its check") })
    }
}

impl<T, M: Mode<Content<T>: fmt::Debug>> fmt::Debug for WriteGuard<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
