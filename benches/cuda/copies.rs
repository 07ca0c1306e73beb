//! Moving an array to the device and back, beside the driver's own copies.

use crate::measure::wait_for;
use epochal::BoxError;
use epochal_benches::medians;
use epochal_cuda::cudarc::driver::{CudaContext, result};
use epochal_cuda::prelude::*;
use std::cell::RefCell;
use std::time::Instant;

pub fn print_rates(cuda: &CudaScheduler, len: usize) -> Result<(), BoxError> {
    let stream = CudaContext::new(0)?.new_stream()?;
    let on_device = RefCell::new(stream.alloc_zeros::<f64>(len)?);
    // SAFETY: the memory is never freed, and is set before it is borrowed.
    let pinned = RefCell::new(unsafe {
        let start = result::malloc_host(8 * len, 0)?.cast::<f64>();
        start.write_bytes(1, len);
        std::slice::from_raw_parts_mut(start, len)
    });
    let mut pageable = vec![1.0; len];
    let pageable = RefCell::new(&mut pageable[..]);
    let array = RefCell::new(CudaArray::from(vec![1.0; len]));

    let rate = |copy: &mut dyn FnMut()| {
        let start = Instant::now();
        copy();
        8.0 * len as f64 / start.elapsed().as_secs_f64() / 1e9
    };
    let up = |host: &[f64]| {
        let copy = || stream.memcpy_htod(host, &mut *on_device.borrow_mut());
        rate(&mut || copy().and(stream.synchronize()).unwrap())
    };
    let down = |host: &mut [f64]| {
        let on_device = on_device.borrow();
        rate(&mut || stream.memcpy_dtoh(&*on_device, host).and(stream.synchronize()).unwrap())
    };
    let ours_up = || {
        cuda.block_on(cuda.submit(array.borrow_mut().write(), |_| ())).unwrap();
        rate(&mut || wait_for(cuda, Some(0), &array.borrow()).unwrap())
    };
    let ours_down = || {
        cuda.submit_cuda(array.borrow_mut().write(), |_, _| Ok(()));
        wait_for(cuda, Some(0), &array.borrow()).unwrap();
        rate(&mut || assert_eq!(array.borrow().get_wait().unwrap()[len - 1], 1.0))
    };

    let ups = medians(7, [&ours_up, &|| up(&pinned.borrow()), &|| up(&pageable.borrow())]);
    let downs = medians(
        7,
        [&ours_down, &|| down(&mut pinned.borrow_mut()), &|| down(&mut pageable.borrow_mut())],
    );
    for (way, [ours, pinned, pageable]) in [("upload", ups), ("download", downs)] {
        println!(
            "{way} of {} MiB: {ours:.1} GB/s, pinned {pinned:.1}, pageable {pageable:.1}, which is {:.0}% of pinned",
            len >> 17,
            100.0 * ours / pinned
        );
    }
    Ok(())
}
