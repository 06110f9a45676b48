//! The arguments of k3s and RKE2, read as they do.

use serde_json::Value;

use super::flags::Flags;
use super::values::{FactsBuilder, Texts, text};
use crate::audit::inventory::Node;
use crate::audit::plugins::{Evidence, FLANNEL};
use crate::audit::statement::{Authority, Trait};
use crate::model::cidr::{Cidr, Family};

/// Each with how its pod range is set.
const DISTRIBUTIONS: [(&str, &str); 2] = [
    ("k3s", "cluster-cidr in the config of every k3s server, and restart k3s on every node"),
    ("rke2", "cluster-cidr in the config of every RKE2 server, and restart RKE2 on every node"),
];

/// A server's annotation has its flags and config file settings, but not its defaults.
pub(super) fn read_node_args(node: &Node, annotations: &Texts, facts: &mut FactsBuilder) {
    for (distribution, setting) in DISTRIBUTIONS {
        let words = annotations.get(&format!("{distribution}.io/node-args"));
        let words: Vec<String> = words.and_then(|it| serde_json::from_str(&it.0).ok()).unwrap_or_default();
        let Some(start) = words.iter().position(|word| !word.starts_with('-')).filter(|&at| words[at] == "server")
        else {
            continue;
        };
        let flags = of_arguments(&words[start + 1..]);
        facts.has(Trait::RangeSetting(setting));
        if distribution == "k3s" && flags.get("flannel-backend") != "none" {
            facts.sign(FLANNEL, Evidence::Running, "");
        }
        record_server(distribution, node.internal.first().copied(), &flags, facts);
    }
}

/// The annotation cuts each word that starts with `--` at its first `=`, even one that is another flag's value.
fn of_arguments(words: &[String]) -> Flags {
    let (mut words, mut flags) = (words.iter().peekable(), Vec::new());
    let is_value = |word: &&String| !word.starts_with('-');
    while let Some(word) = words.next() {
        let (name, mut value) = Flags::split(word);
        let is_open = |word: &str| word.starts_with('-') && !word.contains('=');
        if is_open(word)
            && let Some(next) = words.next_if(|next| name.ends_with("-arg") || is_value(next))
        {
            value = match words.next_if(|rest| is_open(next) && is_value(rest)) {
                Some(rest) => format!("{next}={rest}"),
                None => next.clone(),
            };
        }
        flags.push((name, value));
    }
    Flags(flags)
}

/// A config file has a flag's name for each key. A `+` after it appends to an earlier file's list.
pub(super) fn of_config(config: &Value) -> Flags {
    let settings = config.as_object().into_iter().flatten().flat_map(|(key, value)| {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        values.iter().map(|value| (key.trim_end_matches('+').to_owned(), text(value)))
    });
    Flags(settings.collect())
}

/// The defaults follow the family of the node's first address.
pub(super) fn record_server(distribution: &str, address: Option<Cidr>, flags: &Flags, facts: &mut FactsBuilder) {
    let is_ipv6 = address.is_some_and(|address| address.family() == Family::Ipv6);
    let setting = |flag: &str, ipv4: &str, ipv6: &str| match flags.all(flag).collect::<Vec<_>>().join(",") {
        given if !given.is_empty() => (Authority::Running, format!("{distribution}'s --{flag}"), given),
        _ => (
            Authority::Default,
            format!("{distribution}'s default --{flag}"),
            (if is_ipv6 { ipv6 } else { ipv4 }).into(),
        ),
    };
    let (authority, source, services) = setting("service-cidr", "10.43.0.0/16", "fd00:43::/112");
    let mut server = Flags::default();
    pass_on(flags.all("kube-apiserver-arg"), &mut server);
    match server.get("service-cluster-ip-range") {
        "" => facts.service_ranges(authority, &source, &services),
        given => facts.service_ranges(Authority::Running, &format!("{distribution}'s --kube-apiserver-arg"), given),
    }

    let (authority, source, list) = setting("cluster-cidr", "10.42.0.0/16", "fd00:42::/56");
    let mut manager = Flags::of_installer(list.clone(), services);
    let is_for_manager =
        |name: &str| name == "kube-controller-manager-arg" || (name == "kube-controller-arg" && distribution == "k3s");
    pass_on(flags.0.iter().filter(|it| is_for_manager(&it.0)).map(|it| it.1.as_str()), &mut manager);
    let (authority, source) = match manager.get("cluster-cidr") == list {
        true => (authority, source),
        false => (Authority::Running, format!("{distribution}'s --kube-controller-manager-arg")),
    };
    // RKE2 runs the program in a pod, which says more.
    let authority = if distribution == "rke2" { authority.max(Authority::Secondhand) } else { authority };
    manager.record_manager(&source, authority, facts);
}

/// `name=value` replaces a built-in value, `name+=value` follows it and `name-=value` comes before it.
fn pass_on<'a>(arguments: impl Iterator<Item = &'a str>, program: &mut Flags) {
    let mut built_in: Vec<_> = program.0.iter().map(|it| it.0.clone()).collect();
    for (key, value) in arguments.map(Flags::split) {
        let name = key.trim_end_matches(['+', '-']).to_owned();
        if name == key && built_in.contains(&name) {
            program.0.retain(|it| it.0 != name);
        }
        built_in.retain(|it| *it != name);
        program.0.insert(if key.ends_with('-') { 0 } else { program.0.len() }, (name, value));
    }
}
