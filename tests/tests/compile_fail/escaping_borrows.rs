use epochal::prelude::*;

fn borrow_without_a_scope(s: &DebugScheduler, local: u8) {
    s.submit((), |()| local + 1);
}

fn borrow_what_dies_inside_the_scope(s: &DebugScheduler) {
    let _ = s.scope(|scope| {
        let local = 1;
        scope.submit((), |()| local + 1);
    });
}

fn return_a_scoped_handle(s: &DebugScheduler) {
    let _ = s.scope(|scope| scope.submit((), |()| ()));
}

fn return_a_view(s: &DebugScheduler, value: Async<u8>) {
    s.submit(value.read(), |value| value);
}

fn submit_a_borrowing_value_without_a_scope(s: &DebugScheduler, local: u8) {
    s.submit(Async::scoped(&local).read(), |_| ());
}

fn main() {}
