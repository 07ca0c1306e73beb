//! Lets the members of a large shared write come and go without its lock.
//!
//! Past the first few, members join in *teams*. A team has one share and a run of tickets, and its last member leaves for all.
#![forbid(unsafe_code)]

use super::{Pattern, Share, SharedWrite};
use crate::raw::ReadyTasks;
use alloc::sync::{Arc, Weak};
use core::ops::Range;

pub(super) const TEAM: u64 = 256;

/// A member's part in a shared write. It ends with `into_share` or `leave`.
pub(super) enum Part<P: Pattern> {
    Alone(Share<P>),
    /// With its ticket.
    InTeam(Arc<Share<P>>, u64),
}

/// The team that the next members join, and the tickets that it has left.
pub(super) struct OpenTeam<P: Pattern>(Weak<Share<P>>, Range<u64>);

impl<P: Pattern> OpenTeam<P> {
    pub(super) fn none() -> Self {
        Self(Weak::new(), 0..0)
    }

    /// `None` if the write's last member has left.
    #[inline]
    pub(super) fn join(
        &mut self,
        write: impl FnOnce() -> Option<Arc<SharedWrite<P>>>,
    ) -> Option<Part<P>> {
        if let Some(part) =
            self.1.next().and_then(|ticket| Some(Part::InTeam(self.0.upgrade()?, ticket)))
        {
            return Some(part);
        }
        let share = Arc::new(Share::join_with_tickets(write()?, TEAM)?);
        let ticket = share.ticket;
        *self = Self(Arc::downgrade(&share), ticket + 1..ticket + TEAM);
        Some(Part::InTeam(share, ticket))
    }
}

impl<P: Pattern> Part<P> {
    #[inline]
    pub(super) fn write(&self) -> &SharedWrite<P> {
        match self {
            Self::Alone(share) => &share.write,
            Self::InTeam(team, _) => &team.write,
        }
    }

    #[inline]
    pub(super) fn ticket(&self) -> u64 {
        match *self {
            Self::Alone(Share { ticket, .. }) | Self::InTeam(_, ticket) => ticket,
        }
    }

    /// Makes it a member in its own right.
    #[inline]
    pub(super) fn into_share(self) -> Share<P> {
        let (team, ticket) = match self {
            Self::Alone(share) => return share,
            Self::InTeam(ref team, ticket) => (team, ticket),
        };
        team.write.group.with(|group| group.members += 1);
        let share = Share { write: team.write.clone(), ticket };
        ReadyTasks::dispatch_after(|ready| self.leave(ready));
        share
    }

    /// For a member that has not failed.
    #[inline]
    pub(super) fn leave(self, ready: &mut ReadyTasks) {
        let last = match self {
            Self::Alone(share) => Some(share),
            Self::InTeam(team, _) => Arc::into_inner(team),
        };
        last.into_iter().for_each(|share| share.leave(None, ready, |_| ()));
    }
}
