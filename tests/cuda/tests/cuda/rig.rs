//! The tests' kernels, and asking the driver itself.

use epochal::{BoxError, Error, ErrorKind, JoinHandle, Reduction};
use epochal_contract::child::in_child;
use epochal_cuda::cudarc::driver::{CudaContext, result, sys};
use epochal_cuda::prelude::*;
use epochal_cuda::{DeviceViewMut, Stream};
use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

const SOURCE: &str = r#"
    extern "C" __global__ void mix(unsigned *out, const unsigned *in, unsigned salt, unsigned n) {
        unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) out[i] = out[i] * 31 + in[i] + salt;
    }
    extern "C" __global__ void add(unsigned *out, const unsigned *in, unsigned salt, unsigned n) {
        unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) out[i] += in[i] + salt;
    }
    // It gives up after about a minute, so that a failed test does not keep a real device.
    extern "C" __global__ void hold(volatile unsigned *flag) {
        for (long long start = clock64(); *flag == 0 && clock64() - start < 100000000000;) {}
    }
    extern "C" __global__ void trap() { __trap(); }
"#;
pub static MIX: Kernel = Kernel::new("mix", SOURCE);
pub static ADD: Kernel = Kernel::new("add", SOURCE);
static HOLD: Kernel = Kernel::new("hold", SOURCE);
static TRAP: Kernel = Kernel::new("trap", SOURCE);
const ONE_THREAD: LaunchConfig =
    LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };

pub type Array = CudaArray<u32>;

#[expect(clippy::explicit_write, reason = "the harness would capture eprintln!, and hide it")]
pub fn skipped(why: &str) {
    writeln!(std::io::stderr(), "skipped: {why}").unwrap();
}

#[derive(PartialEq)]
pub enum Merge {
    Add,
    /// It shows any change of order.
    Mix,
}

impl Reduction<u32> for Merge {
    fn identity(&self) -> u32 {
        0
    }

    fn merge(&self, into: &mut u32, from: u32) {
        *into = if *self == Self::Add { into.wrapping_add(from) } else { mixed(*into, from, 0) };
    }
}

pub fn mixed(out: u32, input: u32, salt: u32) -> u32 {
    out.wrapping_mul(31).wrapping_add(input).wrapping_add(salt)
}

/// `input` is an array of the task that is as long as `out`, or `out` itself.
pub fn mix(
    stream: &Stream,
    out: &DeviceViewMut<'_, u32>,
    input: *const u32,
    salt: u32,
) -> Result<(), BoxError> {
    launch(&MIX, stream, out, input, salt)
}

/// `MIX` or `ADD`.
pub fn launch(
    kernel: &'static Kernel,
    stream: &Stream,
    out: &DeviceViewMut<'_, u32>,
    input: *const u32,
    salt: u32,
) -> Result<(), BoxError> {
    let (input, n) = (input as u64, out.len() as u32);
    let threads = LaunchConfig::for_num_elems(n.max(1));
    // SAFETY: the arguments are the kernel's.
    unsafe { stream.kernel(kernel)?.arg(out).arg(&input).arg(&salt).arg(&n).launch(threads) }?;
    Ok(())
}

/// `out ← 31 out + input + salt`.
pub fn submit_mix(
    s: &impl SubmitCuda,
    device: usize,
    (out, input): (&mut Array, &Array),
    salt: u32,
) -> JoinHandle<()> {
    s.submit_cuda_on(device, (out.write(), input.read()), move |stream, (out, input)| {
        mix(stream, &out, input.as_ptr(), salt)
    })
}

/// `x ← 32 x + salt`.
pub fn submit_step(s: &impl SubmitCuda, device: usize, x: &mut Array, salt: u32) -> JoinHandle<()> {
    s.submit_cuda_on(device, x.write(), move |stream, x| mix(stream, &x, x.as_ptr(), salt))
}

pub fn trap(stream: &Stream) -> Result<(), BoxError> {
    // SAFETY: it takes no arguments.
    unsafe { stream.kernel(&TRAP)?.launch(ONE_THREAD) }?;
    Ok(())
}

/// Keeps streams busy until it is dropped.
pub struct Hold(&'static AtomicU32);

impl Hold {
    /// First does what would wait for a held stream on a real device: loading kernels, and pinning.
    pub fn new(s: &impl SubmitCuda) -> Self {
        let mut warm = Array::from(vec![0]);
        let flag = s.submit_cuda(warm.write(), |stream, _| {
            [&MIX, &ADD, &HOLD, &TRAP]
                .into_iter()
                .try_for_each(|it| stream.kernel(it).map(drop))?;
            let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
            // SAFETY: the memory is never freed, and is set before it is borrowed.
            unsafe {
                let flag = result::malloc_host(4, flags)?.cast::<u32>();
                flag.write(0);
                Ok(AtomicU32::from_ptr(flag))
            }
        });
        warm.get_wait().unwrap();
        Self(s.block_on(flag).unwrap())
    }

    /// Makes the later work of the stream that it is called with wait for this hold.
    pub fn blocker(&self) -> impl Fn(&Stream) -> Result<(), BoxError> + Copy + Send + use<> {
        let flag = self.0.as_ptr() as u64;
        move |stream| {
            // SAFETY: the argument is the kernel's, and the device can address pinned memory.
            unsafe { stream.kernel(&HOLD)?.arg(&flag).launch(ONE_THREAD) }?;
            Ok(())
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.store(1, SeqCst);
    }
}

/// The device of this thread's context, as the driver has it.
pub fn selected() -> Option<usize> {
    result::ctx::get_current().unwrap()?;
    let mut device = -1;
    // SAFETY: it is given a place for its answer.
    unsafe { sys::cuCtxGetDevice(&raw mut device) }.result().unwrap();
    Some(device as usize)
}

pub fn select(device: usize) {
    CudaContext::new(device).unwrap().bind_to_thread().unwrap();
}

pub fn on_a_new_thread(work: impl FnOnce() + Send) {
    thread::scope(|scope| scope.spawn(work).join().unwrap());
}

/// Runs `test` in a process of its own, with these variables set.
#[track_caller]
pub fn passes_with(settings: &[&str], test: fn()) {
    let (passed, printed) = in_child(&[&["env"], settings].concat(), test);
    assert!(passed, "{printed}");
}

#[track_caller]
pub fn assert_fails<T>(outcome: Result<T, Error>, kind: ErrorKind, text: &str) {
    let error = outcome.err().expect("it should have failed");
    assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}: {error}");
}

#[track_caller]
pub fn assert_all(array: &Array, expected: u32) {
    let items = array.get_wait().unwrap();
    assert_eq!(items.iter().position(|item| *item != expected), None, "not all are {expected}");
}
