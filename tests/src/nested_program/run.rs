//! Submits a program's steps.

use super::{Ending, Step, Target};
use crate::mixed_program::{Kind, LENGTH, Numbers, mix};
use crate::support::gate;
use epochal::anywhere::Submit;
use epochal::partition::{PartCommuteBuffer, PartReduceBuffer, PartWriteBuffer};
use epochal::prelude::*;
use epochal::{CommuteBuffer, Partition, ReduceBuffer, Route, StopToken, WriteBuffer, delegate};
use std::mem;

/// It has one of these.
type Handle<'a> = (
    Option<&'a Async<Numbers>>,
    Option<&'a mut Async<Numbers>>,
    Option<&'a Partition<Numbers>>,
    Option<&'a mut Partition<Numbers>>,
);

fn lend<'a>(handle: &'a mut Handle<'_>, is_mutable: bool) -> Handle<'a> {
    match is_mutable {
        true => (handle.0, handle.1.as_deref_mut(), handle.2, handle.3.as_deref_mut()),
        false => (handle.0.or(handle.1.as_deref()), None, handle.2.or(handle.3.as_deref()), None),
    }
}

fn value<'a>(handle: &'a mut Handle<'_>) -> &'a mut Async<Numbers> {
    handle.1.as_deref_mut().unwrap()
}

/// Each task that it submits waits for `gate`.
pub(super) fn steps(
    s: Route,
    gate: Option<&Async<()>>,
    handles: &mut [Handle<'_>],
    steps: Vec<Step>,
) {
    for step in steps {
        let waits = || gate.map(Async::read);
        match step {
            Step::Task { number, read, write, kind, fails } => {
                let read = read.map(|(index, parts)| {
                    let (whole, _, partition, _) = lend(&mut handles[index], false);
                    (whole.map(Async::read), partition.map(|it| it.read(parts)))
                });
                let changes = changes(&mut handles[write.0], write.1, kind);
                s.try_submit((waits(), read, changes), move |(_, read, (wholes, parts))| {
                    let input = read.and_then(|(whole, parts)| whole.map(Vec::as_slice).or(parts));
                    let term = input.into_iter().flatten().copied().fold(number, mix);
                    let whole = wholes.0.or(wholes.1).or(wholes.2).map(Vec::as_mut_slice);
                    let target = whole.or(parts.0).or(parts.1).or(parts.2).unwrap();
                    let kind = if kind == Kind::Write { kind } else { Kind::Commute };
                    target.iter_mut().for_each(|it| *it = kind.apply(*it, term));
                    if fails { Err("a task fails".into()) } else { Ok(()) }
                });
            }
            Step::Heal(index) => {
                s.submit((waits(), value(&mut handles[index]).overwrite()), |(_, it)| {
                    *it = Some(vec![7; LENGTH])
                });
            }
            Step::Swap(a, b) => {
                let [a, b] = handles.get_disjoint_mut([a, b]).unwrap();
                mem::swap(value(a), value(b));
            }
            Step::Replace { number, value: index } => {
                let value = value(&mut handles[index]);
                *value = s.compute((waits(), value.read()), move |(_, old)| {
                    old.iter().map(|it| mix(*it, number)).collect()
                });
            }
            Step::Split { target, lengths, is_shared, steps } => {
                split(s, gate, handles, (target, lengths, is_shared), steps)
            }
            Step::Nest { handles: chosen, ending, steps } => {
                let is_mutable = |index| Some(chosen.iter().find(|it| it.0 == index)?.1);
                let lent = handles
                    .iter_mut()
                    .enumerate()
                    .filter_map(|(index, it)| Some(lend(it, is_mutable(index)?)));
                nest(s, gate, lent.collect(), ending, steps);
            }
        }
    }
}

type Changes = (
    (
        Option<WriteBuffer<Numbers>>,
        Option<CommuteBuffer<Numbers>>,
        Option<ReduceBuffer<Numbers, Kind>>,
    ),
    (
        Option<PartWriteBuffer<Numbers>>,
        Option<PartCommuteBuffer<Numbers>>,
        Option<PartReduceBuffer<Numbers, Kind>>,
    ),
);

fn changes(
    (_, whole, _, partition): &mut Handle<'_>,
    parts: std::ops::Range<usize>,
    kind: Kind,
) -> Changes {
    let (mut of_whole, mut of_parts) = Changes::default();
    match (whole, partition, kind) {
        (Some(it), _, Kind::Write) => of_whole.0 = Some(it.write()),
        (Some(it), _, Kind::Commute) => of_whole.1 = Some(it.commute()),
        (Some(it), _, Kind::Reduce) => of_whole.2 = Some(it.reduce(kind)),
        (Some(it), ..) => of_whole.2 = Some(it.reduce_in_order(kind)),
        (_, Some(it), Kind::Write) => of_parts.0 = Some(it.write(parts)),
        (_, Some(it), Kind::Commute) => of_parts.1 = Some(it.commute(parts)),
        (_, Some(it), Kind::Reduce) => of_parts.2 = Some(it.reduce(parts.start, kind)),
        (_, Some(it), _) => of_parts.2 = Some(it.reduce_in_order(parts.start, kind)),
        (None, None, _) => unreachable!("only what is mutable is changed"),
    }
    (of_whole, of_parts)
}

fn split(
    s: Route,
    gate: Option<&Async<()>>,
    handles: &mut [Handle<'_>],
    ((index, parts), lengths, is_shared): (Target, Vec<usize>, bool),
    inner: Vec<Step>,
) {
    let mut outer = mem::take(&mut handles[index]);
    let run = |handle: Handle<'_>| {
        let mut handles = Vec::from_iter(handles.iter_mut().map(|it| lend(it, true)));
        handles[index] = handle;
        steps(s, gate, &mut handles, inner);
    };
    match lend(&mut outer, !is_shared) {
        (_, Some(value), ..) => {
            let mut parts = mem::take(value).partition_unevenly(LENGTH, lengths);
            run((None, None, None, Some(&mut parts)));
            *value = parts.into_whole();
        }
        (.., Some(outer), _) => run((None, None, Some(&outer.split_shared(parts, lengths)), None)),
        (.., outer) => run((None, None, None, Some(&mut outer.unwrap().split(parts, lengths)))),
    }
    handles[index] = outer;
}

fn nest(
    s: Route,
    waits: Option<&Async<()>>,
    handles: Vec<Handle<'_>>,
    ending: Ending,
    inner: Vec<Step>,
) {
    if (ending, waits.is_none()) == (Ending::Normal, true) {
        return s.nest(handles, |s, mut handles| steps(*s, None, &mut handles, inner));
    }
    let token = StopToken::new();
    if ending == Ending::StoppedBeforeItStarts {
        token.stop();
    }
    // Behind a gate it stays under the token of the task that will stop it.
    let (own, link) = (token.clone(), if waits.is_some() { s.link() } else { s.under(&token) });
    link.try_submit((waits.map(Async::read), delegate(handles)), move |(_, mut handles)| {
        let (gate, key) = gate();
        steps(s, (ending == Ending::StopsItsChildren).then_some(&gate), &mut handles, inner);
        if ending == Ending::StopsItsChildren {
            own.stop();
        }
        key.skip();
        if ending == Ending::Fails { Err("a parent fails".into()) } else { Ok(()) }
    });
}
