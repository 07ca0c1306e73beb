//! Errors that stand for several failures.

use crate::support::{Subject, join};
use epochal::prelude::*;
use epochal::{Error, JoinHandle, when_all};

fn failing(s: &Subject) -> JoinHandle<()> {
    s.try_submit((), |()| Err("no good".into()))
}

cases! { causes_cases:

fn one_cause_is_listed_once_for_each_member_however_it_came(s) {
    let mut state = Async::new(0);
    s.try_submit(state.write(), |_| Err::<(), _>("no good".into()));
    for _ in 0..200 {
        let (readers, mut next) = ([(); 4].map(|()| s.submit(state.read(), |_| ())), Async::new(0));
        s.submit_async(next.write(), async |_| Ok(when_all(readers).await?));
        state = next;
        assert_eq!(state.get_wait().unwrap_err().positions(), [0, 1, 2, 3]);
    }
    let both = s.scope(|scope| {
        let reader = || scope.submit(state.read(), |_| ());
        let readers = (reader(), reader());
        scope.submit_async((), async |()| Ok(when_all(readers).await?));
    });
    assert_eq!(both.unwrap_err().failures().len(), 1);
}

// Work for each pair of them would outlast the deadline.
fn very_many_tasks_await_a_value_that_failed_with_very_many_causes(s) {
    let (members, mut value) = (Vec::from_iter((0..s.depth).map(|_| failing(s))), Async::new(()));
    s.submit_async(value.write(), async |_| Ok(when_all(members).await?));
    let readers = (0..s.depth).map(|_| {
        let read = value.read();
        s.spawn(async { read.await.unwrap_err().failures().len() })
    });
    assert_eq!(s.block_on(when_all(readers)).unwrap(), vec![s.depth; s.depth]);
}

fn the_hook_gets_those_of_several_failures_that_were_last_passed_on_unseen(s) {
    let received = || join(s, s.spawn(when_all([failing(s), failing(s)]))).unwrap_err();
    let pass_on = |error: Error| drop(s.try_submit((), |()| Err::<(), _>(error.into())));
    drop(received());
    assert_eq!(s.unhandled().len(), 0);
    pass_on(received());
    assert_eq!(s.unhandled().len(), 2);

    let both = received();
    pass_on(both.failures()[0].clone());
    s.run_all();
    drop(both);
    assert_eq!(s.unhandled().len(), 1);
}

}
