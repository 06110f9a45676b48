//! The nodes that runs make in an existing cluster: how they are marked, remembered and removed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams, Preconditions};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Existing;
use crate::cluster::api::{ApiContext, Discovery, Objects, overlay, unless_gone};
use crate::host::files::write_atomically;
use crate::model::error::{Context, Error, Result};
use crate::spec::yaml::API_VERSION;

/// The key of the label and taint of a test node (a guest). The label's value tells runs apart.
pub(crate) const TEST_NODE: &str = "ipamcheck/guest";
/// Lists the finalizers that the scenario put on a test node. Others are left to their owners.
const OUR_FINALIZERS: &str = "ipamcheck/finalizers";
pub(in crate::cluster) const RECORD_PREFIX: &str = "test_nodes-";

/// Keeps pods and load balancers away from a node, and lets it be found again.
pub(crate) fn mark_as_test_node(node: &mut Value, run: &str) {
    let finalizers = node["metadata"]["finalizers"].to_string();
    let labels = json!({TEST_NODE: run, "node.kubernetes.io/exclude-from-external-load-balancers": ""});
    let taints = ["NoSchedule", "NoExecute"].map(|effect| json!({"key": TEST_NODE, "effect": effect}));
    overlay(node, json!({"metadata": {"labels": labels, "annotations": {OUR_FINALIZERS: finalizers}}}));
    overlay(node, json!({"spec": {"unschedulable": true, "taints": taints}}));
}

/// The test nodes of one run, or of all.
pub(crate) struct TestNodes {
    nodes: Objects,
    selector: String,
}

impl TestNodes {
    pub fn of(existing: &Existing, run: Option<&str>) -> Result<Self> {
        let selector = run.map_or(TEST_NODE.into(), |run| format!("{TEST_NODE}={run}"));
        Ok(Self { nodes: Discovery::new(existing.access()?.client).nodes(), selector })
    }

    /// Fails unless the account could also remove the nodes that it makes.
    pub async fn check_rights(&self) -> Result<()> {
        let reviews = Api::<SelfSubjectAccessReview>::all(self.nodes.clone().into_client());
        for verb in ["watch", "create", "patch", "delete"] {
            let question = json!({"spec": {"resourceAttributes": {"verb": verb, "resource": "nodes"}}});
            let doing = "ask what the account may do";
            let answer = reviews.create(&PostParams::default(), &serde_json::from_value(question).cannot(doing)?).await;
            if !answer.api(doing)?.status.is_some_and(|status| status.allowed) {
                return Err(Error::usage(format!("the kubeconfig's account may not {verb} nodes"))
                    .help("use one that may get, list, watch, create, patch and delete them"));
            }
        }
        Ok(())
    }

    /// How many nodes the cluster has in all.
    pub async fn all_nodes(&self) -> Result<usize> {
        Ok(self.nodes.list_metadata(&ListParams::default()).await.api("list the cluster's nodes")?.items.len())
    }

    pub async fn list(&self) -> Result<Vec<DynamicObject>> {
        Ok(self.nodes.list(&ListParams::default().labels(&self.selector)).await.api("list ipamcheck's nodes")?.items)
    }

    /// Returns once they are gone.
    pub async fn remove(&self) -> Result<()> {
        let round = || async {
            let found = self.list().await?;
            let deletions: Vec<_> = found.iter().map(|node| self.delete(node)).collect();
            stream::iter(deletions).buffer_unordered(16).try_collect::<()>().await?;
            found.first().map_or(Ok(()), |node| {
                let (count, name, finalizers) = (found.len(), node.name_any(), node.finalizers());
                Err(Error::environment(format!(
                    "{count} nodes are not deleted yet: {name} has the finalizers {finalizers:?}"
                )))
            })
        };
        let (pace, began) = (ConstantBuilder::new().with_delay(Duration::from_millis(200)), std::time::Instant::now());
        round.retry(pace.without_max_times()).when(|_| began.elapsed() < Duration::from_mins(1)).await
    }

    async fn delete(&self, node: &DynamicObject) -> Result<()> {
        let (name, uid) = (node.name_any(), node.uid());
        let noted = node.annotations().get(OUR_FINALIZERS).and_then(|it| serde_json::from_str::<Vec<String>>(it).ok());
        if let Some(ours) = noted.filter(|ours| node.finalizers().iter().any(|it| ours.contains(it))) {
            let patch = json!({"metadata": {"uid": uid, "$deleteFromPrimitiveList/finalizers": ours}});
            let patched = self.nodes.patch(&name, &PatchParams::default(), &Patch::Strategic(patch)).await;
            unless_gone(patched).api(format!("release {name}"))?;
        }
        if node.metadata.deletion_timestamp.is_none() {
            let this_one = DeleteParams::background().preconditions(Preconditions { uid, resource_version: None });
            unless_gone(self.nodes.delete(&name, &this_one).await).api(format!("delete {name}"))?;
        }
        Ok(())
    }
}

/// A file that outlasts a killed run, and tells `clean` where its test nodes are. The run holds a lock on it.
pub(crate) struct Record {
    path: PathBuf,
    fields: RecordFields,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RecordFields {
    api_version: String,
    kind: String,
    run: String,
    cluster: Existing,
}

impl Record {
    pub(super) fn create(root: &Path, cluster: &Existing, run: &str) -> Result<Self> {
        let path = root.join(format!("{RECORD_PREFIX}{run}.json"));
        let (api_version, kind) = (API_VERSION.into(), "TestNodes".into());
        let fields = RecordFields { api_version, kind, run: run.into(), cluster: cluster.clone() };
        write_atomically(&path, |file| Ok(serde_json::to_writer(file, &fields)?))?;
        Self::abandoned(&path)?.ok_or_else(|| Error::environment(format!("{} is in use", path.display())))
    }

    /// Takes over the record at `path`, unless its run is still going.
    pub(in crate::cluster) fn abandoned(path: &Path) -> Result<Option<Self>> {
        let doing = format!("read {}", path.display());
        let lock = File::open(path).cannot(&doing)?;
        if lock.try_lock().is_err() {
            return Ok(None);
        }
        Ok(Some(Self { path: path.into(), fields: serde_json::from_reader(&lock).cannot(&doing)?, _lock: lock }))
    }

    /// The value of its nodes' label.
    pub fn run(&self) -> &str {
        &self.fields.run
    }

    /// Removes the test nodes, and then the record.
    pub async fn settle(&self) -> Result<()> {
        let Existing { server, .. } = &self.fields.cluster;
        let removed = async { TestNodes::of(&self.fields.cluster, Some(self.run()))?.remove().await };
        let cure = format!("run `ipamcheck clean`; if {server} no longer exists, remove {}", self.path.display());
        removed.await.map_err(|error| error.help(cure))?;
        fs::remove_file(&self.path).cannot(format!("remove {}", self.path.display()))
    }
}
