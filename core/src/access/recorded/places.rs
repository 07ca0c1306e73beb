//! The places that a recording has taken, reduced to one hold for each value.
//!
//! For a value that it writes, it keeps the earliest write, whose turn is exclusive. It releases its reads, and
//! lets its later writes pass. So epochs order the whole graph as they would one task.
#![forbid(unsafe_code)]

use super::{ReadHold, Terms, WholeTurn, WholeWrite, WriteHold};
use crate::access::mode::{Optional, Overwrite};
use crate::access::shared::Member;
use crate::access::{AccessKind, ReadBuffer, WriteBuffer};
use crate::epoch::{Borrowed, Claimant};
use crate::raw::Home;
use crate::raw::context::Take;
use crate::sys::{Error, Site};
use crate::trace::{Access, Stamp};
use alloc::{boxed::Box, collections::BTreeMap, sync::Arc, vec::Vec};
use core::any::TypeId;
use core::hash::{BuildHasherDefault, Hasher};
use core::mem;
use std::collections::HashMap;

/// What a graph's task declares. A value that it overwrites first may have failed.
pub(crate) type Holds = (
    Vec<ReadBuffer<(), Optional>>,
    Vec<WriteBuffer<(), Optional>>,
    Vec<WriteBuffer<(), Overwrite>>,
    Vec<WholeTurn>,
);

/// By value and epoch.
pub(crate) type Reductions = BTreeMap<(u32, u32), Arc<dyn Terms>>;

/// Users cannot name this type. Dropping it fails the values that it was to write.
#[derive(Default)]
pub struct Places {
    /// The number of the task whose buffers are being added.
    pub(crate) task: u32,
    pub(crate) uses: Vec<Use>,
    pub(crate) values: Vec<Value>,
    /// Why that task cannot be recorded.
    pub(crate) refusal: Option<&'static str>,
    /// One for each value.
    held: Vec<Held>,
    by_address: HashMap<usize, u32, BuildHasherDefault<AddressHasher>>,
    /// By value and epoch.
    shared: BTreeMap<(u32, u32), SharedPlace>,
    /// What has been taken and not recorded, and the other way round.
    unmatched: Vec<((usize, Stamp, bool), Option<Take>)>,
}

/// One access of one task.
#[derive(Clone, Copy)]
pub(crate) struct Use {
    pub(crate) task: u32,
    pub(crate) value: u32,
    pub(crate) epoch: u32,
    pub(crate) kind: AccessKind,
}

#[derive(Clone)]
pub(crate) struct Value {
    address: usize,
    serial: u32,
    content: TypeId,
    /// Keeping it keeps any other partition from having its address.
    whole: Option<Arc<dyn WholeWrite>>,
    pub(crate) last_use: Use,
    pub(crate) is_written: bool,
    /// The earliest access's epoch and kind.
    first: (u32, AccessKind),
}

#[derive(Default)]
enum Held {
    #[default]
    Nothing,
    Read(ReadHold),
    Write(WriteHold),
    Whole(WholeTurn),
}

/// The first member stands for them all.
struct SharedPlace {
    member: Box<dyn Member>,
    members: u64,
    terms: Option<Arc<dyn Terms>>,
    /// It keeps later accesses from joining, and so from coming before it.
    reader: Option<ReadHold>,
}

impl Use {
    /// Sorts a value's accesses, whose epochs are all near `origin`.
    pub(crate) fn position(epoch: u32, kind: AccessKind, origin: u32) -> (i32, bool) {
        (epoch.wrapping_sub(origin).cast_signed(), kind == AccessKind::Read)
    }
}

impl Places {
    pub(super) fn add_read(&mut self, hold: ReadHold, content: TypeId) {
        let value = self.add_use(hold.borrow(), content, AccessKind::Read);
        if let Some(shared) =
            self.shared.get_mut(&(value as u32, self.values[value].last_use.epoch))
        {
            shared.reader.get_or_insert(hold);
        } else if let held @ Held::Nothing = &mut self.held[value] {
            *held = Held::Read(hold);
        }
    }

    pub(super) fn add_write(&mut self, hold: WriteHold, content: TypeId, kind: AccessKind) {
        let value = self.add_use(hold.borrow(), content, kind);
        self.keep_earliest_write(value, hold);
    }

    pub(super) fn add_shared(
        &mut self,
        member: Box<dyn Member>,
        content: TypeId,
        kind: AccessKind,
    ) -> &mut Option<Arc<dyn Terms>> {
        let value = self.add_use(member.borrow(), content, kind);
        let (key, mut member) = ((value as u32, self.values[value].last_use.epoch), Some(member));
        let place = self.shared.entry(key).or_insert_with(|| SharedPlace {
            member: member.take().expect("it is still there"),
            members: 0,
            terms: None,
            reader: None,
        });
        member.into_iter().for_each(|member| member.leave_now(None));
        place.members += 1;
        &mut place.terms
    }

    pub(crate) fn add_whole(&mut self, turn: WholeTurn) {
        let value = self.add_use(turn.borrow(), TypeId::of::<WholeTurn>(), AccessKind::Parts);
        if let held @ Held::Nothing = &mut self.held[value] {
            self.values[value].whole = Some(turn.1.clone());
            *held = Held::Whole(turn);
        }
    }

    fn add_use(&mut self, hold: Borrowed<'_>, content: TypeId, kind: AccessKind) -> usize {
        let place @ (address, stamp, _) = hold.place();
        let count = u32::try_from(self.values.len()).expect("a graph has fewer than 2^32 values");
        let number = *self.by_address.entry(address).or_insert(count);
        let new = Use { task: self.task, value: number, epoch: stamp.epoch(), kind };
        let is_written = !matches!(kind, AccessKind::Read | AccessKind::Parts);
        if let Some(value) = self.values.get_mut(number as usize) {
            self.refusal = self.refusal.or(conflict(mem::replace(&mut value.last_use, new), new));
            value.is_written |= is_written;
            let (epoch, first_kind) = value.first;
            if Use::position(new.epoch, kind, epoch) < Use::position(epoch, first_kind, epoch) {
                value.first = (new.epoch, kind);
            }
        } else {
            let (serial, whole, first) = (stamp.serial(), None, (new.epoch, kind));
            self.values.push(Value {
                address,
                serial,
                content,
                whole,
                last_use: new,
                is_written,
                first,
            });
            self.held.push(Held::Nothing);
        }
        self.uses.push(new);
        self.match_with_take(place, kind);
        number as usize
    }

    fn keep_earliest_write(&mut self, value: usize, hold: WriteHold) {
        let epoch = |hold: &WriteHold| hold.borrow().place().1.epoch();
        match &mut self.held[value] {
            Held::Write(kept) if epoch(&hold).wrapping_sub(epoch(kept)).cast_signed() > 0 => {
                hold.leave(None);
            }
            held => mem::replace(held, Held::Write(hold)).release(None),
        }
    }

    pub(crate) fn took(&mut self, take: Take) {
        self.unmatched.push((take.place, Some(take)));
    }

    /// A task's buffers are mostly the last that were taken.
    fn match_with_take(&mut self, place: (usize, Stamp, bool), kind: AccessKind) {
        const RECENT: usize = 8;
        let is_match = |(other, take): &(_, Option<Take>)| {
            *other == place && take.is_some_and(|take| !take.is_immediate)
        };
        match self.unmatched.iter().rev().take(RECENT).position(is_match) {
            Some(back) => _ = self.unmatched.remove(self.unmatched.len() - 1 - back),
            // Only a partition that is made during the recording has a take, and one use will find it.
            None if kind == AccessKind::Parts && self.unmatched.is_empty() => {}
            None => self.unmatched.push((place, None)),
        }
    }

    /// Where an access to a recorded value was taken that has not been recorded.
    pub(crate) fn stray(&mut self) -> Option<Site> {
        self.unmatched.sort_by_key(|(place, _)| *place);
        let mut left: Vec<Take> = Vec::new();
        for (place, take) in self.unmatched.drain(..) {
            match take {
                Some(take) => left.push(take),
                None => _ = left.pop_if(|take| take.place == place && !take.is_immediate),
            }
        }
        self.unmatched.extend(left.iter().map(|&take| (take.place, Some(take))));
        let is_recorded = |take: &Take| self.find(take.place.0, take.place.1.serial()).is_some();
        left.into_iter().find(is_recorded).map(|take| take.location)
    }

    fn find(&self, address: usize, serial: u32) -> Option<&Value> {
        let value = &self.values[*self.by_address.get(&address)? as usize];
        (value.serial == serial).then_some(value)
    }

    /// Makes each shared write an ordinary one, and returns the reductions.
    ///
    /// # Errors
    /// Where a write was taken that has members which were not recorded.
    pub(crate) fn end_sharing(&mut self) -> Result<Reductions, Site> {
        let mut reductions = BTreeMap::new();
        while let Some((key, place)) = self.shared.pop_first() {
            let Some(hold) = place.member.take_over(place.members) else {
                let taken_at = place.member.borrow().describe().write_taken_at;
                self.shared.insert(key, place);
                return Err(taken_at);
            };
            self.keep_earliest_write(key.0 as usize, hold);
            reductions.extend(place.terms.map(|terms| (key, terms)));
        }
        Ok(reductions)
    }

    /// What an observer is told of each of `values`. There is no shared write, and each is [covered](Self::covers).
    pub(crate) fn describe(&self, values: &[Value]) -> Vec<Access> {
        let describe = |value: &Value| match &self.held[self.by_address[&value.address] as usize] {
            Held::Nothing => unreachable!("only a shared write has no hold"),
            Held::Read(hold) => hold.borrow().describe(),
            Held::Write(hold) => hold.borrow().describe(),
            Held::Whole(turn) => turn.borrow().describe(),
        };
        values.iter().map(describe).collect()
    }

    /// Whether these holds allow what an earlier recording does with `value`. If so, they also check it as that needs.
    ///
    /// Another value may have its address by now. If that passes for it, it is at least of the same type.
    pub(crate) fn covers(&mut self, value: &Value) -> bool {
        let whole = |it: &Value| it.whole.as_ref().map(|it| Arc::as_ptr(it).addr());
        let is_enough = |own: &Value| {
            own.content == value.content
                && whole(own) == whole(value)
                && own.is_written >= value.is_written
        };
        let covers = self.find(value.address, value.serial).is_some_and(is_enough);
        if covers {
            self.values[self.by_address[&value.address] as usize].first.1 = value.first.1;
        }
        covers
    }

    /// Takes the holds out. There is no shared write.
    pub(crate) fn take_holds(&mut self) -> Holds {
        let mut holds = Holds::default();
        for (held, value) in self.held.drain(..).zip(&self.values) {
            match held {
                Held::Nothing => unreachable!("only a shared write has no hold"),
                Held::Read(hold) => holds.0.push(ReadBuffer::new(hold)),
                Held::Write(hold) if value.first.1 == AccessKind::Overwrite => {
                    holds.2.push(WriteBuffer::new(hold, Home::default()));
                }
                Held::Write(hold) => holds.1.push(WriteBuffer::new(hold, Home::default())),
                Held::Whole(turn) => holds.3.push(turn),
            }
        }
        holds
    }

    /// Gives up every hold, and fails the writes if there is a failure.
    pub(crate) fn release(&mut self, failure: Option<&Error>) {
        while let Some((_, place)) = self.shared.pop_first() {
            place.member.leave_now(failure.cloned());
        }
        self.held.drain(..).for_each(|held| held.release(failure));
    }
}

impl Held {
    fn release(self, failure: Option<&Error>) {
        if let Self::Write(hold) = self {
            hold.leave(failure.cloned());
        }
    }
}

/// Why one graph cannot have both of these accesses to one value.
fn conflict(last: Use, new: Use) -> Option<&'static str> {
    let is_same = (last.epoch, last.kind) == (new.epoch, new.kind);
    if [last.kind, new.kind].contains(&AccessKind::Parts) {
        (!is_same).then_some(
            "its graph uses a value both whole and in parts, or through two partitions; \
             name the whole as the parts `..` of one",
        )
    } else {
        (last.task == new.task && !(is_same && new.kind == AccessKind::Read)).then_some(
            "it names one value twice, so it would wait for itself; \
             only reads with no write taken between them may overlap",
        )
    }
}

/// Addresses are not the user's to choose, and need only their bits spread.
#[derive(Default)]
struct AddressHasher(u64);

impl Hasher for AddressHasher {
    fn write(&mut self, _: &[u8]) {
        unreachable!("it hashes only addresses")
    }

    fn write_usize(&mut self, address: usize) {
        self.0 = (address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
