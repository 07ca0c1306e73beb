//! Kernels that are compiled from source when they are first launched.
#![forbid(unsafe_code)]

use crate::driver::{self, Context, Trouble};
use crate::lock;
use cudarc::driver::CudaFunction;
use cudarc::nvrtc::Ptx;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, OnceLock};

/// A kernel in CUDA C++, to keep in a `static` and launch with [`Stream::kernel`](crate::Stream::kernel).
///
/// NVRTC compiles it for each device, at its first launch there. For headers, a module from `nvcc`,
/// or other options, use cudarc's `load_module` on the stream's `context()`.
pub struct Kernel {
    name: &'static str,
    source: &'static str,
    /// By device.
    loaded: Mutex<BTreeMap<usize, &'static Loaded>>,
}

#[derive(Default)]
struct Loaded {
    image: OnceLock<Result<Ptx, Trouble>>,
    function: OnceLock<CudaFunction>,
}

impl Kernel {
    /// The function `name` of `source`, where it is declared `extern "C" __global__`.
    pub const fn new(name: &'static str, source: &'static str) -> Self {
        Self { name, source, loaded: Mutex::new(BTreeMap::new()) }
    }

    pub(crate) fn function(&self, context: &Context) -> Result<&'static CudaFunction, Trouble> {
        let new = || &*Box::leak(Box::default());
        let loaded = *lock(&self.loaded).entry(context.ordinal()).or_insert_with(new);
        if let Some(function) = loaded.function.get() {
            return Ok(function);
        }
        let image = loaded.image.get_or_init(|| self.compile(context)).clone()?;
        let _once = lock(&self.loaded);
        if let Some(function) = loaded.function.get() {
            return Ok(function);
        }
        let load = || context.raw.load_module(image)?.load_function(self.name);
        let function =
            context.call(&format!("load the extern \"C\" kernel `{}`", self.name), load)?;
        Ok(loaded.function.get_or_init(|| function))
    }

    fn compile(&self, context: &Context) -> Result<Ptx, Trouble> {
        let fail = |why| Trouble(format!("the kernel `{}` cannot be compiled: {why}", self.name));
        let capability = context.call("tell its kind", || context.raw.compute_capability())?;
        driver::compile(self.source, capability).map_err(fail)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.name).finish()
    }
}
