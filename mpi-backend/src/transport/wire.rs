//! The MPI calls, none of which blocks: short frames, and bulks of any length. Each kind keeps its order between two ranks.
//!
//! A bulk travels in pieces, so that no count overflows. Its receiver posts them as it reads the frame that announces it, so one
//! tag serves them all. A wire that is dropped before it is closed leaks what MPI may be using.

use super::frame::{Bulk, Frame, LONGEST_FRAME, Ticket};
use super::memory::{Block, Landing, Source};
use mpi::ffi::{self, MPI_Comm, MPI_Request, MPI_Status};
use mpi::{Rank, Tag};
use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_int;
use std::mem::{self, MaybeUninit};
use std::ops::Range;

const FRAME: Tag = 0;
const PIECE: Tag = 1;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// From 1 to `c_int::MAX`.
    pub(crate) piece_size: usize,
    /// For each rank and direction, so that a rank that is not listening holds up no other.
    pub(crate) requests: usize,
}

/// A bulk that is through, and no longer borrowed. One that has landed in a new block has that.
pub(super) struct Through(pub Ticket, pub Option<Block>);

/// The messages to one rank, or from it.
struct Line<M> {
    /// With what of each has not been started, and its size of piece.
    waiting: VecDeque<(M, Range<usize>, usize)>,
    /// A message's last piece keeps it, and is tested after the others.
    started: VecDeque<(MPI_Request, Option<M>)>,
}

impl<M> Line<M> {
    fn new() -> Self {
        Self { waiting: VecDeque::new(), started: VecDeque::new() }
    }

    /// Starts pieces until `most` are in flight.
    fn start(&mut self, most: usize, mut start: impl FnMut(&mut M, Range<usize>) -> MPI_Request) {
        while self.started.len() < most
            && let Some((message, rest, piece_size)) = self.waiting.front_mut()
        {
            let piece = rest.start..rest.start + rest.len().min(*piece_size);
            rest.start = piece.end;
            let request = start(message, piece);
            let last = self.waiting.pop_front_if(|(_, rest, _)| rest.start == rest.end);
            self.started.push_back((request, last.map(|(message, ..)| message)));
        }
    }

    /// Calls `end` for each piece that is through. Returns whether any is left.
    fn complete(&mut self, mut end: impl FnMut(Option<M>)) -> bool {
        while let Some((_, message)) = self.started.pop_front_if(|(request, _)| test(request)) {
            end(message);
        }
        !(self.waiting.is_empty() && self.started.is_empty())
    }
}

struct Open {
    communicator: MPI_Comm,
    /// A persistent receive of any rank's next frame, and its buffer.
    listener: (MPI_Request, Landing),
    /// Whether that is started. It starts again only at the next look, so that a frame is acted on first.
    is_listening: bool,
}

pub(super) struct Wire {
    open: Option<Open>,
    pub(super) limits: Limits,
    /// These two hold only the ranks that have something under way. A frame has no ticket.
    outbound: BTreeMap<Rank, Line<(Source, Option<Ticket>)>>,
    inbound: BTreeMap<Rank, Line<(Landing, Option<Ticket>)>>,
    /// For the next frame that is sent.
    spare: Vec<u8>,
    pub(super) messages_sent: u64,
}

// SAFETY: under `MPI_THREAD_MULTIPLE`, which `new` demands, any thread may use the handles.
unsafe impl Send for Wire {}

impl Wire {
    /// # Safety
    /// MPI runs with `MPI_THREAD_MULTIPLE` until the wire is closed. The wire owns `communicator`,
    /// whose errors are fatal.
    pub(super) unsafe fn new(communicator: MPI_Comm, limits: Limits) -> Self {
        let (mut buffer, mut request) = (Landing::new(LONGEST_FRAME, 1), MaybeUninit::uninit());
        // SAFETY: the call sets the request, and the buffer is kept until that is freed.
        let request = unsafe {
            let (start, len) = (buffer.room().as_ptr().cast(), count(LONGEST_FRAME));
            let (bytes, anyone) = (ffi::RSMPI_UINT8_T, ffi::RSMPI_ANY_SOURCE);
            ffi::MPI_Recv_init(
                start,
                len,
                bytes,
                anyone,
                FRAME,
                communicator,
                request.as_mut_ptr(),
            );
            request.assume_init()
        };
        let open = Some(Open { communicator, listener: (request, buffer), is_listening: false });
        let (outbound, inbound, spare) = Default::default();
        Self { open, limits, outbound, inbound, spare, messages_sent: 0 }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.outbound.is_empty() && self.inbound.is_empty()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.open.is_none()
    }

    /// No frame will come any more.
    pub(super) fn close(&mut self) {
        assert!(self.is_idle(), "a wire is closed only once its messages are through");
        let Some(Open { mut communicator, listener: (mut request, _buffer), is_listening }) =
            self.open.take()
        else {
            return;
        };
        // SAFETY: both handles are ours, and are not used again. The wait ends the use of the buffer.
        unsafe {
            if is_listening {
                ffi::MPI_Cancel(&mut request);
                ffi::MPI_Wait(&mut request, ffi::RSMPI_STATUS_IGNORE);
            }
            ffi::MPI_Request_free(&mut request);
            ffi::MPI_Comm_free(&mut communicator);
        }
    }

    /// The payload is copied.
    pub(super) fn say(&mut self, to: Rank, frame: &Frame<'_>, payload: &[u8]) {
        let mut bytes = mem::take(&mut self.spare);
        bytes.resize(LONGEST_FRAME, 0);
        let head =
            postcard::to_slice(frame, &mut bytes).expect("each part of a frame has a limit").len();
        let len = head + payload.len();
        bytes[head..len].copy_from_slice(payload);
        if let Some(line) = self.outbound.get_mut(&to) {
            line.waiting.push_back(((Source::Owned(bytes[..len].into()), None), 0..len, len));
            self.spare = bytes;
            return self.start_sends(to);
        }
        self.messages_sent += 1;
        // SAFETY: the bytes are kept until the request completes.
        let mut request = unsafe { send(self.communicator(), &bytes[..len], to, FRAME) };
        if test(&mut request) {
            self.spare = bytes;
        } else {
            let line = self.outbound.entry(to).or_insert_with(Line::new);
            line.started.push_back((request, Some((Source::Owned(bytes), None))));
        }
    }

    /// It follows the frame that announces it, and is not empty.
    pub(super) fn send_bulk(&mut self, to: Rank, bytes: Source, ticket: Ticket) {
        let (line, all) = (self.outbound.entry(to).or_insert_with(Line::new), 0..bytes.len());
        line.waiting.push_back(((bytes, Some(ticket)), all, self.limits.piece_size));
        self.start_sends(to);
    }

    /// Call it for each frame that announces one, in their order.
    pub(super) fn receive_bulk(
        &mut self,
        from: Rank,
        mut landing: Landing,
        bulk: Bulk,
        ticket: Option<Ticket>,
    ) {
        let (line, all) =
            (self.inbound.entry(from).or_insert_with(Line::new), 0..landing.room().len());
        line.waiting.push_back(((landing, ticket), all, bulk.piece_size));
    }

    /// Puts the next frame that has arrived into `bytes`, and returns its sender.
    pub(super) fn hear(&mut self, bytes: &mut Vec<u8>) -> Option<Rank> {
        let Open { listener: (request, buffer), is_listening, .. } = self.open.as_mut()?;
        let (mut has_arrived, mut len, mut status) = (0, 0, MaybeUninit::<MPI_Status>::zeroed());
        // SAFETY: the request is started only while it is not. Once it completes, that much of the buffer is written and ours until the next start.
        unsafe {
            (!*is_listening).then(|| ffi::MPI_Start(request));
            ffi::MPI_Test(request, &mut has_arrived, status.as_mut_ptr());
            *is_listening = has_arrived == 0;
            (has_arrived != 0).then(|| {
                ffi::MPI_Get_count(status.as_ptr(), ffi::RSMPI_UINT8_T, &mut len);
                bytes.clear();
                bytes.extend_from_slice(std::slice::from_raw_parts(
                    buffer.room().as_ptr().cast(),
                    len as usize,
                ));
                status.assume_init().MPI_SOURCE
            })
        }
    }

    /// Moves the messages on that are under way. Returns whether any piece is through.
    pub(super) fn progress(&mut self, through: &mut Vec<Through>) -> bool {
        let (Some(Open { communicator, .. }), mut has_moved) = (&self.open, false) else {
            return false;
        };
        self.outbound.retain(|&to, line| {
            let start = |message: &mut _, piece| {
                self.messages_sent += 1;
                send_piece(*communicator, message, piece, to)
            };
            line.start(self.limits.requests, start);
            line.complete(|message| {
                through.extend(
                    message.and_then(|(_, ticket)| ticket).map(|ticket| Through(ticket, None)),
                );
                has_moved = true;
            })
        });
        self.inbound.retain(|&from, line| {
            let start = |(landing, _): &mut (Landing, _), piece: Range<usize>| {
                let mut request = MaybeUninit::uninit();
                // SAFETY: the piece lies in the landing, whose room is left alone until all of its requests have completed. The
                // call sets the request.
                unsafe {
                    let (start, len) =
                        (landing.room().cast::<u8>().add(piece.start).as_ptr(), count(piece.len()));
                    let bytes = ffi::RSMPI_UINT8_T;
                    ffi::MPI_Irecv(
                        start.cast(),
                        len,
                        bytes,
                        from,
                        PIECE,
                        *communicator,
                        request.as_mut_ptr(),
                    );
                    request.assume_init()
                }
            };
            line.start(self.limits.requests, start);
            line.complete(|message| {
                if let Some((landing, Some(ticket))) = message {
                    // SAFETY: every piece has come, and the sender's were cut as ours.
                    through.push(Through(ticket, unsafe { landing.filled() }));
                }
                has_moved = true;
            })
        });
        has_moved
    }

    fn start_sends(&mut self, to: Rank) {
        let (communicator, line) =
            (self.communicator(), self.outbound.get_mut(&to).expect("it has a message"));
        line.start(self.limits.requests, |message, piece| {
            self.messages_sent += 1;
            send_piece(communicator, message, piece, to)
        });
    }

    fn communicator(&self) -> MPI_Comm {
        self.open.as_ref().expect("a rank that has left says nothing").communicator
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        // MPI may still be using their buffers.
        mem::forget((
            self.open.take(),
            mem::take(&mut self.outbound),
            mem::take(&mut self.inbound),
        ));
    }
}

fn count(bytes: usize) -> c_int {
    bytes.try_into().expect("the piece size fits a count")
}

/// For a line, which keeps the message until its last request has completed.
fn send_piece(
    communicator: MPI_Comm,
    (bytes, ticket): &(Source, Option<Ticket>),
    piece: Range<usize>,
    to: Rank,
) -> MPI_Request {
    // SAFETY: the bytes do not move with their message.
    unsafe { send(communicator, &bytes[piece], to, if ticket.is_some() { PIECE } else { FRAME }) }
}

/// # Safety
/// The communicator is an open wire's. The bytes stay as they are until the request completes.
unsafe fn send(communicator: MPI_Comm, bytes: &[u8], to: Rank, tag: Tag) -> MPI_Request {
    let (mut request, start, len) =
        (MaybeUninit::uninit(), bytes.as_ptr().cast(), count(bytes.len()));
    // SAFETY: passed on from the caller. The call sets the request.
    unsafe {
        ffi::MPI_Isend(start, len, ffi::RSMPI_UINT8_T, to, tag, communicator, request.as_mut_ptr());
        request.assume_init()
    }
}

fn test(request: &mut MPI_Request) -> bool {
    let mut is_complete = 0;
    // SAFETY: only an open wire calls this, with a request that it started and has not seen complete.
    unsafe { ffi::MPI_Test(request, &mut is_complete, ffi::RSMPI_STATUS_IGNORE) };
    is_complete != 0
}
