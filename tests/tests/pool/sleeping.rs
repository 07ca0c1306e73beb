//! A blocked wait sleeps until it is woken, as the kernel sees it.

use crate::pool;
use epochal::prelude::*;
use epochal_contract::support::join;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::{fs, thread};

/// The file that names the calling thread's system call while it sleeps, and then its arguments.
fn own_call_file() -> PathBuf {
    fs::canonicalize("/proc/thread-self").unwrap().join("syscall")
}

/// Waits until that thread is asleep, and says whether it has set no time to wake at.
fn sleeps_with_no_timeout(call_file: &Path) -> bool {
    loop {
        let call = fs::read_to_string(call_file).unwrap();
        match Vec::from_iter(call.split(' '))[..] {
            [number, _address, _operation, _expected, timeout, ..]
                if number.parse() == Ok(libc::SYS_futex) =>
            {
                return timeout == "0x0";
            }
            _ => thread::yield_now(),
        }
    }
}

tests! {

fn an_idle_worker_sleeps_with_no_timeout() {
    if fs::read("/proc/thread-self/syscall").is_err() {
        return eprintln!("skipped: the kernel does not say which call a thread is in");
    }
    let pool = pool(1);
    let call_file = join(&pool, pool.submit((), |()| own_call_file()));
    // Its first sleeps may have one.
    crate::until(|| sleeps_with_no_timeout(&call_file));
}

fn a_wait_sets_no_timeout_of_its_own_on_any_thread() {
    if fs::read("/proc/thread-self/syscall").is_err() {
        return eprintln!("skipped: the kernel does not say which call a thread is in");
    }
    let waits: [fn(&mut Async<u8>) -> u8; 3] = [
        |value| *value.get_wait().unwrap(),
        |value| *value.get_mut_wait().unwrap(),
        |value| *epochal::block_on(value.read()).unwrap(),
    ];
    for (wait, is_in_a_task) in waits.into_iter().flat_map(|wait| [(wait, false), (wait, true)]) {
        let (pool, mut value, (send, call_file)) = (pool(2), Async::new(0), mpsc::channel());
        let (first, route) = (value.write(), pool.route());
        pool.submit(value.write(), |value| *value += 1);
        let mut waiter = move || {
            let _current = epochal::ScopedScheduler::new(&route);
            send.send(own_call_file()).unwrap();
            wait(&mut value)
        };
        let thread = thread::spawn(move || {
            if is_in_a_task { join(&route, route.submit((), move |()| waiter())) } else { waiter() }
        });
        let has_no_timeout = sleeps_with_no_timeout(&call_file.recv().unwrap());
        first.skip();
        assert_eq!((thread.join().unwrap(), has_no_timeout), (1, true));
    }
}

}
