//! Blocking waits.
//!
//! A wait registers a waker and sleeps until that is woken. Until then it helps the backends that
//! need this thread to run their tasks. Each time it is about to sleep it goes through the
//! backends whose work is on this thread's stack, so that they can lend the thread's slot.
#![forbid(unsafe_code)]

use super::context::{self, Frame};
use super::observe::{self, Span};
use super::signal::Signal;
use super::{Backend, Help, Runnable, reaper, stall};
use crate::sys::{Error, ErrorKind, Route, Site, unwind};
use crate::trace::Event;
use alloc::{sync::Arc, vec::Vec};
use core::cell::{Cell, RefCell};
use core::mem::ManuallyDrop;
use core::panic::Location;
use core::task::{Context, Poll, Waker};
use core::time::Duration;
use std::time::Instant;

#[derive(Clone, Copy)]
pub(crate) struct WaitOptions {
    deadline: Option<Instant>,
    helps: bool,
    can_fail: bool,
    /// The address of the scope whose end it is.
    scope: Option<usize>,
    pub(crate) location: Site,
}

impl WaitOptions {
    /// For a wait of the program's own. A timeout too long to represent is none.
    #[track_caller]
    pub(crate) fn user(timeout: Option<Duration>) -> Self {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        Self { deadline, helps: true, can_fail: true, scope: None, location: Location::caller() }
    }

    pub(crate) fn for_scope(self, address: usize) -> Self {
        Self { scope: Some(address), ..self }
    }

    /// For a wait whose caller has no way to go on without it.
    pub(crate) fn insistent(self) -> Self {
        Self { can_fail: false, ..self }
    }
}

crate::sys::sync::local! {
    /// It has no destructor, so that it still works in those of other thread-locals.
    static HELPED: ManuallyDrop<RefCell<Vec<Route>>> = ManuallyDrop::new(RefCell::new(Vec::new()));
    static EMPTY_ON_EXIT: EmptyOnExit = EmptyOnExit;
    static IS_BLOCKING: Cell<bool> = Cell::new(false);
}

struct EmptyOnExit;

impl Drop for EmptyOnExit {
    fn drop(&mut self) {
        let _ = HELPED.try_with(|helped| helped.take());
    }
}

/// Makes every later wait on this thread call that backend's [`help`](super::Backend::help).
pub fn help_on_this_thread(route: Route) {
    let _ = HELPED.try_with(|helped| {
        let mut helped = helped.borrow_mut();
        if !helped.contains(&route) {
            helped.retain(|route| route.is_alive());
            helped.push(route);
            let _ = EMPTY_ON_EXIT.try_with(|_| ());
        }
    });
}

/// A backend's own blocking wait. It lends the thread's slots, runs no task, and is exempt from
/// limits on blocked waits.
///
/// `register` arranges for the waker to be woken, and only then tests what is awaited, so that no
/// wake is lost. It is called again after each wake, until it returns true.
///
/// # Errors
/// [`TimedOut`](ErrorKind::TimedOut) at the deadline. [`Deadlock`](ErrorKind::Deadlock) at once if
/// `register` is a bare predicate: it returned false and kept no waker.
#[track_caller]
pub fn wait_until(
    deadline: Option<Instant>,
    mut register: impl FnMut(&Waker) -> bool,
) -> Result<(), Error> {
    let options = WaitOptions {
        deadline,
        helps: false,
        can_fail: false,
        scope: None,
        location: Location::caller(),
    };
    Signal::with(|signal| {
        let waker = Waker::from(signal.clone());
        while !register(&waker) {
            // A waker is raised before it is dropped, so the count must be read first.
            let unregistered = Arc::strong_count(signal) == 2;
            core::sync::atomic::fence(core::sync::atomic::Ordering::Acquire);
            if !cfg!(loom) && unregistered && !signal.is_woken() {
                let why = "its condition does not hold, and it registered for no wake";
                return Err(Error::new(ErrorKind::Deadlock, options.location, why));
            }
            observe::note(|| Event::Polled);
            for_wake(signal, options)?;
        }
        Ok(())
    })
}

/// Returns `Ok` only after `register` has returned true.
pub(crate) fn until(
    options: WaitOptions,
    mut register: impl FnMut(&Waker) -> bool,
) -> Result<(), Error> {
    Signal::with(|signal| {
        let waker = Waker::from(signal.clone());
        let mut register = |waker| {
            observe::note(|| Event::Polled);
            register(waker)
        };
        while !register(&waker) {
            match for_wake(signal, options) {
                // What happened just before the deadline still counts.
                Err(error) if error.kind() == ErrorKind::TimedOut && register(&waker) => break,
                outcome => outcome?,
            }
        }
        Ok(())
    })
}

pub(crate) fn block_on<F: Future>(
    route: Route,
    options: WaitOptions,
    future: F,
) -> Result<F::Output, Error> {
    context::in_block_on(route, || {
        let mut future = core::pin::pin!(future);
        let mut output = Poll::Pending;
        until(options, |waker| {
            let poll = || future.as_mut().poll(&mut Context::from_waker(waker));
            output = context::with_fresh_checkpoints(poll);
            context::settle(None);
            output.is_ready()
        })?;
        let Poll::Ready(output) = output else { unreachable!("the wait ended with the future") };
        Ok(output)
    })
}

/// Calls `f`, which blocks in a way that schedulers cannot see, such as on I/O or a lock. The
/// calling task or batch item gives its slot to other work meanwhile, and keeps its thread.
///
/// It counts towards the scheduler's limit on blocked waits. Past that, `f` keeps the slot.
#[track_caller]
pub fn blocking<R>(f: impl FnOnce() -> R) -> R {
    let (options, f, output) = (WaitOptions::user(None), Cell::new(Some(f)), Cell::new(None));
    // For as long as the slot is lent.
    let _announced = stall::OutsideWake::announce();
    let call_once = || {
        let was_blocking = IS_BLOCKING.with(|it| it.replace(true));
        // A backend need not expect its wait to unwind.
        f.take().into_iter().for_each(|f| output.set(Some(unwind::catch(f))));
        IS_BLOCKING.with(|it| it.set(was_blocking));
    };
    context::offer_halves();
    Signal::with(|signal| {
        let wait = Wait { signal, options, current: context::current(), stalled: Cell::new(false) };
        observe::note(|| Event::Polled);
        reaper::suspended(|| {
            let _span = Span::blocked(Event::BlockedOutside(options.location));
            let _refusal = wait.block_in(&call_once);
            call_once();
        });
    });
    output.take().expect("it has been called").unwrap_or_else(|panic| panic.resume())
}

/// Whether the caller is inside `blocking`, and so may have lent its slot.
#[inline]
pub(crate) fn is_blocking() -> bool {
    IS_BLOCKING.with(Cell::get)
}

/// A deadlock is a bug rather than a result, so it panics.
#[track_caller]
pub(crate) fn unless_deadlocked<T>(outcome: Result<T, Error>) -> Result<T, Error> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Deadlock => panic!("{error}"),
        outcome => outcome,
    }
}

/// Waits for one wake of `signal`.
fn for_wake(signal: &Arc<Signal>, options: WaitOptions) -> Result<(), Error> {
    context::before_wait();
    let wait = Wait { signal, options, current: context::current(), stalled: Cell::new(false) };
    reaper::suspended(|| {
        let _span = Span::blocked(Event::Blocked(options.location));
        context::in_wait(signal, options.location, || wait.run())
    })
}

/// A wait in progress, as [`Backend::help`](super::Backend::help) sees it.
pub struct Wait<'a> {
    signal: &'a Arc<Signal>,
    options: WaitOptions,
    current: Option<Route>,
    stalled: Cell<bool>,
}

impl Wait<'_> {
    /// A waker that makes the thread offer its help again.
    pub fn nudge(&self) -> Waker {
        self.signal.nudge_waker()
    }

    /// Where the wait was made.
    pub fn location(&self) -> Site {
        self.options.location
    }

    /// The scheduler that was current there, unless that is the default one.
    pub fn scheduler(&self) -> Option<Route> {
        self.current
    }

    /// Whether its caller can cope with being refused.
    pub fn can_fail(&self) -> bool {
        self.options.can_fail
    }

    /// Whether it is for the end of a scope.
    pub fn is_for_scope(&self) -> bool {
        self.options.scope.is_some()
    }

    /// Whether `task` belongs to that scope. The wait cannot end before it, so running it here buries nothing.
    pub fn needs(&self, task: &Runnable) -> bool {
        self.is_for_scope() && task.scope() == self.options.scope
    }

    /// Whether nothing in the process has run for as long as [`Help::Watch`] asked.
    pub fn has_stalled(&self) -> bool {
        self.stalled.get()
    }

    /// How many waits are on this thread's stack, this one included.
    pub fn depth(&self) -> usize {
        let mut depth = 0;
        context::find(|frame| {
            depth += usize::from(frame.wait().is_some());
            None::<()>
        });
        depth
    }

    /// A wait further down this thread's stack that has been woken, but cannot return.
    pub fn buried(&self) -> Option<Site> {
        let is_buried = |other: &Signal| !core::ptr::eq(other, &**self.signal) && other.is_woken();
        context::find(|frame| frame.wait().filter(|wait| is_buried(wait.0)).map(|wait| wait.1))
    }

    fn run(&self) -> Result<(), Error> {
        loop {
            let expired = self.options.deadline.is_some_and(|deadline| Instant::now() >= deadline);
            self.signal.clear_nudge();
            // Even a wait that is woken already gives the others a turn, and one that has
            // expired ends though it keeps being woken.
            let help = if self.options.helps { self.help_each()? } else { Help::Idle };
            if expired {
                let advice = "what it waits for has not happened yet";
                return Err(Error::new(ErrorKind::TimedOut, self.options.location, advice));
            }
            self.stalled.set(false);
            if help != Help::Ran && !self.signal.is_raised() && !self.skip_idle_time() {
                let watch = if let Help::Watch(period) = help { Some(period) } else { None };
                let sleep = || self.block_in(&|| self.sleep(watch));
                self.signal.while_blocked(context::slot_route(), sleep)?;
            }
            if self.signal.take_wake() {
                return Ok(());
            }
        }
    }

    fn block_in(&self, pause: &dyn Fn()) -> Result<(), Error> {
        context::innermost(|frames| Blocking { wait: self, pause, frames }.block())
    }

    fn helped(&self) -> impl Iterator<Item = Route> {
        let helped = |index| HELPED.try_with(|helped| helped.borrow().get(index).copied()).ok()?;
        let others = (0..).map_while(helped).filter(|&route| Some(route) != self.current);
        self.current.into_iter().chain(others)
    }

    fn skip_idle_time(&self) -> bool {
        let skips = |route: Route| route.with_backend(|it| it.is_some_and(Backend::skip_idle_time));
        self.options.helps && self.helped().any(skips)
    }

    /// Gives each backend one turn.
    fn help_each(&self) -> Result<Help, Error> {
        let mut all = Help::Idle;
        for route in self.helped() {
            let help = route.with_backend(|it| it.map_or(Ok(Help::Idle), |it| it.help(self)))?;
            all = match (all, help) {
                (Help::Ran, _) | (_, Help::Ran) => Help::Ran,
                (Help::Watch(a), Help::Watch(b)) => Help::Watch(a.max(b)),
                (Help::Idle, other) | (other, Help::Idle) => other,
            };
            if all == Help::Ran {
                self.stalled.set(false);
            }
            if self.signal.is_woken() {
                break;
            }
        }
        Ok(all)
    }

    fn sleep(&self, watch: Option<Duration>) {
        let Some(period) = watch.filter(|_| self.options.deadline.is_none()) else {
            // The thread will go on at its deadline, so others are not stuck for good.
            let _announced = self.options.deadline.map(|_| stall::OutsideWake::announce_deadline());
            return self.signal.sleep(self.options.deadline);
        };
        let mut before = stall::idle_mark();
        while !self.stalled.get() {
            self.signal.sleep(Instant::now().checked_add(period));
            let after = stall::idle_mark();
            if self.signal.is_raised() {
                return;
            }
            self.stalled.set(before.is_some() && before == after);
            before = after;
        }
    }
}

/// A thread that is about to block, as [`Backend::wait`](super::Backend::wait) sees it.
pub struct Blocking<'a> {
    wait: &'a Wait<'a>,
    pause: &'a dyn Fn(),
    /// Those whose backends have yet to be told.
    frames: Option<&'a Frame>,
}

impl Blocking<'_> {
    /// The wait that blocks.
    pub fn wait(&self) -> &Wait<'_> {
        self.wait
    }

    /// Blocks until the wait has something to do.
    ///
    /// # Errors
    /// If another backend whose work is on this thread's stack refuses the wait.
    pub fn block(self) -> Result<(), Error> {
        let mut frames = core::iter::successors(self.frames, |frame| frame.outer());
        let Some(route) = frames.find_map(|frame| frame.route) else {
            (self.pause)();
            return Ok(());
        };
        let frames = frames.find(|frame| frame.route.is_some_and(|other| other != route));
        route.with_backend(|backend| match backend {
            Some(backend) => backend.wait(Blocking { frames, ..self }),
            None => Blocking { frames, ..self }.block(),
        })
    }
}

impl_debug!([] Wait<'_>, |it| (format_args!("{}", it.location())));
impl_debug!([] Blocking<'_>, |it| (format_args!("{}", it.wait.location())));
