//! Reads the documents of one file, or of one program's output.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use super::cluster_external_secret::NamespaceSelection;
use super::collect::Collection;
use super::definition::{Definition, DocumentId, Doubt, Place, Rendered, UNRENDERED_CLUSTER};
use super::deployer::{self, Deployer};
use super::discover::SourceFile;
use super::kustomize::{PatchTarget, Transformations};
use super::render::{Output, Rendering};
use super::restart_targets::RestartTargets;
use super::skip::Skip;
use super::spans::{self, KnownAnnotation, Spans};
use super::unchecked::UncheckedCause;
use super::{near_miss, produced_secret};
use crate::model::findings::code::Code;
use crate::model::findings::finding::Finding;
use crate::model::findings::fix::Fix;
use crate::model::resource::annotations::looks_true;
use crate::model::resource::id::Id;
use crate::model::resource::json::group_of;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::{DecodeOptions, Object};
use crate::yaml::location::Remark;
use crate::yaml::node::{Node, Value};
use crate::yaml::read::{self, FaultKind};

/// A remark takes more memory than a short document does, so a file's further ones are only counted.
const MAX_SKIPS_LISTED: usize = 1000;

pub enum Input<'a> {
    File { number: usize, transformations: Transformations },
    Rendered(&'a Output),
}

pub struct Reader<'a> {
    pub files: &'a [SourceFile],
    pub rendering: &'a Rendering,
    /// The files to check, and the folders above them.
    pub paths: &'a HashSet<&'a Path>,
    pub decode_options: &'a DecodeOptions,
    pub default_namespace: &'a str,
    pub input: Input<'a>,
}

/// One document, and its position among those of its text.
#[derive(Clone, Copy)]
struct Document<'a> {
    node: &'a Node,
    ordinal: usize,
}

impl Reader<'_> {
    pub fn read(&self) -> Collection {
        let mut found = Collection::default();
        let (mut ordinal, mut unlisted) = (0, 0);
        let faults = read::objects(self.text(), |node| {
            self.add(Document { node, ordinal }, &mut found);
            ordinal += 1;
            if found.skipped.len() > MAX_SKIPS_LISTED {
                found.skipped.pop();
                unlisted += 1;
            }
        });
        let number = match self.input {
            Input::File { number, .. } => number,
            Input::Rendered(output) => {
                for fault in faults.iter().filter(|fault| fault.kind != FaultKind::Ignored) {
                    let message = format!("{}: its output does not parse: {}", output.by, fault.message);
                    found.unchecked.push(UncheckedCause::RenderFailed.of(output.place.remark(self.files, message)));
                }
                return found;
            }
        };
        let file = &self.files[number];
        if unlisted > 0 {
            found.skipped.push(file.remark(None, format!("{unlisted} more documents")));
        }
        if let Some(skip) = Skip::of_faults(file, &faults) {
            let remark = file.remark(None, skip.to_string());
            found = Collection { skipped: vec![remark.clone()], ..Collection::default() };
            match skip {
                Skip::Template => found.unchecked.push(UncheckedCause::Template.of(remark)),
                Skip::Unparsed => found
                    .unchecked
                    .push(UncheckedCause::Unparsed.of(file.remark(Some(faults[0].at), &faults[0].message))),
                _ => {}
            }
        } else {
            for fault in faults {
                let remark = file.remark(Some(fault.at), fault.message);
                match fault.kind {
                    FaultKind::Ignored if hides_an_object(&file.text[fault.at..]) => {
                        found.unchecked.push(UncheckedCause::Uncertain.of(remark));
                    }
                    FaultKind::Ignored => found.skipped.push(remark),
                    FaultKind::Syntax | FaultKind::Foreign | FaultKind::Limit => found.failures.push(remark),
                }
            }
        }
        if self.rendering.rendered_files.contains(&number) {
            // Its objects are judged in the output. A syntax error is still its own.
            return Collection {
                failures: found.failures,
                deployers_patches: found.deployers_patches,
                ..Collection::default()
            };
        }
        found
    }

    fn text(&self) -> &str {
        match self.input {
            Input::File { number, .. } => &self.files[number].text,
            Input::Rendered(output) => &output.text,
        }
    }

    fn cluster(&self) -> usize {
        match self.input {
            Input::File { .. } => UNRENDERED_CLUSTER,
            Input::Rendered(output) => output.cluster,
        }
    }

    fn remark(&self, document: Document, message: &str) -> Remark {
        match self.input {
            Input::File { number, .. } => self.files[number].remark(Some(document.node.span.start), message),
            Input::Rendered(output) => {
                let message = format!("{message}, in the output of {}", output.by);
                output.traces[document.ordinal].place.remark(self.files, message)
            }
        }
    }

    fn add(&self, document: Document, found: &mut Collection) {
        let node = document.node;
        let kind = Kind::find(group_of(node.text_at("apiVersion")), node.text_at("kind"))
            .filter(|kind| kind.is_checked_in_files());
        let path = match self.input {
            Input::File { number, .. } => self.files[number].path.as_deref(),
            Input::Rendered(_) => None,
        };
        if let Some(skip) = Skip::of_document(path, node, kind) {
            return self.skip(document, kind, skip, found);
        }
        found.objects += 1;
        if let Some(deployer) = Deployer::of(node) {
            return self.add_deployer(document, deployer, found);
        }
        if let Some(secret) = produced_secret::decode(node, self.decode_options) {
            found.definitions.extend(self.definitions(document, &secret));
        }
        for namespace in self.namespaces(node, Kind::Secret) {
            found.restart_targets.extend(RestartTargets::of(node, self.cluster(), namespace));
        }
        let Some(kind) = kind else { return self.note_near_miss(document, found) };
        match Object::decode(kind, node, self.decode_options) {
            Ok(object) => found.definitions.extend(self.definitions(document, &object)),
            Err(_) => {
                let message = format!("a field of this {kind} has the wrong type");
                found.unchecked.push(UncheckedCause::Uncertain.of(self.remark(document, &message)));
            }
        }
    }

    fn skip(&self, document: Document, kind: Option<Kind>, skip: Skip, found: &mut Collection) {
        let remark = self.remark(document, &skip.to_string());
        let is_rendered = matches!(self.input, Input::Rendered(_));
        // Only these could have had a finding. An encrypted Secret is no managed one.
        let matters = kind.is_some_and(|kind| kind != Kind::Secret) || Deployer::of(document.node).is_some();
        match skip {
            Skip::Template if matters || kind.is_some() => {
                found.unchecked.push(UncheckedCause::Template.of(remark.clone()))
            }
            Skip::Encrypted if matters => found.unchecked.push(UncheckedCause::Encrypted.of(remark.clone())),
            Skip::Partial if is_rendered => found.unchecked.push(UncheckedCause::Uncertain.of(remark.clone())),
            Skip::Partial => {
                found.loose_patches.extend(PatchTarget::of(document.node, None, &self.decode_options.keys))
            }
            Skip::NoObject if kind.is_none() || document.node.entry("apiVersion").is_none() => {
                self.note_near_miss(document, found)
            }
            Skip::NoObject if matters => found
                .unchecked
                .push(UncheckedCause::Uncertain.of(self.remark(document, "it has a kind, and no metadata.name"))),
            _ => {}
        }
        found.skipped.push(remark);
    }

    fn note_near_miss(&self, document: Document, found: &mut Collection) {
        if let Some(message) = near_miss::describe(document.node) {
            found.unchecked.push(UncheckedCause::NearMiss.of(self.remark(document, &message)));
        }
    }

    fn add_deployer(&self, document: Document, deployer: Deployer, found: &mut Collection) {
        let node = document.node;
        let is_followed = match self.input {
            Input::File { number, .. } => {
                for settings in deployer.kustomize_settings(node) {
                    found.deployers_patches.extend(PatchTarget::of_settings(settings, &self.decode_options.keys));
                }
                self.rendering.followed_files.contains(&number)
            }
            Input::Rendered(_) => true,
        };
        let (cause, what) = match deployer {
            Deployer::Generator => (UncheckedCause::Template, "only its controller renders it"),
            _ if is_followed => return,
            Deployer::HelmRelease => (UncheckedCause::HelmRelease, "its chart is not rendered"),
            Deployer::Application => (UncheckedCause::Application, "its source is not rendered"),
            Deployer::FluxKustomization if self.has_folder(node.text_at("spec.path")) => return,
            Deployer::FluxKustomization => (UncheckedCause::Elsewhere, "its path is not among the paths to check"),
        };
        found.unchecked.push(cause.of(self.remark(document, &format!("{}: {what}", deployer::describe(node)))));
    }

    fn has_folder(&self, from_top: &str) -> bool {
        let from_top = from_top.trim_start_matches("./").trim_matches('/');
        from_top == "." || self.paths.iter().any(|path| path.ends_with(from_top))
    }

    fn definitions(&self, document: Document, object: &Object) -> Vec<Definition> {
        let (node, kind) = (document.node, object.id().kind);
        let annotations = spans::known_annotations(node, &self.decode_options.keys);
        let spans = Spans::of(node, &annotations, self.text());
        let is_producer = spans.secret_annotations_path.is_some();
        let (place, rendered, mut doubt) = match &self.input {
            Input::File { number, transformations } => {
                let origin = DocumentId { file: *number, ordinal: document.ordinal };
                let is_patched = transformations.patches.iter().any(|target| target.covers(object.id()));
                let place = Place { origin, at: node.span.start, spans: Arc::new(spans) };
                (place, None, is_patched.then_some(Doubt::Patched))
            }
            Input::Rendered(output) => {
                let trace = &output.traces[document.ordinal];
                // A patch that adds or removes ESO's template moves the place where `match` belongs.
                let is_editable = trace.is_editable && trace.place.spans.has_template == spans.has_template;
                (trace.place.clone(), Some(Rendered { by: output.by.clone(), is_editable }), output.doubt)
            }
        };
        if annotations.iter().any(|annotation| is_filled_later(annotation, kind)) {
            doubt = Some(Doubt::AnnotationFilledLater);
        }
        let selection = match (kind, node.at("spec")) {
            (Kind::ClusterExternalSecret, Some(spec)) => NamespaceSelection::deserialize(spec).ok(),
            _ => None,
        };
        let in_namespace = |namespace| {
            let object = object.moved_to(namespace);
            let unquoted = annotations.iter().filter_map(|annotation| unquoted(annotation, object.id())).collect();
            let (place, rendered, selection) = (place.clone(), rendered.clone(), selection.clone());
            Definition { object, cluster: self.cluster(), place, rendered, unquoted, doubt, is_producer, selection }
        };
        self.namespaces(node, kind).into_iter().map(in_namespace).collect()
    }

    /// A kustomization's namespace comes first, then the object's own, then that of its release, then `-n`.
    fn namespaces<'a>(&'a self, node: &'a Node, kind: Kind) -> BTreeSet<&'a str> {
        if matches!(kind, Kind::Namespace | Kind::ClusterExternalSecret) {
            return BTreeSet::from([""]);
        }
        let own = node.text_at("metadata.namespace");
        let first_set =
            |names: [&'a str; 2]| names.into_iter().find(|name| !name.is_empty()).unwrap_or(self.default_namespace);
        match &self.input {
            Input::File { transformations, .. } => {
                transformations.namespaces.iter().map(|set| first_set([set, own])).collect()
            }
            Input::Rendered(output) => BTreeSet::from([first_set([own, &output.namespace])]),
        }
    }
}

/// Whether what kubectl ignores, up to the next separator, looks like an object.
fn hides_an_object(rest: &str) -> bool {
    rest.split("\n---").next().is_some_and(|ignored| ignored.contains("apiVersion"))
}

/// ESO's own templates are in double braces too, and the evaluator knows about those.
fn is_filled_later(annotation: &KnownAnnotation, kind: Kind) -> bool {
    let text = annotation.entry.value.scalar().unwrap_or_default();
    text.contains("${") || (text.contains("{{") && !matches!(kind, Kind::ExternalSecret | Kind::ClusterExternalSecret))
}

/// An annotation's value must be a string, so the API server refuses the whole object.
fn unquoted(&KnownAnnotation { map, annotation, entry }: &KnownAnnotation, subject: &Id) -> Option<Finding> {
    if !map.ends_with("annotations") || !matches!(entry.value.value, Value::Bool(_) | Value::Number(_)) {
        return None;
    }
    let (key, value) = (&entry.key, entry.value.scalar()?);
    let message = format!("the value of {key} is not a string, so the API server refuses the object");
    let fix = Fix::plain(format!("write {key}: \"{}\", in quotes", if looks_true(value) { "true" } else { value }));
    Some(Finding::new(subject, Code::BadValue, message, fix).at(annotation))
}
