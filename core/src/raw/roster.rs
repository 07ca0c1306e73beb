//! The live tasks of a stop token or a scope, listed so that threads rarely touch the same memory.
//!
//! The tasks that one thread admits under the same token and scope form a *cohort*, and only cohorts enter a roster. A task
//! has a slot in one of its cohort's *pages*, which keeps a reference to it, and a bit in that page's word until it ends.
//! A cohort is in its rosters only while one of its pages has a bit set.
//!
//! To stop the tasks, a *visitor* locks the roster and marks each page while it copies the references. A task that finds
//! the mark waits for that lock before it leaves. An admission fills its slot, fences, and looks whether the roster has been
//! stopped, and a visitor does the reverse, so one of them cancels the task.

use super::{Header, RawTask, ScopeState, StopToken, TaskRef};
use crate::sys::lock::Lock;
use crate::sys::sync::{AcqRel, Acquire, AtomicPtr, AtomicUsize, Relaxed, Release, full_fence};
use alloc::{boxed::Box, collections::BTreeMap, sync::Arc, vec::Vec};
use core::mem::ManuallyDrop;
use core::ptr::{self, NonNull};
use core::task::{Poll, Waker};

const SLOTS: usize = if cfg!(loom) { 2 } else { usize::BITS as usize - 2 };
/// Above the slots' bits, a count: the token's visitor, and the scope's.
const VISITOR: usize = 1 << SLOTS;
/// A thread's cohorts grow to this while it keeps filling them. One task that lives on keeps 32 KiB at most.
const MOST_PAGES: usize = if cfg!(loom) { 2 } else { 64 };

pub(crate) struct Roster {
    /// The store pairs with the loads, which publishes what came before the stop.
    is_stopped: AtomicUsize,
    list: Lock<List>,
}

#[derive(Default)]
struct List {
    arrivals: usize,
    /// By their arrival, which can wrap around, and their address.
    cohorts: BTreeMap<(usize, usize), Arc<Cohort>>,
    when_empty: Option<Waker>,
}

impl Roster {
    pub(crate) fn new(is_stopped: bool) -> Self {
        Self { is_stopped: AtomicUsize::new(is_stopped.into()), list: Lock::new(List::default()) }
    }

    #[inline]
    pub(crate) fn is_stopped(&self) -> bool {
        self.is_stopped.load(Acquire) != 0
    }

    /// Returns the tasks to cancel, oldest first for each thread. Later ones cancel themselves.
    pub(crate) fn stop(&self) -> Vec<TaskRef> {
        self.is_stopped.store(1, Release);
        full_fence();
        let mut tasks = Vec::new();
        self.list.with(|list| {
            list.cohorts.values().flat_map(|it| &it.pages).for_each(|page| page.visit(&mut tasks));
        });
        tasks
    }

    /// Ready once no task is left, and no thread has slots in reserve. It keeps one waker.
    pub(crate) fn poll_empty(&self, waker: Option<&Waker>) -> Poll<()> {
        let (is_empty, _old_waker) = self.list.with(|list| {
            let waker = waker.filter(|_| !list.cohorts.is_empty()).cloned();
            (list.cohorts.is_empty(), core::mem::replace(&mut list.when_empty, waker))
        });
        if is_empty { Poll::Ready(()) } else { Poll::Pending }
    }
}

struct Cohort {
    token: Option<StopToken>,
    scope: Option<Arc<ScopeState>>,
    /// Of its latest arrival in each roster. They change only while no page is counted, so Relaxed.
    keys: [AtomicUsize; 2],
    /// The pages that are not empty. Its updates pair with each other.
    live_pages: AtomicUsize,
    pages: Box<[Page]>,
}

#[repr(C, align(64))]
struct Page {
    /// Its updates pair with each other, so whoever empties it comes after its tasks and visitors.
    word: AtomicUsize,
    cohort: *const Cohort,
    /// Filling one pairs with the visitor's load.
    slots: [AtomicPtr<Header>; SLOTS],
}

// SAFETY: the pointer leads to the page's own cohort, which is `Sync`.
unsafe impl Send for Page {}
// SAFETY: as above.
unsafe impl Sync for Page {}

impl Cohort {
    fn new(token: Option<&StopToken>, scope: Option<&Arc<ScopeState>>, pages: usize) -> Arc<Self> {
        Arc::new_cyclic(|this| {
            let slots = || core::array::from_fn(|_| AtomicPtr::new(ptr::null_mut()));
            let page =
                |_| Page { word: AtomicUsize::new(0), cohort: this.as_ptr(), slots: slots() };
            let (keys, live_pages) = Default::default();
            Self {
                token: token.cloned(),
                scope: scope.cloned(),
                keys,
                live_pages,
                pages: (0..pages).map(page).collect(),
            }
        })
    }

    fn rosters(&self) -> impl Iterator<Item = &Roster> {
        let scope = self.scope.as_ref().map(|scope| &scope.roster);
        self.token.as_ref().map(StopToken::roster).into_iter().chain(scope)
    }

    /// It may arrive again before its last arrival has been removed.
    fn count_live_page(self: &Arc<Self>) {
        if self.live_pages.fetch_add(1, AcqRel) == 0 {
            for (roster, key) in self.rosters().zip(&self.keys) {
                roster.list.with(|list| {
                    list.arrivals = list.arrivals.wrapping_add(1);
                    key.store(list.arrivals, Relaxed);
                    list.cohorts.insert((list.arrivals, Arc::as_ptr(self).addr()), self.clone());
                });
            }
        }
    }

    #[cold]
    fn await_visitors(&self) {
        self.rosters().for_each(|roster| roster.list.with(|_| ()));
    }

    /// # Safety
    /// The caller has just emptied one of its pages. Another thread may free it before this returns.
    #[inline(never)]
    unsafe fn count_empty_page(this: *const Self) {
        // SAFETY: its rosters keep it until the last page is counted. They hold it in an `Arc`.
        let (cohort, keys) = unsafe {
            let keys = (*this).keys.each_ref().map(|key| key.load(Relaxed));
            if (*this).live_pages.fetch_sub(1, AcqRel) > 1 {
                return;
            }
            Arc::increment_strong_count(this);
            (Arc::from_raw(this), keys)
        };
        for (roster, key) in cohort.rosters().zip(keys) {
            let waker = roster.list.with(|list| {
                list.cohorts.remove(&(key, this.addr()));
                list.when_empty.take_if(|_| list.cohorts.is_empty())
            });
            waker.into_iter().for_each(Waker::wake);
        }
    }
}

impl Page {
    /// The caller has locked a roster that lists the page.
    fn visit(&self, tasks: &mut Vec<TaskRef>) {
        let word = self.word.fetch_add(VISITOR, AcqRel);
        let slots = self.slots.iter().enumerate().filter(|(index, _)| word & 1 << index != 0);
        for task in slots.filter_map(|(_, slot)| NonNull::new(slot.load(Acquire))) {
            // SAFETY: the slot keeps its reference until the task has left, which it cannot during a visit.
            tasks.push(TaskRef::clone(&ManuallyDrop::new(unsafe { TaskRef::new(RawTask(task)) })));
        }
        self.word.fetch_sub(VISITOR, AcqRel);
    }

    /// # Safety
    /// The bits are set, and the caller's. Another thread may free the page before this returns.
    #[inline(always)]
    unsafe fn clear(this: *const Self, bits: usize) {
        // SAFETY: the bits keep the page until they are cleared, and then its count keeps the cohort if they were the last.
        unsafe {
            let cohort = (*this).cohort;
            let clear = |word| (word < VISITOR).then_some(word - bits);
            loop {
                match (*this).word.fetch_update(AcqRel, Relaxed, clear) {
                    Ok(before) if before == bits => return Cohort::count_empty_page(cohort),
                    Ok(_) => return,
                    Err(_) => (*cohort).await_visitors(),
                }
            }
        }
    }
}

/// A task's slot: its page's address, and its number in the low bits. It has no destructor.
#[derive(Clone, Copy)]
pub(crate) struct Membership(pub(super) NonNull<u8>);

/// No slot has this number, and it has all the bits that one can have.
pub(super) const NO_SLOT: usize = 63;

impl Membership {
    /// A slot for a task that is under a token, in a scope, or both.
    #[inline]
    pub(crate) fn new(token: Option<&StopToken>, scope: Option<&Arc<ScopeState>>) -> Self {
        let take = |own: &mut Option<Reserve>| match own {
            Some(reserve) if reserve.next < reserve.end && reserve.is_for(token, scope) => {
                reserve.take()
            }
            _ => Reserve::renew(own, token, scope).take(),
        };
        with_reserve(take).unwrap_or_else(|| take(&mut None))
    }

    #[inline(always)]
    fn parts(self) -> (*const Page, usize) {
        (self.0.as_ptr().map_addr(|it| it & !NO_SLOT).cast(), self.0.addr().get() & NO_SLOT)
    }
}

/// # Safety
/// The task has not left. What these return lasts until it does.
impl Membership {
    #[inline]
    pub(super) unsafe fn token<'a>(self) -> Option<&'a StopToken> {
        // SAFETY: its bit keeps the page and the cohort.
        unsafe { (*(*self.parts().0).cohort).token.as_ref() }
    }

    #[inline]
    pub(super) unsafe fn scope<'a>(self) -> Option<&'a ScopeState> {
        // SAFETY: as above.
        unsafe { (*(*self.parts().0).cohort).scope.as_deref() }
    }

    /// Lets visitors cancel the task. The caller gives the slot a reference, and then fences.
    #[inline]
    pub(crate) unsafe fn publish(self, task: RawTask) {
        let (page, index) = self.parts();
        // SAFETY: its bit keeps the page.
        unsafe { (*page).slots[index].store(task.0.as_ptr(), Release) }
    }

    /// Gives the caller the slot's reference, if it has one. The scope may end before this returns.
    #[inline]
    pub(super) unsafe fn leave(self) {
        let (page, index) = self.parts();
        // SAFETY: that is its bit.
        unsafe { Page::clear(page, 1 << index) }
    }
}

/// The slots of one page that a thread has yet to hand out. Their bits are set.
struct Reserve {
    cohort: Arc<Cohort>,
    page: usize,
    next: usize,
    end: usize,
}

impl Reserve {
    #[inline(always)]
    fn is_for(&self, token: Option<&StopToken>, scope: Option<&Arc<ScopeState>>) -> bool {
        let roster = |token: &StopToken| ptr::from_ref(token.roster());
        self.cohort.token.as_ref().map(roster) == token.map(roster)
            && self.cohort.scope.as_ref().map(Arc::as_ptr) == scope.map(Arc::as_ptr)
    }

    #[inline(always)]
    fn take(&mut self) -> Membership {
        self.next += 1;
        let page = NonNull::from(&self.cohort.pages[self.page]).cast::<u8>();
        Membership(page.map_addr(|address| address | (self.next - 1)))
    }

    /// The bits of the slots from `next` to `end`.
    fn bits(&self) -> usize {
        (1 << self.end) - (1 << self.next)
    }

    /// Moves on to an empty page, if there is one. The largest cohorts use theirs again, and so last.
    fn turn_page(&mut self) -> bool {
        let pages = &self.cohort.pages;
        let again = if pages.len() == MOST_PAGES { 0..self.page } else { 0..0 };
        // Only this thread sets bits. Acquire pairs with the last visitor's update.
        let is_empty = |&page: &usize| pages[page].word.load(Acquire) == 0;
        let Some(page) = (self.page + 1..pages.len()).chain(again).find(is_empty) else {
            return false;
        };
        // Setting their bits publishes this.
        pages[page].slots.iter().for_each(|slot| slot.store(ptr::null_mut(), Relaxed));
        (self.page, self.next, self.end) = (page, 0, 0);
        true
    }

    /// A scope waits for reserves, so there a thread takes one slot at a time, unless the scope's end will release it.
    #[inline(never)]
    fn renew<'a>(
        own: &'a mut Option<Self>,
        token: Option<&StopToken>,
        scope: Option<&Arc<ScopeState>>,
    ) -> &'a mut Self {
        let mut alike = own.as_mut().filter(|it| it.is_for(token, scope));
        if !alike.as_mut().is_some_and(|it| it.next < SLOTS || it.turn_page()) {
            let pages = alike.map_or(1, |it| (2 * it.cohort.pages.len()).min(MOST_PAGES));
            *own =
                Some(Self { cohort: Cohort::new(token, scope, pages), page: 0, next: 0, end: 0 });
        }
        let reserve = own.as_mut().expect("there is one now");
        let takes_all =
            cfg!(feature = "std") && scope.is_none_or(|scope| scope.is_open_on_this_thread());
        reserve.end = if takes_all { SLOTS } else { reserve.next + 1 };
        if reserve.cohort.pages[reserve.page]
            .word
            .fetch_add(reserve.bits(), AcqRel)
            .is_multiple_of(VISITOR)
        {
            reserve.cohort.count_live_page();
        }
        reserve
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        if self.next < self.end {
            // SAFETY: those bits are ours.
            unsafe { Page::clear(&self.cohort.pages[self.page], self.bits()) }
        }
    }
}

/// Gives back this thread's reserve, if it is for that scope.
pub(crate) fn release_reserve(scope: &ScopeState) {
    let is_its = |it: &mut Reserve| it.cohort.scope.as_deref().is_some_and(|it| ptr::eq(it, scope));
    drop(with_reserve(|own| own.take_if(is_its)));
}

/// `None` if the thread cannot keep one. `f` runs no code of the user's.
#[cfg(feature = "std")]
#[inline(always)]
fn with_reserve<R>(f: impl FnOnce(&mut Option<Reserve>) -> R) -> Option<R> {
    use core::cell::RefCell;
    crate::sys::sync::local! {
        static RESERVE: RefCell<Option<Reserve>> = RefCell::new(None);
    }
    RESERVE.try_with(|own| f(&mut own.borrow_mut())).ok()
}

#[cfg(not(feature = "std"))]
fn with_reserve<R>(_: impl FnOnce(&mut Option<Reserve>) -> R) -> Option<R> {
    None
}
