//! Turning one thread's events into entries.

use super::log::{Entry, Log, Shelf, lock};
use crate::backend::Domain;
use crate::observe::{Admission, Event, Observed};
use std::sync::{Arc, Mutex};

pub(in crate::diagnostics) struct Scribe {
    /// Activations, items and waits, innermost last. Only the innermost one's time runs.
    stack: Vec<Frame>,
    /// When and in which slot that one's time began to run.
    running: Option<(u64, u16)>,
    /// The recording that was last written to, unless that was found closed.
    desk: (u32, Option<Desk>),
}

#[derive(Clone, Copy)]
struct Frame {
    task: u64,
    /// Zero for a wait.
    recording: u32,
    domain: Domain,
}

struct Desk {
    shelf: Arc<Shelf>,
    log: Arc<Mutex<Log>>,
    last_time: u64,
}

impl Desk {
    /// It always rises, so that a thread's entries keep their order on a coarse clock.
    #[inline]
    fn now(&mut self) -> u64 {
        self.last_time = (self.shelf.start.elapsed().as_nanos() as u64).max(self.last_time + 1);
        self.last_time
    }

    #[inline]
    fn write(&mut self, entry: impl FnOnce(u64) -> Entry) {
        let entry = entry(self.now());
        lock(&self.log).push(&self.shelf, entry);
    }
}

impl Scribe {
    pub(in crate::diagnostics) const fn new() -> Self {
        Self { stack: Vec::new(), running: None, desk: (0, None) }
    }

    #[inline]
    fn desk(&mut self, recording: u32) -> Option<&mut Desk> {
        if recording == 0 {
            return None;
        } else if self.desk.0 != recording {
            let sit_at =
                |shelf: Arc<Shelf>| Desk { log: shelf.log_of_this_thread(), shelf, last_time: 0 };
            self.desk = (recording, Shelf::find(recording).map(sit_at));
        }
        self.desk.1.as_mut()
    }

    pub(in crate::diagnostics) fn admitted(
        &mut self,
        id: u64,
        task: &Admission<'_>,
        parent: Option<Observed>,
    ) {
        let recording = task.interest().recording;
        let Some(desk) = self.desk(recording) else { return };
        let parent = parent.filter(|parent| parent.interest.recording == recording);
        let spawned = parent.map(|parent| Entry::Spawned { parent: parent.id, at: desk.now() });
        let (shelf, log) = (&*desk.shelf, &mut *lock(&desk.log));
        let name = task.name().and_then(|name| log.task_name(shelf, name)).unwrap_or(u32::MAX);
        log.push(
            shelf,
            Entry::Admitted { task: id, location: task.location(), address: task.address(), name },
        );
        spawned.into_iter().for_each(|entry| log.push(shelf, entry));
        task.scope().into_iter().for_each(|scope| log.push(shelf, Entry::InScope(scope)));

        let (mut values, mut writes, mut count) = ([0; 3], [false; 3], 0);
        task.accesses(|access| {
            let Some(access) = access else { return };
            log.keep_value_name(shelf, &access);
            (values[count], writes[count]) = (access.value, access.writes);
            count = (count + 1) % values.len();
            if count == 0 {
                log.push(shelf, Entry::Declared { values, writes, count: 3 });
            }
        });
        if count > 0 {
            log.push(shelf, Entry::Declared { values, writes, count: count as u8 });
        }
    }

    pub(in crate::diagnostics) fn note(&mut self, task: Option<Observed>, event: Event<'_>) {
        let (task, recording) = task.map_or((0, 0), |task| (task.id, task.interest.recording));
        match event {
            Event::Resumed(domain) => self.enter(Frame { task, recording, domain }),
            Event::ItemsBegan(it) => {
                self.enter(Frame { task: 0, recording: it.recording, domain: Domain::Host })
            }
            Event::Blocked(_) => self.enter(Frame { task: 0, recording: 0, domain: Domain::Host }),
            Event::Suspended | Event::Unblocked | Event::ItemsEnded => self.leave(false),
            // A task that is cancelled ends outside any activation of its own.
            Event::Ended if self.stack.last().is_some_and(|frame| frame.task == task) => {
                self.leave(true)
            }
            Event::Acquired(access) | Event::Released(access) => {
                let Some(desk) = self.desk(recording) else { return };
                lock(&desk.log).keep_value_name(&desk.shelf, access);
                let (value, writes) = (access.value, access.writes);
                desk.write(|at| match event {
                    Event::Acquired(_) => Entry::Acquired { task, at, value, writes },
                    _ => Entry::Released { task, at, value, writes },
                });
            }
            Event::Joined(address) => {
                self.desk(recording)
                    .into_iter()
                    .for_each(|it| it.write(|at| Entry::Joined { task, at, address }));
            }
            _ => {}
        }
    }

    fn enter(&mut self, frame: Frame) {
        self.stop_clock(false);
        self.stack.push(frame);
        self.start_clock();
    }

    fn leave(&mut self, has_ended: bool) {
        self.stop_clock(has_ended);
        self.stack.pop();
        self.start_clock();
    }

    #[inline]
    fn start_clock(&mut self) {
        if let Some(&Frame { recording, .. }) = self.stack.last()
            && let Some(desk) = self.desk(recording)
        {
            let slot = crate::participant_index().and_then(|slot| slot.try_into().ok());
            self.running = Some((desk.now(), slot.unwrap_or(u16::MAX)));
        }
    }

    #[inline]
    fn stop_clock(&mut self, has_ended: bool) {
        if let Some((start, slot)) = self.running.take()
            && let Some(&Frame { task, recording, domain }) = self.stack.last()
            && let Some(desk) = self.desk(recording)
        {
            desk.write(|end| Entry::Ran {
                task,
                start,
                end: end.max(start + 1),
                slot,
                domain,
                has_ended,
            });
        }
    }
}
