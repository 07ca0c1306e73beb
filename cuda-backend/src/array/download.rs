//! Bringing a device's copy to the host, with later chunks on their way while one is unpacked.

use super::device_copy::DeviceCopy;
use super::transfer::Next;
use crate::driver::{CHUNK_BYTES, Chunk, Trouble, memcpy};
use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

const CHUNKS_IN_FLIGHT: usize = 4;

#[derive(Default)]
pub(super) struct Download {
    /// How many bytes the host's copy has.
    arrived: usize,
    /// Those that follow. Only the array's last chunk is not full.
    in_flight: VecDeque<Chunk>,
}

impl Download {
    /// `source` is whole and as long as `host`, and no task is enqueueing a write of it.
    pub(super) fn step(
        &mut self,
        host: &mut [u8],
        source: &mut DeviceCopy,
    ) -> Result<Next, Trouble> {
        if !source.written.has_passed()? {
            return Ok(Next::After(source.written.clone()));
        }
        let unrequested = (self.arrived..host.len()).step_by(CHUNK_BYTES);
        for offset in unrequested.take(CHUNKS_IN_FLIGHT).skip(self.in_flight.len()) {
            let chunk = match Chunk::take(source.memory.context)? {
                Ok(chunk) => chunk,
                Err(busy) if self.in_flight.is_empty() => return Ok(Next::After(busy)),
                Err(_) => break,
            };
            let len = CHUNK_BYTES.min(host.len() - offset);
            // SAFETY: the range is in the copy, whose write has passed. What comes later waits for
            // `reads`.
            let chunk =
                unsafe { chunk.download(source.start + offset as u64, len, &source.memory.meter) }?;
            source.reads.add(chunk.fence());
            self.in_flight.push_back(chunk);
        }
        if let Some(chunk) = self.in_flight.front() {
            let Some(bytes) = chunk.arrived()? else { return Ok(Next::After(chunk.fence())) };
            memcpy(&mut host[self.arrived..][..bytes.len()], bytes);
            source.memory.downloaded.fetch_add(bytes.len() as u64, Relaxed);
            self.arrived += bytes.len();
            self.in_flight.pop_front();
        }
        Ok(if self.arrived == host.len() { Next::Done } else { Next::Again })
    }
}
