//! What surrounds a declared CUDA task's closure. Before it: room, content, a stream, and waits on
//! that stream. After it, however it ends: a fence, for whatever uses its arrays next.

use crate::array::{Access, Residence};
use crate::device::{Device, for_device};
use crate::driver::{Pending, Trouble};
use crate::operands::{Claims, Operands, Placed};
use crate::{Site, Stream};
use cudarc::driver::sys::CUdeviceptr;
use epochal::backend::Prepare;
use epochal::{Error, View};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

pub(crate) struct Launch<B>(pub(crate) B);

pub(crate) enum Stage {
    Waiting(Claims),
    Gathering(Pending<Gathered>),
    Ready(Gathered),
}

pub(crate) struct Gathered {
    arrays: Vec<(Residence, Access)>,
    copies: Vec<(CUdeviceptr, usize)>,
    stream: Stream,
}

impl Drop for Gathered {
    fn drop(&mut self) {
        if !self.arrays.is_empty() {
            let fence = self.stream.lane.fence();
            self.arrays.iter().for_each(|(array, access)| array.record(&fence, *access));
        }
    }
}

async fn gather(device: Arc<Device>, Claims(claims): Claims) -> Result<Gathered, Trouble> {
    let memory = &device.memory;
    device.context.check()?;
    memory.check_fits(&claims)?;
    // Before any room is taken, since another device's kernel may take long.
    for (array, access) in &claims {
        if *access != Access::Overwrite
            && let Some(written) = array.written_elsewhere(memory)
        {
            for_device(written.passed()).await?;
        }
    }
    let residences = memory.host(&claims).await?;
    let arrays = Vec::from_iter(residences.into_iter().zip(claims.iter().map(|claim| claim.1)));
    for (array, _) in arrays.iter().filter(|(_, access)| *access != Access::Overwrite) {
        array.fill().await?;
    }

    // Behind a predecessor that nothing else follows, a task needs no wait and delays no other.
    let written = arrays.iter().map(|(array, access)| (array.written(), *access == Access::Read));
    let tips = written.filter(|(fence, _)| fence.is_a_tasks_latest());
    let preferred = tips.min_by_key(|(_, only_reads)| *only_reads).map(|(fence, _)| fence.lane());
    let stream = device.streams.acquire(preferred).await;

    let mut copies = Vec::with_capacity(arrays.len());
    for ((array, access), (storage, _)) in arrays.iter().zip(&claims) {
        copies.push((array.order(stream.lane, *access)?, storage.bytes));
    }
    Ok(Gathered { arrays, copies, stream })
}

impl<B: Operands> Prepare for Launch<B> {
    type Buffers = B::Order;
    type State = Stage;
    type View<'a> = (&'a Stream, B::View<'a>);

    fn split(self) -> (B::Order, Stage) {
        let mut claims = Claims::default();
        (self.0.split(&mut claims), Stage::Waiting(claims))
    }

    unsafe fn poll_ready(
        stage: &mut Stage,
        at: Site,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        if let Stage::Waiting(claims) = stage {
            *stage =
                Stage::Gathering(Box::pin(gather(Device::current(at)?, std::mem::take(claims))));
        }
        if let Stage::Gathering(gathering) = stage {
            *stage = Stage::Ready(ready!(gathering.as_mut().poll(cx)).map_err(|why| why.at(at))?);
        }
        Poll::Ready(Ok(()))
    }

    unsafe fn view<'a>(stage: &'a mut Stage, order: View<'a, B::Order>) -> Self::View<'a> {
        let Stage::Ready(Gathered { copies, stream, .. }) = stage else {
            unreachable!("the last poll was ready")
        };
        (stream, B::join(order, &mut Placed { stream, copies: copies.iter() }))
    }
}
