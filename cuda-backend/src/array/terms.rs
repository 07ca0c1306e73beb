//! Reductions: each task adds to an accumulator wherever it runs, and the array's next other access merges those on the host.

use super::Storage;
use crate::driver::Trouble;
use crate::{Site, lock};
use bytemuck::Pod;
use epochal::{Error, ErrorKind, Reduction};
use std::any::Any;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::{Arc, Mutex};

/// With more than this waiting, a reduction's task merges some itself.
const MOST_UNMERGED: usize = 8;

/// A reduction of an array's items, whatever their type. Users cannot name this type.
#[derive(Clone)]
pub struct Operation(Arc<dyn OnItems>, Site);

trait OnItems: Any + Send + Sync {
    fn accumulator(&self, bytes: usize) -> Arc<Storage>;

    fn merge(&self, into: &mut [u8], from: &[u8]);

    fn is_like(&self, other: &dyn Any) -> bool;
}

struct Typed<T, R>(R, PhantomData<T>);

impl<T: Pod + Send + Sync, R: Reduction<T>> OnItems for Typed<T, R> {
    fn accumulator(&self, bytes: usize) -> Arc<Storage> {
        let (identity, len) = (self.0.identity(), bytes / size_of::<T>());
        let is_zero = bytemuck::bytes_of(&identity).iter().all(|&byte| byte == 0);
        Storage::new(if is_zero { bytemuck::zeroed_vec(len) } else { vec![identity; len] }, is_zero)
    }

    fn merge(&self, into: &mut [u8], from: &[u8]) {
        let pairs = bytemuck::cast_slice_mut(into).iter_mut().zip(bytemuck::cast_slice(from));
        pairs.for_each(|(into, &from): (&mut T, &T)| self.0.merge(into, from));
    }

    fn is_like(&self, other: &dyn Any) -> bool {
        other.downcast_ref::<Self>().is_some_and(|other| self.0 == other.0)
    }
}

impl Operation {
    #[track_caller]
    pub(super) fn new<T: Pod + Send + Sync>(operation: impl Reduction<T>) -> Self {
        Self(Arc::new(Typed(operation, PhantomData)), Location::caller())
    }

    fn merge(&self, into: &mut [u8], from: &[u8]) -> Result<(), String> {
        panic::catch_unwind(AssertUnwindSafe(|| self.0.merge(into, from))).map_err(|payload| {
            let owned = payload.downcast_ref::<String>().map(String::as_str);
            let text = owned.or(payload.downcast_ref::<&str>().copied());
            format!("in the merge of its reduction: {}", text.unwrap_or("no message"))
        })
    }
}

impl PartialEq for Operation {
    fn eq(&self, other: &Self) -> bool {
        self.0.is_like(&*other.0)
    }
}

/// An accumulator. Unless its order is fixed, later tasks in the same place reuse it.
struct Term {
    accumulator: Arc<Storage>,
    operation: Operation,
    in_order: bool,
    device: Option<usize>,
    user: Mutex<Option<User>>,
}

#[derive(Clone, Copy, PartialEq)]
enum User {
    Task,
    /// Any number can be under way, and it is never lent again.
    Merge,
}

impl Term {
    fn claim(&self, by: User) -> bool {
        let mut user = lock(&self.user);
        let is_free = user.is_none_or(|user| (user, by) == (User::Merge, User::Merge));
        is_free.then(|| *user = Some(by)).is_some()
    }

    fn is_reusable_by(&self, (operation, in_order): (&Operation, bool)) -> bool {
        !in_order && !self.in_order && self.operation == *operation
    }
}

#[derive(Default)]
pub(super) struct Terms {
    /// The oldest first.
    unmerged: VecDeque<Arc<Term>>,
    /// After a panic in a merge, the content is in no known state.
    failure: Option<(Site, String)>,
}

/// Why an access cannot have an array's content.
pub(crate) enum Setback {
    Device(Trouble),
    /// With where the reduction was taken.
    MergePanicked(Site, String),
}

impl From<Trouble> for Setback {
    fn from(trouble: Trouble) -> Self {
        Self::Device(trouble)
    }
}

impl Setback {
    pub(crate) fn at(self, location: Site) -> Error {
        match self {
            Self::Device(trouble) => trouble.at(location),
            Self::MergePanicked(taken_at, why) => Error::new(ErrorKind::Panicked, taken_at, why),
        }
    }
}

/// One task's use of an accumulator.
pub(super) struct Loan(Due);

/// An accumulator, and what it is to be merged into. Users cannot name this type.
#[derive(Clone)]
pub struct Due(Arc<Term>, Arc<Storage>);

impl Loan {
    pub(super) fn accumulator(&self) -> &Arc<Storage> {
        &self.0.0.accumulator
    }

    /// If its order is fixed, what to list once the earlier ones have been.
    pub(super) fn in_order(&self) -> Option<Due> {
        self.0.0.in_order.then(|| self.0.clone())
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        *lock(&self.0.0.user) = None;
    }
}

impl Due {
    pub(super) fn list(self) {
        lock(&self.1.deferred).terms.unmerged.push_back(self.0);
    }
}

/// The turn of a reduction of `array` has come.
pub(super) async fn lend(
    array: &Arc<Storage>,
    reduction @ (operation, in_order): (&Operation, bool),
    device: Option<usize>,
    takes_turns: bool,
) -> Result<Loan, Setback> {
    let is_due = |term: &Term, count| count > MOST_UNMERGED && !term.is_reusable_by(reduction);
    merge_while(array, is_due, takes_turns).await?;

    let listed = lock(&array.deferred).terms.unmerged.clone();
    let mut reusable = listed.into_iter().rev().take_while(|term| term.is_reusable_by(reduction));
    if let Some(idle) = reusable.find(|term| term.device == device && term.claim(User::Task)) {
        return Ok(Loan(Due(idle, array.clone())));
    }
    let (accumulator, operation) = (operation.0.accumulator(array.bytes), operation.clone());
    let term =
        Term { accumulator, operation, in_order, device, user: Mutex::new(Some(User::Task)) };
    let new = Due(Arc::new(term), array.clone());
    (!in_order).then(|| new.clone().list());
    Ok(Loan(new))
}

/// The turn of another kind of access has come.
pub(super) async fn merge_all(array: &Storage, takes_turns: bool) -> Result<(), Setback> {
    merge_while(array, |_, _| true, takes_turns).await
}

pub(super) fn discard(array: &Storage) {
    let _dropped_after_the_lock = std::mem::take(&mut lock(&array.deferred).terms);
}

/// `is_due` gets the oldest term and the number of them. It stops at one that a task has, as only another reduction can find.
async fn merge_while(
    array: &Storage,
    is_due: impl Fn(&Term, usize) -> bool,
    takes_turns: bool,
) -> Result<(), Setback> {
    loop {
        let (oldest, count) = {
            let Terms { unmerged, failure } = &lock(&array.deferred).terms;
            failure.clone().map_or(Ok(()), |(at, why)| Err(Setback::MergePanicked(at, why)))?;
            (unmerged.front().cloned(), unmerged.len())
        };
        let Some(oldest) = oldest.filter(|term| is_due(term, count) && term.claim(User::Merge))
        else {
            return Ok(());
        };
        oldest.accumulator.fetch(takes_turns).await?;
        array.fetch(takes_turns).await?;

        let mut _stale = Vec::new();
        let Terms { unmerged, failure } = &mut lock(&array.deferred).terms;
        if failure.is_none() && unmerged.pop_front_if(|term| Arc::ptr_eq(term, &oldest)).is_some() {
            _stale = array.keep_on_host(false);
            // SAFETY: both are valid on the host. No access uses the array's content until it has found no term under this
            // lock, and the claim keeps tasks from the accumulator.
            let (into, from) =
                unsafe { (&mut *array.host.as_ptr(), &*oldest.accumulator.host.as_ptr()) };
            *failure =
                oldest.operation.merge(into, from).err().map(|why| (oldest.operation.1, why));
        }
    }
}
