//! Warnings, and the few findings that become a denial.
//!
//! A request is denied only for a fault that is new, that this very object can mend, and that a live read confirms.
//! No write of a Secret and no rollback is ever denied.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::answer::{Answer, Decision, notice};
use super::live_read::LiveRead;
use super::rollback::Rollback;
use super::surroundings::Surroundings;
use super::{Next, Review};
use crate::model::findings::code::Code;
use crate::model::findings::finding::Finding;
use crate::model::index::namespace::Namespace;
use crate::model::policy::{Validate, bad_mode_label};
use crate::model::resource::annotations::Annotation;
use crate::model::resource::object::Object;
use crate::model::resource::secret::{Secret, SecretWithWriters};

/// The API server cuts warnings short past 4,096 characters in all, from every webhook together.
const MAX_LINES: usize = 8;
const MAX_AUDITED: usize = 32;

/// A denial that rests on the index alone.
pub struct PendingDenial {
    answer: Answer,
    judgement: Judgement,
}

/// What the API server says of the things behind a pending denial.
pub struct Confirmation {
    /// The namespace's labels, and the Secrets that were asked for.
    pub live: Arc<Namespace>,
    /// Those of the surroundings' dependents that still exist.
    pub dependents: Namespace,
    pub rollback: Rollback,
}

struct Judgement {
    findings: Vec<Finding>,
    /// The findings that call for a denial.
    faults: Vec<Finding>,
}

pub(super) fn validate(review: &Review, around: &Surroundings, mut answer: Answer) -> Next {
    if around.labels.is_none() || around.in_doubt {
        answer.audit.insert("unchecked", "a live read failed, or was over the rate limit".to_owned());
        if answer.decision == Decision::Allowed {
            answer.decision = Decision::Unchecked;
        }
    }
    if around.validate_mode() == Validate::Off {
        return Next::Answer(finish(answer, &[], &[], around));
    }
    // With no access to Secrets each plain one is looked up, so reaching the rate limit is ordinary.
    if around.in_doubt && around.visibility.secrets {
        answer.warnings.push(notice("a Secret that this references could not be looked up, and is unchecked"));
    }
    let judgement = judge(review, around);
    if judgement.faults.is_empty() {
        Next::Answer(finish(answer, &judgement.findings, &[], around))
    } else {
        Next::Confirm(PendingDenial { answer, judgement })
    }
}

impl PendingDenial {
    pub fn live_read(&self) -> LiveRead {
        LiveRead { labels: true, secrets: self.secrets(), confirms: true, ..LiveRead::default() }
    }

    fn secrets(&self) -> BTreeSet<Arc<str>> {
        self.judgement.faults.iter().filter_map(|fault| fault.secret.clone()).collect()
    }

    /// `confirmation` is `None` when a read failed or took too long.
    pub fn conclude(mut self, review: &Review, mut around: Surroundings, confirmation: Option<Confirmation>) -> Answer {
        let Some(confirmation) = confirmation.filter(|confirmation| confirmation.live.labels.is_some()) else {
            self.answer.warnings.push(notice("not denied, as a live read could not confirm the fault"));
            return finish(self.answer, &self.judgement.findings, &[], &around);
        };
        around.labels = confirmation.live.labels.clone();
        around.learn(&confirmation.live, review.object, &self.secrets());
        around.dependents = confirmation.dependents;
        if confirmation.rollback == Rollback::Yes || around.validate_mode() != Validate::Deny || !around.is_in_scope() {
            return finish(self.answer, &self.judgement.findings, &[], &around);
        }
        let Judgement { findings, mut faults } = judge(review, &around);
        // One that shows only now rests on things that were not read again.
        faults.retain(|fault| fault.is_among(&self.judgement.faults));
        if confirmation.rollback == Rollback::HelmUnknown && !faults.is_empty() {
            self.answer.warnings.push(notice("not denied, as only access to Secrets could rule out a Helm rollback"));
            faults.clear();
        }
        finish(self.answer, &findings, &faults, &around)
    }
}

fn judge(review: &Review, around: &Surroundings) -> Judgement {
    let changed = without_copied_annotations(review, &around.secrets);
    let secrets = changed.as_deref().unwrap_or(&around.secrets);
    let findings = around.findings(review.object, secrets);
    let mut faults = Vec::new();
    if around.validate_mode() == Validate::Deny && !matches!(review.object, Object::Secret(_)) {
        faults.extend(findings.iter().filter(|finding| is_own_fault(finding, review.object)).cloned());
    }
    if !faults.is_empty() && review.old.is_some() {
        match review.old_object() {
            Some(old) => {
                // A fault that was accepted is no new one, when its acceptance is taken off.
                let earlier: Vec<_> = around.evaluate(old, &secrets_of_old(old, secrets)).all().cloned().collect();
                faults.retain(|fault| !fault.is_among(&earlier));
            }
            // Without the old object nothing can be shown to be new.
            None => faults.clear(),
        }
    }
    Judgement { findings, faults }
}

/// A slip that costs no Secret its restarts is only warned of, unless it crashes Reloader.
fn is_own_fault(finding: &Finding, object: &Object) -> bool {
    let does_harm = finding.secret.is_some() || finding.code == Code::BadPattern;
    finding.subject == *object.id() && finding.code.may_be_denied() && does_harm
}

/// The Secrets to judge the old version by. Only those that the new version has too can show a fault to be old.
fn secrets_of_old(old: &Object, secrets: &[SecretWithWriters]) -> Vec<SecretWithWriters> {
    let Object::ExternalSecret(writer) = old else { return secrets.to_vec() };
    let Some(name) = &writer.target else { return Vec::new() };
    let same = secrets.iter().find(|secret| secret.name == *name);
    let mut target = same.cloned().unwrap_or_else(|| SecretWithWriters::unknown(name));
    target.include(old);
    vec![target]
}

/// For the update of an ExternalSecret: ESO takes off the Secret what the old version put there and the new one does not.
fn without_copied_annotations(review: &Review, secrets: &[SecretWithWriters]) -> Option<Vec<SecretWithWriters>> {
    if !matches!(review.object, Object::ExternalSecret(_)) {
        return None;
    }
    let Object::ExternalSecret(old) = review.old_object()? else { return None };
    let secret = secrets.iter().find(|secret| old.target.as_ref() == Some(&secret.name))?;
    let stored = secret.stored.as_deref().filter(|stored| !stored.annotations.is_set(Annotation::Wired))?;
    let stored = Secret { annotations: stored.annotations.without(&old.copied), ..stored.clone() };
    Some(vec![SecretWithWriters { stored: Some(Arc::new(stored)), ..secret.clone() }])
}

/// Puts the findings into the answer, and denies the request if there are faults.
fn finish(mut answer: Answer, findings: &[Finding], faults: &[Finding], around: &Surroundings) -> Answer {
    if !faults.is_empty() {
        answer.decision = Decision::Denied;
        answer.message = Some(first_lines(faults.iter().map(Finding::sentence), |more| more).join("\n"));
        answer.audit.insert("decision", "denied".to_owned());
        // Nothing is stored, so nothing was added.
        answer.patch = None;
        answer.warnings.clear();
        answer.audit.remove("change");
    } else if !findings.is_empty() {
        answer.audit.insert("decision", "warned".to_owned());
        if answer.decision != Decision::Patched {
            answer.decision = Decision::Warned;
        }
    }
    if !findings.is_empty() {
        let entry = |finding: &Finding| format!("{}:{}", finding.code, finding.secret.as_deref().unwrap_or("-"));
        answer.audit.insert("findings", findings.iter().take(MAX_AUDITED).map(entry).collect::<Vec<_>>().join(","));
        let not_denied = findings.iter().filter(|finding| !faults.contains(finding));
        answer.warnings.extend(first_lines(not_denied.map(Finding::warning), notice));
    }
    answer.warnings.extend(around.labels.as_deref().and_then(bad_mode_label).map(notice));
    let lack = around.context().obstacle_to_delivery().filter(|_| around.context().asks_for_delivery());
    answer
        .warnings
        .extend(lack.map(|lack| notice(format!("restarts=secretwire needs {lack}, so Reloader's wiring stays"))));
    answer
}

/// `last_line` words the count of those that are left out.
fn first_lines(mut all: impl Iterator<Item = String>, last_line: impl Fn(String) -> String) -> Vec<String> {
    let mut lines: Vec<_> = all.by_ref().take(MAX_LINES).collect();
    let more = all.count();
    if more > 0 {
        lines.push(last_line(format!("and {more} more findings")));
    }
    lines
}
