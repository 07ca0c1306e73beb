//! `Async<T>`: a value on the heap, and the end of its chain of epochs.

use super::cell::ValueCell;
use super::home::Home;
use super::mode::Overwrite;
use super::shared::Joinable;
use super::{Invariant, ReadBuffer, WriteBuffer};
use crate::epoch::{EpochPtr, Storage, ValueHeader, WakerNode};
use crate::observe::{Origin, Stamp};
use crate::task::Released;
use crate::{block, unwind};
use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::{fmt, mem};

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
    pub(super) last: EpochPtr,
    pub(super) home: Home,
    stamp: Stamp,
    pub(super) joinable: Joinable,
    marker: Invariant<T>,
}

// SAFETY: like an `Arc<RwLock<T>>`, it lets other threads share, change and drop the `T`.
unsafe impl<T: Send + Sync> Send for Async<T> {}
// SAFETY: as above; a shared `Async` only adds readers, atomically.
unsafe impl<T: Send + Sync> Sync for Async<T> {}

impl<T: 'static> Async<T> {
    /// A value that holds `value`.
    pub fn new(value: T) -> Self {
        Self::stored(Some(value), const { &Self::storage(true) })
    }

    /// A value with no content yet. [`overwrite`](Self::overwrite) gives it one.
    pub fn empty() -> Self {
        Self::stored(None, const { &Self::storage(true) })
    }
}

impl<T> Async<T> {
    /// A value that may borrow, for the tasks of a [`scope`](crate::Scheduler::scope).
    ///
    /// If `T` has a destructor and a free-form task panics while writing it, the value's error says
    /// where the write was taken, and the panic's text is in the scope's error alone.
    pub fn scoped(value: T) -> Self {
        Self::stored(Some(value), const { &Self::storage(!mem::needs_drop::<T>()) })
    }

    pub(super) const fn storage(may_outlive_buffers: bool) -> Storage {
        Storage {
            new_waker_node: |_| Some(block::boxed(WakerNode::new(block::destroy::<WakerNode>))),
            // SAFETY: each epoch is a block of its own, with nothing left in it to drop.
            free_epoch: |epoch| unsafe { block::free(epoch) },
            destroy: |value| {
                let cell = value.cast::<ValueCell<T>>();
                // SAFETY: `stored` made this block, and the last epoch is gone.
                unsafe {
                    unwind::contain(|| cell.drop_in_place());
                    block::free(cell);
                }
            },
            has_destructor: mem::needs_drop::<T>(),
            may_outlive_buffers,
        }
    }

    pub(super) fn stored(content: Option<T>, storage: &'static Storage) -> Self {
        let header = ValueHeader::new(storage);
        let cell = block::boxed(ValueCell { header, content: UnsafeCell::new(content) });
        // SAFETY: both blocks are new, and `storage` frees them.
        let last = unsafe { EpochPtr::first(block::allocate(), cell.cast()) };
        Self { last, home: Home::NONE, stamp: Stamp::new(), joinable: None, marker: PhantomData }
    }

    /// Gives the value a name, for reports and traces.
    ///
    /// # Panics
    /// If it has one already.
    #[cfg(feature = "std")]
    #[must_use]
    #[track_caller]
    pub fn named(mut self, name: impl Into<alloc::string::String>) -> Self {
        assert!(!self.stamp.is_named(), "a value can be named only once");
        // SAFETY: we hold the last epoch, and every stamp of the value is a copy of an earlier one
        // of ours.
        unsafe { self.last.value().as_ref().ledger.set_name(name.into()) };
        self.stamp = self.stamp.named();
        self
    }

    #[cfg(feature = "std")]
    pub(super) fn name(&self) -> Option<alloc::sync::Arc<alloc::string::String>> {
        // SAFETY: we hold the last epoch, and only we can set the name.
        unsafe { self.last.value().as_ref().ledger.name() }
    }

    /// A place to read the value, after every write taken so far.
    #[inline]
    pub fn read(&self) -> ReadBuffer<T> {
        // SAFETY: we hold the last epoch, and the buffer gets a hold of its own.
        unsafe {
            self.last.add_reader();
            ReadBuffer::new(self.last, self.stamp.of_read())
        }
    }

    /// A place to change the value, after every access taken so far.
    ///
    /// `write().optional()` sees an `Option<T>`, and so can accumulate into a value that may be
    /// empty, or take the content out.
    #[inline(always)]
    #[track_caller]
    pub fn write(&mut self) -> WriteBuffer<T> {
        // SAFETY: we hold the last epoch exclusively, and the buffer gets the writer's hold.
        unsafe {
            let origin = Origin::new(self.stamp.of_next_write(), Some(self.last.taken_at()));
            self.last = self.last.advance(|| Some(block::allocate())).expect("the heap has room");
            WriteBuffer::new(self.last, self.home, origin)
        }
    }

    /// A place to replace the value, after every access taken so far. It needs no earlier content,
    /// so it fills an empty value and heals a failed one. The access sees `None`, and sets it.
    #[inline]
    #[track_caller]
    pub fn overwrite(&mut self) -> WriteBuffer<T, Overwrite> {
        self.write().into_mode()
    }

    /// The NUMA node that the value's writers prefer. At first there is none.
    pub fn home(&self) -> Option<usize> {
        self.home.node()
    }

    /// Sends the declared tasks that get the next writes to a NUMA node, unless they have a
    /// preference of their own. It moves no memory, and a scheduler without nodes ignores it.
    pub fn set_home(&mut self, node: Option<usize>) {
        self.home = Home::new(node);
    }
}

impl<T: Default + 'static> Default for Async<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Drop for Async<T> {
    fn drop(&mut self) {
        // SAFETY: this is our hold.
        Released::dispatch_after(|released| unsafe { self.last.release(released) });
    }
}

impl<T> fmt::Debug for Async<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Async").field("readable", &self.read().is_ready()).finish()
    }
}
