//! Recording an access whose data must be readied in each round.

use super::{Pass, Places, Record, Repeatable};
use crate::access::{Prepare, View};
use crate::raw::{contain, context, wait};
use crate::sys::{Error, Site};
use core::cell::UnsafeCell;
use core::task::{Context, Poll};

/// Lets a [`Prepare`] type be declared in a [repeated](crate::Scheduler::repeat) graph.
///
/// Its state then serves round after round. In each, the thread blocks until `poll_ready` is ready, and `view` is called once.
/// What those two may assume holds until the next `rewind`.
pub trait PrepareAgain: Prepare<Buffers: Repeatable> {
    /// Makes the state fit for a round. It is called as the task is recorded, and after each round, however that ends.
    fn rewind(state: &mut Self::State);
}

/// The state belongs to whoever has the task's turn. Users cannot name this type.
pub struct Rounds<P: PrepareAgain> {
    state: UnsafeCell<P::State>,
    inner: <P::Buffers as Record>::Recorded,
}

#[diagnostic::do_not_recommend]
impl<P: PrepareAgain> Record for P {
    type Recorded = Rounds<P>;
    const PREPARES: bool = true;

    fn record(self, places: &mut Places) -> Rounds<P> {
        let (buffers, mut state) = self.split();
        P::rewind(&mut state);
        let (before, inner) = (places.uses.len(), buffers.record(places));
        places.uses[before..].iter_mut().for_each(|it| it.is_prepared = true);
        Rounds { state: state.into(), inner }
    }

    fn is_filled(rounds: &Rounds<P>, pass: Pass) -> bool {
        P::Buffers::is_filled(&rounds.inner, pass)
    }

    fn prepare(rounds: &Rounds<P>, pass: Pass, location: Site) -> Result<(), Error> {
        P::Buffers::prepare(&rounds.inner, pass, location)?;
        let (mut options, mut outcome) = (wait::WaitOptions::user(None), Poll::Pending);
        options.location = location;
        wait::until(options, |waker| {
            // SAFETY: the pass stands for the buffers' turn, and nothing has been lent in this round.
            let poll = || unsafe {
                P::poll_ready(&mut *rounds.state.get(), location, &mut Context::from_waker(waker))
            };
            outcome = context::with_fresh_checkpoints(poll);
            outcome.is_ready()
        })?;
        let Poll::Ready(outcome) = outcome else { unreachable!("the wait ended with it") };
        outcome
    }

    fn lend_again<'a>(rounds: &Rounds<P>, pass: Pass) -> View<'a, Self> {
        // SAFETY: it is prepared, and the pass lets it lend once.
        unsafe { P::view(&mut *rounds.state.get(), P::Buffers::lend_again(&rounds.inner, pass)) }
    }

    fn end_round(rounds: &Rounds<P>, pass: Pass) {
        // SAFETY: the view is gone.
        contain(|| P::rewind(unsafe { &mut *rounds.state.get() }));
        P::Buffers::end_round(&rounds.inner, pass);
    }
}
