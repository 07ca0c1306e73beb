//! One of the tasks that `when_all` or `when_any` waits for.

use crate::submit::{Nested, ScopedJoinHandle, Sweeper, Task};
use crate::sys::Error;
use crate::task::JoinHandle;
use core::marker::PhantomData;
use core::task::{Context, Poll};

/// A task that can be waited for with others: a [`JoinHandle`], a [`ScopedJoinHandle`], or a
/// [`Task`], which is nested in the task that waits.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a task",
    note = "wrap a future in `Task::new`, or combine plain futures with the `futures` crate"
)]
pub trait Member: Sealed<Self::Output> {
    /// What the task returns.
    type Output;
}

/// Users cannot name this trait.
pub trait Sealed<T> {
    /// What must be dropped after the handle.
    type Rest: Send + Sync + Unpin;

    fn into_kind(self) -> (Kind<T>, Self::Rest);
}

pub enum Kind<T> {
    Handle(JoinHandle<T>),
    Nested(Nested<T>),
    Refused(Error),
}

macro_rules! member {
    ([$($scope:lifetime)?] $type:ty, $rest:ty, |$it:ident| $kind:expr) => {
        impl<$($scope,)? T> Member for $type {
            type Output = T;
        }

        impl<$($scope,)? T> Sealed<T> for $type {
            type Rest = $rest;

            #[inline]
            fn into_kind(self) -> (Kind<T>, $rest) {
                let $it = self;
                $kind
            }
        }
    };
}
member!([] JoinHandle<T>, (), |handle| (Kind::Handle(handle), ()));
member!(['scope] ScopedJoinHandle<'scope, T>, Sweeper<'scope>, |it| (Kind::Handle(it.handle), it.sweeper));
member!([] Task<T>, (), |task| (Kind::Nested(task.into_future()), ()));

/// It names `M` to stay inside that one's scope. Nothing here hands a failure to the program, so
/// one that is dropped goes to the failure hook.
pub struct Joining<M: Member>(Kind<M::Output>, PhantomData<fn() -> M>, M::Rest);

impl<M: Member> Joining<M> {
    #[inline]
    pub(super) fn new(member: M) -> Self {
        let (kind, rest) = member.into_kind();
        Self(kind, PhantomData, rest)
    }

    #[inline]
    fn handle(&mut self) -> Option<&mut JoinHandle<M::Output>> {
        match &mut self.0 {
            Kind::Handle(handle) => Some(handle),
            Kind::Nested(nested) => Some(nested.handle()),
            Kind::Refused(_) => None,
        }
    }

    /// Admits it, unless that has happened.
    #[inline]
    pub(super) fn start(&mut self) {
        if let Kind::Nested(nested) = &mut self.0
            && let Err(refusal) = nested.admit_once()
        {
            self.0 = Kind::Refused(refusal.unseen_here());
        }
    }

    #[inline]
    pub(super) fn has_ended(&mut self) -> bool {
        !matches!(&self.0, Kind::Nested(nested) if nested.is_unadmitted())
            && self.handle().is_none_or(|handle| handle.is_finished())
    }

    pub(super) fn cancel(&mut self) {
        self.handle().into_iter().for_each(|handle| handle.cancel_as_loser());
    }

    #[inline]
    pub(super) fn poll_end(&mut self, cx: &Context<'_>) -> Poll<()> {
        self.handle().map_or(Poll::Ready(()), |handle| handle.poll_end(cx, None))
    }

    /// It has ended.
    #[inline]
    pub(super) fn take(mut self) -> Result<M::Output, Error> {
        match self.0 {
            Kind::Refused(refusal) => Err(refusal),
            _ => self.handle().expect("only a refused task has none").take_result(),
        }
    }
}
