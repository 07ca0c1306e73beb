use std::rc::Rc;

fn share_a_counted_pointer(shared: Rc<u8>) {
    epochal::join(|| (), || *shared);
}

fn write_in_both_halves(mut count: u8) {
    epochal::join(|| count += 1, || count += 1);
}

fn write_by_index(values: &mut [u8]) {
    epochal::parallel_for(0..values.len(), |i| values[i] = 1);
}

fn main() {}
