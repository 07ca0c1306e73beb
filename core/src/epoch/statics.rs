//! A value's storage in a static: rooms for it, its epochs and its wakers' nodes.

use super::storage::{EpochSource, Storage, ValueCell, ValueHeader};
use super::{Chain, Epoch, WakerNode};
use crate::raw::{contain, parking};
use crate::sys::sync::{Acquire, AtomicU32, Relaxed, Release, array_of, const_fn};
use core::cell::UnsafeCell;
use core::mem::{self, MaybeUninit};
use core::ptr::NonNull;

const FREE: u32 = 0;
const TAKEN: u32 = 1;
/// A value's room has its content from a constant, and no header yet.
const PRESET: u32 = 2;

/// Room for one `T` after another. Giving it back pairs with taking it.
#[repr(C)]
pub(crate) struct Room<T> {
    content: UnsafeCell<MaybeUninit<T>>,
    state: AtomicU32,
}

// SAFETY: it has one taker at a time, and an epoch has its own protocol.
unsafe impl Sync for Room<Epoch> {}

impl<T> Room<T> {
    const_fn! {
        fn new(state: u32) -> Self {
            Self { content: UnsafeCell::new(MaybeUninit::uninit()), state: AtomicU32::new(state) }
        }
    }

    fn take_if(&self, state: u32) -> Option<NonNull<T>> {
        let is_ours = self.state.compare_exchange(state, TAKEN, Acquire, Relaxed).is_ok();
        is_ours.then(|| NonNull::from(self).cast())
    }

    fn take(&self) -> Option<NonNull<T>> {
        self.take_if(FREE)
    }

    /// # Safety
    /// `content` came from `take`, needs no destructor, and is not used again.
    unsafe fn give_back(content: NonNull<T>) {
        // SAFETY: a room starts with its content.
        unsafe { (*content.cast::<Self>().as_ptr()).state.store(FREE, Release) }
    }
}

pub(crate) type StaticEpochs = &'static [Room<Epoch>];

impl EpochSource for StaticEpochs {
    fn allocate(&self) -> Option<NonNull<Epoch>> {
        self.iter().find_map(Room::take)
    }
}

impl<T> Chain<T, StaticEpochs> {
    /// Whether the next write will find room. Only this chain can use that up.
    pub(crate) fn has_room(&mut self) -> bool {
        self.source().iter().any(|room| room.state.load(Acquire) == FREE)
            || self.get_mut().is_some()
    }

    pub(crate) fn epochs(&self) -> usize {
        self.source().len()
    }
}

#[repr(C)]
pub(crate) struct StaticValue<T, const EPOCHS: usize, const WAITS: usize> {
    value: Room<ValueCell<T>>,
    epochs: [Room<Epoch>; EPOCHS],
    waits: [Room<WakerNode>; WAITS],
}

// SAFETY: each room has one taker at a time, and the value is shared as an `Async` shares it.
unsafe impl<T: Send + Sync, const E: usize, const W: usize> Sync for StaticValue<T, E, W> {}

impl<T: 'static, const EPOCHS: usize, const WAITS: usize> StaticValue<T, EPOCHS, WAITS> {
    const STORAGE: Storage = Storage {
        new_waker_node: |value| {
            // SAFETY: `begin` put the value first in a `Self`, which lives for ever.
            let rooms = &unsafe { value.cast::<Self>().as_ref() }.waits;
            let Some(node) = rooms.iter().find_map(Room::take) else { return spare_node() };
            // SAFETY: the room is ours. A node's waker is gone by the time it is freed.
            unsafe { node.write(WakerNode::new(Room::give_back)) };
            Some(node)
        },
        free_epoch: |epoch| {
            // SAFETY: it is one of our rooms.
            unsafe { Room::give_back(epoch) };
            // Otherwise the gate that opens next does it.
            cfg!(feature = "std").then(parking::unpark_all);
        },
        destroy: |value| {
            let cell = value.cast::<ValueCell<T>>();
            // SAFETY: this room was filled, and the last epoch is gone.
            unsafe {
                contain(|| cell.drop_in_place());
                Room::give_back(cell);
            }
        },
        has_destructor: mem::needs_drop::<T>(),
        may_outlive_buffers: true,
        #[cfg(feature = "std")]
        sizing: None,
    };

    const_fn! {
        pub(crate) fn new() -> Self {
            Self::in_state(FREE)
        }
    }

    const_fn! {
        pub(crate) fn preset(value: T) -> Self {
            let this = Self::in_state(PRESET);
            // SAFETY: it is ours.
            unsafe { this.content().write(Some(value)) };
            this
        }
    }

    const_fn! {
        fn in_state(state: u32) -> Self {
            const { assert!(EPOCHS > 0, "a value needs room for at least one epoch") };
            Self { value: Room::new(state), epochs: array_of!(Room::new(FREE)), waits: array_of!(Room::new(FREE)) }
        }
    }

    #[inline(always)]
    const fn content(&self) -> *mut Option<T> {
        // SAFETY: this stays within the room, and reads nothing.
        UnsafeCell::raw_get(unsafe {
            &raw const (*self.value.content.get().cast::<ValueCell<T>>()).content
        })
    }

    /// Gives `seed` back if the storage is in use. If `make` panics, it stays so.
    #[inline(always)]
    pub(crate) fn start<S>(
        &'static self,
        seed: S,
        make: impl FnOnce(S) -> T,
    ) -> Result<Chain<T, StaticEpochs>, S> {
        if self.value.take().is_none() {
            return Err(seed);
        }
        // SAFETY: the room is ours.
        unsafe {
            *self.content().cast::<MaybeUninit<Option<T>>>() = MaybeUninit::new(Some(make(seed)));
            Ok(self.begin())
        }
    }

    /// `None` but for the first call on a preset value.
    pub(crate) fn take_preset(&'static self) -> Option<Chain<T, StaticEpochs>> {
        // SAFETY: the room is ours, and has its content.
        self.value.take_if(PRESET).map(|_| unsafe { self.begin() })
    }

    /// # Safety
    /// The caller has taken the value's room, and that has its content.
    unsafe fn begin(&'static self) -> Chain<T, StaticEpochs> {
        // A pointer to the whole, so that the other rooms can be reached from the value's.
        let cell = NonNull::from(self).cast::<ValueCell<T>>();
        // SAFETY: both rooms are ours, since a value's epochs go before it does. `STORAGE` gives them back.
        unsafe {
            self.epochs[0].state.store(TAKEN, Relaxed);
            (&raw mut (*cell.as_ptr()).header).write(ValueHeader::new(const { &Self::STORAGE }));
            Chain::start(cell, NonNull::from(&self.epochs[0]).cast(), &self.epochs)
        }
    }
}

/// For a wait beyond the value's rooms. Without `std` that is parked instead, which would cost every gate here a fence.
fn spare_node() -> Option<NonNull<WakerNode>> {
    #[cfg(feature = "std")]
    return Some(crate::sys::block::boxed(WakerNode::new(crate::sys::block::destroy::<WakerNode>)));
    #[cfg(not(feature = "std"))]
    None
}
