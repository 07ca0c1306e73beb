//! Placement from measured cost beside each fixed place, with work of set durations. It measures the policy, and no device.
//!
//! `bash .ci/run placement` runs it on the stand-in, whose copies it slows down.

use epochal::BoxError;
use epochal_cuda::prelude::*;
use epochal_cuda::{Place, Stream, SubmitHybrid};
use std::thread;
use std::time::{Duration, Instant};

const TASKS: usize = 600;
const RUNS: usize = 5;

static SPIN: Kernel = Kernel::new(
    "spin",
    r#"extern "C" __global__ void spin(unsigned micros) {
        unsigned long long start, now;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
        do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < 1000ull * micros);
    }"#,
);

fn spin(stream: &Stream, micros: u32) -> Result<(), BoxError> {
    let threads = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: the argument is the kernel's.
    unsafe { stream.kernel(&SPIN)?.arg(&micros).launch(threads) }?;
    Ok(())
}

/// The milliseconds from arrays on the host to results on the host. The scheduler is new, so its learning counts.
fn run(
    place: Place,
    [host, device]: [u32; 2],
    (arrays, bytes): (usize, usize),
) -> Result<f64, BoxError> {
    let cuda = CudaScheduler::builder()
        .host(PoolScheduler::builder().participants(2))
        .devices([0])
        .build()?;
    cuda.block_on(cuda.submit_cuda((), |stream, ()| spin(stream, 0)))?;
    let mut arrays = Vec::from_iter((0..arrays).map(|_| CudaArray::from(vec![1u8; bytes])));
    let start = Instant::now();
    for index in (0..arrays.len()).cycle().take(TASKS) {
        let on_host =
            move |_: &mut [u8]| (thread::sleep(Duration::from_micros(host.into())), Ok(())).1;
        cuda.hybrid_task(place, "work", arrays[index].write(), on_host, move |stream, _| {
            spin(stream, device)
        });
    }
    arrays.iter().try_for_each(|array| array.get_wait().map(drop))?;
    Ok(1e3 * start.elapsed().as_secs_f64())
}

fn main() -> Result<(), BoxError> {
    println!("| Case | Placed | Host only | Device only | Placed / best |\n|---|--:|--:|--:|--:|");
    for (case, micros, arrays) in [
        ("the device far faster: 10 ms and 0.5 ms", [10_000, 500], (200, 64)),
        ("the host faster: 1 ms and 5 ms", [1000, 5000], (200, 64)),
        ("copies dominant: 1 ms and 0.1 ms, and 64 KiB", [1000, 100], (200, 64 << 10)),
        ("the same, with all tasks on 4 arrays", [1000, 100], (4, 64 << 10)),
    ] {
        let mut times = [const { Vec::new() }; 3];
        for _ in 0..RUNS {
            for (times, place) in
                times.iter_mut().zip([Place::Anywhere, Place::Host, Place::AnyDevice])
            {
                times.push(run(place, micros, arrays)?);
            }
        }
        let [placed, host, device] =
            times.map(|mut it| *it.select_nth_unstable_by(RUNS / 2, f64::total_cmp).1);
        println!(
            "| {case} | {placed:.0} | {host:.0} | {device:.0} | {:.2} |",
            placed / host.min(device)
        );
    }
    Ok(())
}
