//! The places in an object's text that a finding can point at. They are noted while the object is read, so that no
//! file is parsed twice and no document's nodes are kept.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::model::findings::code::Code;
use crate::model::findings::finding::Finding;
use crate::model::resource::annotations::{Annotation, AnnotationKeys};
use crate::yaml::node::{Entry, Node, Value};

/// Every map in which one of our kinds can have a mark, the object's own annotations first.
const MAPS: [&str; 11] = [
    "metadata.annotations",
    "spec.template.metadata.annotations",
    "spec.jobTemplate.spec.template.metadata.annotations",
    "spec.target.template.metadata.annotations",
    "spec.externalSecretMetadata.annotations",
    "spec.externalSecretSpec.target.template.metadata.annotations",
    "metadata.labels",
    "spec.template.metadata.labels",
    "spec.target.template.metadata.labels",
    "spec.externalSecretMetadata.labels",
    "spec.externalSecretSpec.target.template.metadata.labels",
];
const HOLDS: [&str; 3] = ["spec.paused", "spec.updateStrategy.rollingUpdate.partition", "spec.updateStrategy.type"];
const TEMPLATES: [&str; 2] = ["spec.target.template", "spec.externalSecretSpec.target.template"];

/// An annotation or label that means something to Reloader or to us.
pub struct KnownAnnotation<'a> {
    pub map: &'static str,
    pub annotation: Annotation,
    pub entry: &'a Entry,
}

pub fn marked<'a>(object: &'a Node, keys: &AnnotationKeys) -> Vec<KnownAnnotation<'a>> {
    let in_map = |map| {
        let entries = object.at(map).map_or(&[][..], Node::entries).iter();
        entries.filter_map(move |entry| Some(KnownAnnotation { map, annotation: keys.annotation(&entry.key)?, entry }))
    };
    MAPS.into_iter().flat_map(in_map).collect()
}

type Span = Range<usize>;

struct AnnotationSpan {
    annotation: Annotation,
    span: Span,
    is_on_metadata: bool,
    is_true: bool,
}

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
}

impl Spans {
    pub fn of(object: &Node, marked: &[KnownAnnotation], text: &str) -> Self {
        let first = |paths: &[&str]| paths.iter().find_map(|path| object.entry_at(path));
        let span = |entry: &Entry| entry.span(text);
        let mark_span = |&KnownAnnotation { map, annotation, entry }: &KnownAnnotation| AnnotationSpan {
            annotation,
            span: span(entry),
            is_on_metadata: map == MAPS[0],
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
            annotations: marked.iter().map(mark_span).collect(),
            references,
            rollout_block: first(&HOLDS).map(span),
            refresh_interval: object.entry_at("spec.refreshInterval").map(span),
            template: template.map(span),
            has_template: template.is_some_and(|entry| !matches!(entry.value.value, Value::Null)),
        }
    }

    /// The entry at fault, or else the object's name.
    pub fn span_of(&self, finding: &Finding) -> Span {
        let of_mark = |annotation| {
            let is_it = |each: &&AnnotationSpan| {
                each.annotation == annotation && !(finding.code == Code::Shadowed && each.is_on_metadata)
            };
            let faulty =
                self.annotations.iter().filter(is_it).find(|each| finding.code == Code::BadValue && !each.is_true);
            faulty.or_else(|| self.annotations.iter().find(is_it)).map(|each| &each.span)
        };
        let span = match (finding.code, finding.annotation) {
            (_, Some(annotation)) => of_mark(annotation),
            (Code::RunsJob, _) => of_mark(Annotation::Search),
            (Code::WillNotRoll, _) => self.rollout_block.as_ref(),
            (Code::RestartsOften, _) => self.refresh_interval.as_ref(),
            (Code::MissingMatch, _) => self.template.as_ref(),
            (Code::MissingSearch | Code::CannotWire | Code::UnseenReference | Code::MissingKey, _) => {
                finding.secret.as_deref().and_then(|name| self.references.get(name))
            }
            _ => None,
        };
        span.unwrap_or(&self.name).clone()
    }
}

/// `is_reference` says that the node stands under a key such as `secretRef`.
fn find_references(node: &Node, is_reference: bool, found: &mut impl FnMut(&str, &Entry)) {
    node.items().iter().for_each(|item| find_references(item, is_reference, found));
    for entry in node.entries() {
        let key = &*entry.key;
        match entry.value.scalar() {
            Some(name) if key == "secretName" || (is_reference && key == "name") => found(name, entry),
            Some(_) => {}
            None => find_references(&entry.value, key.starts_with("secret") || key.ends_with("SecretRef"), found),
        }
    }
}
