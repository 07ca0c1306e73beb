//! Running the calling test again, in a process of its own.

use crate::support::within_deadline;
use std::process::{self, Command};
use std::{env, thread};

/// Starts the child through `launcher`, a command and its arguments, if there is one. Returns
/// whether the child succeeded, and what it wrote to standard error.
pub fn in_child(launcher: &[&str], test: fn()) -> (bool, String) {
    if env::var_os("EPOCHAL_TEST_CHILD").is_some() {
        within_deadline(test);
        process::exit(0);
    }
    let mut words = launcher.iter().map(Into::into).chain([env::current_exe().unwrap()]);
    let mut child = Command::new(words.next().unwrap());
    child.args(words).args([thread::current().name().unwrap(), "--exact", "--nocapture"]);
    let output = child.env("EPOCHAL_TEST_CHILD", "1").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("running 1 test"));
    (output.status.success(), String::from_utf8_lossy(&output.stderr).into())
}

#[track_caller]
pub fn passes(test: fn()) -> String {
    let (passed, printed) = in_child(&[], test);
    assert!(passed, "{printed}");
    printed
}
