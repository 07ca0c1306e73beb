//! Waiting for the first of several tasks, and ending the others.

use super::member::{Joining, Member};
use crate::raw::{Checkpoint, context, reaper};
use crate::sys::{Error, lock::Lock};
use alloc::{sync::Arc, task::Wake, vec::Vec};
use core::pin::Pin;
use core::task::{Context, Poll, Waker, ready};

/// Waits for the first of `members` to end, cancels the others, and waits until those are gone.
/// It gives the winner's index and its result or failure, or `None` if there are no members.
///
/// Of those that had ended before the first poll, the earliest in `members` wins. A loser that
/// finishes all the same has its result dropped, and its failure goes to the failure hook. A scope
/// does not count a loser's cancellation among its failures.
///
/// Dropping the future drops the members, which cancels a [`Task`](crate::Task) and detaches a handle.
pub fn when_any<M: Member>(members: impl IntoIterator<Item = M>) -> WhenAny<M> {
    let members = members.into_iter().map(Joining::new).collect();
    WhenAny { members, race: None, winner: None, checkpoint: Checkpoint::default() }
}

/// What [`when_any`] returns.
#[must_use = "futures do nothing unless they are awaited"]
pub struct WhenAny<M: Member> {
    /// Once there is a winner, the losers that are not yet gone.
    members: Vec<Joining<M>>,
    race: Option<Arc<Lock<Race>>>,
    winner: Option<(usize, Joining<M>)>,
    checkpoint: Checkpoint,
}

#[derive(Default)]
struct Race {
    first: Option<usize>,
    waker: Option<Waker>,
}

/// Each member has a waker of its own, so the order of their ends is known however late we look.
struct Runner(Arc<Lock<Race>>, usize);

impl Wake for Runner {
    fn wake(self: Arc<Self>) {
        let waker = self.0.with(|race| {
            race.first.get_or_insert(self.1);
            race.waker.take()
        });
        waker.into_iter().for_each(Waker::wake);
    }
}

impl<M: Member> WhenAny<M> {
    fn poll_first(&mut self, cx: &Context<'_>) -> Poll<usize> {
        let race = self.race.get_or_insert_with(|| {
            let race = Arc::new(Lock::new(Race::default()));
            for (position, member) in self.members.iter_mut().enumerate() {
                member.start();
                let waker = Waker::from(Arc::new(Runner(race.clone(), position)));
                if member.poll_end(&Context::from_waker(&waker)).is_ready() {
                    waker.wake();
                    break;
                }
            }
            race
        });
        let waker = cx.waker().clone();
        let (first, _old) = race.with(|race| (race.first, race.waker.replace(waker)));
        first.map_or(Poll::Pending, Poll::Ready)
    }
}

impl<M: Member> Unpin for WhenAny<M> {}

impl<M: Member> Future for WhenAny<M> {
    type Output = Option<(usize, Result<M::Output, Error>)>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if self.winner.is_none() && !self.members.is_empty() {
            let first = ready!(self.poll_first(cx));
            self.winner = Some((first, self.members.remove(first)));
            reaper::together(|| self.members.iter_mut().for_each(Joining::cancel));
        }
        while let Some(loser) = self.members.last_mut() {
            ready!(loser.poll_end(cx));
            self.members.pop();
        }
        ready!(self.checkpoint.poll(cx));
        let winner = self.winner.take();
        Poll::Ready(winner.map(|(first, winner)| (first, winner.take().map_err(context::deliver))))
    }
}

impl_debug!([M: Member] WhenAny<M>, |_| { .. });
