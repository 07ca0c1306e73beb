//! Admission: a heap task's first hand-over to a scheduler.

use super::{RawTask, Runnable, TaskRef, enrolment};
use crate::Error;
use crate::scheduler::{Link, context};

impl TaskRef {
    /// Hands the task to a scheduler, and calls `registered` before that can hold us back.
    ///
    /// # Errors
    /// If the scheduler cannot run it. The task is then as it was.
    ///
    /// # Safety
    /// The task has not been admitted or cancelled, is on the heap, and this is its only reference.
    /// `link_inputs` is its vtable's, which a caller that knows the type can name to have it inlined.
    #[inline(always)]
    pub(super) unsafe fn admit(
        &self,
        link: Link<'_>,
        link_inputs: unsafe fn(RawTask) -> Option<Runnable>,
        registered: impl FnOnce(&TaskRef),
    ) -> Result<(), Error> {
        let task = self;
        // Inlined, `link_inputs` is a known function.
        link.with_backend(
            #[inline(always)]
            |backend| {
                let domain = task.header().domain.get();
                if backend.is_some_and(|backend| !backend.accepts(domain)) {
                    return Err(task.wrong_domain(domain));
                }
                // A scheduler that is gone has not counted the task, so must not hear of its end.
                task.header().route.store(backend.map(|_| link.route()));
                let runnable = context::with_token(
                    // SAFETY: passed on from the caller.
                    #[inline(always)]
                    |inherited| unsafe {
                        task.header().priority.replace(link.priority);
                        match link.token.or(inherited) {
                            None if !link.route().is_observed() => link_inputs(task.0),
                            token => enrolment::enrol(
                                task,
                                (link.route(), link.name),
                                token,
                                link_inputs,
                            ),
                        }
                    },
                );
                if let Some(mut runnable) = runnable {
                    runnable.address();
                    runnable.queue_on(backend);
                }
                registered(task);
                match backend {
                    Some(backend) => backend.admitted(task),
                    None => task.cancel_for_shutdown(),
                }
                Ok(())
            },
        )
    }

    /// [`admit`](Self::admit), for a task whose type is no longer known.
    #[inline(never)]
    pub(super) unsafe fn admit_erased(
        &self,
        link: Link<'_>,
        registered: &dyn Fn(&TaskRef),
    ) -> Result<(), Error> {
        // SAFETY: passed on from the caller.
        unsafe { self.admit(link, self.0.heap_vtable().link_inputs, registered) }
    }
}
