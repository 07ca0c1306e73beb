//! NVIDIA's libraries, and whether cudarc can load them. It panics at a call into one that it cannot.

use super::Trouble;

#[derive(Clone, Copy)]
pub(crate) enum Library {
    Driver,
    Nvrtc,
    Blas,
    Solver,
}

/// cudarc has a function of this name only while it loads libraries, and that one then shadows this.
#[allow(dead_code, reason = "it is used if another crate has cudarc link them")]
unsafe fn is_culib_present() -> bool {
    true
}

macro_rules! is_present {
    ($module:ident) => {{
        #[allow(unused_imports, reason = "see `is_culib_present`")]
        use cudarc::$module::sys::*;
        // SAFETY: loading a library only runs its own initialisers.
        unsafe { is_culib_present() }
    }};
}

impl Library {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Driver => "libcuda",
            Self::Nvrtc => "NVRTC",
            Self::Blas => "cuBLAS",
            Self::Solver => "cuSOLVER",
        }
    }

    pub(crate) fn load(self) -> Result<(), Trouble> {
        // cudarc tries no version above that of its bindings. CUDA 13's cuSOLVER has the number 12.
        let is_found = match self {
            Self::Driver => is_present!(driver),
            Self::Nvrtc => is_present!(nvrtc) || alias("libnvrtc.so", "libnvrtc.so.13"),
            Self::Blas => is_present!(cublas) || alias("libcublas.so", "libcublas.so.13"),
            Self::Solver => is_present!(cusolver),
        };
        let missing = || format!("{} cannot be loaded; put it on the library path", self.name());
        is_found.then_some(()).ok_or_else(|| Trouble(missing()))
    }
}

/// Makes `dlopen(name)` give the symbols of `target` from now on. Returns false if that is missing.
///
/// The loader looks among the loaded libraries before it looks at files. So this loads an empty
/// library from memory, which has that name and depends on `target`.
#[cfg(target_os = "linux")]
fn alias(name: &str, target: &str) -> bool {
    use std::io::Write;
    use std::os::fd::FromRawFd;

    // SAFETY: the name is a C string.
    let descriptor @ 0.. = (unsafe { libc::memfd_create(c"epochal".as_ptr(), libc::MFD_CLOEXEC) })
    else {
        return false;
    };
    // SAFETY: the descriptor is new.
    let mut file = unsafe { std::fs::File::from_raw_fd(descriptor) };
    let path = format!("/proc/self/fd/{descriptor}\0");
    // SAFETY: the path is a C string, and loading `target` only runs its own initialisers.
    let load = || unsafe { libc::dlopen(path.as_ptr().cast(), libc::RTLD_LAZY) };
    let is_loaded = file.write_all(&empty_library(name, target)).is_ok() && !load().is_null();
    if is_loaded {
        // The loader knows it by that path too, so no other file may get the descriptor's number.
        std::mem::forget(file);
    }
    is_loaded
}

#[cfg(not(target_os = "linux"))]
fn alias(_: &str, _: &str) -> bool {
    false
}

/// A little-endian ELF64 shared object, for the two processors that CUDA 13 runs on.
#[cfg(target_os = "linux")]
fn empty_library(name: &str, dependency: &str) -> Vec<u8> {
    const MACHINE: u64 = if cfg!(target_arch = "aarch64") { 183 } else { 62 };
    const DYNAMIC: u64 = 64 + 3 * 56;
    const SYMBOLS: u64 = DYNAMIC + 7 * 16;
    const STRINGS: u64 = SYMBOLS + 24;

    let strings = format!("\0{name}\0{dependency}\0");
    let header = [
        [u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0"), 0],
        [3 | MACHINE << 16 | 1 << 32, 0], // ET_DYN, version 1; no entry point
        [64, 0],                          // where the segments are listed; no sections
        [64 << 32 | 56 << 48, 3],         // the sizes of this and of a segment's header; 3 segments
    ];
    let segment = |kind: u32, start: u64, len: u64, align: u64| {
        let flags = u64::from(libc::PF_R | libc::PF_W);
        [u64::from(kind) | flags << 32, start, start, start, len, len, align]
    };
    let segments = [
        segment(libc::PT_LOAD, 0, STRINGS + strings.len() as u64, 1 << 16),
        segment(libc::PT_DYNAMIC, DYNAMIC, SYMBOLS - DYNAMIC, 8),
        segment(libc::PT_GNU_STACK, 0, 0, 16), // Without it, all stacks would become executable.
    ];
    let dynamic = [
        [14, 1],                    // DT_SONAME
        [1, name.len() as u64 + 2], // DT_NEEDED
        [5, STRINGS],               // DT_STRTAB
        [10, strings.len() as u64], // DT_STRSZ
        [6, SYMBOLS],               // DT_SYMTAB
        [11, 24],                   // DT_SYMENT
        [0, 0],                     // DT_NULL
    ];
    let null_symbol = [0; 3];
    let words =
        [header.as_flattened(), segments.as_flattened(), dynamic.as_flattened(), &null_symbol];
    words.concat().into_iter().flat_map(u64::to_le_bytes).chain(strings.bytes()).collect()
}
