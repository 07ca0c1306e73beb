//! Turning one thread's events into entries.

use super::entry::Entry;
use super::log::Pen;
use crate::backend::Domain;
use crate::diagnostics::observer::UNRECORDED;
use crate::observe::{Admission, Event, Observed};

pub(in crate::diagnostics) struct Scribe {
    /// Activations, items and waits, innermost last. Only the innermost one's time runs.
    stack: Vec<Frame>,
    /// When and in which slot that one's time began to run.
    running: Option<(u64, u16)>,
    /// For the recording that was last written to, unless that was found closed.
    pen: (u32, Option<Pen>),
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

impl Scribe {
    pub(in crate::diagnostics) const fn new() -> Self {
        Self { stack: Vec::new(), running: None, pen: (0, None) }
    }

    #[inline(always)]
    fn pen(&mut self, recording: u32) -> Option<&mut Pen> {
        if recording == 0 {
            return None;
        } else if self.pen.0 != recording {
            self.change_pen(recording);
        }
        self.pen.1.as_mut()
    }

    #[cold]
    fn change_pen(&mut self, recording: u32) {
        self.pen = (recording, Pen::for_this_thread(recording));
    }

    /// Returns whether the task is recorded.
    #[inline]
    pub(in crate::diagnostics) fn admitted(
        &mut self,
        id: u64,
        task: &Admission<'_>,
        parent: Option<Observed>,
    ) -> bool {
        let recording = task.interest().recording;
        let Some(pen) = self.pen(recording) else { return false };
        if !pen.has_room_for_task() {
            pen.drop_entry(Entry::Admitted { task: id, label: 0, address: 0 });
            return false;
        }
        let label = pen.label(task.location(), task.name());
        pen.write(Entry::Admitted { task: id, label, address: task.address() });
        if let Some(parent) = parent.filter(|parent| parent.interest.recording == recording) {
            let at = pen.now();
            pen.write(Entry::Spawned { parent: parent.id, at });
        }
        if let Some(scope) = task.scope() {
            pen.write(Entry::InScope(scope));
        }
        task.accesses(|access| {
            if let Some(access) = access.map(|access| pen.access(&access)) {
                pen.write(Entry::Declared(access));
            }
        });
        true
    }

    #[inline]
    pub(in crate::diagnostics) fn note(&mut self, task: Option<Observed>, event: Event<'_>) {
        let (task, recording) = task.map_or((0, 0), |task| (task.id, task.interest.recording));
        let frame =
            Frame { task, recording, domain: Domain::Host, keeps_slot: true, is_items: false };
        match event {
            Event::Resumed(domain) => self.enter(Frame { domain, ..frame }),
            Event::ItemsBegan(it, caller) => {
                let is_recorded = |task: &Observed| {
                    task.interest.recording == it.recording && task.id & UNRECORDED == 0
                };
                let task = caller.filter(is_recorded).map_or(0, |task| task.id);
                self.enter(Frame { task, recording: it.recording, is_items: true, ..frame });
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
            _ if task & UNRECORDED != 0 => {}
            _ => self.note_dependency(task, recording, event),
        }
    }

    #[inline(never)]
    fn note_dependency(&mut self, task: u64, recording: u32, event: Event<'_>) {
        let Some(pen) = self.pen(recording) else { return };
        let entry = match event {
            Event::Acquired(it) => Entry::Acquired { task, at: pen.now(), access: pen.access(it) },
            Event::Released(it) => Entry::Released { task, at: pen.now(), access: pen.access(it) },
            Event::Joined(address) => Entry::Joined { task, at: pen.now(), address },
            Event::Ended => Entry::Cancelled { task, at: pen.now() },
            _ => return,
        };
        pen.write(entry);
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
            && let Some(pen) = self.pen(recording)
        {
            let slot = crate::participant_index()
                .filter(|_| keeps_slot)
                .and_then(|slot| slot.try_into().ok());
            self.running = Some((pen.now(), slot.unwrap_or(u16::MAX)));
        }
    }

    #[inline(always)]
    fn stop_clock(&mut self, has_ended: bool) {
        if let Some((start, slot)) = self.running.take()
            && let Some(&Frame { task, recording, domain, is_items, .. }) = self.stack.last()
            && let Some(pen) = self.pen(recording)
        {
            let end = pen.now().max(start + 1);
            let entry = Entry::Ran { task, start, end, slot, domain, has_ended, is_items };
            if task & UNRECORDED == 0 { pen.write(entry) } else { pen.drop_entry(entry) }
        }
    }
}
