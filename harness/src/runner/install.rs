//! Readies a new cluster for a target: its objects, and an identity to run as.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use backon::{ConstantBuilder, Retryable};
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::{Api, ListParams, PostParams};
use serde_json::{Value, from_value, json};

use super::{POLL, SETUP_PATIENCE};
use crate::cluster::api::{self, ApiContext, Discovery, name_of};
use crate::model::error::{Context, Error, Result};
use crate::spec::target::Target;

const DEFAULT_ACCOUNT: (&str, &str) = ("default", "ipamcheck-target");
const CANARY: &str = "ipamcheck-canary";

#[derive(Default)]
pub(super) struct Installation {
    /// The target's bearer token. It must not reach a report, a history or a log.
    pub token: String,
    /// The UIDs of the objects that stay from scenario to scenario.
    pub uids: HashSet<String>,
}

pub(super) fn is_node(object: &Value) -> bool {
    object["kind"] == "Node"
}

/// `definitions` are those of its chart or manifests.
pub(super) async fn install(discovery: &Discovery, target: &Target, definitions: Vec<Value>) -> Result<Installation> {
    let (namespace, account) = target.file.account().unwrap_or(DEFAULT_ACCOUNT);
    let mut objects: Vec<Value> = target.objects.iter().filter(|object| !is_node(object)).cloned().collect();
    objects.extend(definitions);
    if target.file.account().is_none() {
        objects.extend(administrator(namespace, account));
    }
    objects.sort_by_key(|object| !api::is_definition(object));

    let mut uids = HashSet::new();
    for object in &objects {
        // A kind that an earlier object defines takes a moment to appear.
        let home = retry(|| discovery.home_of(object)).await?;
        let doing = format!("install the target's {} {}", object["kind"].as_str().unwrap_or_default(), name_of(object));
        uids.extend(api::apply(&home, object).await.api(doing)?.metadata.uid);
    }
    if let Some((api_version, kind)) = target.pool_kind() {
        let defined = objects.iter().any(|object| object["spec"]["names"]["kind"] == kind);
        let listed = || async {
            discovery.of(api_version, kind, None).await?.list(&ListParams::default()).await.api("list pools")
        };
        let listed = if defined { retry(listed).await } else { listed().await };
        listed.map_err(|error| error.help("list the definition of the pool's kind under `objects`"))?;
    }
    for binding in objects.iter().filter(|object| binds(object, account)) {
        await_binding(discovery, binding, &objects, &format!("system:serviceaccount:{namespace}:{account}")).await?;
    }
    Ok(Installation { token: token(discovery, namespace, account).await?, uids })
}

fn administrator(namespace: &str, name: &str) -> [Value; 2] {
    [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}}),
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": name},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        }),
    ]
}

fn binds(object: &Value, account: &str) -> bool {
    object["subjects"].as_array().is_some_and(|subjects| subjects.iter().any(|subject| subject["name"] == account))
}

/// The authorizer learns of roles by a watch. A target that is turned away in that moment would back off, or exit.
async fn await_binding(discovery: &Discovery, binding: &Value, objects: &[Value], user: &str) -> Result<()> {
    let wanted = &binding["roleRef"];
    let role = objects.iter().find(|role| role["kind"] == wanted["kind"] && wanted["name"] == name_of(role));
    let everything = json!({"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]});
    let rule = match role {
        Some(role) => &role["rules"][0],
        None if wanted["name"] == "cluster-admin" => &everything,
        None => return Ok(()),
    };
    let Some(resource) = rule["resources"][0].as_str() else { return Ok(()) };
    let review = json!({"spec": {"user": user, "resourceAttributes": {
        "group": rule["apiGroups"][0], "resource": resource, "verb": rule["verbs"][0],
        "name": rule["resourceNames"][0], "namespace": binding["metadata"]["namespace"],
    }}});
    let doing = format!("get the binding {} to take effect", name_of(binding));
    let review: SubjectAccessReview = from_value(review).cannot(&doing)?;
    retry(|| async {
        let answer = Api::all(discovery.client.clone()).create(&PostParams::default(), &review).await.api(&doing)?;
        let allowed = answer.status.is_some_and(|status| status.allowed);
        allowed.then_some(()).ok_or_else(|| Error::environment(format!("cannot {doing}")))
    })
    .await
}

pub(super) async fn token(discovery: &Discovery, namespace: &str, account: &str) -> Result<String> {
    const A_MONTH: u64 = 30 * 24 * 3600;
    let doing = format!("get a token for the service account {namespace}/{account}");
    let request: TokenRequest = from_value(json!({"spec": {"expirationSeconds": A_MONTH}})).cannot(&doing)?;
    let accounts = Api::<ServiceAccount>::namespaced(discovery.client.clone(), namespace);
    let answer = accounts.create_token_request(account, &PostParams::default(), &request).await;
    let answer = answer.api(&doing).map_err(|error| error.help("list that account under `objects`"))?;
    json!(answer.status)["token"]
        .as_str()
        .map(str::to_owned)
        .ok_or_else(|| Error::environment(format!("cannot {doing}")))
}

/// Makes an object whose owner does not exist, and waits until it is gone.
pub(super) async fn await_garbage_collector(discovery: &Discovery) -> Result<()> {
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": CANARY, "uid": "of-no-node"});
    let orphan =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": CANARY, "ownerReferences": [owner]}});
    let home = discovery.home_of(&orphan).await?;
    api::apply(&home, &orphan).await.api("try the garbage collector")?;
    retry(|| async {
        match home.get_opt(CANARY).await.api("try the garbage collector")? {
            None => Ok(()),
            Some(_) => Err(Error::environment("the cluster's garbage collector does not work")),
        }
    })
    .await
}

/// Runs `setup` while a node stands unserved, and fails if anything serves it: that cannot be the target.
pub(super) async fn watching_for_other_allocators<T>(
    discovery: &Discovery,
    setup: impl Future<Output = Result<T>>,
) -> Result<T> {
    const LEAST_WAIT: Duration = Duration::from_millis(200);
    let nodes = discovery.nodes();
    api::apply(&nodes, &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": CANARY}}))
        .await
        .api("add a node")?;
    let (result, ()) = tokio::join!(setup, tokio::time::sleep(LEAST_WAIT));
    let canary = nodes.get(CANARY).await.api("read a node")?;
    api::purge(&nodes, CANARY).await?;
    match canary.data["spec"]["podCIDR"].as_str() {
        None => result,
        Some(block) => {
            Err(Error::environment(format!("another allocator serves this cluster: it gave a node {block}"))
                .help("turn it off; for kube-controller-manager, set --allocate-node-cidrs=false"))
        }
    }
}

async fn retry<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let (began, pace) = (Instant::now(), ConstantBuilder::new().with_delay(POLL).without_max_times());
    attempt.retry(pace).when(|_| began.elapsed() < SETUP_PATIENCE).await
}
