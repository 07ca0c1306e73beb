//! A pipeline of NVRTC kernels between two host stages, with no copy or synchronisation in sight.
//!
//! Each batch is made on the host, changed on the device and summed on the host. Batches share only
//! a read, so one's copies overlap with another's kernels.

use epochal_cuda::prelude::*;

const SOURCE: &str = r#"
    extern "C" __global__ void ramp(float *x, unsigned n) {
        unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) x[i] = i % 1000;
    }
    extern "C" __global__ void scale(float *x, float a, unsigned n) {
        unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) x[i] *= a;
    }
    extern "C" __global__ void axpy(float *y, float a, const float *x, unsigned n) {
        unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) y[i] += a * x[i];
    }
"#;
static RAMP: Kernel = Kernel::new("ramp", SOURCE);
static SCALE: Kernel = Kernel::new("scale", SOURCE);
static AXPY: Kernel = Kernel::new("axpy", SOURCE);

const LEN: u32 = 1_000_000;

fn main() -> Result<(), epochal::BoxError> {
    let cuda = CudaScheduler::new()?;
    let threads = LaunchConfig::for_num_elems(LEN);

    let mut ramp = CudaArray::<f32>::zeros(LEN as usize);
    cuda.submit_cuda(ramp.overwrite(), move |stream, x| {
        // SAFETY: the arguments are the kernel's, and the array is that long.
        unsafe { stream.kernel(&RAMP)?.arg(&x).arg(&LEN).launch(threads) }?;
        Ok(())
    });

    let sums = Vec::from_iter((0..8u8).map(|batch| {
        let mut y = CudaArray::zeros(LEN as usize);
        cuda.submit(y.overwrite(), move |y| y.fill(f32::from(batch)));
        cuda.submit_cuda((y.write(), ramp.read()), move |stream, (y, x)| {
            // SAFETY: as above.
            unsafe { stream.kernel(&AXPY)?.arg(&y).arg(&2f32).arg(&x).arg(&LEN).launch(threads) }?;
            Ok(())
        });
        cuda.submit_cuda(y.write(), move |stream, y| {
            // SAFETY: as above.
            unsafe { stream.kernel(&SCALE)?.arg(&y).arg(&0.5f32).arg(&LEN).launch(threads) }?;
            Ok(())
        });
        cuda.submit(y.read(), |y| y.iter().copied().map(f64::from).sum::<f64>())
    }));

    for (batch, sum) in sums.into_iter().enumerate() {
        let mean = cuda.block_on(sum)? / f64::from(LEN);
        println!("batch {batch}: mean {mean}");
        assert_eq!(mean, 499.5 + batch as f64 / 2.0);
    }
    let status = &cuda.status()[0];
    println!("bytes copied: {} up, {} down", status.bytes_uploaded, status.bytes_downloaded);
    Ok(())
}
