//! Accepting a finding by annotations on its subject, and `bad-accept` for annotations that accept nothing.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;

use super::case::{Audience, Case};
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::resource::annotations::{Annotation, Annotations};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::text::{quote, shorten};

const REASON_BYTES: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Accepted {
    pub finding: Finding,
    pub reason: String,
    /// When the finding is back.
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evaluation {
    /// Those that are not accepted.
    pub findings: Vec<Finding>,
    pub accepted: Vec<Accepted>,
}

impl Evaluation {
    /// `annotations` are those in which the finding's subject would accept it.
    pub fn add(&mut self, mut finding: Finding, annotations: Option<&Annotations>, now: Timestamp) {
        let terms =
            annotations.filter(|annotations| names(annotations).any(|name| code_named(name) == Some(finding.code)));
        match terms.map(|annotations| (reason(annotations), until(annotations))) {
            Some((Some(_), Ok(Some(until)))) if until <= now => {
                finding.message += &format!(" (its acceptance ended at {until})");
                self.findings.push(finding);
            }
            Some((Some(reason), Ok(until))) => {
                self.accepted.push(Accepted { finding, reason: shorten(reason, REASON_BYTES), until });
            }
            _ => self.findings.push(finding),
        }
    }

    /// Accepted or not.
    pub fn all(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().chain(self.accepted.iter().map(|accepted| &accepted.finding))
    }
}

fn names(annotations: &Annotations) -> impl Iterator<Item = &str> {
    let list = annotations.get(Annotation::Accept).unwrap_or_default();
    list.split(|c: char| c == ',' || c.is_whitespace()).filter(|name| !name.is_empty())
}

fn code_named(name: &str) -> Option<Code> {
    Code::ALL.iter().copied().find(|&code| code != Code::BadAccept && code.name().eq_ignore_ascii_case(name))
}

fn reason(annotations: &Annotations) -> Option<&str> {
    annotations.get(Annotation::AcceptReason).map(str::trim).filter(|reason| !reason.is_empty())
}

/// A date lasts to its end, and a time with no zone is in UTC. The error has the text that is neither.
fn until(annotations: &Annotations) -> Result<Option<Timestamp>, &str> {
    let Some(text) = annotations.get(Annotation::AcceptUntil).map(str::trim).filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    if let Ok(time) = text.parse() {
        return Ok(Some(time));
    }
    let civil = match text.parse::<Date>() {
        Ok(date) if !text.contains(':') => date.tomorrow().map(DateTime::from),
        _ => text.parse(),
    };
    match civil.and_then(|civil| TimeZone::UTC.to_timestamp(civil)) {
        Ok(time) => Ok(Some(time)),
        // The last day of the year 9999 is past the last time that there is.
        Err(_) if text.starts_with("9999-12-3") => Ok(None),
        Err(_) => Err(text),
    }
}

/// Where an object accepts findings: in its metadata, or else in its pod template.
fn annotations_of(object: &Object) -> Option<&Annotations> {
    match object {
        Object::Workload(workload) if !workload.annotations.has(Annotation::Accept) => {
            Some(&workload.template_annotations)
        }
        _ => object.annotations(),
    }
}

/// The same for a subject in or near a case. An owner whose kind we do not read speaks through its pods.
pub(super) fn annotations_for<'a>(subject: &Id, case: &'a Case) -> Option<&'a Annotations> {
    if subject == case.object.id() {
        let Some(group) = case.pod_group.as_ref().filter(|group| group.workload.is_none()) else {
            return annotations_of(case.object);
        };
        let first = &group.pods.first()?.annotations;
        let agree =
            group.pods.iter().all(|pod| pod.annotations.get(Annotation::Accept) == first.get(Annotation::Accept));
        return agree.then_some(first);
    }
    if subject.kind == Kind::Namespace {
        return case.namespace.annotations.as_ref();
    }
    for secret in case.secrets {
        if let Some(stored) = secret.stored.as_ref().filter(|stored| stored.id == *subject) {
            return Some(&stored.annotations);
        }
        if let Some(writer) = secret.writers.iter().find(|writer| writer.id == *subject) {
            return Some(&writer.annotations);
        }
    }
    annotations_of(case.namespace.get(subject.kind, &subject.name)?)
}

pub(super) fn bad_accept(case: &Case) -> Vec<Finding> {
    // What ESO copied is reported on the ExternalSecret, where it can be fixed.
    let mut writers = case.secrets.iter().flat_map(|secret| &secret.writers);
    if matches!(case.object, Object::Secret(_)) && writers.any(|writer| writer.annotations.has(Annotation::Accept)) {
        return Vec::new();
    }
    let mut findings = flaws(case.object.id(), case);
    if case.audience == Audience::Report {
        findings.extend(flaws(&Id::new(Kind::Namespace, case.cx.namespace, case.cx.namespace), case));
    }
    findings
}

fn flaws(id: &Id, case: &Case) -> Vec<Finding> {
    let Some(annotations) = annotations_for(id, case).filter(|annotations| annotations.has(Annotation::Accept)) else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    let mut report =
        |at, message, fix: &str| findings.push(Finding::new(id, Code::BadAccept, message, Fix::plain(fix)).at(at));
    if reason(annotations).is_none() {
        let message = format!("nothing is accepted without {}", Annotation::AcceptReason.usual_key());
        report(Annotation::Accept, message, "say why in secretwire.dev/accept-reason");
    }
    if let Err(text) = until(annotations) {
        let message = format!("nothing is accepted, as {} is not a date or a time", quote(text));
        report(
            Annotation::AcceptUntil,
            message,
            "write secretwire.dev/accept-until as YYYY-MM-DD, or as an RFC 3339 time",
        );
    }
    if let Some(name) = names(annotations).find(|name| code_named(name).is_none()) {
        let distance = |code: &Code| strsim::osa_distance(&shorten(name, 40), code.name());
        let closest = Code::ALL.iter().copied().filter(|&code| code != Code::BadAccept).min_by_key(distance);
        let message = format!("{} is not the code of a finding that can be accepted", quote(name));
        let fix = format!("correct secretwire.dev/accept; the closest code is {}", closest.map_or("", Code::name));
        report(Annotation::Accept, message, &fix);
    }
    findings
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::model::fixture::{World, deployment, external_secret, namespace, pod, secret};

    const ACCEPT: &str = "secretwire.dev/accept";
    const REASON: &str = "secretwire.dev/accept-reason";
    const UNTIL: &str = "secretwire.dev/accept-until";

    fn codes(world: World) -> String {
        let mut codes: Vec<_> = world.with(namespace("inject=off")).findings().iter().map(|f| f.code.name()).collect();
        codes.sort();
        codes.join(" ")
    }

    #[test]
    fn a_finding_is_accepted_by_its_code_with_a_reason_until_its_time() {
        let table = [
            ("missing-search", "known", "", ""),
            (" stale ,\n Missing-Search,", "known", "", ""),
            ("stale", "known", "", "missing-search"),
            ("missing-search", " ", "", "bad-accept missing-search"),
            ("missing-serch", "known", "", "bad-accept missing-search"),
            ("missing-search,*", "known", "", "bad-accept"),
            ("missing-search", "known", "2030-01-01", ""),
            ("missing-search", "known", "9999-12-31", ""),
            ("missing-search", "known", "2029-12-31", "missing-search"),
            ("missing-search", "known", "2030-01-01T12:00:01Z", ""),
            ("missing-search", "known", "2030-01-01T12:30:00+01:00", "missing-search"),
            ("missing-search", "known", "2030-01-01 11:00", "missing-search"),
            ("missing-search", "known", "next week", "bad-accept missing-search"),
        ];
        for (accept, reason, until, expected) in table {
            let metadata = json!({"metadata": {"annotations": {ACCEPT: accept, REASON: reason, UNTIL: until}}});
            for place in [metadata.clone(), json!({"spec": {"template": metadata}})] {
                let app = deployment("", "", &["db"]).with(place);
                assert_eq!(codes(World::new([secret("db", "eso match"), app])), expected, "{accept} {reason} {until}");
            }
        }
    }

    #[test]
    fn only_the_subject_can_accept_and_an_unread_owner_does_so_through_its_pods() {
        let accepting = format!("{ACCEPT}=missing-match,possibly-stale {REASON}=known");
        let searching = |more: &str| deployment(&format!("search {more}"), "", &["db"]);
        assert_eq!(codes(World::new([external_secret("db", ""), searching(&accepting)])), "missing-match");
        assert_eq!(codes(World::new([external_secret("db", &accepting), searching("")])), "");

        let db = secret("db", "eso match").written(-10);
        let bare = pod(-100, -100).with(json!({"metadata": {"ownerReferences": null}}));
        assert_eq!(codes(World::new([db.clone(), bare.clone()])), "possibly-stale");
        let annotations = json!({"metadata": {"annotations": {ACCEPT: "possibly-stale", REASON: "known"}}});
        assert_eq!(codes(World::new([db, bare.with(annotations)])), "");
    }
}
