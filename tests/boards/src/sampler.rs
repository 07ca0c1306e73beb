//! The tick fills blocks of samples. An urgent task sums each up, and a thread-level task checks the sums.

use core::cell::RefCell;
use core::ops::DerefMut;
use critical_section::Mutex;
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_time::{Duration, Timer, with_timeout};

pub type Queue<T, const N: usize> = embassy_sync::channel::Channel<CriticalSectionRawMutex, T, N>;
pub type Block = [u16; LEN];
pub const LEN: usize = 16;
pub const BLOCKS: usize = 32;

static SUMS: Queue<u32, 8> = Queue::new();

fn sample(number: usize) -> u16 {
    (number.wrapping_mul(2_654_435_761) >> 20) as u16
}

/// The tick's side of the double buffer.
pub struct Filler<B> {
    pub empty: Queue<B, 2>,
    /// The block that it is filling, and how many samples it has taken.
    state: Mutex<RefCell<(Option<B>, usize)>>,
}

impl<B: DerefMut<Target = Block>> Filler<B> {
    #[allow(clippy::new_without_default, reason = "it is only of use in a static")]
    pub const fn new() -> Self {
        Self { empty: Queue::new(), state: Mutex::new(RefCell::new((None, 0))) }
    }

    /// Takes one sample, and returns the block if that has filled it.
    pub fn tick(&self) -> Option<B> {
        critical_section::with(|cs| {
            let (block, taken) = &mut *self.state.borrow_ref_mut(cs);
            if block.is_none() && *taken < BLOCKS * LEN {
                *block = self.empty.try_receive().ok();
            }
            block.as_mut()?[*taken % LEN] = sample(*taken);
            *taken += 1;
            block.take_if(|_| taken.is_multiple_of(LEN))
        })
    }
}

pub fn sum_up(block: &Block) {
    assert!(SUMS.try_send(block.iter().copied().map(u32::from).sum()).is_ok());
}

/// It ends the program, once the sums have stopped coming.
pub async fn check_sums() {
    // Only a task that pre-empts this one can end this loop.
    while SUMS.is_empty() {}
    let mut blocks = 0;
    while let Ok(sum) = with_timeout(Duration::from_millis(200), SUMS.receive()).await {
        assert!(sum == (0..LEN).map(|at| u32::from(sample(blocks * LEN + at))).sum());
        blocks += 1;
        Timer::after_millis(3).await;
    }
    crate::exit(blocks == BLOCKS)
}
