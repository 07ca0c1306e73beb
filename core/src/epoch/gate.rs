//! A gate is one word: a list of waiters while it is closed, then "open" for good. A waiter is an input of
//! a declared task, or a waker.
//!
//! Nothing is ever unlinked from a gate, so a waiter must outlive its wait. An input lives in its
//! task's block, which it keeps alive. A waker lives in a node of its own, and an abandoned node
//! is reused by the epoch's next wait, so they do not pile up while a gate stays closed.

use super::{Claim, EpochPtr};
use crate::raw::{RawTask, ReadyTasks, parking};
use crate::sys::list::{Linked, List, Next, Stack};
use crate::sys::sync::{AcqRel, Acquire, AtomicPtr, AtomicUsize, Guarded, Relaxed};
use crate::sys::waker_slot::{FIRED, WakerSlot};
use core::ptr::{self, NonNull};
use core::task::Waker;

const OPEN: *mut Waiter = ptr::without_provenance_mut(1);
/// Beside the list of a closed gate: whoever it was for has gone, and the opener takes their next step.
const LEFT: usize = 2;
/// In a write gate that nobody has looked at, beside the epoch before and a count of `Debt::spent` above this bit.
const UNSETTLED: usize = 4;
const SPENT: usize = 0b111_000;

/// The holds that the chain still has on the epoch before: all of its credit but `spent`.
#[derive(Clone, Copy)]
pub(super) struct Debt {
    pub(super) epoch: EpochPtr,
    pub(super) spent: usize,
}

impl Debt {
    #[cfg(feature = "std")]
    pub(super) const MOST_SPENT: usize = SPENT / 8;

    #[inline(always)]
    fn of(word: *mut Waiter) -> Option<Self> {
        let epoch = NonNull::new(word.map_addr(|addr| addr & !(SPENT | UNSETTLED)).cast());
        let debt = |epoch| Self { epoch: EpochPtr(epoch), spent: (word.addr() & SPENT) / 8 };
        (cfg!(feature = "std") && word.addr() & UNSETTLED != 0).then(|| epoch.map(debt))?
    }
}

/// `open` releases the value to every load that finds the gate open, and acquires the waiters and
/// the early failure that `push` and `leave` released.
pub(super) struct Gate(AtomicPtr<Waiter>);

impl Gate {
    #[inline]
    pub(super) fn new(open: bool) -> Self {
        Self(AtomicPtr::new(if open { OPEN } else { ptr::null_mut() }))
    }

    /// The epoch starts a cache line. Until the debt is taken, nothing but `is_open` may be used.
    #[cfg(feature = "std")]
    #[inline(always)]
    pub(super) fn unsettled(Debt { epoch, spent }: Debt) -> Self {
        Self(AtomicPtr::new(
            epoch.0.as_ptr().map_addr(|addr| addr | UNSETTLED | (8 * spent)).cast(),
        ))
    }

    /// Whoever has the write's buffer has seen the gate made, so Relaxed.
    #[inline(always)]
    pub(super) fn debt(&self) -> Option<Debt> {
        Debt::of(self.0.load(Relaxed))
    }

    /// Gives the debt to one caller, and leaves the gate closed.
    pub(super) fn take_debt(&self) -> Option<Debt> {
        let take = |word| Debt::of(word).map(|_| ptr::null_mut());
        Debt::of(self.0.fetch_update(Relaxed, Relaxed, take).ok()?)
    }

    /// For a gate that has a debt, and that no other thread can reach. Whatever shares it later publishes this.
    #[inline(always)]
    pub(super) fn reset(&self, open: bool) {
        self.0.store(if open { OPEN } else { ptr::null_mut() }, Relaxed);
    }

    #[inline]
    pub(super) fn is_left(&self) -> bool {
        self.0.load(Acquire).addr() & LEFT != 0
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.0.load(Acquire) == OPEN
    }

    /// Returns false if the gate is open.
    ///
    /// # Safety
    /// `waiter` is in no list and stays valid until it is notified. Nobody has left the gate.
    #[inline]
    pub(super) unsafe fn push(&self, waiter: NonNull<Waiter>) -> bool {
        let link = |head| {
            (head != OPEN).then(|| {
                // SAFETY: the waiter is ours until the update succeeds.
                unsafe { waiter.as_ref().next().replace(NonNull::new(head)) };
                waiter.as_ptr()
            })
        };
        self.0.fetch_update(AcqRel, Acquire, link).is_ok()
    }

    /// Returns false if the gate is open.
    pub(super) fn leave(&self) -> bool {
        let mark = |head: *mut Waiter| (head != OPEN).then(|| head.map_addr(|addr| addr | LEFT));
        self.0.fetch_update(AcqRel, Acquire, mark).is_ok()
    }

    /// Returns the waiters, newest first, and whether the gate was left.
    ///
    /// # Safety
    /// The gate is closed.
    #[inline]
    pub(super) unsafe fn open(&self) -> (List<Waiter>, bool) {
        let head = self.0.swap(OPEN, AcqRel);
        // SAFETY: the swap made the list ours.
        (unsafe { List::from_head(head.map_addr(|addr| addr & !LEFT)) }, head.addr() & LEFT != 0)
    }

    /// The waiters, all abandoned, of a read gate that nobody else will look at again.
    ///
    /// # Safety
    /// The caller has seen that it `is_left`.
    #[inline]
    pub(super) unsafe fn take_unshared(&self) -> List<Waiter> {
        // SAFETY: passed on from the caller, which is also why Relaxed is enough.
        unsafe { List::from_head(self.0.load(Relaxed).map_addr(|addr| addr & !LEFT)) }
    }
}

/// Its alignment keeps a gate's flags out of its address.
#[cfg_attr(feature = "std", repr(align(8)))]
pub(crate) struct Waiter {
    next: Next<Waiter>,
    /// `None` in a `WakerNode`.
    task: Guarded<Option<RawTask>>,
}

impl Linked for Waiter {
    #[inline]
    fn next(&self) -> &Next<Self> {
        &self.next
    }
}

impl Waiter {
    #[inline]
    pub(crate) fn new(task: Option<RawTask>) -> Self {
        Self { next: Guarded::new(None), task: Guarded::new(task) }
    }

    /// # Safety
    /// The waiters came out of a gate whose turn has come.
    #[inline(always)]
    pub(super) unsafe fn notify_all(mut waiters: List<Self>, ready: &mut ReadyTasks) {
        while let Some(waiter) = waiters.pop() {
            // SAFETY: a waiter is valid until it is notified, and is not touched after that.
            unsafe {
                match waiter.as_ref().task.get() {
                    Some(task) => ready.add(task.input_ready()),
                    None => ready.wake(WakerNode::fire(waiter.cast())),
                }
            }
        }
        (!cfg!(feature = "std")).then(parking::unpark_all);
    }
}

/// One of a node's two owners: the gate, and the wait or else the epoch's spares.
const OWNER: usize = FIRED << 1;

#[repr(C)]
pub(crate) struct WakerNode {
    waiter: Waiter,
    /// The slot's bits, and the owners above them. Its updates pair with each other.
    word: AtomicUsize,
    slot: WakerSlot,
    next_spare: Next<WakerNode>,
    free: unsafe fn(NonNull<WakerNode>),
}

impl Linked for WakerNode {
    fn next(&self) -> &Next<Self> {
        &self.next_spare
    }
}

impl WakerNode {
    pub(crate) fn new(free: unsafe fn(NonNull<Self>)) -> Self {
        Self {
            waiter: Waiter::new(None),
            word: AtomicUsize::new(2 * OWNER),
            slot: WakerSlot::new(),
            next_spare: Guarded::new(None),
            free,
        }
    }

    /// Gives up the gate's share.
    unsafe fn fire(node: NonNull<Self>) -> Option<Waker> {
        // SAFETY: the gate's share keeps the node until we release it.
        unsafe {
            let this = node.as_ref();
            let waker = this.slot.fired(this.word.fetch_or(FIRED, AcqRel));
            Self::release(node);
            waker
        }
    }

    unsafe fn release(node: NonNull<Self>) {
        // SAFETY: the caller gives up its share, and only the last owner goes on.
        unsafe {
            if node.as_ref().word.fetch_sub(OWNER, AcqRel) < 2 * OWNER {
                (node.as_ref().free)(node);
            }
        }
    }

    #[inline]
    pub(super) fn release_spares(spares: &Stack<Self>) {
        let mut spares = spares.take_all();
        while let Some(node) = spares.pop() {
            // SAFETY: the spares own a share of each node.
            unsafe { Self::release(node) };
        }
    }
}

/// # Safety
/// The caller holds the claim, and `node` is `None` or was set by `poll_turn` for this claim.
impl Claim {
    /// Returns whether the turn has come. If not, `waker` is woken when it does.
    pub(super) unsafe fn poll_turn(
        self,
        node: &mut Option<NonNull<WakerNode>>,
        waker: &Waker,
    ) -> bool {
        // SAFETY: the wait's share keeps the node, and makes us its slot's only waiter.
        unsafe {
            if self.has_turn() {
                return true;
            }
            *node = node.or_else(|| self.node_in_gate());
            match node {
                Some(node) => !node.as_ref().slot.arm(&node.as_ref().word, waker),
                // The gate has opened, or without `std` a static value has no node left.
                None => {
                    (!cfg!(feature = "std")).then(|| parking::park(waker));
                    self.has_turn()
                }
            }
        }
    }

    /// Returns `None` if the gate has opened, or there is no room for a node.
    unsafe fn node_in_gate(self) -> Option<NonNull<WakerNode>> {
        // SAFETY: the claim keeps the epoch and the value. A node that did not get in is unshared.
        unsafe {
            let epoch = self.epoch.get();
            if !self.writes {
                let mut spares = epoch.spare_nodes.take_all();
                if let Some(node) = spares.pop() {
                    epoch.spare_nodes.push_all(spares);
                    return Some(node);
                }
            }
            let node = (epoch.value.as_ref().storage.new_waker_node)(epoch.value)?;
            if self.enqueue(node.cast()) {
                return Some(node);
            }
            (node.as_ref().free)(node);
            None
        }
    }

    /// Ends the wait, and gives up its share of the node.
    pub(super) unsafe fn stop_waiting(self, node: NonNull<WakerNode>) {
        // SAFETY: the wait's share passes to the spares or is released.
        unsafe {
            if node.as_ref().slot.disarm(&node.as_ref().word) && !self.writes {
                self.epoch.get().spare_nodes.push(node);
            } else {
                WakerNode::release(node);
            }
        }
    }
}
