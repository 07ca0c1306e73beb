//! The places that a recording has taken, reduced to one hold for each value.
//!
//! For a value that it writes, it keeps one write, whose turn is exclusive. It releases its reads, and
//! lets its other writes pass. So epochs order the whole graph as they would one task.
#![forbid(unsafe_code)]

use super::takes::Takes;
use super::{ReadHold, Terms, WholeTurn, WholeWrite, WriteHold};
use crate::access::mode::{Optional, Overwrite};
use crate::access::shared::Member;
use crate::access::{AccessKind, ReadBuffer, WriteBuffer};
use crate::epoch::{Borrowed, Claimant};
use crate::raw::Home;
use crate::raw::context::Take;
use crate::sys::{Error, Site};
use crate::trace::Access;
use alloc::{boxed::Box, collections::BTreeMap, sync::Arc, vec::Vec};
use core::hash::{BuildHasherDefault, Hasher};
use core::mem;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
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
    /// False while the tasks can run as they were recorded, with no merges between them.
    pub(crate) needs_sorting: bool,
    /// One for each value.
    held: Vec<Held>,
    by_address: HashMap<usize, u32, BuildHasherDefault<AddressHasher>>,
    /// By value and epoch.
    shared: BTreeMap<(u32, u32), SharedPlace>,
    pub(crate) takes: Takes,
}

/// One access of one task.
#[derive(Clone, Copy)]
pub(crate) struct Use {
    pub(crate) task: u32,
    pub(crate) value: u32,
    pub(crate) epoch: u32,
    pub(crate) kind: AccessKind,
    /// Whether it orders the data of a `Prepare`.
    pub(crate) is_prepared: bool,
}

#[derive(Clone)]
pub(crate) struct Value {
    address: usize,
    serial: u32,
    /// For a kept graph, whose values may be gone.
    mark: u32,
    /// Keeping it keeps any other partition from having its address.
    whole: Option<Arc<dyn WholeWrite>>,
    pub(crate) last_use: Use,
    pub(crate) is_written: bool,
    /// The earliest access's epoch and kind.
    first: (u32, AccessKind),
}

#[derive(Default)]
struct Held {
    /// The latest, until a later write. It keeps a later access from joining a shared write before it.
    read: Option<ReadHold>,
    write: Option<WriteHold>,
    whole: Option<WholeTurn>,
}

/// The first member stands for them all.
struct SharedPlace {
    member: Box<dyn Member>,
    members: u64,
    terms: Option<Arc<dyn Terms>>,
}

impl Use {
    /// Sorts a value's accesses, whose epochs are all near `origin`.
    pub(crate) fn position(epoch: u32, kind: AccessKind, origin: u32) -> (i32, bool) {
        (epoch.wrapping_sub(origin).cast_signed(), kind == AccessKind::Read)
    }

    /// Whether it can come straight after `earlier`, with no write of that value between them.
    #[inline]
    pub(crate) fn follows(&self, earlier: &Self) -> bool {
        let is_next = self.epoch == earlier.epoch.wrapping_add(1);
        match self.kind {
            AccessKind::Read | AccessKind::Parts => self.epoch == earlier.epoch,
            AccessKind::Commute | AccessKind::Reduce => {
                is_next || self.epoch == earlier.epoch && earlier.kind != AccessKind::Read
            }
            _ => is_next,
        }
    }
}

impl Places {
    #[inline]
    pub(super) fn add_read(&mut self, hold: ReadHold) {
        let value = self.add_use(hold.borrow(), AccessKind::Read);
        let kept = &mut self.held[value].read;
        if kept.as_ref().is_none_or(|kept| distance(kept, &hold) > 0) {
            *kept = Some(hold);
        }
    }

    #[inline]
    pub(super) fn add_write(&mut self, hold: WriteHold, kind: AccessKind) {
        let value = self.add_use(hold.borrow(), kind);
        self.held[value].add_write(hold);
    }

    pub(super) fn add_shared(
        &mut self,
        member: Box<dyn Member>,
        kind: AccessKind,
    ) -> &mut Option<Arc<dyn Terms>> {
        let value = self.add_use(member.borrow(), kind);
        self.needs_sorting |= kind == AccessKind::Reduce;
        let (key, mut member) = ((value as u32, self.values[value].last_use.epoch), Some(member));
        let place = self.shared.entry(key).or_insert_with(|| SharedPlace {
            member: member.take().expect("it is still there"),
            members: 0,
            terms: None,
        });
        member.into_iter().for_each(|member| member.leave_now(None));
        place.members += 1;
        &mut place.terms
    }

    pub(crate) fn add_whole(&mut self, turn: WholeTurn) {
        let value = self.add_use(turn.borrow(), AccessKind::Parts);
        if let held @ None = &mut self.held[value].whole {
            self.values[value].whole = Some(turn.1.clone());
            *held = Some(turn);
        }
    }

    fn add_use(&mut self, hold: Borrowed<'_>, kind: AccessKind) -> usize {
        let place @ (address, stamp, _) = hold.place();
        let count = u32::try_from(self.values.len()).expect("a graph has fewer than 2^32 values");
        let number = *self.by_address.entry(address).or_insert(count);
        let new =
            Use { task: self.task, value: number, epoch: stamp.epoch(), kind, is_prepared: false };
        let is_written = !matches!(kind, AccessKind::Read | AccessKind::Parts);
        if let Some(value) = self.values.get_mut(number as usize) {
            let last = mem::replace(&mut value.last_use, new);
            self.refusal = self.refusal.or(conflict(last, new));
            value.is_written |= is_written;
            self.needs_sorting |= !new.follows(&last);
            let (epoch, first_kind) = value.first;
            if self.needs_sorting
                && Use::position(new.epoch, kind, epoch) < Use::position(epoch, first_kind, epoch)
            {
                value.first = (new.epoch, kind);
            }
        } else {
            let (serial, mark, whole) =
                (stamp.serial(), hold.debug_info().mark.load(Relaxed), None);
            let (last_use, first) = (new, (new.epoch, kind));
            self.values.push(Value { address, serial, mark, whole, last_use, is_written, first });
            self.held.push(Held::default());
        }
        self.uses.push(new);
        self.takes.recorded(place, kind);
        number as usize
    }

    /// Where an access to a recorded value was taken that has not been recorded.
    pub(crate) fn stray(&mut self) -> Option<Site> {
        let is_recorded = |take: &Take| {
            let number = self.by_address.get(&take.address);
            number.is_some_and(|&number| self.values[number as usize].serial == take.stamp.serial())
        };
        self.takes.unrecorded().into_iter().find(is_recorded).map(|take| take.location)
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
            self.held[key.0 as usize].add_write(hold);
            reductions.extend(place.terms.map(|terms| (key, terms)));
        }
        Ok(reductions)
    }

    /// What an observer is told of each of `values`. There is no shared write, and each is [covered](Self::covers).
    pub(crate) fn describe(&self, values: &[Value]) -> Vec<Access> {
        let held = |value: &Value| &self.held[self.by_address[&value.address] as usize];
        values.iter().map(|value| held(value).borrow().describe()).collect()
    }

    /// Marks its values, and its copy of them, so that no later one can pass for one. There is no shared write.
    /// Returns `None` if the marks have run out.
    pub(crate) fn mark(&self, values: &mut [Value]) -> Option<()> {
        // It only has to differ, so Relaxed.
        static LAST: AtomicU32 = AtomicU32::new(0);
        if values.iter().any(|value| value.mark == 0) {
            let new = LAST.fetch_update(Relaxed, Relaxed, |last| last.checked_add(1)).ok()? + 1;
            for (value, held) in values.iter_mut().zip(&self.held) {
                let mark = &held.borrow().debug_info().mark;
                value.mark = mark.compare_exchange(0, new, Relaxed, Relaxed).err().unwrap_or(new);
            }
        }
        Some(())
    }

    /// Whether these holds allow what an earlier recording does with `value`, which it has marked. If so, they also check it as that needs.
    pub(crate) fn covers(&mut self, value: &Value) -> bool {
        let whole = |it: &Value| it.whole.as_ref().map(|it| Arc::as_ptr(it).addr());
        let is_enough = |own: &Value| {
            own.mark == value.mark
                && whole(own) == whole(value)
                && own.is_written >= value.is_written
        };
        let own = self.by_address.get(&value.address).map(|&it| &mut self.values[it as usize]);
        own.filter(|own| is_enough(own)).map(|own| own.first.1 = value.first.1).is_some()
    }

    /// Takes the holds out. There is no shared write.
    pub(crate) fn take_holds(&mut self) -> Holds {
        let mut holds = Holds::default();
        for (held, value) in self.held.drain(..).zip(&self.values) {
            holds.3.extend(held.whole);
            match held.write {
                Some(hold) if value.first.1 == AccessKind::Overwrite => {
                    holds.2.push(WriteBuffer::new(hold, Home::default()));
                }
                Some(hold) => holds.1.push(WriteBuffer::new(hold, Home::default())),
                None => holds.0.extend(held.read.map(ReadBuffer::new)),
            }
        }
        holds
    }

    /// Gives up every hold, and fails the writes if there is a failure.
    pub(crate) fn release(&mut self, failure: Option<&Error>) {
        while let Some((_, place)) = self.shared.pop_first() {
            place.member.leave_now(failure.cloned());
        }
        self.held.drain(..).flat_map(|held| held.write).for_each(|it| it.leave(failure.cloned()));
    }
}

impl Held {
    /// Keeps the earliest write, so that no other access sees the value before the run. If there is none
    /// between them, the next write does as well, and the earlier epoch is freed at once.
    fn add_write(&mut self, mut hold: WriteHold) {
        self.read.take_if(|read| distance(read, &hold) > 0);
        let Some(kept) = &mut self.write else { return self.write = Some(hold) };
        let distance = distance(kept, &hold);
        // Asking for its turn settles a write that was taken before the recording.
        if distance < 0 || distance == 1 && !hold.borrow().has_turn() && kept.is_unread() {
            mem::swap(kept, &mut hold);
        }
        hold.leave(None);
    }

    /// There is no shared write.
    fn borrow(&self) -> Borrowed<'_> {
        let write = self.write.as_ref().map(Claimant::borrow);
        let other = || {
            self.read.as_ref().map(Claimant::borrow).or(self.whole.as_ref().map(Claimant::borrow))
        };
        write.or_else(other).expect("only a shared write has no hold")
    }
}

/// How many epochs `to` is after `from`.
#[inline]
fn distance(from: &impl Claimant, to: &impl Claimant) -> i32 {
    to.borrow().place().1.epoch().wrapping_sub(from.borrow().place().1.epoch()).cast_signed()
}

/// Why one graph cannot have both of these accesses to one value.
fn conflict(last: Use, new: Use) -> Option<&'static str> {
    let is_same = (last.epoch, last.kind) == (new.epoch, new.kind);
    if [last.kind, new.kind].contains(&AccessKind::Parts) {
        (!is_same).then_some(
            "its graph uses a value both whole and in parts, or through two partitions; \
             name the whole as the parts `..` of one, and a part that is split only through that split",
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
