//! The two ends of one message. Dropping either tells the other.

use super::frame::{Head, LONGEST_INLINE, Ticket, name_of};
use super::match_table::{MatchTable, Reply};
use super::memory::{Lent, Sink, Source};
use super::waits::{Arrival, Outcome};
use super::{Endpoint, Key, poller};
use crate::codec::{self, Portable};
use crate::remote::Failure;
use crate::{Cluster, Site};
use bytemuck::Pod;
use epochal::{Error, ErrorKind, ReadBuffer, Route};
use mpi::Rank;
use std::borrow::Cow;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

/// About what copying costs, for deciding how long to wait for an ask instead.
const BYTES_PER_NANOSECOND: usize = 4;

/// What both ends have.
struct End {
    endpoint: Arc<Endpoint>,
    route: Route,
    ticket: Ticket,
    site: Site,
    /// Whether its ticket is closed. Its tasks use it one after another, so Relaxed.
    is_over: AtomicBool,
    /// Keeps `finish` waiting until the other end has been told of a cancellation.
    unfinished: ReadBuffer<()>,
}

impl End {
    fn open(cluster: &Cluster, site: Site, open: impl FnOnce(&mut MatchTable) -> Ticket) -> Self {
        let (endpoint, unfinished) = (cluster.endpoint.clone(), cluster.unfinished.read());
        let (ticket, is_over) = (endpoint.edit(open), AtomicBool::new(false));
        Self { endpoint, route: cluster.route, ticket, site, is_over, unfinished }
    }

    /// Calls `first`, and waits until `test` gives something.
    async fn until<R>(
        &self,
        first: impl FnOnce(&mut MatchTable),
        test: impl Fn(&mut MatchTable) -> Option<R>,
    ) -> R {
        let mut first = Some(first);
        poll_fn(|cx| {
            let (polled, any_waits) = self.endpoint.edit(|table| {
                let found = match first.take() {
                    Some(first) => (first(table), table.spin(&test)).1,
                    None => test(table),
                };
                let polled =
                    found.map_or_else(|| table.waits.wait(self.ticket, cx.waker()), Poll::Ready);
                (polled, table.waits.waiting > 0)
            });
            any_waits.then(|| poller::start(&self.endpoint, self.route, &self.unfinished));
            polled
        })
        .await
    }

    async fn outcome(&self, start: impl FnOnce(&mut MatchTable)) -> Result<Option<Arrival>, Error> {
        let outcome: Outcome =
            self.until(start, |table| table.waits.take_outcome(self.ticket)).await;
        self.is_over.store(true, Relaxed);
        outcome.map_err(|(kind, why)| Error::new(kind, self.site, why))
    }
}

/// Outlives what a task has lent to the table. If that is on the wire, the other rank is already sending or receiving it.
struct Loan<'a, F: Fn(&mut MatchTable)> {
    end: &'a End,
    /// Takes it out of the table, unless it is on the wire.
    withdraw: F,
}

impl<F: Fn(&mut MatchTable)> Drop for Loan<'_, F> {
    fn drop(&mut self) {
        let End { endpoint, ticket, is_over, .. } = self.end;
        if !is_over.load(Relaxed) {
            endpoint.edit(&self.withdraw);
            while endpoint.edit(|table| table.is_on_the_wire(*ticket) && (table.poll(), true).1) {
                thread::yield_now();
            }
        }
    }
}

/// What became of a send: why it had no value, if so, and whether its reply has gone.
pub(crate) type Sent = [Result<(), Error>; 2];

pub(crate) struct Sending(End);

/// How far the send of a value has come without waiting.
enum Started<H> {
    Gone,
    Failed(Error),
    Copied(Reply),
    /// It has been asked for, and can go straight from its memory.
    Held(H),
}

impl Sending {
    pub(crate) fn open(
        cluster: &Cluster,
        to: Rank,
        (key, fingerprint): (Key, u64),
        site: Site,
    ) -> Self {
        Self(End::open(cluster, site, |table| table.open_send(to, key, fingerprint)))
    }

    /// Waits for the receiver to ask. It is false if it never will.
    pub(crate) async fn is_asked_for(&self) -> bool {
        self.0.until(|_| (), |table| table.waits.is_asked_for(self.0.ticket)).await
    }

    /// Sends what `held` leads to, or that a value is empty. It is dropped without waiting for the receiver to ask.
    pub(crate) async fn send<H: Send, T: Portable>(
        &self,
        held: Result<H, Error>,
        content: fn(&H) -> Option<&T>,
    ) -> Sent {
        let rest = match self.start(held, content) {
            Started::Gone => return [Ok(()), Ok(())],
            rest => rest,
        };
        // It is boxed, since thousands of sends can be waiting for their values, and most of them never get here.
        Box::pin(async move {
            match rest {
                Started::Gone => unreachable!("it has returned"),
                Started::Failed(failure) => self.fail(failure).await,
                Started::Copied(reply) => [Ok(()), self.reply(reply).await],
                Started::Held(held) => {
                    let bytes =
                        content(&held).and_then(codec::plain_bytes).expect("they were just seen");
                    [Ok(()), self.lend(name_of::<T>(), bytes).await]
                }
            }
        })
        .await
    }

    fn start<H, T: Portable>(
        &self,
        held: Result<H, Error>,
        content: fn(&H) -> Option<&T>,
    ) -> Started<H> {
        let held = match held {
            Ok(held) => held,
            Err(failure) => return Started::Failed(failure),
        };
        let (head, bytes) = match content(&held).map(|value| codec::encode(value, self.0.site)) {
            None => (Head::Empty(name_of::<T>()), Cow::default()),
            Some(Ok(bytes)) => (Head::Value(name_of::<T>()), bytes),
            Some(Err(failure)) => return Started::Failed(failure),
        };
        if self.0.endpoint.edit(|table| table.reply_now(self.0.ticket, head, &bytes)) {
            self.0.is_over.store(true, Relaxed);
            Started::Gone
        } else if matches!(bytes, Cow::Borrowed(bytes) if self.is_asked_for_sooner_than_copying(bytes))
        {
            Started::Held(held)
        } else {
            Started::Copied(Reply(head, Source::Owned(bytes.into_owned())))
        }
    }

    /// It keeps them until the receiver has them.
    pub(crate) async fn send_items<E: Pod>(&self, items: &[E]) -> Result<(), Error> {
        self.lend(name_of::<[E]>(), bytemuck::cast_slice(items)).await
    }

    pub(crate) async fn fail(&self, failure: Error) -> Sent {
        let reply = Reply::failure(&Failure::of(&failure, self.0.endpoint.rank));
        [Err(failure), self.reply(reply).await]
    }

    fn is_asked_for_sooner_than_copying(&self, bytes: &[u8]) -> bool {
        if bytes.len() <= LONGEST_INLINE {
            return false;
        }
        let deadline =
            Instant::now() + Duration::from_nanos((bytes.len() / BYTES_PER_NANOSECOND) as u64);
        loop {
            let polled = self
                .0
                .endpoint
                .edit(|table| (table.poll(), table.waits.is_asked_for(self.0.ticket)).1);
            if polled.is_some() || Instant::now() >= deadline {
                return polled.is_some();
            }
            thread::yield_now();
        }
    }

    async fn lend(&self, name: &'static [u8], bytes: &[u8]) -> Result<(), Error> {
        let _loan = Loan { end: &self.0, withdraw: |table: &mut MatchTable| self.cancel(table) };
        // SAFETY: the loan keeps this future, which only our own tasks run, from ending while the table or the wire has them.
        let bytes = unsafe { Lent::new(bytes.into()) };
        self.reply(Reply(Head::Value(name), Source::Lent(bytes))).await
    }

    async fn reply(&self, reply: Reply) -> Result<(), Error> {
        self.0.outcome(|table| table.supply(self.0.ticket, || reply)).await.map(drop)
    }

    fn cancel(&self, table: &mut MatchTable) {
        let (End { endpoint, ticket, site, .. }, why) = (&self.0, "the send was cancelled");
        table.supply(*ticket, || {
            Reply::failure(&Failure::new(
                ErrorKind::Cancelled,
                endpoint.rank,
                Some(site),
                why.into(),
            ))
        });
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        if !*self.0.is_over.get_mut() {
            self.0.endpoint.edit(|table| (self.cancel(table), table.waits.close(self.0.ticket)));
        }
    }
}

pub(crate) struct Receiving {
    end: End,
    from: Rank,
    key: Key,
}

impl Receiving {
    pub(crate) fn open(
        cluster: &Cluster,
        from: Rank,
        (key, fingerprint): (Key, u64),
        site: Site,
    ) -> Self {
        Self {
            end: End::open(cluster, site, |table| table.open_receive(from, key, fingerprint)),
            from,
            key,
        }
    }

    /// Asks for the message, and waits for it. It is `None` if the value was empty.
    pub(crate) async fn receive<T: Portable>(&self) -> Result<Option<T>, Error> {
        let block = self.ask(name_of::<T>(), Sink::New(codec::alignment::<T>())).await?;
        block.map(|block| codec::decode(block, self.from, self.end.site)).transpose()
    }

    /// The same, for what `send_items` sends.
    pub(crate) async fn receive_items<E: Pod>(&self, items: &mut [E]) -> Result<(), Error> {
        let _loan = Loan { end: &self.end, withdraw: |table: &mut MatchTable| self.cancel(table) };
        // SAFETY: as in `Sending::lend`. Any bytes are valid items.
        let bytes = unsafe { Lent::new(bytemuck::cast_slice_mut::<E, u8>(items).into()) };
        self.ask(name_of::<[E]>(), Sink::Lent(bytes)).await.map(drop)
    }

    async fn ask(&self, name: &'static [u8], sink: Sink) -> Result<Option<super::Block>, Error> {
        let End { endpoint, ticket, site, .. } = &self.end;
        let start =
            |table: &mut MatchTable| table.ask(*ticket, self.from, self.key, Some((name, sink)));
        match self.end.outcome(start).await?.expect("a receive has an arrival") {
            Arrival::Value(block) => Ok(block),
            Arrival::Empty => Ok(None),
            Arrival::Failure(failure) => Err(failure.into_error(&endpoint.sites, site)),
        }
    }

    fn cancel(&self, table: &mut MatchTable) {
        table.ask(self.end.ticket, self.from, self.key, None);
    }
}

impl Drop for Receiving {
    fn drop(&mut self) {
        if !*self.end.is_over.get_mut() {
            self.end.endpoint.edit(|table| {
                self.cancel(table);
                if let Some(Ok(Some(Arrival::Failure(failure)))) =
                    table.waits.close(self.end.ticket)
                {
                    table.note_unreceived(&failure);
                }
            });
        }
    }
}
