//! Running work beside its memory, on Linux machines with several NUMA nodes. It needs the `numa`
//! feature, and the hwloc and libnuma libraries. Start at [`NumaScheduler`].

mod binder;
mod buffer;
mod builder;
mod indexes;
mod layout;
mod notation;
mod pages;
mod status;
mod synthetic;
mod topology;
mod xml;

pub use buffer::{NodeBuffer, Placement};
pub use builder::NumaBuilder;
pub use pages::page_nodes;
pub use status::{ArenaStatus, Status};
pub use topology::{Node, Topology};

use crate::backend::{Batch, Link};
use crate::pool::{Owner, control_methods};
use crate::{Async, Error, JoinHandle, Route, Scheduler};
use binder::{Binder, Binding};
use std::fmt;
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

/// A [pool](crate::PoolScheduler) with an arena for each NUMA node, whose workers are pinned to
/// that node's CPUs and take their memory from it.
///
/// A task goes to the node that it [prefers](Self::node), or else to the [home](Async::set_home)
/// of the first value that it writes and that has one. Otherwise the nodes take turns. `run_all`,
/// pause, waits and shutdown span all nodes.
///
/// ```
/// use epochal::numa::{NumaScheduler, Placement};
/// use epochal::prelude::*;
///
/// let numa = NumaScheduler::new()?;
/// for node in numa.nodes() {
///     let mut part = numa.buffer(Placement::Node(node), 1 << 16, |_| 1.0)?.into_value();
///     numa.submit(part.write(), |part| part.fill(2.0)); // It runs on `node`.
///     assert_eq!(part.get_wait()?[0], 2.0);
///     assert_eq!(numa.scheduled_count_for(node), 1);
/// }
/// # Ok::<(), epochal::Error>(())
/// ```
pub struct NumaScheduler {
    owner: Owner,
    binder: Arc<Binder>,
    /// These two have an entry for each arena.
    bindings: Arc<[Binding]>,
    participants: Vec<usize>,
}

impl NumaScheduler {
    /// A scheduler for this machine, with a participant for each CPU that the process may use.
    ///
    /// # Errors
    /// As for [`NumaBuilder::build`].
    #[track_caller]
    pub fn new() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// Starts from the default options.
    pub fn builder() -> NumaBuilder {
        NumaBuilder::new()
    }

    /// The numbers of the nodes that have workers, in order.
    pub fn nodes(&self) -> Vec<usize> {
        self.bindings.iter().map(|binding| binding.node.number).collect()
    }

    /// The route for work that prefers `node`. Submit to it, run a batch or a scope on it,
    /// [bind](crate::Task::bind) a task to it or [`migrate`](crate::migrate) there. Such a task
    /// resumes there too, and so do those that it starts with the free functions.
    ///
    /// If the node has no workers, or is the only one that has, this is the scheduler's own route.
    pub fn node(&self, node: usize) -> Route {
        self.owner.group.route_preferring(node).unwrap_or_else(|| self.route())
    }

    /// The node whose arena is running the calling task or batch item, if it is this scheduler's.
    pub fn current_node(&self) -> Option<usize> {
        Some(self.bindings[self.owner.current_arena()?].node.number)
    }

    /// How many activations have been dispatched to `node`: one for each time that a task was
    /// ready to start or to resume. One that another node then steals still counts here.
    pub fn scheduled_count_for(&self, node: usize) -> u64 {
        let arena = self.bindings.iter().position(|binding| binding.node.number == node);
        arena.map_or(0, |arena| self.owner.dispatches(arena))
    }

    /// The indices that each node gets in a [partitioned batch](Self::execute_partitioned) of
    /// `count` items: consecutive ranges, in proportion to the nodes' participants.
    pub fn batch_ranges(&self, count: usize) -> Vec<(usize, Range<usize>)> {
        let index =
            |slots: usize| (count as u128 * slots as u128 / self.participants() as u128) as usize;
        let ranges = self.participants.iter().scan(0, |before, here| {
            *before += here;
            Some(index(*before - here)..index(*before))
        });
        self.nodes().into_iter().zip(ranges).collect()
    }

    /// Like [`execute_batch`](Scheduler::execute_batch), but on all nodes at once. For one `count`,
    /// each node gets the same [range](Self::batch_ranges) every time, and so finds in its own memory
    /// what it wrote first. Items are never stolen by another node. But if a node's workers are all
    /// busy, and finish nothing within the [patience](NumaBuilder::patience), the caller runs that
    /// node's range on its own thread.
    ///
    /// # Panics
    /// If an item panics, once the running ones have ended. Those not yet started may be skipped.
    pub fn execute_partitioned(&self, count: usize, f: impl Fn(usize) + Sync) {
        let parts = self.batch_ranges(count).into_iter().map(|(_, indices)| indices).enumerate();
        let parts = Vec::from_iter(parts.filter(|(_, indices)| !indices.is_empty()));
        Batch::execute(self.route(), count, f, |batch| {
            self.owner.group.run_batch_parts(batch, &parts)
        });
    }

    /// Allocates `len` items, and sets each to `item(index)` on the calling thread.
    ///
    /// # Errors
    /// [`Placement`](crate::ErrorKind::Placement) if there is no such node, the buffer is larger
    /// than the nodes' whole memory, there are no nodes to interleave over, `T` is aligned to more than
    /// a page, or the scheduler is [strict](NumaBuilder::strict) and the kernel refuses.
    #[track_caller]
    pub fn buffer<T>(
        &self,
        placement: Placement,
        len: usize,
        item: impl FnMut(usize) -> T,
    ) -> Result<NodeBuffer<T>, Error> {
        NodeBuffer::new(&self.binder, placement, len, item)
    }

    /// Submits a task that [moves](NodeBuffer::move_to) the value's buffer, in its order of access,
    /// and sends later writers to the new node. If the move fails, so does that task, but the value
    /// keeps its content and its new home. Cancelling the task fails the value, as for any writer.
    ///
    /// # Errors
    /// [`Placement`](crate::ErrorKind::Placement) at once, if there is no such node.
    #[track_caller]
    pub fn move_value<T: Send + Sync + 'static>(
        &self,
        value: &mut Async<NodeBuffer<T>>,
        placement: Placement,
    ) -> Result<JoinHandle<()>, Error> {
        buffer::or_error(self.binder.memory_nodes(&placement, 0))?;
        value.set_home(placement.home());
        let route = placement.home().map_or(self.route(), |node| self.node(node));
        // Not declared, since a declared write fails with its task.
        let (write, location) = (value.write().optional(), Location::caller());
        Ok(route.submit_async((), async move |()| {
            let mut buffer = write.await?;
            let moved = buffer.as_mut().map_or(Ok(()), |buffer| buffer.move_to(placement));
            buffer.commit();
            Ok(moved
                .map_err(|error| Error::new(error.kind(), location, error.cause().to_string()))?)
        }))
    }

    /// The topology, and what is and is not bound.
    pub fn status(&self) -> Status {
        let arena = |(binding, &participants): (&Binding, _)| ArenaStatus {
            node: binding.node.number,
            participants,
            memory_node: binding.memory_node,
            is_pinned: binding.is_pinned.load(SeqCst),
            is_memory_bound: binding.is_memory_bound.load(SeqCst),
        };
        Status {
            topology: self.binder.topology.clone(),
            arenas: self.bindings.iter().zip(&self.participants).map(arena).collect(),
            unbound: self.binder.refusal.get().cloned(),
        }
    }

    control_methods!();
}

impl Scheduler for NumaScheduler {
    #[inline]
    fn link(&self) -> Link<'_> {
        self.owner.port.link()
    }
}

impl fmt::Debug for NumaScheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("NumaScheduler");
        fields.field("nodes", &self.nodes()).field("participants", &self.participants);
        fields.finish_non_exhaustive()
    }
}

static_assertions::assert_impl_all!(NumaScheduler: Send, Sync);
