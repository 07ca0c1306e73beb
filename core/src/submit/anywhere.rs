//! The `Submit` trait: what an algorithm does with any destination.

use super::{Recorder, Scheduler};
use crate::access::recorded::Repeatable;
use crate::access::{Accesses, Destination, Host, TakesPlainBuffers, View};
use crate::data::{Async, Delegate, delegate};
use crate::raw::Priority;
use crate::sys::{Route, error::BoxError};
use crate::task::Scope;
use alloc::vec::Vec;

/// Takes the tasks of an algorithm that is written once: any [`Scheduler`], a [`Scope`], a [`Recorder`], or a cluster.
///
/// Tasks and values may borrow whatever outlives `'scope`, which is `'static` unless this is a `Scope`. A body is `FnMut`,
/// since a recording calls it in each round. There are no handles: results and failures arrive in values.
///
/// ```
/// # use epochal_core::anywhere::*;
/// # use epochal_core::{Async, Error, Scheduler};
/// fn grow<'scope>(to: &impl Submit<'scope>, rate: &'scope f64, x: &mut Async<f64>) {
///     to.task(x.write(), move |x| *x *= rate);
/// }
///
/// fn program(s: &impl Scheduler, x: &mut Async<f64>, rate: f64) -> Result<(), Error> {
///     grow(s, &2.0, x);
///     s.repeat(10, |g| grow(g, &1.5, x));
///     s.scope(|scope| grow(scope, &rate, x))
/// }
/// ```
///
/// `D` says which values its tasks can declare. A backend with values of its own, such as those of other ranks, implements
/// this for its own [`Destination`], and sees all of a task's [`Accesses`] before it makes the task. An algorithm for any `D`
/// takes its values as [`Value`](crate::anywhere::Value)s and [`Parts`](crate::anywhere::Parts).
pub trait Submit<'scope, D: Destination = Host> {
    /// What the body of [`nest`](Self::nest) submits to.
    type Inner: Submit<'scope, D>;

    /// Like [`task`](Self::task), but an error that `body` returns fails the task.
    #[track_caller]
    fn try_task<A, F>(&self, accesses: A, body: F)
    where
        A: Accesses<D, Buffers: Repeatable + 'scope> + 'scope,
        F: FnMut(View<'_, A::Buffers>) -> Result<(), BoxError> + Send + 'scope;

    /// Submits a task that submits further tasks on `values`, which are [delegated](delegate) to it. The program equals one
    /// that called `body` here, and a recording does just that. There `body` may not swap or replace a value, since only tasks
    /// repeat. The destination that it gets has no name and no priority.
    ///
    /// ```
    /// # use epochal_core::anywhere::*;
    /// # use epochal_core::Async;
    /// fn scale<'scope>(to: &impl Submit<'scope>, by: &Async<f64>, rows: &mut [Vec<Async<f64>>]) {
    ///     for row in rows {
    ///         to.nest((by, row), |to, (by, row)| {
    ///             row.iter_mut().for_each(|x| to.task((by.read(), x.write()), |(by, x)| *x *= by));
    ///         });
    ///     }
    /// }
    /// ```
    #[track_caller]
    fn nest<V, F>(&self, values: V, body: F)
    where
        V: Delegate<Buffers: 'scope>,
        F: FnOnce(&Self::Inner, View<'_, V::Buffers>) + Send + 'scope;

    /// This destination, giving `name` to its tasks, for reports and traces.
    fn labelled(&self, name: &'scope str) -> impl Submit<'scope, D>;

    /// This destination, giving `priority` to its tasks. A recording ignores that.
    fn at_priority(&self, priority: Priority) -> impl Submit<'scope, D>;

    /// Submits a declared task, as [`Scheduler::submit`] does.
    #[inline]
    #[track_caller]
    fn task<A, F>(&self, accesses: A, mut body: F)
    where
        A: Accesses<D, Buffers: Repeatable + 'scope> + 'scope,
        F: FnMut(View<'_, A::Buffers>) + Send + 'scope,
    {
        self.try_task(accesses, move |views| (body(views), Ok(())).1);
    }

    /// Submits a declared task, and returns at once with the value that will hold its result or its failure.
    ///
    /// A recording fills that value anew in each round. So `x = to.compute(x.read(), ..)` would read the first `x` in all of them.
    ///
    /// ```
    /// # use epochal_core::anywhere::*;
    /// # use epochal_core::Async;
    /// fn add<'scope>(to: &impl Submit<'scope>, a: &Async<f64>, b: &Async<f64>) -> Async<f64> {
    ///     to.compute((a.read(), b.read()), |(a, b)| a + b)
    /// }
    /// ```
    #[track_caller]
    fn compute<A, F, R>(&self, accesses: A, mut body: F) -> Async<R>
    where
        D: TakesPlainBuffers,
        A: Accesses<D, Buffers: Repeatable + 'scope> + 'scope,
        F: FnMut(View<'_, A::Buffers>) -> R + Send + 'scope,
        R: Send + Sync + 'static,
    {
        self.try_compute(accesses, move |views| Ok(body(views)))
    }

    /// Like [`compute`](Self::compute), but an error that `body` returns fails the task and its result.
    #[track_caller]
    fn try_compute<A, F, R>(&self, accesses: A, mut body: F) -> Async<R>
    where
        D: TakesPlainBuffers,
        A: Accesses<D, Buffers: Repeatable + 'scope> + 'scope,
        F: FnMut(View<'_, A::Buffers>) -> Result<R, BoxError> + Send + 'scope,
        R: Send + Sync + 'static,
    {
        let mut result = Async::empty();
        self.try_task((accesses, result.overwrite()), move |(views, result)| {
            body(views).map(|output| *result = Some(output))
        });
        result
    }
}

/// The methods that each of ours passes on to those of another name.
macro_rules! passed_on {
    ($scope:lifetime) => {
        #[inline]
        fn try_task<A, F>(&self, accesses: A, body: F)
        where
            A: Accesses<Host, Buffers: Repeatable + $scope> + $scope,
            F: FnMut(View<'_, A::Buffers>) -> Result<(), BoxError> + Send + $scope,
        {
            self.try_submit(accesses.into_buffers(&mut Host), body);
        }

        fn labelled(&self, name: &$scope str) -> impl Submit<$scope> {
            self.named(name)
        }
    };
}

impl<S: Scheduler> Submit<'static> for S {
    type Inner = Route;

    passed_on!('static);

    fn nest<V, F>(&self, values: V, body: F)
    where
        V: Delegate<Buffers: 'static>,
        F: FnOnce(&Route, View<'_, V::Buffers>) + Send + 'static,
    {
        let inner = self.route();
        self.submit(delegate(values), move |values| body(&inner, values));
    }

    fn at_priority(&self, priority: Priority) -> impl Submit<'static> {
        self.with_priority(priority)
    }
}

impl<'scope> Submit<'scope> for Scope<'scope, '_> {
    type Inner = Self;

    passed_on!('scope);

    fn nest<V, F>(&self, values: V, body: F)
    where
        V: Delegate<Buffers: 'scope>,
        F: FnOnce(&Self, View<'_, V::Buffers>) + Send + 'scope,
    {
        let inner = self.with(|attributes| *attributes = Default::default());
        self.submit(delegate(values), move |values| body(&inner, values));
    }

    fn at_priority(&self, priority: Priority) -> impl Submit<'scope> {
        self.with_priority(priority)
    }
}

impl Submit<'static> for Recorder<'_> {
    type Inner = Self;

    passed_on!('static);

    fn nest<V, F>(&self, mut values: V, body: F)
    where
        V: Delegate<Buffers: 'static>,
        F: FnOnce(&Self, View<'_, V::Buffers>) + Send + 'static,
    {
        let identities = |values: &V| {
            let mut all = Vec::new();
            values.identify(&mut |number| all.push(number));
            all
        };
        let before = identities(&values);
        body(&self.unnamed(), values.view());
        if identities(&values) != before {
            self.refuse(
                "its body swapped or replaced a value, which in a recording would happen only once; \
                 change the value in a task instead",
            );
        }
    }

    fn at_priority(&self, _: Priority) -> impl Submit<'static> {
        *self
    }
}
