//! Which annotations to add to an object or take off it.

pub mod contest;
pub mod marker;

use std::sync::Arc;

use crate::model::pairing::restart_loop::would_loop;
use crate::model::pairing::{
    Gap, Obstacle, Pair, Pairing, obstacle, obstacle_to_others, secret_opt_out, wants_restarts, workload_opt_out,
};
use crate::model::policy::Context;
use crate::model::resource::annotations::{Annotation, Annotations};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;

pub const ANNOTATION_LIMIT: usize = 256 << 10;
/// A Deployment's annotations are copied to its ReplicaSets, where the controller adds a few of its own.
const REPLICA_SET_HEADROOM: usize = 256;
const DELIVERED: &str = "secretwire does the restarts here";

/// A change to one object's key of the pair: `search` on a workload, `match` on a Secret.
#[derive(Clone, Debug, PartialEq)]
pub enum Plan {
    Wire {
        pair_key: Annotation,
        secrets: Vec<Arc<str>>,
    },
    /// The annotation is ours under a renamed key, which the object does not say yet.
    ListKeys {
        pair_key: Annotation,
    },
    /// `pair_key` is `None` when its value under the present key is not ours. `wired` goes, and ours under any other key.
    Withdraw {
        pair_key: Option<Annotation>,
        reason: &'static str,
    },
}

impl Plan {
    /// Each annotation to set, or with `None` to remove.
    pub fn edits(&self) -> Vec<(Annotation, Option<&str>)> {
        match *self {
            Self::Wire { pair_key, .. } => vec![(pair_key, Some("true")), (Annotation::Wired, Some("true"))],
            Self::ListKeys { .. } => vec![(Annotation::Wired, Some("true"))],
            Self::Withdraw { pair_key, .. } => {
                pair_key.into_iter().chain([Annotation::Wired]).map(|annotation| (annotation, None)).collect()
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
            Self::Wire { pair_key, secrets } => {
                let subject = match secrets.as_slice() {
                    [] => "a Secret that could not be checked".to_owned(),
                    [only] => format!("Secret {only}"),
                    [first, second] => format!("Secrets {first} and {second}"),
                    [first, rest @ ..] => format!("Secret {first} and {} more", rest.len()),
                };
                format!("{add} {}: \"true\" for {subject}", cx.key(*pair_key))
            }
            Self::ListKeys { pair_key } => format!("{add} {} to {}", cx.key(*pair_key), cx.key(Annotation::WiredKeys)),
            Self::Withdraw { pair_key, reason } => {
                format!("{remove} {}: {reason}", cx.key(pair_key.unwrap_or(Annotation::Wired)))
            }
        }
    }
}

/// The annotations as they will be once the plan is carried out.
pub fn after(annotations: &Annotations, plan: Option<&Plan>) -> Annotations {
    let mut annotations = annotations.clone();
    for (annotation, value) in plan.iter().flat_map(|plan| plan.edits()) {
        annotations.put(annotation, value);
    }
    annotations
}

/// `secrets` holds each Secret that the workload references, or the Secret itself.
pub fn plan(object: &Object, secrets: &[SecretWithWriters], cx: &Context) -> Option<Plan> {
    match object {
        Object::Workload(workload) => plan_workload(workload, secrets, cx),
        Object::Secret(_) => plan_secret(secrets.first()?, cx),
        _ => None,
    }
}

pub fn plan_workload(workload: &Workload, secrets: &[SecretWithWriters], cx: &Context) -> Option<Plan> {
    let annotations = &workload.annotations;
    if workload.deleting {
        return None;
    }
    let opts_out = workload_opt_out(workload).is_some();
    if annotations.is_ours(Annotation::Search) {
        // Only the object's own content withdraws: a replica whose index lags must not undo another's work.
        let reason = match obstacle(workload) {
            _ if opts_out => "the workload opts out",
            _ if cx.delivers() && !secrets.iter().any(|secret| wants_restarts(secret, cx)) => DELIVERED,
            _ if rereads_every_secret(workload) => "the workload rereads its files, and has no Secret in any other way",
            Some(Obstacle::Overrides(_)) => "it would override an auto: \"false\"",
            Some(_) => "it would hide the pod template's Reloader annotations",
            None => {
                return list_keys(
                    annotations,
                    workload.annotation_bytes + REPLICA_SET_HEADROOM,
                    Annotation::Search,
                    cx,
                );
            }
        };
        return Some(Plan::Withdraw { pair_key: Some(Annotation::Search), reason });
    }
    let has_former_keys = annotations.former_keys(Annotation::Search).next().is_some();
    if has_former_keys && opts_out {
        return Some(Plan::Withdraw { pair_key: None, reason: "the workload opts out" });
    }
    if has_former_keys && cx.delivers() {
        return Some(Plan::Withdraw { pair_key: None, reason: DELIVERED });
    }
    if has_former_keys && obstacle_to_others(workload).is_some() {
        return Some(Plan::Withdraw { pair_key: None, reason: "it would change what another Reloader does" });
    }
    if can_wire(workload, cx) {
        let unpaired = secrets.iter().filter(|secret| needs_search(workload, secret, cx));
        let secrets: Vec<_> = unpaired.map(|secret| secret.name.clone()).collect();
        if !secrets.is_empty() {
            return Some(Plan::Wire { pair_key: Annotation::Search, secrets });
        }
    }
    let is_overruled = annotations.has(Annotation::Search) && !has_former_keys;
    if is_overruled || opts_out { stray_marker(annotations) } else { None }
}

fn rereads_every_secret(workload: &Workload) -> bool {
    let mut seen = workload.references.iter().filter(|reference| reference.seen);
    workload.reloads_files() && seen.all(|reference| reference.only_refreshed_files)
}

/// Whether `search` is all that the workload lacks for this Secret.
fn needs_search(workload: &Workload, secret: &SecretWithWriters, cx: &Context) -> bool {
    wants_restarts(secret, cx)
        && matches!(
            Pair::new(workload, secret).given_match(cx).pairing_without_producer(cx),
            Pairing::Unpaired(Gap::NoSearch | Gap::MisreadOnWorkload(_))
        )
}

/// Whether we would add `search`, should the workload turn out to need it.
pub fn can_wire(workload: &Workload, cx: &Context) -> bool {
    let headroom = if workload.id.kind == Kind::Deployment { REPLICA_SET_HEADROOM } else { 0 };
    cx.inject
        && cx.policy.covers(workload)
        && !workload.deleting
        && workload_opt_out(workload).is_none()
        && obstacle(workload).is_none()
        && can_annotate(&workload.annotations, workload.annotation_bytes + headroom, Annotation::Search, cx)
}

pub fn plan_secret(secret: &SecretWithWriters, cx: &Context) -> Option<Plan> {
    let stored = secret.stored.as_ref()?;
    let annotations = &stored.annotations;
    if stored.deleting {
        return None;
    }
    if secret_opt_out(annotations).is_some() {
        if annotations.is_ours(Annotation::Match) {
            return Some(Plan::Withdraw { pair_key: Some(Annotation::Match), reason: "the Secret opts out" });
        }
        return stray_marker(annotations);
    }
    if cx.delivers_secret(secret) {
        return keep_match_off(annotations, secret, DELIVERED);
    }
    if would_loop(secret) {
        return keep_match_off(annotations, secret, "its data changes at refreshes that rotate nothing");
    }
    if annotations.is_ours(Annotation::Match) {
        return list_keys(annotations, stored.annotation_bytes, Annotation::Match, cx);
    }
    let wires = cx.inject
        && wants_restarts(secret, cx)
        && can_annotate(annotations, stored.annotation_bytes, Annotation::Match, cx);
    wires.then(|| Plan::Wire { pair_key: Annotation::Match, secrets: vec![secret.name.clone()] })
}

fn keep_match_off(annotations: &Annotations, secret: &SecretWithWriters, reason: &'static str) -> Option<Plan> {
    if !annotations.is_ours(Annotation::Match) {
        let has_former_keys = annotations.former_keys(Annotation::Match).next().is_some();
        has_former_keys.then_some(Plan::Withdraw { pair_key: None, reason })
    } else if secret.own_annotations().has(Annotation::Match) {
        // A `match` that ESO copies is there on purpose, and taking it off would make ESO write again.
        stray_marker(annotations)
    } else {
        Some(Plan::Withdraw { pair_key: Some(Annotation::Match), reason })
    }
}

/// Whether the Secret has our `match` by the time that it next changes. The installed webhook adds it in that very
/// write at the latest, and Reloader acts on that.
pub fn will_add_match(secret: &SecretWithWriters, cx: &Context) -> bool {
    let adds = |cx: &Context| match &secret.stored {
        Some(_) => matches!(plan_secret(secret, cx), Some(Plan::Wire { .. })),
        None => cx.inject && wants_restarts(secret, cx) && !would_loop(secret),
    };
    adds(cx) || cx.of_webhook().is_some_and(|webhook| adds(&webhook))
}

/// The pairing once wiring is done. `on_workload` has the workload's annotations as they will be then.
pub fn pairing_afterwards(
    workload: &Workload,
    on_workload: &Annotations,
    secret: &SecretWithWriters,
    cx: &Context,
) -> Pairing {
    let pair = Pair { on_workload, ..Pair::new(workload, secret) };
    if will_add_match(secret, cx) { pair.given_match(cx).pairing(cx) } else { pair.pairing(cx) }
}

/// Whether a rotation restarts the workload now, and will not once our annotations are off the chosen objects.
pub fn loses_pairing(
    workload: &Workload,
    secret: &SecretWithWriters,
    is_chosen: impl Fn(&Id) -> bool,
    cx: &Context,
) -> bool {
    let Some(stored) = &secret.stored else {
        // Its ExternalSecret has not synced yet, and the Secret will come with no `match` of ours.
        return false;
    };
    let now = Pair::new(workload, secret);
    let mut unwired = now.clone();
    let without_search = workload.annotations.without_ours(Annotation::Search);
    if is_chosen(&workload.id) {
        unwired.on_workload = &without_search;
    }
    if is_chosen(&stored.id) {
        unwired.on_secret = secret.after_sync(stored.annotations.without_ours(Annotation::Match));
    }
    now.pairing(cx).restarts() && !unwired.pairing(cx).restarts()
}

/// For an object that an earlier release wired under a renamed key, so that it stays ours when the key changes again.
fn list_keys(annotations: &Annotations, bytes: usize, pair_key: Annotation, cx: &Context) -> Option<Plan> {
    let listing = marker::listing(annotations, pair_key, cx.keys())?;
    let fits = bytes + listing_bytes(annotations, pair_key, cx) <= ANNOTATION_LIMIT;
    (cx.inject && fits && annotations.get(Annotation::WiredKeys) != Some(&listing))
        .then_some(Plan::ListKeys { pair_key })
}

fn listing_bytes(annotations: &Annotations, pair_key: Annotation, cx: &Context) -> usize {
    marker::listing(annotations, pair_key, cx.keys())
        .map_or(0, |listing| cx.key(Annotation::WiredKeys).len() + listing.len())
}

/// Whether the keys are known, and our annotations fit and overwrite no value that someone else set.
fn can_annotate(annotations: &Annotations, bytes: usize, pair_key: Annotation, cx: &Context) -> bool {
    let size = |annotation| if annotations.has(annotation) { 0 } else { cx.key(annotation).len() + "true".len() };
    !annotations.has(pair_key)
        && annotations.get(Annotation::Wired).is_none_or(|value| value == "true")
        && !cx.reloader.has_unknown_keys(cx.namespace, cx.labels)
        && bytes + size(pair_key) + size(Annotation::Wired) + listing_bytes(annotations, pair_key, cx)
            <= ANNOTATION_LIMIT
}

/// For an object whose owner has overruled us. Left in place, `wired` would claim whatever `search` or `match` they
/// write next. The mere absence of its annotation is no such case, since that may stand under a renamed key.
fn stray_marker(annotations: &Annotations) -> Option<Plan> {
    let withdrawal = Plan::Withdraw { pair_key: None, reason: "the annotation it marked is not ours" };
    annotations.is_set(Annotation::Wired).then_some(withdrawal)
}

#[cfg(test)]
mod tests;
