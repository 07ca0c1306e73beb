//! The MPI calls, none of which blocks: byte messages of any length, in order between two ranks.
//!
//! A message travels in pieces, so that no count overflows, and uses only two tags. MPI touches only
//! buffers that the wire owns, and a wire that is dropped before it is closed leaks them.

use super::frame::Ticket;
use mpi::ffi::{self, MPI_Comm, MPI_Request, MPI_Status};
use mpi::{Rank, Tag};
use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_int;
use std::mem::{self, MaybeUninit};

const MORE_FOLLOWS: Tag = 0;
const LAST_PIECE: Tag = 1;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// From 1 to `c_int::MAX`.
    pub(crate) piece_size: usize,
    /// For each rank and direction, so that a rank that is not listening holds up no other.
    pub(crate) requests: usize,
}

pub(super) struct Outgoing {
    pub(super) to: Rank,
    /// Never empty.
    pub(super) bytes: Vec<u8>,
    pub(super) ticket: Option<Ticket>,
}

/// What a round of progress brought.
#[derive(Default)]
pub(super) struct Progress {
    pub(super) pieces_sent: u64,
    pub(super) sent: Vec<Ticket>,
    pub(super) arrived: Vec<(Rank, Vec<u8>)>,
    /// Whether data moved, or is on its way to a rank that is looking for it.
    pub(super) is_busy: bool,
}

#[derive(Default)]
struct Outbound {
    waiting: VecDeque<Outgoing>,
    /// How much of the first waiting message has been started.
    offset: usize,
    /// A message's last piece keeps its bytes, and is tested after the others.
    started: VecDeque<(MPI_Request, Option<Outgoing>)>,
}

#[derive(Default)]
struct Inbound {
    started: VecDeque<(MPI_Request, Vec<u8>, Tag)>,
    so_far: Vec<u8>,
}

pub(super) struct Wire {
    communicator: MPI_Comm,
    limits: Limits,
    /// These two hold only the ranks that have something under way.
    outbound: BTreeMap<Rank, Outbound>,
    inbound: BTreeMap<Rank, Inbound>,
}

// SAFETY: under `MPI_THREAD_MULTIPLE`, which `new` demands, any thread may use the handles.
unsafe impl Send for Wire {}

impl Wire {
    /// # Safety
    /// MPI runs with `MPI_THREAD_MULTIPLE` until the wire is closed. The wire owns `communicator`,
    /// whose errors are fatal.
    pub(super) unsafe fn new(communicator: MPI_Comm, limits: Limits) -> Self {
        Self { communicator, limits, outbound: BTreeMap::new(), inbound: BTreeMap::new() }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.outbound.is_empty() && self.inbound.is_empty()
    }

    pub(super) fn close(mut self) {
        assert!(self.is_idle(), "a wire is closed only once its messages are through");
        // SAFETY: the communicator is ours, and is not used again.
        unsafe { ffi::MPI_Comm_free(&mut self.communicator) };
    }

    pub(super) fn progress(&mut self, outbox: Vec<Outgoing>) -> Progress {
        let mut progress = Progress::default();
        for message in outbox {
            self.outbound.entry(message.to).or_default().waiting.push_back(message);
        }
        self.outbound.retain(|_, outbound| {
            outbound.start(self.communicator, self.limits, &mut progress);
            outbound.complete(&mut progress);
            !(outbound.waiting.is_empty() && outbound.started.is_empty())
        });
        self.start_receives();
        progress.is_busy |= !self.inbound.is_empty();
        self.inbound.retain(|from, inbound| {
            inbound.complete(*from, &mut progress);
            !(inbound.started.is_empty() && inbound.so_far.is_empty())
        });
        progress
    }

    /// A receive that has started needs nothing more of this rank, so a full queue always empties.
    fn start_receives(&mut self) {
        while self.inbound.values().all(|inbound| inbound.started.len() < self.limits.requests) {
            let (mut found, mut length) = (0, 0);
            let (mut message, mut request) = (MaybeUninit::uninit(), MaybeUninit::uninit());
            let mut status = MaybeUninit::<MPI_Status>::zeroed();
            // SAFETY: a probe that finds a message sets its handle and status. The buffer has the
            // message's length, and its heap memory is left alone until the request completes.
            unsafe {
                let (source, tag) = (ffi::RSMPI_ANY_SOURCE, ffi::RSMPI_ANY_TAG);
                let (message, status) = (message.as_mut_ptr(), status.as_mut_ptr());
                ffi::MPI_Improbe(source, tag, self.communicator, &mut found, message, status);
                if found == 0 {
                    return;
                }
                ffi::MPI_Get_count(status, ffi::RSMPI_UINT8_T, &mut length);
                let mut piece = vec![0u8; length as usize];
                let buffer = piece.as_mut_ptr().cast();
                ffi::MPI_Imrecv(buffer, length, ffi::RSMPI_UINT8_T, message, request.as_mut_ptr());
                let inbound = self.inbound.entry((*status).MPI_SOURCE).or_default();
                inbound.started.push_back((request.assume_init(), piece, (*status).MPI_TAG));
            }
        }
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        // MPI may still be using their buffers.
        mem::forget((mem::take(&mut self.outbound), mem::take(&mut self.inbound)));
    }
}

impl Outbound {
    fn start(&mut self, communicator: MPI_Comm, limits: Limits, progress: &mut Progress) {
        while self.started.len() < limits.requests
            && let Some(message) = self.waiting.front()
        {
            let rest = &message.bytes[self.offset..];
            let length = rest.len().min(limits.piece_size);
            let is_last = length == rest.len();
            let mut request = MaybeUninit::uninit();
            // SAFETY: the piece lies in the message, whose heap memory is left alone until all of
            // its requests have completed. The call sets the request.
            let request = unsafe {
                ffi::MPI_Isend(
                    rest.as_ptr().cast(),
                    c_int::try_from(length).expect("the piece size fits a count"),
                    ffi::RSMPI_UINT8_T,
                    message.to,
                    if is_last { LAST_PIECE } else { MORE_FOLLOWS },
                    communicator,
                    request.as_mut_ptr(),
                );
                request.assume_init()
            };
            self.offset = if is_last { 0 } else { self.offset + length };
            self.started.push_back((request, self.waiting.pop_front_if(|_| is_last)));
            progress.pieces_sent += 1;
            progress.is_busy = true;
        }
    }

    fn complete(&mut self, progress: &mut Progress) {
        while let Some((_, message)) = self.started.pop_front_if(|(request, _)| test(request)) {
            progress.sent.extend(message.and_then(|message| message.ticket));
            progress.is_busy = true;
        }
        // A reply was asked for, so its receiver is looking. Some transports move it only while
        // the sender looks too.
        let oldest = self.started.iter().find_map(|(_, message)| message.as_ref());
        progress.is_busy |= oldest.or(self.waiting.front()).is_some_and(|it| it.ticket.is_some());
    }
}

impl Inbound {
    fn complete(&mut self, from: Rank, progress: &mut Progress) {
        while let Some((_, piece, tag)) = self.started.pop_front_if(|(request, ..)| test(request)) {
            if self.so_far.is_empty() {
                self.so_far = piece;
            } else {
                self.so_far.extend(piece);
            }
            if tag == LAST_PIECE {
                progress.arrived.push((from, mem::take(&mut self.so_far)));
            }
        }
    }
}

fn test(request: &mut MPI_Request) -> bool {
    let mut is_complete = 0;
    // SAFETY: only an open wire calls this, with a request that it started and has not seen complete.
    unsafe { ffi::MPI_Test(request, &mut is_complete, ffi::RSMPI_STATUS_IGNORE) };
    is_complete != 0
}
