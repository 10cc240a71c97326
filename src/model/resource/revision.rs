//! A workload's revisions, and what caused the newest.

use jiff::Timestamp;
use serde_json::Value;

use crate::model::resource::annotations::Annotation;
use crate::model::resource::kind::Kind;

const RELOADER_ANNOTATION: &str = "reloader.stakater.com/last-reloaded-from";
const KUBECTL_ANNOTATION: &str = "kubectl.kubernetes.io/restartedAt";

/// Its template may hold Reloader's digests, so it is compared and never shown.
pub struct Revision {
    pub number: i64,
    pub created: Option<Timestamp>,
    pub template: Value,
}

impl Revision {
    /// From a ReplicaSet or a ControllerRevision.
    pub fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let annotated = |key: &str| metadata["annotations"][key].as_str()?.parse().ok();
        let number =
            annotated("deployment.kubernetes.io/revision").or_else(|| annotated("rollout.argoproj.io/revision"));
        let mut template = object.get("data").unwrap_or(object)["spec"]["template"].clone();
        if let Some(labels) = template.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
            labels.retain(|key, _| !Kind::wirable().any(|kind| kind.hash_label() == Some(key)));
        }
        let created = metadata["creationTimestamp"].as_str().and_then(|time| time.parse().ok());
        Self { number: number.or(object["revision"].as_i64()).unwrap_or(0), created, template }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RolloutCause {
    Creation,
    Reloader,
    Secretwire,
    Kubectl,
    Rollback,
    Other,
}

/// What each kind of restart has left in a pod template.
pub struct RestartTraces {
    pub reloader: Vec<Value>,
    pub secretwire: Vec<Value>,
    pub kubectl: Vec<Value>,
}

pub fn take_restart_traces(template: &mut Value) -> RestartTraces {
    let mut take = |key| {
        let annotations = template.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
        Vec::from_iter(annotations.and_then(|annotations| annotations.remove(key)))
    };
    let mut traces = RestartTraces {
        reloader: take(RELOADER_ANNOTATION),
        secretwire: take(Annotation::RestartedAt.usual_key()),
        kubectl: take(KUBECTL_ANNOTATION),
    };
    let is_reloaders =
        |variable: &mut Value| variable["name"].as_str().is_some_and(|name| name.starts_with("STAKATER_"));
    let containers = template.pointer_mut("/spec/containers").and_then(Value::as_array_mut);
    for container in containers.into_iter().flatten() {
        if let Some(variables) = container.get_mut("env").and_then(Value::as_array_mut) {
            traces.reloader.extend(variables.extract_if(.., is_reloaders));
        }
        drop_if_empty(Some(container), "env");
    }
    drop_if_empty(template.get_mut("metadata"), "annotations");
    traces
}

fn drop_if_empty(parent: Option<&mut Value>, key: &str) {
    let is_empty = |value: &Value| {
        value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(|map| map.is_empty())
    };
    if let Some(parent) = parent.and_then(Value::as_object_mut) {
        parent.retain(|name, value| name != key || !is_empty(value));
    }
}

/// What turned one template into the other.
pub fn cause(mut old: Value, mut new: Value) -> RolloutCause {
    let (before, after) = (take_restart_traces(&mut old), take_restart_traces(&mut new));
    // A trace that only went away was removed by someone else, as a GitOps sync does.
    let gained = |before: &[Value], after: &[Value]| after.iter().any(|trace| !before.contains(trace));
    if old != new {
        RolloutCause::Other
    } else if gained(&before.reloader, &after.reloader) {
        RolloutCause::Reloader
    } else if gained(&before.secretwire, &after.secretwire) {
        RolloutCause::Secretwire
    } else if gained(&before.kubectl, &after.kubectl) {
        RolloutCause::Kubectl
    } else {
        RolloutCause::Other
    }
}

/// For revisions in order from the newest.
pub fn last_cause(revisions: &[Revision]) -> Option<RolloutCause> {
    match revisions {
        [only] if only.number <= 1 => Some(RolloutCause::Creation),
        [new, old, ..] if new.created < old.created => Some(RolloutCause::Rollback),
        [new, old, ..] => Some(cause(old.template.clone(), new.template.clone())),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_restart_is_told_by_its_trace_being_the_only_change() {
        let plain = json!({"metadata": {}, "spec": {"containers": [{"image": "a"}]}});
        let annotated = |key: &str| json!({"metadata": {"annotations": {key: "1"}}, "spec": plain["spec"]});
        let reloaded = |image: &str| json!({"metadata": {}, "spec": {"containers": [{"image": image, "env": [{"name": "STAKATER_DB_SECRET"}]}]}});
        let table = [
            (reloaded("a"), RolloutCause::Reloader),
            (reloaded("b"), RolloutCause::Other),
            (annotated(RELOADER_ANNOTATION), RolloutCause::Reloader),
            (annotated("secretwire.dev/restarted-at"), RolloutCause::Secretwire),
            (annotated(KUBECTL_ANNOTATION), RolloutCause::Kubectl),
            (annotated("checksum/config"), RolloutCause::Other),
        ];
        for (new, expected) in table {
            assert_eq!(cause(plain.clone(), new.clone()), expected, "{new}");
            assert_eq!(cause(new, plain.clone()), RolloutCause::Other);
        }
    }
}
