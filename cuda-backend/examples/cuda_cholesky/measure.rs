//! Making the matrix, timing its factorisation, and checking the result.

use crate::factorise::{Layout, factorise};
use crate::hybrid::{Hybrid, Places};
use epochal::BoxError;
use epochal_cuda::prelude::*;
use epochal_cuda::{CudaTask, Place, SubmitHybrid, stream};
use std::time::Instant;

pub const STREAMS: usize = 4;

/// The covariance of evenly spaced points: an exponential kernel, plus noise.
static COVARIANCE: Kernel = Kernel::new(
    "covariance",
    r#"extern "C" __global__ void covariance(
        double *a, unsigned top, unsigned left, unsigned rows, unsigned size, unsigned n
    ) {
        unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
        if (index >= n) return;
        double distance = fabs((double)(top + index % rows) - (double)(left + index / rows));
        a[index] = exp(-10 * distance / size) + (distance == 0 ? 0.1 : 0);
    }"#,
);

/// That process is Markov, so a Kalman filter gives its pivots one by one.
fn expected_log_determinant(size: usize) -> f64 {
    let (decay, mut variance) = ((-20.0 / size as f64).exp(), 1f64);
    let next_pivot = || {
        let pivot = variance + 0.1;
        variance = decay * variance * 0.1 / pivot + 1.0 - decay;
        pivot.ln()
    };
    std::iter::repeat_with(next_pivot).take(size).sum()
}

fn make_tile(
    s: &impl Scheduler,
    place: Place,
    layout: Layout,
    [i, j]: [usize; 2],
) -> CudaArray<f64> {
    let (rows, columns) = (layout.rows(i) as u32, layout.rows(j) as u32);
    let [top, left, size] = [i * layout.tile, j * layout.tile, layout.size].map(|it| it as u32);
    let n = rows * columns;
    let mut tile = CudaArray::zeros(n as usize);
    s.hybrid_task(
        place,
        "covariance",
        tile.overwrite(),
        move |a| {
            for (index, a) in (0..n).zip(a) {
                let distance = f64::from((top + index % rows).abs_diff(left + index / rows));
                *a = (-10.0 * distance / f64::from(size)).exp()
                    + if distance == 0.0 { 0.1 } else { 0.0 };
            }
            Ok(())
        },
        move |stream, a| {
            let mut launch = stream.kernel(&COVARIANCE)?;
            launch.arg(&a).arg(&top).arg(&left).arg(&rows).arg(&size).arg(&n);
            let threads = LaunchConfig {
                block_dim: (256, 1, 1),
                grid_dim: (n.div_ceil(256), 1, 1),
                shared_mem_bytes: 0,
            };
            // SAFETY: the arguments are the kernel's, and the tile has `n` items.
            Ok(unsafe { launch.launch(threads) }.map(drop)?)
        },
    );
    tile
}

/// Waits for the writes of `tile` on that device, without fetching it, or else on the host.
pub fn wait_for(
    s: &impl Scheduler,
    device: Option<usize>,
    tile: &CudaArray<f64>,
) -> Result<(), BoxError> {
    let Some(device) = device else { return Ok(tile.get_wait().map(drop)?) };
    let enqueued = s.route().submit_cuda_on(device, tile.read(), |stream, _| Ok(stream.finished()));
    Ok(s.block_on(s.block_on(enqueued)?)?)
}

/// Does what takes far longer than a factorisation, and only once: making each stream's handles, loading the libraries'
/// kernels for this size of tile, and measuring each kernel in each place.
pub fn warm_up(
    s: &impl Scheduler,
    devices: usize,
    layout: Layout,
    places: Places,
) -> Result<(), BoxError> {
    for device in 0..devices {
        let make_handles = CudaTask::new(async {
            let mut held = Vec::new();
            for _ in 0..STREAMS {
                let stream = held.push_mut(stream().await?);
                stream.blas()?;
                stream.solver()?;
            }
            Ok::<_, epochal::Error>(())
        });
        s.block_on(s.route().schedule_cuda(make_handles.on_device(device)))??;
    }
    let size = layout.size.min((4 + devices) * layout.tile + layout.size % layout.tile);
    measure(s, devices, Layout { size, ..layout }, places).map(drop)
}

/// Returns the seconds that the factorisation took, and the log-determinant if it is right. The rows of tiles start on that
/// many devices in turn.
pub fn measure(
    s: &impl Scheduler,
    devices: usize,
    layout: Layout,
    places: Places,
) -> Result<(f64, f64), BoxError> {
    let (side, home) = (layout.size.div_ceil(layout.tile), |row: usize| row.checked_rem(devices));
    let row = |i| {
        Vec::from_iter(
            (0..=i)
                .map(|j| make_tile(s, home(i).map_or(Place::Host, Place::Device), layout, [i, j])),
        )
    };
    let mut a = Vec::from_iter((0..side).map(row));
    let mut bad_pivots = Vec::from_iter((0..side).map(|_| CudaArray::zeros(1)));
    for (i, row) in a.iter().enumerate() {
        row.iter().try_for_each(|tile| wait_for(s, home(i), tile))?;
    }

    let start = Instant::now();
    factorise(s, &mut Hybrid { layout, places, bad_pivots: &mut bad_pivots }, layout, &mut a);
    // The last tile depends on all others.
    bad_pivots[side - 1].get_wait()?;
    let seconds = start.elapsed().as_secs_f64();

    let mut found = 0.0;
    for (k, bad) in bad_pivots.iter().enumerate() {
        if let pivot @ 1.. = bad.get_wait()?[0] {
            return Err(format!("pivot {pivot} of tile {k} is not positive").into());
        }
        let diagonal = a[k][k].get_wait()?.iter().step_by(layout.rows(k) + 1);
        found += diagonal.map(|root| 2.0 * root.ln()).sum::<f64>();
    }
    match expected_log_determinant(layout.size) {
        expected if (found - expected).abs() <= 1e-9 * layout.size as f64 => Ok((seconds, found)),
        expected => Err(format!("the log-determinant is {found}, and should be {expected}").into()),
    }
}
