use epochal::prelude::*;

fn borrow(s: &DebugScheduler, local: u8) {
    s.repeat(2, |g| g.submit((), |()| drop(local + 1)));
}

fn keep_a_view_for_the_next_round(s: &DebugScheduler, value: Async<u8>) {
    let mut kept = None;
    s.repeat(2, |g| g.submit(value.read(), move |value| kept = kept.or(Some(value))));
}

fn keep_the_recorder(s: &DebugScheduler) {
    let mut kept = None;
    s.repeat(2, |g| kept = Some(*g));
}

fn record_a_borrowing_value(s: &DebugScheduler, local: u8) {
    s.repeat(2, |g| g.submit(Async::scoped(&local).read(), |_| ()));
}

fn main() {}
