//! Finds the entry that each finding is about, and the little of the file that may be shown with it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use super::collect::Origin;
use super::discover::Source;
use super::parallel;
use crate::model::external_secret;
use crate::model::finding::{Code, Finding, printable, shorten};
use crate::model::marks::{Keys, Mark};
use crate::model::object::Kind;
use crate::yaml::fix::Addition;
use crate::yaml::node::{Entry, Node, Value};
use crate::yaml::read;

/// Every map in which one of our kinds can have a mark.
pub const ANNOTATION_MAPS: [&str; 11] = [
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
const EXCERPT_BYTES: usize = 160;

pub struct Located {
    pub finding: Finding,
    pub source: usize,
    pub file: String,
    pub line: usize,
    /// The one entry, at its indentation. Nothing else on its line is kept, as that could be a Secret's data.
    pub excerpt: String,
    pub highlight: Range<usize>,
    /// What `--fix` would add.
    pub addition: Option<Addition>,
}

/// The files that have findings are parsed again, so that no file's nodes are kept meanwhile.
pub fn locate(sources: &[Source], found: Vec<(Origin, Finding)>, keys: &Keys) -> Vec<Located> {
    let mut by_source = BTreeMap::<usize, BTreeMap<usize, Vec<Finding>>>::new();
    // A file that is built into several namespaces has its fault once.
    let mut seen = BTreeSet::new();
    for (origin, finding) in
        found.into_iter().filter(|(origin, f)| seen.insert((*origin, f.code, f.mark, f.occasion().to_owned())))
    {
        by_source.entry(origin.source).or_default().entry(origin.ordinal).or_default().push(finding);
    }
    let in_source = |(number, mut by_ordinal): (usize, BTreeMap<usize, Vec<Finding>>)| {
        let (source, mut ordinals, mut located) = (&sources[number], 0.., Vec::new());
        read::objects(&source.text, |node| {
            let ordinal = ordinals.next().unwrap_or(0);
            let Some(findings) = by_ordinal.remove(&ordinal) else { return };
            let mut references = HashMap::new();
            node.at("spec").inspect(|spec| find_references(spec, "", &mut references));
            for finding in findings {
                let entry = entry_of(node, &finding, &references, keys);
                let span = entry.map_or(node.span.start..node.span.start, |entry| entry.span(&source.text));
                let (line, line_start) = source.line_of(span.start);
                let before = &source.text[line_start..span.start];
                let indent = if before.len() < EXCERPT_BYTES && before.trim_matches([' ', '\t', '-']).is_empty() {
                    before
                } else {
                    "... "
                };
                let shown = source.text[span].split(['\r', '\n']).next().unwrap_or_default();
                let (indent, shown) = (indent.replace('\t', " "), printable(&shorten(shown, EXCERPT_BYTES)));
                located.push(Located {
                    addition: addition(node, &finding).map(|(path, mark)| Addition {
                        ordinal,
                        path,
                        key: keys.of(mark).to_owned(),
                    }),
                    highlight: indent.len()..indent.len() + shown.len(),
                    excerpt: indent + &shown,
                    finding,
                    source: number,
                    file: source.name.clone(),
                    line,
                });
            }
        });
        located.sort_by_key(|each| each.line);
        located
    };
    parallel::map(by_source.into_iter().collect(), in_source).into_iter().flatten().collect()
}

/// By Secret, the first entry that names it.
fn find_references<'a>(node: &'a Node, above: &str, found: &mut HashMap<&'a str, &'a Entry>) {
    node.items().iter().for_each(|item| find_references(item, above, found));
    for entry in node.entries() {
        let is_reference =
            &*entry.key == "secretName" || (&*entry.key == "name" && above.to_lowercase().contains("secret"));
        if let Some(name) = entry.value.scalar().filter(|_| is_reference) {
            found.entry(name).or_insert(entry);
        }
        find_references(&entry.value, &entry.key, found);
    }
}

fn entry_of<'a>(
    node: &'a Node,
    finding: &Finding,
    references: &HashMap<&str, &'a Entry>,
    keys: &Keys,
) -> Option<&'a Entry> {
    let first = |paths: &[&str]| paths.iter().find_map(|path| node.entry_at(path));
    let marked = |mark, skip| {
        let entries = || ANNOTATION_MAPS.iter().skip(skip).filter_map(|path| node.at(path)?.entry(keys.of(mark)));
        let is_faulty = |entry: &&Entry| !matches!(&entry.value.value, Value::Text(text) if &**text == "true");
        entries().find(|entry| finding.code == Code::BadValue && is_faulty(entry)).or_else(|| entries().next())
    };
    let entry = match (finding.code, finding.mark) {
        (Code::Shadowed, Some(mark)) => marked(mark, 1),
        (_, Some(mark)) => marked(mark, 0),
        (Code::RunsJob, _) => marked(Mark::Search, 0),
        (Code::WillNotRoll, _) => {
            first(&["spec.paused", "spec.updateStrategy.rollingUpdate.partition", "spec.updateStrategy.type"])
        }
        (Code::RestartsOften, _) => first(&["spec.refreshInterval"]),
        (Code::MissingMatch, _) => first(&["spec.target.template", "spec.externalSecretSpec.target.template"]),
        (Code::MissingSearch | Code::CannotWire | Code::UnseenReference | Code::MissingKey, _) => {
            finding.secret.as_deref().and_then(|name| references.get(name).copied())
        }
        _ => None,
    };
    entry.or_else(|| first(&["metadata.name", "metadata.generateName"]))
}

fn addition(node: &Node, finding: &Finding) -> Option<(&'static str, Mark)> {
    let has_template = |path| node.at(path).is_some_and(|template| !matches!(template.value, Value::Null));
    let has_template = has_template("spec.target.template") || has_template("spec.externalSecretSpec.target.template");
    match (finding.code, finding.subject.kind) {
        (Code::MissingSearch, _) => Some(("metadata.annotations", Mark::Search)),
        (Code::MissingMatch, Kind::Secret) => Some(("metadata.annotations", Mark::Match)),
        (Code::MissingMatch, kind) => Some((external_secret::annotations_path(kind, has_template), Mark::Match)),
        _ => None,
    }
}
