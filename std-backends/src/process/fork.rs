//! Noticing `fork`: a child process inherits a pool's memory, but none of its threads.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Changed only in a new child, which has one thread, so Relaxed.
static FORKS: AtomicUsize = AtomicUsize::new(0);

/// The process that made this.
#[derive(Debug)]
pub(crate) struct Origin(usize);

impl Origin {
    pub(crate) fn here() -> Self {
        #[cfg(unix)]
        {
            extern "C" fn count_fork() {
                FORKS.fetch_add(1, Relaxed);
            }
            static WATCH: std::sync::Once = std::sync::Once::new();
            // SAFETY: the handler only updates an atomic, which is allowed in a forked child.
            WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(count_fork)) });
        }
        Self(FORKS.load(Relaxed))
    }

    #[inline]
    pub(crate) fn is_here(&self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }

    #[inline]
    pub(crate) fn check(&self) {
        assert!(
            self.is_here(),
            "this scheduler was made before fork(), and the child has none of its threads; \
             make a new one in the child"
        );
    }
}
