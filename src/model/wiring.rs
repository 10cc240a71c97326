//! Which annotations to add to an object or take off it.

use std::sync::Arc;

use crate::model::policy::Context;
use crate::model::reloader::{AnnotationMaps, Place, Rule, Trigger, Watched};
use crate::model::resource::annotations::{Annotation, Annotations};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::secret::{Secret, SecretWithWriters, opts_out};
use crate::model::resource::workload::Workload;

pub const ANNOTATION_LIMIT: usize = 256 << 10;
/// A Deployment's annotations are copied to its ReplicaSets, where the controller adds a few of its own.
const REPLICA_SET_HEADROOM: usize = 256;

/// A change to one object's half of the pair: `search` on a workload, `match` on a Secret.
#[derive(Clone, Debug, PartialEq)]
pub enum Plan {
    Wire {
        half: Annotation,
        secrets: Vec<Arc<str>>,
    },
    /// `half` is `None` when its value is no longer ours, and only `wired` goes.
    Withdraw {
        half: Option<Annotation>,
        reason: &'static str,
    },
}

impl Plan {
    /// Each annotation to set, or with `None` to remove.
    pub fn edits(&self) -> Vec<(Annotation, Option<&str>)> {
        match *self {
            Self::Wire { half, .. } => vec![(half, Some("true")), (Annotation::Wired, Some("true"))],
            Self::Withdraw { half, .. } => {
                half.into_iter().chain([Annotation::Wired]).map(|annotation| (annotation, None)).collect()
            }
        }
    }

    /// As something done.
    pub fn describe(&self, cx: &Context) -> String {
        self.in_words(["added", "removed"], cx)
    }

    /// As something to do.
    pub fn propose(&self, cx: &Context) -> String {
        self.in_words(["add", "remove"], cx)
    }

    fn in_words(&self, [add, remove]: [&str; 2], cx: &Context) -> String {
        match self {
            Self::Wire { half, secrets } => {
                let subject = match secrets.as_slice() {
                    [] => "a Secret that could not be checked".to_owned(),
                    [only] => format!("Secret {only}"),
                    [first, second] => format!("Secrets {first} and {second}"),
                    [first, rest @ ..] => format!("Secret {first} and {} more", rest.len()),
                };
                format!("{add} {}: \"true\" for {subject}", cx.key(*half))
            }
            Self::Withdraw { half, reason } => {
                format!("{remove} {}: {reason}", cx.key(half.unwrap_or(Annotation::Wired)))
            }
        }
    }
}

/// The marks as they will be once the plan is carried out.
pub fn after(annotations: &Annotations, plan: Option<&Plan>) -> Annotations {
    let mut annotations = annotations.clone();
    for (annotation, value) in plan.iter().flat_map(|plan| plan.edits()) {
        annotations.put(annotation, value);
    }
    annotations
}

/// Why `search` cannot go on a workload's metadata.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    /// Reloader already reads a `search`, and does not accept its value.
    BadSearch,
    /// Reloader would stop reading this pod-template annotation.
    Hides(Annotation),
    /// Objects of a type whose `auto` is false would begin to restart it.
    Overrides(Annotation),
}

/// Judged on the workload's own annotations, without ours.
pub fn obstacle(workload: &Workload) -> Option<Obstacle> {
    let own = workload.annotations.without_ours(Annotation::Search);
    let maps = AnnotationMaps { metadata: &own, template: &workload.template_annotations };
    let (secret_place, read) = maps.read_for(Watched::Secret);
    if read.get(Annotation::Search).is_some_and(|value| value != "true") {
        return Some(Obstacle::BadSearch);
    }
    if own.has(Annotation::Search) {
        return None;
    }
    Watched::ALL.into_iter().find_map(|watched| match maps.read_for(watched) {
        (Place::Template, template) => {
            // Where only other types read it, the template's `search` is replaced by ours and nothing is lost.
            let replaced = |annotation| {
                annotation == Annotation::Search && template.is_set(annotation) && secret_place == Place::Metadata
            };
            watched
                .annotations()
                .into_iter()
                .find(|&annotation| template.has(annotation) && !replaced(annotation))
                .map(Obstacle::Hides)
        }
        (Place::Metadata, metadata) => {
            (metadata.flag(watched.auto()) == Some(false)).then_some(Obstacle::Overrides(watched.auto()))
        }
    })
}

/// Whether Reloader would leave the workload running when this Secret rotates, even given `match`.
pub fn is_unpaired(workload: &Workload, metadata: &Annotations, sources: &SecretWithWriters, cx: &Context) -> bool {
    workload.consumes(&sources.name)
        && !workload.excludes(&sources.name)
        && AnnotationMaps { metadata, template: &workload.template_annotations }
            .rule(cx.trigger(workload, sources))
            .is_none()
}

/// `secrets` holds the sources of each Secret that the workload references, or of the Secret itself.
pub fn plan(object: &Object, secrets: &[SecretWithWriters], cx: &Context) -> Option<Plan> {
    match object {
        Object::Workload(workload) => plan_workload(workload, secrets, cx),
        Object::Secret(secret) => plan_secret(secret, secrets.first()?, cx),
        _ => None,
    }
}

pub fn plan_workload(workload: &Workload, secrets: &[SecretWithWriters], cx: &Context) -> Option<Plan> {
    let annotations = &workload.annotations;
    if workload.deleting {
        return None;
    }
    if annotations.is_ours(Annotation::Search) {
        // Only the object's own content withdraws: a replica whose index lags must not undo another's work.
        let reason = match obstacle(workload) {
            _ if workload.opts_out() => "the workload opts out",
            Some(Obstacle::Overrides(_)) => "it would override an auto: \"false\"",
            Some(_) => "it would hide the pod template's Reloader annotations",
            None => return None,
        };
        return Some(Plan::Withdraw { half: Some(Annotation::Search), reason });
    }
    let unpaired =
        secrets.iter().filter(|sources| cx.rotates(sources) && is_unpaired(workload, annotations, sources, cx));
    let secrets: Vec<_> = unpaired.map(|sources| sources.name.clone()).collect();
    if !secrets.is_empty() && can_wire(workload, cx) {
        return Some(Plan::Wire { half: Annotation::Search, secrets });
    }
    stray_marker(annotations, annotations.has(Annotation::Search) || workload.opts_out())
}

/// Whether we would add `search`, should the workload turn out to need it.
pub fn can_wire(workload: &Workload, cx: &Context) -> bool {
    let headroom = if workload.id.kind == Kind::Deployment { REPLICA_SET_HEADROOM } else { 0 };
    cx.inject
        && cx.policy.covers(workload)
        && !workload.deleting
        && !workload.opts_out()
        && obstacle(workload).is_none()
        && can_annotate(&workload.annotations, workload.annotation_bytes + headroom, Annotation::Search, cx)
}

pub fn plan_secret(secret: &Secret, sources: &SecretWithWriters, cx: &Context) -> Option<Plan> {
    let annotations = &secret.annotations;
    if secret.deleting {
        return None;
    }
    if annotations.is_ours(Annotation::Match) {
        return opts_out(annotations)
            .then_some(Plan::Withdraw { half: Some(Annotation::Match), reason: "the Secret opts out" });
    }
    let wanted = cx.inject && cx.rotates(sources) && !opts_out(annotations);
    if wanted && can_annotate(annotations, secret.annotation_bytes, Annotation::Match, cx) {
        return Some(Plan::Wire { half: Annotation::Match, secrets: vec![sources.name.clone()] });
    }
    stray_marker(annotations, opts_out(annotations))
}

/// The annotations of ours that an object carries.
pub fn ours(object: &Object) -> Vec<Annotation> {
    let (annotations, half) = match object {
        Object::Workload(workload) => (&workload.annotations, Annotation::Search),
        Object::Secret(secret) => (&secret.annotations, Annotation::Match),
        _ => return Vec::new(),
    };
    let held = [
        (half, annotations.is_ours(half)),
        (Annotation::Wired, annotations.is_set(Annotation::Wired)),
        (Annotation::Stamp, annotations.has(Annotation::Stamp)),
    ];
    held.into_iter().filter_map(|(annotation, held)| held.then_some(annotation)).collect()
}

/// The rule by which Reloader would restart the workload, were these the marks on its metadata and on the Secret.
pub fn rule_now(
    workload: &Workload,
    metadata: &Annotations,
    sources: &SecretWithWriters,
    on_secret: &Annotations,
    cx: &Context,
) -> Option<Rule> {
    let trigger = Trigger { has_match: on_secret.is_set(Annotation::Match), ..cx.trigger(workload, sources) };
    let is_heeded = !on_secret.is_set(Annotation::Ignore) && !workload.excludes(&sources.name);
    AnnotationMaps { metadata, template: &workload.template_annotations }.rule(trigger).filter(|_| is_heeded)
}

/// Whether a rotation restarts the workload now, and will not once our annotations are off the chosen objects.
pub fn loses_pairing(
    workload: &Workload,
    sources: &SecretWithWriters,
    is_chosen: impl Fn(&Id) -> bool,
    cx: &Context,
) -> bool {
    let Some(secret) = &sources.secret else {
        // Its ExternalSecret has not synced yet, and the Secret will come with no `match` of ours.
        return false;
    };
    let restarts = |metadata: &Annotations, on_secret: &Annotations| {
        rule_now(workload, metadata, sources, on_secret, cx).is_some()
    };
    let left = |id, annotations: &Annotations, half| {
        if is_chosen(id) { annotations.without_ours(half) } else { annotations.clone() }
    };
    restarts(&workload.annotations, &secret.annotations)
        && !restarts(
            &left(&workload.id, &workload.annotations, Annotation::Search),
            &left(&secret.id, &secret.annotations, Annotation::Match),
        )
}

/// Whether both annotations fit, and overwrite no value that someone else set.
fn can_annotate(annotations: &Annotations, bytes: usize, half: Annotation, cx: &Context) -> bool {
    let size = |annotation| if annotations.has(annotation) { 0 } else { cx.key(annotation).len() + "true".len() };
    !annotations.has(half)
        && annotations.get(Annotation::Wired).is_none_or(|value| value == "true")
        && bytes + size(half) + size(Annotation::Wired) <= ANNOTATION_LIMIT
}

/// Left in place, `wired` would claim whatever `search` or `match` the user writes next. The mere absence of its
/// annotation is not enough, since that may stand under a renamed key that we have yet to learn.
fn stray_marker(annotations: &Annotations, overruled: bool) -> Option<Plan> {
    (overruled && annotations.is_set(Annotation::Wired))
        .then_some(Plan::Withdraw { half: None, reason: "the annotation it marked is not ours" })
}

#[cfg(test)]
mod tests;
