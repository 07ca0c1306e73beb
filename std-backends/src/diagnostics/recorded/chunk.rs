//! A stretch of a log, which one thread fills with no lock while another may read it.

use super::entry::{Entry, MOST_WORDS};
use crate::sync::{Acquire, AtomicU64, AtomicUsize, Relaxed};
use std::sync::atomic::Ordering::Release;

pub(super) const WORDS: usize = if cfg!(loom) { 8 } else { 2048 };

pub(super) struct Chunk {
    /// Its store pairs with the reader's load, which so sees whole entries.
    filled: AtomicUsize,
    words: Box<[AtomicU64]>,
}

impl Chunk {
    pub(super) fn new() -> Self {
        Self { filled: AtomicUsize::new(0), words: (0..WORDS).map(|_| AtomicU64::new(0)).collect() }
    }

    /// Returns false if there may be no room. Only one thread calls it.
    #[inline(always)]
    pub(super) fn push(&self, entry: Entry) -> bool {
        let (filled, (words, count)) = (self.filled.load(Relaxed), entry.pack());
        let Some(places) = self.words.get(filled..filled + MOST_WORDS) else { return false };
        places.iter().zip(words).take(count).for_each(|(place, word)| place.store(word, Relaxed));
        self.filled.store(filled + count, Release);
        true
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = Entry> {
        let mut words =
            self.words[..self.filled.load(Acquire)].iter().map(|word| word.load(Relaxed));
        std::iter::from_fn(move || Entry::unpack(&mut words))
    }
}

#[cfg(all(test, loom))]
#[test]
fn a_reader_sees_only_whole_entries_in_order() {
    loom::model(|| {
        let entries = [Entry::Joined { task: 1, at: 2, address: 3 }, Entry::Declared(4)];
        let chunk = std::sync::Arc::new(Chunk::new());
        let own = chunk.clone();
        let read = move || assert!(entries.starts_with(&Vec::from_iter(own.entries())));
        let reader = loom::thread::spawn(read);
        assert!(entries.iter().all(|entry| chunk.push(*entry)));
        reader.join().unwrap();
        assert!(chunk.entries().eq(entries));
    });
}
