//! Made-up machines, in hwloc's notation.

use epochal::ErrorKind;
use epochal::numa::{Node, Topology};
use epochal_contract::child::in_child;

fn nodes(description: &str) -> Vec<Node> {
    Topology::synthetic(description).unwrap_or_else(|error| panic!("{error}")).nodes().to_vec()
}

fn printed(description: &str) -> String {
    Vec::from_iter(nodes(description).iter().map(Node::to_string)).join("; ")
}

/// How many nodes and CPUs it has.
fn size(description: &str) -> (usize, usize) {
    let nodes = nodes(description);
    (nodes.len(), nodes.iter().map(|node| node.cpus.len()).sum())
}

tests! {

fn levels_may_have_any_of_hwlocs_names_or_none() {
    assert_eq!(size("pack:2 numa:2 l3:1 core:4 pu:2"), (4, 32));
    assert_eq!(size("Package:2 [NUMANode(memory=16777216)] Core:4 PU:2"), (2, 16));
    assert_eq!(size("2 3 4 5 6"), (6, 720));
    assert_eq!(size("Socket:2 NUMANode:3 L2Cache:2 l1d:1 L1iCache:1 co:2 2"), (6, 48));
    assert_eq!(size("4"), (1, 4));
}

fn what_lstopo_prints_can_be_pasted_in_however_it_was_saved() {
    let clean = "Package:2 [NUMANode(memory=8589934592 memorysidecachesize=1048576 indexes=0,8)] \
                 L3Cache:1(size=4194304) L1dCache:2(size=32768) Core:1 PU:2(indexes=2*4:1*2)\n";
    for saved in [clean, &format!("\u{feff}{}", clean.replace('\n', "\r\n")), &clean.replace(' ', "\r\n\t")] {
        assert_eq!(printed(saved), "node 0: CPUs 0-1,4-5, 8192 MiB; node 8: CPUs 2-3,6-7, 8192 MiB");
    }
}

fn several_nodes_may_be_attached_and_the_first_of_the_smallest_part_gets_its_cpus() {
    assert_eq!(
        printed("[numa(memory=4MiB)] pack:2 [numa(memory=1MiB)][numa(memory=2MiB indexes=0,2,1,3,9)] pu:2"),
        "node 0: CPUs 0-1, 1 MiB; node 1: CPUs 2-3, 1 MiB; node 2: no CPUs, 2 MiB; \
         node 3: no CPUs, 2 MiB; node 9: no CPUs, 4 MiB"
    );
    assert_eq!(printed("pack:2 [numa] pu:1"), "node 0: CPU 0, 1024 MiB; node 1: CPU 1, 1024 MiB");
}

fn cpus_may_be_numbered_by_a_list_by_steps_or_by_levels() {
    for indexes in ["0,2,4,6,1,3,5,7", "4*2:1*4", "4*2", "numa", "NUMANode:core"] {
        let found = printed(&format!("numa:2 core:2 pu:2(indexes={indexes})"));
        assert_eq!(found, "node 0: CPUs 0,2,4,6, 1024 MiB; node 1: CPUs 1,3,5,7, 1024 MiB", "{indexes}");
    }
    assert_eq!(nodes("numa:2 core:2 pu:2(indexes=core:numa)")[1].cpus, [2, 3, 6, 7]);
    assert_eq!(nodes("pack:2 numa:2(indexes=pack) pu:1")[1].cpus, [2]);
}

fn sizes_are_decimal_or_binary_as_their_unit_says() {
    for (size, bytes) in [("7", 7), ("2kB", 2000), ("2KiB", 2048), ("3GB", 3_000_000_000), ("1tib", 1 << 40)] {
        assert_eq!(nodes(&format!("node:1(memory={size}) pu:1"))[0].memory, bytes);
    }
}

fn levels_may_repeat_and_come_in_any_order() {
    assert_eq!(size("core:2 l1:2 node:010 l3:1 package:2 die:1 package:2 l1:1 core:2 die:1 pu:1"), (40, 320));
}

fn the_largest_machines_keep_their_shape() {
    assert_eq!(size("pu:65536"), (1, 65536));
    assert_eq!(size("node:1024 core:32 pu:2"), (1024, 65536));
    assert_eq!(size(&("group:2 ".repeat(15) + &"l2:1 ".repeat(16) + "pu:2")), (1, 65536));
    let wide = nodes("package:3 node:2 core:3001 pu:2(indexes=core)");
    assert_eq!(wide[3].cpus, Vec::from_iter((9003..12004).chain(27009..30010)));
    assert_eq!(wide[3].nearest, [2, 4, 5, 0, 1]);
}

fn what_would_crash_stall_or_mislead_hwloc_is_an_error_that_names_the_cause() {
    for (description, reason) in [
        ("", "must end in pu"),
        ("[numa]", "must end in pu"),
        ("MemCa:2 pu:1", "\"MemCa:2\" is not"),
        ("pack:2 shelf:2 pu:1", "\"shelf:2\" is not"),
        ("pack:2 [core] pu:1", "\"[core]\" is not"),
        ("pack:0 pu:1", "\"pack:0\" is not"),
        ("pack:-1 pu:1", "\"pack:-1\" is not"),
        ("pack:2 [numa pu:1", "not closed"),
        ("pack:2 3 pu:1", "all levels or none"),
        ("node:2 [numa] pu:1", "either as one level or in square brackets"),
        ("node:2(colour=red) pu:1", "\"colour=red\" is not"),
        ("node:2(memory=99999999TiB) pu:1", "\"memory=99999999TiB\" is not"),
        ("node:2(indexes=core) core:2 pu:1", "\"indexes=core\" neither"),
        ("node:2 pu:2(indexes=0,1,2)", "neither lists 4 numbers"),
        ("pu:4(indexes=0*4)", "neither lists 4 numbers"),
        ("pu:4(indexes=1*0)", "neither lists 4 numbers"),
        ("pu:4(indexes=1*4294967296:1*4294967296)", "neither lists 4 numbers"),
        ("pu:6(indexes=1*2)", "neither lists 6 numbers"),
        ("pu:4(indexes=1*2:1*2)", "CPU 0 twice"),
        ("pu:2(indexes=0,4000000000)", "below 65536"),
        ("2(indexes=0,8) 2", "needs a name"),
        ("4294967296 4294967296 4294967296", "more than 65536 CPUs"),
        ("node:1025 pu:1", "more than 1024 nodes"),
        ("2 30000 1", "more than 1024 nodes"),
        ("node:2000(indexes=1*2000) pu:1", "more than 1024 nodes"),
        ("pack:1000 [numa] [numa] pu:1", "more than 1024 nodes"),
        (&"1 ".repeat(126), "more than 32 levels"),
    ] {
        let error = Topology::synthetic(description).unwrap_err();
        assert!(error.kind() == ErrorKind::Setup && error.to_string().contains(reason), "{error}");
    }
}

}

#[test]
fn hwlocs_variables_do_not_change_a_description_and_nothing_is_printed() {
    let variables = "HWLOC_SYNTHETIC=pu:1 HWLOC_THISSYSTEM=1 HWLOC_THISSYSTEM_ALLOWED_RESOURCES=1";
    let launcher = Vec::from_iter(["env"].into_iter().chain(variables.split(' ')));
    let (passed, printed) = in_child(&launcher, || {
        assert_eq!(size("numa:200 pu:3"), (200, 600));
        assert!(nodes("numa:200 pu:3").iter().all(|node| node.memory > 0));
        assert!(Topology::synthetic("shelf:2 pu:1").is_err());
    });
    assert!(passed && printed.is_empty(), "{printed}");
}
