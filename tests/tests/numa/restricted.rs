//! This machine, seen from a process that may not use all of it.

use crate::kernel::{cpu_and_node, own_mask};
use epochal::ErrorKind;
use epochal::numa::{Placement, page_nodes};
use epochal::prelude::*;
use epochal_contract::child::{in_child, passes};
use epochal_contract::support::join;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

/// From now on these calls fail in this thread and those that it starts, as in a container.
fn refuse(calls: &[libc::c_long]) {
    let rules = calls.iter().map(|&call| (call, Vec::new())).collect();
    let (refusal, machine) = (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH);
    let filter =
        SeccompFilter::new(rules, SeccompAction::Allow, refusal, machine.try_into().unwrap());
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

const MEMORY_POLICY_CALLS: [libc::c_long; 4] =
    [libc::SYS_mbind, libc::SYS_set_mempolicy, libc::SYS_get_mempolicy, libc::SYS_move_pages];

#[test]
fn under_taskset_workers_stay_inside_the_mask_and_the_callers_is_unchanged() {
    let mask = own_mask();
    let cpus = Vec::from_iter(mask[1..].iter().map(usize::to_string)).join(",");
    if cpus.is_empty() && std::env::var_os("EPOCHAL_TEST_CHILD").is_none() {
        return eprintln!("skipped: it needs two CPUs");
    }
    let (passed, printed) = in_child(&["taskset", "-c", &cpus], || {
        let mask = own_mask();
        assert!(!mask.contains(&0));
        let numa = NumaScheduler::builder().participants(8).build().unwrap();
        let tasks =
            Vec::from_iter((0..100).map(|_| numa.submit((), |()| (own_mask(), cpu_and_node().0))));
        for (allowed, cpu) in tasks.into_iter().map(|task| join(&numa, task)) {
            assert!(
                allowed.iter().chain([&cpu]).all(|cpu| mask.contains(cpu)),
                "{allowed:?}, {cpu}"
            );
        }
        numa.execute_partitioned(100, |_| assert!(mask.contains(&cpu_and_node().0)));
        let topology = numa.status().topology;
        let mut found = Vec::from_iter(topology.nodes().iter().flat_map(|node| node.cpus.clone()));
        found.sort_unstable();
        assert_eq!((found, own_mask()), (mask.clone(), mask.clone()));
        assert!(NumaScheduler::new().unwrap().participants() <= mask.len());
    });
    assert!(passed, "{printed}");
}

#[test]
fn where_memory_policies_are_refused_work_goes_on_and_it_is_said_once() {
    let printed = passes(|| {
        refuse(&MEMORY_POLICY_CALLS);
        for _ in 0..2 {
            let numa = NumaScheduler::new().unwrap();
            let mut value =
                numa.buffer(Placement::Node(numa.nodes()[0]), 9, |_| 1).unwrap().into_value();
            numa.move_value(&mut value, Placement::Interleaved(numa.nodes())).unwrap();
            numa.submit(value.write(), |value| value[8] += 1);
            assert_eq!(value.get_wait().unwrap()[8], 2);
            assert!(page_nodes(value.get_wait().unwrap()).is_err());
            let status = numa.status();
            assert!(status.arenas.iter().all(|arena| arena.is_pinned && !arena.is_memory_bound));
            assert!(
                status.to_string().contains("unbound, since the kernel refused to bind memory")
            );
        }
    });
    assert!(printed.lines().count() == 1 && printed.contains("running unbound"), "{printed}");
}

#[test]
fn where_pinning_is_refused_work_goes_on_too() {
    let printed = passes(|| {
        refuse(&[libc::SYS_sched_setaffinity]);
        let numa = NumaScheduler::new().unwrap();
        assert_eq!(join(&numa, numa.spawn(async { 1 })), 1);
        assert!(numa.status().arenas.iter().all(|arena| !arena.is_pinned));
    });
    assert!(printed.contains("refused to pin"), "{printed}");
}

#[test]
fn in_strict_mode_a_refusal_is_an_error() {
    let printed = passes(|| {
        let strict = NumaScheduler::builder().strict(true);
        let earlier = strict.clone().build();
        refuse(&MEMORY_POLICY_CALLS);
        let error = strict.build().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Setup && error.to_string().contains("not permitted"),
            "{error}"
        );
        if let Ok(numa) = earlier {
            let error = numa.buffer(Placement::Node(numa.nodes()[0]), 1, drop).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Placement);
        }
    });
    assert_eq!(printed, "");
}
