//! Compiling a kernel's source with NVRTC.

use super::Library;
use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::{Ptx, sys};
use std::ffi::{CString, c_char};

/// Machine code if NVRTC knows the device, since a driver refuses the PTX of a newer NVRTC. For a
/// newer device, it is PTX for the highest architecture that NVRTC has.
pub(crate) fn compile(source: &str, (major, minor): (i32, i32)) -> Result<Ptx, String> {
    Library::Nvrtc.load().map_err(|trouble| trouble.0)?;
    let source = CString::new(source).or(Err("its source has a NUL character"))?;
    let device = 10 * major + minor;
    let known = architectures().map_err(failed)?;
    let architecture =
        known.into_iter().filter(|known| *known <= device).max().ok_or_else(|| {
            format!("this NVRTC is too new for a device of compute capability {major}.{minor}")
        })?;

    let program = Program(result::create_program(&source, None).map_err(failed)?);
    let image = if architecture == device {
        program.compile(&format!("--gpu-architecture=sm_{architecture}"))?;
        program.output(sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN)
    } else {
        program.compile(&format!("--gpu-architecture=compute_{architecture}"))?;
        program.output(sys::nvrtcGetPTXSize, sys::nvrtcGetPTX)
    };
    image.map(Ptx::from_binary)
}

fn failed(NvrtcError(code): NvrtcError) -> String {
    format!("{code:?}")
}

fn architectures() -> Result<Vec<i32>, NvrtcError> {
    let mut count = 0;
    // SAFETY: each call is given room for its answer.
    unsafe {
        sys::nvrtcGetNumSupportedArchs(&raw mut count).result()?;
        let mut all = vec![0; count as usize];
        sys::nvrtcGetSupportedArchs(all.as_mut_ptr()).result().map(|()| all)
    }
}

struct Program(sys::nvrtcProgram);

impl Program {
    /// The error is the compiler's log.
    fn compile(&self, option: &str) -> Result<(), String> {
        // SAFETY: the program is alive.
        let Err(error) = (unsafe { result::compile_program(self.0, &[option]) }) else {
            return Ok(());
        };
        let log = self.output(sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog)?;
        Err(format!("{}\n{}", failed(error), String::from_utf8_lossy(&log).trim_end_matches('\0')))
    }

    /// The two functions are one of NVRTC's pairs.
    fn output(
        &self,
        size: unsafe fn(sys::nvrtcProgram, *mut usize) -> sys::nvrtcResult,
        content: unsafe fn(sys::nvrtcProgram, *mut c_char) -> sys::nvrtcResult,
    ) -> Result<Vec<u8>, String> {
        let mut len = 0;
        // SAFETY: the program is alive, and each call is given room for its answer.
        unsafe {
            size(self.0, &raw mut len).result().map_err(failed)?;
            let mut bytes = vec![0u8; len];
            content(self.0, bytes.as_mut_ptr().cast()).result().map_err(failed).map(|()| bytes)
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        let _ = unsafe { result::destroy_program(self.0) };
    }
}
