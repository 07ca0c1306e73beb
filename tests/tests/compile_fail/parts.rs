use epochal::partition::{PartWriteBuffer, Partition};
use epochal::prelude::*;

fn keep_a_view(s: &DebugScheduler, mut parts: Partition<Vec<u8>>) {
    s.submit(parts.write(0), |part| part);
}

fn write_while_reading(mut parts: Partition<Vec<u8>>) {
    let part = parts.get_wait(0);
    drop(parts.write(0));
    drop(part);
}

fn outlive_the_borrow(local: &mut [u8]) {
    let parts = Async::scoped(&mut local[..]).partition(2, 1);
    local[0] = 1;
    drop(parts);
}

fn shorten<'a>(part: PartWriteBuffer<Vec<&'static u8>>) -> PartWriteBuffer<Vec<&'a u8>> {
    part
}

fn name_a_tile_of_a_slice(parts: Partition<Vec<u8>>) {
    let _ = parts.read((0, 1));
}

fn main() {}
