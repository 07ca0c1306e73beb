//! The forms that hwloc's XML takes, from one version and machine to another.

use crate::patient;
use epochal::ErrorKind;
use epochal::numa::{Placement, Topology};
use epochal::prelude::*;

fn object(kind: &str, number: usize, attributes: &str, inside: &str) -> String {
    format!("<object type=\"{kind}\" os_index=\"{number}\" {attributes}>\n{inside}</object>\n")
}

fn cpus(numbers: &[usize]) -> String {
    numbers.iter().map(|&number| object("PU", number, "", "")).collect()
}

/// In version 1, a node holds its CPUs.
fn node(number: usize, its_cpus: &[usize]) -> String {
    let set: u32 = its_cpus.iter().map(|cpu| 1 << cpu).sum();
    let attributes = format!(r#"cpuset="{set:#x}" local_memory="1048576""#);
    object("NUMANode", number, &attributes, &cpus(its_cpus))
}

fn version_1(root: &str) -> String {
    format!(
        "<?xml version=\"1.0\"?>\n<!DOCTYPE topology SYSTEM \"hwloc.dtd\">\n<topology>\n{root}</topology>\n"
    )
}

fn table(size: usize, ratios: &[f32]) -> String {
    let values =
        String::from_iter(ratios.iter().map(|it| format!("<latency value=\"{it:.6}\"/>\n")));
    format!(
        "<distances nbobjs=\"{size}\" relative_depth=\"1\" latency_base=\"10.0\">\n{values}</distances>\n"
    )
}

/// Three nodes that are not in the order of their numbers.
fn with_tables(tables: &str) -> String {
    let nodes = [node(4, &[0]), node(0, &[1]), node(2, &[2, 3])].concat();
    version_1(&object("Machine", 0, "", &(tables.to_owned() + &nodes)))
}

const RATIOS: [f32; 9] = [1.0, 1.6, 1.2, 1.6, 1.0, 1.9, 1.2, 1.9, 1.0];

fn printed(text: &str) -> String {
    Topology::from_xml(text).unwrap().to_string()
}

tests! {

fn a_machine_with_no_memory_sizes_gets_a_default_and_takes_buffers() {
    let inside = object("NUMANode", 0, "", "") + &cpus(&[0, 4, 12]);
    let text = format!("<topology version=\"2.0\">{}</topology>", object("Machine", 0, "", &inside));
    assert_eq!(printed(&text), "node 0: CPUs 0,4,12, 1024 MiB");
    let numa = patient(NumaScheduler::builder().topology(Topology::from_xml(&text).unwrap()));
    assert_eq!(numa.buffer(Placement::Node(0), 9, |index| index).unwrap()[8], 8);
}

fn a_disallowed_node_has_no_memory_even_where_no_sizes_are_given() {
    let nodes = String::from_iter([0, 1].map(|it| object("NUMANode", it, "", &cpus(&[it]))));
    let text = version_1(&object("Machine", 0, r#"allowed_nodeset="0x00000002""#, &nodes));
    assert_eq!(printed(&text), "node 0: CPU 0, no memory\nnode 1: CPU 1, 1024 MiB");
}

fn the_root_may_be_a_node_or_a_system_and_says_which_cpus_are_allowed() {
    for allowed in ["0x00000001,,0x00000002", "0xf...f,0x00000000,0x00000002"] {
        let (allowed, all) = (format!(r#"allowed_cpuset="{allowed}""#), cpus(&[0, 1, 32, 64]));
        let memory = r#"local_memory="1048576""#;
        let as_root = object("NUMANode", 3, &format!("{allowed} {memory}"), &all);
        let in_system = object("System", 0, &allowed, &object("NUMANode", 3, memory, &all));
        for root in [as_root, in_system] {
            assert_eq!(printed(&version_1(&root)), "node 3: CPUs 1,64, 1 MiB");
        }
    }
}

fn a_version_1_machine_that_lists_no_node_is_one_node() {
    let text = version_1(&object("Machine", 0, r#"local_memory="2097152""#, &cpus(&[0, 1])));
    assert_eq!(printed(&text), "node 0: CPUs 0-1, 2 MiB");
}

fn a_version_1_node_with_no_cpus_takes_none_from_its_only_neighbour() {
    let text = version_1(&object("Machine", 0, "", &(node(0, &[]) + &node(8, &[0, 1]))));
    assert_eq!(printed(&text), "node 0: no CPUs, 1 MiB\nnode 8: CPUs 0-1, 1 MiB");
}

fn the_first_version_1_table_of_the_nodes_orders_their_neighbours() {
    let (of_cpus, even) = (table(4, &[1.0; 16]), table(3, &[1.0; 9]));
    let of_a_part = object("Group", 0, "", &even);
    let text = with_tables(&[of_cpus, of_a_part, table(3, &RATIOS), even].concat());
    for text in [format!("\u{feff}{}", text.replace('\n', "\r\n")), text] {
        let topology = Topology::from_xml(&text).unwrap();
        let nearest = Vec::from_iter(topology.nodes().iter().map(|it| (it.number, &it.nearest[..])));
        assert_eq!(nearest, [(0, &[4, 2][..]), (2, &[4, 0]), (4, &[2, 0])]);
    }
}

fn a_version_1_file_that_lacks_a_character_is_refused_or_keeps_its_cpus() {
    let whole = with_tables(&table(3, &RATIOS));
    for cut in 0..whole.len() {
        match Topology::from_xml(&[&whole[..cut], &whole[cut + 1..]].concat()) {
            Ok(it) => assert!(it.nodes().iter().map(|node| node.cpus.len()).sum::<usize>() >= 3),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Setup),
        }
    }
}

fn a_damaged_or_monstrous_file_is_an_error_that_names_the_cause() {
    let machine = |inside: &str| version_1(&object("Machine", 0, "", inside));
    let nest = ["<object>".repeat(100_000), node(0, &[0]), "</object>".repeat(100_000)].concat();
    let many = String::from_iter((1..2000).map(|number| node(number, &[]))) + &node(0, &[0]);
    let entity = machine(&node(0, &[0])).replace("SYSTEM \"hwloc.dtd\"", "[<!ENTITY a \"b\">]");
    for (text, reason) in [
        (with_tables(&table(3, &RATIOS[1..])), "line 5 needs a number as its distance for each pair"),
        (with_tables(&table(3, &RATIOS).replace("1.9", "far")), "line 11 needs a number as its value"),
        (machine(&nest), "more than 128 levels deep"),
        (machine(&many), "more than 1024 nodes"),
        (entity, "declares an entity"),
    ] {
        let error = Topology::from_xml(&text).unwrap_err();
        assert!(error.kind() == ErrorKind::Setup && error.to_string().contains(reason), "{error}");
    }
}

}
