//! Stands in for `fork` where there are no thread-locals: the halves are the two items of a batch.
#![forbid(unsafe_code)]

use crate::raw::{Link, batch};
use crate::sys::lock::Lock;

pub(crate) fn join<A: Send, B: Send>(
    link: Link<'_>,
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    fn run<R>(half: &Lock<(Option<impl FnOnce() -> R>, Option<R>)>) {
        if let result @ Some(_) = half.with(|half| half.0.take()).map(|body| body()) {
            half.with(|half| half.1 = result);
        }
    }
    let (a, b) = (Lock::new((Some(a), None)), Lock::new((Some(b), None)));
    let run = |index| if index == 0 { run(&a) } else { run(&b) };
    link.with_backend(|backend| batch::run_on(backend, link.route(), 2, run));
    let results = a.with(|a| a.1.take()).zip(b.with(|b| b.1.take()));
    results.expect("a scheduler must run each item of a batch")
}
