//! A device array with an owner.

use super::budget::Lease;
use super::datum::{Datum, State, Store};
use super::errands::{Inbound, Outbound, Room, receive_items, send_items};
use super::{DistributedAccess, Ranks};
use crate::Cluster;
use bytemuck::Pod;
use epochal::Scheduler;
use epochal::backend::{AccessKind, Accesses};
use epochal::mode::Overwrite;
use epochal_cuda::{ArrayRead, ArrayWrite, CudaArray, DeviceArray};
use mpi::Rank;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// A [`CudaArray`] of a [`Cluster`], for ordinary and [hybrid](epochal_cuda::SubmitHybrid) tasks.
///
/// It moves between ranks as a [sized](Cluster::sized) value does, by way of their hosts. Within a rank it moves to whichever
/// device a task goes to.
pub struct DistributedArray<T>(Arc<Datum>, PhantomData<fn(T) -> T>);

/// The content on the owner, and a copy on a holder.
struct LocalArray<T> {
    array: Option<CudaArray<T>>,
    len: usize,
}

impl<T> LocalArray<T> {
    fn get(&mut self) -> &mut CudaArray<T> {
        self.array.as_mut().expect("the array was brought here")
    }
}

fn local<T: 'static>(state: &mut State) -> &mut CudaArray<T> {
    state.store::<LocalArray<T>>().get()
}

impl Cluster {
    /// An array of `len` zeros that lives on rank `owner`. Every rank makes this call alike.
    ///
    /// # Panics
    /// If there is no such rank.
    #[track_caller]
    pub fn array<T: Pod + Send + Sync>(&self, owner: Rank, len: usize) -> DistributedArray<T> {
        let store = || {
            Box::new(LocalArray::<T> {
                array: (owner == self.rank()).then(|| CudaArray::zeros(len)),
                len,
            }) as _
        };
        DistributedArray(
            Datum::new(self, &[(owner, len.saturating_mul(size_of::<T>()))], store),
            PhantomData,
        )
    }
}

impl<T: Pod + Send + Sync> DistributedArray<T> {
    /// The rank that has the content.
    pub fn owner(&self) -> Rank {
        self.0.owner(0)
    }

    /// A read, to declare to a task, which sees what it would of a [`CudaArray`].
    pub fn read(&self) -> DistributedAccess<CudaArray<T>, ArrayRead<T>> {
        DistributedAccess::new((&self.0, 0..1), AccessKind::Read, local, |local, _| local.read())
    }

    /// The same, to change it.
    pub fn write(&mut self) -> DistributedAccess<CudaArray<T>, ArrayWrite<T>> {
        DistributedAccess::new((&self.0, 0..1), AccessKind::Write, local, |local, _| local.write())
    }

    /// The same, to set every item, as [`CudaArray::overwrite`] does.
    pub fn overwrite(&mut self) -> DistributedAccess<CudaArray<T>, ArrayWrite<T, Overwrite>> {
        DistributedAccess::new((&self.0, 0..1), AccessKind::Overwrite, local, |local, _| {
            local.overwrite()
        })
    }
}

impl<T: Pod + Send + Sync> DeviceArray<T, Ranks> for DistributedArray<T> {
    fn read(&self) -> impl Accesses<Ranks, Buffers = ArrayRead<T>> + use<T> + 'static {
        self.read()
    }

    fn write(&mut self) -> impl Accesses<Ranks, Buffers = ArrayWrite<T>> + use<T> + 'static {
        self.write()
    }

    fn overwrite(
        &mut self,
    ) -> impl Accesses<Ranks, Buffers = ArrayWrite<T, Overwrite>> + use<T> + 'static {
        self.overwrite()
    }
}

impl<T: Pod + Send + Sync> Store for LocalArray<T> {
    fn send(&mut self, _: usize, cluster: &Cluster, outbound: Outbound) {
        send_items!(cluster, self.get().read(), outbound);
    }

    fn receive(&mut self, _: usize, cluster: &Cluster, inbound: Inbound) {
        receive_items!(cluster, self.get().overwrite(), inbound);
    }

    fn renew(&mut self) {
        self.array = Some(CudaArray::zeros(self.len));
    }

    fn await_room(&mut self, _: usize, cluster: &Cluster, room: Room, lease: Arc<Lease>) {
        cluster.await_room(self.get().overwrite(), room, lease);
    }

    fn outdate(&mut self) -> bool {
        self.array.take().is_some()
    }
}

impl<T> fmt::Debug for DistributedArray<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DistributedArray").field("owner", &self.0.owner(0)).finish()
    }
}
