//! The write that the parts of a partition share, and what lies behind it: a whole value, or some parts of one.

use super::Split;
use crate::access::mode::{self, Optional};
use crate::access::shared::{Pattern, Share, SharedWrite};
use crate::access::{AccessKind, Dependency, Input, check};
use crate::epoch::{Borrowed, Claim, Ending, EpochPtr, Hold, Writes};
use crate::raw::ReadyTasks;
use crate::sys::sync::{Acquire, AtomicUsize, Guarded, Release};
use crate::sys::{Error, ErrorKind, Site, lock::Lock, unwind};
use crate::trace::Provenance;
use alloc::{format, sync::Arc, vec::Vec};

/// A part is a value that holds nothing but its share, and passes its failure on to that write.
pub(super) type Part<T> = Share<Parted<T>>;
pub(super) type PartedWrite<T> = SharedWrite<Parted<T>>;

/// Users cannot name this type.
pub enum Parted<T: Split> {
    Whole(Whole<T>),
    /// Their own write is of a value that only stands for them. Its state keeps the ancestors held.
    Parts {
        whole: Arc<PartedWrite<T>>,
        ancestors: Vec<Arc<Ancestor>>,
    },
}

impl<T: Split> Pattern for Parted<T> {
    /// The writes of the parts that were split.
    type State = Vec<Hold<Part<T>, Writes>>;

    unsafe fn conclude(
        _: &PartedWrite<T>,
        writes: Self::State,
        failure: Option<Error>,
        _: &mut ReadyTasks,
    ) -> Option<Error> {
        writes.into_iter().for_each(|write| write.leave(failure.clone()));
        failure
    }
}

impl<T: Split> Ending<Part<T>> for Parted<T> {
    fn end(share: Option<Part<T>>, failure: Option<Error>) {
        let share = share.expect("a part is never emptied");
        ReadyTasks::dispatch_after(|ready| share.leave(failure, ready, |_| ()));
    }
}

/// The write of a part that has been split. It has no debt, since many tasks wait for it.
pub struct Ancestor(pub(super) EpochPtr, pub(super) Provenance);

impl Ancestor {
    /// # Safety
    /// The write is held, and its turn has come.
    unsafe fn check(epoch: EpochPtr) -> Result<(), Error> {
        // SAFETY: its failure changes only as the write ends.
        unsafe { epoch.failure() }.map_or(Ok(()), Err)
    }
}

/// A task's wait for an ancestor's turn. The inputs of its parts hold that write for it.
pub struct AncestorTurn(Dependency);

impl AncestorTurn {
    pub(super) fn new(&Ancestor(epoch, provenance): &Ancestor) -> Self {
        Self(Dependency::new((epoch, provenance)))
    }
}

impl Input for AncestorTurn {
    fn dependency(&self) -> Option<(&Dependency, AccessKind)> {
        Some((&self.0, AccessKind::Parts))
    }

    unsafe fn check(&self, _: Site) -> Result<(), Error> {
        // SAFETY: passed on from the caller.
        unsafe { Ancestor::check(self.0.epoch) }
    }
}

/// Where the value's elements are. That is asked once, since asking needs `&mut T`. Users cannot name this type.
pub struct Whole<T: Split> {
    shape: T::Shape,
    /// Keeps the error, if the value cannot be viewed, so that all parts carry the same one.
    asking: Lock<Option<Error>>,
    /// Not zero once `raw` is set. The store releases that to the loads.
    is_found: AtomicUsize,
    raw: Guarded<Option<T::Raw>>,
}

// SAFETY: `is_found` guards `raw`, which `Split` lets any thread share and drop.
unsafe impl<T: Split> Send for Whole<T> {}
// SAFETY: as above.
unsafe impl<T: Split> Sync for Whole<T> {}

impl<T: Split> Parted<T> {
    pub(super) fn whole(shape: T::Shape) -> Self {
        let (asking, is_found) = (Lock::new(None), AtomicUsize::new(0));
        Self::Whole(Whole { shape, asking, is_found, raw: Guarded::new(None) })
    }

    /// The parts that these were split from, and those that they were.
    #[inline]
    pub(super) fn ancestors(&self) -> &[Arc<Ancestor>] {
        if let Self::Parts { ancestors, .. } = self { ancestors } else { &[] }
    }
}

/// The write of the whole value.
#[inline]
pub(super) fn of_whole<T: Split>(write: &Arc<PartedWrite<T>>) -> &Arc<PartedWrite<T>> {
    if let Parted::Parts { whole, .. } = &write.pattern { whole } else { write }
}

/// These are for the write of a whole value.
impl<T: Split> PartedWrite<T> {
    #[inline]
    fn whole(&self) -> &Whole<T> {
        let Parted::Whole(whole) = &self.pattern else { unreachable!("it is of a whole value") };
        whole
    }

    /// Whether the parts can be viewed.
    ///
    /// # Safety
    /// The write is held, and its turn has come.
    #[inline]
    pub(super) unsafe fn check(&self, location: Site) -> Result<(), Error> {
        // SAFETY: the value's failure changes only as the write ends.
        unsafe { check::<T, Optional>(self.epoch, location) }?;
        if self.whole().is_found.load(Acquire) == 0 {
            // SAFETY: passed on from the caller.
            unsafe { self.find(location) }
        } else {
            Ok(())
        }
    }

    /// # Safety
    /// As for `check`.
    #[cold]
    unsafe fn find(&self, location: Site) -> Result<(), Error> {
        let Whole { shape, asking, is_found, raw } = self.whole();
        let at = self.taken_at;
        let refused = |why| Error::new(ErrorKind::Refused, location, why).unseen_here();
        let ask = |content: &mut Option<T>| match content.as_mut().map(T::raw) {
            Some(Ok((raw, actual))) if actual == *shape => Ok(raw),
            Some(Ok((_, actual))) => Err(refused(format!(
                "a value of size {actual:?} was partitioned as one of {shape:?} at {at}"
            ))),
            Some(Err(why)) => {
                Err(refused(format!("the value partitioned at {at} cannot be split: {why}")))
            }
            None => Err(mode::empty(location)),
        };
        // SAFETY: no view exists before `raw` is set, and only the first to take the lock sets it.
        asking.with(|failure| unsafe {
            if failure.is_none() && is_found.load(Acquire) == 0 {
                match unwind::catch(|| ask(&mut *self.epoch.content())) {
                    Ok(Ok(found)) => (raw.replace(Some(found)), is_found.store(1, Release)).1,
                    Ok(Err(error)) => *failure = Some(error),
                    Err(panic) => {
                        *failure =
                            Some(panic.into_error(ErrorKind::Panicked, location).unseen_here())
                    }
                }
            }
            failure.clone().map_or(Ok(()), Err)
        })
    }

    /// # Safety
    /// It has passed `check`, and outlives `'a`.
    #[inline]
    pub(super) unsafe fn raw<'a>(&self) -> &'a T::Raw {
        // SAFETY: it is set, and stays so.
        unsafe {
            &*self.whole().raw.with(|raw| core::ptr::from_ref(raw.as_ref().expect("it was found")))
        }
    }
}

#[cfg(feature = "std")]
mod with_std {
    use super::*;
    use crate::access::recorded::WholeWrite;
    use crate::data::wait::for_turn;
    use crate::raw::{context, wait};

    impl<T: Split> WholeWrite for PartedWrite<T> {
        fn place(&self) -> (EpochPtr, Provenance) {
            (self.epoch, self.provenance)
        }

        unsafe fn check_parts(&self, location: Site) -> Result<(), Error> {
            // SAFETY: passed on from the caller.
            unsafe { self.check(location) }
        }
    }

    impl WholeWrite for Ancestor {
        fn place(&self) -> (EpochPtr, Provenance) {
            (self.0, self.1)
        }

        unsafe fn check_parts(&self, _: Site) -> Result<(), Error> {
            // SAFETY: passed on from the caller.
            unsafe { Self::check(self.0) }
        }
    }

    /// The write of the whole value, and those of the ancestors.
    pub(in super::super) fn enclosing<T: Split>(
        write: &Arc<PartedWrite<T>>,
    ) -> impl Iterator<Item = &dyn WholeWrite> {
        let ancestors = write.pattern.ancestors().iter().map(|it| &**it as &dyn WholeWrite);
        core::iter::once(&**of_whole(write) as &dyn WholeWrite).chain(ancestors)
    }

    /// Blocks until the parts that share `write` can be viewed.
    ///
    /// # Safety
    /// The caller keeps one of them.
    #[track_caller]
    pub(in super::super) unsafe fn wait_for_enclosing<T: Split>(
        write: &Arc<PartedWrite<T>>,
    ) -> Result<(), Error> {
        let options = wait::WaitOptions::user(None);
        for enclosing in enclosing(write) {
            let (epoch, provenance) = enclosing.place();
            // SAFETY: the part holds that write.
            let hold = unsafe { Borrowed::new(Claim { epoch, writes: true }, provenance) };
            hold.tell_recordings(true, options.location);
            wait::unless_deadlocked(for_turn(hold, options))?;
            // SAFETY: as above, and its turn has come.
            unsafe { enclosing.check_parts(options.location) }.map_err(context::deliver)?;
        }
        Ok(())
    }
}

#[cfg(feature = "std")]
pub(super) use with_std::{enclosing, wait_for_enclosing};
