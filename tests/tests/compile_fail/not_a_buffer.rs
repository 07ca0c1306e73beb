use epochal::prelude::*;

fn declare_the_value(s: &DebugScheduler, value: Async<u8>) {
    s.submit(value, |_| ());
}

fn declare_a_reference(s: &DebugScheduler, value: &'static Async<u8>) {
    s.submit((value.read(), value), |_| ());
}

fn split_a_number(value: Async<u8>) {
    value.partition(1, 1);
}

fn join_a_future() {
    epochal::when_all([async {}]);
}

fn main() {}
