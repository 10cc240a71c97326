//! A whole index judged at once, for reports: every finding, the counts, and what could not be checked.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use crate::model::findings::finding::{Code, Finding};
use crate::model::index::Index;
use crate::model::index::namespace::Namespace;
use crate::model::policy::Context;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;
use crate::model::staleness::{SecretChange, Unknown};
use crate::model::{findings, wiring};

/// What the index is known to hold.
#[derive(Clone, Copy)]
pub struct Visibility {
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
    pub fn of<'a>(
        index: &Index,
        objects: impl IntoIterator<Item = &'a Object>,
        visibility: Visibility,
        now: Timestamp,
    ) -> Self {
        let mut assessment = Self::default();
        for object in objects {
            let cx = index.context_for_report(&object.id().namespace, now);
            assessment.add(object, index.namespace(cx.namespace), visibility, &cx);
        }
        assessment.patches.sort_by(|a, b| a.id.cmp(&b.id));
        assessment
    }

    fn add(&mut self, object: &Object, namespace: &Namespace, visibility: Visibility, cx: &Context) {
        let mut findings = findings::findings(object, namespace, cx);
        let secrets = namespace.sources_for(object);
        match object {
            Object::Workload(workload) => {
                // An operator's hash may cover any Secret, so these are listed whether or not one is managed.
                findings.extend(workload.input_hash.as_ref().and_then(|_| findings::operator_managed(workload)));
                self.add_workload(workload, &secrets, namespace, visibility, cx);
                let has = |code| findings.iter().any(|finding| finding.code == code);
                self.counts.stale += usize::from(has(Code::Stale));
                self.counts.possibly_stale += usize::from(has(Code::PossiblyStale) && !has(Code::Stale));
            }
            Object::ExternalSecret(writer) if !cx.inject => {
                let lacks = findings
                    .extract_if(.., |finding| finding.code == Code::MissingMatch && !visibility.secrets)
                    .count()
                    > 0;
                if let Some(sources) = secrets.first().filter(|sources| lacks || sources.has_unknown_annotations()) {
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
        secrets: &[SecretWithWriters],
        namespace: &Namespace,
        visibility: Visibility,
        cx: &Context,
    ) {
        let id = &workload.id;
        let consumed =
            |sources: &&SecretWithWriters| sources.is_managed(cx.policy.producers) && workload.consumes(&sources.name);
        let managed: Vec<_> = secrets.iter().filter(consumed).collect();
        if workload.borrows_template && cx.policy.covers(workload) {
            self.unchecked
                .insert(format!("{id}: it takes its pod template from workloadRef, which Reloader does not follow"));
        }
        let is_read = |name: &str| {
            namespace.pods_of(workload).iter().flat_map(|pod| &pod.secret_uses).any(|r| *r.secret == *name)
        };
        let is_gone =
            |sources: &&SecretWithWriters| sources.secret.is_none() && visibility.secrets && is_read(&sources.name);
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
        let metadata = wiring::after(&workload.annotations, wiring::plan_workload(workload, secrets, cx).as_ref());
        let is_unpaired = |sources: &&&SecretWithWriters| {
            wiring::is_unpaired(workload, &metadata, sources, cx)
                || (visibility.secrets && findings::missing_match(sources, [workload], cx).is_some())
        };
        if workload.opts_out() || wanted.is_empty() {
            self.counts.opted_out += 1;
        } else {
            *(if wanted.iter().any(is_unpaired) { &mut self.counts.unpaired } else { &mut self.counts.paired }) += 1;
            wanted.iter().for_each(|sources| self.add_reloader(workload, sources, visibility, cx));
        }

        for sources in managed.iter().filter(|_| visibility.pods) {
            match SecretChange::of(workload, sources, cx) {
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

    fn add_reloader(&mut self, workload: &Workload, sources: &SecretWithWriters, visibility: Visibility, cx: &Context) {
        let (Some(searched_everywhere), Some(finding)) = (visibility.reloader, no_reloader(workload, sources, cx))
        else {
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
pub fn no_reloader(workload: &Workload, sources: &SecretWithWriters, cx: &Context) -> Option<Finding> {
    let finding =
        |subject: &Id, message: &str, fix: &str| Finding::new(subject, Code::NoReloader, message.into(), fix.into());
    let mut installations: Vec<_> = cx.reloader.covering(cx.namespace, cx.labels).collect();
    if installations.is_empty() {
        let subject = Id::new(Kind::Namespace, cx.namespace, cx.namespace);
        let fix = "install Reloader, or check its replicas and its flags for namespaces and Secrets";
        return Some(finding(&subject, "no running Reloader restarts workloads in this namespace", fix));
    }
    if let Some(secret) = &sources.secret {
        installations.retain(|installation| installation.resource_selector.matches(&secret.labels));
        if installations.is_empty() {
            let fix = "give the Secret the labels that Reloader selects";
            return Some(
                finding(&secret.id, "Reloader's --resource-label-selector leaves it out", fix).about(&sources.name),
            );
        }
    }
    let kind = workload.id.kind;
    let flag = kind.workload_info()?.reloader_flag?;
    (!installations.iter().any(|installation| installation.kinds.contains(&kind))).then(|| {
        finding(
            &workload.id,
            &format!("Reloader does not look at {kind}s"),
            &format!("run Reloader with --{flag}=true"),
        )
    })
}
