//! paralight's iterators on our schedulers.

use crate::pool;
use epochal::Route;
use epochal::prelude::*;
use epochal_contract::support::{Drops, panic_text, quiet_panic};
use paralight::prelude::*;

fn on_each_scheduler(test: fn(Route, usize)) {
    for length in [0, 1, 100, 10_007] {
        test(DebugScheduler::new().route(), length);
        [1, 4].into_iter().for_each(|slots| test(pool(slots).route(), length));
    }
}

tests! {

fn they_agree_with_serial_ones() {
    on_each_scheduler(|s, length| {
        let (input, mut output) = (Vec::from_iter(0..length), vec![0; length]);
        let pairs = (input.par_iter(), output.par_iter_mut()).zip_eq();
        pairs.with_thread_pool(s).for_each(|(input, output)| *output = 2 * input);
        assert_eq!(output.par_iter().with_thread_pool(s).sum::<usize>(), length * length.saturating_sub(1));
        let first = input.par_iter().with_thread_pool(s).find_first(|&&it| it % 77 == 76);
        assert_eq!(first, input.get(76));
    });
}

fn owned_items_are_dropped_once_after_an_early_end_or_a_panic() {
    on_each_scheduler(|s, length| {
        let drops = Drops::default();
        let items = || Vec::from_iter((0..=length).map(|it| (it, drops.token()))).into_par_iter().with_thread_pool(s);
        assert_eq!(items().find_first(|it| it.0 >= length / 3).unwrap().0, length / 3);
        assert!(items().any(|it| it.0 == length / 2));
        let fail = || items().for_each(|it| _ = (it.0 == length / 2).then(|| quiet_panic("bad item")));
        assert_eq!((panic_text(fail).as_str(), drops.count()), ("bad item", 3 * (length + 1)));
    });
}

}
