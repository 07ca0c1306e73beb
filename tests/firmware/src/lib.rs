//! The task whose cost is compared. `TASKS` and `WAKES` are set when it is built.
#![no_std]

use core::future::poll_fn;
use core::task::Poll;
use cortex_m_semihosting::debug;
use panic_halt as _;

const fn setting(text: Option<&str>) -> usize {
    let Some(text) = text else { return 1 };
    let Ok(number) = usize::from_str_radix(text, 10) else { panic!("not a number") };
    number
}

pub const TASKS: usize = setting(option_env!("TASKS"));
const WAKES: usize = setting(option_env!("WAKES"));

/// Wakes itself, so each round is one wake, one trip through the queue and one poll.
pub async fn wake_again_and_again() {
    let mut left = core::hint::black_box(WAKES);
    poll_fn(move |cx| {
        if left == 0 {
            exit();
        }
        left -= 1;
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

pub fn exit() {
    debug::exit(debug::EXIT_SUCCESS);
}
