//! The pods that a target's workloads ask for, and the real node that each gets.

use serde_json::{Value, json};

use crate::cluster::api::{name_of, overlay};
use crate::model::selector::{Labels, Term};

pub(super) const WORKLOAD_KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

/// One replica's place.
#[derive(Clone)]
pub(super) struct Slot {
    pub workload: Value,
    /// Its number among the workload's pods.
    pub ordinal: usize,
    pub node: String,
    /// Whether it may be something other than the allocator, such as a webhook.
    pub may_be_helper: bool,
}

/// The names and images of a pod's containers. A chart may have a workload for each replica of one program.
pub(super) type Program = Vec<[Value; 2]>;

pub(super) fn program_of(workload: &Value) -> Program {
    items(&spec_of(workload)["containers"]).map(|it| [it["name"].clone(), it["image"].clone()]).collect()
}

/// The allocator is what a chart has more of, when it is told of two replicas.
pub(super) fn allocator(for_one: &[Value], for_two: &[Value]) -> Option<Program> {
    let count = |objects: &[Value], program: &Program| -> usize {
        workloads(objects).filter(|it| program_of(it) == *program).filter_map(wanted).sum()
    };
    workloads(for_two).map(program_of).find(|program| count(for_two, program) > count(for_one, program))
}

/// The allocator's pods come first, if it is known. Spare pods, for which there is no node, are left out.
pub(super) fn place(objects: &[Value], allocator: Option<&Program>, nodes: &[(String, Labels)]) -> Vec<Slot> {
    let may_be_helper = |workload: &Value| {
        let program = program_of(workload);
        allocator != Some(&program) && workloads(objects).any(|other| program_of(other) != program)
    };
    let (mut slots, mut ordered) = (Vec::<Slot>::new(), Vec::from_iter(workloads(objects)));
    ordered.sort_by_key(|it| may_be_helper(it));
    for workload in ordered {
        for ordinal in 0..wanted(workload).unwrap_or(nodes.len()) {
            let on = |node: &str| Vec::from_iter(slots.iter().filter(|it| it.node == node).map(|it| &it.workload));
            let fits = |(name, labels): &&(String, Labels)| {
                admits(spec_of(workload), name, labels) && on(name).iter().all(|other| can_share(workload, other))
            };
            let Some((node, _)) = nodes.iter().filter(fits).min_by_key(|(name, _)| on(name).len()) else { break };
            slots.push(Slot {
                workload: workload.clone(),
                ordinal,
                node: node.clone(),
                may_be_helper: may_be_helper(workload),
            });
        }
    }
    slots
}

/// Whether a lone control plane runs every pod, and at least this many.
pub(super) fn fit_on_one_node(objects: &[Value], replicas: usize) -> bool {
    let labels = [("kubernetes.io/os", "linux"), ("node-role.kubernetes.io/control-plane", "")];
    let node = (String::new(), labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect());
    let count = place(objects, None, &[node]).len();
    count >= replicas && count == workloads(objects).map(|it| wanted(it).unwrap_or(1)).sum::<usize>()
}

fn workloads(objects: &[Value]) -> impl Iterator<Item = &Value> {
    WORKLOAD_KINDS.into_iter().flat_map(|kind| objects.iter().filter(move |it| it["kind"] == kind))
}

/// A DaemonSet has no number.
fn wanted(workload: &Value) -> Option<usize> {
    (workload["kind"] != "DaemonSet").then(|| workload["spec"]["replicas"].as_u64().map_or(1, |it| it as usize))
}

fn spec_of(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]
}

fn admits(spec: &Value, node: &str, labels: &Labels) -> bool {
    let required = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let terms = serde_json::from_value::<Vec<Term>>(required["nodeSelectorTerms"].clone());
    let selector = serde_json::from_value(spec["nodeSelector"].clone()).unwrap_or_default();
    Term::requiring(&selector).matches(node, labels)
        && terms.ok().is_none_or(|terms| terms.iter().any(|term| term.matches(node, labels)))
}

/// Copies on the host's network would listen on the same ports, whether or not they declare them.
fn can_share(one: &Value, other: &Value) -> bool {
    let (spec, ports) = (spec_of(one), host_ports(spec_of(other)));
    let repels = spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0].is_object();
    let is_one_a_node = repels || spec["hostNetwork"] == true || wanted(one).is_none();
    (!is_one_a_node || one != other) && host_ports(spec).iter().all(|port| !ports.contains(port))
}

fn host_ports(spec: &Value) -> Vec<u64> {
    let field = if spec["hostNetwork"] == true { "containerPort" } else { "hostPort" };
    let ports = items(&spec["containers"]).flat_map(|container| items(&container["ports"]));
    ports.filter_map(|port| port[field].as_u64()).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Slot {
    pub fn namespace(&self) -> &str {
        self.workload["metadata"]["namespace"].as_str().unwrap_or("default")
    }

    /// The pod that its workload's controller would make, marked with a group. It has no probe that would kill it, as the
    /// scenario decides how long a replica is paused or cut off.
    pub fn pod(&self, group: u32) -> Value {
        let (template, name) = (&self.workload["spec"]["template"], name_of(&self.workload));
        let metadata =
            json!({"labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"]});
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]});
        if self.workload["kind"] == "StatefulSet" {
            let name = format!("{name}-{}", self.ordinal);
            let labels = json!({"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": self.ordinal.to_string()});
            let spec = json!({"hostname": name, "subdomain": self.workload["spec"]["serviceName"]});
            overlay(&mut pod, json!({"metadata": {"name": name, "labels": labels}, "spec": spec}));
        } else {
            pod["metadata"]["generateName"] = format!("{name}-").into();
        }
        let ours = json!({"nodeName": self.node, "securityContext": {"supplementalGroups": [group]}});
        overlay(&mut pod["spec"], ours);
        for container in pod["spec"]["containers"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut)
        {
            container.retain(|field, _| field != "livenessProbe" && field != "startupProbe");
        }
        pod
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn workload(kind: &str, name: &str, replicas: usize, spec: &Value) -> Value {
        json!({"kind": kind, "metadata": {"name": name}, "spec": {"replicas": replicas, "template": {"spec": spec}}})
    }

    fn nodes_of(objects: &[Value]) -> String {
        let nodes = ["a", "b"].map(|name| (name.to_owned(), Labels::from([("name".into(), name.into())])));
        place(objects, None, &nodes).iter().map(|slot| &*slot.node).collect()
    }

    #[rstest]
    #[case::spread("Deployment", json!({}), "aba", true)]
    #[case::host_network("StatefulSet", json!({"hostNetwork": true}), "ab", false)]
    #[case::host_port("Deployment", json!({"containers": [{"ports": [{"hostPort": 1}]}]}), "ab", false)]
    #[case::selected("Deployment", json!({"nodeSelector": {"name": "b"}}), "bbb", false)]
    #[case::daemon_set("DaemonSet", json!({}), "ab", false)]
    #[case::affinity("DaemonSet", json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": "name", "operator": "NotIn", "values": ["a"]}]}]}}}}), "b", false)]
    fn three_pods(#[case] kind: &str, #[case] spec: Value, #[case] nodes: &str, #[case] fit_on_one: bool) {
        let objects = [workload(kind, "it", 3, &spec)];
        assert_eq!((nodes_of(&objects), fit_on_one_node(&objects, 2)), (nodes.into(), fit_on_one));
    }

    #[rstest]
    fn workloads_share_a_node_unless_they_share_a_port(#[values(1, 2)] port: u16) {
        let at = |port: u16| json!({"hostNetwork": true, "containers": [{"ports": [{"containerPort": port}]}]});
        let objects = [workload("Deployment", "x", 1, &at(1)), workload("Deployment", "y", 1, &at(port))];
        assert_eq!(fit_on_one_node(&objects, 2), port == 2);
    }

    #[test]
    fn a_pod_keeps_its_own_groups() {
        let spec = json!({"securityContext": {"supplementalGroups": [7]}, "containers": [{"livenessProbe": {}}]});
        let pod = Slot {
            workload: workload("StatefulSet", "it", 2, &spec),
            ordinal: 1,
            node: "a".into(),
            may_be_helper: false,
        }
        .pod(9);
        assert_eq!(pod["metadata"]["name"], "it-1");
        assert_eq!(pod["metadata"]["labels"]["apps.kubernetes.io/pod-index"], "1");
        assert_eq!(pod["spec"]["securityContext"]["supplementalGroups"], json!([7, 9]));
        assert_eq!((&pod["spec"]["containers"], &pod["spec"]["nodeName"]), (&json!([{}]), &json!("a")));
    }

    #[test]
    fn what_grows_with_the_replicas_comes_first_and_is_no_helper() {
        let of =
            |name: &str, replicas| workload("Deployment", name, replicas, &json!({"containers": [{"name": name}]}));
        let [for_one, for_two] = [1, 2].map(|replicas| [of("webhook", 1), of("ipam", replicas)]);
        let slots = place(&for_two, allocator(&for_one, &for_two).as_ref(), &[("a".into(), Labels::new())]);
        let found = Vec::from_iter(slots.iter().map(|it| (name_of(&it.workload), it.may_be_helper)));
        assert_eq!(found, [("ipam", false), ("ipam", false), ("webhook", true)]);
    }
}
