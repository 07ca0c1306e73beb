//! A hung process answers `SIGUSR1`, but only if it was asked to.

use crate::assert_says;
use epochal::diagnostics::report_on_signal;
use epochal::prelude::*;
use epochal_contract::child::passes;
use epochal_contract::support::{Count, within_deadline};
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::{env, fs, thread};

/// One worker computes for ever, and the other's task is in a cycle.
fn hang() -> ! {
    let (pool, started) = (PoolScheduler::new(2).unwrap(), Count::default());
    let (mut a, mut b, mut c) = (Async::new(0).named("a"), Async::new(0).named("b"), Async::new(0));
    let (write_a, write_b, starts) = (a.write(), b.write(), started.clone());
    pool.named("left").submit((b.read(), write_a), |_| ());
    pool.named("right").submit((a.read(), write_b), |_| ());
    pool.named("endless").submit(c.write(), move |_| {
        starts.bump();
        loop {
            thread::yield_now();
        }
    });
    started.await_reaching(1);
    eprintln!("hanging");
    unreachable!("{:?}", a.get_wait())
}

struct Hung(Child, Box<dyn Iterator<Item = String>>);

impl Hung {
    fn start(test: &str, folder: &std::ffi::OsStr) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([test, "--exact", "--nocapture"]).env("EPOCHAL_TEST_CHILD", "1");
        command.env("EPOCHAL_SNAPSHOTS", folder).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let mut hung = Self(child, Box::new(lines));
        assert_eq!(hung.1.next().as_deref(), Some("hanging"));
        hung
    }

    fn signal(&self) {
        // SAFETY: it takes no pointer, and the process is our own child.
        assert_eq!(unsafe { libc::kill(self.0.id() as i32, libc::SIGUSR1) }, 0);
    }
}

impl Drop for Hung {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn a_hung_child_answers_each_signal_and_one_that_was_not_asked_has_no_handler() {
    if env::var_os("EPOCHAL_TEST_CHILD").is_some() {
        return within_deadline(|| hang());
    }
    let test = thread::current().name().unwrap().to_owned();
    within_deadline(move || {
        let folder = tempfile::tempdir().unwrap();
        let mut child = Hung::start(&test, folder.path().join("new folder").as_os_str());
        for number in 1..=2 {
            child.signal();
            let line = child.1.next().unwrap();
            let path = std::path::Path::new(line.strip_prefix("epochal: wrote ").unwrap());
            assert!(line.ends_with(&format!("epochal-{}-{number}.txt", child.0.id())), "{line}");
            assert_says(
                &fs::read_to_string(path).unwrap(),
                &[
                    "3 live tasks",
                    "a cycle",
                    "task \"left\"",
                    file!(),
                    "to read \"b\"",
                    "task \"endless\"",
                    "is running",
                ],
            );
            assert_says(
                &fs::read_to_string(path.with_extension("dot")).unwrap(),
                &["digraph", "left", "->"],
            );
        }

        let mut unasked = Hung::start(&test, "".as_ref());
        unasked.signal();
        assert_eq!(unasked.0.wait().unwrap().signal(), Some(libc::SIGUSR1));
    });
}

#[test]
fn a_service_answers_until_it_is_dropped_and_a_bad_folder_is_an_error() {
    passes(|| {
        let folder = tempfile::tempdir().unwrap();
        let report = folder.path().join(format!("epochal-{}-1.txt", std::process::id()));
        // SAFETY: it takes no pointer.
        let raise = || assert_eq!(unsafe { libc::raise(libc::SIGUSR1) }, 0);
        let service = report_on_signal(&folder).unwrap();
        raise();
        epochal_contract::support::until(|| report.exists());
        assert_says(&fs::read_to_string(&report).unwrap(), &["no live task is registered"]);
        assert!(report_on_signal(report.join("below a file")).is_err());
        drop(service);
        raise();
    });
}
