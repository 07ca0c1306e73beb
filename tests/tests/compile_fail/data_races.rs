use epochal::prelude::*;

fn write_through_a_read(s: &DebugScheduler, value: Async<u8>) {
    s.submit(value.read(), |value| *value = 1);
}

fn write_through_a_shared_value(value: &Async<u8>) {
    value.write().skip();
}

fn use_one_write_twice(s: &DebugScheduler, mut value: Async<u8>) {
    let write = value.write();
    s.submit(write, |_| ());
    s.submit(write, |_| ());
}

fn change_a_capture_in_a_batch(s: &DebugScheduler, mut sum: usize) {
    s.execute_batch(2, |index| sum += index);
}

fn change_a_capture_in_two_scoped_tasks(s: &DebugScheduler, mut sum: usize) {
    let _ = s.scope(|scope| {
        scope.submit((), |()| sum += 1);
        scope.submit((), |()| sum += 1);
    });
}

fn main() {}
