//! What `explain` tells of a Secret and each of its consumers. `-o json` prints them as they are.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use crate::model::findings::no_reloader;
use crate::model::index::namespace::Namespace;
use crate::model::pairing::{Doubt, Gap, Obstacle, OptOut, Pair, Pairing};
use crate::model::policy::{Context, ReloaderSearch};
use crate::model::reloader::rules::{Rule, WatchedType};
use crate::model::resource::annotations::{Annotation, Annotations};
use crate::model::resource::external_secret::Refresh;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;
use crate::model::staleness::stamp::{self, Change};
use crate::model::staleness::{Freshness, SecretChange};
use crate::model::text::quote;

#[derive(Serialize)]
pub struct Explained {
    #[serde(flatten)]
    pub id: Id,
    pub exists: bool,
    /// Secrets cannot be listed, so nothing here is known but what the ExternalSecrets say.
    pub hidden: bool,
    pub managed: bool,
    pub has_match: bool,
    /// The latest that the data can have changed.
    pub last_change: Option<Timestamp>,
    /// It did change then.
    pub change_proven: bool,
    pub external_secrets: Vec<Writer>,
    pub consumers: Vec<Consumer>,
}

#[derive(Serialize)]
pub struct Writer {
    pub name: Arc<str>,
    pub refresh: String,
    pub last_sync: Option<Timestamp>,
    pub failure: Option<Box<str>>,
}

#[derive(Serialize)]
pub struct Consumer {
    #[serde(flatten)]
    pub id: Id,
    /// False where it is unknown, too.
    pub restarts: bool,
    /// What Reloader's rules say. A paired workload may still not restart, as when it is paused.
    #[serde(serialize_with = "by_name")]
    pub pairing: Pairing,
    pub reason: String,
    pub last_rollout: Option<String>,
    pub pods: Vec<PodAge>,
}

#[derive(Serialize)]
pub struct PodAge {
    pub name: Arc<str>,
    pub container: Box<str>,
    pub started: Timestamp,
    pub freshness: Freshness,
}

fn by_name<S: serde::Serializer>(pairing: &Pairing, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(pairing.name())
}

impl Explained {
    pub fn of(secret: &SecretWithWriters, consumers: Vec<Consumer>, cx: &Context) -> Self {
        let change = secret.stored.as_deref().and_then(stamp::last_change);
        let writers = secret.writers.iter().map(|writer| Writer {
            name: writer.id.name.clone(),
            refresh: match &writer.refresh {
                Refresh::Every(interval, _) => format!("every {interval}"),
                Refresh::OnChange => "when it is changed".to_owned(),
                Refresh::Never(setting) => format!("never ({setting})"),
            },
            last_sync: writer.synced_at,
            failure: writer.failure.clone(),
        });
        Self {
            id: Id::new(Kind::Secret, cx.namespace, &secret.name),
            hidden: cx.is_hidden(secret),
            exists: secret.stored.is_some(),
            managed: secret.is_managed(cx.policy.producers),
            has_match: secret.annotations().is_set(Annotation::Match),
            last_change: change.map(Change::time),
            change_proven: matches!(change, Some(Change::At(_))),
            external_secrets: writers.collect(),
            consumers,
        }
    }
}

impl Consumer {
    pub fn of(
        workload: &Workload,
        secret: &SecretWithWriters,
        last_rollout: Option<String>,
        namespace: &Namespace,
        cx: &Context,
    ) -> Self {
        let pair = Pair::new(workload, secret);
        let pairing = pair.pairing(cx);
        let reason = reason(&pair, pairing, cx);
        let (restarts, reason) = match hindrance(workload, secret, cx) {
            Some(hindrance) if pairing.restarts() => (false, format!("paired by {reason}, but {hindrance}")),
            _ => (pairing.restarts(), reason),
        };
        let mut pods = Vec::new();
        if let Ok(change) = SecretChange::of(workload, secret, cx) {
            for (freshness, pod, used) in change.pods(workload, namespace.pods_of(workload)) {
                let (name, container) = (pod.id.name.clone(), used.container.clone());
                pods.push(PodAge { name, container, started: used.started, freshness });
            }
        }
        Self { id: workload.id.clone(), restarts, pairing, reason, last_rollout, pods }
    }
}

/// What keeps the pods of a paired workload from being replaced.
fn hindrance(workload: &Workload, secret: &SecretWithWriters, cx: &Context) -> Option<String> {
    if cx.visibility.reloader == ReloaderSearch::Complete
        && let Some(finding) = no_reloader(workload, secret, cx)
    {
        return Some(finding.message);
    }
    if workload.reload_needs_promotion() {
        return Some("it keeps its old pods until someone promotes the new ones".to_owned());
    }
    workload.blocked(cx.now).filter(|blocked| !blocked.ends_by_itself).map(|blocked| blocked.to_string())
}

fn reason(pair: &Pair, pairing: Pairing, cx: &Context) -> String {
    match pairing {
        Pairing::Restarts(rule) if pair.workload.id.kind.is_job() => {
            format!("{}, which runs the job", describe_rule(pair, rule))
        }
        Pairing::Restarts(rule) => describe_rule(pair, rule),
        Pairing::OptedOut(opt_out) => describe_opt_out(pair, opt_out, cx),
        Pairing::Unpaired(gap) => describe_gap(pair, gap, cx),
        Pairing::Unknown(Doubt::SecretHidden) => {
            "the workload has search; whether the Secret has match is unknown, as you may not list Secrets".to_owned()
        }
        Pairing::Unknown(Doubt::RenderedByEso) => {
            "the workload has search; whether the Secret gets match is unknown until ESO renders its annotations"
                .to_owned()
        }
    }
}

fn describe_rule(pair: &Pair, rule: Rule) -> String {
    let (place, _) = pair.maps().read_for(WatchedType::Secret);
    match rule {
        Rule::SearchAndMatch if pair.on_workload.is_ours(Annotation::Search) => {
            "search (added by secretwire) and match".to_owned()
        }
        Rule::SearchAndMatch => "search and match".to_owned(),
        Rule::ReloadList => format!("the reload list in {}", place.path()),
        Rule::Auto => format!("auto in {}", place.path()),
        Rule::AutoReloadAll => "Reloader's --auto-reload-all".to_owned(),
    }
}

fn describe_opt_out(pair: &Pair, opt_out: OptOut, cx: &Context) -> String {
    let (workload, secret) = (&pair.workload.id, pair.secret);
    match opt_out {
        OptOut::Workload(by) => {
            format!("{} {} opts out by {}", workload.kind, workload.name, spell(by, pair.on_workload, cx))
        }
        OptOut::PodTemplate(by) => {
            let annotation = spell(by, &pair.workload.template_annotations, cx);
            format!("{} {} opts out by {annotation} on its pod template", workload.kind, workload.name)
        }
        OptOut::Secret(by) => {
            let copier = secret.writers.iter().find(|writer| writer.copied.has(by));
            let origin = copier.map(|writer| format!(", from ExternalSecret {}", writer.id.name)).unwrap_or_default();
            format!("Secret {} opts out by {}{origin}", secret.name, spell(by, &pair.on_secret, cx))
        }
    }
}

/// An annotation with its value, as a manifest has it.
fn spell(annotation: Annotation, among: &Annotations, cx: &Context) -> String {
    format!("{}: {}", cx.key(annotation), quote(among.get(annotation).unwrap_or_default()))
}

fn describe_gap(pair: &Pair, gap: Gap, cx: &Context) -> String {
    match gap {
        Gap::Job => "each run of a job reads the Secret afresh".to_owned(),
        Gap::UnseenReference => "Reloader does not see this kind of reference".to_owned(),
        Gap::UnstableData => {
            "the Secret gets no match, as its data changes at refreshes that rotate nothing".to_owned()
        }
        Gap::NoMatch => "the workload has search, but the Secret lacks match".to_owned(),
        Gap::MisreadMatch => {
            format!("Reloader reads the Secret's {} as false", spell(Annotation::Match, &pair.on_secret, cx))
        }
        Gap::MisreadOnWorkload(annotation) => {
            let (_, annotations) = pair.maps().read_for(WatchedType::Secret);
            format!("Reloader reads the workload's {} as false", spell(annotation, annotations, cx))
        }
        Gap::CannotAddSearch(Obstacle::BadSearch) => describe_gap(pair, Gap::MisreadOnWorkload(Annotation::Search), cx),
        Gap::CannotAddSearch(Obstacle::Hides(other) | Obstacle::Overrides(other)) => {
            format!("it has no search, which would switch off its {}", cx.key(other))
        }
        Gap::NoSearch if pair.on_secret.is_set(Annotation::Match) => {
            "the Secret has match, but the workload lacks search".to_owned()
        }
        Gap::NoSearch if cx.is_hidden(pair.secret) => "the workload lacks search".to_owned(),
        Gap::NoSearch => "neither search nor match is there".to_owned(),
    }
}
