//! A whole index judged at once, for reports: every finding, the counts, and what could not be checked.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use super::evaluate;
use super::finding::{Code, Finding};
use super::index::Index;
use super::namespace::Namespace;
use super::object::{Id, Kind, Object};
use super::policy::Context;
use super::secret::Sources;
use super::staleness::{Exposure, Unknown};
use super::wiring;
use super::workload::Workload;

/// What the index is known to hold.
#[derive(Clone, Copy)]
pub struct Sight {
    pub secrets: bool,
    pub pods: bool,
    /// `None` for manifests, where Reloader is not expected. Otherwise, whether all of the cluster was searched.
    pub reloader: Option<bool>,
}

/// Of the workloads that consume a managed Secret.
#[derive(Default, Serialize)]
pub struct Counts {
    pub paired: usize,
    pub unpaired: usize,
    pub opted_out: usize,
    pub stale: usize,
    pub possibly_stale: usize,
}

impl Counts {
    pub fn total(&self) -> usize {
        self.paired + self.unpaired + self.opted_out
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.paired += other.paired;
        self.unpaired += other.unpaired;
        self.opted_out += other.opted_out;
        self.stale += other.stale;
        self.possibly_stale += other.possibly_stale;
    }
}

#[derive(Serialize)]
pub struct Patch {
    #[serde(flatten)]
    pub id: Id,
    pub change: String,
}

#[derive(Default)]
pub struct Assessment {
    pub findings: BTreeSet<Finding>,
    pub counts: Counts,
    /// What injection would do, where it is taken to be on.
    pub patches: Vec<Patch>,
    pub unchecked: BTreeSet<String>,
}

impl Assessment {
    pub fn of<'a>(index: &Index, objects: impl IntoIterator<Item = &'a Object>, sight: Sight, now: Timestamp) -> Self {
        let mut assessment = Self::default();
        for object in objects {
            let cx = index.context_for_report(&object.id().namespace, now);
            assessment.add(object, index.namespace(cx.namespace), sight, &cx);
        }
        assessment.patches.sort_by(|a, b| a.id.cmp(&b.id));
        assessment
    }

    fn add(&mut self, object: &Object, namespace: &Namespace, sight: Sight, cx: &Context) {
        let mut findings = evaluate::findings(object, namespace, cx);
        let secrets = namespace.sources_for(object);
        match object {
            Object::Workload(workload) => {
                // An operator's hash may cover any Secret, so these are listed whether or not one is managed.
                findings.extend(workload.input_hash.as_ref().and_then(|_| evaluate::operator_managed(workload)));
                self.add_workload(workload, &secrets, namespace, sight, cx);
                let has = |code| findings.iter().any(|finding| finding.code == code);
                self.counts.stale += usize::from(has(Code::Stale));
                self.counts.possibly_stale += usize::from(has(Code::PossiblyStale) && !has(Code::Stale));
            }
            Object::ExternalSecret(writer) if !cx.inject => {
                let lacks =
                    findings.extract_if(.., |finding| finding.code == Code::MissingMatch && !sight.secrets).count() > 0;
                if let Some(sources) = secrets.first().filter(|sources| lacks || sources.has_unknown_marks()) {
                    let why = if lacks { "which cannot be read" } else { "as ESO renders its annotations" };
                    self.unchecked.insert(format!("{}: match on Secret {}, {why}", writer.id, sources.name));
                }
            }
            _ => {}
        }
        if let Some(plan) = wiring::plan(object, &secrets, cx).filter(|_| cx.inject) {
            self.patches.push(Patch { id: object.id().clone(), change: plan.propose(cx) });
        }
        self.findings.extend(findings);
    }

    fn add_workload(
        &mut self,
        workload: &Workload,
        secrets: &[Sources],
        namespace: &Namespace,
        sight: Sight,
        cx: &Context,
    ) {
        let id = &workload.id;
        let consumed = |sources: &&Sources| sources.is_managed(cx.policy.producers) && workload.consumes(&sources.name);
        let managed: Vec<_> = secrets.iter().filter(consumed).collect();
        if workload.borrows_template && cx.policy.covers(workload) {
            self.unchecked
                .insert(format!("{id}: it takes its pod template from workloadRef, which Reloader does not follow"));
        }
        let is_read =
            |name: &str| namespace.pods_of(workload).iter().flat_map(|pod| &pod.readings).any(|r| *r.secret == *name);
        let is_gone = |sources: &&Sources| sources.secret.is_none() && sight.secrets && is_read(&sources.name);
        // Our wiring shows that the workload once had a managed Secret.
        for sources in secrets.iter().filter(is_gone).filter(|sources| sources.is_known() || workload.is_wired()) {
            self.unchecked.insert(format!("{id}: staleness for Secret {}, which does not exist", sources.name));
        }
        if managed.is_empty() || workload.deleting {
            return;
        }
        if !cx.policy.covers(workload) {
            if !id.kind.is_job() && !workload.is_ignored() && !cx.policy.workloads.contains(&id.kind) {
                self.unchecked
                    .insert(format!("{id}: it consumes a managed Secret, and its kind is not in --workloads"));
            }
            return;
        }

        let wanted: Vec<_> = managed.iter().filter(|s| cx.rotates(s) && !workload.excludes(&s.name)).collect();
        let metadata = wiring::after(&workload.marks, wiring::plan_workload(workload, secrets, cx).as_ref());
        let is_unpaired = |sources: &&&Sources| {
            wiring::is_unpaired(workload, &metadata, sources, cx)
                || (sight.secrets && evaluate::missing_match(sources, [workload], cx).is_some())
        };
        if workload.opts_out() || wanted.is_empty() {
            self.counts.opted_out += 1;
        } else {
            *(if wanted.iter().any(is_unpaired) { &mut self.counts.unpaired } else { &mut self.counts.paired }) += 1;
            wanted.iter().for_each(|sources| self.add_reloader(workload, sources, sight, cx));
        }

        for sources in managed.iter().filter(|_| sight.pods) {
            match Exposure::of(workload, sources, cx) {
                Err(Unknown::NoBound) => {
                    let secret = Id::new(Kind::Secret, &id.namespace, &sources.name);
                    self.unchecked.insert(format!("{secret}: staleness, as no field manager owns its data"));
                }
                Ok(_) if workload.has_ready_pods && namespace.pods_of(workload).is_empty() => {
                    self.unchecked.insert(format!("{id}: staleness, as none of its pods was found"));
                }
                _ => {}
            }
        }
    }

    fn add_reloader(&mut self, workload: &Workload, sources: &Sources, sight: Sight, cx: &Context) {
        let (Some(searched_everywhere), Some(finding)) = (sight.reloader, no_reloader(workload, sources, cx)) else {
            return;
        };
        if searched_everywhere {
            self.findings.insert(finding);
        } else {
            self.unchecked.insert("whether a Reloader runs: you may not list Deployments in all namespaces".to_owned());
        }
    }
}

/// Its subject is the widest thing that no Reloader covers, so that one cause gives one finding.
pub fn no_reloader(workload: &Workload, sources: &Sources, cx: &Context) -> Option<Finding> {
    let finding =
        |subject: &Id, message: &str, fix: &str| Finding::new(subject, Code::NoReloader, message.into(), fix.into());
    let mut installs: Vec<_> = cx.reloader.covering(cx.namespace, cx.labels).collect();
    if installs.is_empty() {
        let subject = Id::new(Kind::Namespace, cx.namespace, cx.namespace);
        let fix = "install Reloader, or check its replicas and its flags for namespaces and Secrets";
        return Some(finding(&subject, "no running Reloader restarts workloads in this namespace", fix));
    }
    if let Some(secret) = &sources.secret {
        installs.retain(|install| install.resource_selector.matches(&secret.labels));
        if installs.is_empty() {
            let fix = "give the Secret the labels that Reloader selects";
            return Some(
                finding(&secret.id, "Reloader's --resource-label-selector leaves it out", fix).about(&sources.name),
            );
        }
    }
    (workload.id.kind == Kind::Rollout && !installs.iter().any(|install| install.argo_rollouts)).then(|| {
        finding(&workload.id, "Reloader does not look at Rollouts", "run Reloader with --is-Argo-Rollouts=true")
    })
}
