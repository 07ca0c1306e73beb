//! Which images the driver loads, and the parameters of their kernels. Both kinds are NVRTC's own.

use crate::calls::{NO_BINARY_FOR_GPU, Status, UNSUPPORTED_PTX_VERSION, setting};
use crate::devices::CAPABILITY;
use object::elf::{ELFMAG, FileHeader64};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};
use std::ffi::CStr;

pub enum Image {
    Ptx(String),
    Cubin(Vec<u8>),
}

impl Image {
    /// # Safety
    /// It is the start of a cubin, or of PTX with a NUL after it.
    pub unsafe fn load(start: *const u8) -> Status<Self> {
        // SAFETY: either kind has a NUL.
        let text = unsafe { CStr::from_ptr(start.cast()) };
        if !text.to_bytes().starts_with(&ELFMAG) {
            return Self::ptx(text.to_string_lossy().into());
        }
        // SAFETY: a cubin starts with this header.
        let header = unsafe { start.cast::<FileHeader64<LittleEndian>>().read_unaligned() };
        let end =
            |offset: u64, count: u16, size: usize| offset as usize + usize::from(count) * size;
        let sections = end(header.e_shoff.get(LittleEndian), header.e_shnum.get(LittleEndian), 64);
        let segments = end(header.e_phoff.get(LittleEndian), header.e_phnum.get(LittleEndian), 56);
        // The architecture moved up by a byte in version 8 of NVIDIA's ELF.
        let flags = header.e_flags.get(LittleEndian).to_le_bytes();
        let architecture = usize::from(flags[usize::from(header.e_ident.abi_version >= 8)]);
        if architecture / 10 != *CAPABILITY / 10 || architecture > *CAPABILITY {
            return Err(NO_BINARY_FOR_GPU);
        }
        // SAFETY: one of its two tables ends it.
        Ok(Self::Cubin(unsafe { std::slice::from_raw_parts(start, sections.max(segments)) }.into()))
    }

    fn ptx(text: String) -> Status<Self> {
        let number = |directive| -> usize {
            let line = text.lines().find_map(|line| line.strip_prefix(directive)).unwrap();
            line.replace('.', "").parse().unwrap()
        };
        if number(".version ") > setting("STAND_IN_PTX", 80) {
            Err(UNSUPPORTED_PTX_VERSION)
        } else if number(".target sm_") > *CAPABILITY {
            Err(NO_BINARY_FOR_GPU)
        } else {
            Ok(Self::Ptx(text))
        }
    }

    /// The bytes of each parameter, if there is such a kernel.
    pub fn parameters(&self, kernel: &str) -> Option<Vec<usize>> {
        match self {
            Self::Ptx(text) => {
                let (_, rest) = text.split_once(&format!(".entry {kernel}("))?;
                let declarations = rest[..rest.find(')').unwrap()].split(".param .").skip(1);
                Some(declarations.map(|it| it[1..3].trim().parse::<usize>().unwrap() / 8).collect())
            }
            Self::Cubin(bytes) => {
                let file = ElfFile64::<LittleEndian>::parse(&**bytes).unwrap();
                Some(listed(file.section_by_name(&format!(".nv.info.{kernel}"))?.data().unwrap()))
            }
        }
    }
}

/// Each of a kernel's attributes has a format, a kind, and either a short value or a length.
fn listed(mut attributes: &[u8]) -> Vec<usize> {
    const HAS_LENGTH: u8 = 4;
    const PARAMETER: u8 = 0x17;
    let short = |bytes: &[u8]| usize::from(u16::from_le_bytes([bytes[0], bytes[1]]));
    let mut parameters = std::collections::BTreeMap::new();
    while let Some((&[format, kind, low, high], rest)) = attributes.split_first_chunk() {
        let value;
        (value, attributes) =
            rest.split_at(if format == HAS_LENGTH { short(&[low, high]) } else { 0 });
        if kind == PARAMETER {
            parameters.insert(short(&value[4..]), short(&value[10..]) >> 2);
        }
    }
    parameters.into_values().collect()
}
