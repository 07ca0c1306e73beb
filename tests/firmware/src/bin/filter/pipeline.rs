//! The interrupt writes `raw`; a filter task reads that and writes `smooth`; three tasks read that.

use crate::{EXECUTOR, Shared};
use core::cell::RefCell;
use cortex_m::peripheral::{SYST, syst::SystClkSource};
use cortex_m_rt::exception;
use cortex_m_semihosting::hprintln;
use critical_section::Mutex;
use epochal_core::fixed::{FixedAsync, Full, TaskPool, ValueStorage};
use epochal_core::{Buffers, Error, View, WriteBuffer, yield_now};

const SAMPLES: u32 = 2000;

/// Few enough that they run out now and then.
static STAGES: TaskPool<40, 6> = TaskPool::new();
static RAW: ValueStorage<u32, 2> = ValueStorage::new();
static SMOOTH: ValueStorage<u32, 2> = ValueStorage::new();
static RESULTS: [ValueStorage<u32, 2>; 3] = [const { ValueStorage::new() }; 3];

/// The write that the next tick is to make, and the number of its sample.
static NEXT: Shared<(WriteBuffer<u32>, u32)> = Mutex::new(RefCell::new(None));

fn sample(number: u32) -> u32 {
    number.wrapping_mul(2_654_435_761) >> 20
}

fn filter(raw: u32, smooth: u32) -> u32 {
    (3 * smooth + raw) / 4
}

/// The sum, the peak, and a hash that any change of order would alter.
const READERS: [fn(u32, u32) -> u32; 3] =
    [u32::wrapping_add, u32::max, |hash, smooth| hash.wrapping_mul(31) ^ smooth];

#[exception]
fn SysTick() {
    let Some((write, number)) = critical_section::with(|cs| NEXT.take(cs)) else { return };
    match write.try_acquire() {
        Ok(guard) => {
            let mut raw = guard.unwrap();
            *raw = sample(number);
            // This queues the filter and wakes the feeder, from inside the interrupt.
            raw.commit();
        }
        // The filter has yet to read the sample before.
        Err(write) => drop(critical_section::with(|cs| NEXT.replace(cs, Some((write, number))))),
    }
}

async fn write(value: &mut FixedAsync<u32>) -> Result<WriteBuffer<u32>, Error> {
    loop {
        match value.try_write() {
            Ok(write) => return Ok(write),
            Err(Full(())) => drop(value.read().await?),
        }
    }
}

/// Returns how often the pool was full.
async fn submit<B: Buffers + 'static>(
    mut buffers: B,
    mut body: impl FnOnce(View<'_, B>) + Send + 'static,
) -> u32 {
    let mut refusals = 0;
    while let Err(Full(refused)) = STAGES.submit(EXECUTOR.route(), buffers, body) {
        (buffers, body) = refused;
        refusals += 1;
        yield_now().await;
    }
    refusals
}

pub async fn check(mut timer: SYST) -> Result<(), Error> {
    let (mut raw, mut smooth) = (RAW.start(0).unwrap(), SMOOTH.start(0).unwrap());
    let mut results = RESULTS.each_ref().map(|storage| storage.start(0).unwrap());
    let (mut serial_smooth, mut serial_results, mut refusals) = (0, [0; 3], 0);
    timer.set_clock_source(SystClkSource::Core);
    timer.enable_interrupt();
    timer.set_reload(1000);
    timer.enable_counter();

    for number in 0..SAMPLES {
        // The period drifts, so that ticks land in every part of the runtime.
        timer.set_reload(300 + sample(number) / 2);
        let next = (write(&mut raw).await?, number);
        critical_section::with(|cs| NEXT.replace(cs, Some(next)));
        let buffers = (raw.read(), write(&mut smooth).await?);
        refusals += submit(buffers, |(raw, smooth)| *smooth = filter(*raw, *smooth)).await;
        for (result, reader) in results.iter_mut().zip(READERS) {
            let buffers = (smooth.read(), write(result).await?);
            refusals += submit(buffers, move |(smooth, out)| *out = reader(*out, *smooth)).await;
        }
        raw.read().await?;

        serial_smooth = filter(sample(number), serial_smooth);
        for (result, reader) in serial_results.iter_mut().zip(READERS) {
            *result = reader(*result, serial_smooth);
        }
    }
    timer.disable_counter();

    for (result, serial) in results.iter().zip(serial_results) {
        assert_eq!(*result.read().await?, serial);
    }
    assert!(refusals > 0, "the pool was never full");
    hprintln!("{} samples equal the serial run; the pool was full {} times", SAMPLES, refusals);
    Ok(())
}
