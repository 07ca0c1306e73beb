//! Device and pinned memory, and the check of each use against the earlier ones.

use crate::calls::{Out, Status, reject, setting};
use crate::clock::Moment;
use crate::devices::Device;
use crate::pools::Pool;
use crate::streams::{Handle, Operation};
use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;
use std::{ptr, slice, thread};

struct Allocation {
    /// Only kept, so that the memory is.
    _words: Vec<u64>,
    bytes: usize,
    /// `None` for pinned memory.
    pool: Option<&'static Pool>,
    write: Option<Moment>,
    reads: BTreeMap<usize, u64>,
}

/// By address, which is the host's address too.
static ALLOCATIONS: Mutex<BTreeMap<usize, Allocation>> = Mutex::new(BTreeMap::new());

fn allocate(bytes: usize, pool: Option<&'static Pool>, write: Option<Moment>) -> usize {
    // Not zeros, so that a missing copy shows.
    let mut words = vec![0xa5a5_a5a5_a5a5_a5a5; bytes.div_ceil(8).max(1)];
    let address = words.as_mut_ptr().expose_provenance();
    let allocation = Allocation { _words: words, bytes, pool, write, reads: BTreeMap::new() };
    ALLOCATIONS.lock().unwrap().insert(address, allocation);
    address
}

/// Looks at the allocation that holds the whole range.
fn with_allocation<R>(
    address: usize,
    bytes: usize,
    look: impl FnOnce(&mut Allocation) -> R,
) -> Option<R> {
    let mut all = ALLOCATIONS.lock().unwrap();
    let (start, allocation) = all.range_mut(..=address).next_back()?;
    (address + bytes <= start + allocation.bytes).then(|| look(allocation))
}

fn is_pinned(address: usize) -> bool {
    with_allocation(address, 1, |allocation| allocation.pool.is_none()) == Some(true)
}

impl Operation {
    fn check(&self, verb: &str, address: usize, bytes: usize) {
        let is_write = verb != "read";
        let checked =
            with_allocation(address, bytes, |Allocation { pool, write, reads, .. }| {
                if pool.is_some_and(|pool| !ptr::eq(pool.device, self.device)) {
                    reject(format_args!("device {} {verb} another's memory", self.device.number));
                }
                let conflicting_reads = reads.iter().filter(|_| is_write).map(|(a, b)| (*a, *b));
                if !conflicting_reads.chain(*write).all(|other| self.clock.follows(other)) {
                    reject(format_args!("memory is {verb} while another stream may be using it"));
                }
                if is_write {
                    (*write, *reads) = (Some(self.moment), BTreeMap::new());
                } else {
                    reads.insert(self.moment.0, self.moment.1);
                }
            });
        checked.unwrap_or_else(|| reject(format_args!("memory is {verb} that is not allocated")))
    }

    /// `T` is a number.
    pub fn read<T>(&self, address: usize, len: usize) -> &[T] {
        self.check("read", address, len * size_of::<T>());
        // SAFETY: it is allocated, and a write or a release that could overlap aborts at its check.
        unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address), len) }
    }

    /// `T` is a number, and the operation does not use the range in any other way meanwhile.
    #[expect(clippy::mut_from_ref, reason = "the check makes it exclusive")]
    pub fn write<T>(&self, address: usize, len: usize) -> &mut [T] {
        self.check("written", address, len * size_of::<T>());
        // SAFETY: it is allocated, and any other use that could overlap aborts at its check.
        unsafe { slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(address), len) }
    }
}

fn copy(target: usize, source: usize, bytes: usize, stream: Handle) -> Status<Moment> {
    static RATE: LazyLock<usize> = LazyLock::new(|| setting("STAND_IN_COPY_RATE", 0));
    stream.enqueue(move |it| {
        if *RATE > 0 && (is_pinned(target) || is_pinned(source)) {
            thread::sleep(Duration::from_secs_f64(bytes as f64 / *RATE as f64));
        }
        it.write::<u8>(target, bytes).copy_from_slice(it.read(source, bytes));
        Ok(())
    })
}

fn allocate_from(pool: &'static Pool, bytes: usize, stream: Handle) -> Status<usize> {
    let moment = stream.enqueue(|_| Ok(()))?;
    pool.allocate(bytes).map(|()| allocate(bytes, Some(pool), Some(moment)))
}

export! {
    fn cuMemAllocAsync(address: Out<usize>, bytes: usize, stream: Handle) {
        let pool = stream.device.default_pool.get_or_init(|| Pool::create(stream.device));
        address.write(allocate_from(pool, bytes, stream)?)
    }

    fn cuMemAllocFromPoolAsync(address: Out<usize>, bytes: usize, pool: &'static Pool, stream: Handle) {
        address.write(allocate_from(pool, bytes, stream)?)
    }

    fn cuMemFreeAsync(address: usize, stream: Handle) {
        let found = with_allocation(address, 0, |it| Some((it.pool?, it.bytes))).flatten();
        let moment = stream.enqueue(move |it| {
            it.check("freed", address, 0);
            ALLOCATIONS.lock().unwrap().remove(&address);
            Ok(())
        })?;
        found.into_iter().for_each(|(pool, bytes)| pool.free(bytes, moment))
    }

    fn cuMemcpyPeerAsync(
        target: usize, to: &'static Device, source: usize, from: &'static Device,
        bytes: usize, stream: Handle,
    ) {
        to.check().and(from.check())?;
        stream.enqueue(move |it| {
            let on = |device| Operation { device, moment: it.moment, clock: it.clock.clone() };
            on(to).write::<u8>(target, bytes).copy_from_slice(on(from).read(source, bytes));
            Ok(())
        })?
    }

    fn cuMemHostAlloc(address: Out<usize>, bytes: usize, _flags: u32) {
        Device::current()?;
        address.write(allocate(bytes, None, None))
    }

    fn cuMemsetD8Async(address: usize, value: u8, bytes: usize, stream: Handle) {
        stream.enqueue(move |it| {
            it.write(address, bytes).fill(value);
            Ok(())
        })?
    }

    fn cuMemcpyDtoDAsync_v2(target: usize, source: usize, bytes: usize, stream: Handle) {
        copy(target, source, bytes, stream)?
    }

    fn cuMemcpyHtoDAsync_v2(target: usize, source: *const u8, bytes: usize, stream: Handle) {
        if is_pinned(source.addr()) {
            return copy(target, source.addr(), bytes, stream).map(drop);
        }
        // SAFETY: the caller's promise. Pageable memory is staged before the call returns.
        let staged = unsafe { slice::from_raw_parts(source, bytes) }.to_vec();
        stream.enqueue(move |it| {
            it.write(target, bytes).copy_from_slice(&staged);
            Ok(())
        })?
    }

    fn cuMemcpyDtoHAsync_v2(target: *mut u8, source: usize, bytes: usize, stream: Handle) {
        if is_pinned(target.addr()) {
            return copy(target.addr(), source, bytes, stream).map(drop);
        }
        let (arrive, arrival) = std::sync::mpsc::channel();
        stream.enqueue(move |it| {
            arrive.send(it.read::<u8>(source, bytes).to_vec()).unwrap();
            Ok(())
        })?;
        stream.synchronize()?;
        // SAFETY: the caller's promise. Pageable memory is written before the call returns.
        unsafe { target.copy_from(arrival.recv().unwrap().as_ptr(), bytes) }
    }
}
