//! What Epochal costs on a CUDA device, beside the driver and cuSOLVER. `docs/cuda.md` has the method.

mod copies;
#[path = "../../std-backends/examples/cholesky/factorise.rs"]
mod factorise;
#[path = "../../cuda-backend/examples/cuda_cholesky/hybrid.rs"]
mod hybrid;
#[path = "../../std-backends/examples/cholesky/kernels.rs"]
mod kernels;
#[path = "../../cuda-backend/examples/cuda_cholesky/measure.rs"]
mod measure;
#[path = "../../cuda-backend/examples/cuda_cholesky/on_device.rs"]
mod on_device;

use epochal::BoxError;
use epochal_benches::medians;
use epochal_cuda::prelude::*;
use epochal_cuda::{DeviceViewMut, Place, Stream};
use factorise::Layout;
use hybrid::Places;
use std::time::Instant;

const KERNELS: u32 = 10_000;
const ON_DEVICE: Places = Places { panels: Place::AnyDevice, updates: Place::AnyDevice };

static SCALE: Kernel = Kernel::new(
    "scale",
    r#"extern "C" __global__ void scale(float *x, float a, unsigned n) {
        if (threadIdx.x < n) x[threadIdx.x] *= a;
    }"#,
);

fn negate(stream: &Stream, x: &DeviceViewMut<'_, f32>) -> Result<(), BoxError> {
    let threads = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: the arguments are the kernel's, and the array has an item.
    unsafe { stream.kernel(&SCALE)?.arg(x).arg(&-1f32).arg(&1u32).launch(threads) }?;
    Ok(())
}

/// Microseconds for each kernel of a chain, until the host has the result.
fn chain(cuda: &CudaScheduler, tasks: u32) -> f64 {
    let mut x = CudaArray::from(vec![1f32]);
    let start = Instant::now();
    for _ in 0..tasks {
        cuda.submit_cuda(x.write(), move |stream, x| {
            (0..KERNELS / tasks).try_for_each(|_| negate(stream, &x))
        });
    }
    assert_eq!(x.get_wait().unwrap(), [1.0]);
    start.elapsed().as_secs_f64() * 1e6 / f64::from(KERNELS)
}

fn cholesky(cuda: &CudaScheduler, size: u32, tile: u32, places: Places) -> f64 {
    let (seconds, _) =
        measure::measure(cuda, 1, Layout { size: size as usize, tile: tile as usize }, places)
            .unwrap();
    f64::from(size).powi(3) / 3.0 / seconds / 1e9
}

fn main() -> Result<(), BoxError> {
    let size = std::env::args().nth(1).map_or(Ok(32_768), |text| text.parse())?;
    if !(16..=32_768).contains(&size) {
        return Err("the size must be from 16 to 32768".into());
    }
    let cuda =
        CudaScheduler::builder().devices([0]).streams_per_device(measure::STREAMS).build()?;
    let name = cuda.submit_cuda((), |stream, ()| Ok(stream.context().name()?));
    println!("device: {}", cuda.block_on(name)?);

    let [bare, ours] = medians(15, [&|| chain(&cuda, 1), &|| chain(&cuda, KERNELS)]);
    println!("a dependent kernel: {ours:.2} µs, bare {bare:.2} µs, more by {:.2} µs", ours - bare);

    for side in [size / 16, size / 4, size].map(|side| side as usize) {
        copies::print_rates(&cuda, (side * side).div_ceil(8))?;
    }

    measure::warm_up(&cuda, 1, Layout { size: 1, tile: 1 }, ON_DEVICE)?;
    let tiled = |tiles: u32| cholesky(&cuda, size, size.div_ceil(tiles), ON_DEVICE);
    let anywhere = Places { panels: Place::Anywhere, updates: Place::Anywhere };
    let placed = || cholesky(&cuda, size, size.div_ceil(16), anywhere);
    let [solver, placed, ours @ ..] =
        medians(3, [&|| tiled(1), &placed, &|| tiled(8), &|| tiled(16), &|| tiled(32)]);
    for (tiles, ours) in [8, 16, 32].into_iter().zip(ours) {
        let (tile, share) = (size.div_ceil(tiles), 100.0 * ours / solver);
        println!(
            "Cholesky of {size} by {tile}: {ours:.0} GFLOP/s, cuSOLVER {solver:.0}, which is {share:.0}%"
        );
    }
    println!("the same by {}, with the host too: {placed:.0} GFLOP/s", size.div_ceil(16));
    Ok(())
}
