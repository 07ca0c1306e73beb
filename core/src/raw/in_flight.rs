//! The count behind the default `run_all`: activations that are queued or running on a route.
#![forbid(unsafe_code)]

use super::wait::{self, WaitOptions};
use crate::sys::sync::{AcqRel, Acquire, AtomicUsize, Relaxed, const_fn};
use crate::sys::{Route, list::Bag};
use core::future::poll_fn;
use core::sync::atomic::AtomicBool;
use core::task::{Poll, Waker};

pub(super) struct Flights {
    /// Opening the target publishes it, so Relaxed.
    pub(super) are_counted: AtomicBool,
    /// The decrements pair with each other and with the waiters' updates, so either a waiter sees the
    /// last decrement, or that sees the waiter.
    count: AtomicUsize,
    waiters: Bag<Waker>,
}

impl Flights {
    const_fn! {
        pub(super) fn new() -> Self {
            Self { are_counted: AtomicBool::new(false), count: AtomicUsize::new(0), waiters: Bag::new() }
        }
    }

    pub(super) fn none(&self) -> bool {
        self.count.load(Acquire) == 0
    }

    fn wake_all(&self) {
        self.waiters.take().for_each(Waker::wake);
    }
}

/// One activation's share of the count.
pub(crate) struct Flight(pub(crate) Route);

impl Flight {
    /// The caller is using the route's backend.
    #[inline]
    pub(super) fn begin(route: Route) -> Option<Self> {
        let flights = &route.target().extras.flights;
        flights.are_counted.load(Relaxed).then(|| {
            // Relaxed: queueing the task orders this before its decrement.
            flights.count.fetch_add(1, Relaxed);
            Self(route)
        })
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        let flights = &self.0.target().extras.flights;
        if flights.count.fetch_sub(1, AcqRel) == 1 {
            flights.wake_all();
        }
    }
}

/// The activations that a backend has been given, and has neither finished nor dropped.
#[derive(Debug)]
pub struct InFlight(pub(crate) Route);

impl InFlight {
    /// Blocks until there are none, and [helps](super::Backend::help) the backend meanwhile. If it
    /// [keeps its own count](super::Backend::keeps_own_count), there never are any.
    #[track_caller]
    pub fn wait(self) {
        let flights = &self.0.target().extras.flights;
        let ended = poll_fn(|cx| {
            if !flights.none() {
                flights.waiters.add(cx.waker().clone());
                if flights.count.fetch_add(0, AcqRel) != 0 {
                    return Poll::Pending;
                }
                flights.wake_all();
            }
            Poll::Ready(())
        });
        if let Err(error) = wait::block_on(self.0, WaitOptions::user(None).insistent(), ended) {
            panic!("{error}");
        }
    }
}
