//! Any number of tasks in a row use constant stack, however they end.

use crate::support::{Drops, Subject, Token, gate, join, on_drop};
use epochal::anywhere::Submit;
use epochal::prelude::*;
use epochal::{ErrorKind, JoinHandle, ReadBuffer, Route, ScopedJoinHandle, Task, WriteBuffer};
use std::pin::Pin;
use std::thread;

fn on_a_small_stack(test: impl FnOnce() + Send) {
    thread::scope(|scope| {
        thread::Builder::new().stack_size(128 << 10).spawn_scoped(scope, test).unwrap();
    });
}

/// Many writers behind the returned write, and their closures' drops.
fn writers(s: &Subject) -> (Async<usize>, WriteBuffer<usize>, Drops) {
    let (mut value, drops) = (Async::new(0), Drops::default());
    let first = value.write();
    for _ in 0..s.depth {
        let capture = drops.token();
        s.submit(value.write(), move |value| (*value += 1, drop(capture)));
    }
    (value, first, drops)
}

/// Awaits a nest of `depth` tasks, the innermost of which is `last`.
fn nest(depth: usize, last: Task<usize>) -> Pin<Box<dyn Future<Output = usize> + Send>> {
    Box::pin(async move {
        let inner = if depth == 1 { last } else { Task::new(nest(depth - 1, last)) };
        inner.await.unwrap() + 1
    })
}

/// A nest that has reached its innermost task, which waits for the returned write.
fn suspended_nest(s: &Subject, drops: &Drops) -> (JoinHandle<usize>, WriteBuffer<()>) {
    let ((gate, key), capture) = (gate(), drops.token());
    let task = s.spawn(nest(s.depth, Task::declared(gate.read(), move |_| (drop(capture), 0).1)));
    s.run_all();
    (task, key)
}

/// A list whose links are of type `L`.
#[expect(dead_code, reason = "it is only dropped")]
struct Node<L>(Option<L>, Token);

/// Delegates `count` that many times over, and then adds one to it behind `gate`.
fn delegate_down(s: &Route, depth: usize, gate: ReadBuffer<()>, count: &mut Async<usize>) {
    match depth {
        0 => s.task((gate, count.write()), |(_, count)| *count += 1),
        _ => s.nest(count, move |s, count| delegate_down(s, depth - 1, gate, count)),
    }
}

cases! { depth_cases:

fn a_value_that_is_delegated_again_and_again_comes_back_or_fails(s) {
    let mut count = Async::new(0);
    for opens in [true, false] {
        let (gate, key) = gate();
        delegate_down(&s.route(), s.depth / 10, gate.read(), &mut count);
        on_a_small_stack(|| {
            s.run_all();
            opens.then(|| key.skip());
            assert_eq!(count.get_wait().copied().map_err(|it| it.kind()), opens.then_some(1).ok_or(ErrorKind::Abandoned));
        });
    }
}

fn values_that_own_each_other_are_dropped(s) {
    struct Link(#[expect(dead_code, reason = "it is only dropped")] Async<Node<Link>>);
    let drops = Drops::default();
    let list = (0..s.depth).fold(None, |next, _| Some(Link(Async::new(Node(next, drops.token())))));
    on_a_small_stack(|| drop(list));
    assert_eq!(drops.count(), s.depth);
}

fn results_that_own_each_others_handles_are_dropped(s) {
    struct Link(#[expect(dead_code, reason = "it is only dropped")] JoinHandle<Node<Link>>);
    let drops = Drops::default();
    let link = |next, token| Some(Link(s.submit((), |()| Node(next, token))));
    let list = (0..s.depth).fold(None, |next, _| link(next, drops.token()));
    s.run_all();
    on_a_small_stack(|| drop(list));
    assert_eq!(drops.count(), s.depth);
}

fn results_that_own_each_others_handles_are_dropped_by_the_end_of_their_scope(s) {
    struct Link<'a>(#[expect(dead_code, reason = "it is only dropped")] ScopedJoinHandle<'a, Node<Link<'a>>>);
    let drops = Drops::default();
    on_a_small_stack(|| {
        s.scope(|scope| {
            let link = |next, token| Some(Link(scope.submit((), |()| Node(next, token))));
            let _list = (0..s.depth).fold(None, |next, _| link(next, drops.token()));
            s.run_all();
        })
        .unwrap();
    });
    assert_eq!(drops.count(), s.depth);
}

fn a_destructor_deep_among_values_can_wait_for_one_that_it_has_dropped(s) {
    fn chain(length: usize, s: Route) -> Async<Box<dyn Send + Sync>> {
        let ((gate, key), next) = (gate(), (length > 0).then(|| chain(length - 1, s)));
        let opener = Async::new(on_drop(|| key.skip()));
        Async::new(Box::new(on_drop(move || {
            drop((opener, next));
            s.block_on(gate.read()).unwrap();
        })))
    }
    drop(chain(50, s.route()));
}

fn a_destructor_deep_among_values_can_block_on_one_that_it_has_dropped(_s) {
    fn chain(length: usize) -> Async<Box<dyn Send + Sync>> {
        let (sender, receiver) = std::sync::mpsc::channel::<()>();
        let (sender, receiver) = (Async::new(sender), std::sync::Mutex::new(receiver));
        let next = (length > 0).then(|| chain(length - 1));
        Async::new(Box::new(on_drop(move || {
            drop((sender, next));
            epochal::blocking(|| receiver.lock().unwrap().recv().unwrap_err());
        })))
    }
    drop(chain(50));
}

fn a_chain_completes(s) {
    on_a_small_stack(|| {
        let (value, first, drops) = writers(s);
        first.skip();
        assert_eq!((*value.get_wait().unwrap(), drops.count()), (s.depth, s.depth));
    });
}

fn a_chain_fails(s) {
    on_a_small_stack(|| {
        let (value, first, drops) = writers(s);
        first.fail("at the head");
        assert_eq!(value.get_wait().unwrap_err().cause().to_string(), "at the head");
        assert_eq!(drops.count(), s.depth);
    });
}

fn a_chain_is_cancelled_from_its_end(s) {
    on_a_small_stack(|| {
        let (mut value, drops) = (Async::new(0), Drops::default());
        let first = value.write();
        let submit = |capture| s.submit(value.write(), move |_| drop(capture));
        let tasks = Vec::from_iter((0..s.depth).map(|_| drops.token()).map(submit));
        tasks.iter().rev().for_each(JoinHandle::cancel);
        first.skip();
        assert_eq!(value.get_wait().unwrap_err().kind(), ErrorKind::Cancelled);
        assert_eq!(drops.count(), s.depth);
    });
}

fn a_chain_is_dropped_with_its_scheduler(s) {
    on_a_small_stack(|| {
        let other = s.another();
        let (value, first, drops) = writers(&other);
        drop((other, value));
        first.skip();
        assert_eq!(drops.count(), s.depth);
    });
}

fn a_nest_completes(s) {
    on_a_small_stack(|| {
        let (task, key) = suspended_nest(s, &Drops::default());
        key.skip();
        assert_eq!(join(s, task), s.depth);
    });
}

fn a_nest_fails(s) {
    fn passing_on(depth: usize, gate: ReadBuffer<()>) -> Pin<Box<dyn Future<Output = Result<(), epochal::Error>> + Send>> {
        Box::pin(async move {
            match depth {
                0 => gate.await.map(drop),
                _ => Task::new(passing_on(depth - 1, gate)).await?,
            }
        })
    }
    on_a_small_stack(|| {
        let (gate, key) = gate();
        let task = s.spawn(passing_on(s.depth / 10, gate.read()));
        s.run_all();
        key.fail("at the bottom");
        assert_eq!(join(s, task).unwrap_err().cause().to_string(), "at the bottom");
    });
}

fn a_nest_is_dropped_with_its_scheduler(s) {
    on_a_small_stack(|| {
        let (other, drops) = (s.another().with_depth(s.depth / 10), Drops::default());
        let (task, key) = suspended_nest(&other, &drops);
        drop(other);
        key.skip();
        assert_eq!((s.block_on(task).unwrap_err().kind(), drops.count()), (ErrorKind::Cancelled, 1));
    });
}

fn a_nest_is_cancelled(s) {
    on_a_small_stack(|| {
        let drops = Drops::default();
        let (task, key) = suspended_nest(s, &drops);
        task.cancel();
        assert_eq!(drops.count(), 1);
        key.skip();
    });
}


    fn passing_through_partitions_and_commutative_writes_that_have_left(s) {
        on_a_small_stack(|| {
            let mut value = Async::new([0]);
            let first = value.write();
            for _ in 0..s.depth / 10 {
                value = value.partition(1, 1).into_whole();
                s.submit(value.commute(), |_| ()).cancel();
            }
            first.skip();
            assert_eq!(value.get_wait().unwrap_err().kind(), ErrorKind::Cancelled);
        });
    }
}
