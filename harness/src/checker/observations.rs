//! Expectations of what the runner has read: objects, logs, endpoints, Services and pods.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::IpAddr;

use super::expectations::Shortfall::{self, Mistake, Pending, Unproven, Wrong};
use super::expectations::unless;
use crate::model::cidr::Cidr;
use crate::model::history::{EndpointAnswer, FoundObject, ObjectCounts, Observation};
use crate::model::world::{World, cidrs};

const MOST_QUOTED: usize = 200;
/// In bytes a second, which is about a gigabyte a day.
const LOG_FLOOD: u64 = 10_000;

pub(super) fn assess(seen: &Observation, world: &World, counted: &[String]) -> Result<(), Shortfall> {
    let pending = |complaint: Option<String>| complaint.map_or(Ok(()), |it| Err(Pending(it)));
    match seen {
        Observation::Objects { kind, wanted, found } => {
            pending(miscount(kind, wanted, found))?;
            unless(!wanted.unchanged || fitting_uids(found) == counted, || {
                Wrong(format!("the {kind} objects are not the ones that were there before"))
            })
        }
        Observation::Admission { what, must_refuse, refusal, is_up_to_target, .. } => {
            let blame = if *is_up_to_target { Wrong } else { Mistake };
            unless(refusal.is_some() == *must_refuse, || match refusal {
                Some(why) => blame(format!("{what} was refused: {why}")),
                None => blame(format!("{what} was accepted, but should have been refused")),
            })
        }
        Observation::NodeEvents { node, count } => {
            pending((*count == 0).then(|| format!("there is no Event about node {node}")))
        }
        Observation::LogLines { mentions, count } => {
            pending((*count == 0).then(|| format!("no line of the log mentions {mentions:?}")))
        }
        Observation::Effort { span, working, logged_bytes } => {
            let rate = logged_bytes.saturating_mul(1_000_000) / span.max(&1);
            pending(
                (rate > LOG_FLOOD)
                    .then(|| format!("the target has nothing to do, but logs {} kB a second", rate / 1000)),
            )?;
            pending((*working > span / 2).then(|| "the target has nothing to do, but keeps a core busy".into()))
        }
        Observation::Endpoint { path, wanted, answer } => pending(match answer {
            Ok((status, body)) => wrong_answer(wanted, *status, body).map(|what| format!("{path} {what}")),
            Err(why) => Some(format!("{path} gives no answer at the target's `port`: {why}")),
        }),
        Observation::Service { name, must_refuse, answer } => unless(answer.is_err() == *must_refuse, || {
            Pending(match answer {
                Ok(addresses) => format!("Service {name} was still given {addresses:?}, but should have been refused"),
                Err(why) => format!("Service {name} was still refused: {why}"),
            })
        }),
        Observation::ServiceSource { name, addresses, from, ranges } => addresses.iter().try_for_each(|&address| {
            unless(ranges.iter().any(|range| range.contains(address.into())), || {
                Wrong(format!("Service {name} got {address}, which is not in ServiceCIDR {}", from.join(" or ")))
            })
        }),
        Observation::IpAddresses { of_services, of_records } => pending(unpaired(of_services, of_records)),
        Observation::DefaultServiceCidr { ranges, flag } => pending(
            (ranges != flag).then(|| format!("the default ServiceCIDR has {ranges:?}, and the flag has {flag:?}")),
        ),
        Observation::TolerantPods { count } => unless(*count > 0, || {
            Wrong("none of the target's pods tolerates node.kubernetes.io/not-ready:NoSchedule".into())
        }),
        Observation::LeaderPods { count } => {
            pending((*count == 0).then(|| "none of the target's pods holds a Lease under its host name".into()))
        }
        // Only a node that lacks its pod network counts against the target.
        Observation::Kubelets { not_ready } => not_ready.first().map_or(Ok(()), |(node, reason)| {
            let complaint = format!("node {node} is not Ready: {reason}");
            Err(if reason.contains("NetworkReady=false") { Pending(complaint) } else { slow_kubelet(complaint) })
        }),
        Observation::PodAddresses { node, addresses } => {
            let texts = world.nodes.blocks(node);
            let is_used = |block: Cidr| addresses.iter().any(|&address: &IpAddr| block.contains(address.into()));
            unless(addresses.len() == texts.len() && cidrs(texts).all(is_used), || {
                Wrong(format!("a pod on node {node} got {addresses:?}, but the node has {}", texts.join(" and ")))
            })
        }
        Observation::AddressHolders { pods } => sole_holders("pods", pods).map(drop).map_err(Wrong),
        Observation::PodConnections { node, urls, exit_code } => unless(*exit_code == Some(0), || {
            let complaint = format!("a pod on node {node} has not reached all of {}", urls.join(", "));
            if exit_code.is_some() {
                Pending(complaint)
            } else {
                slow_kubelet(format!("{complaint}, but is still trying"))
            }
        }),
    }
}

fn slow_kubelet(complaint: String) -> Shortfall {
    Unproven(format!("{complaint}; look at the kubelet's log"))
}

pub(super) fn fitting_uids(found: &[FoundObject]) -> Vec<String> {
    let mut uids = Vec::from_iter(found.iter().filter(|it| it.differences.is_empty()).map(|it| it.uid.clone()));
    uids.sort();
    uids
}

fn miscount(kind: &str, wanted: &ObjectCounts, all: &[FoundObject]) -> Option<String> {
    let (fitting, others): (Vec<_>, Vec<_>) = all.iter().partition(|it| it.differences.is_empty());
    let named =
        |terminating| Vec::from_iter(fitting.iter().filter(|it| it.terminating == terminating).map(|it| &*it.name));
    let wanted_live = wanted.live.or(wanted.at_least.map(|least| least.max(named(false).len())));
    let counts = [("live", wanted_live, named(false)), ("terminating", wanted.terminating, named(true))];
    let (state, wanted, names) = counts
        .into_iter()
        .find_map(|(state, wanted, names)| Some((state, wanted.filter(|&it| it != names.len())?, names)))?;
    let nearest = others.iter().min_by_key(|it| it.differences.len()).filter(|_| names.len() < wanted);
    let nearest = nearest.map(|it| format!("; the nearest is {}: {}", it.name, it.differences.join("; ")));
    let (names, nearest) = (names.join(", "), nearest.unwrap_or_default());
    Some(format!("the {state} {kind} objects that fit are [{names}], where {wanted} should be{nearest}"))
}

fn wrong_answer(wanted: &EndpointAnswer, status: u16, body: &[String]) -> Option<String> {
    let quote = |text: &str| format!("{:?}", String::from_iter(text.trim().chars().take(MOST_QUOTED)));
    let whole = body.join("\n");
    if status != wanted.status {
        return Some(format!("answers {status} and not {}: {}", wanted.status, quote(&whole)));
    }
    if let Some(text) = wanted.mentions.iter().find(|text| !whole.contains(*text)) {
        return Some(format!("does not mention {text:?}: {}", quote(&whole)));
    }
    let missing = wanted.lines.iter().find(|line| !body.contains(line))?;
    let nearest = body.iter().find(|line| line.split_whitespace().next() == missing.split_whitespace().next());
    Some(format!("has no line {missing:?}{}", nearest.map(|line| format!(", but {}", quote(line))).unwrap_or_default()))
}

/// Who has each address, or else which two share one.
fn sole_holders<'a, A: Ord + Display>(
    kind: &str,
    held: &'a [(A, String)],
) -> Result<BTreeMap<&'a A, &'a String>, String> {
    let mut holders = BTreeMap::new();
    for (address, holder) in held {
        if let Some(other) = holders.insert(address, holder) {
            return Err(format!("{kind} {other} and {holder} both have {address}"));
        }
    }
    Ok(holders)
}

/// A way in which Services and IPAddresses do not pair up, if there is one.
fn unpaired(of_services: &[(String, String)], of_records: &[(String, String)]) -> Option<String> {
    let mut holders = match sole_holders("Services", of_services) {
        Ok(holders) => holders,
        Err(clash) => return Some(clash),
    };
    if let Some((address, service)) =
        of_records.iter().find(|(address, service)| holders.remove(address) != Some(service))
    {
        return Some(format!("IPAddress {address} names Service {service}, which does not have that address"));
    }
    holders.pop_first().map(|(address, service)| format!("there is no IPAddress for {address} of Service {service}"))
}
