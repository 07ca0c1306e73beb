//! Seeded random programs over the host and the devices, against their serial run.

use crate::rig::*;
use epochal_cuda::prelude::*;
use fastrand::Rng;

const ARRAYS: usize = 6;

struct Shape {
    rng: Rng,
    len: usize,
    budget: usize,
    streams: usize,
}

impl Shape {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        // Some take more than one chunk to copy.
        let len = if seed.is_multiple_of(50) { (1 << 20) + 5 } else { rng.usize(1..300) };
        Self { len, budget: 4 * len * rng.usize(2..=ARRAYS), streams: rng.usize(1..5), rng }
    }

    fn check(mut self, s: &impl SubmitCuda, devices: &[usize], seed: u64) {
        let (rng, len) = (&mut self.rng, self.len);
        let mut serial: [Vec<u32>; ARRAYS] =
            std::array::from_fn(|i| Vec::from_iter((0..len as u32).map(|j| j * i as u32)));
        let mut arrays = serial.clone().map(Array::from);
        arrays[0] = Array::zeros(len);
        for _ in 0..rng.usize(20..100) {
            let (out, salt) = (rng.usize(..ARRAYS), rng.u32(..));
            let pair = [out, (out + rng.usize(1..ARRAYS)) % ARRAYS];
            let [x, y] = arrays.get_disjoint_mut(pair).unwrap();
            let [serial_x, serial_y] = serial.get_disjoint_mut(pair).unwrap();
            let on_host = move |x: &mut [u32], y: &[u32]| {
                x.iter_mut().zip(y).for_each(|(x, y)| *x = mixed(*x, *y, salt));
            };
            let device = devices.get(rng.usize(..=devices.len().min(2))).copied();
            match (rng.u8(..10), device) {
                (0, _) => assert!(x.get_wait().unwrap() == serial_x, "seed {seed}"),
                (1, _) => *x = Array::from(serial_x.clone()),
                (2 | 3, _) => {
                    serial_x.clone_from(serial_y);
                    let buffers = (x.overwrite(), y.read());
                    match device {
                        None => s.submit(buffers, |(x, y)| x.copy_from_slice(y)),
                        Some(device) => s.submit_cuda_on(device, buffers, |stream, (mut x, y)| {
                            Ok(stream.memcpy_dtod(&y, &mut x)?)
                        }),
                    };
                }
                _ => {
                    on_host(serial_x, serial_y);
                    match device {
                        None => s.submit((x.write(), y.read()), move |(x, y)| on_host(x, y)),
                        Some(device) => submit_mix(s, device, (x, y), salt),
                    };
                }
            }
        }
        for (array, serial) in arrays.iter().zip(serial) {
            assert!(array.get_wait().unwrap() == serial, "seed {seed}");
        }
    }
}

epochal_contract::tests! {
    fn random_programs_equal_their_serial_run_on_the_pool() {
        for seed in 0..200 {
            let shape = Shape::new(seed);
            let builder = CudaScheduler::builder().participants_per_device(1 + seed as usize % 3);
            let cuda = builder.memory_budget(shape.budget).streams_per_device(shape.streams).build().unwrap();
            shape.check(&cuda, &cuda.devices(), seed);
            assert!(cuda.status().iter().all(|it| it.memory_peak <= it.memory_budget), "seed {seed}");
        }
    }

    fn random_programs_equal_their_serial_run_on_the_debug_scheduler() {
        for seed in 200..300 {
            let shape = Shape::new(seed);
            let builder = DebugCudaScheduler::builder().host(DebugScheduler::builder().order(Order::Random { seed }));
            let cuda = builder.memory_budget(shape.budget).streams_per_device(shape.streams).build().unwrap();
            shape.check(&cuda, &cuda.devices(), seed);
        }
    }
}
