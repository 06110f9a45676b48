//! From the JSON of an object to the facts in it. Only names and addresses come out, so no other content can leak.

mod config_maps;
mod core;
mod flags;
mod pools;
mod programs;
mod stores;
mod values;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

pub(super) use self::config_maps::NAMES as CONFIG_MAPS;
pub(super) use self::pools::of_model as pool_of_model;
use self::values::{FactsBuilder, Text, part};
pub(super) use self::values::{without_content, word};
use super::inventory::{Body, KindId, Record, Store};
use crate::cluster::sanitize;
use crate::cluster::store::BlockStore;
use crate::model::error::Result;

/// Each kind's name and possible API versions, preferred first.
const KINDS: [(KindId, &str, &[&str]); 11] = [
    (KindId::Node, "Node", &["v1"]),
    (KindId::Pod, "Pod", &["v1"]),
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
    (KindId::BlockAffinity, "BlockAffinity", &["crd.projectcalico.org/v1", "projectcalico.org/v3"]),
    (KindId::CalicoPool, "IPPool", &["crd.projectcalico.org/v1", "projectcalico.org/v3"]),
    (KindId::OpenShiftNetwork, "Network", &["config.openshift.io/v1"]),
];

/// An object, list or watch event. Its parts are parsed lazily, and only for relevant kinds.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Object<'a> {
    pub api_version: Option<&'a RawValue>,
    pub kind: Option<&'a RawValue>,
    pub items: Option<&'a RawValue>,
    metadata: Option<&'a RawValue>,
    spec: Option<&'a RawValue>,
    status: Option<&'a RawValue>,
    data: Option<&'a RawValue>,
    r#type: Option<&'a RawValue>,
    object: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Metadata<'a> {
    name: Text,
    namespace: Text,
    uid: Option<&'a RawValue>,
    resource_version: Text,
    deletion_timestamp: Option<&'a RawValue>,
    labels: Option<&'a RawValue>,
    annotations: Option<&'a RawValue>,
    r#continue: Text,
}

impl<'a> Object<'a> {
    /// The type and the object, if this is a watch event.
    pub fn event(&self) -> Option<(&'a str, &'a RawValue)> {
        let object = self.object.filter(|object| self.metadata.is_none() && object.get().starts_with('{'))?;
        Some((word(self.r#type), object))
    }

    pub fn version(&self) -> String {
        part::<Metadata<'_>>(self.metadata, "metadata").unwrap_or_default().resource_version.0
    }

    pub fn next_page(&self) -> Option<String> {
        Some(part::<Metadata<'_>>(self.metadata, "metadata").ok()?.r#continue.0).filter(|token| !token.is_empty())
    }

    /// Guesses the kind of an object without `kind`, as in dumps and bundles. Among mixed objects, a name alone does
    /// not make a Node.
    pub fn guess_kind(&self, is_among_others: bool) -> Option<KindId> {
        type Keys<'a> = BTreeMap<&'a str, IgnoredAny>;
        const NODE_SPEC: [&str; 6] = ["podCIDR", "podCIDRs", "providerID", "taints", "unschedulable", "externalID"];
        let [spec, status] = [self.spec, self.status].map(|raw| part::<Keys<'a>>(raw, "").unwrap_or_default());
        let has = |fields: &Keys<'_>, names: &[&str]| names.iter().any(|&name| fields.contains_key(name));
        let is_global = part::<Metadata<'_>>(self.metadata, "").is_ok_and(|it| it.namespace.0.is_empty());
        let is_bare = self.metadata.is_some() && spec.is_empty() && status.is_empty() && !is_among_others;
        [
            (KindId::Pod, has(&spec, &["containers"]) || has(&status, &["podIP", "podIPs"])),
            (KindId::Service, has(&spec, &["clusterIP", "clusterIPs"])),
            (KindId::ConfigMap, self.data.is_some() && self.r#type.is_none()),
            (KindId::ClusterCidr, has(&spec, &["perNodeHostBits"])),
            (KindId::ServiceCidr, is_global && has(&spec, &["cidrs"])),
            (KindId::CiliumNode, is_global && has(&spec, &["ipam"])),
            (
                KindId::Node,
                is_global && (has(&spec, &NODE_SPEC) || has(&status, &["nodeInfo", "addresses"]) || is_bare),
            ),
        ]
        .into_iter()
        .find_map(|(kind_id, fits)| fits.then_some(kind_id))
    }
}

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
    ) -> Result<Option<(String, Record)>, String> {
        let kind = self.kind_of(kind_id);
        let metadata: Metadata<'_> = part(object.metadata, "metadata").map_err(|what| format!("a {kind}: {what}"))?;
        let name = match (metadata.namespace.0.as_str(), metadata.name.0.as_str()) {
            (_, "") => return Err(format!("this {kind} has no `metadata.name`")),
            (_, name) if kind_id == KindId::ConfigMap && !CONFIG_MAPS.contains(&name) && !self.is_own(kind_id) => {
                return Ok(None);
            }
            ("", name) => name.to_owned(),
            (namespace, name) => [namespace, "/", name].concat(),
        };
        let mut facts = FactsBuilder::default();
        let body = self.gather(kind_id, object, &metadata, json, &mut facts);
        let facts = facts.finish(body.map_err(|what| format!("{kind} `{name}`: {what}"))?);
        Ok(Some((name, Record { version: metadata.resource_version.0.parse().ok(), facts })))
    }

    fn gather(
        &self,
        kind_id: KindId,
        object: &Object<'_>,
        metadata: &Metadata<'_>,
        json: &[u8],
        facts: &mut FactsBuilder,
    ) -> Result<Body, String> {
        // Nodes, pods and Services are many and large, so they are read whole only for a store of the user's.
        let is_common = matches!(kind_id, KindId::Node | KindId::Pod | KindId::Service);
        let mut whole = Value::Null;
        if !is_common || self.is_own(kind_id) {
            whole = serde_json::from_slice(&sanitize::document(json)).map_err(|error| without_content(&error))?;
        }
        let (name, mut body) = (metadata.name.0.as_str(), Body::Nothing);
        match kind_id {
            KindId::Node => {
                let annotations = part(metadata.annotations, "metadata.annotations")?;
                body = core::node(object, metadata, &annotations, facts)?;
                if whole.is_null() {
                    whole = stores::annotated_node(name, &annotations);
                }
            }
            KindId::Pod => body = core::pod(object, metadata, facts)?,
            KindId::Service => body = core::service(object, facts)?,
            KindId::ConfigMap => config_maps::read(&metadata.namespace.0, name, &whole["data"], facts),
            KindId::ClusterCidr => pools::cluster_cidr(name, &whole, facts),
            KindId::ServiceCidr => pools::service_cidr(name, &whole["spec"], facts),
            KindId::CiliumNode => pools::cilium_node(&whole["spec"], facts),
            KindId::CiliumPool => pools::cilium_pool(name, &whole["spec"], facts),
            KindId::CalicoPool => pools::calico_pool(name, &whole["spec"], facts),
            KindId::OpenShiftNetwork => pools::open_shift(&whole["spec"], facts),
            KindId::BlockAffinity | KindId::Own(_) => {}
        }
        for (_, store, source) in self.stores.iter().filter(|it| it.0 == kind_id && !whole.is_null()) {
            for claim in source.claims(&whole) {
                facts.claim(*store, claim.node.as_ref().unwrap_or(&claim.owner), claim.node.is_some(), &claim.cidr);
            }
        }
        Ok(body)
    }
}
