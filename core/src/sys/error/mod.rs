//! The one error type, and its wording.
#![forbid(unsafe_code)]

#[cfg_attr(feature = "alloc", path = "heap.rs")]
#[cfg_attr(not(feature = "alloc"), path = "inline.rs")]
mod repr;

use core::fmt;
use core::panic::Location;
pub(crate) use repr::Cause;
#[cfg(feature = "alloc")]
pub use repr::{BoxError, FailureHook};

/// Why a task, a value or a wait failed.
///
/// A failure travels along the graph unchanged, so its text gives the first cause and where that
/// task was submitted. If every copy is dropped before the program has received one, the failure
/// goes to the scheduler's failure hook.
#[derive(Clone)]
pub struct Error(repr::Repr);

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A task panicked.
    Panicked,
    /// A task returned an error, or a write was failed by hand.
    Failed,
    /// A task was cancelled before it finished.
    Cancelled,
    /// A write buffer or guard was dropped without a commit.
    Abandoned,
    /// An access needed the content of an empty value.
    Empty,
    /// A task names one value twice, or cannot run where it was sent.
    Refused,
    /// A destructor or a waker panicked with no caller to receive the panic.
    CleanUpPanicked,
    /// A wait reached its deadline.
    TimedOut,
    /// A wait was one more than its scheduler allows at once.
    WaitLimit,
    /// A wait can never end.
    Deadlock,
    /// A scheduler, or a topology for one, could not be created.
    Setup,
    /// Memory could not be put where it was asked to be.
    Placement,
    /// A device has faulted, has too little memory, or refused a call.
    Device,
}

impl Error {
    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Where the task that failed first was submitted, or where the access or wait was made.
    pub fn location(&self) -> &'static Location<'static> {
        #[cfg(feature = "alloc")]
        return self.0.location;
        #[cfg(not(feature = "alloc"))]
        self.0.location()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = self.location();
        match self.kind() {
            ErrorKind::Panicked => write!(f, "the task submitted at {at} panicked"),
            ErrorKind::Failed => write!(f, "the task submitted at {at} failed"),
            ErrorKind::Cancelled => write!(f, "the task submitted at {at} was cancelled"),
            ErrorKind::Abandoned => write!(f, "the write taken at {at} was never committed"),
            ErrorKind::Empty => write!(f, "the value accessed at {at} is empty"),
            ErrorKind::Refused => write!(f, "the task submitted at {at} was refused"),
            ErrorKind::CleanUpPanicked => write!(f, "a destructor or waker panicked after {at}"),
            ErrorKind::TimedOut => write!(f, "the wait at {at} timed out"),
            ErrorKind::WaitLimit => write!(f, "the wait at {at} is over the limit"),
            ErrorKind::Placement => write!(f, "the memory asked for at {at} cannot be placed"),
            ErrorKind::Device => write!(f, "the device work needed at {at} failed"),
            ErrorKind::Deadlock => write!(f, "deadlock in the wait at {at}"),
            ErrorKind::Setup => write!(f, "the set-up at {at} failed"),
        }?;
        write!(f, ": {}", self.0)
    }
}

// The same as `Display`, since `unwrap` and `main` show this form.
impl_debug!([] Error, |it| [it]);

impl core::error::Error for Error {}

static_assertions::assert_impl_all!(Error: Clone, Send, Sync);
