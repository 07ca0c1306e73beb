//! Admission: a heap task's first hand-over to a scheduler.

use super::{JoinHandle, inputs};
use crate::raw::{
    Backend, Header, Home, Link, Membership, RawTask, Reason, Runnable, ScopeState, TaskRef,
    context, observe,
};
use crate::sys::{Domain, Error, Route, Site, sync::full_fence};
use crate::trace::{Interest, TaskTrace};
use alloc::sync::Arc;

/// The steps of an admission that depend on the task's type. Each is given such a task, as in `inputs`.
#[derive(Clone, Copy)]
pub(super) struct InputSteps {
    pub(super) link_all: unsafe fn(RawTask, u32) -> inputs::Linked,
    #[cfg(feature = "std")]
    pub(super) entry: unsafe fn(RawTask) -> Option<crate::raw::Entry>,
}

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
        unsafe { self.admit_as(link, None, None) }
    }

    /// # Safety
    /// `steps` are its vtable's, which a caller that knows the type can name to have it inlined.
    #[inline(always)]
    pub(super) unsafe fn admit_as(
        self,
        link: Link<'_>,
        scope: Option<&Arc<ScopeState>>,
        steps: Option<InputSteps>,
    ) -> Result<JoinHandle<T>, Error> {
        let Self { handle, home } = self;
        // SAFETY: the task is as `new` requires.
        let outcome = unsafe {
            match (home.node(), steps) {
                // A copy for each type of task is faster, but slow to compile.
                (None, Some(steps)) if !cfg!(debug_assertions) => {
                    admit(&handle.task, &link, scope, None, steps)
                }
                (home, _) => admit_erased(&handle.task, link, scope, home),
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
    scope: Option<&Arc<ScopeState>>,
    home: Option<usize>,
) -> Result<(), Error> {
    // SAFETY: passed on from the caller.
    unsafe { admit(task, &link, scope, home, task.raw().heap_vtable().input_steps) }
}

/// # Safety
/// The task has not been admitted or cancelled, is on the heap, and this is its only reference.
/// `steps` are its vtable's.
#[inline(always)]
unsafe fn admit(
    task: &TaskRef,
    link: &Link<'_>,
    scope: Option<&Arc<ScopeState>>,
    home: Option<usize>,
    steps: InputSteps,
) -> Result<(), Error> {
    let header = task.header();
    context::with_token(
        #[inline(always)]
        |inherited| {
            // First of all, so that its scope waits for it even if the backend refuses it or panics.
            let token = link.attributes.token.or(inherited);
            let membership =
                (token.is_some() || scope.is_some()).then(|| Membership::new(token, scope));
            // SAFETY: the task is unshared.
            membership.inspect(|&it| unsafe { header.extension.set_membership(it) });
            scope.inspect(|_| header.attributes.set_scoped());

            let home = home.and_then(|home| link.with_backend(|it| go_home(header, it?, home)));
            // By reference, since a copy of its small fields would stall the processor.
            let at_home = home.map(|route| link.towards(route));
            let link = at_home.as_ref().unwrap_or(link);
            link.with_backend(
                #[inline(always)]
                |backend| {
                    let domain = header.attributes.domain();
                    if backend.is_some_and(|backend| !backend.accepts(domain)) {
                        return Err(task.wrong_domain(domain));
                    }
                    // A scheduler that is gone has not counted the task, so must not hear of its end.
                    header.route.store(backend.map(|_| link.route()));
                    header.attributes.keep(&link.attributes);
                    #[cfg(feature = "std")]
                    if crate::raw::Budget::any_has_limit() {
                        // SAFETY: passed on from the caller.
                        unsafe { expect_values(task.raw(), backend) };
                    }
                    // SAFETY: passed on from the caller.
                    let runnable = unsafe { hand_over(task, link, backend, membership, steps) };
                    if token.is_some_and(|it| it.is_stopped())
                        || scope.is_some_and(|it| it.roster.is_stopped())
                    {
                        task.cancel(Reason::Requested);
                    }
                    if let Some(runnable) = runnable {
                        runnable.queue_on(link.route(), backend);
                    }
                    match backend {
                        Some(backend) => backend.admitted(task),
                        None => task.cancel_for_shutdown(),
                    }
                    Ok(())
                },
            )
        },
    )
}

/// Returns the route to the task's home, unless that is the one that admits it.
#[inline]
fn go_home(task: &Header, backend: &dyn Backend, home: usize) -> Option<Route> {
    if home != Home::DEVICE {
        return backend.route_to_node(home);
    } else if task.attributes.domain() == Domain::Host && backend.accepts(Domain::Cuda(None)) {
        task.attributes.set_domain(Domain::Cuda(None));
    }
    None
}

/// Gives the sized values that the task writes their places in its backend's budget.
///
/// # Safety
/// As for `admit`.
#[cfg(feature = "std")]
#[inline(never)]
unsafe fn expect_values(task: RawTask, backend: Option<&dyn Backend>) {
    use crate::access::AccessKind::{Overwrite, Write};
    if let Some(budget) = backend.and_then(Backend::budget).filter(|it| it.has_limit()) {
        // SAFETY: the task is unshared, and holds its inputs.
        unsafe {
            (task.heap_vtable().each_dependency)(task, &mut |it, kind| {
                if matches!(kind, Write | Overwrite) {
                    it.epoch.footprint().inspect(|footprint| footprint.expect_in(budget));
                }
            });
        }
    }
}

/// Puts the task in its backend's backlog, or else makes it wait for its inputs and returns it if they are ready. A fence
/// follows its publication in the rosters.
///
/// # Safety
/// As for `admit`.
#[inline(always)]
unsafe fn hand_over(
    task: &TaskRef,
    link: &Link<'_>,
    backend: Option<&dyn Backend>,
    membership: Option<Membership>,
    steps: InputSteps,
) -> Option<Runnable> {
    let (raw, is_observed) = (task.raw(), observe::is_observed(link.route()));
    // SAFETY: passed on from the caller. A new task is `WATCHING`, and its slot keeps the reference that `admit` adds.
    unsafe {
        #[cfg(feature = "std")]
        if !is_observed
            && !link.attributes.is_hidden
            && task.header().attributes.domain() == Domain::Host
            && let Some((backend, entry)) = backend.zip((steps.entry)(raw))
            && let Some(backlog) = backend.backlog(link.attributes.priority)
        {
            task.header().state.admit(membership.is_some());
            task.header().state.enter_backlog();
            membership.inspect(|it| it.publish(raw));
            if !backlog.push(&[entry]) {
                full_fence();
                return entry.check();
            }
            crate::sys::sync::fence_after_update();
            crate::raw::contain(|| backend.backlogged(link.attributes.priority));
            return None;
        }
        let _ = backend;
        if is_observed || membership.is_some() {
            return link_extended(task, link, membership);
        }
        task.header().state.admit(false);
        inputs::count_ready(raw, (steps.link_all)(raw, 0))
    }
}

/// A visitor may cancel the task once it is published. So that comes after its inputs are linked, and before it can start.
///
/// # Safety
/// As for `admit`.
#[inline(never)]
unsafe fn link_extended(
    task: &TaskRef,
    link: &Link<'_>,
    membership: Option<Membership>,
) -> Option<Runnable> {
    let (raw, header, route) = (task.raw(), task.header(), link.route());
    // SAFETY: passed on from the caller. A task ends its trace before it releases its inputs.
    unsafe {
        if observe::is_observed(route)
            && !link.attributes.is_hidden
            && let Some(trace) = begin_trace(task, link.attributes.name, route.last_interest())
        {
            header.extension.set_trace(trace);
        }
        header.state.admit(membership.is_some());
        let linked = (raw.heap_vtable().input_steps.link_all)(raw, membership.is_some().into());
        let ready_at_once = (!linked.waits).then(|| inputs::count_ready(raw, linked));
        if let Some(membership) = membership {
            membership.publish(raw);
            full_fence();
        }
        ready_at_once.unwrap_or_else(|| inputs::count_ready(raw, linked))
    }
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
        // This settles their debts, which the probe must not do from another thread.
        (table.each_dependency)(raw, &mut |it, kind| _ = it.claim(kind).has_turn());
        let admission = Admission {
            name,
            location: task.location(),
            interest,
            parent: context::observed_task().flatten(),
            round: None,
            address: raw.address(),
            scope: task.header().extension.scope().map(ScopeState::address),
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
