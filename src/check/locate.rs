//! Gives each finding its line, and the little of the file that may be shown with it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use super::definition::{Definition, DocumentId};
use super::discover::SourceFile;
use super::restart_targets;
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
    /// Why `--fix` must leave that to a person.
    pub obstacle: Option<&'static str>,
}

/// In the order of the files and their lines.
pub fn locate<'a>(
    files: &[SourceFile],
    definitions: impl Iterator<Item = &'a Definition>,
    findings: Vec<(&Definition, Finding)>,
    keys: &AnnotationKeys,
) -> Vec<LocatedFinding> {
    let definitions = Vec::from_iter(definitions);
    let would_double = restart_targets::would_double(&definitions, &findings);
    let unwanted = unwanted_additions(definitions.into_iter(), &findings);
    // A file that is built several times has its fault once, unless the builds give the object different names.
    let mut positions = BTreeMap::new();
    let mut located = Vec::new();
    for (definition, finding) in findings {
        let (origin, rendered) = (definition.place.origin, definition.rendered.as_ref());
        let subject = rendered.map(|_| finding.subject.clone());
        let key = (origin, subject, finding.code, finding.annotation, finding.distinguisher());
        let obstacle = if matches!(finding.fix, Fix::Regenerates { .. }) {
            Some(
                "any edit makes its generator replace the value; annotate the Secret in the cluster, or edit at a planned rotation",
            )
        } else if would_double.contains(&(definition.cluster, finding.subject.clone())) {
            Some(
                "Reloader would then restart a workload that rolloutRestartTargets names; put the Secret in that workload's exclude list first",
            )
        } else if rendered.is_some_and(|rendered| !rendered.is_editable) {
            Some("secretwire cannot tell where the annotation belongs in the chart or kustomization")
        } else if unwanted.get(&origin).is_some_and(|codes| codes.contains(&finding.code)) {
            Some("another render of this object does not need the annotation, and it could do harm there")
        } else {
            None
        };
        let position = *positions.entry(key).or_insert(located.len());
        if position == located.len() {
            let location = location(&files[origin.file], definition.place.spans.span_of(&finding));
            let addition = addition(definition, &finding, keys);
            located.push((origin.ordinal, LocatedFinding { finding, file: origin.file, location, addition, obstacle }));
        }
        let (_, entry) = &mut located[position];
        entry.obstacle = entry.obstacle.or(obstacle);
        entry.location.rendered_by.extend(rendered.map(|rendered| rendered.by.to_string()));
    }
    for (_, each) in &mut located {
        each.location.rendered_by.sort();
        each.location.rendered_by.dedup();
    }
    located.sort_by_key(|(ordinal, each)| (each.file, each.location.line, *ordinal));
    located.into_iter().map(|(_, each)| each).collect()
}

/// By object, the findings that some render of it does not have. Their annotation could do harm there: `search` on a
/// base would hide what another overlay puts on the pod template.
fn unwanted_additions<'a>(
    definitions: impl Iterator<Item = &'a Definition>,
    findings: &[(&Definition, Finding)],
) -> HashMap<DocumentId, Vec<Code>> {
    let found: HashSet<_> =
        findings.iter().map(|(definition, finding)| (std::ptr::from_ref(*definition), finding.code)).collect();
    let mut unwanted = HashMap::<_, Vec<_>>::new();
    for definition in definitions.filter(|definition| definition.rendered.is_some()) {
        for code in [Code::MissingSearch, Code::MissingMatch] {
            if !found.contains(&(std::ptr::from_ref(definition), code)) {
                unwanted.entry(definition.place.origin).or_default().push(code);
            }
        }
    }
    unwanted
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
        rendered_by: Vec::new(),
    }
}

fn addition(definition: &Definition, finding: &Finding, keys: &AnnotationKeys) -> Option<Addition> {
    let kind = finding.subject.kind;
    let (path, annotation) = match finding.code {
        Code::MissingSearch => ("metadata.annotations", Annotation::Search),
        // On the object that a controller makes, the annotation would not last.
        Code::MissingMatch if matches!(finding.fix, Fix::AnnotateSource { .. }) => {
            (definition.place.spans.secret_annotations_path?, Annotation::Match)
        }
        Code::MissingMatch if kind == Kind::Secret => ("metadata.annotations", Annotation::Match),
        Code::MissingMatch => {
            (external_secret::annotations_path(kind, definition.place.spans.has_template), Annotation::Match)
        }
        _ => return None,
    };
    Some(Addition { ordinal: definition.place.origin.ordinal, path, key: keys.of(annotation).to_owned() })
}
