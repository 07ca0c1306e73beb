//! The scheduler vtable: what a backend supplies.
#![forbid(unsafe_code)]

use super::wait::{Blocking, Wait};
use super::{Batch, InFlight, Runnable, TaskRef};
use crate::sys::error::FailureHook;
use crate::sys::{Domain, Error, Route};

/// What [`Backend::help`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Help {
    /// It ran something.
    Ran,
    /// It has nothing to run.
    Idle,
    /// It has nothing to run, and wants another call if the whole process stalls for this long.
    Watch(core::time::Duration),
}

/// The part of a scheduler that decides when and where tasks run.
///
/// Only [`queue`](Self::queue) is required. No mistake in an implementation can cause undefined behaviour.
pub trait Backend: Send + Sync + 'static {
    /// Queues one activation. Any thread may call this, so it must not block, and it must not run
    /// the task. A backend that has shut down drops it.
    fn queue(&self, task: Runnable);

    /// Where the task that this thread is admitting should go before anyone looks at its inputs. Running a long series of
    /// tasks in their order from there costs less than making each wait. By default there is no such place.
    ///
    /// A backend that gives one must [keep its own count](Self::keeps_own_count). That covers the tasks in it, and each thread
    /// that is taking one. It is not asked for tasks that are observed, are the runtime's own helpers, have more than 16 inputs,
    /// or are not for the host.
    #[cfg(feature = "std")]
    fn backlog(&self, priority: super::Priority) -> Option<&super::Backlog> {
        let _ = priority;
        None
    }

    /// Called in place of [`queue`](Self::queue) once a task is in that [`backlog`](Self::backlog), and maybe already out
    /// again. The backend wakes a worker, or after its shutdown pops and drops the tasks. A task that finds the backlog full
    /// goes to `queue` instead.
    #[cfg(feature = "std")]
    fn backlogged(&self, priority: super::Priority) {
        let _ = priority;
    }

    /// Called before a task in a [`backlog`](Self::backlog) is rerouted, which must not wait for its turn there.
    /// The backend [pops](super::Backlog::pop) the tasks that are there now, and queues the ready ones.
    #[cfg(feature = "std")]
    fn flush_backlogs(&self) {}

    /// Returns once nothing is queued or running.
    fn run_all(&self, in_flight: InFlight) {
        in_flight.wait();
    }

    /// Whether [`run_all`](Self::run_all) does without [`InFlight`], which saves two updates of a
    /// shared count for each activation. It is asked once.
    fn keeps_own_count(&self) -> bool {
        false
    }

    /// Whether it can run tasks of this domain and device.
    fn accepts(&self, domain: Domain) -> bool {
        domain == Domain::Host
    }

    /// The route for a declared task that writes a value whose [home](crate::Async::set_home) is
    /// this NUMA node. By default the task stays on the route that admits it.
    fn route_to_node(&self, node: usize) -> Option<Route> {
        let _ = node;
        None
    }

    /// A route whose tasks run only in that slot, for [`Scheduler::slot`](crate::Scheduler::slot). By
    /// default there are no slots.
    fn route_to_slot(&self, index: usize) -> Option<Route> {
        let _ = index;
        None
    }

    /// How many of its tasks can run at once, which is how widely a repeated graph or a join spreads. By default it is the
    /// number of CPUs. Zero means that it has no threads of its own: a graph then runs one task in each
    /// activation, and reads no clock.
    #[cfg(feature = "std")]
    fn parallelism(&self) -> usize {
        static CPUS: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| {
            std::thread::available_parallelism().map_or(0, usize::from)
        });
        *CPUS
    }

    /// What a trace calls each slot, by its index.
    #[cfg(feature = "std")]
    fn slot_names(&self) -> alloc::vec::Vec<alloc::string::String> {
        alloc::vec::Vec::new()
    }

    /// Called on the submitter's thread after a heap task was admitted or moved here; it may
    /// already have run. A backend can note the task, or hold the submitter back.
    fn admitted(&self, task: &TaskRef) {
        let _ = task;
    }

    /// Called when a task that was admitted or moved here has been given another route.
    fn departed(&self) {}

    /// Called when a task that was admitted or moved here has ended, and no activation on this route
    /// has said so: it was cancelled while it waited, its [`Runnable`] was dropped, or it was rerouted
    /// here during its last activation.
    fn cancelled(&self) {}

    /// Called with 1 when a task in its queues is cancelled, and with -1 as that task ends, maybe in the other order. Such a
    /// task is no reason to hold a submitter back.
    #[cfg(feature = "std")]
    fn withdrawn(&self, change: isize) {
        let _ = change;
    }

    /// Whether it would let a submitter go on, for [`Scheduler::await_room`](crate::Scheduler::await_room). If not, it wakes
    /// `waker` when it would.
    fn has_room(&self, waker: &core::task::Waker) -> bool {
        let _ = waker;
        true
    }

    /// Where the [sized](crate::Async::sized) values that its tasks make are counted. By default sizes are ignored.
    #[cfg(feature = "std")]
    fn budget(&self) -> Option<&super::Budget> {
        None
    }

    /// Runs each index of the batch once. By default the caller runs them all.
    fn run_batch(&self, batch: &Batch<'_>) {
        batch.run(0..batch.count());
    }

    /// Called when a thread is about to block inside one of this backend's tasks or batch items, or
    /// in its `block_on`. A backend can lend the thread's slot around [`Blocking::block`].
    ///
    /// # Errors
    /// To refuse the wait.
    fn wait(&self, wait: Blocking<'_>) -> Result<(), Error> {
        wait.block()
    }

    /// Runs one task on a waiting thread, for backends that have no threads of their own. If it has
    /// none, the backend wakes [`Wait::nudge`] when one arrives.
    ///
    /// # Errors
    /// To fail the wait.
    fn help(&self, wait: &Wait<'_>) -> Result<Help, Error> {
        let _ = wait;
        Ok(Help::Idle)
    }

    /// Called when a waiting thread that helps this backend has found nothing to run anywhere, and
    /// is about to sleep. A backend with a clock of its own can move that on, and return true.
    #[cfg(feature = "std")]
    fn skip_idle_time(&self) -> bool {
        false
    }

    /// `None` while the backend may be running something that is not blocked, and otherwise a
    /// number that changes with every activation. While any backend says `None`, as the default
    /// does, no wait in the process is reported as a deadlock.
    fn idle_mark(&self) -> Option<u64> {
        None
    }

    /// Where failures that reach nobody go. By default they are printed.
    fn failure_hook(&self) -> Option<FailureHook> {
        None
    }
}
