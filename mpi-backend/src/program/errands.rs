//! The tasks that a cluster adds to the program's: those that send and receive, and those that work on what has come.

use super::budget::Lease;
use crate::transport::{Receiving, Sending, Sent};
use crate::{Cluster, Portable};
use epochal::mode::Overwrite;
use epochal::{Async, BoxError, Buffers, ReadBuffer, Scheduler, View, WriteBuffer};
use std::sync::Arc;

/// A send, and the copy that it is of. The fields are dropped in order, so `finish` finds the copy counted out.
pub(super) struct Outbound {
    _lease: Option<Arc<Lease>>,
    pub(super) sending: Sending,
}

/// A copy's place among the rank's copies of that value.
pub(super) type Room = WriteBuffer<(), Overwrite>;

/// The same as an `Outbound`, for a receive.
pub(super) struct Inbound {
    pub(super) room: Option<Room>,
    lease: Option<Arc<Lease>>,
    pub(super) receiving: Receiving,
}

impl Outbound {
    pub(super) fn new(sending: Sending, lease: &Option<Arc<Lease>>) -> Self {
        Self { _lease: lease.clone(), sending }
    }
}

impl Inbound {
    pub(super) fn new(
        receiving: Receiving,
        lease: &Option<Arc<Lease>>,
        room: Option<Room>,
    ) -> Self {
        Self { room, lease: lease.clone(), receiving }
    }

    pub(super) fn note_arrival(&self) {
        self.lease.iter().for_each(|lease| lease.note_arrival());
    }
}

/// The receiver reports a failure that reaches it, and `finish` a receiver that has left.
pub(super) fn unless_delivered(sent: Sent) -> Result<(), BoxError> {
    match sent {
        [Err(failure), Err(_)] => Err(failure.into()),
        _ => Ok(()),
    }
}

impl Cluster {
    /// The value is held, and not serialised, until the receiver asks: no bytes pile up here either.
    #[track_caller]
    pub(super) fn send_value<T: Portable>(&self, value: &Async<T>, outbound: Outbound) {
        let value = value.read().optional();
        self.courier().named("send").submit_async(self.stake(), async move |_| {
            let outbound = outbound;
            match outbound.sending.is_asked_for().await {
                true => unless_delivered(
                    outbound.sending.send(value.await, |value| value.as_ref()).await,
                ),
                false => Ok(()),
            }
        });
    }

    #[track_caller]
    pub(super) fn receive_value<T: Portable>(&self, value: &mut Async<T>, mut inbound: Inbound) {
        let buffers = (value.overwrite(), inbound.room.take());
        self.courier().named("receive").submit_async(buffers, async move |(value, _)| {
            let inbound = inbound;
            *value = inbound.receiving.receive().await?;
            inbound.note_arrival();
            Ok(())
        });
    }

    /// Keeps `finish` waiting for the task that declares it. A send cannot declare its value, since it must run if that has failed. This
    /// tells its scheduler that it has one, so the window does not grow while it waits.
    pub(super) fn stake(&self) -> ReadBuffer<()> {
        self.unfinished.read()
    }

    /// Holds `storage` until the last copy has gone.
    pub(super) fn await_room(
        &self,
        storage: impl Buffers + 'static,
        room: Room,
        lease: Arc<Lease>,
    ) {
        self.errand("wait for room", (storage, room), move |_| lease.note_arrival());
    }

    /// A short task that others wait for.
    #[track_caller]
    pub(super) fn errand<B: Buffers + 'static>(
        &self,
        name: &str,
        buffers: B,
        body: impl FnOnce(View<'_, B>) + Send + 'static,
    ) {
        let kept = (body, self.unfinished.read());
        self.courier().named(name).submit(buffers, move |views| {
            let (body, _unfinished) = { kept };
            body(views);
        });
    }
}

/// Sends the slice that a task sees of `read`, straight from there.
macro_rules! send_items {
    ($cluster:expr, $read:expr, $outbound:expr) => {{
        let (read, outbound, route) = ($read, Arc::new($outbound), $cluster.route);
        // Two tasks, since one that is skipped could not pass the failure on.
        $cluster.courier().named("send").submit_async($cluster.stake(), async move |_| {
            if !outbound.sending.is_asked_for().await {
                return Ok(());
            }
            let (shared, courier) =
                (outbound.clone(), route.with_priority(epochal::Priority::High));
            let sent = courier
                .named("send")
                .submit_async(read, async move |items| Ok(shared.sending.send_items(items).await));
            match sent.await {
                Ok(_delivery) => Ok(()),
                Err(failure) => {
                    super::errands::unless_delivered(outbound.sending.fail(failure).await)
                }
            }
        });
    }};
}

/// Receives straight into the slice that a task sees of `write`.
macro_rules! receive_items {
    ($cluster:expr, $write:expr, $inbound:expr) => {{
        let mut inbound = $inbound;
        let buffers = ($write, inbound.room.take());
        $cluster.courier().named("receive").submit_async(buffers, async move |(items, _)| {
            let inbound = inbound;
            inbound.receiving.receive_items(items).await?;
            inbound.note_arrival();
            Ok(())
        });
    }};
}

pub(super) use {receive_items, send_items};
