//! Memory pools, which hold on to the device's memory after it has been freed.

use crate::calls::{OUT_OF_MEMORY, Out, Status, reject};
use crate::clock::{HOST, Moment};
use crate::devices::{Device, MEMORY, numbered};
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;

pub struct Pool {
    pub device: &'static Device,
    bytes: Mutex<Bytes>,
}

#[derive(Default)]
struct Bytes {
    /// Taken from the device.
    reserved: usize,
    allocated: usize,
    /// Freed, though the host may not know that yet.
    freed: Vec<(Moment, usize)>,
    /// How many stay reserved at a synchronisation.
    threshold: usize,
}

impl Pool {
    pub fn create(device: &'static Device) -> &'static Self {
        let pool = Box::leak(Box::new(Self { device, bytes: Mutex::default() }));
        device.pools.lock().unwrap().push(pool);
        pool
    }

    pub fn allocate(&self, len: usize) -> Status {
        let mut bytes = self.bytes.lock().unwrap();
        let more = (bytes.allocated + len).saturating_sub(bytes.reserved);
        let grow = |used| Some(used + more).filter(|used| *used <= *MEMORY);
        self.device.used.fetch_update(SeqCst, SeqCst, grow).or(Err(OUT_OF_MEMORY))?;
        (bytes.reserved, bytes.allocated) = (bytes.reserved + more, bytes.allocated + len);
        Ok(())
    }

    pub fn free(&self, len: usize, moment: Moment) {
        let mut bytes = self.bytes.lock().unwrap();
        bytes.allocated -= len;
        bytes.freed.push((moment, len));
    }

    /// `None` stands for its threshold.
    pub fn trim(&self, kept: Option<usize>) {
        let mut bytes = self.bytes.lock().unwrap();
        bytes.freed.retain(|(moment, _)| !HOST.lock().unwrap().follows(*moment));
        let outstanding = bytes.freed.iter().fold(bytes.allocated, |sum, (_, len)| sum + len);
        let excess =
            bytes.reserved.saturating_sub(kept.unwrap_or(bytes.threshold).max(outstanding));
        bytes.reserved -= excess;
        self.device.used.fetch_sub(excess, SeqCst);
    }
}

export! {
    fn cuMemPoolCreate(pool: Out<&'static Pool>, properties: &[i32; 4]) {
        const PINNED: i32 = 1;
        const ON_DEVICE: i32 = 1;
        let [PINNED, _, ON_DEVICE, number] = *properties else {
            reject(format_args!("a pool of a kind that it lacks"))
        };
        pool.write(Pool::create(numbered(number)?))
    }

    fn cuMemPoolSetAttribute(pool: &Pool, attribute: u32, value: &usize) {
        const RELEASE_THRESHOLD: u32 = 4;
        if attribute != RELEASE_THRESHOLD {
            reject(format_args!("a pool's attribute that it lacks"));
        }
        pool.bytes.lock().unwrap().threshold = *value
    }

    fn cuMemPoolSetAccess(pool: &Pool, access: &[i32; 3], _count: usize) {
        pool.device.check()?;
        numbered(access[1])?
    }

    fn cuMemPoolTrimTo(pool: &Pool, kept: usize) {
        pool.trim(Some(kept))
    }

    fn cuMemPoolDestroy(pool: &Pool) {
        pool.bytes.lock().unwrap().threshold = 0;
        pool.trim(None)
    }

    fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) {
        free.write(*MEMORY - Device::current()?.used.load(SeqCst));
        total.write(*MEMORY)
    }
}
