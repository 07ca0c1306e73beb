//! Device and pinned memory, and the check of each use against the earlier ones.

use crate::calls::{OUT_OF_MEMORY, Out, reject};
use crate::clock::Moment;
use crate::devices::{Device, MEMORY};
use crate::streams::{Handle, Operation};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::{ptr, slice};

struct Allocation {
    /// Only kept, so that the memory is.
    _words: Vec<u64>,
    bytes: usize,
    /// `None` for pinned memory.
    device: Option<usize>,
    write: Option<Moment>,
    reads: BTreeMap<usize, u64>,
}

/// By address, which is the host's address too.
static ALLOCATIONS: Mutex<BTreeMap<usize, Allocation>> = Mutex::new(BTreeMap::new());

fn allocate(bytes: usize, device: Option<usize>, write: Option<Moment>) -> usize {
    // Not zeros, so that a missing copy shows.
    let mut words = vec![0xa5a5_a5a5_a5a5_a5a5; bytes.div_ceil(8).max(1)];
    let address = words.as_mut_ptr().expose_provenance();
    let allocation = Allocation { _words: words, bytes, device, write, reads: BTreeMap::new() };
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
    with_allocation(address, 1, |allocation| allocation.device.is_none()) == Some(true)
}

impl Operation {
    fn check(&self, verb: &str, address: usize, bytes: usize) {
        let is_write = verb != "read";
        let checked =
            with_allocation(address, bytes, |Allocation { device, write, reads, .. }| {
                if device.is_some_and(|device| device != self.device.number) {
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

fn copy(
    target: usize,
    source: usize,
    bytes: usize,
    stream: Handle,
) -> crate::calls::Status<Moment> {
    stream.enqueue(move |it| {
        it.write::<u8>(target, bytes).copy_from_slice(it.read(source, bytes));
        Ok(())
    })
}

export! {
    fn cuMemAllocAsync(address: Out<usize>, bytes: usize, stream: Handle) {
        let moment = stream.enqueue(|_| Ok(()))?;
        let grow = |used| Some(used + bytes).filter(|used| *used <= *MEMORY);
        stream.device.used.fetch_update(SeqCst, SeqCst, grow).or(Err(OUT_OF_MEMORY))?;
        address.write(allocate(bytes, Some(stream.device.number), Some(moment)))
    }

    fn cuMemFreeAsync(address: usize, stream: Handle) {
        let bytes = with_allocation(address, 0, |allocation| allocation.bytes);
        stream.enqueue(move |it| {
            it.check("freed", address, 0);
            ALLOCATIONS.lock().unwrap().remove(&address);
            Ok(())
        })?;
        stream.device.used.fetch_sub(bytes.unwrap_or(0), SeqCst)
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
