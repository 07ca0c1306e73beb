//! An executor whose tasks need not be `Send`.
//!
//! Its tasks are polled and dropped only by whoever takes them from its queue, which takes its `Local`. That cannot leave
//! its thread or interrupt level, and neither can a task's route change.
#![allow(unsafe_code)]

use super::Reserved;
use super::executor::{Queue, drivers};
use crate::access::{Buffers, View};
use crate::raw::StaticPort;
use crate::sys::Route;
use crate::sys::sync::{AtomicU32, Relaxed, const_fn};
use crate::task::body::{self, FreeForm};
use core::marker::PhantomData;
use core::pin::Pin;
use core::task::{Context, Poll};

/// An [`Executor`](super::Executor) that only one thread or interrupt level runs, and whose tasks so need not be `Send`.
///
/// ```
/// use epochal_core::fixed::{LocalExecutor, TaskPool, ValueStorage};
/// use std::{cell::Cell, rc::Rc};
///
/// static EXECUTOR: LocalExecutor = LocalExecutor::new();
/// static TASKS: TaskPool<64, 1> = TaskPool::new();
/// static LEVEL: ValueStorage<u32, 2> = ValueStorage::holding(7);
///
/// let (local, level, screen) = (EXECUTOR.claim().unwrap(), LEVEL.take().unwrap(), Rc::new(Cell::new(0)));
/// let shown = screen.clone();
/// local.submit(TASKS.try_reserve()?, level.read(), move |level| shown.set(*level));
/// local.run_until_idle();
/// assert_eq!(screen.get(), 7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct LocalExecutor {
    port: StaticPort<Queue>,
    is_claimed: AtomicU32,
}

impl LocalExecutor {
    const_fn! {
        /// An executor that nobody has claimed.
        #[allow(clippy::new_without_default, reason = "it is only of use in a static")]
        pub fn new() -> Self {
            Self { port: StaticPort::new(Queue::new(None, true)), is_claimed: AtomicU32::new(0) }
        }
    }

    const_fn! {
        /// Like [`Executor::with_wake_hook`](super::Executor::with_wake_hook).
        pub fn with_wake_hook(on_wake: fn()) -> Self {
            Self { port: StaticPort::new(Queue::new(Some(on_wake), true)), is_claimed: AtomicU32::new(0) }
        }
    }

    /// The route that leads here, for tasks that are `Send`. A blocking wait runs none of them.
    pub fn route(&'static self) -> Route {
        self.port.route()
    }

    /// Makes it the caller's for good. Later calls give `None`.
    pub fn claim(&'static self) -> Option<Local> {
        (self.is_claimed.swap(1, Relaxed) == 0).then_some(Local(self, PhantomData))
    }
}

/// The right to run a [`LocalExecutor`], and to start tasks on it that are not `Send`. It is not `Send` itself.
#[derive(Clone, Copy)]
pub struct Local(&'static LocalExecutor, PhantomData<*mut ()>);

impl Local {
    /// Starts a free-form task in that place.
    #[track_caller]
    #[inline(always)]
    pub fn spawn<const BYTES: usize>(&self, place: Reserved<BYTES>, future: impl Future + 'static) {
        place.0.start((self.0.route(), true), (), || FreeForm(Confined(future)));
    }

    /// Starts a declared task in that place, which is queued once all of `buffers` are ready.
    ///
    /// # Panics
    /// If `buffers` names one value twice, other than as reads of the same epoch.
    #[track_caller]
    pub fn submit<const BYTES: usize, B: Buffers + 'static>(
        &self,
        place: Reserved<BYTES>,
        buffers: B,
        body: impl FnOnce(View<'_, B>) + 'static,
    ) {
        let body = Confined(body);
        let body = body::infallible::<B, _>(move |views| body.into_inner()(views));
        place.0.start((self.0.route(), true), buffers, || body);
    }

    drivers!(|local| local.0.port);
}

struct Confined<T>(T);

// SAFETY: it is only ever the body of a task that is bound to the executor of its maker's `Local`.
unsafe impl<T> Send for Confined<T> {}

impl<T> Confined<T> {
    fn into_inner(self) -> T {
        self.0
    }
}

impl<F: Future> Future for Confined<F> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        // SAFETY: the future is pinned whenever its wrapper is.
        unsafe { self.map_unchecked_mut(|it| &mut it.0) }.poll(cx).map(drop)
    }
}

static_assertions::assert_not_impl_any!(Local: Send, Sync);
impl_debug!([] LocalExecutor, |_| { .. });
impl_debug!([] Local, |_| { .. });
