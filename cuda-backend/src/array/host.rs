//! An array's buffers, and what a host task makes of them.

use super::Storage;
use crate::Site;
use crate::driver::Pending;
use bytemuck::Pod;
use epochal::backend::{AccessKind, Prepare};
use epochal::mode::{Overwrite, Required};
use epochal::{Error, ReadBuffer, WriteBuffer};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

/// A place in a [`CudaArray`](crate::CudaArray)'s order of access, to read it. Declare it to a task.
#[derive(Clone)]
#[must_use = "a buffer does nothing until it is declared to a task"]
pub struct ArrayRead<T> {
    pub(crate) order: ReadBuffer<()>,
    pub(crate) storage: Arc<Storage>,
    item: PhantomData<T>,
}

/// A place in a [`CudaArray`](crate::CudaArray)'s order of access, to change it. Declare it to a
/// task, or [`skip`](Self::skip) it. Merely dropping it fails the array.
#[must_use = "dropping a write buffer fails its array; declare it or skip() it"]
pub struct ArrayWrite<T, M: epochal::mode::Mode = Required> {
    pub(crate) order: WriteBuffer<(), M>,
    pub(crate) storage: Arc<Storage>,
    item: PhantomData<T>,
}

impl<T> ArrayRead<T> {
    pub(super) fn new(order: ReadBuffer<()>, storage: Arc<Storage>) -> Self {
        Self { order, storage, item: PhantomData }
    }
}

impl<T, M: epochal::mode::Mode> ArrayWrite<T, M> {
    pub(super) fn new(order: WriteBuffer<(), M>, storage: Arc<Storage>) -> Self {
        Self { order, storage, item: PhantomData }
    }

    /// Passes the array on unchanged. It does not wait for its turn.
    pub fn skip(self) {
        self.order.skip();
    }
}

/// The modes of an `ArrayWrite`. Users cannot name this trait.
pub trait WriteMode: epochal::mode::Mode {
    const ACCESS: AccessKind;

    /// An overwrite has emptied the value that orders the array.
    fn refill(_: &mut Self::Content<()>) {}
}

impl WriteMode for Required {
    const ACCESS: AccessKind = AccessKind::Write;
}

impl WriteMode for Overwrite {
    const ACCESS: AccessKind = AccessKind::Overwrite;

    fn refill(order: &mut Option<()>) {
        *order = Some(());
    }
}

/// A host task's way to an array's content. Users cannot name this type.
pub struct Fetch {
    storage: Arc<Storage>,
    needs_content: bool,
    fetching: Option<Pending<()>>,
}

impl Fetch {
    fn new(storage: Arc<Storage>, access: AccessKind) -> Self {
        Self { storage, needs_content: access != AccessKind::Overwrite, fetching: None }
    }

    fn poll(&mut self, location: Site, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        if self.needs_content && !self.storage.is_on_host() {
            let fetching = self.fetching.get_or_insert_with(|| {
                let storage = self.storage.clone();
                Box::pin(async move { storage.fetch().await })
            });
            ready!(fetching.as_mut().poll(cx)).map_err(|trouble| trouble.at(location))?;
        }
        self.fetching = None;
        Poll::Ready(Ok(()))
    }
}

impl<T: Pod + Send + Sync> Prepare for ArrayRead<T> {
    type Buffers = ReadBuffer<()>;
    type State = Fetch;
    type View<'a> = &'a [T];

    fn split(self) -> (Self::Buffers, Fetch) {
        (self.order, Fetch::new(self.storage, AccessKind::Read))
    }

    unsafe fn poll_ready(
        it: &mut Fetch,
        at: Site,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        it.poll(at, cx)
    }

    unsafe fn view<'a>(fetch: &'a mut Fetch, _: epochal::View<'a, Self::Buffers>) -> &'a [T] {
        // SAFETY: the host's copy is valid, and our buffer keeps writers out.
        unsafe { fetch.storage.host_items() }
    }
}

impl<T: Pod + Send + Sync, M: WriteMode> Prepare for ArrayWrite<T, M> {
    type Buffers = WriteBuffer<(), M>;
    type State = Fetch;
    type View<'a> = &'a mut [T];

    fn split(self) -> (Self::Buffers, Fetch) {
        (self.order, Fetch::new(self.storage, M::ACCESS))
    }

    unsafe fn poll_ready(
        it: &mut Fetch,
        at: Site,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        it.poll(at, cx)
    }

    unsafe fn view<'a>(
        fetch: &'a mut Fetch,
        order: epochal::View<'a, Self::Buffers>,
    ) -> &'a mut [T] {
        M::refill(order);
        // SAFETY: our buffer keeps every other access out.
        unsafe { fetch.storage.write_on_host() }
    }
}

impl<T> fmt::Debug for ArrayRead<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ArrayRead").field("ready", &self.order.is_ready()).finish()
    }
}

impl<T, M: epochal::mode::Mode> fmt::Debug for ArrayWrite<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ArrayWrite").field("ready", &self.order.is_ready()).finish()
    }
}
