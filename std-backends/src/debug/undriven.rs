//! Says so when tasks sit on a thread's default scheduler, and that thread never waits. That is what
//! becomes of a task that another library's thread submits with no scheduler set.

use super::rounds::Rounds;
use crate::backend::Watcher;
use crate::sync::lock_std;
use std::io::{self, Write};
use std::panic::Location;
use std::sync::{Arc, Mutex, Weak};
use std::thread::Thread;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_millis(500);
const TOO_LONG: Duration = Duration::from_secs(2);

pub(super) struct Backlog {
    pub(super) thread: Thread,
    pub(super) first: &'static Location<'static>,
    pub(super) tasks: usize,
    /// `None` while a task runs, and otherwise a number that changes with each activation.
    pub(super) idle_mark: Option<u64>,
}

struct Watched {
    scheduler: Weak<Rounds>,
    /// Its backlog's mark, and when that was first seen.
    idle: Option<(u64, Instant)>,
}

struct State {
    watched: Vec<Watched>,
    /// Each is reported once, however many threads submit from there.
    reported: Vec<&'static Location<'static>>,
}

static STATE: Mutex<State> = Mutex::new(State { watched: Vec::new(), reported: Vec::new() });
static WATCHER: Watcher = Watcher::new("epochal-default", look);

pub(super) fn watch(scheduler: &Arc<Rounds>) {
    let watched = &mut lock_std(&STATE).watched;
    watched.retain(|it| it.scheduler.strong_count() > 0);
    watched.push(Watched { scheduler: Arc::downgrade(scheduler), idle: None });
}

pub(super) fn rouse() {
    // The scheduler itself needs no thread, so it does without the warning.
    let _ = WATCHER.try_rouse();
}

fn look() -> Option<Duration> {
    let (mut next, mut overdue) = (None, Vec::new());
    let mut state = lock_std(&STATE);
    let State { watched, reported } = &mut *state;
    for Watched { scheduler, idle } in watched {
        let Some(backlog) = scheduler.upgrade().and_then(|it| it.backlog()) else { continue };
        next = Some(PERIOD);
        let since = |mark| idle.filter(|it| it.0 == mark).unwrap_or_else(|| (mark, Instant::now()));
        *idle = backlog.idle_mark.map(since);
        if idle.is_some_and(|it| it.1.elapsed() >= TOO_LONG) && !reported.contains(&backlog.first) {
            reported.push(backlog.first);
            overdue.push(backlog);
        }
    }
    drop(state);
    overdue.into_iter().for_each(report);
    next
}

fn report(Backlog { thread, first, tasks, .. }: Backlog) {
    let thread = thread.name().map_or("a thread".into(), |name| format!("thread {name:?}"));
    let others = if tasks > 1 { format!(" and {} more", tasks - 1) } else { String::new() };
    let _ = writeln!(
        io::stderr(),
        "epochal: nothing has run the task submitted at {first}{others} for {TOO_LONG:?}: no scheduler \
         was current there, so it sits on the default scheduler of {thread}, which runs only while that \
         thread is in a wait such as get_wait or block_on\n  hint: if the program hangs, call \
         set_global_scheduler first, or submit through a scheduler's route"
    );
}
