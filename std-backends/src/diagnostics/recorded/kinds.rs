//! Sorting a trace's tasks into kinds, the same way in every run of a program.

use super::Trace;
use super::trace::Task;
use std::cmp::Reverse;
use std::collections::HashMap;

pub(super) struct Kinds {
    /// For each task, its index in `all`.
    pub(super) of_tasks: Vec<usize>,
    /// Those with the most tasks first, and then by label. Times would vary from run to run.
    pub(super) all: Vec<Kind>,
}

pub(super) struct Kind {
    pub(super) label: String,
    /// How many ran. Items of a batch are not counted, though their work is.
    pub(super) tasks: usize,
    pub(super) work: u64,
}

impl Kinds {
    /// By name, or by place if there are more than `most` names.
    pub(super) fn new(trace: &Trace, most: usize) -> Self {
        let by_name = Some(Self::group(&trace.tasks, true)).filter(|it| it.all.len() <= most);
        let Self { of_tasks, all } = by_name.unwrap_or_else(|| Self::group(&trace.tasks, false));
        let mut numbered = Vec::from_iter(all.into_iter().enumerate());
        numbered.sort_by_cached_key(|(_, kind)| (Reverse(kind.tasks), kind.label.clone()));
        let mut ranks = vec![0; numbered.len()];
        numbered.iter().enumerate().for_each(|(rank, (number, _))| ranks[*number] = rank);
        Self {
            of_tasks: of_tasks.into_iter().map(|number| ranks[number]).collect(),
            all: numbered.into_iter().map(|(_, kind)| kind).collect(),
        }
    }

    fn group(tasks: &[Task], by_name: bool) -> Self {
        let (mut firsts, mut all) = (HashMap::new(), Vec::new());
        let of_tasks = tasks.iter().map(|task| {
            let key = task.name.as_ref().filter(|_| by_name).ok_or(task.location);
            let &mut (number, first) = firsts.entry(key).or_insert((all.len(), task));
            if number == all.len() {
                all.push(Kind { label: task.name(), tasks: 0, work: 0 });
            }
            let kind = &mut all[number];
            if first.name != task.name && first.name() == kind.label {
                kind.label = task.place();
            }
            kind.tasks += usize::from(task.work > 0 && !task.is_batch());
            kind.work += task.work;
            number
        });
        Self { of_tasks: of_tasks.collect(), all }
    }
}
