//! Admission policies that get in the controller's way, and in nobody else's.

use http::Method;
use serde_json::{Value, json};

use super::{Cluster, until};

/// What a refusing policy says.
pub const REFUSAL: &str = "the change freeze forbids this";

const VALIDATING: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic";
const MUTATING: &str = "/apis/admissionregistration.k8s.io/v1beta1/mutatingadmissionpolic";
/// Every policy also acts on the creation of this, which shows when it is in force.
const CANARY: &str = "/api/v1/namespaces/default/configmaps?dryRun=All";

impl Cluster {
    /// Refuses those of the controller's requests for which the CEL `condition` holds.
    pub fn refuse(&self, operation: &str, resource: &str, condition: &str) {
        let mut policy = policy(operation, resource, condition);
        policy["spec"]["validations"] = json!([{"expression": "false", "message": REFUSAL}]);
        self.enforce(VALIDATING, &policy, json!({"policyName": "test", "validationActions": ["Deny"]}));
        until("the policy is in force", || self.canary().is_err());
    }

    /// Drops a field of the metadata from those of the controller's updates for which the CEL `condition` holds.
    pub fn strip(&self, resource: &str, field: &str, condition: &str) {
        let mut policy = policy("UPDATE", resource, &format!("has(object.metadata.{field}) && {condition}"));
        let patch = format!("[JSONPatch{{op: 'remove', path: '/metadata/{field}'}}]");
        policy["spec"]["mutations"] = json!([{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}]);
        policy["spec"]["reinvocationPolicy"] = "Never".into();
        self.enforce(MUTATING, &policy, json!({"policyName": "test"}));
        until("the policy is in force", || self.canary().is_ok_and(|canary| canary["metadata"][field].is_null()));
    }

    pub fn lift_policies(&self) {
        for stem in [VALIDATING, MUTATING] {
            self.delete(&format!("{stem}ybindings"));
            self.delete(&format!("{stem}ies"));
        }
        let is_whole = |canary: Value| ["annotations", "finalizers"].iter().all(|it| !canary["metadata"][it].is_null());
        until("no policy is in force", || self.canary().is_ok_and(is_whole));
    }

    fn enforce(&self, stem: &str, policy: &Value, binding: Value) {
        self.create(&format!("{stem}ies"), policy);
        self.create(&format!("{stem}ybindings"), &json!({"metadata": {"name": "test"}, "spec": binding}));
    }

    fn canary(&self) -> Result<Value, (u16, String)> {
        let metadata = json!({"name": "canary", "annotations": {"a": "b"}, "finalizers": ["example.test/a"]});
        self.try_send(Method::POST, CANARY, &json!({"metadata": metadata}))
    }
}

fn policy(operation: &str, resource: &str, condition: &str) -> Value {
    let rule = |operation, resource| json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation], "resources": [resource]});
    let chosen = format!("request.name == 'canary' || request.userInfo.username != 'admin' && ({condition})");
    json!({
        "metadata": {"name": "test"},
        "spec": {
            "matchConstraints": {"resourceRules": [rule(operation, resource), rule("CREATE", "configmaps")]},
            "matchConditions": [{"name": "chosen", "expression": chosen}],
        },
    })
}
