//! What a log holds, and its packing into words. Times are in the clock's ticks.

use crate::backend::Domain;
use epochal_core::trace::Access;

/// An access is a value's number shifted left, and its `Use`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Entry {
    /// The label is an index into the log's. The next three kinds add to the last of these.
    Admitted {
        task: u64,
        label: u32,
        address: usize,
    },
    Declared(u64),
    Spawned {
        parent: u64,
        at: u64,
    },
    InScope(usize),
    /// For the items of a batch, the task is the one that started it, or else zero.
    Ran {
        task: u64,
        start: u64,
        end: u64,
        slot: u16,
        domain: Domain,
        has_ended: bool,
        is_items: bool,
    },
    Acquired {
        task: u64,
        at: u64,
        access: u64,
    },
    Released {
        task: u64,
        at: u64,
        access: u64,
    },
    Joined {
        task: u64,
        at: u64,
        address: usize,
    },
    /// Of sized values, after the change that has this number.
    BytesAlive {
        change: u64,
        at: u64,
        bytes: usize,
    },
    /// It ended outside any activation.
    Cancelled {
        task: u64,
        at: u64,
    },
}

pub(super) const MOST_WORDS: usize = 4;
/// The first word has the kind in this many low bits.
const KIND_BITS: u32 = 4;

/// The value's number loses its top bits, to fit beside a kind.
pub(super) fn access(access: &Access) -> u64 {
    let kind = u64::from(access.writes) + u64::from(access.is_shared);
    (access.value << 2 | kind) & u64::MAX >> KIND_BITS
}

pub(super) fn value_and_use(access: u64) -> (u64, Use) {
    let kind = match access & 3 {
        0 => Use::Read,
        1 => Use::Write,
        _ => Use::SharedWrite,
    };
    (access >> 2, kind)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Use {
    Read,
    Write,
    SharedWrite,
}

impl Entry {
    /// The words, and how many of them count.
    #[inline(always)]
    pub(super) fn pack(self) -> ([u64; MOST_WORDS], usize) {
        let (kind, first, [b, c, d], count) = match self {
            Self::Admitted { task, label, address } => {
                (0, label.into(), [task, address as u64, 0], 3)
            }
            Self::Declared(access) => (1, access, [0; 3], 1),
            Self::Spawned { parent, at } => (2, parent, [at, 0, 0], 2),
            Self::InScope(scope) => (3, 0, [scope as u64, 0, 0], 2),
            Self::Ran { task, start, end, slot, domain, has_ended, is_items } => {
                let device = match domain {
                    Domain::Cuda(device) => device.map_or(1, |device| 2 + u64::from(device)),
                    _ => 0,
                };
                (
                    4,
                    device << 18
                        | u64::from(is_items) << 17
                        | u64::from(has_ended) << 16
                        | u64::from(slot),
                    [task, start, end],
                    4,
                )
            }
            Self::Acquired { task, at, access } => (5, access, [task, at, 0], 3),
            Self::Released { task, at, access } => (6, access, [task, at, 0], 3),
            Self::Joined { task, at, address } => (7, task, [at, address as u64, 0], 3),
            Self::BytesAlive { change, at, bytes } => (9, change, [at, bytes as u64, 0], 3),
            Self::Cancelled { task, at } => (8, task, [at, 0, 0], 2),
        };
        ([first << KIND_BITS | kind, b, c, d], count)
    }

    pub(super) fn unpack(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        let word = words.next()?;
        let (first, mut next) = (word >> KIND_BITS, || words.next());
        Some(match word % (1 << KIND_BITS) {
            0 => Self::Admitted { label: first as u32, task: next()?, address: next()? as usize },
            1 => Self::Declared(first),
            2 => Self::Spawned { parent: first, at: next()? },
            3 => Self::InScope(next()? as usize),
            4 => {
                let device =
                    (first >> 18).checked_sub(1).map(|code| code.checked_sub(1).map(|it| it as u8));
                let (domain, has_ended) =
                    (device.map_or(Domain::Host, Domain::Cuda), first >> 16 & 1 != 0);
                Self::Ran {
                    task: next()?,
                    start: next()?,
                    end: next()?,
                    slot: first as u16,
                    domain,
                    has_ended,
                    is_items: first >> 17 & 1 != 0,
                }
            }
            5 => Self::Acquired { access: first, task: next()?, at: next()? },
            6 => Self::Released { access: first, task: next()?, at: next()? },
            7 => Self::Joined { task: first, at: next()?, address: next()? as usize },
            9 => Self::BytesAlive { change: first, at: next()?, bytes: next()? as usize },
            _ => Self::Cancelled { task: first, at: next()? },
        })
    }
}
