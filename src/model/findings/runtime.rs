//! Findings about what runs, or is about to, as against how it is annotated.

use crate::model::findings::finding::{Code, Finding};
use crate::model::index::namespace::Namespace;
use crate::model::policy::Context;
use crate::model::reloader::Rule;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::data_keys::{Presence, presence};
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::kind::Kind;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;
use crate::model::staleness::stamp::Change;
use crate::model::staleness::{self, Freshness};
use crate::model::text::quote;
use crate::model::wiring;

/// The keys that a workload needs of one Secret to start, with what is known of each.
pub fn required_keys<'a>(
    workload: &'a Workload,
    sources: &'a SecretWithWriters,
) -> impl Iterator<Item = (&'a str, Presence)> {
    let keys = workload.reference(&sources.name).filter(|_| !workload.is_ignored() && !workload.deleting);
    keys.into_iter().flat_map(|reference| &reference.required_keys).map(|key| (&**key, presence(sources, key)))
}

pub fn missing_key(workload: &Workload, sources: &SecretWithWriters, cx: &Context) -> Option<Finding> {
    let missing: Vec<_> =
        required_keys(workload, sources).filter(|&(_, found)| found <= Presence::NotWritten).collect();
    let &(key, found) = missing.first().filter(|_| cx.policy.covers(workload))?;
    let (id, name) = (&workload.id, &sources.name);
    let more = if missing.len() > 1 { format!(" and {} more", missing.len() - 1) } else { String::new() };
    let keys = format!("key {}{more}", quote(key));
    let lack = if found == Presence::Missing { "lacks" } else { "is not written with" };
    let message = format!("Secret {name} {lack} {keys}, so the next pod of {} {} will not start", id.kind, id.name);
    let fix = format!("supply {keys}, or stop requiring it in {} {}", id.kind, id.name);
    Some(Finding::new(id, Code::MissingKey, message, fix).about(name))
}

pub fn stale(workload: &Workload, secrets: &[SecretWithWriters], namespace: &Namespace, cx: &Context) -> Vec<Finding> {
    let judge = |exposure: staleness::SecretChange| {
        let pods = exposure.pods(workload, namespace.pods_of(workload));
        let &(worst, pod, secret_use) =
            pods.iter().max_by_key(|(freshness, ..)| *freshness).filter(|p| p.0 > Freshness::Fresh)?;
        let count = pods.iter().filter(|(freshness, ..)| *freshness == worst).count();
        let (name, time) = (&exposure.secret, exposure.change.time());
        let who =
            if pods.len() == 1 { format!("pod {}", pod.id.name) } else { format!("{count} of {} pods", pods.len()) };
        let message = match exposure.change {
            Change::NoLaterThan(_) if secret_use.started < time => {
                format!("{who} started before Secret {name} was last written, at {time}")
            }
            Change::At(_) if worst == Freshness::Stale => {
                format!("{who} started before Secret {name} changed, at {time}")
            }
            Change::At(_) if secret_use.refreshed && secret_use.started < time => {
                format!("{who} may not have read the files of Secret {name} again since {time}")
            }
            _ => format!("{who} started too close to the last write of Secret {name}, at {time}, to tell"),
        };
        let (code, flag) =
            if worst == Freshness::Stale { (Code::Stale, "") } else { (Code::PossiblyStale, " --possibly-stale") };
        let fix = match staleness::restraint(workload, std::slice::from_ref(&exposure), cx.now) {
            Some(reason) => format!("replace its pods yourself, as {reason}"),
            None => format!("run secretwire restart -n {}{}{flag}", workload.id.namespace, cx.policy.flags),
        };
        Some(Finding::new(&workload.id, code, message, fix).about(name))
    };
    staleness::changes(workload, secrets, cx).into_iter().filter_map(judge).collect()
}

/// A CronJob's own Jobs are left out, as it is the one to change.
pub fn runs_job(job: &Workload, sources: &SecretWithWriters, cx: &Context) -> Option<Finding> {
    let mut on_secret = sources.annotations();
    if cx.inject && cx.rotates(sources) {
        on_secret.put(Annotation::Match, Some("true"));
    }
    let is_own = job.owner.as_ref().is_none_or(|owner| !owner.starts_with("CronJob/")) && !job.is_ignored();
    let fires = wiring::rule_now(job, &job.annotations, sources, &on_secret, cx) == Some(Rule::SearchAndMatch);
    (is_own && fires && sources.is_managed(cx.policy.producers)).then(|| {
        let name = &sources.name;
        let message = format!("Reloader would run this {} when Secret {name} rotates", job.id.kind);
        let fix = format!("remove its search, or add {name} to {}", cx.key(Annotation::SecretExclude));
        Finding::new(&job.id, Code::RunsJob, message, fix).about(name)
    })
}

pub fn operator_managed(workload: &Workload) -> Option<Finding> {
    let message = match (&workload.input_hash, &workload.owner) {
        (Some(key), _) => format!("an operator stamps {key} on it, and may restart it or revert a restart"),
        (None, Some(owner)) => format!("{owner} owns it, and may restart it or revert a restart"),
        (None, None) => return None,
    };
    let fix = "check whether the operator restarts it when its Secrets change".to_owned();
    (!workload.is_ignored() && !workload.deleting)
        .then(|| Finding::new(&workload.id, Code::OperatorManaged, message, fix))
}

pub fn sync_findings(writer: &ExternalSecret, namespace: &Namespace, cx: &Context) -> Vec<Finding> {
    let Some(target) = writer.target.as_ref().filter(|_| !writer.deleting) else { return Vec::new() };
    let mut findings = Vec::new();
    if let Some(reason) = &writer.failure {
        let message = format!("it is not Ready ({reason}), so rotations do not reach Secret {target}");
        let fix = format!("see kubectl -n {} describe externalsecret {}", writer.id.namespace, writer.id.name);
        findings.push(Finding::new(&writer.id, Code::SyncFailing, message, fix).about(target));
    }
    let restarts =
        |workload: &Workload| workload.consumes(target) && !workload.opts_out() && workload.id.kind != Kind::Job;
    if let Some(interval) = writer.period().filter(|_| writer.has_generator && !writer.immutable)
        && cx.rotates(&namespace.sources(target))
        && namespace.consumers(target).any(restarts)
    {
        let message =
            format!("a generator gives Secret {target} new data every {interval}, and its consumers restart each time");
        let fix = "lengthen refreshInterval, or use refreshPolicy: OnChange".to_owned();
        findings.push(Finding::new(&writer.id, Code::RestartsOften, message, fix).about(target));
    }
    findings
}
