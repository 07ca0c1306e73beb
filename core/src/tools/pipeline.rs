//! Streams whose stages run in tasks of their own, joined by bounded channels.

use super::channel::{self, Receiver, Sender};
use crate::raw::{Checkpoint, Link, Priority, StopToken};
use crate::submit::{Nested, Scheduler, Task};
use crate::sys::{Error, Route, error::BoxError};
use alloc::sync::Arc;
use core::future::poll_fn;
use core::panic::Location;
use core::pin::{Pin, pin};
use core::task::{Context, Poll, ready};
use futures_core::{FusedStream, Stream};

/// A `Stream` whose stages run in tasks of their own, a bounded number of items ahead of it.
///
/// An error, a panic or a cancellation in any stage comes after the items before it, and is the
/// last item. Dropping the pipeline cancels every stage, and does not wait for running ones.
#[must_use = "dropping a pipeline cancels it"]
pub struct Pipeline<T> {
    link: OwnedLink,
    /// `None` once it has ended.
    last_stage: Option<Stage<T>>,
    checkpoint: Checkpoint,
}

/// What its tasks are admitted with.
#[derive(Clone)]
struct OwnedLink(Route, Priority, Option<StopToken>);

impl OwnedLink {
    fn borrow(&self) -> Link<'_> {
        Link::from(self.0).with(|it| (it.priority, it.token) = (self.1, self.2.as_ref()))
    }
}

struct Stage<T> {
    task: Nested<()>,
    awaited: Option<Nested<T>>,
    items: Receiver<Item<T>>,
}

enum Item<T> {
    Ready(T),
    Running(Nested<T>),
}

impl<T: Send + 'static> Pipeline<T> {
    /// Starts a task that takes items from `source`, and keeps up to `capacity` of them ready. This
    /// and the later stages run on `scheduler`, with its priority and stop token.
    ///
    /// # Panics
    /// If `capacity` is zero.
    #[track_caller]
    pub fn new<E: Into<BoxError> + Send + 'static>(
        scheduler: &impl Scheduler,
        capacity: usize,
        source: impl Stream<Item = Result<T, E>> + Send + 'static,
    ) -> Self {
        let link = scheduler.link();
        let link =
            OwnedLink(link.route(), link.attributes.priority, link.attributes.token.cloned());
        Self::start(link, capacity, |sender| feed(source, sender, Item::Ready))
    }

    /// Adds a stage that calls `f` on each item in a task of its own, and keeps their order. It
    /// starts up to `width` items beyond the one that is being awaited.
    ///
    /// # Panics
    /// If `width` is zero.
    #[track_caller]
    pub fn parallel_map<U: Send + 'static>(
        self,
        width: usize,
        f: impl Fn(T) -> Result<U, BoxError> + Send + Sync + 'static,
    ) -> Pipeline<U> {
        let (link, f, location) = (self.link.clone(), Arc::new(f), Location::caller());
        Pipeline::start(link.clone(), width, move |sender| {
            feed(self, sender, move |item| {
                let f = f.clone();
                let task = Task::try_declared((), move |()| f(item));
                Item::Running(task.start_as_if_at(location, link.borrow()))
            })
        })
    }

    #[track_caller]
    fn start<F>(link: OwnedLink, capacity: usize, body: impl FnOnce(Sender<Item<T>>) -> F) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        assert!(capacity > 0, "a pipeline's stage needs room for at least one item");
        let (sender, items) = channel::bounded(capacity);
        let task = Task::fallible(body(sender)).start_as_if_at(Location::caller(), link.borrow());
        let last_stage = Some(Stage { task, awaited: None, items });
        Self { link, last_stage, checkpoint: Checkpoint::default() }
    }
}

/// Waits for room before it takes an item, so that it holds none meanwhile.
async fn feed<T, E: Into<BoxError>, U>(
    source: impl Stream<Item = Result<T, E>>,
    sender: Sender<U>,
    mut prepare: impl FnMut(T) -> U,
) -> Result<(), BoxError> {
    let mut source = pin!(source);
    while let Ok(room) = sender.reserve().await
        && let Some(item) = poll_fn(|cx| source.as_mut().poll_next(cx)).await
        && room.send(prepare(item.map_err(Into::into)?)).is_ok()
    {}
    Ok(())
}

impl<T> Stage<T> {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<T, Error>>> {
        loop {
            if let Some(task) = &mut self.awaited {
                let result = ready!(Pin::new(task).poll(cx));
                self.awaited = None;
                return Poll::Ready(Some(result));
            }
            match ready!(Pin::new(&mut self.items).poll_next(cx)) {
                Some(Item::Ready(item)) => return Poll::Ready(Some(Ok(item))),
                Some(Item::Running(task)) => self.awaited = Some(task),
                None => return Pin::new(&mut self.task).poll(cx).map(|end| end.err().map(Err)),
            }
        }
    }
}

impl<T> Stream for Pipeline<T> {
    type Item = Result<T, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(stage) = &mut self.last_stage else {
            return self.checkpoint.poll(cx).map(|()| None);
        };
        let next = ready!(stage.poll_next(cx));
        if !matches!(next, Some(Ok(_))) {
            self.last_stage = None;
        }
        Poll::Ready(next)
    }
}

impl<T> FusedStream for Pipeline<T> {
    fn is_terminated(&self) -> bool {
        self.last_stage.is_none()
    }
}

impl_debug!([T] Pipeline<T>, |it| { ended: it.is_terminated(), .. });
