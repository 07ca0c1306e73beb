//! Admission: a heap task's first hand-over to a scheduler.

use super::JoinHandle;
use crate::raw::{
    Attributes, Header, Home, Link, RawTask, Reason, Runnable, TaskRef, context, observe,
};
use crate::sys::{Error, Route, Site};
use crate::trace::{Interest, TaskTrace};

type LinkInputs = unsafe fn(RawTask) -> Option<Runnable>;

/// The only reference to a heap task that has not been admitted. Dropped, the task counts as forgotten.
pub(crate) struct Unadmitted<T> {
    handle: JoinHandle<T>,
    home: Home,
}

impl<T> Unadmitted<T> {
    /// # Safety
    /// The handle is the only reference to a new task.
    #[inline(always)]
    pub(super) unsafe fn new(handle: JoinHandle<T>, home: Home) -> Self {
        Self { handle, home }
    }

    pub(crate) fn header(&self) -> &Header {
        self.handle.task.header()
    }

    pub(crate) fn set_location(&mut self, location: Site) {
        // SAFETY: nothing else refers to the task.
        unsafe { (*self.handle.task.raw().0.as_ptr()).location = location };
    }

    /// Gives up the right to admit it.
    pub(crate) fn into_handle(self) -> JoinHandle<T> {
        self.handle
    }

    /// Hands the task to a scheduler.
    ///
    /// # Errors
    /// If the scheduler cannot run it. The task is then cancelled.
    pub(crate) fn admit(self, link: Link<'_>) -> Result<JoinHandle<T>, Error> {
        // SAFETY: it names no function.
        unsafe { self.admit_as(link, None, |_| ()) }
    }

    /// Like `admit`, and calls `registered` before the scheduler can hold us back.
    ///
    /// # Safety
    /// `link_inputs` is its vtable's, which a caller that knows the type can name to have it inlined.
    #[inline(always)]
    pub(super) unsafe fn admit_as(
        self,
        link: Link<'_>,
        link_inputs: Option<LinkInputs>,
        registered: impl Fn(&TaskRef),
    ) -> Result<JoinHandle<T>, Error> {
        let Self { handle, home } = self;
        // SAFETY: the task is as `new` requires.
        let outcome = unsafe {
            match (home.node(), link_inputs) {
                // A copy for each type of task is faster, but slow to compile.
                (None, Some(known)) if !cfg!(debug_assertions) => {
                    admit(&handle.task, link, known, registered)
                }
                (home, _) => admit_erased(&handle.task, link, home, &registered),
            }
        };
        match outcome {
            Ok(()) => Ok(handle),
            Err(refusal) => Err((handle.cancel(), refusal).1),
        }
    }
}

/// # Safety
/// As for `admit`.
#[inline(never)]
unsafe fn admit_erased(
    task: &TaskRef,
    link: Link<'_>,
    home: Option<usize>,
    registered: &dyn Fn(&TaskRef),
) -> Result<(), Error> {
    let home = home.and_then(|node| link.with_backend(|backend| backend?.route_to_node(node)));
    let link = home.map_or(link, |route| link.towards(route));
    // SAFETY: passed on from the caller.
    unsafe { admit(task, link, task.raw().heap_vtable().link_inputs, registered) }
}

/// # Safety
/// The task has not been admitted or cancelled, is on the heap, and this is its only reference.
/// `link_inputs` is its vtable's.
#[inline(always)]
unsafe fn admit(
    task: &TaskRef,
    link: Link<'_>,
    link_inputs: LinkInputs,
    registered: impl FnOnce(&TaskRef),
) -> Result<(), Error> {
    link.with_backend(
        #[inline(always)]
        |backend| {
            let (header, attributes) = (task.header(), link.attributes);
            let domain = header.attributes.domain();
            if backend.is_some_and(|backend| !backend.accepts(domain)) {
                return Err(task.wrong_domain(domain));
            }
            // A scheduler that is gone has not counted the task, so must not hear of its end.
            header.route.store(backend.map(|_| link.route()));
            header.attributes.keep(&attributes);
            // SAFETY: passed on from the caller.
            let runnable = context::with_token(
                #[inline(always)]
                |inherited| unsafe {
                    match attributes.token.or(inherited) {
                        None if !observe::is_observed(link.route()) => link_inputs(task.raw()),
                        token => {
                            link_extended(task, link.route(), Attributes { token, ..attributes })
                        }
                    }
                },
            );
            if let Some(runnable) = runnable {
                runnable.queue_on(link.route(), backend);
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

/// Links the inputs of a task that has an extension. Its token's lock is held meanwhile, since the task must be
/// unshared until it is linked, and can end straight afterwards.
///
/// # Safety
/// As for `admit`.
#[inline(never)]
unsafe fn link_extended(
    task: &TaskRef,
    route: Route,
    attributes: Attributes<'_>,
) -> Option<Runnable> {
    let interest =
        (observe::is_observed(route) && !attributes.is_hidden).then(|| route.last_interest());
    // SAFETY: passed on from the caller. A task clears its extension before it releases its inputs.
    let trace =
        interest.and_then(|interest| unsafe { begin_trace(task, attributes.name, interest) });
    // SAFETY: the task is still unshared.
    let link = |token| unsafe {
        task.header().extension.set(token, trace);
        (task.raw().heap_vtable().link_inputs)(task.raw())
    };
    let Some(token) = attributes.token else { return link(None) };
    let mut runnable = None;
    token.list_task(|key| {
        runnable = link(Some((token.clone(), key)));
        task.clone()
    });
    if token.is_stopped() {
        task.cancel(Reason::Requested);
    }
    runnable
}

/// # Safety
/// As for `admit`. The task holds its inputs until the result is dropped.
#[cfg(feature = "std")]
unsafe fn begin_trace(task: &TaskRef, name: Option<&str>, interest: Interest) -> Option<TaskTrace> {
    use crate::access::AccessKind::{Commute, Parts, Reduce};
    use crate::trace::{Access, Admission};
    // SAFETY: passed on from the caller, so the inputs are not linked yet. The probe reads only what never changes,
    // and atomics.
    unsafe {
        let (raw, table) = (task.raw(), task.raw().heap_vtable());
        let admission = Admission {
            name,
            location: task.location(),
            interest,
            parent: context::observed_task().flatten(),
            round: None,
            address: raw.address(),
            scope: raw.heap_header().scope.as_ref().map(|scope| scope.address()),
            probe: None,
            may_own_resources: table.body_needs_drop,
            accesses: &|f| {
                (table.each_dependency)(raw, &mut |it, kind| {
                    f(Access {
                        is_shared: matches!(kind, Commute | Reduce | Parts),
                        ..it.borrow(kind).describe()
                    });
                });
            },
        };
        TaskTrace::begin(admission, move |report| {
            (table.each_dependency)(raw, &mut |it, kind| report(it.claim(kind).progress()));
            let task = core::mem::ManuallyDrop::new(TaskRef::new(raw));
            Some((task.state(), task.header().route.load()?))
        })
    }
}

#[cfg(not(feature = "std"))]
unsafe fn begin_trace(_: &TaskRef, _: Option<&str>, _: Interest) -> Option<TaskTrace> {
    None
}
