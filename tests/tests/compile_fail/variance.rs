use epochal::{Async, ReadBuffer, WriteBuffer};

fn shorten_a_value<'a>(value: Async<&'static u8>) -> Async<&'a u8> {
    value
}

fn shorten_a_read<'a>(read: ReadBuffer<&'static u8>) -> ReadBuffer<&'a u8> {
    read
}

fn shorten_a_write<'a>(write: WriteBuffer<&'static u8>) -> WriteBuffer<&'a u8> {
    write
}

fn lengthen_a_write<'a>(write: WriteBuffer<&'a u8>) -> WriteBuffer<&'static u8> {
    write
}

fn main() {}
