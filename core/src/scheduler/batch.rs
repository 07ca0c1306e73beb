//! A batch: one closure over a range of indices, with no task per item.
#![forbid(unsafe_code)]

use super::{Link, Route, context};
use crate::unwind::{self, Panic};
use crate::{StopToken, observe};
use core::fmt;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The items of one `execute_batch`, as [`Backend::run_batch`](super::Backend::run_batch) sees them.
pub struct Batch<'a> {
    route: Route,
    /// What tasks that the items admit are under, on whichever thread they run.
    token: Option<&'a StopToken>,
    caller: observe::Caller,
    count: usize,
    /// Takes a range, so that the loop over it is compiled together with the user's closure.
    items: &'a (dyn Fn(Range<usize>) + Sync),
    /// Only a hint to skip the rest, so Relaxed.
    panicked: AtomicBool,
    #[cfg(feature = "std")]
    first_panic: std::sync::Mutex<Option<Panic>>,
}

impl Batch<'_> {
    /// For a backend's own kinds of batch: makes one whose items have `route` as their current
    /// scheduler, and has `run` run it, unless `count` is zero.
    ///
    /// # Panics
    /// If an item panicked, once `run` has returned.
    pub fn execute(
        route: Route,
        count: usize,
        f: impl Fn(usize) + Sync,
        run: impl FnOnce(&Batch<'_>),
    ) {
        if count == 0 {
            return;
        }
        let token = context::with_token(|token| token.cloned());
        observe::batch(route, |caller| {
            let batch = Batch {
                route,
                token: token.as_ref(),
                caller,
                count,
                items: &|indices| indices.for_each(&f),
                panicked: AtomicBool::new(false),
                #[cfg(feature = "std")]
                first_panic: std::sync::Mutex::new(None),
            };
            run(&batch);
            #[cfg(feature = "std")]
            if let Ok(Some(panic)) = batch.first_panic.into_inner() {
                panic.resume();
            }
        });
    }

    /// How many items there are; never zero.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Runs these items in order, unless one has panicked. It does not unwind: the panic resumes
    /// in the caller of `execute_batch`.
    pub fn run(&self, indices: Range<usize>) {
        if !self.panicked.load(Relaxed) {
            let indices = indices.start..indices.end.min(self.count);
            let run =
                || context::in_item(self.route, self.token, &self.caller, || (self.items)(indices));
            if let Err(panic) = observe::items(self.route, self.caller, || unwind::catch(run)) {
                self.keep(panic);
            }
        }
    }

    #[cold]
    fn keep(&self, panic: Panic) {
        #[cfg(feature = "std")]
        if !self.panicked.swap(true, Relaxed) {
            return *self.first_panic.lock().expect("nothing panics under this lock") = Some(panic);
        }
        panic.discard();
    }
}

pub(super) fn execute(link: Link<'_>, count: usize, f: impl Fn(usize) + Sync) {
    Batch::execute(link.route(), count, f, |batch| {
        link.with_backend(|backend| match backend {
            Some(backend) => backend.run_batch(batch),
            None => batch.run(0..count),
        });
    });
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("count", &self.count).finish_non_exhaustive()
    }
}
