//! The two ends of one message. Dropping either tells the other.
#![forbid(unsafe_code)]

use super::frame::Ticket;
use super::{Endpoint, Key, Reply};
use crate::codec::{self, Portable};
use crate::remote::Failure;
use crate::{Cluster, Site};
use epochal::{Error, ErrorKind, ReadBuffer};
use mpi::Rank;
use std::future::poll_fn;
use std::sync::Arc;

pub(crate) struct Sending {
    endpoint: Arc<Endpoint>,
    ticket: Ticket,
    site: Site,
    /// Keeps `finish` waiting until the receiver has been told of a cancellation.
    _unfinished: ReadBuffer<()>,
}

impl Sending {
    pub(crate) fn open(
        cluster: &Cluster,
        to: Rank,
        (key, fingerprint): (Key, u64),
        site: Site,
    ) -> Self {
        let endpoint = cluster.endpoint.clone();
        let ticket = endpoint.edit(|table| table.open_send(to, key, fingerprint));
        Self { endpoint, ticket, site, _unfinished: cluster.unfinished.read() }
    }

    /// Waits for the receiver to ask. It is false if it never will.
    pub(crate) async fn is_asked_for(&self) -> bool {
        poll_fn(|cx| {
            let waker = cx.waker().clone();
            self.endpoint.edit(|table| table.waits.poll_ask(self.ticket, waker))
        })
        .await
    }

    /// Sends the bytes of a `T`, or the reason why there are none, and waits until MPI is done with
    /// them. Returns that reason, and whether the reply has gone.
    pub(crate) async fn send<T>(self, bytes: Result<Vec<u8>, Error>) -> [Result<(), Error>; 2] {
        let (reply, result): (Reply, _) = match bytes {
            Ok(bytes) => (Ok((codec::name_of::<T>().into(), bytes)), Ok(())),
            Err(error) => (Err(Failure::of(&error, self.endpoint.rank)), Err(error)),
        };
        self.endpoint.edit(|table| table.supply(self.ticket, || reply));
        let outcome = self.endpoint.outcome(self.ticket).await;
        [result, outcome.map(drop).map_err(|(kind, why)| Error::new(kind, self.site, why))]
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        let (rank, why) = (self.endpoint.rank, "the send was cancelled");
        let reply = || Err(Failure::new(ErrorKind::Cancelled, rank, Some(self.site), why.into()));
        self.endpoint.edit(|table| {
            table.supply(self.ticket, reply);
            table.waits.close(self.ticket);
        });
    }
}

pub(crate) struct Receiving {
    endpoint: Arc<Endpoint>,
    ticket: Ticket,
    from: Rank,
    key: Key,
    site: Site,
}

impl Receiving {
    pub(crate) fn open(
        endpoint: &Arc<Endpoint>,
        from: Rank,
        (key, fingerprint): (Key, u64),
        site: Site,
    ) -> Self {
        let ticket = endpoint.edit(|table| table.open_receive(from, key, fingerprint));
        Self { endpoint: endpoint.clone(), ticket, from, key, site }
    }

    /// Asks for the message, and waits for it.
    pub(crate) async fn receive<T: Portable>(self) -> Result<T, Error> {
        let Self { ref endpoint, ticket, from, key, site } = self;
        endpoint.edit(|table| table.ask(ticket, from, key, true));
        match endpoint.outcome(ticket).await.map(|reply| reply.expect("a receive gets a reply")) {
            Ok(Ok((type_name, bytes))) => codec::decode(&type_name, &bytes, from, site),
            Ok(Err(failure)) => Err(failure.into_error(&endpoint.sites, site)),
            Err((kind, why)) => Err(Error::new(kind, site, why)),
        }
    }
}

impl Drop for Receiving {
    fn drop(&mut self) {
        self.endpoint.edit(|table| {
            table.ask(self.ticket, self.from, self.key, false);
            if let Some(Ok(Some(Err(failure)))) = table.waits.close(self.ticket) {
                table.note_unreceived(&failure);
            }
        });
    }
}
