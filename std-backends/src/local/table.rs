//! The bodies that are not `Send`. They stay in their thread's table, and their tasks hold only keys.

use crate::Route;
use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};

/// Each body, with the scheduler that it may not outlast, and its task's waker once that has been suspended.
type Table = BTreeMap<u64, (Option<Route>, Box<dyn Any>, Option<Waker>)>;

thread_local! {
    static TABLE: RefCell<Table> = const { RefCell::new(BTreeMap::new()) };
}

/// What `f` takes out is dropped after the table is let go, since a destructor may come back to it.
fn with_table<R>(f: impl FnOnce(&mut Table) -> Option<R>) -> Option<R> {
    TABLE.try_with(|table| f(&mut table.borrow_mut())).ok()?
}

/// No two have one number, so on another thread it finds nothing.
pub(crate) struct Key<T> {
    number: u64,
    scheduler: Option<Route>,
    body: PhantomData<fn(T) -> T>,
}

impl<T: 'static> Key<T> {
    pub(crate) fn new(scheduler: Option<Route>, body: T) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let key = Self { number: NEXT.fetch_add(1, Relaxed), scheduler, body: PhantomData };
        key.put_back(Box::new(body), None);
        key
    }

    pub(crate) fn take(&self) -> Box<T> {
        let body =
            with_table(|table| table.remove(&self.number)).and_then(|it| it.1.downcast().ok());
        body.expect("a local task was run away from its scheduler's thread")
    }

    fn put_back(&self, body: Box<T>, waker: Option<Waker>) {
        with_table(|table| table.insert(self.number, (self.scheduler, body, waker)));
    }
}

impl<F: Future + 'static> Key<Pin<Box<F>>> {
    pub(crate) fn poll(&self, cx: &mut Context<'_>) -> Poll<F::Output> {
        let mut future = self.take();
        let output = (*future).as_mut().poll(cx);
        if output.is_pending() {
            self.put_back(future, Some(cx.waker().clone()));
        }
        output
    }
}

impl<T> Drop for Key<T> {
    fn drop(&mut self) {
        with_table(|table| table.remove(&self.number));
    }
}

/// Drops the bodies of a closed scheduler's tasks, which may end on another thread from now on. A wake cancels such a task.
pub(crate) fn drop_all(scheduler: Route) {
    let all = with_table(|table| {
        Some(Vec::from_iter(table.extract_if(.., |_, it| it.0 == Some(scheduler))))
    });
    for (_, (_, body, waker)) in all.into_iter().flatten() {
        drop(body);
        waker.into_iter().for_each(Waker::wake);
    }
}
