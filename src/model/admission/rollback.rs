//! Telling a rollback, which must get through, from an update that brings a new fault.

use serde_json::Value;

use crate::model::resource::annotations::is_valid_key;
use crate::model::resource::kind::Kind;
use crate::model::resource::revision::Revision;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rollback {
    Yes,
    No,
    /// The object belongs to a Helm release, whose state is in a Secret that we may not read.
    HelmUnknown,
}

/// Helm is also a library, whose writes bear the name of the program that uses it. Only kubectl is known not to.
pub fn may_be_helm(field_manager: &str) -> bool {
    !field_manager.starts_with("kubectl")
}

/// The Helm release that an object belongs to. While that is being rolled back, so is the object.
#[derive(Debug, PartialEq)]
pub struct HelmRelease<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> HelmRelease<'a> {
    pub fn of(object: &'a Value) -> Option<Self> {
        // The names go into a URL and a label selector.
        let is_name = |name: &&str| is_valid_key(name) && !name.contains('/');
        let annotation = |key: &str| object["metadata"]["annotations"][key].as_str().filter(is_name);
        Some(Self {
            namespace: annotation("meta.helm.sh/release-namespace")?,
            name: annotation("meta.helm.sh/release-name")?,
        })
    }

    /// Helm gives a release's record these labels for as long as it is rolling back.
    pub fn rollback_selector(&self) -> String {
        format!("owner=helm,status=pending-rollback,name={}", self.name)
    }
}

/// Only such an update can be a `kubectl rollout undo`.
pub fn changes_template(new: &Value, old: &Value) -> bool {
    old["spec"]["template"] != new["spec"]["template"]
}

/// Whether one of the workload's revisions has the pod template that it is being given.
pub fn returns_to_revision(kind: Kind, workload: &Value, revisions: &[Revision]) -> bool {
    revisions.iter().any(|revision| is_same(kind, &workload["spec"]["template"], &revision.template))
}

fn is_same(kind: Kind, template: &Value, earlier: &Value) -> bool {
    let (spec, earlier_spec) = (&template["spec"], &earlier["spec"]);
    ["labels", "annotations"].iter().all(|map| template["metadata"][map] == earlier["metadata"][map])
        && if kind.is_custom() { is_within(spec, earlier_spec) } else { spec == earlier_spec }
}

/// A custom resource's template lacks the defaults that its ReplicaSet's was given.
fn is_within(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(fields), _) => fields.iter().all(|(key, value)| is_within(value, &whole[key])),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_within(a, b)),
        _ => part == whole,
    }
}
