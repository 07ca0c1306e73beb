use epochal::prelude::*;

fn main() {
    let mut value = Async::new(1);
    let read = value.get_wait().unwrap();
    epochal::submit(value.write(), |value| *value += 1);
    println!("{read}");
}
