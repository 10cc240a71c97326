//! The facts that `explain` gives about a Secret and each of its consumers. `-o json` prints them as they are.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use crate::cluster::snapshot::Snapshot;
use crate::model::assessment::no_reloader;
use crate::model::policy::Context;
use crate::model::reloader::{AnnotationMaps, Rule, Watched};
use crate::model::resource::annotations::Annotation;
use crate::model::resource::external_secret::Refresh;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;
use crate::model::staleness::stamp::{self, Change};
use crate::model::staleness::{self, Freshness, SecretChange};
use crate::model::wiring::{self, Obstacle};

#[derive(Serialize)]
pub struct Explained {
    #[serde(flatten)]
    pub id: Id,
    pub exists: bool,
    pub managed: bool,
    pub has_match: bool,
    /// The latest that the data can have changed.
    pub last_change: Option<Timestamp>,
    /// It did change then.
    pub change_proven: bool,
    pub external_secrets: Vec<Writer>,
    pub consumers: Vec<Pair>,
}

#[derive(Serialize)]
pub struct Writer {
    pub name: Arc<str>,
    pub refresh: String,
    pub last_sync: Option<Timestamp>,
    pub failure: Option<Box<str>>,
}

#[derive(Serialize)]
pub struct Pair {
    #[serde(flatten)]
    pub id: Id,
    pub restarts: bool,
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

impl Explained {
    pub fn of(sources: &SecretWithWriters, consumers: Vec<Pair>, cx: &Context) -> Self {
        let change = sources.secret.as_deref().and_then(stamp::last_change);
        let writers = sources.writers.iter().map(|writer| Writer {
            name: writer.id.name.clone(),
            refresh: match &writer.refresh {
                Refresh::Every(interval) => format!("every {interval}"),
                Refresh::OnChange => "when it is changed".to_owned(),
                Refresh::Never(setting) => format!("never ({setting})"),
            },
            last_sync: writer.synced_at,
            failure: writer.failure.clone(),
        });
        Self {
            id: Id::new(Kind::Secret, cx.namespace, &sources.name),
            exists: sources.secret.is_some(),
            managed: sources.is_managed(cx.policy.producers),
            has_match: sources.annotations().is_set(Annotation::Match),
            last_change: change.map(Change::time),
            change_proven: matches!(change, Some(Change::At(_))),
            external_secrets: writers.collect(),
            consumers,
        }
    }
}

impl Pair {
    pub fn of(
        workload: &Workload,
        sources: &SecretWithWriters,
        last_rollout: Option<String>,
        snapshot: &Snapshot,
        cx: &Context,
    ) -> Self {
        let verdict = match wiring::rule_now(workload, &workload.annotations, sources, &sources.annotations(), cx) {
            None => Err(why_not(workload, sources, cx)),
            Some(rule) => {
                let rule = describe(rule, workload);
                let absent = no_reloader(workload, sources, cx).filter(|_| snapshot.searched_everywhere);
                let held = workload
                    .rollout_block
                    .filter(|rollout_block| !rollout_block.ends_by_itself(cx.now))
                    .map(|rollout_block| staleness::describe(rollout_block, cx.now));
                absent
                    .map(|finding| finding.message)
                    .or(held)
                    .map_or(Ok(rule.clone()), |but| Err(format!("paired by {rule}, but {but}")))
            }
        };
        let pods = snapshot.index.namespace(cx.namespace).pods_of(workload);
        let pods =
            SecretChange::of(workload, sources, cx).map(|exposure| exposure.pods(workload, pods)).unwrap_or_default();
        let pods = pods.into_iter().map(|(freshness, pod, secret_use)| PodAge {
            name: pod.id.name.clone(),
            container: secret_use.container.clone(),
            started: secret_use.started,
            freshness,
        });
        let restarts = verdict.is_ok();
        Self {
            id: workload.id.clone(),
            restarts,
            reason: verdict.unwrap_or_else(|reason| reason),
            last_rollout,
            pods: pods.collect(),
        }
    }
}

fn describe(rule: Rule, workload: &Workload) -> String {
    let (place, _) = AnnotationMaps { metadata: &workload.annotations, template: &workload.template_annotations }
        .read_for(Watched::Secret);
    let rule = match rule {
        Rule::SearchAndMatch if workload.annotations.is_ours(Annotation::Search) => {
            "search (added by secretwire) and match".to_owned()
        }
        Rule::SearchAndMatch => "search and match".to_owned(),
        Rule::ReloadList => format!("the reload list in {}", place.path()),
        Rule::Auto => format!("auto in {}", place.path()),
        Rule::AutoReloadAll => "Reloader's --auto-reload-all".to_owned(),
    };
    if workload.id.kind.is_job() { format!("{rule}, which runs the job") } else { rule }
}

fn why_not(workload: &Workload, sources: &SecretWithWriters, cx: &Context) -> String {
    let on_secret = sources.annotations();
    let reason = match wiring::obstacle(workload) {
        _ if on_secret.is_set(Annotation::Ignore) => "the Secret has Reloader's ignore",
        _ if workload.excludes(&sources.name) => "the workload excludes this Secret",
        _ if workload.id.kind.is_job() => "each run of a job reads the Secret afresh",
        _ if workload.opts_out() => "the workload opts out",
        _ if !workload.consumes(&sources.name) => "Reloader does not see this kind of reference",
        _ if !wiring::is_unpaired(workload, &workload.annotations, sources, cx) => {
            "the workload has search, but the Secret lacks match"
        }
        Some(Obstacle::BadSearch) => "its search has a value that Reloader reads as false",
        Some(Obstacle::Hides(annotation) | Obstacle::Overrides(annotation)) => {
            return format!("it has no search, which would switch off its {}", cx.key(annotation));
        }
        None if on_secret.is_set(Annotation::Match) => "the Secret has match, but the workload lacks search",
        None => "neither search nor match is there",
    };
    reason.to_owned()
}
