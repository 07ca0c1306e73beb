//! Readying a task's arrays on a device. Before its closure: room, content, a stream, and waits on that stream. After it,
//! however it ends: a fence, for whatever uses its arrays next.

use crate::Stream;
use crate::array::{Claim, Residence, Storage, Target};
use crate::device::{Device, for_device};
use crate::driver::Trouble;
use cudarc::driver::{result, sys::CUdeviceptr};
use epochal::backend::AccessKind;
use std::sync::Arc;

pub(super) struct Gathered {
    arrays: Vec<(Residence, AccessKind)>,
    /// Where each target's view starts.
    pub(super) addresses: Vec<CUdeviceptr>,
    /// What takes a view of several parts back to those.
    scatters: Vec<Move>,
    pub(super) device: Arc<Device>,
    pub(super) stream: Stream,
}

struct Move {
    to: CUdeviceptr,
    from: CUdeviceptr,
    bytes: usize,
}

impl Gathered {
    /// After the closure has enqueued its work.
    pub(super) fn scatter(&self) -> Result<(), Trouble> {
        self.scatters.iter().try_for_each(|it| self.enqueue(it))
    }

    fn enqueue(&self, &Move { to, from, bytes }: &Move) -> Result<(), Trouble> {
        // SAFETY: both ranges are in the task's copies, which are ordered on its stream.
        let copy =
            || unsafe { result::memcpy_dtod_async(to, from, bytes, self.stream.cu_stream()) };
        if bytes == 0 { Ok(()) } else { self.device.context.call("copy a part", copy) }
    }
}

impl Drop for Gathered {
    fn drop(&mut self) {
        if !self.arrays.is_empty() {
            let fence = self.stream.timeline.fence();
            self.arrays.iter().for_each(|(array, access)| array.record(&fence, *access));
        }
    }
}

/// A target's pieces, and if there are several, room for them side by side.
fn claims_of(Target { extent, kind, .. }: &Target) -> impl Iterator<Item = Claim> {
    let together = (extent.pieces().len() > 1)
        .then(|| (Storage::scratch(extent.bytes()), AccessKind::Overwrite));
    extent.pieces().iter().map(|piece| (piece.clone(), *kind)).chain(together)
}

pub(super) async fn gather(device: Arc<Device>, targets: &[Target]) -> Result<Gathered, Trouble> {
    let (memory, claims) = (&device.memory, Vec::from_iter(targets.iter().flat_map(claims_of)));
    device.context.check()?;
    memory.check_fits(&claims)?;
    // Before any room is taken, since another device's kernel may take long.
    for (array, access) in &claims {
        if *access != AccessKind::Overwrite
            && let Some(written) = array.written_elsewhere(memory)
        {
            for_device(written.passed()).await?;
        }
    }
    let residences = memory.host(&claims).await?;
    let arrays = Vec::from_iter(residences.into_iter().zip(claims.iter().map(|claim| claim.1)));
    for (array, _) in arrays.iter().filter(|(_, access)| *access != AccessKind::Overwrite) {
        array.fill().await?;
    }

    // Behind a predecessor that nothing else follows, a task needs no wait and delays no other.
    let written =
        arrays.iter().map(|(array, access)| (array.written(), *access == AccessKind::Read));
    let tips = written.filter(|(fence, _)| fence.is_a_tasks_latest());
    let preferred =
        tips.min_by_key(|(_, only_reads)| *only_reads).map(|(fence, _)| fence.timeline());
    let stream = device.streams.acquire(preferred).await;

    let starts = arrays.iter().map(|(array, access)| array.order(stream.timeline, *access));
    let starts = starts.collect::<Result<Vec<_>, _>>()?;
    let mut gathered =
        Gathered { arrays, addresses: Vec::new(), scatters: Vec::new(), device, stream };
    let mut rest = &starts[..];
    for Target { extent, kind, .. } in targets {
        let own;
        (own, rest) = rest.split_at(extent.pieces().len() + usize::from(extent.pieces().len() > 1));
        let mut view = own[own.len() - 1];
        gathered.addresses.push(view);
        for (piece, &start) in extent.pieces().iter().zip(&own[..own.len() - 1]) {
            let bytes = piece.bytes;
            if *kind != AccessKind::Overwrite {
                gathered.enqueue(&Move { to: view, from: start, bytes })?;
            }
            gathered.scatters.extend((*kind != AccessKind::Read).then_some(Move {
                to: start,
                from: view,
                bytes,
            }));
            view += bytes as CUdeviceptr;
        }
    }
    Ok(gathered)
}
