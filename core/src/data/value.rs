//! `Async<T>`: a value on the heap, and the end of its chain of epochs.
#![forbid(unsafe_code)]

use crate::access::mode::Overwrite;
use crate::access::shared::{Fold, LastShared, TermBuffer};
use crate::access::{CommuteBuffer, ReadBuffer, ReduceBuffer, Reduction, WriteBuffer};
use crate::epoch::{Chain, Heap};
use crate::raw::Home;

/// One value, and the order in which tasks may access it.
///
/// [`read`](Self::read) and [`write`](Self::write) hand out buffers, and the order of those calls
/// is the order of access: one writer, then any number of readers at once, then the next writer.
/// Buffers keep the value alive after the `Async` is dropped.
///
/// ```
/// # use epochal_core::Async;
/// let mut total = Async::new(1);
/// let write = total.write();
/// let read = total.read();
/// assert!(!read.is_ready());
///
/// let mut guard = write.try_acquire().expect("nothing comes before it")?;
/// *guard += 1;
/// guard.commit();
/// assert_eq!(*read.try_acquire().expect("the write has ended")?, 2);
/// # Ok::<(), epochal_core::Error>(())
/// ```
pub struct Async<T> {
    pub(super) chain: Chain<T, Heap>,
    pub(super) home: Home,
    last_shared: LastShared,
}

impl<T: 'static> Async<T> {
    /// A value that holds `value`.
    pub fn new(value: T) -> Self {
        Self::of(Chain::new(Some(value)))
    }

    /// A value with no content yet. [`overwrite`](Self::overwrite) gives it one.
    pub fn empty() -> Self {
        Self::of(Chain::new(None))
    }

    /// A value with no content yet, which will take about this many bytes.
    ///
    /// A task that can fill it, through [`overwrite`](Self::overwrite) or `write().optional()`, first waits for room in its
    /// scheduler's memory budget, if that has one. The bytes count there until the value is dropped or emptied.
    ///
    /// ```
    /// # use epochal_core::{Async, Scheduler};
    /// fn zeros(s: &impl Scheduler, length: usize) -> Async<Vec<f64>> {
    ///     let mut zeros = Async::sized(length * size_of::<f64>());
    ///     s.submit(zeros.overwrite(), move |zeros| *zeros = Some(vec![0.0; length]));
    ///     zeros
    /// }
    /// ```
    #[cfg(feature = "std")]
    pub fn sized(bytes: usize) -> Self {
        Self::of(Chain::sized(bytes))
    }
}

impl<T> Async<T> {
    /// A value that may borrow, for the tasks of a [`scope`](crate::Scheduler::scope).
    ///
    /// If `T` has a destructor and a free-form task panics while writing it, the value's error says
    /// where the write was taken, and the panic's text is in the scope's error alone.
    pub fn scoped(value: T) -> Self {
        Self::of(Chain::borrowing(value))
    }

    pub(super) fn of(chain: Chain<T, Heap>) -> Self {
        Self { chain, home: Home::default(), last_shared: LastShared::default() }
    }

    /// This new value, with the home and the name of `other`.
    #[cfg(feature = "std")]
    pub(super) fn like(mut self, other: &Self) -> Self {
        if let Some(name) = other.chain.as_read().debug_info().name.get() {
            self.chain.as_read().debug_info().name.get_or_init(|| name.clone());
        }
        self.home = other.home;
        self
    }

    #[track_caller]
    pub(super) fn term<F: Fold + 'static>(&mut self, fold: F, in_order: bool) -> TermBuffer<F> {
        TermBuffer::take(&mut self.chain, &mut self.last_shared, self.home, fold, in_order)
    }

    /// Gives the value a name, for reports and traces.
    ///
    /// # Panics
    /// If it has one already.
    #[cfg(feature = "std")]
    #[must_use]
    #[track_caller]
    pub fn named(self, name: impl Into<alloc::string::String>) -> Self {
        let named = self.chain.as_read().debug_info().name.set(name.into().into());
        assert!(named.is_ok(), "a value can be named only once");
        self
    }

    /// A place to read the value, after every write taken so far.
    #[inline]
    #[track_caller]
    pub fn read(&self) -> ReadBuffer<T> {
        ReadBuffer::new(self.chain.read())
    }

    /// A place to change the value, after every access taken so far.
    ///
    /// `write().optional()` sees an `Option<T>`, and so can accumulate into a value that may be
    /// empty, or take the content out.
    #[inline(always)]
    #[track_caller]
    pub fn write(&mut self) -> WriteBuffer<T> {
        WriteBuffer::new(self.chain.write().expect("the heap has room"), self.home)
    }

    /// A place to replace the value, after every access taken so far. It needs no earlier content,
    /// so it fills an empty value and heals a failed one. The access sees `None`, and sets it.
    #[inline]
    #[track_caller]
    pub fn overwrite(&mut self) -> WriteBuffer<T, Overwrite> {
        self.write().into_mode()
    }

    /// A place to change the value, in any order with the commutative writes next to it.
    ///
    /// Those taken with no other access between them run one at a time, as they become ready. A task
    /// may declare several without risk of deadlock.
    ///
    /// ```
    /// # use epochal_core::{Async, Scheduler};
    /// fn tally(s: &impl Scheduler, counts: &[Async<u32>], total: &mut Async<u32>) {
    ///     for count in counts {
    ///         // A count that is late does not hold up the others.
    ///         s.submit((count.read(), total.commute()), |(count, total)| *total += count);
    ///     }
    /// }
    /// ```
    #[track_caller]
    pub fn commute(&mut self) -> CommuteBuffer<T> {
        CommuteBuffer::take(&mut self.chain, &mut self.last_shared, self.home)
    }

    /// The NUMA node that the value's writers prefer. At first there is none.
    pub fn home(&self) -> Option<usize> {
        self.home.node()
    }

    /// Sends the declared tasks that get the next writes to a NUMA node, unless they have a
    /// preference of their own. It moves no memory, and a scheduler without nodes ignores it.
    pub fn set_home(&mut self, node: Option<usize>) {
        self.home = Home::new(node.filter(|&node| node != Home::DEVICE));
    }
}

impl<T: Send + Sync + 'static> Async<T> {
    /// A place to add to the value, at once with the reductions next to it.
    ///
    /// The task sees a private accumulator, which may already hold other tasks' terms. All are merged
    /// into the value before its next other access. An empty value becomes the first of them.
    ///
    /// ```
    /// # use epochal_core::{Async, Scheduler, Sum};
    /// fn sum(s: &impl Scheduler, rows: &[Async<Vec<f64>>]) -> Async<f64> {
    ///     let mut total = Async::new(0.0);
    ///     for row in rows {
    ///         s.submit((row.read(), total.reduce(Sum)), |(row, sum)| *sum += row.iter().sum::<f64>());
    ///     }
    ///     total
    /// }
    /// ```
    #[track_caller]
    pub fn reduce<R: Reduction<T>>(&mut self, operation: R) -> ReduceBuffer<T, R> {
        ReduceBuffer::take(&mut self.chain, &mut self.last_shared, self.home, operation, false)
    }

    /// Like [`reduce`](Self::reduce), but each task has a new accumulator, and they are merged in the
    /// order of these calls. So floating-point results are the same on any number of threads.
    ///
    /// An accumulator is kept until those before it have been merged, so there can be one for each task.
    #[track_caller]
    pub fn reduce_in_order<R: Reduction<T>>(&mut self, operation: R) -> ReduceBuffer<T, R> {
        ReduceBuffer::take(&mut self.chain, &mut self.last_shared, self.home, operation, true)
    }
}

impl<T: Default + 'static> Default for Async<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl_debug!([T] Async<T>, |it| { readable: it.chain.as_read().has_turn() });
