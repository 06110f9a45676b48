//! From the JSON of an object to the facts in it. Only names and addresses come out, so no other content can leak.

mod config_maps;
mod configs;
mod events;
mod flags;
mod k3s;
mod nodes;
mod object;
mod pods;
mod pools;
mod programs;
mod stores;
mod values;

use serde_json::Value;

pub(super) use self::config_maps::NAMES as CONFIG_MAPS;
pub(super) use self::configs::read as read_config;
pub(super) use self::object::Object;
use self::object::Section::{Metadata, Spec};
pub(super) use self::pools::of_model as pool_of_model;
pub(super) use self::values::without_content;
use self::values::{FactsBuilder, Text};
use super::inventory::{Body, KindId, Record};
use super::plugins::Store;
use crate::cluster::sanitize;
use crate::cluster::store::BlockStore;
use crate::model::error::Result;

const CALICO: &[&str] = &["crd.projectcalico.org/v1", "projectcalico.org/v3"];

/// Each kind's name and possible API versions, preferred first.
const KINDS: [(KindId, &str, &[&str]); 17] = [
    (KindId::Node, "Node", &["v1"]),
    (KindId::Pod, "Pod", &["v1"]),
    (KindId::Event, "Event", &["v1", "events.k8s.io/v1"]),
    (KindId::Service, "Service", &["v1"]),
    (KindId::ConfigMap, "ConfigMap", &["v1"]),
    (KindId::ClusterCidr, "ClusterCIDR", &["networking.x-k8s.io/v1", "networking.k8s.io/v1alpha1"]),
    (
        KindId::ServiceCidr,
        "ServiceCIDR",
        &["networking.k8s.io/v1", "networking.k8s.io/v1beta1", "networking.k8s.io/v1alpha1"],
    ),
    (KindId::CiliumNode, "CiliumNode", &["cilium.io/v2"]),
    (KindId::CiliumPool, "CiliumPodIPPool", &["cilium.io/v2", "cilium.io/v2alpha1"]),
    (KindId::BlockAffinity, "BlockAffinity", CALICO),
    (KindId::IpamBlock, "IPAMBlock", CALICO),
    (KindId::CalicoPool, "IPPool", CALICO),
    (KindId::OpenShiftNetwork, "Network", &["config.openshift.io/v1"]),
    (KindId::OpenShiftOperator, "Network", &["operator.openshift.io/v1"]),
    (KindId::HostSubnet, "HostSubnet", &["network.openshift.io/v1", "v1"]),
    (KindId::ClusterNetwork, "ClusterNetwork", &["network.openshift.io/v1", "v1"]),
    (KindId::KubeOvnSubnet, "Subnet", &["kubeovn.io/v1"]),
];

/// The relevant kinds, and the block stores in them.
pub(crate) struct Reader {
    kinds: Vec<(KindId, String, Vec<String>)>,
    stores: Vec<(KindId, Store, Box<dyn BlockStore>)>,
}

impl Reader {
    /// `own` are the stores of the user's target.
    pub fn new(own: Vec<Box<dyn BlockStore>>) -> Result<Self> {
        let kinds = KINDS
            .map(|(kind_id, kind, versions)| (kind_id, kind.into(), versions.iter().map(|&it| it.into()).collect()));
        let mut reader = Self { kinds: kinds.into(), stores: Vec::new() };
        let own = own.into_iter().map(|source| (Store::Own, source));
        for (store, source) in stores::built_in()?.into_iter().chain(own) {
            let kind = source.kind();
            let kind_id = reader.id_of(&kind.api_version, &kind.kind).unwrap_or_else(|| {
                let kind_id = KindId::Own(reader.kinds.len());
                reader.kinds.push((kind_id, kind.kind.clone(), vec![kind.api_version.clone()]));
                kind_id
            });
            reader.stores.push((kind_id, store, source));
        }
        Ok(reader)
    }

    /// Each kind, with its name and API versions.
    pub(super) fn kinds(&self) -> &[(KindId, String, Vec<String>)] {
        &self.kinds
    }

    /// The kinds in which the user's target stores blocks.
    pub(super) fn own_kinds(&self) -> impl Iterator<Item = KindId> {
        self.stores.iter().filter(|it| it.1 == Store::Own).map(|it| it.0)
    }

    pub(super) fn is_own(&self, kind_id: KindId) -> bool {
        self.own_kinds().any(|it| it == kind_id)
    }

    /// Other groups have a `Node`, a `Service` or an `IPPool` too.
    pub(super) fn id_of(&self, api_version: &str, kind: &str) -> Option<KindId> {
        fn group(api_version: &str) -> &str {
            api_version.rsplit_once('/').unwrap_or_default().0
        }
        let is_served = |all: &[String]| api_version.is_empty() || all.iter().any(|it| group(it) == group(api_version));
        self.kinds
            .iter()
            .find(|(_, known, versions)| known.eq_ignore_ascii_case(kind) && is_served(versions))
            .map(|it| it.0)
    }

    pub(super) fn kind_of(&self, kind_id: KindId) -> &str {
        self.kinds.iter().find(|it| it.0 == kind_id).map_or("", |it| &it.1)
    }

    /// The object's name and facts, if it is relevant. `json` is its whole text.
    pub(super) fn read(
        &self,
        kind_id: KindId,
        object: &Object<'_>,
        json: &[u8],
    ) -> Result<Option<(Box<str>, Record)>, String> {
        let kind = || self.kind_of(kind_id);
        let is_irrelevant = match kind_id {
            KindId::ConfigMap => !CONFIG_MAPS.contains(&object.word(Metadata, "name")),
            KindId::Event => events::reason(object).is_none(),
            _ => false,
        };
        if is_irrelevant && !self.is_own(kind_id) {
            return Ok(None);
        }
        let metadata = |key| object.text(Metadata, key).map_err(|what| format!("a {}: {what}", kind()));
        let (namespace, name) = (metadata("namespace")?, metadata("name")?);
        let full_name = match (&*namespace, &*name) {
            (_, "") => return Err(format!("this {} has no `metadata.name`", kind())),
            ("", name) => name.into(),
            (namespace, name) => [namespace, "/", name].concat().into_boxed_str(),
        };
        let mut facts = FactsBuilder::default();
        let body = match object.malformed {
            Some(section) => Err(format!("in `{section}`, expected a map")),
            None => self.gather(kind_id, object, (&namespace, &name), json, &mut facts),
        };
        let facts = facts.finish(body.map_err(|what| format!("{} `{full_name}`: {what}", kind()))?);
        Ok(Some((full_name, Record { version: metadata("resourceVersion")?.parse().ok(), facts })))
    }

    fn gather(
        &self,
        kind_id: KindId,
        object: &Object<'_>,
        (namespace, name): (&str, &str),
        json: &[u8],
        facts: &mut FactsBuilder,
    ) -> Result<Body, String> {
        // These are many and large, so they are read whole only for a store of the user's.
        let is_common = matches!(kind_id, KindId::Node | KindId::Pod | KindId::Service | KindId::Event);
        let mut whole = Value::Null;
        if !is_common || self.is_own(kind_id) {
            whole = serde_json::from_slice(&sanitize::document(json)).map_err(|error| without_content(&error))?;
        }
        let mut body = Body::Nothing;
        match kind_id {
            KindId::Node => {
                let annotations = object.get(Metadata, "annotations")?;
                body = nodes::read(object, name, &annotations, facts)?;
                if whole.is_null() {
                    whole = stores::annotated_node(name, &annotations);
                }
            }
            KindId::Pod => body = pods::read(object, namespace, name, facts)?,
            KindId::Event => body = events::read(object, namespace)?,
            KindId::Service => {
                let mut texts: Vec<Text> = object.get(Spec, "clusterIPs")?;
                texts.push(object.get(Spec, "clusterIP")?);
                body = Body::ClusterIps(facts.addresses("some ClusterIPs", texts.iter().map(|it| &*it.0)).into());
            }
            KindId::ConfigMap => config_maps::read(namespace, name, &whole["data"], facts),
            KindId::ClusterCidr => pools::cluster_cidr(name, &whole, facts),
            KindId::ServiceCidr => pools::service_cidr(name, &whole["spec"], facts),
            KindId::CiliumNode => stores::cilium_node(name, &whole["spec"], facts),
            KindId::CiliumPool => pools::cilium_pool(name, &whole["spec"], facts),
            KindId::IpamBlock => stores::ipam_block(&whole["spec"], facts),
            KindId::CalicoPool => pools::calico_pool(name, &whole["spec"], facts),
            KindId::OpenShiftNetwork | KindId::OpenShiftOperator => pools::open_shift(&whole, facts),
            KindId::ClusterNetwork => pools::cluster_network(&whole, facts),
            KindId::KubeOvnSubnet => pools::kube_ovn_subnet(name, &whole, facts),
            KindId::BlockAffinity | KindId::HostSubnet | KindId::Config | KindId::Own(_) => {}
        }
        for (_, store, source) in self.stores.iter().filter(|it| it.0 == kind_id && !whole.is_null()) {
            for claim in source.claims(&whole) {
                facts.claim(*store, claim.node.as_ref().unwrap_or(&claim.owner), claim.node.is_some(), &claim.cidr);
            }
        }
        Ok(body)
    }
}
