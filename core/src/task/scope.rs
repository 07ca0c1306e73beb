//! Tasks that borrow from their caller's stack, and the wait that makes that sound.

use super::{JoinHandle, body::Body, heap};
use crate::raw::wait::{self, WaitOptions};
use crate::raw::{Attributes, Link, Reason, ScopeState, context, observe};
use crate::sys::{Error, ErrorKind, Route, unwind};
use crate::trace::{Awaited, Event};
use alloc::{sync::Arc, vec::Vec};
use core::future::poll_fn;
use core::marker::PhantomData;

/// Starts tasks that may borrow whatever outlives the call of
/// [`Scheduler::scope`](crate::Scheduler::scope). Its tasks can use it to start more.
///
/// Each method is like the [`Scheduler`](crate::Scheduler) method of the same name.
pub struct Scope<'scope, 'env: 'scope> {
    pub(crate) link: Link<'scope>,
    pub(crate) state: &'scope Arc<ScopeState>,
    invariant: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl<'scope> Scope<'scope, '_> {
    pub(crate) fn with(&self, edit: impl FnOnce(&mut Attributes<'scope>)) -> Self {
        Self { link: self.link.with(edit), ..*self }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn admit<B: Body + 'scope>(
        &self,
        buffers: B::Buffers,
        body: B,
    ) -> JoinHandle<B::Output> {
        // SAFETY: `run` destroys the body and the result before `'scope` ends.
        unsafe { heap::start_borrowing(self.link, buffers, body, Some(self.state)) }
    }
}

#[track_caller]
pub(crate) fn run<'env, F, R>(link: Link<'env>, f: F) -> Result<R, Error>
where
    F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
{
    let state = Arc::new(ScopeState::new());
    let scope = Scope { link, state: &state, invariant: PhantomData };
    let (output, options) = (unwind::catch(|| f(&scope)), WaitOptions::user(None));
    let waited = unwind::catch(|| end(&state, link.route(), options))
        .unwrap_or_else(|_panic| unwind::abort(format_args!("the end of a scope panicked")));
    let failures = state.take_failures();
    match (output, waited) {
        (Err(panic), _) => panic.resume(),
        (_, Err(error)) if error.kind() == ErrorKind::Deadlock => panic!("{error}"),
        (Ok(output), waited) => {
            let all = Vec::from_iter(waited.err().into_iter().chain(failures));
            Error::all_of(&all).map_or(Ok(output), |error| Err(context::deliver(error)))
        }
    }
}

/// Returns once every body and unclaimed result is destroyed. If the wait failed, the tasks were
/// cancelled, and this gives the reason.
fn end(scope: &ScopeState, route: Route, options: WaitOptions) -> Result<(), Error> {
    scope.close();
    let mut outcome = Ok(());
    // The destructor of a result can start more tasks.
    loop {
        outcome = outcome.and(wait_or_cancel(scope, route, options));
        let mut any = false;
        for task in scope.results.take() {
            any = true;
            // SAFETY: the scope still lasts, and this reference is ours.
            unsafe { task.discard_result() };
        }
        if !any {
            observe::note(|| Event::Joined(scope.address()));
            return outcome;
        }
    }
}

fn wait_or_cancel(scope: &ScopeState, route: Route, options: WaitOptions) -> Result<(), Error> {
    if scope.roster.poll_empty(None).is_ready() {
        return Ok(());
    }
    wait_for_all(scope, route, options).inspect_err(|_| {
        scope.roster.stop().into_iter().rev().for_each(|task| task.cancel(Reason::Requested));
        if let Err(error) = wait_for_all(scope, route, options.insistent()) {
            unwind::abort(format_args!(
                "a scope can neither wait for its tasks nor cancel them: {error}"
            ));
        }
    })
}

/// It does not unwind.
fn wait_for_all(scope: &ScopeState, route: Route, options: WaitOptions) -> Result<(), Error> {
    let (location, address) = (options.location, scope.address());
    let all_gone = poll_fn(|cx| {
        let all_gone = scope.roster.poll_empty(Some(cx.waker()));
        if all_gone.is_pending() {
            observe::note(|| Event::Awaits(Awaited::Scope(address), Some(location)));
        }
        all_gone
    });
    unwind::catch(|| wait::block_on(route, options.for_scope(address), all_gone))
        .unwrap_or_else(|panic| Err(panic.into_error(ErrorKind::CleanUpPanicked, location)))
}
