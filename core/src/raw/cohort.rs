//! The tasks that one thread admits under the same stop token and scope.
//!
//! A task has a slot in one of its cohort's *pages*, which keeps a reference to it, and a bit in that page's word until it
//! ends. A cohort is in its token's and its scope's rosters only while one of its pages has a bit set.
//!
//! To stop the tasks, a *visitor* takes a roster's lock and marks each page while it copies the references. A task that finds
//! the mark waits for that lock before it leaves. An admission fills its slot, fences, and looks whether the roster has been
//! stopped, and a visitor does the reverse, so one of them cancels the task.

use super::roster::Roster;
use super::{Header, RawTask, ScopeState, StopToken, TaskRef};
use crate::sys::sync::{AcqRel, Acquire, AtomicPtr, AtomicUsize, Relaxed, Release};
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::mem::ManuallyDrop;
use core::ptr::{self, NonNull};

const SLOTS: usize = if cfg!(loom) { 2 } else { usize::BITS as usize - 2 };
/// Above the slots' bits, a count: the token's visitor, and the scope's.
const VISITOR: usize = 1 << SLOTS;
/// A thread's cohorts grow to this while it keeps filling them. One task that lives on keeps 32 KiB at most.
const MOST_PAGES: usize = if cfg!(loom) { 2 } else { 64 };

pub(super) struct Cohort {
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
                key.store(roster.add(self), Relaxed);
            }
        }
    }

    /// The caller is the visitor of a roster that lists it.
    pub(super) fn visit(&self, tasks: &mut Vec<TaskRef>) {
        self.pages.iter().for_each(|page| page.visit(tasks));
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
        cohort.rosters().zip(keys).for_each(|(roster, key)| roster.remove(&cohort, key));
    }
}

impl Page {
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
                    Err(_) => (*cohort).rosters().for_each(Roster::await_visitor),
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
    pub(super) unsafe fn scope<'a>(self) -> Option<&'a Arc<ScopeState>> {
        // SAFETY: as above.
        unsafe { (*(*self.parts().0).cohort).scope.as_ref() }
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
