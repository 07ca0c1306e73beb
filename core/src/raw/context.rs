//! What this thread is in the middle of: a stack of frames, one for each activation, batch item,
//! `block_on` and wait.
//!
//! The frames give the current scheduler and stop token, the backends to tell before the thread
//! blocks, and the first cause for a write that is dropped.

use super::signal::Signal;
use super::{Priority, RawTask, StopToken, TaskRef, overrides};
use crate::sys::{Domain, Error, Route, Site};
use crate::trace::{Observed, Stamp, WatchesTakes};
use alloc::{boxed::Box, vec::Vec};
use core::cell::Cell;
use core::{iter, mem, ptr};

/// How many futures may be ready at once in one poll. It is a power of two.
const CHECKPOINTS: u32 = 128;
/// Not none, so that a task can still send word that it has stopped its own token.
const CHECKPOINTS_ONCE_CANCELLED: u32 = 4;

/// Each pointer is null or outlives the frame.
#[derive(Clone, Copy)]
enum Role {
    /// Whoever entered the frame holds the task `RUNNING`.
    Task(RawTask),
    Item(*const StopToken, *const Option<Observed>),
    Under(*const StopToken),
    /// One task of a repeated graph, inside the activation that runs it.
    Repeated(Option<Observed>),
    Recording(*const dyn TakeWatcher),
    /// A half of a join, inside its item.
    Forks(*const dyn BeforeWait),
    BlockOn,
    Wait(*const Signal, Site),
}

/// A place in a value's order that has just been taken.
#[derive(Clone, Copy)]
pub(crate) struct Take {
    /// The value's.
    pub(crate) address: usize,
    pub(crate) stamp: Stamp,
    pub(crate) writes: bool,
    /// Whether it is an access by itself, with no buffer that could be declared.
    pub(crate) is_immediate: bool,
    pub(crate) location: Site,
}

/// A graph that is being recorded.
pub(crate) trait TakeWatcher: BeforeWait {
    /// Not zero, and not that of any recent other.
    fn number(&self) -> usize;

    /// The fields of a `Take`, which come in registers this way.
    fn took(&self, address: usize, stamp: Stamp, writes: bool, is_immediate: bool, location: Site);
}

/// What must act when its thread is about to block.
pub(crate) trait BeforeWait {
    fn before_wait(&self);
}

/// Fails a write that was dropped, with this cause if one is known.
type FailWrite = Box<dyn FnOnce(Option<Error>)>;

pub(super) struct Frame {
    outer: *const Frame,
    pub(super) route: Option<Route>,
    role: Role,
    /// How many checkpoints this poll has passed.
    spent: Cell<u32>,
    /// Boxed, since most frames need none.
    notes: Cell<Option<Box<Notes>>>,
}

#[derive(Default)]
pub(super) struct Notes {
    /// The failure that this frame received last, or that is ending it.
    cause: Option<Error>,
    /// Writes dropped by a panic whose text we have yet to catch.
    unwound: Vec<FailWrite>,
    pub(super) overrides: overrides::List,
    /// The address in the waker of the last send that found the checkpoints spent.
    last_sender: usize,
}

crate::sys::sync::local! {
    static INNERMOST: Cell<*const Frame> = Cell::new(ptr::null());
}

impl Frame {
    pub(super) fn outer(&self) -> Option<&Frame> {
        // SAFETY: an outer frame outlives an inner one.
        unsafe { self.outer.as_ref() }
    }

    /// `f` runs no code of the user's, which could come back here.
    pub(super) fn edit_notes<R>(&self, f: impl FnOnce(&mut Notes) -> R) -> R {
        let mut notes = self.notes.take().unwrap_or_default();
        let result = f(&mut notes);
        self.notes.set(Some(notes));
        result
    }

    /// Like `edit_notes`, if there are any.
    #[inline]
    pub(super) fn edit_any_notes<R>(&self, f: impl FnOnce(&mut Notes) -> Option<R>) -> Option<R> {
        // SAFETY: a `Cell` is not shared between threads, and the borrow ends at once.
        if unsafe { (*self.notes.as_ptr()).is_none() } {
            return None;
        }
        self.edit_notes(f)
    }

    fn fail_unwound_writes(&self, cause: Option<&Error>) {
        while let Some(fail) = self.edit_any_notes(|notes| notes.unwound.pop()) {
            fail(cause.cloned());
        }
    }

    /// For the frame of a wait, its signal and where it was made.
    pub(super) fn wait(&self) -> Option<(&Signal, Site)> {
        // SAFETY: the signal outlives its frame.
        if let Role::Wait(signal, at) = self.role { Some((unsafe { &*signal }, at)) } else { None }
    }

    /// For the frame of a task or batch item, its scheduler.
    fn slot_route(&self) -> Option<Route> {
        self.route.filter(|_| matches!(self.role, Role::Task(..) | Role::Item(..)))
    }

    #[inline]
    fn task(&self) -> Option<mem::ManuallyDrop<TaskRef>> {
        let Role::Task(task) = self.role else { return None };
        // SAFETY: it borrows the reference of whoever entered the frame.
        Some(mem::ManuallyDrop::new(unsafe { TaskRef::new(task) }))
    }
}

/// Calls `f` with the innermost frame.
#[inline]
pub(super) fn innermost<R>(f: impl FnOnce(Option<&Frame>) -> R) -> R {
    // SAFETY: a frame stays on the stack until everything called inside it has returned.
    f(unsafe { INNERMOST.with(Cell::get).as_ref() })
}

/// The first answer that `f` gives, from the innermost frame outwards.
#[inline]
pub(super) fn find<R>(f: impl FnMut(&Frame) -> Option<R>) -> Option<R> {
    innermost(|frame| iter::successors(frame, |frame| frame.outer()).find_map(f))
}

#[inline(always)]
fn in_frame<R>(route: Option<Route>, role: Role, f: impl FnOnce() -> R) -> R {
    struct Leave<'a>(&'a Frame);
    impl Drop for Leave<'_> {
        #[inline]
        fn drop(&mut self) {
            INNERMOST.with(|innermost| innermost.set(self.0.outer));
            if let Some(notes) = self.0.notes.take() {
                discard(*notes);
            }
        }
    }
    #[cold]
    fn discard(notes: Notes) {
        notes.unwound.into_iter().for_each(|fail| fail(None));
    }

    let outer = INNERMOST.with(Cell::get);
    let frame = mem::ManuallyDrop::new(Frame {
        outer,
        route,
        role,
        spent: Cell::new(0),
        notes: Cell::new(None),
    });
    INNERMOST.with(|innermost| innermost.set(&*frame));
    let _leave = Leave(&frame);
    f()
}

/// # Safety
/// The caller holds `task` `RUNNING` throughout.
#[inline(always)]
pub(super) unsafe fn in_task<R>(task: RawTask, route: Option<Route>, f: impl FnOnce() -> R) -> R {
    in_frame(route, Role::Task(task), f)
}

#[inline]
pub(super) fn in_item(
    route: Route,
    token: Option<&StopToken>,
    by: &Option<Observed>,
    f: impl FnOnce(),
) {
    in_frame(Some(route), Role::Item(token.map_or(ptr::null(), ptr::from_ref), by), f);
}

pub(super) fn in_block_on<R>(route: Route, f: impl FnOnce() -> R) -> R {
    in_frame(Some(route), Role::BlockOn, f)
}

pub(super) fn in_wait<R>(signal: &Signal, location: Site, f: impl FnOnce() -> R) -> R {
    in_frame(None, Role::Wait(signal, location), f)
}

pub(crate) fn in_repeated_task<R>(task: Option<Observed>, f: impl FnOnce() -> R) -> R {
    in_frame(None, Role::Repeated(task), f)
}

pub(crate) fn in_recording<R>(watcher: &(dyn TakeWatcher + 'static), f: impl FnOnce() -> R) -> R {
    let _watching = WatchesTakes::new();
    in_frame(None, Role::Recording(watcher), f)
}

#[inline]
pub(crate) fn in_forks<R>(forks: &dyn BeforeWait, f: impl FnOnce() -> R) -> R {
    // SAFETY: this only forgets the lifetime, which outlasts the frame.
    let forks = unsafe { mem::transmute::<&dyn BeforeWait, *const dyn BeforeWait>(forks) };
    in_frame(None, Role::Forks(forks), f)
}

/// What the innermost frame was given, if that is one of `in_forks`.
#[inline(always)]
pub(crate) fn innermost_forks() -> Option<*const ()> {
    innermost(|frame| if let Role::Forks(forks) = frame?.role { Some(forks.cast()) } else { None })
}

/// If so, the innermost frame does not override the current scheduler.
#[inline(always)]
pub(crate) fn has_no_notes() -> bool {
    // SAFETY: a `Cell` is not shared between threads, and the borrow ends at once.
    innermost(|frame| frame.is_none_or(|frame| unsafe { (*frame.notes.as_ptr()).is_none() }))
}

/// Lets idle workers have the halves of every join on this thread's stack.
pub(super) fn offer_halves() {
    find(|frame| match frame.role {
        // SAFETY: they outlive their frame.
        Role::Forks(forks) => (unsafe { &*forks }.before_wait(), None::<()>).1,
        _ => None,
    });
}

/// Calls `f` for each recording that the running task or this thread is making, innermost first.
pub(crate) fn each_recording(mut f: impl FnMut(&dyn TakeWatcher)) {
    find(|frame| match frame.role {
        // SAFETY: it outlives its frame.
        Role::Recording(watcher) => (f(unsafe { &*watcher }), None).1,
        Role::Task(_) => Some(()),
        _ => None,
    });
}

/// That of the innermost one, or zero.
#[inline]
pub(crate) fn recording_number() -> usize {
    let mut number = None;
    if WatchesTakes::any() {
        each_recording(|recording| number = number.or(Some(recording.number())));
    }
    number.unwrap_or(0)
}

/// Runs `f`. If there is a token, the tasks that it admits are under that.
#[inline]
pub(crate) fn under<R>(token: Option<&StopToken>, f: impl FnOnce() -> R) -> R {
    match token {
        Some(token) => in_frame(None, Role::Under(token), f),
        None => f(),
    }
}

/// Runs `f` under no token. Tasks that a backend admits to pass others on are not the program's.
#[inline(always)]
pub(crate) fn without_token(f: impl FnOnce()) {
    #[inline(never)]
    fn shielded(f: impl FnOnce()) {
        in_frame(None, Role::Under(ptr::null()), f);
    }
    if with_token(|token| token.is_some()) { shielded(f) } else { f() }
}

/// Calls `f` with the token that a task admitted now inherits.
#[inline(always)]
pub(crate) fn with_token<R>(f: impl FnOnce(Option<&StopToken>) -> R) -> R {
    // SAFETY: the frames outlast `f`, and a task's is entered by whoever is running it.
    let token = find(|frame| unsafe {
        match frame.role {
            Role::Task(task) => Some(
                task.header().extension.token().filter(|_| !task.header().attributes.is_ending()),
            ),
            Role::Item(token, _) | Role::Under(token) => Some(token.as_ref()),
            _ => None,
        }
    });
    f(token.flatten())
}

/// The current scheduler, unless that is the default one.
#[inline]
pub(crate) fn current() -> Option<Route> {
    find(|frame| frame.edit_any_notes(|notes| notes.overrides.innermost()).or(frame.route))
        .or_else(overrides::outside_frames)
}

/// Calls `f` with the task that is polling the caller, and the scheduler that is running it.
pub(crate) fn with_running_task<R>(f: impl FnOnce(&TaskRef, Option<Route>) -> R) -> Option<R> {
    innermost(|frame| Some(f(&*frame?.task()?, frame?.route)))
}

/// The innermost task on this thread's stack.
pub fn running_task() -> Option<TaskRef> {
    find(|frame| Some(TaskRef::clone(&*frame.task()?)))
}

/// The scheduler of the innermost task or batch item.
pub(super) fn slot_route() -> Option<Route> {
    find(Frame::slot_route)
}

/// Whether the caller is a task with declared buffers or a guard, or is work that such a task may have started.
pub(super) fn has_values() -> bool {
    let answer = find(|frame| match frame.task() {
        Some(task) => {
            Some(task.header().vtable().declares_buffers || task.header().attributes.has_guards())
        }
        None => matches!(frame.role, Role::Item(..) | Role::Repeated(_) | Role::Forks(_))
            .then_some(true),
    });
    answer == Some(true)
}

/// Counts a guard in the running task. One that moves to another task stays counted in the first.
pub(crate) struct GuardCount(());

impl GuardCount {
    #[inline]
    pub(crate) fn new() -> Self {
        with_running_task(|task, _| task.header().attributes.count_guard(1));
        Self(())
    }
}

impl Drop for GuardCount {
    #[inline]
    fn drop(&mut self) {
        with_running_task(|task, _| task.header().attributes.count_guard(-1));
    }
}

/// `None` outside tasks, and `Some(None)` in one that is not observed.
#[inline]
pub(crate) fn observed_task() -> Option<Option<Observed>> {
    find(|frame| match frame.role {
        Role::Repeated(task) => Some(task),
        // SAFETY: a task's frame is entered by whoever is running it.
        _ => Some(unsafe { frame.task()?.header().extension.observed() }),
    })
}

/// The running task, or the one that started the running batch.
pub(super) fn batch_caller() -> Option<Observed> {
    // SAFETY: a task's frame is entered by whoever is running it, and a caller outlives its frame.
    find(|frame| unsafe {
        match frame.role {
            Role::Item(_, caller) => Some(*caller),
            Role::Repeated(task) => Some(task),
            _ => Some(frame.task()?.header().extension.observed()),
        }
    })?
}

/// Counts a future that is about to be ready. Returns whether it should yield first.
///
/// A poll that goes on regardless, as a loop over `select` does, must still see its futures end. So the
/// answer is yes only for the first half of each doubling: from 128 to 191, 256 to 383, and so on.
#[inline]
pub(crate) fn pass_checkpoint() -> bool {
    innermost(|frame| {
        let Some(frame) = frame else { return false };
        let is_cancelled = frame.task().and_then(|task| task.header().state.load().cancelled());
        let least = match frame.role {
            _ if is_cancelled.is_some() => CHECKPOINTS - CHECKPOINTS_ONCE_CANCELLED,
            Role::Task(..) | Role::BlockOn => 0,
            _ => return false,
        };
        let spent = frame.spent.get().max(least);
        frame.spent.set(spent.wrapping_add(1));
        spent >= CHECKPOINTS && spent >> (spent.ilog2() - 1) == 0b10
    })
}

/// Calls `f` as if the running task or `block_on` had just resumed, so that the futures which it polls
/// do not yield at a [`checkpoint`](crate::backend::checkpoint) for what came before.
pub fn with_fresh_checkpoints<R>(f: impl FnOnce() -> R) -> R {
    innermost(|frame| {
        let (spent, result) = (frame.map(|frame| frame.spent.take()), f());
        frame.zip(spent).inspect(|(frame, spent)| frame.spent.set(*spent));
        result
    })
}

/// Whether the last send that found the checkpoints spent had this waker too. Many sends that each have
/// their own, as in a `join_all`, must not yield, or later ones would overtake them.
#[cold]
pub(crate) fn sends_in_a_loop(waker: &core::task::Waker) -> bool {
    let own = waker.data().addr();
    let note = |frame: &Frame| frame.edit_notes(|notes| mem::replace(&mut notes.last_sender, own));
    innermost(|frame| frame.map(note)) == Some(own)
}

pub(crate) fn task_priority() -> Priority {
    find(|frame| Some(frame.task()?.header().attributes.priority())).unwrap_or_default()
}

pub(crate) fn task_location() -> Option<Site> {
    find(|frame| Some(frame.task()?.location()))
}

/// Whether the caller is directly in a host task or batch item of that scheduler, which is also the current one.
#[inline]
pub(crate) fn is_in_slot_of(route: Route) -> bool {
    let is_in_slot = |frame: &Frame| match frame.task() {
        Some(task) => task.header().attributes.domain() == Domain::Host,
        None => matches!(frame.role, Role::Item(..)),
    };
    innermost(|frame| frame.is_some_and(|it| it.route == Some(route) && is_in_slot(it)))
        && has_no_notes()
}

/// Whether a task or batch item of that scheduler is on this thread's stack.
pub(crate) fn is_inside(route: Route) -> bool {
    find(|frame| frame.slot_route().filter(|&it| it == route)).is_some()
}

/// Makes `error` the cause of the writes that this frame drops before it is next suspended.
#[cold]
pub(crate) fn note_cause(error: &Error) {
    drop(innermost(|frame| frame?.edit_notes(|notes| notes.cause.replace(error.clone()))));
}

/// Hands a failure to the program. After an early `?` it is the cause of the writes dropped.
#[cold]
pub(crate) fn deliver(error: Error) -> Error {
    note_cause(&error);
    error.seen()
}

/// Ends a poll: fails the writes that a panic dropped, and forgets the noted cause.
#[inline]
pub(crate) fn settle(cause: Option<&Error>) {
    #[cold]
    fn settle_notes(frame: &Frame, cause: Option<&Error>) {
        frame.fail_unwound_writes(cause);
        drop(frame.edit_notes(|notes| notes.cause.take()));
    }
    innermost(|frame| {
        if let Some(frame) = frame.filter(|frame| frame.edit_any_notes(|_| Some(())).is_some()) {
            settle_notes(frame, cause);
        }
    });
}

/// Fails the writes held back on this thread, since the coming wait may be for one of them.
pub(super) fn before_wait() {
    find(|frame| {
        frame.fail_unwound_writes(None);
        None::<()>
    });
    each_recording(|recording| recording.before_wait());
    offer_halves();
}

/// Calls `fail` for a write that was dropped. In a panic, that waits for the panic's text if it `can_wait`.
pub(crate) fn write_dropped(can_wait: bool, fail: impl FnOnce(Option<Error>) + 'static) {
    innermost(|frame| match frame {
        Some(frame) if !std::thread::panicking() => {
            fail(frame.edit_any_notes(|notes| notes.cause.clone()).map(Error::passed_on));
        }
        Some(frame) if can_wait && frame.task().is_some() => {
            frame.edit_notes(|notes| notes.unwound.push(Box::new(fail)));
        }
        _ => fail(None),
    });
}
