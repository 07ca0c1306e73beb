//! Modules and launches. The image is real, but what runs is its twin in `kernels`.

use crate::calls::{INVALID_VALUE, NOT_FOUND, Out, reject};
use crate::devices::Device;
use crate::images::Image;
use crate::kernels::{self, Twin};
use crate::streams::Handle;
use std::ffi::{CStr, c_char};

struct Module(&'static Device, Image);

struct Function {
    device: &'static Device,
    twin: Twin,
    /// The bytes of each parameter, as the image declares them.
    parameters: Vec<usize>,
}

/// What one launch was given.
pub struct Launch {
    pub threads: usize,
    arguments: std::vec::IntoIter<Vec<u8>>,
}

impl Launch {
    fn next<const N: usize>(&mut self) -> [u8; N] {
        let bytes = self.arguments.next().and_then(|bytes| bytes.try_into().ok());
        bytes.unwrap_or_else(|| reject(format_args!("a kernel whose twin has other parameters")))
    }

    pub fn address(&mut self) -> usize {
        usize::from_ne_bytes(self.next())
    }

    pub fn unsigned(&mut self) -> usize {
        u32::from_ne_bytes(self.next()) as usize
    }

    /// A count of items, of which each thread does one.
    pub fn count(&mut self) -> usize {
        self.unsigned().min(self.threads)
    }

    pub fn float(&mut self) -> f32 {
        f32::from_ne_bytes(self.next())
    }
}

export! {
    fn cuModuleLoadData(module: Out<Box<Module>>, image: *const u8) {
        // SAFETY: the caller's promise.
        module.write(Box::new(Module(Device::current()?, unsafe { Image::load(image) }?)))
    }

    fn cuModuleUnload(module: Box<Module>) {
        module.0.check_current()?
    }

    fn cuModuleGetFunction(function: Out<Box<Function>>, module: &Module, name: *const c_char) {
        // SAFETY: the caller's promise.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        let parameters = module.1.parameters(&name).ok_or(NOT_FOUND)?;
        let twin = kernels::twin(&name)
            .unwrap_or_else(|| reject(format_args!("the kernel {name}, which has no twin")));
        function.write(Box::new(Function { device: module.0, twin, parameters }))
    }

    fn cuLaunchKernel(
        function: &Function,
        grid_x: u32, grid_y: u32, grid_z: u32,
        block_x: u32, block_y: u32, block_z: u32,
        _shared_bytes: u32,
        stream: Handle,
        arguments: *const *const u8,
        _extra: usize,
    ) {
        function.device.check_current()?;
        let block = (block_x * block_y * block_z) as usize;
        let threads = block * (grid_x * grid_y * grid_z) as usize;
        if threads == 0 || block > 1024 {
            return Err(INVALID_VALUE);
        }
        // SAFETY: the caller's promise: there is a pointer for each parameter.
        let argument = |(index, bytes): (usize, &usize)| unsafe {
            std::slice::from_raw_parts(*arguments.add(index), *bytes).to_vec()
        };
        let arguments = Vec::from_iter(function.parameters.iter().enumerate().map(argument));
        let (twin, mut launch) = (function.twin, Launch { threads, arguments: arguments.into_iter() });
        stream.enqueue(move |operation| twin(operation, &mut launch))?
    }
}
