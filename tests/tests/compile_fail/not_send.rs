use epochal::prelude::*;
use std::rc::Rc;

fn keep_an_rc_across_an_await(s: &DebugScheduler) {
    s.spawn(async {
        let local = Rc::new(());
        epochal::yield_now().await;
        drop(local);
    });
}

fn keep_an_rc_across_an_await_in_a_declared_task(s: &DebugScheduler, value: Async<u8>) {
    s.submit_async(value.read(), async |_| {
        let local = Rc::new(());
        epochal::yield_now().await;
        Ok(drop(local))
    });
}

fn main() {}
