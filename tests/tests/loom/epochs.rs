//! The waiter list, and the release of an epoch.

use crate::{Checked, model};
use epochal::{Async, WriteBuffer};
use loom::future::block_on;
use loom::thread;
use std::pin::pin;
use std::task::{Context, Waker};

fn add(write: WriteBuffer<Checked>, term: u32) {
    let guard = block_on(write.into_future()).unwrap();
    guard.add(term);
    guard.commit();
}

#[test]
fn readers_that_register_while_the_gate_opens_are_woken() {
    model(3, || {
        let mut value = Async::new(Checked::new());
        let write = value.write();
        let readers = [value.read(), value.read()]
            .map(|read| thread::spawn(|| block_on(read.into_future()).unwrap().get()));
        add(write, 1);
        readers.into_iter().for_each(|reader| assert_eq!(reader.join().unwrap(), 1));
    });
}

#[test]
fn an_abandoned_wait_is_reused_or_freed_while_the_gate_opens() {
    model(2, || {
        let mut value = Async::new(Checked::new());
        let (write, abandoned, kept) = (value.write(), value.read(), value.read());
        drop(value);
        let writer = thread::spawn(|| add(write, 1));
        let quitter = thread::spawn(|| {
            drop(pin!(abandoned.into_future()).poll(&mut Context::from_waker(Waker::noop())));
        });
        assert_eq!(block_on(kept.into_future()).unwrap().get(), 1);
        writer.join().unwrap();
        quitter.join().unwrap();
    });
}

#[test]
fn the_next_writer_comes_after_every_reader() {
    model(3, || {
        let mut value = Async::new(Checked::new());
        let readers = [value.read(), value.read()]
            .map(|read| thread::spawn(|| read.try_acquire().unwrap().unwrap().get()));
        add(value.write(), 1);
        readers.into_iter().for_each(|reader| assert_eq!(reader.join().unwrap(), 0));
    });
}

#[test]
fn a_writer_can_leave_while_its_turn_comes() {
    model(3, || {
        let mut value = Async::new(Checked::new());
        let (first, second) = (value.write(), value.write());
        let threads = [thread::spawn(|| add(first, 1)), thread::spawn(|| second.skip())];
        add(value.write(), 1);
        assert_eq!(value.get_wait().unwrap().get(), 2);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn an_early_failure_reaches_the_readers() {
    model(3, || {
        let mut value = Async::new(Checked::new());
        let (first, second) = (value.write(), value.write());
        let threads = [thread::spawn(|| add(first, 1)), thread::spawn(|| second.fail("early"))];
        assert!(value.get_wait().is_err());
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}
