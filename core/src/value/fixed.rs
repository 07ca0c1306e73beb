//! A value in a static, with room for a fixed number of epochs and waits.

use super::cell::ValueCell;
use super::mode::Overwrite;
use super::{Invariant, ReadBuffer, WriteBuffer};
use crate::epoch::{Epoch, EpochPtr, Storage, ValueHeader, WakerNode};
use crate::fixed::Full;
use crate::observe::{Origin, Stamp};
use crate::sync::{Acquire, AtomicU32, Relaxed, Release, array_of, const_fn};
use crate::task::Released;
use crate::unwind;
use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::mem::{self, MaybeUninit};
use core::{fmt, ptr::NonNull};

/// Room for one `T` after another. Giving it back pairs with taking it.
#[repr(C)]
struct Room<T> {
    content: UnsafeCell<MaybeUninit<T>>,
    taken: AtomicU32,
}

impl<T> Room<T> {
    const_fn! {
        fn new() -> Self {
            Self { content: UnsafeCell::new(MaybeUninit::uninit()), taken: AtomicU32::new(0) }
        }
    }

    fn take(&self) -> Option<NonNull<T>> {
        let free = self.taken.compare_exchange(0, 1, Acquire, Relaxed).is_ok();
        free.then(|| NonNull::from(self).cast())
    }

    /// # Safety
    /// `content` came from `take`, needs no destructor, and is not used again.
    unsafe fn give_back(content: NonNull<T>) {
        // SAFETY: a room starts with its content.
        unsafe { (*content.cast::<Self>().as_ptr()).taken.store(0, Release) }
    }
}

/// Room in a static for one value.
///
/// `EPOCHS` bounds how far ahead its writes can be taken: the current epoch and each write that
/// waits behind it take one. `WAITS` is how many of its buffers can be awaited at once while their
/// tasks sleep; any more are polled. Declared tasks need none.
#[repr(C)]
pub struct ValueStorage<T, const EPOCHS: usize, const WAITS: usize = 2> {
    value: Room<ValueCell<T>>,
    epochs: [Room<Epoch>; EPOCHS],
    waits: [Room<WakerNode>; WAITS],
}

// SAFETY: each room has one taker at a time, and the value is shared as an `Async` shares it.
unsafe impl<T: Send + Sync, const E: usize, const W: usize> Sync for ValueStorage<T, E, W> {}

impl<T: 'static, const EPOCHS: usize, const WAITS: usize> ValueStorage<T, EPOCHS, WAITS> {
    const STORAGE: Storage = Storage {
        new_waker_node: |value| {
            // SAFETY: `start` put the value first in a `Self`, which lives for ever.
            let node =
                unsafe { value.cast::<Self>().as_ref() }.waits.iter().find_map(Room::take)?;
            // SAFETY: the room is ours. A node's waker is gone by the time it is freed.
            unsafe { node.write(WakerNode::new(Room::give_back)) };
            Some(node)
        },
        free_epoch: Room::give_back,
        destroy: |value| {
            let cell = value.cast::<ValueCell<T>>();
            // SAFETY: `start` filled this room, and the last epoch is gone.
            unsafe {
                unwind::contain(|| cell.drop_in_place());
                Room::give_back(cell);
            }
        },
        has_destructor: mem::needs_drop::<T>(),
        may_outlive_buffers: true,
    };

    const_fn! {
        /// Storage with no value in it.
        #[allow(clippy::new_without_default, reason = "it is only of use in a static")]
        pub fn new() -> Self {
            const { assert!(EPOCHS > 0, "a value needs room for at least one epoch") };
            Self { value: Room::new(), epochs: array_of!(Room::new()), waits: array_of!(Room::new()) }
        }
    }

    /// Puts a value here. The storage is free again once that has been dropped, with all of its
    /// buffers.
    ///
    /// # Errors
    /// Gives `value` back if the storage is in use.
    pub fn start(&'static self, value: T) -> Result<FixedAsync<T>, Full<T>> {
        if self.value.take().is_none() {
            return Err(Full(value));
        }
        // A pointer to the whole, so that the other rooms can be reached from the value's.
        let cell = NonNull::from(self).cast::<ValueCell<T>>();
        let header = ValueHeader::new(const { &Self::STORAGE });
        let first = self.epochs[0].take().expect("a value's epochs go before it does");
        // SAFETY: both rooms are ours, and `STORAGE` gives them back.
        let last = unsafe {
            cell.write(ValueCell { header, content: UnsafeCell::new(Some(value)) });
            EpochPtr::first(first, cell.cast())
        };
        Ok(FixedAsync { last, epochs: &self.epochs, marker: PhantomData })
    }
}

/// A value in a [`ValueStorage`], and the order in which tasks may access it. It is like an
/// `Async`, and has the same buffers, but taking a write can fail.
pub struct FixedAsync<T> {
    last: EpochPtr,
    epochs: &'static [Room<Epoch>],
    marker: Invariant<T>,
}

// SAFETY: like an `Arc<RwLock<T>>`, it lets other threads share, change and drop the `T`.
unsafe impl<T: Send + Sync> Send for FixedAsync<T> {}
// SAFETY: as above; a shared one only adds readers, atomically.
unsafe impl<T: Send + Sync> Sync for FixedAsync<T> {}

impl<T> FixedAsync<T> {
    /// A place to read the value, after every write taken so far. Reads need no room.
    pub fn read(&self) -> ReadBuffer<T> {
        // SAFETY: we hold the last epoch, and the buffer gets a hold of its own.
        unsafe {
            self.last.add_reader();
            ReadBuffer::new(self.last, Stamp::NONE)
        }
    }

    /// A place to change the value, after every access taken so far.
    ///
    /// # Errors
    /// If every epoch is in use, which changes nothing. Once a new read's turn has come, all but
    /// one are free again.
    #[track_caller]
    pub fn try_write(&mut self) -> Result<WriteBuffer<T>, Full> {
        let room = || self.epochs.iter().find_map(Room::take);
        // SAFETY: we hold the last epoch exclusively, and the buffer gets the writer's hold.
        unsafe {
            self.last = self.last.advance(room).ok_or(Full(()))?;
            Ok(WriteBuffer::new(self.last, super::home::Home::NONE, Origin::new(Stamp::NONE, None)))
        }
    }

    /// A place to replace the value, even if it is empty or has failed. The access sees `None`.
    ///
    /// # Errors
    /// As for [`try_write`](Self::try_write).
    #[track_caller]
    pub fn try_overwrite(&mut self) -> Result<WriteBuffer<T, Overwrite>, Full> {
        self.try_write().map(WriteBuffer::into_mode)
    }
}

impl<T> Drop for FixedAsync<T> {
    fn drop(&mut self) {
        // SAFETY: this is our hold.
        Released::dispatch_after(|released| unsafe { self.last.release(released) });
    }
}

impl<T> fmt::Debug for FixedAsync<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FixedAsync").field("readable", &self.read().is_ready()).finish()
    }
}

impl<T, const E: usize, const W: usize> fmt::Debug for ValueStorage<T, E, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ValueStorage").finish_non_exhaustive()
    }
}
