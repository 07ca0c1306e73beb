//! Tasks in the order of their admission, whose inputs nobody has looked at yet.
//!
//! A task that is taken in its turn mostly finds its inputs ready, so it never enters a gate, and the queue says which
//! memory to fetch next. To the task, the backlog is the first gate that it watches: it is idle there. A cancellation looks at its inputs
//! itself, and leaves it to its taker only if they are ready.
//!
//! It is a ring. A pusher claims a place at the tail, and then fills it. A taker reads the filled places at the head, and
//! owns what it read if the head has not moved meanwhile.

use super::{Header, RawTask, Runnable, TaskList};
use crate::sys::sync::{
    AcqRel, Acquire, AtomicPtr, AtomicUsize, Padded, Relaxed, Release, unmodelled,
};
use crate::sys::{Route, block};
use alloc::boxed::Box;
use core::mem::MaybeUninit;
use core::ptr::{self, NonNull};
use std::sync::OnceLock;

/// How many places ahead a taker fetches memory.
const LOOKAHEAD: usize = 8;
const MOST_MOVED: usize = 128;

/// In a place's task pointer, this changes with each lap of the ring.
const LAP: usize = 1;

/// A queue of admitted tasks that may not be ready. See [`Backend::backlog`](super::Backend::backlog).
///
/// Any thread may use it, but under no lock that [`queue`](super::Backend::queue) takes: taking a task from it can call that.
/// Dropping it cancels the tasks that are ready, and leaves the others to wait for their inputs.
///
/// A waiting task that is cancelled ends at once, but keeps its place here. Taking it then only frees it.
///
/// ```
/// use epochal_core::backend::{Backend, Backlog, InFlight, Port, Runnable, TaskStack};
/// use epochal_core::{Async, Priority, Route, Scheduler};
///
/// struct InOrder(Route, Backlog, TaskStack);
///
/// impl Backend for InOrder {
///     fn queue(&self, task: Runnable) {
///         self.2.push(task);
///     }
///
///     fn backlog(&self, _: Priority) -> Option<&Backlog> {
///         Some(&self.1)
///     }
///
///     fn flush_backlogs(&self) {
///         std::iter::from_fn(|| self.1.pop(self.0)).flatten().for_each(|task| self.queue(task));
///     }
///
///     fn keeps_own_count(&self) -> bool {
///         true
///     }
///
///     fn run_all(&self, _: InFlight) {
///         while !(self.1.is_empty() && self.2.is_empty()) {
///             self.2.take_all().chain(self.1.pop(self.0).flatten()).for_each(Runnable::run);
///         }
///     }
/// }
///
/// let s = Port::new(|route| InOrder(route, Backlog::new(1024), TaskStack::new()));
/// let mut x = Async::new(1);
/// (0..10).for_each(|_| drop(s.submit(x.write(), |x| *x *= 2)));
/// s.run_all();
/// assert_eq!(*x.get_wait()?, 1024);
/// # Ok::<(), epochal_core::Error>(())
/// ```
pub struct Backlog {
    /// Its updates release the places to the pushers' loads.
    head: Padded<AtomicUsize>,
    tail: Padded<Tail>,
    capacity: usize,
    places: OnceLock<Ring>,
}

#[derive(Default)]
struct Tail {
    /// Only divides the places up, so Relaxed.
    next: AtomicUsize,
    /// An earlier head, which spares pushers its cache line. It passes on what that released.
    seen_head: AtomicUsize,
}

/// The store of `task` pairs with its load, and publishes the task.
#[derive(Default)]
struct Place {
    task: AtomicPtr<Header>,
    /// Only prefetched, so Relaxed.
    lines: [unmodelled::AtomicPtr<u8>; 2],
}

/// The reference of a task's inputs.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    tagged_task: *mut Header,
    /// What the task will touch beyond its first two cache lines. The first one's low bit asks for the next line too.
    lines: [*mut u8; 2],
}

impl Entry {
    /// Up to two cache lines of `more` are fetched with the task, and one at `epoch`.
    #[inline(always)]
    pub(crate) fn new(task: RawTask, more: *const [u8], epoch: *const u8) -> Self {
        let more = more.cast::<u8>().map_addr(|it| it | usize::from(more.len() > block::LINE));
        Self { tagged_task: task.0.as_ptr(), lines: [more.cast_mut(), epoch.cast_mut()] }
    }

    #[inline(always)]
    fn task(self) -> *mut Header {
        self.tagged_task.map_addr(|address| address & !LAP)
    }

    #[inline(always)]
    fn prefetch(self) {
        block::prefetch(self.tagged_task.cast(), 2);
        self.lines.into_iter().for_each(|line| block::prefetch(line, 1));
        if self.lines[0].addr() & 1 != 0 {
            block::prefetch(self.lines[0].wrapping_add(block::LINE), 1);
        }
    }

    /// Makes the task wait for its inputs, unless they are ready.
    ///
    /// # Safety
    /// The entry is the caller's, and its task is `WATCHING`.
    #[inline(always)]
    pub(crate) unsafe fn check(self) -> Option<Runnable> {
        // SAFETY: passed on from the caller.
        unsafe {
            let task = RawTask(NonNull::new_unchecked(self.task()));
            (task.header().vtable().watch_next)(task)
        }
    }
}

/// Its length is a power of two.
struct Ring(Box<[Place]>);

impl Ring {
    #[inline(always)]
    fn place(&self, index: usize) -> &Place {
        // SAFETY: the index is masked by the length, which is not zero.
        unsafe { self.0.get_unchecked(index & (self.0.len() - 1)) }
    }

    /// Set in the first lap, so that no place starts out filled.
    #[inline(always)]
    fn lap(&self, index: usize) -> usize {
        if index & self.0.len() == 0 { LAP } else { 0 }
    }

    #[inline(always)]
    fn read(&self, index: usize) -> Option<Entry> {
        let place = self.place(index);
        let tagged_task = place.task.load(Acquire);
        let lines = [place.lines[0].load(Relaxed), place.lines[1].load(Relaxed)];
        (tagged_task.addr() & LAP == self.lap(index)).then_some(Entry { tagged_task, lines })
    }

    #[inline(always)]
    fn write(&self, index: usize, Entry { tagged_task, lines }: Entry) {
        self.place(index)
            .lines
            .iter()
            .zip(lines)
            .for_each(|(place, line)| place.store(line, Relaxed));
        self.place(index)
            .task
            .store(tagged_task.map_addr(|it| it & !LAP | self.lap(index)), Release);
    }
}

impl Backlog {
    /// It allocates three words for each of `capacity` tasks when it gets its first. Those that find no room bypass it.
    ///
    /// # Panics
    /// Unless `capacity` is a power of two, up to 2^24.
    pub fn new(capacity: usize) -> Self {
        let is_valid = capacity.is_power_of_two() && capacity <= 1 << 24;
        assert!(is_valid, "a backlog's capacity is a power of two up to 2^24, not {capacity}");
        let (head, tail, places) = Default::default();
        let backlog = Self { head, tail, capacity, places };
        // A model would not see that the lock publishes them.
        cfg!(loom).then(|| backlog.make_places());
        backlog
    }

    /// How many tasks it held a moment ago, with any that are being added. This orders no other memory.
    #[inline]
    pub fn len(&self) -> usize {
        let head = self.head.load(Relaxed);
        self.tail.next.load(Relaxed).wrapping_sub(head).cast_signed().max(0).cast_unsigned()
    }

    /// Whether [`len`](Self::len) is zero.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether it had no room a moment ago. Unlike [`len`](Self::len), this mostly reads nothing that takers write.
    #[inline]
    pub fn is_full(&self) -> bool {
        let tail = self.tail.next.load(Relaxed);
        let is_full = |head| tail.wrapping_sub(head).cast_signed() >= self.capacity.cast_signed();
        is_full(self.tail.seen_head.load(Relaxed)) && is_full(self.see_head())
    }

    /// Adds all of the entries, or returns false if there is no room.
    ///
    /// # Safety
    /// They are the caller's, and their tasks are `WATCHING`.
    #[inline(always)]
    pub(crate) unsafe fn push(&self, entries: &[Entry]) -> bool {
        let places = self.places.get().unwrap_or_else(|| self.make_places());
        let claim = |tail: usize| {
            let end = tail.wrapping_add(entries.len());
            let fits = |head| end.wrapping_sub(head).cast_signed() <= self.capacity.cast_signed();
            (fits(self.tail.seen_head.load(Acquire)) || fits(self.see_head())).then_some(end)
        };
        let Ok(mut index) = self.tail.next.fetch_update(Relaxed, Relaxed, claim) else {
            return false;
        };
        for &entry in entries {
            places.write(index, entry);
            index = index.wrapping_add(1);
        }
        block::prefetch(ptr::from_ref(places.place(index.wrapping_add(2 * LOOKAHEAD))).cast(), 1);
        true
    }

    #[cold]
    fn make_places(&self) -> &Ring {
        self.places.get_or_init(|| Ring((0..self.capacity).map(|_| Place::default()).collect()))
    }

    #[cold]
    fn see_head(&self) -> usize {
        let head = self.head.load(Acquire);
        self.tail.seen_head.store(head, Release);
        head
    }

    /// Takes the oldest task, and returns it if it is ready to run on `route`, which is the backend's own. Otherwise it is
    /// [queued](super::Backend::queue) on its route as any other is, once its inputs are ready.
    ///
    /// The outer `None` means that it took none. Another thread may be adding one, so ask [`is_empty`](Self::is_empty)
    /// before sleeping.
    #[inline]
    pub fn pop(&self, route: Route) -> Option<Option<Runnable>> {
        // SAFETY: taking it made it ours.
        let ready = unsafe { self.take_oldest()?.check() };
        Some(ready.and_then(|task| task.unless_bound_elsewhere(Some(route))))
    }

    /// Returns the head before. A place that seems unfilled may only have been taken and filled again.
    #[inline(always)]
    fn advance_head(&self, mut advance: impl FnMut(usize) -> Option<usize>) -> Option<usize> {
        loop {
            match self.head.fetch_update(AcqRel, Acquire, &mut advance) {
                Err(seen) if self.head.load(Acquire) != seen => {}
                result => return result.ok(),
            }
        }
    }

    #[inline(always)]
    fn take_oldest(&self) -> Option<Entry> {
        let (places, mut oldest) = (self.places.get()?, None);
        let advance = |head: usize| {
            oldest = places.read(head);
            oldest.map(|_| head.wrapping_add(1))
        };
        let head = self.advance_head(advance)?;
        if !cfg!(loom) {
            places.read(head.wrapping_add(LOOKAHEAD)).into_iter().for_each(Entry::prefetch);
        }
        oldest
    }

    /// Like [`pop`](Self::pop) for the oldest 128 at once. The last one that is ready comes first in the list.
    pub fn pop_many(&self, route: Route) -> Option<TaskList> {
        let (mut room, mut ready) =
            ([const { MaybeUninit::uninit() }; MOST_MOVED], TaskList::default());
        let entries = self.take_many(&mut room);
        for (index, entry) in entries.iter().enumerate() {
            entries.get(index + LOOKAHEAD).inspect(|entry| entry.prefetch());
            // SAFETY: taking it made it ours.
            let task =
                unsafe { entry.check() }.and_then(|it| it.unless_bound_elsewhere(Some(route)));
            task.into_iter().for_each(|task| ready.push(task));
        }
        (!entries.is_empty()).then_some(ready)
    }

    /// Moves the oldest tasks to the end of `other`, and returns how many: up to `most`, and no more than 128. If there is no
    /// room for them there, they are queued or wait for their inputs.
    pub fn move_to(&self, other: &Self, most: usize) -> usize {
        let mut room = [const { MaybeUninit::uninit() }; MOST_MOVED];
        let entries = self.take_many(&mut room[..most.min(MOST_MOVED)]);
        // SAFETY: taking them made them ours.
        unsafe {
            if !entries.is_empty() && !other.push(entries) {
                entries.iter().filter_map(|entry| entry.check()).for_each(Runnable::dispatch);
            }
        }
        entries.len()
    }

    fn take_many<'a>(&self, room: &'a mut [MaybeUninit<Entry>]) -> &'a [Entry] {
        let (Some(places), mut count) = (self.places.get(), 0) else { return &[] };
        let advance = |head: usize| {
            let entries = (0..).map_while(|offset| places.read(head.wrapping_add(offset)));
            count = room.iter_mut().zip(entries).map(|(place, it)| _ = place.write(it)).count();
            (count > 0).then(|| head.wrapping_add(count))
        };
        self.advance_head(advance);
        // SAFETY: the last attempt wrote that many, and succeeded unless there were none.
        let entries: &[Entry] = unsafe { room[..count].assume_init_ref() };
        entries.iter().take(LOOKAHEAD).for_each(|entry| entry.prefetch());
        entries
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        while let Some(entry) = self.take_oldest() {
            // SAFETY: taking it made it ours.
            drop(unsafe { entry.check() });
        }
    }
}

impl_debug!([] Backlog, |it| { len: it.len() });
