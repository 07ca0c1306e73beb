//! Partitions, and programs that mix every kind of access.

use crate::mixed_program;
use crate::support::{Drops, gate, join, panic_text, quiet_panic};
use epochal::ErrorKind;
use epochal::prelude::*;

cases! { partitions_cases:
    fn random_programs_with_every_kind_of_access_equal_their_serial_run(s) {
        let sound: usize = (0..30 / s.fewer() as u64).map(|seed| mixed_program::check(s, seed, 300, None)).sum();
        assert!(sound > 20 * 48 / s.fewer().pow(2), "even programs that can fail leave some results");
        s.unhandled();
    }

    fn splitting_waits_for_nothing_and_copies_nothing(s) {
        let (mut value, (late, key)) = (Async::<Vec<u8>>::empty(), gate());
        let address = s.submit((late.read(), value.overwrite()), |(_, value)| {
            value.insert((0..10).collect()).as_ptr().addr()
        });
        let parts = value.partition(10, 4);
        let last = s.submit(parts.read(2), |part| (part.as_ptr().addr(), part.to_vec()));
        assert_eq!(parts.counts(), 3);
        key.skip();
        assert_eq!(parts.get_wait(1..).unwrap(), [4, 5, 6, 7, 8, 9]);
        assert_eq!(join(s, last), (join(s, address) + 8, vec![8, 9]));
    }

    fn each_part_has_its_own_epochs_and_the_whole_waits_for_all(s) {
        let (mut parts, (late, key)) = (Async::new([0; 4]).partition(4, 2), gate());
        s.submit((late.read(), parts.write(0)), |(_, part)| part.fill(1));
        s.submit(parts.write(1), |part| part.fill(2));
        assert_eq!(parts.get_wait(1).unwrap(), [2, 2]);

        let all = s.submit(parts.read(..), |all| all.to_vec());
        s.submit(parts.write(1), |part| part[1] = 3);
        let whole = parts.into_whole();
        s.run_all();
        assert!(!all.is_finished() && !whole.read().is_ready());
        key.skip();
        assert_eq!(join(s, all), [1, 1, 2, 2]);
        assert_eq!(*whole.get_wait().unwrap(), [1, 1, 2, 3]);
    }

    fn a_task_that_names_a_whole_and_its_part_is_refused_unless_it_only_reads(s) {
        for count in [3, 40] {
            let make = || Async::new(vec![1; count]).partition(count, 1);
            let mut parts = make();
            assert_eq!(join(s, s.submit((parts.read(..), parts.read(1)), |(all, _)| all.len())), count);
            join(s, s.submit((parts.read(1..), parts.write(0)), |(rest, first)| first[0] += rest[0]));

            let mut texts = vec![panic_text(|| s.submit((parts.read(..), parts.write(1)), |_| ()))];
            assert_eq!(parts.get_wait(0).unwrap(), [2]);
            assert_eq!(parts.get_wait(1).unwrap_err().kind(), ErrorKind::Refused);
            let mut parts = make();
            texts.push(panic_text(|| s.submit((parts.write(..), parts.read(1)), |_| ())));
            let part = make();
            let (part, mut whole) = (part.read(1), part.into_whole());
            texts.push(panic_text(|| s.submit((part, whole.write()), |_| ())));
            assert!(texts.iter().all(|text| text.contains("a whole and its part")), "{texts:?}");
            assert!(parts.get_wait(0).is_err() && whole.get_wait().is_err());
        }
    }

    fn a_failed_part_fails_the_whole_and_no_other_part(s) {
        let mut parts = Async::new(vec![0; 2]).partition(2, 1);
        s.submit(parts.write(0), |_| quiet_panic("part 0"));
        s.submit(parts.write(1), |part| part[0] = 1);
        assert_eq!(parts.get_wait(1).unwrap(), [1]);
        assert_eq!(parts.get_wait(..).unwrap_err().cause().to_string(), "part 0");

        let parts = parts.into_whole().partition(2, 1);
        assert_eq!(parts.get_wait(1).unwrap_err().cause().to_string(), "part 0");
        let mut parts = Async::new(vec![0; 2]).partition(2, 1);
        drop(parts.write(1));
        assert_eq!(parts.into_whole().get_wait().unwrap_err().kind(), ErrorKind::Abandoned);
    }

    fn a_wait_for_parts_checks_each_of_them_and_the_size(s) {
        let mut parts = Async::new(vec![0; 2]).partition(2, 1);
        s.submit(parts.write(1), |_| quiet_panic("part 1"));
        assert_eq!(parts.get_wait(..).unwrap_err().cause().to_string(), "part 1");
        let too_long = Async::new(vec![0; 5]).partition(6, 2);
        assert_eq!(too_long.get_wait(0).unwrap_err().kind(), ErrorKind::Refused);
    }

    fn a_buffer_may_be_absent(s) {
        let parts = Async::new([1, 2]).partition(2, 1);
        let left = |i: usize| s.submit(i.checked_sub(1).map(|i| parts.read(i)), |it| it.map(|it| it[0]));
        assert_eq!([0, 1].map(|i| join(s, left(i))), [None, Some(1)]);
    }

    fn a_wrong_size_or_index_is_an_error_that_says_so(s) {
        let parts = Async::new(vec![0; 5]).partition(6, 2);
        let error = s.block_on(s.submit(parts.read(2), |_| ())).unwrap_err().to_string();
        assert!(error.contains("size 5 was partitioned as one of 6"), "{error}");
        assert!(panic_text(|| parts.read(3)).contains("3 is empty or out of range"));
        assert!(panic_text(|| parts.read(1..1)).contains("there are 3 parts"));
        assert!(panic_text(|| parts.read(..=usize::MAX)).contains("out of range"));
        assert_eq!(*parts.into_whole().get_wait().unwrap(), [0; 5]);

        let mut parts = Async::new(vec![0; 5]).partition(6, 2);
        (0..3).for_each(|index| drop(s.submit(parts.write(index), |_| ())));
        assert_eq!(parts.into_whole().get_wait().unwrap_err().kind(), ErrorKind::Refused);
        assert!(s.unhandled().is_empty(), "every part carries the one error");

        let split = |length, part| Async::new(vec![0; 0]).partition(length, part);
        assert!(panic_text(|| split(0, 0)).contains("parts of size 0"));
        assert!(panic_text(|| split(usize::MAX, 1)).contains("more than 2^24"));
        assert_eq!(split(0, 8).get_wait(..).unwrap(), [0; 0]);
        let empty = Async::<Vec<u8>>::empty().partition(1, 1);
        assert_eq!(empty.get_wait(0).unwrap_err().kind(), ErrorKind::Empty);
    }

    fn parts_keep_the_whole_alive_until_their_last_access(s) {
        let drops = Drops::default();
        let whole: Box<[_]> = Box::new([drops.token(), drops.token()]);
        let last = Async::new(whole).partition(2, 1).read(1);
        assert_eq!(drops.count(), 0);
        join(s, s.submit(last, |part| assert_eq!(part.len(), 1)));
        assert_eq!(drops.count(), 2);
    }

    fn a_borrowed_slice_can_be_split(s) {
        let mut data = [1; 7];
        s.scope(|scope| {
            let mut parts = Async::scoped(&mut data[..]).partition(7, 3);
            scope.submit(parts.commute(1..), |rest| rest[0] += 1);
            scope.submit((parts.read(1), parts.write(2)), |(from, to)| to[0] = from.iter().sum());
        })
        .unwrap();
        assert_eq!(data, [1, 1, 1, 2, 1, 1, 4]);
    }
}
