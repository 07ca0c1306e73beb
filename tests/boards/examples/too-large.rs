//! It must not build, and the error must give the bytes that its task needs.
#![no_std]
#![no_main]

use epochal_boards::program;
use epochal_core::fixed::{Executor, TaskPool};

static EXECUTOR: Executor = Executor::new();
static TASKS: TaskPool<8, 1> = TaskPool::new();

program! {
    main: {
        let bytes = [0u8; 103];
        let _ = TASKS.submit(EXECUTOR.route(), (), move |()| assert!(bytes[0] == 0));
        EXECUTOR.run(|| ())
    },
    tick: (),
    urgent: ()
}
