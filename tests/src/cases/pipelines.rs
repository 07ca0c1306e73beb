//! Generators and pipelines.

use crate::support::{Count, Drops, Subject, gate, quiet_panic};
use epochal::prelude::*;
use epochal::{BoxError, Error, ErrorKind, Pipeline, StopToken, yield_now};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};

/// Counts up for ever.
fn numbers(taken: &Count, drops: &Drops) -> impl Stream<Item = Result<usize, BoxError>> + use<> {
    let (taken, capture) = (taken.clone(), drops.token());
    async_stream::stream! {
        let _capture = capture;
        for number in 0.. {
            taken.bump();
            yield Ok(number);
        }
    }
}

/// The items before the one failure that must end it.
#[track_caller]
fn until_failure(s: &Subject, pipeline: Pipeline<usize>) -> (Vec<usize>, Error) {
    let mut items = s.block_on(pipeline.collect::<Vec<_>>());
    let error = items.pop().unwrap().unwrap_err();
    (items.into_iter().map(Result::unwrap).collect(), error)
}

cases! { pipelines_cases:

fn a_generator_can_await_tasks_and_values_between_its_items(s) {
    let value = Async::new(10);
    let generator = async_stream::try_stream! {
        for number in 0..3 {
            let base = *value.read().await?;
            yield epochal::spawn(async move { base + number }).await?;
        }
    };
    let items: Result<Vec<_>, Error> = s.block_on(s.spawn(generator.try_collect())).unwrap();
    assert_eq!(items.unwrap(), [10, 11, 12]);
}

fn items_keep_their_order_and_the_end_travels_down(s) {
    let source = stream::iter(0..500).then(|number| async move {
        yield_now().await;
        Ok::<_, Error>(number)
    });
    let pipeline = Pipeline::new(s, 2, source).parallel_map(7, |number| Ok(2 * number));
    let texts = pipeline.parallel_map(1, |number| Ok(number.to_string())).try_collect::<Vec<_>>();
    assert_eq!(s.block_on(texts).unwrap(), Vec::from_iter((0..500).map(|n| (2 * n).to_string())));
}

fn a_stage_runs_its_items_at_once(s) {
    let (second, has_run) = gate();
    let items = stream::iter([Ok::<_, Error>(None), Ok(Some(has_run))]);
    let pipeline = Pipeline::new(s, 1, items).parallel_map(2, move |item| match item {
        Some(has_run) => Ok((has_run.skip(), 2).1),
        None => Ok((second.get_wait()?, 1).1),
    });
    assert_eq!(s.block_on(pipeline.try_collect::<Vec<_>>()).unwrap(), [1, 2]);
}

fn a_slow_consumer_holds_the_source_back_and_one_that_leaves_stops_it(s) {
    let (taken, drops) = (Count::default(), Drops::default());
    let mut pipeline = Pipeline::new(s, 3, numbers(&taken, &drops)).parallel_map(4, Ok);
    for consumed in 0..20 {
        s.run_all();
        assert_eq!(taken.get(), consumed + 3 + 4);
        assert_eq!(s.block_on(pipeline.next()).unwrap().unwrap(), consumed);
    }
    drop(pipeline);
    s.run_all();
    assert_eq!(drops.count(), 1);
}

fn an_error_of_the_source_comes_after_its_items(s) {
    let source = stream::iter([Ok(1), Ok(2), Err("no more"), Ok(3)]);
    let (items, error) = until_failure(s, Pipeline::new(s, 8, source).parallel_map(8, Ok));
    assert_eq!((items, error.cause().to_string()), (vec![1, 2], "no more".into()));
    assert_eq!(error.location().file(), file!());
}

fn a_panic_in_a_stage_ends_the_pipeline_and_its_source(s) {
    let (taken, drops) = (Count::default(), Drops::default());
    let fragile = |number| if number == 3 { quiet_panic("at three") } else { Ok(number) };
    let pipeline = Pipeline::new(s, 2, numbers(&taken, &drops)).parallel_map(4, fragile);
    let (items, error) = until_failure(s, pipeline.parallel_map(2, Ok));
    s.run_all();
    assert_eq!((items, error.kind(), drops.count()), (vec![0, 1, 2], ErrorKind::Panicked, 1));
    assert_eq!(error.location().file(), file!());
}

fn a_stopped_pipeline_ends_with_the_cancellation(s) {
    let (token, taken, drops) = (StopToken::new(), Count::default(), Drops::default());
    let own = token.clone();
    let stops = move |number| Ok(((number == 10).then(|| own.stop()), number).1);
    let source = numbers(&taken, &drops);
    let (items, error) = until_failure(s, Pipeline::new(&s.under(&token), 2, source).parallel_map(3, stops));
    s.run_all();
    assert!(items.iter().copied().eq(0..items.len()), "{items:?}");
    assert_eq!((error.kind(), drops.count()), (ErrorKind::Cancelled, 1));
}

}
