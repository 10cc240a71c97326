//! Sorts what is in the files into whole objects, things to skip, and failures.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use serde::Deserialize;

use super::cluster_external_secret::NamespaceSelection;
use super::discover::SourceFile;
use super::kustomize::{Kustomizations, PatchTarget, Transformations};
use super::produced_secret;
use super::skip::Skip;
use super::spans::{self, KnownAnnotation, Spans};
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
use crate::yaml::read::{self, Fault, FaultKind};

/// Where an object is written: which file, and which object in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub file: usize,
    pub ordinal: usize,
}

/// An object as a file defines it, in one of the namespaces that it ends up in.
#[derive(Clone)]
pub struct Definition {
    pub origin: Origin,
    /// The offset in its file at which it begins.
    pub at: usize,
    pub spans: Arc<Spans>,
    pub object: Object,
    /// What only the text shows: values that the API server would refuse.
    pub unquoted: Vec<Finding>,
    /// Why the text may not be what reaches the cluster.
    pub doubt: Option<&'static str>,
    /// For a ClusterExternalSecret.
    pub selection: Option<NamespaceSelection>,
}

#[derive(Default)]
pub struct Collection {
    pub definitions: Vec<Definition>,
    /// Of every kind, judged or not.
    pub objects: usize,
    pub skipped: Vec<Remark>,
    pub unchecked: Vec<Remark>,
    pub failures: Vec<Remark>,
    /// What is changed by pieces of objects that no kustomization accounts for.
    loose_patches: BTreeSet<PatchTarget>,
    flux_patches: BTreeSet<PatchTarget>,
}

const PATCHED: &str = "a Kustomize patch or annotation may change it; check the output of kustomize build";

impl Collection {
    pub fn of(files: &[SourceFile], default_namespace: &str, decode_options: &DecodeOptions) -> Self {
        let mut kustomizations = Kustomizations::around(files, &decode_options.keys);
        let mut all = Self::default();
        all.note_missing_includes(files, &kustomizations);

        let mut readers = Vec::new();
        for (number, file) in files.iter().enumerate() {
            if file.path.as_deref().is_some_and(|path| kustomizations.is_patch(path)) {
                all.skip_patch(file);
            } else if let Some(skip) = Skip::of_file(file) {
                all.skipped.push(file.remark(None, skip.reason()));
            } else {
                let transformations = match &file.path {
                    Some(path) => kustomizations.transformations(path),
                    None => Transformations::none(),
                };
                readers.push(FileReader { number, file, decode_options, default_namespace, transformations });
            }
        }
        for found in readers.par_iter().map(FileReader::read).collect::<Vec<_>>() {
            all.append(found);
        }

        for definition in &mut all.definitions {
            let id = definition.object.id();
            let has_loose_patch = all.loose_patches.contains(&PatchTarget::exactly(id));
            if has_loose_patch || all.flux_patches.iter().any(|target| target.covers(id)) {
                definition.doubt = Some(PATCHED);
            }
        }
        all
    }

    fn note_missing_includes(&mut self, files: &[SourceFile], kustomizations: &Kustomizations) {
        let read: HashSet<_> = files.iter().filter_map(|file| file.path.as_deref()).flat_map(Path::ancestors).collect();
        for file in files {
            let Some(path) = &file.path else { continue };
            let missing = kustomizations.included_by(path).iter().filter(|path| !read.contains(path.as_path()));
            for name in missing.filter_map(|path| path.file_name()) {
                let message = format!("it includes {}, which is not among the paths to check", name.display());
                self.unchecked.push(file.remark(None, message));
            }
        }
    }

    /// A patch is not judged, but Kustomize has to be able to parse it.
    fn skip_patch(&mut self, file: &SourceFile) {
        for fault in read::objects(&file.text, |_| {}) {
            if fault.kind != FaultKind::Ignored {
                self.failures.push(file.remark(Some(fault.at), fault.message));
            }
        }
        self.skipped.push(file.remark(None, Skip::Patch.reason()));
    }

    fn append(&mut self, mut other: Self) {
        self.definitions.append(&mut other.definitions);
        self.objects += other.objects;
        self.skipped.append(&mut other.skipped);
        self.unchecked.append(&mut other.unchecked);
        self.failures.append(&mut other.failures);
        self.loose_patches.append(&mut other.loose_patches);
        self.flux_patches.append(&mut other.flux_patches);
    }
}

struct FileReader<'a> {
    number: usize,
    file: &'a SourceFile,
    decode_options: &'a DecodeOptions,
    default_namespace: &'a str,
    transformations: Transformations,
}

impl FileReader<'_> {
    fn read(&self) -> Collection {
        let mut found = Collection::default();
        let mut ordinal = 0;
        let faults = read::objects(&self.file.text, |node| {
            self.add_document(node, Origin { file: self.number, ordinal }, &mut found);
            ordinal += 1;
        });
        if let Some(skip) = Skip::of_faults(self.file, &faults) {
            return Collection { skipped: vec![self.file.remark(None, skip.reason())], ..Collection::default() };
        }
        for Fault { at, message, kind } in faults {
            let remark = self.file.remark(Some(at), message);
            match kind {
                FaultKind::Ignored => found.skipped.push(remark),
                FaultKind::Syntax | FaultKind::Foreign | FaultKind::Limit => found.failures.push(remark),
            }
        }
        found
    }

    fn add_document(&self, node: &Node, origin: Origin, found: &mut Collection) {
        let (at, keys) = (node.span.start, &self.decode_options.keys);
        let group = group_of(node.text_at("apiVersion"));
        let kind = Kind::find(group, node.text_at("kind")).filter(|&kind| kind != Kind::Pod);
        if let Some(skip) = Skip::of_document(self.file, node, kind) {
            if skip == Skip::Partial {
                found.loose_patches.extend(PatchTarget::of(node, None, keys));
            }
            found.skipped.push(self.file.remark(Some(at), skip.reason()));
            return;
        }
        found.objects += 1;
        if group == "kustomize.toolkit.fluxcd.io"
            && let Some(spec) = node.at("spec")
        {
            found.flux_patches.extend(PatchTarget::of_flux(spec, keys));
        }
        if let Some(secret) = produced_secret::decode(node, self.decode_options) {
            found.definitions.extend(self.definitions(node, &secret, origin));
        }
        let Some(kind) = kind else { return };
        match Object::decode(kind, node, self.decode_options) {
            Ok(object) => found.definitions.extend(self.definitions(node, &object, origin)),
            Err(_) => {
                let message = format!("a field of this {kind} has the wrong type");
                found.unchecked.push(self.file.remark(Some(at), message));
            }
        }
    }

    fn definitions(&self, node: &Node, object: &Object, origin: Origin) -> Vec<Definition> {
        let kind = object.id().kind;
        let annotations = spans::known_annotations(node, &self.decode_options.keys);
        let spans = Arc::new(Spans::of(node, &annotations, &self.file.text));
        let doubt = if annotations.iter().any(|annotation| is_filled_later(annotation, kind)) {
            Some("an annotation's value is filled in later")
        } else if self.transformations.patches.iter().any(|target| target.covers(object.id())) {
            Some(PATCHED)
        } else {
            None
        };
        let selection = match (kind, node.at("spec")) {
            (Kind::ClusterExternalSecret, Some(spec)) => NamespaceSelection::deserialize(spec).ok(),
            _ => None,
        };
        let in_namespace = |namespace| {
            let object = object.moved_to(namespace);
            let unquoted = annotations.iter().filter_map(|annotation| unquoted(annotation, object.id())).collect();
            let (spans, selection) = (spans.clone(), selection.clone());
            Definition { origin, at: node.span.start, spans, object, unquoted, doubt, selection }
        };
        self.namespaces(node, kind).into_iter().map(in_namespace).collect()
    }

    /// A kustomization's namespace comes first, then the object's own, then `-n`.
    fn namespaces<'a>(&'a self, node: &'a Node, kind: Kind) -> BTreeSet<&'a str> {
        if matches!(kind, Kind::Namespace | Kind::ClusterExternalSecret) {
            return BTreeSet::from([""]);
        }
        let own = match node.text_at("metadata.namespace") {
            "" => self.default_namespace,
            own => own,
        };
        self.transformations.namespaces.iter().map(|set| if set.is_empty() { own } else { set }).collect()
    }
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
    let fix = Fix::Quote { key: key.to_string(), value: if looks_true(value) { "true" } else { value }.to_owned() };
    Some(Finding::new(subject, Code::BadValue, message, fix).at(annotation))
}
