//! The driver's objects. All but memory belong to the process and are never destroyed, since an
//! array can outlive its scheduler, and nothing can be destroyed cleanly after a fault.

mod compiler;
mod context;
mod fence;
mod library;
mod memcpy;
mod meter;
mod pool;
mod staging;
mod stopwatch;
mod timeline;
mod watcher;

pub(crate) use compiler::compile;
pub(crate) use context::Context;
pub(crate) use fence::{Fence, Fences};
pub(crate) use library::Library;
pub(crate) use memcpy::{HELPERS_IN_USE, memcpy};
pub(crate) use meter::{Meter, Way};
pub(crate) use pool::MemoryPool;
pub(crate) use staging::{CHUNK_BYTES, Chunk};
pub(crate) use timeline::Timeline;

use crate::Site;
use cudarc::driver::{DriverError, result, sys};
use epochal::{Error, ErrorKind};
use std::panic::Location;

/// What went wrong on a device, in words that name it.
#[derive(Clone, Debug)]
pub(crate) struct Trouble(pub(crate) String);

impl Trouble {
    pub(crate) fn at(self, location: Site) -> Error {
        Error::new(ErrorKind::Device, location, self.0)
    }
}

/// How many CUDA devices the process can use. They are numbered from 0.
///
/// # Errors
/// [`Setup`](ErrorKind::Setup) if there is no driver or no device.
#[track_caller]
pub fn device_count() -> Result<usize, Error> {
    let why = if let Err(Trouble(why)) = Library::Driver.load() {
        format!("there is no CUDA driver: {why}")
    } else {
        match result::init().and_then(|()| result::device::get_count()) {
            Ok(count @ 1..) => return Ok(count as usize),
            Ok(_) | Err(DriverError(sys::CUresult::CUDA_ERROR_NO_DEVICE)) => {
                "the CUDA driver finds no device".into()
            }
            Err(DriverError(sys::CUresult::CUDA_ERROR_STUB_LIBRARY)) => {
                "the libcuda that was loaded is the toolkit's stub, not a driver".into()
            }
            Err(DriverError(code)) => format!("the CUDA driver cannot start: {code:?}"),
        }
    };
    Err(Error::new(ErrorKind::Setup, Location::caller(), why))
}
