//! Domains: where a task can run.
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
use core::sync::atomic::{AtomicU16, Ordering::Relaxed};

/// Where a task can run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Domain {
    /// On any host thread.
    #[default]
    Host,
    /// On a thread that has selected a CUDA device: this one, or else the scheduler's default.
    Cuda(Option<u8>),
    /// On the one host thread that made the task. A cancellation is queued like a wake, to take
    /// effect there.
    Local,
}

impl Domain {
    /// Whether both are on the host, or both on devices.
    #[cfg(feature = "alloc")]
    pub(crate) fn is_like(self, other: Self) -> bool {
        matches!(self, Self::Cuda(_)) == matches!(other, Self::Cuda(_))
    }
}

impl core::fmt::Display for Domain {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        match self {
            Self::Host => f.write_str("the host domain"),
            Self::Local => f.write_str("a single thread, whose futures need not be Send"),
            Self::Cuda(None) => f.write_str("the CUDA domain"),
            Self::Cuda(Some(device)) => write!(f, "the CUDA domain on device {device}"),
        }
    }
}

/// Relaxed: the task sets it while it runs, and its state orders that before it is next queued.
#[cfg(feature = "alloc")]
pub(crate) struct AtomicDomain(AtomicU16);

#[cfg(feature = "alloc")]
impl AtomicDomain {
    #[inline]
    pub(crate) fn host() -> Self {
        Self(AtomicU16::new(0))
    }

    #[inline]
    pub(crate) fn get(&self) -> Domain {
        match self.0.load(Relaxed) {
            0 => Domain::Host,
            1 => Domain::Local,
            code => Domain::Cuda(u8::try_from(code - 2).ok()),
        }
    }

    pub(crate) fn set(&self, domain: Domain) {
        let code = match domain {
            Domain::Host => 0,
            Domain::Local => 1,
            Domain::Cuda(device) => device.map_or(u16::MAX, |device| u16::from(device) + 2),
        };
        self.0.store(code, Relaxed);
    }
}
