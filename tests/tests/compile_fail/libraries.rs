use epochal::partition::{ReduceParts, Split, Views};
use epochal::prelude::*;
use epochal::{BoxError, Partition, Shared, anywhere::Submit, delegate};
use std::ops::Range;

fn return_a_delegated_value(s: &DebugScheduler, value: &mut Async<u8>) {
    s.submit(delegate(value), |value| value);
}

fn give_a_delegated_value_to_a_child(s: &DebugScheduler, value: &Async<u8>) {
    s.nest(value, |s, value| s.task((), move |()| drop(value.read())));
}

fn keep_delegated_parts(s: &DebugScheduler, parts: &mut Partition<Vec<u8>>) {
    let mut kept = None;
    let _ = s.scope(|scope| scope.nest(parts, |_, parts| kept = Some(parts)));
}

fn write_what_is_only_read(s: &DebugScheduler, mut shared: Shared<u8>, parts: &Partition<Vec<u8>>) {
    let _ = shared.write();
    let _ = parts.split_shared(0, 1).write(0);
    s.nest(&shared, |_, value| drop(value.write()));
}

struct Text(Vec<u8>);
struct Letters<'a>(&'a mut [u8]);

impl<'a> Views<'a> for Text {
    type Shared = &'a [u8];
    type Exclusive = Letters<'a>;
}

unsafe impl Split for Text {
    type Shape = usize;
    type Raw = *mut u8;

    fn raw(&mut self) -> Result<(*mut u8, usize), BoxError> {
        self.0.raw()
    }

    unsafe fn view(raw: &*mut u8, region: Range<usize>) -> &[u8] {
        unsafe { Vec::view(raw, region) }
    }

    unsafe fn view_mut(raw: &*mut u8, region: Range<usize>) -> Letters<'_> {
        Letters(unsafe { Vec::view_mut(raw, region) })
    }
}

fn keep_a_users_view(s: &DebugScheduler, parts: &mut Partition<Text>) {
    s.compute(parts.write(0), |letters| letters);
    let mut kept = None;
    let _ = s.scope(|scope| scope.task(parts.write(0), |letters| kept = Some(letters.0)));
}

fn borrow_on_a_scheduler(s: &DebugScheduler, step: u8, value: &mut Async<u8>) {
    s.task(value.write(), |value| *value += step);
}

struct Loud<'a>(&'a u8);

impl Drop for Loud<'_> {
    fn drop(&mut self) {}
}

impl<'a> ReduceParts<()> for Vec<Loud<'a>> {
    type Accumulator = ();

    fn identity(_: &(), _: usize) {}

    fn lend(_: &mut ()) -> &mut [Loud<'a>] {
        &mut []
    }

    fn merge(_: &(), _: &mut [Loud<'a>], _: ()) {}
}

fn outlive_what_the_whole_borrows() {
    let _buffer;
    let local = 0;
    _buffer = Async::scoped(vec![Loud(&local)]).partition(1, 1).reduce(0, ());
}

fn main() {}
