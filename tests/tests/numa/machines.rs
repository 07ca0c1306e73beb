//! Odd machines, given as topologies.

use crate::{patient, synthetic};
use epochal::ErrorKind;
use epochal::numa::{Placement, Topology};
use epochal::prelude::*;
use epochal_contract::support::{Count, join};

/// hwloc's XML for packages of two CPUs. Each lists its nodes' numbers and MiB of memory.
/// The latencies are between nodes 0, 1 and so on.
fn xml(packages: &[&[(u32, u64)]], latencies: &[u32]) -> String {
    let sets = |cpus: u32, nodes: u32| {
        format!(
            r#"cpuset="{cpus:#x}" complete_cpuset="{cpus:#x}" nodeset="{nodes:#x}" complete_nodeset="{nodes:#x}""#
        )
    };
    let (mut body, mut all_nodes, mut with_memory) = (String::new(), 0, 0);
    for (package, nodes) in packages.iter().enumerate() {
        let (cpus, local) = (3 << (2 * package), nodes.iter().map(|(node, _)| 1 << node).sum());
        body +=
            &format!("<object type=\"Package\" os_index=\"{package}\" {}>\n", sets(cpus, local));
        for (node, mib) in *nodes {
            let (sets, bytes) = (sets(cpus, 1 << node), mib << 20);
            body += &format!(
                "<object type=\"NUMANode\" os_index=\"{node}\" {sets} local_memory=\"{bytes}\"/>\n"
            );
            with_memory |= u32::from(*mib > 0) << node;
        }
        for cpu in [2 * package, 2 * package + 1] {
            body +=
                &format!("<object type=\"PU\" os_index=\"{cpu}\" {}/>\n", sets(1 << cpu, local));
        }
        body += "</object>\n";
        all_nodes |= local;
    }
    let list = |tag: &str, numbers: Vec<u32>| {
        let text = String::from_iter(numbers.iter().map(|number| format!("{number} ")));
        format!("<{tag} length=\"{}\">{text}</{tag}>\n", text.len())
    };
    let (count, all_cpus) = (latencies.len().isqrt() as u32, (1 << (2 * packages.len())) - 1);
    let distances = format!(
        "<distances2 type=\"NUMANode\" nbobjs=\"{count}\" kind=\"5\" indexing=\"os\">\n{}{}</distances2>\n",
        list("indexes", (0..count).collect()),
        list("u64values", latencies.to_vec())
    );
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n<topology version=\"2.0\">\n\
         <object type=\"Machine\" os_index=\"0\" {} allowed_cpuset=\"{all_cpus:#x}\" allowed_nodeset=\"{with_memory:#x}\">\n\
         {body}</object>\n{}</topology>\n",
        sets(all_cpus, all_nodes),
        if count > 0 { &distances } else { "" }
    )
}

fn scheduler(xml: &str) -> std::sync::Arc<NumaScheduler> {
    patient(NumaScheduler::builder().topology(Topology::from_xml(xml).unwrap()))
}

fn assert_every_participant_works(numa: &NumaScheduler, participants: usize) {
    let all_in = Count::default();
    numa.execute_partitioned(participants, |_| {
        (all_in.bump(), all_in.await_reaching(participants)).1
    });
    assert_eq!(numa.participants(), participants);
}

tests! {

fn nodes_without_memory_work_with_that_of_the_nearest_that_has_some() {
    let latencies = [10, 30, 20, 12, 30, 10, 20, 20, 20, 20, 10, 30, 12, 20, 30, 10];
    let numa = scheduler(&xml(&[&[(0, 0)], &[(1, 64)], &[(2, 1)], &[(3, 0)]], &latencies));
    assert_eq!(
        numa.status().to_string(),
        "node 0: CPUs 0-1, no memory; 2 participants, not pinned, memory not bound to node 2\n\
         node 1: CPUs 2-3, 64 MiB; 2 participants, not pinned, memory not bound to node 1\n\
         node 2: CPUs 4-5, 1 MiB; 2 participants, not pinned, memory not bound to node 2\n\
         node 3: CPUs 6-7, no memory; 2 participants, not pinned, memory not bound to node 1\n\
         unbound, since the topology was supplied, and is not this machine's"
    );
    assert_every_participant_works(&numa, 8);
    let fits = |node| numa.buffer(Placement::Node(node), 2 << 20, |_| 0u8).is_ok();
    assert_eq!([0, 1, 2, 3].map(fits), [false, true, false, true]);
}

fn cpus_whose_node_is_missing_from_the_topology_are_still_used() {
    let numa = scheduler(&xml(&[&[], &[(1, 64)], &[(2, 64)], &[]], &[]));
    assert_eq!(numa.nodes(), [1, 2]);
    assert_every_participant_works(&numa, 8);
}

fn a_node_without_cpus_has_no_arena_but_takes_buffers_and_its_tasks_run() {
    let numa = scheduler(&xml(&[&[(0, 64), (2, 64)], &[(1, 64)]], &[]));
    assert_eq!(numa.nodes(), [0, 1]);
    assert!(numa.status().to_string().contains("node 2: no CPUs, 64 MiB; no workers"));
    assert_every_participant_works(&numa, 4);
    let mut value = numa.buffer(Placement::Node(2), 1, |_| 0).unwrap().into_value();
    numa.submit(value.write(), |value| value[0] += 1);
    join(&numa, numa.node(2).submit(value.write(), |value| value[0] += 1));
    assert_eq!((value.get_wait().unwrap()[0], numa.scheduled_count_for(2)), (2, 0));
}

fn memory_that_is_attached_to_the_whole_machine_gets_no_cpus() {
    let shared = r#"<object type="NUMANode" os_index="0" local_memory="9"/><object type="Package""#;
    let text = xml(&[&[(1, 1)], &[(2, 1)]], &[]).replacen(r#"<object type="Package""#, shared, 1);
    let topology = Topology::from_xml(&text).unwrap();
    let cpus = Vec::from_iter(topology.nodes().iter().map(|node| node.cpus.clone()));
    assert_eq!(cpus, [vec![], vec![0, 1], vec![2, 3]]);
}

fn node_numbers_may_have_gaps() {
    let numa = patient(synthetic("node:3(indexes=0,8,252) pu:2"));
    assert_eq!(numa.nodes(), [0, 8, 252]);
    for (node, tasks) in [(0, 1), (8, 2), (252, 3)] {
        let mut value = numa.buffer(Placement::Node(node), 1, |_| 0).unwrap().into_value();
        (0..tasks).for_each(|_| drop(numa.submit(value.write(), |value| value[0] += 1)));
    }
    numa.run_all();
    assert_eq!([0, 1, 2, 8, 252].map(|node| numa.scheduled_count_for(node)), [1, 0, 0, 2, 3]);
    assert_eq!(numa.batch_ranges(6), [(0, 0..2), (8, 2..4), (252, 4..6)]);
    assert!(numa.buffer(Placement::Node(1), 1, drop).is_err());
}

fn on_one_node_it_is_a_pool_whose_caller_takes_part_in_a_batch() {
    let (numa, caller) = (patient(synthetic("node:1 pu:2")), std::thread::current().id());
    assert_eq!(numa.node(0), numa.route());
    numa.execute_partitioned(1, |_| assert_eq!(std::thread::current().id(), caller));
}

fn participants_are_shared_out_in_proportion_to_the_cpus() {
    // Node 0 also gets the CPUs of the last two packages.
    let topology = Topology::from_xml(&xml(&[&[(0, 1)], &[(1, 1)], &[], &[]], &[])).unwrap();
    for (participants, shares) in [(1, &[1][..]), (2, &[1, 1]), (4, &[3, 1]), (16, &[12, 4])] {
        let numa = patient(NumaScheduler::builder().topology(topology.clone()).participants(participants));
        assert_eq!(Vec::from_iter(numa.status().arenas.iter().map(|it| it.participants)), shares);
    }
}

fn xml_reads_alike_however_it_was_saved() {
    let clean = xml(&[&[(0, 1)], &[(1, 2)]], &[10, 20, 20, 10]);
    let windows = format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n"));
    let nodes = |text: &str| Topology::from_xml(text).unwrap().nodes().to_vec();
    for saved in [&windows, clean.trim_end(), &format!("\n{clean}")] {
        assert_eq!(nodes(saved), nodes(&clean));
    }
}

fn xml_that_is_cut_short_or_lacks_a_character_never_crashes() {
    let whole = xml(&[&[(0, 1)], &[(1, 2)]], &[10, 20, 20, 10]);
    for cut in 0..whole.len() - 1 {
        assert!(Topology::from_xml(&whole[..cut]).is_err());
        let damaged = Topology::from_xml(&[&whole[..cut], &whole[cut + 1..]].concat());
        assert!(damaged.is_err() || damaged.is_ok_and(|it| !it.to_string().is_empty()));
    }
}

fn a_bad_topology_or_option_is_an_error_that_names_it() {
    for (error, reason) in [
        (Topology::synthetic("nodes: many").unwrap_err(), "\"nodes: many\""),
        (Topology::synthetic("node:2\0").unwrap_err(), "synthetic"),
        (Topology::synthetic("node:2 core:4").unwrap_err(), "must end in pu"),
        (Topology::synthetic("memcache:2 pu:1").unwrap_err(), "\"memcache:2\" is not"),
        (Topology::synthetic("node:2(indexes=1,1) pu:1").unwrap_err(), "node 1 twice"),
        (Topology::synthetic("node:2(indexes=0,4000000000) pu:1").unwrap_err(), "below 65536"),
        (Topology::synthetic("node:2(memory=lots) pu:1").unwrap_err(), "memory=lots"),
        (Topology::synthetic("node:999 core:999 pu:1").unwrap_err(), "more than 65536 CPUs"),
        (Topology::from_xml("").unwrap_err(), "XML"),
        (Topology::from_xml("<html/>").unwrap_err(), "no Machine"),
        (Topology::from_xml(&xml(&[&[(0, 1)]], &[]).replace("os_index", "i")).unwrap_err(), "os_index"),
        (Topology::from_xml("<topology>").unwrap_err(), "XML"),
        (synthetic("node:2 pu:1").strict(true).build().unwrap_err(), "not this machine's"),
        (synthetic("node:2 pu:1").participants(0).build().unwrap_err(), "1 to 4096"),
    ] {
        assert!(error.kind() == ErrorKind::Setup && error.to_string().contains(reason), "{error}");
    }
}

}
