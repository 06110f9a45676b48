//! What `--propose-range` says of kube-controller-manager's start, against the program itself.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rstest::rstest;
use serde_json::{Value, json};

use super::cluster::{Cluster, fetch};
use crate::common::workplace::{Workplace, place};

/// Each range with the masks to try, of which some lie on either side of a limit.
const IPV4: [(&str, &[u8]); 5] = [
    ("10.60.0.0/16", &[24, 24, 16, 15, 32]),
    ("10.0.0.0/8", &[24, 25, 28]),
    ("10.60.0.0/23", &[24, 26]),
    ("10.60.0.0/26", &[24, 26, 28]),
    ("10.70.0.0/16", &[24]),
];
const IPV6: [(&str, &[u8]); 4] = [
    ("fd00:60::/56", &[64, 72, 73, 55]),
    ("fd00:60::/48", &[64, 65]),
    ("fd00:60::/108", &[64, 120]),
    ("fd00:70::/56", &[64]),
];
/// The blocks of a cluster's nodes.
const CLUSTERS: [&[&str]; 6] = [
    &["10.60.0.0/24"],
    &["10.60.0.0/24", "10.60.2.0/24"],
    &["10.60.0.0/24,fd00:60::/64", "10.60.1.0/24"],
    &["fd00:60::/64,10.60.0.0/24"],
    &["fd00:60::/64"],
    &["10.60.0.0/24,fd00:60::/64", "fd00:60:0:1::/64,10.60.1.0/24"],
];

#[rstest]
fn proposals_agree_with_the_real_program(place: Workplace) {
    compare(&place, 1, 8);
}

#[rstest]
#[ignore = "it starts kube-controller-manager 300 times"]
fn many_proposals_agree_with_the_real_program(place: Workplace) {
    compare(&place, 2, 50);
}

fn compare(place: &Workplace, seed: u64, plans_for_each: usize) {
    let (cluster, program) = (Cluster::start(place), fetch(place, "kube-controller-manager"));
    let (mut random, mut counts) = (ChaCha8Rng::seed_from_u64(seed), [0, 0]);
    for nodes in CLUSTERS {
        cluster.send("DELETE", "/api/v1/nodes", json!({}));
        for (at, blocks) in nodes.iter().enumerate() {
            cluster.add_node(&format!("n{at}"), &blocks.split(',').map(String::from).collect::<Vec<_>>());
        }
        place.write("nodes", &cluster.send("GET", "/api/v1/nodes", json!({})).to_string());
        for _ in 0..plans_for_each {
            let plan = random_plan(&mut random, nodes[0]);
            let starts = really_starts(place, &program, &plan);
            assert_eq!(is_said_to_start(place, &plan), starts, "{plan:?} among {nodes:?}");
            counts[usize::from(starts)] += 1;
        }
    }
    println!("{} plans were refused and {} started", counts[0], counts[1]);
    assert!(counts.iter().all(|&count| count >= plans_for_each), "too few of one outcome: {counts:?}");
}

/// Ranges with their masks. Most plans have the families of the node `like`, as only those can start.
fn random_plan(random: &mut ChaCha8Rng, like: &str) -> Vec<(&'static str, u8)> {
    let mut families: Vec<bool> = like.split(',').map(|block| block.contains(':')).collect();
    match random.random_range(0..8) {
        0 => families.reverse(),
        1 => families.truncate(1),
        2 | 3 => families.push(random.random()),
        _ => {}
    }
    let range = |is_ipv6: bool| {
        let choices = if is_ipv6 { &IPV6[..] } else { &IPV4 };
        // The later ranges fit fewer nodes.
        let (range, masks) = choices[random.random_range(0..choices.len()).min(random.random_range(0..=choices.len()))];
        (range, *masks.choose(random).unwrap())
    };
    families.into_iter().map(range).collect()
}

fn ranges(plan: &[(&str, u8)]) -> String {
    plan.iter().map(|it| it.0).collect::<Vec<_>>().join(",")
}

/// The flag for the mask of each family that the plan has.
fn masks(plan: &[(&str, u8)], ipv4: &str, ipv6: &str) -> Vec<String> {
    let of = |is_ipv6| plan.iter().find(|it| it.0.contains(':') == is_ipv6).map(|it| it.1);
    [(ipv4, of(false)), (ipv6, of(true))]
        .iter()
        .filter_map(|(flag, mask)| Some(format!("--{flag}={}", (*mask)?)))
        .collect()
}

fn is_said_to_start(place: &Workplace, plan: &[(&str, u8)]) -> bool {
    let mut command = place.command(&format!("audit nodes -o json --propose-range {}", ranges(plan)));
    let output = command.args(masks(plan, "propose-mask", "propose-mask-ipv6")).output().unwrap();
    if String::from_utf8_lossy(&output.stderr).contains("no allocator would start") {
        return false;
    }
    let proposal = serde_json::from_slice::<Value>(&output.stdout).unwrap()["proposal"].take();
    let starts = proposal["controllerManagerStarts"].as_bool().unwrap();
    assert!(starts || (output.status.code() == Some(1) && proposal["nodesAtRisk"] != json!([])), "{proposal}");
    starts
}

fn really_starts(place: &Workplace, program: &Path, plan: &[(&str, u8)]) -> bool {
    let mut child = Command::new(program)
        .args(["--controllers=nodeipam", "--allocate-node-cidrs", "--secure-port=0", "--leader-elect=false"])
        .args([
            format!("--kubeconfig={}", place.path("kubeconfig").display()),
            format!("--cluster-cidr={}", ranges(plan)),
        ])
        .args(masks(plan, "node-cidr-mask-size-ipv4", "node-cidr-mask-size-ipv6"))
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
    let starts = log.any(|line| line.contains("Starting range CIDR allocator"));
    child.kill().and_then(|()| child.wait()).unwrap();
    starts
}
