//! Stands in for `wait` where there are no threads to put to sleep and no clock. A wait helps its
//! own scheduler, and spins unless that backend has a better way to block.
#![forbid(unsafe_code)]

use super::signal::Signal;
use super::{Help, reaper};
use crate::sys::{Error, Route, Site};
use alloc::sync::Arc;
use core::panic::Location;
use core::task::{Context, Poll, Waker};

#[derive(Clone, Copy)]
pub(crate) struct WaitOptions {
    can_fail: bool,
    pub(crate) location: Site,
}

impl WaitOptions {
    #[track_caller]
    pub(crate) fn user(_: Option<core::convert::Infallible>) -> Self {
        Self { can_fail: true, location: Location::caller() }
    }

    pub(crate) fn for_scope(self, _: usize) -> Self {
        self
    }

    pub(crate) fn insistent(self) -> Self {
        Self { can_fail: false, ..self }
    }
}

pub(crate) fn block_on<F: Future>(
    route: Route,
    options: WaitOptions,
    future: F,
) -> Result<F::Output, Error> {
    let mut future = core::pin::pin!(future);
    Signal::with(|signal| {
        let (waker, wait) = (Waker::from(signal.clone()), Wait { signal, options });
        loop {
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Ok(output);
            }
            wait.run(route)?;
        }
    })
}

/// A wait in progress, as [`Backend::help`](super::Backend::help) sees it.
pub struct Wait<'a> {
    signal: &'a Arc<Signal>,
    options: WaitOptions,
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

    /// Whether its caller can cope with being refused.
    pub fn can_fail(&self) -> bool {
        self.options.can_fail
    }

    fn run(&self, route: Route) -> Result<(), Error> {
        loop {
            reaper::work_off();
            self.signal.clear_nudge();
            route.with_backend(|backend| match backend {
                Some(backend) if backend.help(self)? == Help::Ran => Ok(()),
                Some(backend) => backend.wait(Blocking(self)),
                None => Blocking(self).block(),
            })?;
            if self.signal.take_wake() {
                return Ok(());
            }
        }
    }
}

/// A thread that is about to block, as [`Backend::wait`](super::Backend::wait) sees it.
#[derive(Debug)]
pub struct Blocking<'a>(&'a Wait<'a>);

impl Blocking<'_> {
    /// The wait that blocks.
    pub fn wait(&self) -> &Wait<'_> {
        self.0
    }

    /// Spins until the wait has something to do.
    ///
    /// # Errors
    /// None without `std`.
    pub fn block(self) -> Result<(), Error> {
        while !self.0.signal.is_raised() {
            reaper::work_off();
            core::hint::spin_loop();
        }
        Ok(())
    }
}

impl_debug!([] Wait<'_>, |it| (format_args!("{}", it.location())));
