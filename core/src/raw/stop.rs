//! Stop tokens: a tree, whose nodes each list their children, tasks and waiters.
#![forbid(unsafe_code)]

use super::roster::Roster;
use super::{Checkpoint, Reason, contain, reaper};
use crate::sys::lock::Lock;
use alloc::sync::{Arc, Weak};
use alloc::{collections::BTreeMap, vec, vec::Vec};
use core::mem;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

/// A request to stop, shared by its clones and passed on to its [children](Self::child).
///
/// It cancels the tasks that were admitted [`under`](crate::Scheduler::under) it. Any other task
/// can watch it, clean up, and return normally.
#[derive(Clone)]
pub struct StopToken(Arc<Node>);

struct Node {
    /// Stopped under the lock of `lists`.
    roster: Roster,
    /// With its key there. It keeps the chain whole for descendants, when the handles have gone.
    parent: Option<(Arc<Node>, u64)>,
    lists: Lock<Lists>,
}

/// Each in the order of arrival.
#[derive(Default)]
struct Lists {
    keys: u64,
    children: BTreeMap<u64, Weak<Node>>,
    waiters: BTreeMap<u64, Waker>,
}

impl Lists {
    fn new_key(&mut self) -> u64 {
        self.keys += 1;
        self.keys
    }
}

impl StopToken {
    /// A token with no parent.
    pub fn new() -> Self {
        Self::with_parent(false, None)
    }

    fn with_parent(is_stopped: bool, parent: Option<(Arc<Node>, u64)>) -> Self {
        let lists = Lock::new(Lists::default());
        Self(Arc::new(Node { roster: Roster::new(is_stopped), parent, lists }))
    }

    /// A token that stops when this one does. Stopping it leaves this one alone.
    pub fn child(&self) -> Self {
        self.0.lists.with(|lists| {
            let key = lists.new_key();
            let child = Self::with_parent(self.is_stopped(), Some((self.0.clone(), key)));
            lists.children.insert(key, Arc::downgrade(&child.0));
            child
        })
    }

    /// Stops this token and its descendants, for good, and cancels their tasks as
    /// [`JoinHandle::cancel`](crate::JoinHandle::cancel) does. It does not wait for running ones.
    pub fn stop(&self) {
        // The whole tree first: cancelling one task releases others, which must not start.
        let (mut nodes, mut found) = (vec![self.0.clone()], Vec::new());
        while let Some(node) = nodes.pop() {
            node.lists.with(|lists| {
                nodes.extend(lists.children.values().rev().filter_map(Weak::upgrade));
                found.push((node.roster.stop(), mem::take(&mut lists.waiters)));
            });
        }
        reaper::together(|| {
            for (tasks, waiters) in found {
                waiters.into_values().for_each(|waker| contain(|| waker.wake()));
                tasks.into_iter().for_each(|task| task.cancel(Reason::Requested));
            }
        });
    }

    /// Whether it has been stopped. This is one load, so a loop can test it often.
    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.0.roster.is_stopped()
    }

    /// A future that is ready once it has been stopped.
    pub fn stopped(&self) -> Stopped {
        Stopped { token: self.clone(), key: None, checkpoint: Checkpoint::default() }
    }

    #[inline]
    pub(crate) fn roster(&self) -> &Roster {
        &self.0.roster
    }
}

impl Default for StopToken {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Node {
    /// In a loop, since the chain of ancestors can be long.
    fn drop(&mut self) {
        let mut next = self.parent.take();
        while let Some((parent, key)) = next {
            parent.lists.with(|lists| lists.children.remove(&key));
            next = Arc::into_inner(parent).and_then(|mut parent| parent.parent.take());
        }
    }
}

/// What [`StopToken::stopped`] returns.
#[derive(Debug)]
#[must_use = "futures do nothing unless they are awaited"]
pub struct Stopped {
    token: StopToken,
    key: Option<u64>,
    checkpoint: Checkpoint,
}

impl Future for Stopped {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { token, key, checkpoint } = &mut *self;
        let listed = token.0.lists.with(|lists| {
            (!token.is_stopped()).then(|| {
                let key = *key.get_or_insert_with(|| lists.new_key());
                lists.waiters.insert(key, cx.waker().clone())
            })
        });
        if listed.is_some() { Poll::Pending } else { checkpoint.poll(cx) }
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            drop(self.token.0.lists.with(|lists| lists.waiters.remove(&key)));
        }
    }
}

impl_debug!([] StopToken, |it| { stopped: it.is_stopped() });
