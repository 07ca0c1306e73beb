//! The options of every scheduler that is made of arenas, under the same names on each builder.
#![forbid(unsafe_code)]

use super::window::WindowSize;
use crate::FailureHook;
use std::sync::Arc;
use std::time::Duration;

pub(super) const MOST_PARTICIPANTS: usize = 4096;

pub(super) type ThreadHook = Arc<dyn Fn(usize) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Options {
    /// The scheduler's type, for messages.
    pub(super) kind: &'static str,
    pub(crate) participants: Option<usize>,
    pub(crate) name: String,
    pub(crate) stack_size: usize,
    pub(crate) on_thread_start: Option<ThreadHook>,
    pub(crate) on_thread_exit: Option<ThreadHook>,
    pub(crate) failure_hook: Option<FailureHook>,
    pub(crate) window: WindowSize,
    pub(crate) memory_budget: Option<usize>,
    pub(crate) max_batch_items: Option<usize>,
    pub(crate) max_blocked_waits: usize,
    pub(crate) patience: Duration,
    pub(crate) registry: bool,
}

/// How many CPUs the affinity mask and the container's quota allow.
pub(crate) fn available_cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn participants_from_environment() -> Option<Result<usize, String>> {
    let text = std::env::var_os("EPOCHAL_THREADS").filter(|text| !text.is_empty())?;
    let count = text.to_string_lossy().trim().parse().ok();
    Some(count.filter(|count| (1..=MOST_PARTICIPANTS).contains(count)).ok_or_else(|| {
        format!("EPOCHAL_THREADS is a whole number from 1 to {MOST_PARTICIPANTS}, not {text:?}")
    }))
}

impl Options {
    pub(crate) fn new(kind: &'static str) -> Self {
        Self {
            kind,
            participants: None,
            name: "epochal".into(),
            stack_size: crate::process::default_stack_size(),
            on_thread_start: None,
            on_thread_exit: None,
            failure_hook: None,
            window: WindowSize::Adaptive,
            memory_budget: None,
            max_batch_items: None,
            max_blocked_waits: 4096,
            patience: Duration::from_millis(100),
            registry: false,
        }
    }

    /// Returns the number of participants, if every option is in range.
    pub(crate) fn check(&self, default: impl FnOnce() -> usize) -> Result<usize, String> {
        let chosen =
            self.participants.map(Ok).or_else(participants_from_environment).transpose()?;
        match chosen.unwrap_or_else(|| default().min(MOST_PARTICIPANTS)) {
            _ if self.name.contains('\0') => Err("a thread name cannot hold a NUL byte".into()),
            _ if self.max_batch_items == Some(0) => Err("max_batch_items cannot be 0".into()),
            _ if matches!(self.window, WindowSize::Fixed(0) | WindowSize::Strict(0)) => {
                Err("the window cannot be 0 tasks; None switches it off".into())
            }
            count @ 1..=MOST_PARTICIPANTS => Ok(count),
            count => Err(format!(
                "a {} has 1 to {MOST_PARTICIPANTS} participants, not {count}",
                self.kind
            )),
        }
    }
}

/// The methods of a builder that has a field `options`.
macro_rules! option_methods {
    () => {
        /// How many threads may run tasks or batch items at once, from 1 to 4096. The default is
        /// `EPOCHAL_THREADS` from the environment, or else the number of CPUs that
        /// the affinity mask and the container's quota allow.
        pub fn participants(mut self, count: usize) -> Self {
            self.options.participants = Some(count);
            self
        }

        /// Names the threads `{prefix}-0`, `{prefix}-1` and so on. The default is `epochal`.
        pub fn thread_name(mut self, prefix: impl Into<String>) -> Self {
            self.options.name = prefix.into();
            self
        }

        /// The size of each thread's stack. The default is 8 MiB, like a main thread's, or
        /// `RUST_MIN_STACK` if that is more. A scope's task may start with up to an eighth of it in use.
        pub fn stack_size(mut self, bytes: usize) -> Self {
            self.options.stack_size = bytes;
            self
        }

        /// Runs first on each of its threads, with the number in its name. Threads that stand in
        /// for blocked tasks are numbered on from the count of participants.
        pub fn on_thread_start(mut self, hook: impl Fn(usize) + Send + Sync + 'static) -> Self {
            self.options.on_thread_start = Some(std::sync::Arc::new(hook));
            self
        }

        /// Runs last on each of its threads, with the number in its name.
        pub fn on_thread_exit(mut self, hook: impl Fn(usize) + Send + Sync + 'static) -> Self {
            self.options.on_thread_exit = Some(std::sync::Arc::new(hook));
            self
        }

        /// Receives each failure that no value, handle or scope brought to the program. By default
        /// they are printed.
        pub fn failure_hook(
            mut self,
            hook: impl Fn(&$crate::Error) + Send + Sync + 'static,
        ) -> Self {
            self.options.failure_hook = Some(std::sync::Arc::new(hook));
            self
        }

        /// Holds a submitter back at about this many unfinished tasks, until half are done. `None`
        /// never holds it back.
        ///
        /// By default the window is 2048 tasks plus 256 for each participant, and grows up to 16 times
        /// that while coarse tasks leave workers idle. It gives way when nothing can run or is pending outside,
        /// and by one default window each time that the [`patience`](Self::patience) runs out.
        pub fn window(mut self, tasks: Option<usize>) -> Self {
            use $crate::pool::WindowSize;
            self.options.window = tasks.map_or(WindowSize::Off, WindowSize::Fixed);
            self
        }

        /// A [`window`](Self::window) that never grows or gives way. A submitter that fills it with tasks which need its
        /// later ones, or a lock or buffer that it holds, waits for ever.
        pub fn strict_window(mut self, tasks: usize) -> Self {
            self.options.window = $crate::pool::WindowSize::Strict(tasks);
            self
        }

        /// Makes tasks wait that would take its [sized](crate::Async::sized) values past this many bytes. The oldest
        /// goes on regardless whenever nothing else can run or is pending outside. By default there is no limit.
        pub fn memory_budget(mut self, bytes: usize) -> Self {
            self.options.memory_budget = Some(bytes);
            self
        }

        /// Caps how many batch items run at once, and hands their indices out one by one. Tasks are not
        /// affected. By default only the participants limit them.
        pub fn max_batch_items(mut self, count: usize) -> Self {
            self.options.max_batch_items = Some(count);
            self
        }

        /// How many of its threads may be blocked in waits at once. One more wait fails with
        /// [`WaitLimit`](crate::ErrorKind::WaitLimit). The default is 4096.
        pub fn max_blocked_waits(mut self, count: usize) -> Self {
            self.options.max_blocked_waits = count;
            self
        }

        /// How long a thread waits for a slot or for the window while nothing completes. Then it goes
        /// on regardless, since it may hold a lock that the running tasks want. The default is 100 ms.
        pub fn patience(mut self, patience: std::time::Duration) -> Self {
            self.options.patience = patience;
            self
        }

        /// Lists its live tasks, for a [`Snapshot`](crate::diagnostics::Snapshot). It is off unless
        /// `EPOCHAL_REGISTRY=1` or `EPOCHAL_SNAPSHOTS=FOLDER` is in the environment.
        pub fn registry(mut self, registry: bool) -> Self {
            self.options.registry = registry;
            self
        }
    };
}
pub(crate) use option_methods;
