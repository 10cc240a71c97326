//! Findings about a workload's wiring.

use crate::model::findings::finding::{Code, Finding};
use crate::model::findings::mislabelled;
use crate::model::policy::Context;
use crate::model::reloader::{AnnotationMaps, Place, Trigger, Watched, pattern};
use crate::model::resource::annotations::{Annotation, Annotations, looks_true};
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::{RolloutBlock, Workload};
use crate::model::text::quote;
use crate::model::wiring::{self, Obstacle};

/// `secrets` holds the sources of each Secret that the workload references.
pub fn workload_findings(workload: &Workload, secrets: &[SecretWithWriters], cx: &Context) -> Vec<Finding> {
    if !cx.policy.covers(workload) || workload.deleting || workload.is_ignored() {
        return Vec::new();
    }
    let metadata = wiring::after(&workload.annotations, wiring::plan_workload(workload, secrets, cx).as_ref());
    let judge =
        Judge { workload, maps: AnnotationMaps { metadata: &metadata, template: &workload.template_annotations }, cx };
    // A bad pattern crashes Reloader for everyone, so opting out of restarts does not excuse it.
    let mut findings = judge.bad_patterns();
    if workload.opts_out() {
        return findings;
    }
    for sources in secrets.iter().filter(|sources| cx.rotates(sources) && !workload.excludes(&sources.name)) {
        findings.extend(judge.pairing(sources).map(|finding| finding.about(&sources.name)));
    }
    if !findings.iter().any(|finding| finding.code == Code::BadValue) {
        findings.extend(Watched::ALL.into_iter().find_map(|watched| judge.bad_value(watched)));
    }
    findings.extend(judge.shadowed());
    findings.extend(judge.misplaced());
    findings
}

struct Judge<'a> {
    workload: &'a Workload,
    maps: AnnotationMaps<'a>,
    cx: &'a Context<'a>,
}

impl Judge<'_> {
    fn finding(&self, code: Code, message: String, fix: String) -> Finding {
        Finding::new(&self.workload.id, code, message, fix)
    }

    fn pairing(&self, sources: &SecretWithWriters) -> Option<Finding> {
        let name = &sources.name;
        let trigger = self.cx.trigger(self.workload, sources);
        if self.maps.rule(trigger).is_some() {
            return self.will_not_roll(name);
        }
        if !trigger.referenced {
            self.maps.rule(Trigger { referenced: true, ..trigger })?;
            let message = format!("Reloader does not see this kind of reference to Secret {name}");
            return Some(self.finding(Code::UnseenReference, message, self.list_it(name)));
        }
        if let Some(finding) = self.bad_value(Watched::Secret) {
            return Some(finding);
        }
        let unpaired = format!("nothing restarts it when Secret {name} rotates");
        let (verb, annotation) = match wiring::obstacle(self.workload) {
            Some(Obstacle::Hides(annotation)) => ("hide the pod template's", annotation),
            Some(Obstacle::Overrides(annotation)) => ("override", annotation),
            _ => {
                let fix = format!("add {}: \"true\" to metadata.annotations", self.cx.key(Annotation::Search));
                return Some(self.finding(Code::MissingSearch, unpaired, fix));
            }
        };
        let message = format!("{unpaired}, and search would {verb} {}", self.cx.key(annotation));
        Some(self.finding(Code::CannotWire, message, self.list_it(name)))
    }

    /// The line that pairs one Secret and changes nothing else.
    fn list_it(&self, secret: &str) -> String {
        let (place, annotations) = self.maps.read_for(Watched::Secret);
        let key = self.cx.key(Annotation::SecretReload);
        let map = if place == Place::Template { "the pod template" } else { place.path() };
        if annotations.has(Annotation::SecretReload) {
            format!("add {secret} to {key} in {map}")
        } else {
            format!("add {key}: \"{secret}\" to {map}")
        }
    }

    fn will_not_roll(&self, secret: &str) -> Option<Finding> {
        let (cause, fix) = match self.workload.rollout_block? {
            RolloutBlock::OnDelete => {
                ("OnDelete".to_owned(), "use RollingUpdate in place of OnDelete, or delete the pods")
            }
            RolloutBlock::Partition(n) => {
                (format!("partition {n}"), "set the partition to 0, or delete the pods below it")
            }
            RolloutBlock::Paused => ("a pause".to_owned(), "end the pause with kubectl rollout resume"),
            RolloutBlock::PausedUntil(end) if end > self.cx.now => return None,
            RolloutBlock::PausedUntil(_) => {
                ("an expired Reloader pause".to_owned(), "end Reloader's expired pause with kubectl rollout resume")
            }
        };
        Some(self.finding(
            Code::WillNotRoll,
            format!("{cause} keeps old pods when Secret {secret} rotates"),
            fix.into(),
        ))
    }

    fn bad_value(&self, watched: Watched) -> Option<Finding> {
        let (_, annotations) = self.maps.read_for(watched);
        if reloads_all_of(annotations, watched) {
            return None;
        }
        let (annotation, value) = annotations.iter().find(|&(annotation, value)| match annotation {
            Annotation::Search => value != "true" && annotations.flag(annotation).is_none_or(|meant| meant),
            _ => (annotation == Annotation::Auto || annotation == watched.auto()) && looks_true(value),
        })?;
        let (key, value) = (self.cx.key(annotation), quote(value));
        let message = format!("Reloader reads {key}: {value} as false");
        Some(self.finding(Code::BadValue, message, format!("change {key} from {value} to \"true\"")).at(annotation))
    }

    fn bad_patterns(&self) -> Vec<Finding> {
        let check = |watched: Watched| {
            let entry = quote(pattern::invalid(self.maps.read_for(watched).1.get(watched.reload())?)?);
            let key = self.cx.key(watched.reload());
            let message = format!("{entry} in {key} is no regular expression, which crashes Reloader");
            Some(
                self.finding(Code::BadPattern, message, format!("correct the regular expression {entry} in {key}"))
                    .at(watched.reload()),
            )
        };
        Watched::ALL.into_iter().filter_map(check).collect()
    }

    fn shadowed(&self) -> Vec<Finding> {
        let AnnotationMaps { metadata, template } = self.maps;
        let is_lost = |annotation: Annotation, value: &str, watched: Watched| {
            let redundant = metadata.get(annotation) == Some(value)
                || (template.flag(annotation) == Some(true) && reloads_all_of(metadata, watched));
            // A provider class reads the shared keys too, but few workloads have one.
            let concerned =
                watched != Watched::SecretProviderClass || !matches!(annotation, Annotation::Search | Annotation::Auto);
            concerned
                && watched.annotations().contains(&annotation)
                && self.maps.read_for(watched).0 == Place::Metadata
                && !redundant
        };
        let lost =
            template.iter().filter(|&(annotation, value)| Watched::ALL.iter().any(|&w| is_lost(annotation, value, w)));
        let finding = |annotation| {
            let key = self.cx.key(annotation);
            let message = format!("Reloader ignores the pod template's {key}, as the metadata has its own annotations");
            self.finding(Code::Shadowed, message, format!("move {key} from the pod template to the metadata"))
                .at(annotation)
        };
        lost.map(|(annotation, _)| finding(annotation)).collect()
    }

    fn misplaced(&self) -> Vec<Finding> {
        let AnnotationMaps { metadata, template } = self.maps;
        let mut findings = mislabelled(&self.workload.id, &self.workload.mislabelled, &[metadata, template], self.cx);
        let mut add = |annotation: Annotation, place: &str, home: &str| {
            let key = self.cx.key(annotation);
            let (message, fix) = (format!("{key} does nothing on {place}"), format!("move {key} to {home}"));
            findings.push(self.finding(Code::Misplaced, message, fix).at(annotation));
        };
        if metadata.has(Annotation::Match) || template.has(Annotation::Match) {
            add(Annotation::Match, "a workload", "the Secret");
        }
        if metadata.has(Annotation::Ignore) || template.has(Annotation::Ignore) {
            add(Annotation::Ignore, "a workload", "the Secret, or use secretwire.dev/ignore");
        }
        if template.has(Annotation::SecretExclude) && !metadata.has(Annotation::SecretExclude) {
            add(Annotation::SecretExclude, "a pod template", "metadata.annotations");
        }
        findings
    }
}

fn reloads_all_of(annotations: &Annotations, watched: Watched) -> bool {
    annotations.flag(Annotation::Auto) == Some(true) || annotations.flag(watched.auto()) == Some(true)
}
