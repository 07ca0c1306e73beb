//! What surrounds a declared CUDA task's closure. Before it: room, content, a stream, and waits on
//! that stream. After it, however it ends: a fence, for whatever uses its arrays next.

use crate::array::{Claim, Residence, Storage};
use crate::device::{Device, for_device};
use crate::driver::{Pending, Trouble};
use crate::{Site, Stream};
use cudarc::driver::sys::CUdeviceptr;
use epochal::Error;
use epochal::backend::{AccessKind, Accesses, Destination, Prepare, TakesPlainBuffers};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

/// Declared beside a CUDA task's accesses, it readies their arrays and gives the stream. Users cannot name this
/// type.
#[derive(Default)]
pub struct Launch {
    /// The task's arrays, in the order that it declares them.
    claims: Vec<Claim>,
    placements: usize,
    gathering: Option<Pending<Gathered>>,
    gathered: Arc<OnceLock<Gathered>>,
}

impl Destination for Launch {
    type Value = Arc<Storage>;
}

impl TakesPlainBuffers for Launch {}

impl Launch {
    pub(crate) fn with<B: Accesses<Self>>(accesses: B) -> (Self, B::Buffers) {
        let mut launch = Self::default();
        accesses.describe(&mut |array, kind| launch.claims.push((array.clone(), kind)));
        let buffers = accesses.into_buffers(&mut launch);
        (launch, buffers)
    }

    pub(crate) fn next_placement(&mut self) -> Placement {
        self.placements += 1;
        Placement(self.gathered.clone(), self.placements - 1)
    }
}

/// Where one of a task's arrays will be. Users cannot name this type.
pub struct Placement(Arc<OnceLock<Gathered>>, usize);

impl Placement {
    /// The copy's address and size.
    pub(crate) fn get(&self) -> ((CUdeviceptr, usize), &Stream) {
        let Gathered { copies, stream, .. } = self.0.get().expect("its launch is ready");
        (copies[self.1], stream)
    }
}

struct Gathered {
    arrays: Vec<(Residence, AccessKind)>,
    copies: Vec<(CUdeviceptr, usize)>,
    stream: Stream,
}

impl Drop for Gathered {
    fn drop(&mut self) {
        if !self.arrays.is_empty() {
            let fence = self.stream.timeline.fence();
            self.arrays.iter().for_each(|(array, access)| array.record(&fence, *access));
        }
    }
}

async fn gather(device: Arc<Device>, claims: Vec<Claim>) -> Result<Gathered, Trouble> {
    let memory = &device.memory;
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

    let mut copies = Vec::with_capacity(arrays.len());
    for ((array, access), (storage, _)) in arrays.iter().zip(&claims) {
        copies.push((array.order(stream.timeline, *access)?, storage.bytes));
    }
    Ok(Gathered { arrays, copies, stream })
}

impl Prepare for Launch {
    type Buffers = ();
    type State = Self;
    type View<'a> = &'a Stream;

    fn split(self) -> ((), Self) {
        ((), self)
    }

    unsafe fn poll_ready(
        this: &mut Self,
        at: Site,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        if this.gathered.get().is_none() {
            let gathering = match &mut this.gathering {
                Some(gathering) => gathering,
                none => none.insert(Box::pin(gather(
                    Device::current(at)?,
                    std::mem::take(&mut this.claims),
                ))),
            };
            let gathered = ready!(gathering.as_mut().poll(cx)).map_err(|why| why.at(at))?;
            this.gathered.get_or_init(|| gathered);
        }
        Poll::Ready(Ok(()))
    }

    unsafe fn view<'a>(this: &'a mut Self, _: epochal::View<'a, ()>) -> &'a Stream {
        &this.gathered.get().expect("the last poll was ready").stream
    }
}
