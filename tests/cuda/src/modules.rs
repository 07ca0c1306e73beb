//! Modules and launches. The PTX is real, but what runs is its twin in `kernels`.

use crate::calls::{INVALID_VALUE, NOT_FOUND, Out, reject};
use crate::devices::Device;
use crate::kernels::{self, Twin};
use crate::streams::Handle;
use std::ffi::{CStr, c_char};

struct Module(&'static Device, String);

struct Function {
    device: &'static Device,
    twin: Twin,
    /// The bytes of each parameter, as the PTX declares them.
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

fn text(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into()
}

export! {
    fn cuModuleLoadData(module: Out<Box<Module>>, ptx: *const c_char) {
        module.write(Box::new(Module(Device::current()?, text(ptx))))
    }

    fn cuModuleUnload(module: Box<Module>) {
        module.0.check_current()?
    }

    fn cuModuleGetFunction(function: Out<Box<Function>>, module: &Module, name: *const c_char) {
        let name = text(name);
        let (_, rest) = module.1.split_once(&format!(".entry {name}(")).ok_or(NOT_FOUND)?;
        let declarations = rest[..rest.find(')').unwrap()].split(".param .").skip(1);
        let parameters = declarations.map(|it| it[1..3].trim().parse::<usize>().unwrap() / 8);
        let twin = kernels::twin(&name)
            .unwrap_or_else(|| reject(format_args!("the kernel {name}, which has no twin")));
        function.write(Box::new(Function { device: module.0, twin, parameters: parameters.collect() }))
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
