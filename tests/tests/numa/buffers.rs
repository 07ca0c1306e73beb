//! Node-placed buffers, apart from where their pages are.

use crate::{patient, synthetic, whereabouts};
use epochal::ErrorKind;
use epochal::numa::Placement::{Interleaved, Node};
use epochal::prelude::*;
use epochal_contract::support::{Drops, Log, join, panic_text, quiet_panic};

tests! {

fn a_buffer_is_a_slice_that_survives_moves_and_its_scheduler() {
    let numa = patient(synthetic("node:2 pu:1"));
    let mut words = numa.buffer(Node(0), 3000, |index| index.to_string()).unwrap();
    let (mut empty, mut units) = (numa.buffer(Node(1), 0, |_| 0u8).unwrap(), numa.buffer(Node(1), 9, drop).unwrap());
    drop(numa);
    words.reverse();
    words.move_to(Interleaved(vec![0, 1])).unwrap();
    assert!(words.iter().map(|word| word.parse::<usize>().unwrap()).eq((0..3000).rev()));
    assert_eq!(words.placement(), &Interleaved(vec![0, 1]));
    empty.move_to(Node(0)).and(units.move_to(Node(0))).unwrap();
    assert_eq!((empty.len(), units.len()), (0, 9));
}

fn each_item_is_dropped_once_even_if_making_a_later_one_panics() {
    let (numa, drops) = (patient(synthetic("node:2 pu:1")), Drops::default());
    let mut buffer = numa.buffer(Node(0), 10, |_| drops.token()).unwrap();
    buffer.move_to(Node(1)).unwrap();
    assert_eq!(drops.count(), 0);
    drop(buffer);
    let item = |index| if index < 5 { drops.token() } else { quiet_panic("the sixth") };
    assert_eq!((panic_text(|| numa.buffer(Node(0), 10, item)), drops.count()), ("the sixth".into(), 15));
}

fn a_placement_that_cannot_be_met_is_an_error_that_says_why() {
    #[derive(Debug)]
    #[repr(align(1048576))]
    struct Vast;
    let numa = patient(synthetic("node:2(memory=1MiB) pu:1"));
    let bytes = |placement, len| numa.buffer(placement, len, |_| 0u8);
    for (error, reason) in [
        (bytes(Node(7), 1).unwrap_err(), "no node 7; the nodes are [0, 1]"),
        (bytes(Interleaved(vec![]), 1).unwrap_err(), "no nodes"),
        (bytes(Node(0), 1 << 21).unwrap_err(), "2097152 bytes do not fit in the 1048576 bytes"),
        (bytes(Node(0), usize::MAX).unwrap_err(), "too many"),
        (numa.buffer(Node(0), 0, |_| -> Vast { unreachable!() }).unwrap_err(), "aligned"),
    ] {
        assert!(error.kind() == ErrorKind::Placement && error.to_string().contains(reason), "{error}");
        assert_eq!(error.location().file(), file!());
    }
}

fn writers_follow_a_placed_value_from_node_to_node() {
    let numa = patient(synthetic("node:3 pu:1"));
    let mut value = numa.buffer(Node(2), 4, |_| usize::MAX).unwrap().into_value();
    for (index, next) in [0, 1, 1, 2].into_iter().enumerate() {
        let here = whereabouts(&numa);
        numa.submit(value.write(), move |value| value[index] = here());
        numa.move_value(&mut value, Node(next)).unwrap();
    }
    assert_eq!(value.get_wait().unwrap()[..], [2, 0, 1, 1]);
    join(&numa, numa.move_value(&mut value, Interleaved(numa.nodes())).unwrap());
    assert_eq!(value.home(), None);
}

fn a_move_that_fails_is_reported_and_loses_nothing() {
    let unhandled = Log::new();
    let log = unhandled.clone();
    let builder = synthetic("node:2(memory=1MiB) pu:1").failure_hook(move |it| log.push(it.to_string()));
    let numa = patient(builder);
    let mut value = numa.buffer(Interleaved(vec![0, 1]), 1 << 21, |_| 7u8).unwrap().into_value();
    assert_eq!(numa.move_value(&mut value, Node(5)).unwrap_err().kind(), ErrorKind::Placement);
    numa.move_value(&mut value, Node(0)).unwrap();
    numa.run_all();
    assert!(matches!(&unhandled.take()[..], [only] if only.contains("do not fit") && only.contains(file!())));
    assert!(value.get_wait().unwrap().iter().all(|&byte| byte == 7));
}

}
