//! Turning one thread's events into entries.

use super::entry::Entry;
use super::log::LogWriter;
use crate::backend::Domain;
use crate::diagnostics::interest::Wanted;
use crate::diagnostics::observer::UNRECORDED;
use epochal_core::trace::{Admission, Event, Interest, Observed};

pub(in crate::diagnostics) struct TraceWriter {
    /// Activations, items and waits, innermost last. Only the innermost one's time runs.
    stack: Vec<Frame>,
    /// When and in which slot that one's time began to run.
    running: Option<(u64, u16)>,
    /// For the recording that was last written to, unless that was found closed.
    log: (u32, Option<LogWriter>),
}

#[derive(Clone, Copy)]
struct Frame {
    task: u64,
    /// Zero for a wait.
    recording: u32,
    domain: Domain,
    /// Whether it runs in the slot that its thread has, if any.
    keeps_slot: bool,
    is_items: bool,
}

fn recording_of(interest: Interest) -> u32 {
    Wanted::from(interest).recording
}

impl TraceWriter {
    pub(in crate::diagnostics) const fn new() -> Self {
        Self { stack: Vec::new(), running: None, log: (0, None) }
    }

    #[inline(always)]
    fn log(&mut self, recording: u32) -> Option<&mut LogWriter> {
        if recording == 0 {
            return None;
        } else if self.log.0 != recording {
            self.change_log(recording);
        }
        self.log.1.as_mut()
    }

    #[cold]
    fn change_log(&mut self, recording: u32) {
        self.log = (recording, LogWriter::for_this_thread(recording));
    }

    /// Returns whether the task is recorded.
    #[inline]
    pub(in crate::diagnostics) fn admitted(&mut self, id: u64, task: &Admission<'_>) -> bool {
        let recording = recording_of(task.interest);
        let Some(log) = self.log(recording) else { return false };
        if !log.has_room_for_task() {
            log.drop_entry(Entry::Admitted { task: id, label: 0, address: 0 });
            return false;
        }
        let label = log.label(task.location, task.name);
        log.write(Entry::Admitted { task: id, label, address: task.address });
        if let Some(parent) = task.parent.filter(|it| recording_of(it.interest) == recording) {
            let at = log.now();
            log.write(Entry::Spawned { parent: parent.id, at });
        }
        if let Some(scope) = task.scope {
            log.write(Entry::InScope(scope));
        }
        task.accesses(|access| {
            let entry = Entry::Declared(log.access(&access));
            log.write(entry);
        });
        true
    }

    #[inline]
    pub(in crate::diagnostics) fn note(&mut self, task: Option<Observed>, event: Event<'_>) {
        let (task, recording) = task.map_or((0, 0), |task| (task.id, recording_of(task.interest)));
        let frame =
            Frame { task, recording, domain: Domain::Host, keeps_slot: true, is_items: false };
        match event {
            Event::Resumed(domain) => self.enter(Frame { domain, ..frame }),
            Event::ItemsBegan(it, caller) => {
                let is_recorded = |task: &Observed| {
                    recording_of(task.interest) == recording_of(it) && task.id & UNRECORDED == 0
                };
                let task = caller.filter(is_recorded).map_or(0, |task| task.id);
                self.enter(Frame { task, recording: recording_of(it), is_items: true, ..frame });
            }
            Event::BatchBegan | Event::Blocked(_) => {
                self.enter(Frame { task: 0, recording: 0, ..frame })
            }
            // No number of workers would shorten it, so it counts as the task's work.
            Event::BlockedOutside(_) => self.enter(Frame { keeps_slot: false, ..frame }),
            Event::Suspended | Event::Unblocked | Event::BatchEnded | Event::ItemsEnded => {
                self.leave(false)
            }
            // A task that is cancelled ends outside any activation of its own.
            Event::Ended if self.stack.last().is_some_and(|it| it.task == task && !it.is_items) => {
                self.leave(true)
            }
            Event::Took(_) => {}
            Event::BytesAlive(it, ..) => self.note_moment(task, recording_of(it), event),
            _ if task & UNRECORDED != 0 => {}
            _ => self.note_moment(task, recording, event),
        }
    }

    #[inline(never)]
    fn note_moment(&mut self, task: u64, recording: u32, event: Event<'_>) {
        let Some(log) = self.log(recording) else { return };
        let entry = match event {
            Event::Acquired(it) => Entry::Acquired { task, at: log.now(), access: log.access(it) },
            Event::Released(it) => Entry::Released { task, at: log.now(), access: log.access(it) },
            Event::Joined(address) => Entry::Joined { task, at: log.now(), address },
            Event::BytesAlive(_, bytes, change) => {
                Entry::BytesAlive { change, at: log.now(), bytes }
            }
            Event::Ended => Entry::Cancelled { task, at: log.now() },
            _ => return,
        };
        log.write(entry);
    }

    #[inline]
    fn enter(&mut self, frame: Frame) {
        self.stop_clock(false);
        self.stack.push(frame);
        self.start_clock();
    }

    #[inline]
    fn leave(&mut self, has_ended: bool) {
        self.stop_clock(has_ended);
        self.stack.pop();
        self.start_clock();
    }

    #[inline(always)]
    fn start_clock(&mut self) {
        if let Some(&Frame { recording, keeps_slot, .. }) = self.stack.last()
            && let Some(log) = self.log(recording)
        {
            let slot = crate::participant_index()
                .filter(|_| keeps_slot)
                .and_then(|slot| slot.try_into().ok());
            self.running = Some((log.now(), slot.unwrap_or(u16::MAX)));
        }
    }

    #[inline(always)]
    fn stop_clock(&mut self, has_ended: bool) {
        if let Some((start, slot)) = self.running.take()
            && let Some(&Frame { task, recording, domain, is_items, .. }) = self.stack.last()
            && let Some(log) = self.log(recording)
        {
            let end = log.now().max(start + 1);
            let entry = Entry::Ran { task, start, end, slot, domain, has_ended, is_items };
            if task & UNRECORDED == 0 { log.write(entry) } else { log.drop_entry(entry) }
        }
    }
}
