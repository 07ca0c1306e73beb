//! What the cases share: a scheduler, the application's communicator, and a deadline.
#![forbid(unsafe_code)]

use epochal::{Error, ErrorKind, Route};
use epochal_mpi::prelude::*;
use mpi::Rank;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, process, thread};

pub type Case = (&'static str, fn(&Rig));

/// Lists a module's cases.
#[macro_export]
macro_rules! cases {
    ($($name:ident),* $(,)?) => {
        pub const CASES: &[$crate::rig::Case] = &[$((stringify!($name), $name)),*];
    };
}

static RUNNING: Mutex<String> = Mutex::new(String::new());

/// Ends the process, and so the job, if one case hangs or if anything panics unexpectedly.
pub fn start_deadline(job: &str) {
    *RUNNING.lock().unwrap() = job.into();
    let seconds = env::var("EPOCHAL_TEST_SECONDS").map_or(300, |text| text.parse().unwrap());
    thread::spawn(move || {
        loop {
            let before = RUNNING.lock().unwrap().clone();
            thread::sleep(Duration::from_secs(seconds));
            let now = RUNNING.lock().unwrap().clone();
            assert!(now != before, "it is still running after {seconds} s");
        }
    });
    panic::set_hook(Box::new(|panic| {
        if !EXPECTS_PANIC.get() {
            eprintln!("FAILED: {}: {panic}", RUNNING.lock().unwrap());
            process::exit(1);
        }
    }));
}

thread_local! {
    static EXPECTS_PANIC: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Unwinds without calling the panic hook.
pub fn quiet_panic(text: &str) -> ! {
    panic::resume_unwind(Box::new(text.to_owned()))
}

#[track_caller]
pub fn assert_panics<R>(words: &str, f: impl FnOnce() -> R) {
    EXPECTS_PANIC.set(true);
    let payload = panic::catch_unwind(AssertUnwindSafe(f)).err();
    EXPECTS_PANIC.set(false);
    let payload = payload.expect("it should panic");
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap();
    assert!(text.contains(words), "{text:?} lacks {words:?}");
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T, Error>, kind: ErrorKind, words: &str) -> Error {
    let error = result.err().expect("it should fail");
    assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    error
}

pub struct Rig {
    pub world: SimpleCommunicator,
    pub s: Route,
    pub rank: Rank,
    pub size: Rank,
    /// The neighbours in a ring.
    pub next: Rank,
    pub previous: Rank,
    /// What reached the failure hook.
    pub unhandled: Arc<Mutex<Vec<String>>>,
}

impl Rig {
    pub fn cluster(&self) -> Cluster {
        Cluster::new(&self.world, &self.s).unwrap()
    }

    pub fn last(&self) -> Rank {
        self.size - 1
    }

    pub fn sum(&self, part: u64) -> u64 {
        let mut sum = 0;
        self.world.all_reduce_into(&part, &mut sum, mpi::collective::SystemOperation::sum());
        sum
    }

    /// Runs a case on a pool of one, a pool of two and a debug scheduler.
    pub fn run((name, case): Case) {
        let world = SimpleCommunicator::world();
        let (rank, size) = (world.rank(), world.size());
        for participants in [Some(1), Some(2), None] {
            *RUNNING.lock().unwrap() = format!("{name}, rank {rank}, pool of {participants:?}");
            let unhandled = Arc::new(Mutex::new(Vec::new()));
            let log = unhandled.clone();
            let hook = move |error: &Error| log.lock().unwrap().push(error.to_string());
            let (pool, debug);
            let s = if let Some(participants) = participants {
                let builder = PoolScheduler::builder().participants(participants);
                pool = builder.failure_hook(hook).build().unwrap();
                pool.route()
            } else {
                // With so little grace, a wait for a message is a deadlock unless it is announced.
                let builder = DebugScheduler::builder().order(Order::Random { seed: rank as u64 });
                debug = builder.grace(Duration::from_millis(2)).failure_hook(hook).build();
                debug.route()
            };
            let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
            let world = SimpleCommunicator::world();
            case(&Rig { world, s, rank, size, next, previous, unhandled });
            s.run_all();
        }
        world.barrier();
        if rank == 0 {
            println!("  {name} ... ok");
        }
    }
}
