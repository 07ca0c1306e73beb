//! Devices. Each is its own one context.

use crate::calls::{INVALID_DEVICE, NO_DEVICE, NOT_FOUND, Out, Status, reject, setting};
use crate::pools::Pool;
use crate::streams::Stream;
use std::cell::Cell;
use std::ffi::c_char;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::{LazyLock, Mutex, OnceLock};

#[derive(Default)]
pub struct Device {
    pub number: usize,
    pub used: AtomicUsize,
    pub fault: OnceLock<u32>,
    /// Kernels that have a set duration take turns at it.
    pub processors: Mutex<()>,
    pub streams: Mutex<Vec<&'static Stream>>,
    pub pools: Mutex<Vec<&'static Pool>>,
    pub default_pool: OnceLock<&'static Pool>,
}

static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
    (0..setting("STAND_IN_DEVICES", 2))
        .map(|number| Device { number, ..Device::default() })
        .collect()
});
pub static MEMORY: LazyLock<usize> = LazyLock::new(|| setting("STAND_IN_MEMORY", 1 << 30));
pub static CAPABILITY: LazyLock<usize> = LazyLock::new(|| setting("STAND_IN_CAPABILITY", 80));

thread_local! {
    static CURRENT: Cell<Option<&'static Device>> = const { Cell::new(None) };
}

impl Device {
    /// After a fault, every call in the context returns it.
    pub fn check(&self) -> Status {
        self.fault.get().copied().map_or(Ok(()), Err)
    }

    pub fn current() -> Status<&'static Self> {
        let device = CURRENT.get().unwrap_or_else(|| reject(format_args!("a call in no context")));
        device.check().map(|()| device)
    }

    /// For a call on one of this device's objects.
    pub fn check_current(&self) -> Status {
        match CURRENT.get() {
            Some(current) if ptr::eq(current, self) => self.check(),
            other => reject(format_args!(
                "a call for device {} in the wrong context, {:?}",
                self.number,
                other.map(|other| other.number)
            )),
        }
    }
}

pub fn numbered(number: i32) -> Status<&'static Device> {
    DEVICES.get(number as usize).ok_or(INVALID_DEVICE)
}

export! {
    fn cuInit(_flags: u32) {
        DEVICES.first().ok_or(NO_DEVICE)?
    }

    fn cuGetErrorString(_code: u32, text: Out<*const c_char>) {
        text.write(c"from the stand-in".as_ptr())
    }

    // NVRTC asks for the driver's cache of compiled kernels.
    fn cuGetExportTable(table: Out<usize>, _which: usize) {
        table.write(0);
        Err(NOT_FOUND)?
    }

    fn cuDeviceGetCount(count: Out<i32>) {
        count.write(DEVICES.len() as i32)
    }

    fn cuDeviceGet(device: Out<i32>, number: i32) {
        device.write(numbered(number)?.number as i32)
    }

    fn cuDeviceGetName(name: Out<[u8; 9]>, _room: i32, _device: i32) {
        name.write(*b"stand-in\0")
    }

    fn cuDeviceGetAttribute(value: Out<i32>, attribute: u32, _device: i32) {
        const COMPUTE_CAPABILITY_MAJOR: u32 = 75;
        const COMPUTE_CAPABILITY_MINOR: u32 = 76;
        const MEMORY_POOLS_SUPPORTED: u32 = 115;
        value.write(match attribute {
            COMPUTE_CAPABILITY_MAJOR => *CAPABILITY as i32 / 10,
            COMPUTE_CAPABILITY_MINOR => *CAPABILITY as i32 % 10,
            other => (other == MEMORY_POOLS_SUPPORTED).into(),
        })
    }

    fn cuDeviceCanAccessPeer(can: Out<i32>, device: i32, peer: i32) {
        can.write((device != peer).into())
    }

    fn cuDeviceTotalMem_v2(bytes: Out<usize>, _device: i32) {
        bytes.write(*MEMORY)
    }

    fn cuDevicePrimaryCtxRetain(context: Out<&'static Device>, number: i32) {
        context.write(numbered(number)?)
    }

    fn cuDevicePrimaryCtxRelease_v2(number: i32) {
        numbered(number)?
    }

    fn cuCtxGetCurrent(context: Out<Option<&'static Device>>) {
        context.write(CURRENT.get())
    }

    fn cuCtxSetCurrent(context: Option<&'static Device>) {
        CURRENT.set(context)
    }

    fn cuCtxGetDevice(number: Out<i32>) {
        number.write(Device::current()?.number as i32)
    }

    fn cuCtxSynchronize() {
        let streams = Device::current()?.streams.lock().unwrap().clone();
        streams.into_iter().try_for_each(Stream::synchronize)?
    }
}
