//! Sorts what is in the files into whole objects, things to skip, and failures.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use serde::Deserialize;

use super::cluster_external_secret::Reach;
use super::discover::Source;
use super::kustomize::{Kustomizations, Patched};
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

/// Where an object is: which source, and which object in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub source: usize,
    pub ordinal: usize,
}

/// An object in one of the namespaces that it ends up in.
#[derive(Clone)]
pub struct Placed {
    pub origin: Origin,
    pub at: usize,
    pub spans: Arc<Spans>,
    pub object: Object,
    /// What only the text shows: values that the API server would refuse.
    pub unquoted: Vec<Finding>,
    /// Why the text may not be what reaches the cluster.
    pub doubt: Option<&'static str>,
    /// For a ClusterExternalSecret.
    pub reach: Option<Reach>,
}

#[derive(Default)]
pub struct Collection {
    pub placed: Vec<Placed>,
    /// Of every kind, judged or not.
    pub objects: usize,
    pub skipped: Vec<Remark>,
    pub unchecked: Vec<Remark>,
    pub failures: Vec<Remark>,
    /// The changes made by pieces of objects that no kustomization accounts for.
    loose_patches: BTreeSet<Patched>,
    flux_patches: BTreeSet<Patched>,
}

const PATCHED: &str = "a Kustomize patch or annotation may change it; check the output of kustomize build";

impl Collection {
    pub fn of(sources: &[Source], default_namespace: &str, decode_options: &DecodeOptions) -> Self {
        let mut kustomizations = Kustomizations::around(sources, &decode_options.keys);
        let mut all = Self::default();
        let read: HashSet<_> =
            sources.iter().filter_map(|source| source.path.as_deref()).flat_map(Path::ancestors).collect();
        let mut files = Vec::new();
        for (number, source) in sources.iter().enumerate() {
            let included = source.path.iter().flat_map(|path| kustomizations.included_by(path));
            for path in included.filter(|path| !read.contains(path.as_path())).filter_map(|path| path.file_name()) {
                let message = format!("it includes {}, which is not among the paths to check", path.display());
                all.unchecked.push(source.remark(None, message));
            }
            if source.path.as_deref().is_some_and(|path| kustomizations.is_patch(path)) {
                let faults = read::objects(&source.text, |_| {}).into_iter();
                let errors = faults.filter(|fault| fault.kind != FaultKind::Ignored);
                all.failures.extend(errors.map(|fault| source.remark(Some(fault.at), fault.message)));
                all.skipped.push(source.remark(None, Skip::Patch.reason()));
                continue;
            }
            if let Some(skip) = Skip::of_file(source) {
                all.skipped.push(source.remark(None, skip.reason()));
                continue;
            }
            let treatment = source.path.as_ref().map(|path| kustomizations.treatment(path));
            let (namespaces, patched) =
                treatment.map_or(([String::new()].into(), BTreeSet::new()), |t| (t.namespaces, t.patched));
            files.push((
                number,
                File { source, found: Self::default(), decode_options, namespaces, default_namespace, patched },
            ));
        }
        for found in files.into_par_iter().map(|(number, file)| file.read(number)).collect::<Vec<_>>() {
            all.append(found);
        }
        for placed in &mut all.placed {
            let id = placed.object.id();
            if all.loose_patches.contains(&Patched::exactly(id)) || all.flux_patches.iter().any(|p| p.covers(id)) {
                placed.doubt = Some(PATCHED);
            }
        }
        all
    }

    fn append(&mut self, mut other: Self) {
        self.placed.append(&mut other.placed);
        self.objects += other.objects;
        self.skipped.append(&mut other.skipped);
        self.unchecked.append(&mut other.unchecked);
        self.failures.append(&mut other.failures);
        self.loose_patches.append(&mut other.loose_patches);
        self.flux_patches.append(&mut other.flux_patches);
    }
}

struct File<'a> {
    source: &'a Source,
    found: Collection,
    decode_options: &'a DecodeOptions,
    namespaces: BTreeSet<String>,
    default_namespace: &'a str,
    patched: BTreeSet<Patched>,
}

impl File<'_> {
    fn read(mut self, source: usize) -> Collection {
        let mut ordinals = 0..;
        let faults = read::objects(&self.source.text, |node| {
            self.take(node, Origin { source, ordinal: ordinals.next().unwrap_or(0) })
        });
        self.finish(&faults)
    }

    fn take(&mut self, node: &Node, origin: Origin) {
        let at = node.span.start;
        let kind =
            Kind::find(group_of(node.text_at("apiVersion")), node.text_at("kind")).filter(|&kind| kind != Kind::Pod);
        if let Some(skip) = Skip::of_document(self.source, node, kind) {
            if skip == Skip::Partial {
                self.found.loose_patches.extend(Patched::by(node, None, &self.decode_options.keys));
            }
            return self.found.skipped.push(self.source.remark(Some(at), skip.reason()));
        }
        self.found.objects += 1;
        if let Some(spec) =
            node.at("spec").filter(|_| group_of(node.text_at("apiVersion")) == "kustomize.toolkit.fluxcd.io")
        {
            self.found.flux_patches.extend(Patched::by_flux(spec, &self.decode_options.keys));
        }
        let Some(kind) = kind else { return };
        let Ok(object) = Object::decode(kind, node, self.decode_options) else {
            return self
                .found
                .unchecked
                .push(self.source.remark(Some(at), format!("a field of this {kind} has the wrong type")));
        };
        let marked = spans::marked(node, &self.decode_options.keys);
        let spans = Arc::new(Spans::of(node, &marked, &self.source.text));
        let doubt = if marked.iter().any(|each| is_filled_later(each, kind)) {
            Some("an annotation's value is filled in later")
        } else {
            self.patched.iter().any(|p| p.covers(object.id())).then_some(PATCHED)
        };
        let reach = node
            .at("spec")
            .filter(|_| kind == Kind::ClusterExternalSecret)
            .and_then(|spec| Reach::deserialize(spec).ok());

        let own = node.text_at("metadata.namespace");
        let homes = self
            .namespaces
            .iter()
            .map(|set| [set.as_str(), own, self.default_namespace].into_iter().find(|name| !name.is_empty()));
        let is_namespaced = !matches!(kind, Kind::Namespace | Kind::ClusterExternalSecret);
        for namespace in homes.map(|home| home.filter(|_| is_namespaced).unwrap_or_default()).collect::<BTreeSet<_>>() {
            let object = object.moved_to(namespace);
            let unquoted = marked.iter().filter_map(|each| unquoted(each, object.id())).collect();
            let (spans, reach) = (spans.clone(), reach.clone());
            self.found.placed.push(Placed { origin, at, spans, object, unquoted, doubt, reach });
        }
    }

    fn finish(mut self, faults: &[Fault]) -> Collection {
        if let Some(skip) = Skip::of_faults(self.source, faults) {
            return Collection { skipped: vec![self.source.remark(None, skip.reason())], ..Collection::default() };
        }
        for fault in faults {
            let remarks =
                if fault.kind == FaultKind::Ignored { &mut self.found.skipped } else { &mut self.found.failures };
            remarks.push(self.source.remark(Some(fault.at), &fault.message));
        }
        self.found
    }
}

/// ESO's own templates are in double braces too, and the evaluator knows about those.
fn is_filled_later(marked: &KnownAnnotation, kind: Kind) -> bool {
    let text = marked.entry.value.scalar().unwrap_or_default();
    text.contains("${") || (text.contains("{{") && !matches!(kind, Kind::ExternalSecret | Kind::ClusterExternalSecret))
}

/// An annotation's value must be a string, so the API server refuses the whole object.
fn unquoted(&KnownAnnotation { map, annotation, entry }: &KnownAnnotation, subject: &Id) -> Option<Finding> {
    let is_refused = map.ends_with("annotations") && matches!(entry.value.value, Value::Bool(_) | Value::Number(_));
    let (key, value) = (&entry.key, entry.value.scalar().filter(|_| is_refused)?);
    let message = format!("the value of {key} is not a string, so the API server refuses the object");
    let fix = Fix::Quote { key: key.to_string(), value: if looks_true(value) { "true" } else { value }.to_owned() };
    Some(Finding::new(subject, Code::BadValue, message, fix).at(annotation))
}
