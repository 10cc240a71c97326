//! The places in an object's text that a finding can point at. They are noted while the object is read, so that no
//! file is parsed twice and no document's nodes are kept.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::model::finding::{Code, Finding};
use crate::model::marks::{Keys, Mark};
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
pub struct Marked<'a> {
    pub map: &'static str,
    pub mark: Mark,
    pub entry: &'a Entry,
}

pub fn marked<'a>(object: &'a Node, keys: &Keys) -> Vec<Marked<'a>> {
    let in_map = |map| {
        let entries = object.at(map).map_or(&[][..], Node::entries).iter();
        entries.filter_map(move |entry| Some(Marked { map, mark: keys.mark(&entry.key)?, entry }))
    };
    MAPS.into_iter().flat_map(in_map).collect()
}

type Span = Range<usize>;

struct MarkSpan {
    mark: Mark,
    span: Span,
    is_on_metadata: bool,
    is_true: bool,
}

pub struct Landmarks {
    name: Span,
    marks: Vec<MarkSpan>,
    /// By Secret, the first entry that names it.
    references: BTreeMap<Box<str>, Span>,
    hold: Option<Span>,
    refresh_interval: Option<Span>,
    template: Option<Span>,
    /// Whether an ExternalSecret has a template that is not null.
    pub has_template: bool,
}

impl Landmarks {
    pub fn of(object: &Node, marked: &[Marked], text: &str) -> Self {
        let first = |paths: &[&str]| paths.iter().find_map(|path| object.entry_at(path));
        let span = |entry: &Entry| entry.span(text);
        let mark_span = |&Marked { map, mark, entry }: &Marked| MarkSpan {
            mark,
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
            marks: marked.iter().map(mark_span).collect(),
            references,
            hold: first(&HOLDS).map(span),
            refresh_interval: object.entry_at("spec.refreshInterval").map(span),
            template: template.map(span),
            has_template: template.is_some_and(|entry| !matches!(entry.value.value, Value::Null)),
        }
    }

    /// The entry at fault, or else the object's name.
    pub fn span_of(&self, finding: &Finding) -> Span {
        let of_mark = |mark| {
            let is_it =
                |each: &&MarkSpan| each.mark == mark && !(finding.code == Code::Shadowed && each.is_on_metadata);
            let faulty = self.marks.iter().filter(is_it).find(|each| finding.code == Code::BadValue && !each.is_true);
            faulty.or_else(|| self.marks.iter().find(is_it)).map(|each| &each.span)
        };
        let span = match (finding.code, finding.mark) {
            (_, Some(mark)) => of_mark(mark),
            (Code::RunsJob, _) => of_mark(Mark::Search),
            (Code::WillNotRoll, _) => self.hold.as_ref(),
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
