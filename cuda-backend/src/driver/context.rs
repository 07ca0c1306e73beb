//! A device's one context, selecting it, and its fault.

use super::fence::Event;
use super::staging::Pinned;
use super::stopwatch::Moment;
use super::{Timeline, Trouble};
use crate::lock;
use cudarc::driver::{CudaContext, DriverError, result, sys};
use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

const NOT_READY: sys::CUresult = sys::CUresult::CUDA_ERROR_NOT_READY;

pub(crate) struct Context {
    pub(crate) raw: Arc<CudaContext>,
    fault: OnceLock<Trouble>,
    /// For uploads and allocations, and for downloads. We never make either wait for a kernel.
    copy_timelines: OnceLock<[&'static Timeline; 2]>,
    pub(super) spare_timelines: Mutex<Vec<&'static Timeline>>,
    pub(super) spare_events: Mutex<Vec<Event>>,
    pub(super) spare_timed_events: Mutex<Vec<Event>>,
    pub(super) spare_chunks: Mutex<VecDeque<Pinned>>,
    /// See `stopwatch`.
    pub(super) anchor: Mutex<Option<(Moment, Instant)>>,
    /// How many timelines it has. It only names them, so Relaxed.
    pub(super) timelines: AtomicUsize,
}

impl Context {
    /// The driver has started, and has this device.
    pub(crate) fn of(ordinal: usize) -> Result<&'static Self, Trouble> {
        static ALL: Mutex<Vec<&'static Context>> = Mutex::new(Vec::new());
        let mut all = lock(&ALL);
        if let Some(known) = all.iter().find(|context| context.ordinal() == ordinal) {
            return known.check().map(|()| *known);
        }
        let _restore = Selected(current());
        let raw = CudaContext::new(ordinal).map_err(|DriverError(code)| {
            Trouble(format!("CUDA device {ordinal} cannot be opened: {code:?}"))
        })?;
        if !raw.has_async_alloc() {
            return Err(Trouble(format!("CUDA device {ordinal} has no stream-ordered allocator")));
        }
        // At its first stream cudarc would synchronise the context, and so break any graph capture.
        // SAFETY: no memory has been allocated through `raw`, so none goes untracked.
        unsafe { raw.disable_event_tracking() };
        let context: &Self = Box::leak(Box::new(Self {
            raw,
            fault: OnceLock::new(),
            copy_timelines: OnceLock::new(),
            spare_timelines: Mutex::default(),
            spare_events: Mutex::default(),
            spare_timed_events: Mutex::default(),
            spare_chunks: Mutex::default(),
            anchor: Mutex::default(),
            timelines: AtomicUsize::new(0),
        }));
        let timelines = [Timeline::take(context)?, Timeline::take(context)?];
        // SAFETY: as above.
        unsafe { context.raw.enable_event_tracking() };
        context.copy_timelines.get_or_init(|| timelines);
        all.push(context);
        Ok(context)
    }

    pub(crate) fn ordinal(&self) -> usize {
        self.raw.ordinal()
    }

    pub(crate) fn upload_timeline(&self) -> &'static Timeline {
        self.copy_timelines.wait()[0]
    }

    pub(crate) fn download_timeline(&self) -> &'static Timeline {
        self.copy_timelines.wait()[1]
    }

    pub(crate) fn is_current(&self) -> bool {
        current() == self.raw.cu_ctx()
    }

    /// Makes this the thread's context until the guard is dropped.
    pub(crate) fn select(&self) -> Selected {
        let before = Selected(current());
        if before.0 != self.raw.cu_ctx() {
            make_current(self.raw.cu_ctx());
        }
        before
    }

    /// Readies the thread for calls of our own, until the guards are dropped.
    pub(super) fn enter(&self) -> (BesideCaptures, Selected) {
        let selected = self.select();
        (BesideCaptures::new(), selected)
    }

    /// Makes this the thread's context when the guard is dropped.
    pub(crate) fn select_afterwards(&self) -> Selected {
        Selected(self.raw.cu_ctx())
    }

    /// The fault, if one has been noticed.
    pub(crate) fn check(&self) -> Result<(), Trouble> {
        self.fault.get().cloned().map_or(Ok(()), Err)
    }

    /// The fault, if the driver knows of one.
    pub(crate) fn probe(&self) -> Result<(), Trouble> {
        let Some([timeline, _]) = self.copy_timelines.get() else { return Ok(()) };
        // SAFETY: the stream is never destroyed.
        self.query(|| unsafe { sys::cuStreamQuery(timeline.stream.cu_stream()) }.result()).map(drop)
    }

    /// Makes a call in this context that can fail and leave the device usable.
    pub(crate) fn call<T>(
        &self,
        purpose: &str,
        call: impl FnOnce() -> Result<T, DriverError>,
    ) -> Result<T, Trouble> {
        self.check()?;
        let _entered = self.enter();
        call().map_err(|DriverError(code)| self.refusal(format_args!("cannot {purpose}: {code:?}")))
    }

    /// After a fault every call fails, so the fault is the better explanation.
    pub(crate) fn refusal(&self, what: std::fmt::Arguments<'_>) -> Trouble {
        let own = || Trouble(format!("CUDA device {} {what}", self.ordinal()));
        self.probe().err().unwrap_or_else(own)
    }

    /// Makes a call without which we cannot tell when the device's work ends. Returns false if the
    /// driver says "not ready". An error is a fault if it is sticky: the call gives one again.
    pub(super) fn query(
        &self,
        call: impl Fn() -> Result<(), DriverError>,
    ) -> Result<bool, Trouble> {
        self.check()?;
        let _entered = self.enter();
        let again = |error: DriverError| if error.0 == NOT_READY { Err(error) } else { call() };
        match call().or_else(again) {
            Ok(()) => Ok(true),
            Err(DriverError(NOT_READY)) => Ok(false),
            Err(DriverError(code)) => {
                let why = format!(
                    "CUDA device {} has faulted with {code:?}, and is lost until the process ends",
                    self.ordinal()
                );
                Err(self.fault.get_or_init(|| Trouble(why)).clone())
            }
        }
    }
}

/// While any thread captures a graph in the default mode, the driver refuses queries and allocations
/// on all others, and ends that capture. Ours are no part of it, which this says until it is dropped.
pub(super) struct BesideCaptures(sys::CUstreamCaptureMode);

impl BesideCaptures {
    fn new() -> Self {
        let mut mode = Self(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED);
        mode.exchange();
        mode
    }

    fn exchange(&mut self) {
        // SAFETY: it is given a mode, and replaces that with another.
        let _ = unsafe { sys::cuThreadExchangeStreamCaptureMode(&raw mut self.0) };
    }
}

impl Drop for BesideCaptures {
    fn drop(&mut self) {
        self.exchange();
    }
}

/// Gives the thread this context, or none, when it is dropped.
pub(crate) struct Selected(sys::CUcontext);

impl Drop for Selected {
    fn drop(&mut self) {
        if current() != self.0 {
            make_current(self.0);
        }
    }
}

/// These two fail only once the driver has shut down, and then so does the call that follows.
fn current() -> sys::CUcontext {
    result::ctx::get_current().ok().flatten().unwrap_or_default()
}

fn make_current(context: sys::CUcontext) {
    // SAFETY: it is null, one of ours, which are never destroyed, or the one that the thread had.
    let _ = unsafe { result::ctx::set_current(context) };
}
