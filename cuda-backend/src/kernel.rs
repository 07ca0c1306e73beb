//! Kernels that are compiled from source when they are first launched.

use crate::driver::{Context, Trouble};
use crate::lock;
use cudarc::driver::CudaFunction;
use cudarc::nvrtc::{self, CompileError, Ptx};
use std::fmt;
use std::sync::{Mutex, OnceLock};

/// A kernel in CUDA C++, to keep in a `static` and launch with [`Stream::kernel`](crate::Stream::kernel).
///
/// NVRTC compiles it at its first launch, and it is loaded once on each device. For a module from
/// `nvcc`, or other options, use cudarc's `load_module` on the stream's `context()`.
pub struct Kernel {
    name: &'static str,
    source: &'static str,
    ptx: OnceLock<Result<Ptx, Trouble>>,
    /// By device.
    loaded: Mutex<Vec<(usize, &'static CudaFunction)>>,
}

impl Kernel {
    /// The function `name` of `source`, where it is declared `extern "C" __global__`.
    pub const fn new(name: &'static str, source: &'static str) -> Self {
        Self { name, source, ptx: OnceLock::new(), loaded: Mutex::new(Vec::new()) }
    }

    pub(crate) fn function(&self, context: &Context) -> Result<&'static CudaFunction, Trouble> {
        let find = |loaded: &[_]| loaded.iter().copied().find(|(it, _)| *it == context.ordinal());
        if let Some((_, function)) = find(&lock(&self.loaded)) {
            return Ok(function);
        }
        let ptx = self.ptx.get_or_init(|| self.compile()).clone()?;
        let mut loaded = lock(&self.loaded);
        if let Some((_, function)) = find(&loaded) {
            return Ok(function);
        }
        let load = || context.raw.load_module(ptx)?.load_function(self.name);
        let purpose = format!("load the extern \"C\" kernel `{}`", self.name);
        let function = Box::leak(Box::new(context.call(&purpose, load)?));
        loaded.push((context.ordinal(), function));
        Ok(function)
    }

    fn compile(&self) -> Result<Ptx, Trouble> {
        let fail = |why| Trouble(format!("the kernel `{}` cannot be compiled: {why}", self.name));
        // SAFETY: loading the library only runs its own initialisers.
        if !unsafe { nvrtc::sys::is_culib_present() } {
            return Err(fail("NVRTC cannot be loaded; put it on the library path".into()));
        }
        nvrtc::compile_ptx(self.source).map_err(|error| match error {
            CompileError::CompileError { log, .. } => fail(log.to_string_lossy().into_owned()),
            other => fail(other.to_string()),
        })
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.name).finish()
    }
}
