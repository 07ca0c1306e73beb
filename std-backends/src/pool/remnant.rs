//! What outlasts a scheduler that was dropped with tasks suspended: its closed ports, through which
//! their cancellations reach its failure hook. They go with the last such task, and so does the hook.
#![forbid(unsafe_code)]

use super::group::Group;
use crate::sync::lock_std;
use std::sync::Mutex;
use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};

#[derive(Default)]
pub(super) struct Remnant {
    /// Tasks admitted less tasks ended, of those that the window's counts miss.
    balance: AtomicIsize,
    /// They keep the group, and so this.
    ports: Mutex<Option<Box<dyn Send>>>,
}

impl Remnant {
    pub(super) fn count(&self, change: isize) {
        self.balance.fetch_add(change, SeqCst);
    }
}

impl Group {
    /// The group has shut down.
    pub(super) fn keep_until_last_task(&self, ports: Box<dyn Send>) {
        *lock_std(&self.remnant.ports) = Some(ports);
        self.let_go_if_no_task_is_left();
    }

    #[cold]
    pub(super) fn count_end_outside_slots(&self) {
        self.window.report(-1);
        self.remnant.count(-1);
        self.let_go_if_no_task_is_left();
    }

    /// The count is exact once no thread is in a slot, and each comes here as it exits.
    pub(super) fn let_go_if_no_task_is_left(&self) {
        if self.is_closed() {
            let none_left =
                |_: &mut _| self.remnant.balance.load(SeqCst) + self.window_balance() <= 0;
            let ports = lock_std(&self.remnant.ports).take_if(none_left);
            // The hook's captures are dropped outside the lock.
            drop(ports);
        }
    }
}
