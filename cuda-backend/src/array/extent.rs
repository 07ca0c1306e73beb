//! What an access covers, and the work that was put off until its turn.
//!
//! Splitting an array, joining it and ending a reduction have no task of their own. The next access whose turn has come does what
//! they need, in steps that any other with the same turn can take too.
#![forbid(unsafe_code)]

use super::Storage;
use super::delegate::Lease;
use super::terms::{self, Loan, Operation, Setback, Terms};
use crate::lock;
use epochal::Async;
use epochal::backend::AccessKind;
use std::ops::Range;
use std::slice;
use std::sync::Arc;

type Parts = Arc<[Arc<Storage>]>;

#[derive(Default)]
pub(super) struct Deferred {
    /// The parts that have the content, if the whole has not.
    split_into: Option<Parts>,
    pub(super) terms: Terms,
}

/// A whole array, or some neighbouring parts of it.
#[derive(Clone)]
pub(crate) struct Extent {
    pub(super) whole: Arc<Storage>,
    parts: Option<(Parts, Range<usize>)>,
    /// For a delegated array.
    pub(super) lease: Option<Arc<Async<Lease>>>,
}

impl Extent {
    pub(super) fn of_whole(whole: Arc<Storage>) -> Self {
        Self { whole, parts: None, lease: None }
    }

    /// Cuts the whole into new parts, each of those bytes.
    pub(super) fn split(self, parts: impl Iterator<Item = Range<usize>>) -> Self {
        let parts =
            Parts::from_iter(parts.map(|bytes| Storage::in_memory(self.whole.host.part(bytes))));
        Self { parts: Some((parts.clone(), 0..parts.len())), ..self }
    }

    pub(super) fn joined(self) -> Self {
        Self { parts: None, ..self }
    }

    pub(super) fn select(&self, indices: Range<usize>) -> Self {
        let mut selected = self.clone();
        selected.parts.as_mut().expect("it has been split").1 = indices;
        selected
    }

    /// There is at least one, and on the host each starts where the last ends.
    pub(crate) fn pieces(&self) -> &[Arc<Storage>] {
        self.parts
            .as_ref()
            .map_or(slice::from_ref(&self.whole), |(parts, indices)| &parts[indices.clone()])
    }

    pub(crate) fn bytes(&self) -> usize {
        self.pieces().iter().map(|piece| piece.bytes).sum()
    }

    /// Moves the content, by way of the host, from the whole or its earlier parts to our pieces.
    async fn take_content(&self, is_needed: bool, takes_turns: bool) -> Result<(), Setback> {
        let own = self.parts.as_ref().map(|(parts, _)| parts);
        let is_own =
            |parts: &Option<Parts>| parts.as_ref().map(Arc::as_ptr) == own.map(Arc::as_ptr);
        let holders = match &lock(&self.whole.deferred).split_into {
            parts if is_own(parts) => return Ok(()),
            parts => parts.clone(),
        };
        let holders = holders.as_deref().unwrap_or(slice::from_ref(&self.whole));
        for holder in holders.iter().filter(|_| is_needed) {
            terms::merge_all(holder, takes_turns).await?;
            holder.fetch(takes_turns).await?;
        }
        // They are dropped after the lock.
        let mut _stale = Vec::new();
        let mut deferred = lock(&self.whole.deferred);
        if !is_own(&deferred.split_into) {
            let is_zero = holders.iter().all(|holder| holder.is_zero());
            _stale.extend(holders.iter().flat_map(|holder| holder.keep_on_host(false)));
            let heirs = own.map_or(slice::from_ref(&self.whole), |parts| parts);
            heirs.iter().for_each(|heir| drop(heir.keep_on_host(is_zero)));
            deferred.split_into = own.cloned();
        }
        Ok(())
    }
}

/// One of a task's accesses to an array. Users cannot name this type.
#[derive(Clone)]
pub struct Access {
    pub(crate) extent: Extent,
    pub(crate) kind: AccessKind,
    /// With whether its order is fixed.
    pub(super) reduction: Option<(Operation, bool)>,
}

/// What an access works on once its turn has come: its own pieces, or for a reduction an accumulator. Users cannot name this type.
pub struct Target {
    pub(crate) extent: Extent,
    /// A read, a write or an overwrite.
    pub(crate) kind: AccessKind,
    pub(super) loan: Option<Loan>,
}

impl Access {
    pub(super) fn new(extent: Extent, kind: AccessKind) -> Self {
        Self { extent, kind, reduction: None }
    }

    pub(super) fn of_term(extent: Extent, operation: Operation, in_order: bool) -> Self {
        Self { extent, kind: AccessKind::Reduce, reduction: Some((operation, in_order)) }
    }

    /// For a task on that device, or else on the host. Its turn has come.
    pub(crate) async fn settle(
        &self,
        device: Option<usize>,
        takes_turns: bool,
    ) -> Result<Target, Setback> {
        let Self { extent, kind, reduction } = self;
        let replaces_all = *kind == AccessKind::Overwrite && extent.parts.is_none();
        extent.take_content(!replaces_all, takes_turns).await?;
        if let Some((operation, in_order)) = reduction {
            let loan =
                terms::lend(&extent.pieces()[0], (operation, *in_order), device, takes_turns)
                    .await?;
            let extent = Extent::of_whole(loan.accumulator().clone());
            return Ok(Target { extent, kind: AccessKind::Write, loan: Some(loan) });
        }
        for piece in extent.pieces() {
            match kind {
                AccessKind::Overwrite => terms::discard(piece),
                _ => terms::merge_all(piece, takes_turns).await?,
            }
        }
        let kind = if *kind == AccessKind::Commute { AccessKind::Write } else { *kind };
        Ok(Target { extent: extent.clone(), kind, loan: None })
    }

    /// Makes the host's copy valid, and unless this only reads, the only one. Its turn has come.
    pub(crate) async fn ready_on_host(&self, takes_turns: bool) -> Result<Target, Setback> {
        let target = self.settle(None, takes_turns).await?;
        for piece in target.extent.pieces() {
            if target.kind != AccessKind::Overwrite {
                piece.fetch(takes_turns).await?;
            }
            if target.kind != AccessKind::Read {
                drop(piece.keep_on_host(false));
            }
        }
        Ok(target)
    }
}

impl Target {
    /// Its address on the host, and its size.
    pub(crate) fn on_host(&self) -> (u64, usize) {
        let start = self.extent.pieces()[0].host.as_ptr().cast::<u8>();
        (start.expose_provenance() as u64, self.extent.bytes())
    }
}
