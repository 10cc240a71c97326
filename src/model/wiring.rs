//! Which annotations to add to an object or take off it.

use std::sync::Arc;

use super::marks::{Mark, Marks};
use super::object::{Id, Kind, Object};
use super::policy::Context;
use super::reloader::{Maps, Place, Rule, Trigger, Watched};
use super::secret::{Secret, Sources, opts_out};
use super::workload::Workload;

pub const ANNOTATION_LIMIT: usize = 256 << 10;
/// A Deployment's annotations are copied to its ReplicaSets, where the controller adds a few of its own.
const REPLICA_SET_HEADROOM: usize = 256;

/// A change to one object's half of the pair: `search` on a workload, `match` on a Secret.
#[derive(Clone, Debug, PartialEq)]
pub enum Plan {
    Wire {
        half: Mark,
        secrets: Vec<Arc<str>>,
    },
    /// `half` is `None` when its value is no longer ours, and only `wired` goes.
    Withdraw {
        half: Option<Mark>,
        reason: &'static str,
    },
}

impl Plan {
    /// Each annotation to set, or with `None` to remove.
    pub fn edits(&self) -> Vec<(Mark, Option<&str>)> {
        match *self {
            Self::Wire { half, .. } => vec![(half, Some("true")), (Mark::Wired, Some("true"))],
            Self::Withdraw { half, .. } => half.into_iter().chain([Mark::Wired]).map(|mark| (mark, None)).collect(),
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
            Self::Withdraw { half, reason } => format!("{remove} {}: {reason}", cx.key(half.unwrap_or(Mark::Wired))),
        }
    }
}

/// The marks as they will be once the plan is carried out.
pub fn after(marks: &Marks, plan: Option<&Plan>) -> Marks {
    let mut marks = marks.clone();
    for (mark, value) in plan.iter().flat_map(|plan| plan.edits()) {
        marks.put(mark, value);
    }
    marks
}

/// Why `search` cannot go on a workload's metadata.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    /// Reloader already reads a `search`, and does not accept its value.
    BadSearch,
    /// Reloader would stop reading this pod-template annotation.
    Hides(Mark),
    /// Objects of a type whose `auto` is false would begin to restart it.
    Overrides(Mark),
}

/// Judged on the workload's own annotations, without ours.
pub fn obstacle(workload: &Workload) -> Option<Obstacle> {
    let own = workload.marks.without_ours(Mark::Search);
    let maps = Maps { metadata: &own, template: &workload.template };
    let (secret_place, read) = maps.read_for(Watched::Secret);
    if read.get(Mark::Search).is_some_and(|value| value != "true") {
        return Some(Obstacle::BadSearch);
    }
    if own.has(Mark::Search) {
        return None;
    }
    Watched::ALL.into_iter().find_map(|watched| match maps.read_for(watched) {
        (Place::Template, template) => {
            // Where only other types read it, the template's `search` is replaced by ours and nothing is lost.
            let replaced = |mark| mark == Mark::Search && template.is_set(mark) && secret_place == Place::Metadata;
            watched.marks().into_iter().find(|&mark| template.has(mark) && !replaced(mark)).map(Obstacle::Hides)
        }
        (Place::Metadata, metadata) => {
            (metadata.flag(watched.auto()) == Some(false)).then_some(Obstacle::Overrides(watched.auto()))
        }
    })
}

/// Whether Reloader would leave the workload running when this Secret rotates, even given `match`.
pub fn is_unpaired(workload: &Workload, metadata: &Marks, sources: &Sources, cx: &Context) -> bool {
    workload.consumes(&sources.name)
        && !workload.excludes(&sources.name)
        && Maps { metadata, template: &workload.template }.rule(cx.trigger(workload, sources)).is_none()
}

/// `secrets` holds the sources of each Secret that the workload references, or of the Secret itself.
pub fn plan(object: &Object, secrets: &[Sources], cx: &Context) -> Option<Plan> {
    match object {
        Object::Workload(workload) => plan_workload(workload, secrets, cx),
        Object::Secret(secret) => plan_secret(secret, secrets.first()?, cx),
        _ => None,
    }
}

pub fn plan_workload(workload: &Workload, secrets: &[Sources], cx: &Context) -> Option<Plan> {
    let marks = &workload.marks;
    if workload.deleting {
        return None;
    }
    if marks.is_ours(Mark::Search) {
        // Only the object's own content withdraws: a replica whose index lags must not undo another's work.
        let reason = match obstacle(workload) {
            _ if workload.opts_out() => "the workload opts out",
            Some(Obstacle::Overrides(_)) => "it would override an auto: \"false\"",
            Some(_) => "it would hide the pod template's Reloader annotations",
            None => return None,
        };
        return Some(Plan::Withdraw { half: Some(Mark::Search), reason });
    }
    let unpaired = secrets.iter().filter(|sources| cx.rotates(sources) && is_unpaired(workload, marks, sources, cx));
    let secrets: Vec<_> = unpaired.map(|sources| sources.name.clone()).collect();
    if !secrets.is_empty() && can_wire(workload, cx) {
        return Some(Plan::Wire { half: Mark::Search, secrets });
    }
    stray_marker(marks, marks.has(Mark::Search) || workload.opts_out())
}

/// Whether we would add `search`, should the workload turn out to need it.
pub fn can_wire(workload: &Workload, cx: &Context) -> bool {
    let headroom = if workload.id.kind == Kind::Deployment { REPLICA_SET_HEADROOM } else { 0 };
    cx.inject
        && cx.policy.covers(workload)
        && !workload.deleting
        && !workload.opts_out()
        && obstacle(workload).is_none()
        && can_annotate(&workload.marks, workload.annotation_bytes + headroom, Mark::Search, cx)
}

pub fn plan_secret(secret: &Secret, sources: &Sources, cx: &Context) -> Option<Plan> {
    let marks = &secret.marks;
    if secret.deleting {
        return None;
    }
    if marks.is_ours(Mark::Match) {
        return opts_out(marks).then_some(Plan::Withdraw { half: Some(Mark::Match), reason: "the Secret opts out" });
    }
    let wanted = cx.inject && cx.rotates(sources) && !opts_out(marks);
    if wanted && can_annotate(marks, secret.annotation_bytes, Mark::Match, cx) {
        return Some(Plan::Wire { half: Mark::Match, secrets: vec![sources.name.clone()] });
    }
    stray_marker(marks, opts_out(marks))
}

/// The annotations of ours that an object carries.
pub fn ours(object: &Object) -> Vec<Mark> {
    let (marks, half) = match object {
        Object::Workload(workload) => (&workload.marks, Mark::Search),
        Object::Secret(secret) => (&secret.marks, Mark::Match),
        _ => return Vec::new(),
    };
    let held =
        [(half, marks.is_ours(half)), (Mark::Wired, marks.is_set(Mark::Wired)), (Mark::Stamp, marks.has(Mark::Stamp))];
    held.into_iter().filter_map(|(mark, held)| held.then_some(mark)).collect()
}

/// The rule by which Reloader would restart the workload, were these the marks on its metadata and on the Secret.
pub fn rule_now(
    workload: &Workload,
    metadata: &Marks,
    sources: &Sources,
    on_secret: &Marks,
    cx: &Context,
) -> Option<Rule> {
    let trigger = Trigger { has_match: on_secret.is_set(Mark::Match), ..cx.trigger(workload, sources) };
    let is_heeded = !on_secret.is_set(Mark::Ignore) && !workload.excludes(&sources.name);
    Maps { metadata, template: &workload.template }.rule(trigger).filter(|_| is_heeded)
}

/// Whether a rotation restarts the workload now, and will not once our annotations are off the chosen objects.
pub fn loses_pairing(workload: &Workload, sources: &Sources, is_chosen: impl Fn(&Id) -> bool, cx: &Context) -> bool {
    let Some(secret) = &sources.secret else {
        // Its ExternalSecret has not synced yet, and the Secret will come with no `match` of ours.
        return false;
    };
    let restarts = |metadata: &Marks, on_secret: &Marks| rule_now(workload, metadata, sources, on_secret, cx).is_some();
    let left = |id, marks: &Marks, half| if is_chosen(id) { marks.without_ours(half) } else { marks.clone() };
    restarts(&workload.marks, &secret.marks)
        && !restarts(&left(&workload.id, &workload.marks, Mark::Search), &left(&secret.id, &secret.marks, Mark::Match))
}

/// Whether both annotations fit, and overwrite no value that someone else set.
fn can_annotate(marks: &Marks, bytes: usize, half: Mark, cx: &Context) -> bool {
    let size = |mark| if marks.has(mark) { 0 } else { cx.key(mark).len() + "true".len() };
    !marks.has(half)
        && marks.get(Mark::Wired).is_none_or(|value| value == "true")
        && bytes + size(half) + size(Mark::Wired) <= ANNOTATION_LIMIT
}

/// Left in place, `wired` would claim whatever `search` or `match` the user writes next. The mere absence of its
/// annotation is not enough, since that may stand under a renamed key that we have yet to learn.
fn stray_marker(marks: &Marks, overruled: bool) -> Option<Plan> {
    (overruled && marks.is_set(Mark::Wired))
        .then_some(Plan::Withdraw { half: None, reason: "the annotation it marked is not ours" })
}

#[cfg(test)]
mod tests;
