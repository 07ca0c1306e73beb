//! A twin in Rust for each kernel of the tests, the examples and the docs.

use crate::calls::{LAUNCH_FAILED, Status};
use crate::modules::Launch;
use crate::streams::Operation;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

pub type Twin = fn(&Operation, &mut Launch) -> Status;

pub fn twin(name: &str) -> Option<Twin> {
    Some(match name {
        "trap" => |_, _| Err(LAUNCH_FAILED),
        "hold" => hold,
        "spin" => spin,
        "mix" => mix,
        "add" => add,
        "ramp" => ramp,
        "scale" => scale,
        "axpy" => axpy,
        "covariance" => covariance,
        _ => return None,
    })
}

fn hold(_: &Operation, launch: &mut Launch) -> Status {
    // SAFETY: it is pinned memory, which is never freed, and the host uses it atomically.
    let flag = unsafe { AtomicU32::from_ptr(launch.address() as *mut u32) };
    while flag.load(SeqCst) == 0 {
        std::thread::sleep(Duration::from_micros(200));
    }
    Ok(())
}

fn mix(it: &Operation, launch: &mut Launch) -> Status {
    let (out, input, salt, n) =
        (launch.address(), launch.address(), launch.unsigned() as u32, launch.count());
    let input = it.read::<u32>(input, n).to_vec();
    for (out, input) in it.write::<u32>(out, n).iter_mut().zip(input) {
        *out = out.wrapping_mul(31).wrapping_add(input).wrapping_add(salt);
    }
    Ok(())
}

fn add(it: &Operation, launch: &mut Launch) -> Status {
    let (out, input, salt, n) =
        (launch.address(), launch.address(), launch.unsigned() as u32, launch.count());
    let pairs = it.write::<u32>(out, n).iter_mut().zip(it.read::<u32>(input, n));
    pairs.for_each(|(out, input)| *out = out.wrapping_add(*input).wrapping_add(salt));
    Ok(())
}

fn spin(it: &Operation, launch: &mut Launch) -> Status {
    let _busy = it.device.processors.lock().unwrap();
    std::thread::sleep(Duration::from_micros(launch.unsigned() as u64));
    Ok(())
}

fn ramp(it: &Operation, launch: &mut Launch) -> Status {
    let x = it.write::<f32>(launch.address(), launch.count());
    x.iter_mut().enumerate().for_each(|(i, x)| *x = (i % 1000) as f32);
    Ok(())
}

fn scale(it: &Operation, launch: &mut Launch) -> Status {
    let (x, a, n) = (launch.address(), launch.float(), launch.count());
    it.write::<f32>(x, n).iter_mut().for_each(|x| *x *= a);
    Ok(())
}

fn axpy(it: &Operation, launch: &mut Launch) -> Status {
    let (y, a, x, n) = (launch.address(), launch.float(), launch.address(), launch.count());
    for (y, x) in it.write::<f32>(y, n).iter_mut().zip(it.read::<f32>(x, n)) {
        *y += a * x;
    }
    Ok(())
}

fn covariance(it: &Operation, launch: &mut Launch) -> Status {
    let a = launch.address();
    let [top, left, rows, size] = [(); 4].map(|()| launch.unsigned());
    for (index, a) in it.write::<f64>(a, launch.count()).iter_mut().enumerate() {
        let distance = (top + index % rows).abs_diff(left + index / rows);
        *a = (-10.0 * distance as f64 / size as f64).exp() + if distance == 0 { 0.1 } else { 0.0 };
    }
    Ok(())
}
