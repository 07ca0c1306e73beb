//! Uneven parts, parts of parts, reductions on parts, and the parts of a user's type.

use crate::support::{gate, join, panic_text, quiet_panic};
use epochal::anywhere::Submit;
use epochal::partition::{ReduceParts, Split, Views};
use epochal::prelude::*;
use epochal::{BoxError, ErrorKind, Sum};
use std::ops::Range;

/// Two fields that are split together.
struct Pairs(Vec<u32>, Vec<u32>);

impl<'a> Views<'a> for Pairs {
    type Shared = [&'a [u32]; 2];
    type Exclusive = [&'a mut [u32]; 2];
}

// SAFETY: both fields have the length that `raw` gives, and a view has the same region of each.
unsafe impl Split for Pairs {
    type Shape = usize;
    type Raw = [*mut u32; 2];

    fn raw(&mut self) -> Result<(Self::Raw, usize), BoxError> {
        match (self.0.len(), self.1.len()) {
            (0, _) => quiet_panic("no pairs"),
            (first, second) if first != second => Err("its lengths differ".into()),
            (length, _) => Ok(([self.0.as_mut_ptr(), self.1.as_mut_ptr()], length)),
        }
    }

    unsafe fn view(raw: &Self::Raw, region: Range<usize>) -> [&[u32]; 2] {
        // SAFETY: passed on from the caller.
        raw.each_ref().map(|field| unsafe { Vec::view(field, region.clone()) })
    }

    unsafe fn view_mut(raw: &Self::Raw, region: Range<usize>) -> [&mut [u32]; 2] {
        // SAFETY: passed on from the caller.
        raw.each_ref().map(|field| unsafe { Vec::view_mut(field, region.clone()) })
    }
}

impl ReduceParts<Sum> for Pairs {
    type Accumulator = Self;

    fn identity(_: &Sum, length: usize) -> Self {
        Self(vec![0; length], vec![0; length])
    }

    fn lend(pairs: &mut Self) -> [&mut [u32]; 2] {
        [&mut pairs.0, &mut pairs.1]
    }

    fn merge(_: &Sum, [first, second]: [&mut [u32]; 2], from: Self) {
        Vec::merge(&Sum, first, from.0);
        Vec::merge(&Sum, second, from.1);
    }
}

cases! { parts_of_parts_cases:
    fn parts_can_have_any_lengths_that_add_up(s) {
        let mut parts = Async::new(vec![9; 6]).partition_unevenly(6, [1, 0, 3, 2]);
        (0..parts.counts()).for_each(|i| s.task(parts.write(i), move |part| part.fill(i)));
        assert_eq!(parts.get_wait(..).unwrap(), [0, 2, 2, 2, 3, 3]);
        assert_eq!((parts.start(3), parts.size(1..3), parts.size(1)), (4, 3, 0));

        let cut = |lengths: &[usize]| panic_text(|| Async::new([0; 6]).partition_unevenly(6, lengths));
        assert!(cut(&[1, 4]).contains("[1, 4] do not add up to 6"));
        assert!(cut(&[usize::MAX, 7]).contains("do not add up"));
        assert!(cut(&[]).contains("no parts"));
    }

    fn parts_of_parts_wait_for_theirs_and_hold_up_only_those(s) {
        let (mut halves, (late, key)) = (Async::new([0; 8]).partition(8, 4), gate());
        s.task((late.read(), halves.write(1)), |(_, half)| half.fill(1));
        let mut quarters = halves.split(1, 2);
        let mut eighths = quarters.split(1, 1);
        s.task((quarters.read(0), eighths.write(1)), |(from, to)| to[0] += from[0]);
        assert_eq!((eighths.start(1), eighths.size(..)), (7, 2));
        s.task(halves.write(0), |half| half.fill(5));
        assert_eq!(halves.get_wait(0).unwrap(), [5; 4]);

        let reader = s.submit(halves.read(1), |half| half.to_vec());
        key.skip();
        assert_eq!(eighths.get_wait(..).unwrap(), [1, 2]);
        assert!(panic_text(|| s.submit((eighths.read(0), halves.read(1)), |_| ())).contains("its part"));
        assert!(panic_text(|| quarters.into_whole()).contains("drop them"));
        s.run_all();
        assert!(!reader.is_finished());
        drop(eighths);
        assert_eq!(join(s, reader), [1, 1, 1, 2]);
    }

    fn shared_parts_of_parts_are_read_at_once_and_keep_a_writer_waiting(s) {
        let mut rows = Async::new([1, 2, 3, 4, 5, 6]).partition(6, 2);
        let (first, second) = (rows.split_shared(1.., [1, 3]), rows.split_shared(1, 1));
        let writer = s.submit(rows.write(1), |row| row.fill(0));
        let sum = s.compute((first.read(1), second.read(0)), |(a, b)| a.iter().sum::<u8>() + b[0]);
        assert_eq!(*sum.get_wait().unwrap(), 18);
        assert_eq!(first.split_shared(1, 2).get_wait(1).unwrap(), [6]);
        assert!(!writer.is_finished());
        drop((first, second));
        join(s, writer);
    }

    fn reductions_on_a_part_run_at_once_and_the_whole_may_borrow(s) {
        let (mut sums, (late, key), (ran, signal)) = ([1.0; 3], gate(), gate());
        s.scope(|scope| {
            let mut parts = Async::scoped(&mut sums[..]).partition(3, 2);
            scope.task((late.read(), parts.reduce(0, Sum)), |(_, part)| part[0] += 2.0);
            scope.task((signal, parts.reduce(0, Sum)), |(_, part)| part.iter_mut().for_each(|it| *it += 4.0));
            for n in 1..=600 {
                scope.task(parts.reduce_in_order(1, Sum), move |part| part[0] += 1.0 / f64::from(n));
            }
            ran.get_wait().unwrap();
            key.skip();
        })
        .unwrap();
        assert_eq!(sums, [7.0, 5.0, (1..=600).fold(1.0, |sum, n| sum + 1.0 / f64::from(n))]);
    }

    fn parts_of_parts_and_their_reductions_can_be_repeated(s) {
        let (mut halves, (late, key)) = (Async::new([0; 4]).partition(4, 2), gate());
        s.task((late.read(), halves.write(1)), |(_, half)| half.fill(1));
        let mut quarters = halves.split(1, 1);
        s.repeat(10, |g| {
            g.task((quarters.read(0), quarters.reduce(1, Sum)), |(from, to)| to[0] += from[0]);
            g.task((quarters.read(1), halves.write(0)), |(from, to)| to[0] += from[0]);
        });
        key.skip();
        let mixed = s.repeat(1, |g| g.task((quarters.read(0), halves.read(1)), |_| ()));
        assert_eq!(s.block_on(mixed).unwrap_err().kind(), ErrorKind::Refused);
        drop(quarters);
        assert_eq!(halves.get_wait(..).unwrap(), [65, 0, 1, 11]);
    }

    fn a_users_type_has_every_kind_of_access(s) {
        let mut parts = Async::new(Pairs(vec![1, 2, 3], vec![0; 3])).partition_unevenly(3, [1, 2]);
        s.task(parts.write(..), |[first, second]| second.copy_from_slice(first));
        s.task((parts.read(0), parts.reduce(1, Sum)), |([from, _], [_, to])| to[1] += from[0]);
        s.nest(&mut parts.split(1, 1), |s, parts| s.task(parts.commute(0), |[first, _]| first[0] *= 10));
        assert_eq!(parts.get_wait(..).unwrap(), [[1, 20, 3], [1, 2, 4]]);
    }

    fn a_users_type_that_cannot_be_split_fails_its_accesses_with_one_error(s) {
        for (pairs, text) in [(Pairs(vec![1], vec![]), "cannot be split: its lengths differ"), (Pairs(vec![], vec![]), "no pairs")] {
            let mut parts = Async::new(pairs).partition_unevenly(1, [0, 1]);
            (0..2).for_each(|i| s.task(parts.write(i), |_| unreachable!()));
            let error = parts.into_whole().get_wait().err().unwrap().to_string();
            assert!(error.contains(text), "{error}");
        }
    }
}
