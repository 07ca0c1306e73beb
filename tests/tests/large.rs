//! Large futures, closures and results fit a test thread's stack. Optimised code copies them far less,
//! so CI runs this unoptimised too.
#![cfg(not(loom))]

use epochal::Task;
use epochal::prelude::*;
use epochal_contract::support::join;
use std::hint::black_box;

const LARGE: usize = 512 << 10;

async fn future() -> u8 {
    let array = [1; LARGE];
    epochal::yield_now().await;
    black_box(&array)[5]
}

fn closure() -> impl FnOnce(()) -> u8 {
    let array = [1; LARGE];
    move |()| black_box(&array)[5]
}

fn pool() -> PoolScheduler {
    PoolScheduler::builder().participants(1).stack_size(2 << 20).build().unwrap()
}

epochal_contract::tests! {
    fn a_large_future_is_spawned() {
        let pool = pool();
        assert_eq!(join(&pool, pool.spawn(future())), 1);
    }

    fn a_large_future_is_spawned_by_the_free_function() {
        assert_eq!(epochal::block_on(epochal::spawn(future())).unwrap(), 1);
    }

    fn a_large_future_is_nested() {
        assert_eq!(pool().block_on(Task::new(future())).unwrap(), 1);
    }

    fn a_large_future_is_spawned_in_a_scope() {
        assert_eq!(pool().scope(|scope| epochal::block_on(scope.spawn(future()))).unwrap().unwrap(), 1);
    }

    fn a_large_closure_is_submitted() {
        let pool = pool();
        assert_eq!(join(&pool, pool.submit((), closure())), 1);
    }

    fn a_large_result_is_returned() {
        let pool = pool();
        let result = pool.block_on(pool.spawn(async { [1u8; 128 << 10] }));
        assert!(result.as_ref().is_ok_and(|array| array[5] == 1));
    }
}
