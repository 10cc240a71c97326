//! Gives each finding its line, and the little of the file that may be shown with it.

use std::collections::BTreeSet;

use super::collect::Placed;
use super::discover::Source;
use crate::model::findings::code::Code;
use crate::model::findings::finding::Finding;
use crate::model::resource::annotations::{Annotation, AnnotationKeys};
use crate::model::resource::external_secret;
use crate::model::resource::kind::Kind;
use crate::model::text::{printable, shorten};
use crate::yaml::fix::Addition;
use crate::yaml::location::Location;

const EXCERPT_BYTES: usize = 160;
/// Counting further for each finding would take quadratic time in a dump that is all on one line.
const COUNTED_BYTES: usize = 4096;

pub struct Located {
    pub finding: Finding,
    pub source: usize,
    pub location: Location,
    /// What `--fix` would add.
    pub addition: Option<Addition>,
}

/// In the order of the files and their lines.
pub fn locate(sources: &[Source], mut found: Vec<(&Placed, Finding)>, keys: &AnnotationKeys) -> Vec<Located> {
    // A file that is built into several namespaces has its fault once.
    let mut seen = BTreeSet::new();
    found.retain(|(placed, f)| seen.insert((placed.origin, f.code, f.annotation, f.occasion())));
    found.sort_by_key(|(placed, _)| placed.origin);
    let place = |(placed, finding): (&Placed, Finding)| {
        let (source, span) = (&sources[placed.origin.source], placed.spans.span_of(&finding));
        let (line, line_start) = source.line_of(span.start);
        let before = &source.text[line_start..span.start];
        let is_indent = before.len() < EXCERPT_BYTES && before.trim_matches([' ', '\t', '-']).is_empty();
        let indent = if is_indent { before.replace('\t', " ") } else { "... ".to_owned() };
        let shown = source.text[span].split(['\r', '\n']).next().unwrap_or_default();
        let shown = printable(&shorten(shown, EXCERPT_BYTES));
        let location = Location {
            file: source.name.clone(),
            line,
            column: (before.len() < COUNTED_BYTES).then(|| before.chars().count() + 1),
            highlight: indent.len()..indent.len() + shown.len(),
            excerpt: indent + &shown,
        };
        Located { addition: addition(placed, &finding, keys), finding, source: placed.origin.source, location }
    };
    let mut located: Vec<_> = found.into_iter().map(place).collect();
    located.sort_by_key(|each| (each.source, each.location.line));
    located
}

fn addition(placed: &Placed, finding: &Finding, keys: &AnnotationKeys) -> Option<Addition> {
    let (path, annotation) = match (finding.code, finding.subject.kind) {
        (Code::MissingSearch, _) => ("metadata.annotations", Annotation::Search),
        (Code::MissingMatch, Kind::Secret) => ("metadata.annotations", Annotation::Match),
        (Code::MissingMatch, kind) => {
            (external_secret::annotations_path(kind, placed.spans.has_template), Annotation::Match)
        }
        _ => return None,
    };
    Some(Addition { ordinal: placed.origin.ordinal, path, key: keys.of(annotation).to_owned() })
}
