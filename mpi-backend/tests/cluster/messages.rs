//! Sending and receiving by hand. Most cases send round a ring, so one rank sends to itself.
#![forbid(unsafe_code)]

use crate::rig::{Rig, assert_fails, assert_panics, quiet_panic};
use epochal::ErrorKind::{Cancelled, Empty, Failed, Panicked, Refused, Setup};
use epochal_mpi::RemoteError;
use epochal_mpi::prelude::*;
use mpi::topology::Color;
use mpi::traits::*;
use serde::{Deserialize, Serialize, Serializer, ser};

crate::cases![
    epochs_order_sends_and_receives,
    one_tag_pairs_in_order_whichever_is_ready_first,
    tags_have_64_bits,
    large_values_travel_in_pieces,
    a_waiting_receive_holds_no_worker_and_no_data,
    the_applications_own_messages_stay_apart,
    a_part_of_the_world_can_be_a_cluster,
    a_failed_or_empty_value_arrives_as_its_error,
    a_value_that_cannot_be_serialised_arrives_as_an_error,
    a_wrong_type_is_an_error,
    a_cancelled_send_arrives_as_an_error,
    a_cancelled_receive_uses_up_its_send,
    finishing_fails_what_has_no_partner,
    bad_ranks_and_options_are_refused,
];

fn receive<T: epochal_mpi::Portable>(r: &Rig, cluster: &Cluster, tag: u64) -> Async<T> {
    let mut value = Async::empty();
    cluster.receive(value.overwrite(), r.previous, tag);
    value
}

fn epochs_order_sends_and_receives(r: &Rig) {
    let (cluster, mut trail) = (r.cluster(), Async::new(Vec::new()));
    for _ in 0..20 {
        let rank = r.rank;
        r.s.submit(trail.write(), move |trail| trail.push(rank));
        cluster.send(trail.read(), r.next, 0);
        cluster.receive(trail.overwrite(), r.previous, 0);
    }
    let expected = Vec::from_iter((-20..0).map(|step| (r.rank + step).rem_euclid(r.size)));
    assert_eq!(*trail.get_wait().unwrap(), expected);
    assert_eq!(cluster.finish().unwrap().values_sent, 20);
}

fn one_tag_pairs_in_order_whichever_is_ready_first(r: &Rig) {
    let (cluster, mut slow) = (r.cluster(), Async::new(1));
    let held = slow.write();
    cluster.send(slow.read(), r.next, 7);
    cluster.send(Async::new(2).read(), r.next, 7);
    let (first, second) = (receive::<i32>(r, &cluster, 7), receive::<i32>(r, &cluster, 7));
    assert_eq!(*second.get_wait().unwrap(), 2);
    held.skip();
    assert_eq!(*first.get_wait().unwrap(), 1);

    // Now it is the first receive whose turn comes late.
    let mut third = Async::new(0);
    let held = third.write();
    cluster.receive(third.overwrite(), r.previous, 7);
    let fourth = receive::<i32>(r, &cluster, 7);
    r.s.run_all();
    held.skip();
    cluster.send(Async::new(3).read(), r.next, 7);
    cluster.send(Async::new(4).read(), r.next, 7);
    assert_eq!((*third.get_wait().unwrap(), *fourth.get_wait().unwrap()), (3, 4));
    cluster.finish().unwrap();
}

fn tags_have_64_bits(r: &Rig) {
    let cluster = r.cluster();
    let tags = Vec::from_iter((0..64).map(|bit| 1 << bit).chain([0, u64::MAX]));
    tags.iter().for_each(|&tag| drop(cluster.send(Async::new(tag).read(), r.next, tag)));
    let values = Vec::from_iter(tags.iter().rev().map(|&tag| (tag, receive(r, &cluster, tag))));
    values.iter().for_each(|(tag, value)| assert_eq!(tag, value.get_wait().unwrap() as &u64));
    cluster.finish().unwrap();
}

fn large_values_travel_in_pieces(r: &Rig) {
    // The larger pieces are above what MPI sends without a handshake.
    for (piece_size, requests, length) in [(1, 1, 10), (8, 3, 100), (100_000, 2, 100_000)] {
        let builder = Cluster::builder().piece_size(piece_size).max_requests(requests);
        let cluster = builder.build(&r.world, &r.s).unwrap();
        let content = |rank, tag| Vec::from_iter((0..length).map(|i| f64::from(i * tag + rank)));
        for tag in 0..3 {
            cluster.send(Async::new(content(r.rank, tag)).read(), r.next, tag as u64);
        }
        for (tag, value) in (0..).zip([0, 1, 2].map(|tag| receive::<Vec<f64>>(r, &cluster, tag))) {
            assert!(*value.get_wait().unwrap() == content(r.previous, tag));
        }
        let counters = cluster.finish().unwrap();
        assert!(counters.bytes_sent >= 3 * 8 * length as u64);
        assert_eq!(counters.bytes_received, counters.bytes_sent);
        assert!(counters.mpi_messages_sent > counters.bytes_sent / piece_size as u64);
    }
}

fn a_waiting_receive_holds_no_worker_and_no_data(r: &Rig) {
    let (cluster, mut blocked) = (r.cluster(), Async::new(0));
    let held = blocked.write();
    cluster.receive(blocked.overwrite(), r.previous, 0);
    let early = cluster.send(Async::new(1).read(), r.next, 0);
    let waiting = Vec::from_iter((0..8).map(|_| receive::<i32>(r, &cluster, 1)));
    r.s.run_all();
    assert_eq!(r.s.block_on(r.s.spawn(async { 5 })).unwrap(), 5);

    (0..8).for_each(|_| drop(cluster.send(Async::new(2).read(), r.next, 1)));
    waiting.iter().for_each(|value| assert_eq!(*value.get_wait().unwrap(), 2));
    assert_eq!((cluster.counters().values_received, early.is_finished()), (8, false));
    r.s.run_all();
    r.world.barrier();
    held.skip();
    assert_eq!(*blocked.get_wait().unwrap(), 1);
    cluster.finish().unwrap();
}

fn the_applications_own_messages_stay_apart(r: &Rig) {
    let (one, other) = (r.cluster(), r.cluster());
    let (from_one, from_other) = (receive::<i32>(r, &one, 0), receive::<i32>(r, &other, 0));
    other.send(Async::new(2).read(), r.next, 0);
    one.send(Async::new(1).read(), r.next, 0);
    r.s.run_all();
    let own = mpi::request::scope(|scope| {
        let send = r.world.process_at_rank(r.next).immediate_send(scope, &r.rank);
        (r.world.any_process().receive::<i32>().0, send.wait()).0
    });
    assert_eq!((own, r.sum(1)), (r.previous, r.size as u64));
    assert_eq!((*from_one.get_wait().unwrap(), *from_other.get_wait().unwrap()), (1, 2));
    one.finish().unwrap();
    other.finish().unwrap();
}

fn a_part_of_the_world_can_be_a_cluster(r: &Rig) {
    let color = Color::with_value(r.rank % 2);
    let part = r.world.split_by_color_with_key(color, -r.rank).unwrap();
    let cluster = Cluster::new(&part, &r.s).unwrap();
    assert_eq!((cluster.rank(), cluster.size()), (part.rank(), part.size()));
    drop(part);
    let highest = (0..r.size).rfind(|rank| rank % 2 == r.rank % 2).unwrap();
    assert_eq!(cluster.get_wait(&cluster.value(0, || r.rank)).unwrap(), highest);
    cluster.finish().unwrap();
}

fn a_failed_or_empty_value_arrives_as_its_error(r: &Rig) {
    let (cluster, mut failed) = (r.cluster(), Async::new(0));
    let line = (r.s.submit(failed.write(), |_| quiet_panic("no input")), line!()).1;
    let send = cluster.send(failed.read(), r.next, 0);
    cluster.send(Async::<i32>::empty().read(), r.next, 1);

    let place = format!("no input (on rank {}, at {}:{line}:", r.previous, file!());
    let error = assert_fails(receive::<i32>(r, &cluster, 0).get_wait(), Panicked, &place);
    let remote = error.cause().downcast_ref::<RemoteError>().unwrap();
    assert_eq!((remote.rank(), remote.message()), (r.previous, "no input"));
    assert_fails(receive::<i32>(r, &cluster, 1).get_wait(), Empty, file!());
    assert_fails(r.s.block_on(send), Panicked, "no input");
    cluster.finish().unwrap();
}

fn a_value_that_cannot_be_serialised_arrives_as_an_error(r: &Rig) {
    #[derive(Deserialize)]
    struct Stubborn {
        panics: bool,
    }
    impl Serialize for Stubborn {
        fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            if self.panics { quiet_panic("never") } else { Err(ser::Error::custom("no")) }
        }
    }
    let cluster = r.cluster();
    for (panics, kind, words) in [
        (false, Failed, "Stubborn` could not be serialised"),
        (true, Panicked, "serialised: never"),
    ] {
        let send = cluster.send(Async::new(Stubborn { panics }).read(), r.next, 0);
        assert_fails(receive::<Stubborn>(r, &cluster, 0).get_wait(), kind, words);
        assert_fails(r.s.block_on(send), kind, words);
    }
    cluster.finish().unwrap();
}

fn a_wrong_type_is_an_error(r: &Rig) {
    let cluster = r.cluster();
    cluster.send(Async::new(1u32).read(), r.next, 0);
    let words = format!("rank {} sent a `u32`, but this receive is for a `u64`", r.previous);
    assert_fails(receive::<u64>(r, &cluster, 0).get_wait(), Failed, &words);

    #[derive(Serialize, Deserialize)]
    struct Short {
        #[serde(skip_serializing)]
        _missing: u8,
    }
    cluster.send(Async::new(Short { _missing: 1 }).read(), r.next, 0);
    assert_fails(receive::<Short>(r, &cluster, 0).get_wait(), Failed, "could not be deserialised");
    cluster.finish().unwrap();
}

fn a_cancelled_send_arrives_as_an_error(r: &Rig) {
    let (cluster, mut value) = (r.cluster(), Async::new(1));
    // One is cancelled after it has serialised its value, and one before its turn.
    let serialised = cluster.send(value.read(), r.next, 0);
    value.get_mut_wait().unwrap();
    let held = value.write();
    for send in [serialised, cluster.send(value.read(), r.next, 0)] {
        send.cancel();
        assert_fails(r.s.block_on(send), Cancelled, "");
    }
    r.world.barrier();
    for _ in 0..2 {
        assert_fails(
            receive::<i32>(r, &cluster, 0).get_wait(),
            Cancelled,
            "the send was cancelled",
        );
    }
    held.skip();
    cluster.finish().unwrap();
}

fn a_cancelled_receive_uses_up_its_send(r: &Rig) {
    let cluster = r.cluster();
    let (mut unasked, mut asked) = (Async::new(vec![0.0]), Async::new(vec![0.0]));
    let held = unasked.write();
    let receives =
        [&mut unasked, &mut asked].map(|it| cluster.receive(it.overwrite(), r.previous, 0));
    r.s.run_all();
    for receive in receives {
        receive.cancel();
        assert_fails(r.s.block_on(receive), Cancelled, "");
    }
    held.skip();
    drop((unasked, asked));
    r.world.barrier();

    let [declined, _, _] =
        [1.0, 2.0, 3.0].map(|x| cluster.send(Async::new(vec![x; 50_000]).read(), r.next, 0));
    assert!(*receive::<Vec<f64>>(r, &cluster, 0).get_wait().unwrap() == [3.0; 50_000]);
    assert_fails(r.s.block_on(declined), Cancelled, "cancelled its receive");
    cluster.finish().unwrap();
}

fn finishing_fails_what_has_no_partner(r: &Rig) {
    let cluster = r.cluster();
    let (send, value) =
        (cluster.send(Async::new(1).read(), r.next, 1), receive::<i32>(r, &cluster, 2));
    cluster.finish().unwrap();
    assert_fails(r.s.block_on(send), Refused, "finished with no receive for this send of tag 1");
    assert_fails(value.get_wait(), Refused, "finished with no send for this receive of tag 2");
}

fn bad_ranks_and_options_are_refused(r: &Rig) {
    let build = |builder: epochal_mpi::ClusterBuilder| builder.build(&r.world, &r.s);
    assert_fails(build(Cluster::builder().piece_size(0)), Setup, "piece_size is 0");
    assert_fails(build(Cluster::builder().piece_size(1 << 31)), Setup, "1 to 2147483647");
    assert_fails(build(Cluster::builder().max_requests(0)), Setup, "max_requests");

    let (cluster, mut value) = (r.cluster(), Async::new(0));
    assert_panics("there is no rank", || cluster.send(value.read(), r.size, 0));
    assert_panics("there is no rank -1", || cluster.receive(value.overwrite(), -1, 0));
    assert!(value.get_wait().is_err());
    assert_panics("there is no rank", || cluster.value(r.size, || 0));
    assert_panics("there is no rank", || cluster.at(r.size));
    cluster.finish().unwrap();
}
