//! What a graph capture in global mode forbids to other threads. It records no work.

use crate::calls::{Out, STREAM_CAPTURE_INVALIDATED, STREAM_CAPTURE_UNSUPPORTED, Status, reject};
use crate::streams::Handle;
use std::cell::Cell;
use std::sync::Mutex;

const GLOBAL: u32 = 0;

/// The calls that a thread may make beside a capture only if it has left global mode.
const POTENTIALLY_UNSAFE: [&str; 9] = [
    "cuEventQuery",
    "cuEventSynchronize",
    "cuMemAllocAsync",
    "cuMemAllocFromPoolAsync",
    "cuMemFreeAsync",
    "cuMemHostAlloc",
    "cuMemPoolTrimTo",
    "cuStreamQuery",
    "cuStreamSynchronize",
];

/// While there is a capture, how it will end.
static CAPTURE: Mutex<Option<Status>> = Mutex::new(None);

thread_local! {
    static MODE: Cell<u32> = const { Cell::new(GLOBAL) };
}

pub fn check(call: &str) -> Status {
    let is_forbidden =
        call == "cuCtxSynchronize" || MODE.get() == GLOBAL && POTENTIALLY_UNSAFE.contains(&call);
    if is_forbidden && let Some(outcome) = &mut *CAPTURE.lock().unwrap() {
        *outcome = Err(STREAM_CAPTURE_INVALIDATED);
        return Err(STREAM_CAPTURE_UNSUPPORTED);
    }
    Ok(())
}

export! {
    fn cuThreadExchangeStreamCaptureMode(mode: &mut u32) {
        *mode = MODE.replace(*mode)
    }

    fn cuStreamBeginCapture_v2(stream: Handle, mode: u32) {
        stream.device.check_current()?;
        if mode != GLOBAL || CAPTURE.lock().unwrap().replace(Ok(())).is_some() {
            reject(format_args!("a second capture, or one in a mode that it lacks"));
        }
    }

    fn cuStreamEndCapture(_stream: Handle, graph: Out<usize>) {
        graph.write(0);
        CAPTURE.lock().unwrap().take().unwrap_or_else(|| reject(format_args!("no capture")))?
    }
}
