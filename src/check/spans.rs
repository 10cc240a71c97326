//! The places in an object's text that a finding can point at. They are noted while the object is read, so that no
//! file is parsed twice and no document's nodes are kept.

use std::collections::BTreeMap;
use std::ops::Range;

use super::produced_secret;
use crate::model::findings::code::Code;
use crate::model::findings::finding::Finding;
use crate::model::resource::annotations::{Annotation, AnnotationKeys};
use crate::yaml::node::{Entry, Node, Value};

const OWN_ANNOTATIONS: &str = "metadata.annotations";
/// Every map in which one of our kinds can have an annotation of Reloader's, or a label that was meant as one.
const MAPS: [&str; 12] = [
    OWN_ANNOTATIONS,
    "spec.template.metadata.annotations",
    "spec.jobTemplate.spec.template.metadata.annotations",
    "spec.target.template.metadata.annotations",
    "spec.externalSecretMetadata.annotations",
    "spec.externalSecretSpec.target.template.metadata.annotations",
    "spec.destination.annotations",
    "metadata.labels",
    "spec.template.metadata.labels",
    "spec.target.template.metadata.labels",
    "spec.externalSecretMetadata.labels",
    "spec.externalSecretSpec.target.template.metadata.labels",
];
const ROLLOUT_BLOCKS: [&str; 4] =
    ["spec.paused", "spec.updateStrategy.rollingUpdate.partition", "spec.updateStrategy.type", "spec.strategy"];
const TEMPLATES: [&str; 2] = ["spec.target.template", "spec.externalSecretSpec.target.template"];

/// An annotation or label that means something to Reloader or to us.
pub struct KnownAnnotation<'a> {
    pub map: &'static str,
    pub annotation: Annotation,
    pub entry: &'a Entry,
}

pub fn known_annotations<'a>(object: &'a Node, keys: &AnnotationKeys) -> Vec<KnownAnnotation<'a>> {
    let mut found = Vec::new();
    for map in MAPS {
        for entry in object.at(map).map(Node::entries).unwrap_or_default() {
            if let Some(annotation) = keys.annotation(&entry.key) {
                found.push(KnownAnnotation { map, annotation, entry });
            }
        }
    }
    found
}

type Span = Range<usize>;

struct AnnotationSpan {
    annotation: Annotation,
    span: Span,
    is_on_metadata: bool,
    is_true: bool,
}

#[derive(Default)]
pub struct Spans {
    name: Span,
    annotations: Vec<AnnotationSpan>,
    /// By Secret, the first entry that names it.
    references: BTreeMap<Box<str>, Span>,
    rollout_block: Option<Span>,
    refresh_interval: Option<Span>,
    template: Option<Span>,
    /// Whether an ExternalSecret has a template that is not null.
    pub has_template: bool,
    /// Present when the object stands for a Secret that it makes, as a SealedSecret does.
    pub secret_annotations_path: Option<&'static str>,
}

impl Spans {
    /// Every finding points at this one span.
    pub fn only(span: Span) -> Self {
        Self { name: span, ..Self::default() }
    }

    pub fn of(object: &Node, annotations: &[KnownAnnotation], text: &str) -> Self {
        let first = |paths: &[&str]| paths.iter().find_map(|path| object.entry_at(path));
        let span = |entry: &Entry| entry.span(text);
        let annotation_span = |&KnownAnnotation { map, annotation, entry }: &KnownAnnotation| AnnotationSpan {
            annotation,
            span: span(entry),
            is_on_metadata: map == OWN_ANNOTATIONS,
            is_true: matches!(&entry.value.value, Value::Text(text) if &**text == "true"),
        };
        let mut references = BTreeMap::new();
        if let Some(spec) = object.at("spec") {
            find_references(spec, false, &mut |name, entry| {
                references.entry(name.into()).or_insert_with(|| span(entry));
            });
        }
        let (start, template) = (object.span.start, first(&TEMPLATES));
        Self {
            name: first(&["metadata.name", "metadata.generateName"]).map_or(start..start, span),
            annotations: annotations.iter().map(annotation_span).collect(),
            references,
            rollout_block: first(&ROLLOUT_BLOCKS).map(span),
            refresh_interval: first(&["spec.refreshInterval", "spec.externalSecretSpec.refreshInterval"]).map(span),
            template: template.map(span),
            secret_annotations_path: produced_secret::annotations_path(object),
            has_template: template.is_some_and(|entry| !matches!(entry.value.value, Value::Null)),
        }
    }

    /// The entry at fault, or else the object's name.
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn span_of(&self, finding: &Finding) -> Span {
        if let Some(annotation) = finding.annotation {
            return self.annotation_at_fault(annotation, finding.code).unwrap_or(&self.name).clone();
        }
        let span = match finding.code {
            Code::RunsJob => self.annotation_at_fault(Annotation::Search, finding.code),
            Code::WillNotRoll => self.rollout_block.as_ref(),
            Code::RestartsOften | Code::NeverRefreshes => self.refresh_interval.as_ref(),
            Code::MissingMatch | Code::UnstableData => self.template.as_ref(),
            Code::MissingSearch | Code::CannotWire | Code::UnseenReference | Code::MissingKey | Code::DoubleRestart => {
                finding.secret.as_deref().and_then(|name| self.references.get(name))
            }
            Code::BadValue
            | Code::BadPattern
            | Code::NeverMatches
            | Code::Shadowed
            | Code::Misplaced
            | Code::ConflictingWriters
            | Code::ImmutableSecret
            | Code::BadAccept
            | Code::NoReloader
            | Code::SyncFailing
            | Code::SyncOverdue
            | Code::LaggingSecret
            | Code::FailingAfterRotation
            | Code::Expiring
            | Code::Stale
            | Code::PossiblyStale
            | Code::OperatorManaged => None,
        };
        span.unwrap_or(&self.name).clone()
    }

    /// An annotation may stand in several maps. A shadowed one is on the pod template, and a bad one is not "true".
    fn annotation_at_fault(&self, annotation: Annotation, code: Code) -> Option<&Span> {
        let mut candidates = self.annotations.iter().filter(|each| each.annotation == annotation);
        let at_fault = if code == Code::Shadowed {
            candidates.find(|each| !each.is_on_metadata)
        } else if code == Code::BadValue {
            candidates.clone().find(|each| !each.is_true).or(candidates.next())
        } else {
            candidates.next()
        };
        at_fault.map(|each| &each.span)
    }
}

/// `is_reference` says that the node stands under a key such as `secretRef`.
fn find_references(node: &Node, is_reference: bool, found: &mut impl FnMut(&str, &Entry)) {
    for item in node.items() {
        find_references(item, is_reference, found);
    }
    for entry in node.entries() {
        let key = &*entry.key;
        match entry.value.scalar() {
            Some(name) if key == "secretName" || (is_reference && key == "name") => found(name, entry),
            Some(_) => {}
            None => find_references(&entry.value, key.starts_with("secret") || key.ends_with("SecretRef"), found),
        }
    }
}
