//! Gives each finding its line, and the little of the file that may be shown with it.

use std::collections::BTreeSet;
use std::ops::Range;

use super::collect::Definition;
use super::discover::SourceFile;
use crate::model::findings::code::Code;
use crate::model::findings::finding::Finding;
use crate::model::findings::fix::Fix;
use crate::model::resource::annotations::{Annotation, AnnotationKeys};
use crate::model::resource::external_secret;
use crate::model::resource::kind::Kind;
use crate::model::text::{printable, shorten};
use crate::yaml::fix::Addition;
use crate::yaml::location::Location;

const EXCERPT_BYTES: usize = 160;
/// Counting further for each finding would take quadratic time in a dump that is all on one line.
const COUNTED_BYTES: usize = 4096;

pub struct LocatedFinding {
    pub finding: Finding,
    /// Its place in the list of files.
    pub file: usize,
    pub location: Location,
    /// What `--fix` would add.
    pub addition: Option<Addition>,
}

/// In the order of the files and their lines.
pub fn locate(
    files: &[SourceFile],
    findings: Vec<(&Definition, Finding)>,
    keys: &AnnotationKeys,
) -> Vec<LocatedFinding> {
    let mut seen = BTreeSet::new();
    let mut located = Vec::new();
    for (definition, finding) in findings {
        let origin = definition.origin;
        // A file that is built into several namespaces has its fault once.
        if seen.insert((origin, finding.code, finding.annotation, finding.occasion())) {
            let location = location(&files[origin.file], definition.spans.span_of(&finding));
            let addition = addition(definition, &finding, keys);
            located.push((origin.ordinal, LocatedFinding { finding, file: origin.file, location, addition }));
        }
    }
    located.sort_by_key(|(ordinal, each)| (each.file, each.location.line, *ordinal));
    located.into_iter().map(|(_, each)| each).collect()
}

fn location(file: &SourceFile, span: Range<usize>) -> Location {
    let (line, line_start) = file.line_of(span.start);
    let before = &file.text[line_start..span.start];
    let is_indent = before.len() < EXCERPT_BYTES && before.trim_matches([' ', '\t', '-']).is_empty();
    let indent = if is_indent { before.replace('\t', " ") } else { "... ".to_owned() };
    let first_line = file.text[span].split(['\r', '\n']).next().unwrap_or_default();
    let shown = printable(&shorten(first_line, EXCERPT_BYTES));
    Location {
        file: file.name.clone(),
        line,
        column: (before.len() < COUNTED_BYTES).then(|| before.chars().count() + 1),
        highlight: indent.len()..indent.len() + shown.len(),
        excerpt: indent + &shown,
    }
}

#[deny(clippy::wildcard_enum_match_arm)]
fn addition(definition: &Definition, finding: &Finding, keys: &AnnotationKeys) -> Option<Addition> {
    let kind = finding.subject.kind;
    let (path, annotation) = match finding.code {
        Code::MissingSearch => ("metadata.annotations", Annotation::Search),
        // On the object that a controller makes, the annotation would not last.
        Code::MissingMatch if matches!(finding.fix, Fix::AnnotateSource { .. }) => {
            (definition.spans.secret_annotations_path?, Annotation::Match)
        }
        Code::MissingMatch if kind == Kind::Secret => ("metadata.annotations", Annotation::Match),
        Code::MissingMatch => {
            (external_secret::annotations_path(kind, definition.spans.has_template), Annotation::Match)
        }
        Code::CannotWire
        | Code::BadValue
        | Code::BadPattern
        | Code::Shadowed
        | Code::Misplaced
        | Code::UnseenReference
        | Code::WillNotRoll
        | Code::MissingKey
        | Code::UnstableData
        | Code::ConflictingWriters
        | Code::DoubleRestart
        | Code::ImmutableSecret
        | Code::RunsJob
        | Code::NoReloader
        | Code::SyncFailing
        | Code::Stale
        | Code::PossiblyStale
        | Code::RestartsOften
        | Code::OperatorManaged => return None,
    };
    Some(Addition { ordinal: definition.origin.ordinal, path, key: keys.of(annotation).to_owned() })
}
