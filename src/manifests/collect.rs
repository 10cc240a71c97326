//! Sorts what is in the files into whole objects, things to skip, and failures.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use serde::Deserialize;

use super::discover::Source;
use super::kustomize::{Kustomizations, Patched, is_kustomization};
use super::locate::ANNOTATION_MAPS;
use super::spread::Reach;
use super::{Remark, parallel};
use crate::model::finding::{Code, Finding};
use crate::model::marks::{Keys, Mark, looks_true};
use crate::model::object::{Kind, Lens, Object};
use crate::model::raw::group_of;
use crate::yaml::node::{Entry, Node, Value};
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
    pub fn of(sources: &[Source], default_namespace: &str, lens: &Lens) -> Self {
        let mut kustomizations = Kustomizations::around(sources, &lens.keys);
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
            let whole_file = match source.path.as_deref() {
                Some(path) if kustomizations.is_patch(path) => {
                    let faults = read::objects(&source.text, |_| {})
                        .into_iter()
                        .filter(|fault| fault.kind != FaultKind::Ignored);
                    all.failures.extend(faults.map(|fault| source.remark(Some(fault.at), fault.message)));
                    Some("a Kustomize patch")
                }
                Some(path) if source.text.contains("{{") && is_in_chart(path) => {
                    Some("a Helm template that is not rendered")
                }
                _ if source.is_incidental && source.name.ends_with(".json") && !source.text.contains("apiVersion") => {
                    Some(NO_OBJECT)
                }
                _ => None,
            };
            if let Some(reason) = whole_file {
                all.skipped.push(source.remark(None, reason));
                continue;
            }
            let treatment = source.path.as_ref().map(|path| kustomizations.treatment(path));
            let (namespaces, patched) =
                treatment.map_or(([String::new()].into(), BTreeSet::new()), |t| (t.namespaces, t.patched));
            files.push((number, File { source, found: Self::default(), lens, namespaces, default_namespace, patched }));
        }
        parallel::map(files, |(number, file)| file.read(number)).into_iter().for_each(|found| all.append(found));
        let is_patched = |id| {
            all.loose_patches.contains(&Patched::exactly(id)) || all.flux_patches.iter().any(|patch| patch.covers(id))
        };
        let patched: Vec<_> = all.placed.iter().map(|placed| is_patched(placed.object.id())).collect();
        all.placed
            .iter_mut()
            .zip(patched)
            .filter(|(_, patched)| *patched)
            .for_each(|(placed, _)| placed.doubt = Some(PATCHED));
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

const NO_OBJECT: &str = "not a Kubernetes object";

fn is_in_chart(path: &Path) -> bool {
    path.ancestors().any(|folder| folder.ends_with("templates") && folder.with_file_name("Chart.yaml").is_file())
}

struct File<'a> {
    source: &'a Source,
    found: Collection,
    lens: &'a Lens,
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
        if let Some(reason) = self.reason_to_skip(node, kind) {
            if reason == PARTIAL {
                self.found.loose_patches.extend(Patched::by(node, None, &self.lens.keys));
            }
            return self.found.skipped.push(self.source.remark(Some(at), reason));
        }
        self.found.objects += 1;
        if let Some(spec) =
            node.at("spec").filter(|_| group_of(node.text_at("apiVersion")) == "kustomize.toolkit.fluxcd.io")
        {
            self.found.flux_patches.extend(Patched::by_flux(spec, &self.lens.keys));
        }
        let Some(kind) = kind else { return };
        let Ok(object) = Object::decode(kind, node, self.lens) else {
            return self
                .found
                .unchecked
                .push(self.source.remark(Some(at), format!("a field of this {kind} has the wrong type")));
        };
        let is_variable = |entry: &Entry| {
            let is_filled_later = |text: &str| {
                text.contains("${")
                    || (text.contains("{{") && kind != Kind::ExternalSecret && kind != Kind::ClusterExternalSecret)
            };
            self.lens.keys.mark(&entry.key).is_some() && entry.value.scalar().is_some_and(is_filled_later)
        };
        let has_variable =
            ANNOTATION_MAPS.iter().filter_map(|path| node.at(path)).any(|map| map.entries().iter().any(is_variable));
        let doubt = if has_variable {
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
            let unquoted = unquoted(node, &object, &self.lens.keys);
            self.found.placed.push(Placed { origin, at, object, unquoted, doubt, reach: reach.clone() });
        }
    }

    fn reason_to_skip(&self, node: &Node, kind: Option<Kind>) -> Option<&'static str> {
        let name = [node.text_at("metadata.name"), node.text_at("metadata.generateName")].concat();
        let is_template = |entry: &Entry| {
            ["name", "secretName", "namespace"].contains(&&*entry.key)
                && entry.value.scalar().is_some_and(|text| text.contains("{{"))
        };
        let is_workload = kind.is_some_and(|kind| Kind::WIRABLE.contains(&kind));
        if self.source.path.as_deref().is_some_and(is_kustomization)
            || node.text_at("apiVersion").starts_with("kustomize.config.k8s.io/")
        {
            Some("a kustomization")
        } else if node.at("sops").is_some_and(|sops| !sops.entries().is_empty()) {
            Some("encrypted with SOPS")
        } else if node.text_at("apiVersion").is_empty() || node.text_at("kind").is_empty() || name.is_empty() {
            Some(NO_OBJECT)
        } else if name.contains("{{")
            || node.text_at("metadata.namespace").contains("{{")
            || (is_workload
                && node.at("spec").is_some_and(|spec| spec.find("", &|_, entry| is_template(entry)).is_some()))
        {
            Some(TEMPLATE)
        } else {
            kind.is_some_and(|kind| is_partial(node, kind)).then_some(PARTIAL)
        }
    }

    /// A template need not be valid YAML, and none of its documents can be trusted to be whole.
    fn finish(mut self, faults: &[Fault]) -> Collection {
        let Source { text, is_incidental, .. } = self.source;
        if let Some(fault) = faults.iter().find(|fault| matches!(fault.kind, FaultKind::Syntax | FaultKind::Foreign)) {
            let is_foreign = *is_incidental
                && !text.contains("apiVersion")
                && (fault.kind == FaultKind::Foreign || text.starts_with('%'));
            let line = text[self.source.line_of(fault.at).1..].lines().next().unwrap_or_default();
            if let Some(reason) = is_foreign.then_some(NO_OBJECT).or(is_template(text, line).then_some(TEMPLATE)) {
                return Collection { skipped: vec![self.source.remark(None, reason)], ..Collection::default() };
            }
        }
        for fault in faults {
            let remarks =
                if fault.kind == FaultKind::Ignored { &mut self.found.skipped } else { &mut self.found.failures };
            remarks.push(self.source.remark(Some(fault.at), &fault.message));
        }
        self.found
    }
}

/// Whether a syntax error on this line comes of templating. `{{ .password }}` alone is ESO's, with its quotes forgotten.
fn is_template(text: &str, line: &str) -> bool {
    let opens = |line: &str| ["{{", "{%"].iter().any(|opening| line.trim_start().starts_with(opening));
    let actions = || text.split("{{").skip(1).map(|rest| rest.split("}}").next().unwrap_or_default());
    let is_helm = || {
        actions().any(|action| [".Values", ".Release", ".Chart", "include \""].iter().any(|word| action.contains(word)))
    };
    let value = line.split_once(": ").map_or(line, |(_, value)| value).trim_start_matches([' ', '-']);
    let is_eso = value.trim_start_matches(['{', '-', ' ']).starts_with('.') && text.contains("ExternalSecret");
    opens(line) || (opens(value) && (!is_eso || is_helm())) || (text.lines().any(opens) && is_helm())
}

const TEMPLATE: &str = "a template that is not rendered";
const PARTIAL: &str = "only part of an object, such as a patch";

/// Whether it lacks what the API server requires, as a strategic merge patch does.
fn is_partial(node: &Node, kind: Kind) -> bool {
    let is_directive = node
        .find("", &|_, entry| entry.key.starts_with("$patch") || entry.key.starts_with("$setElementOrder"))
        .is_some();
    let has_pods = |spec: &str| {
        let containers = node.items_at(&format!("{spec}.template.spec.containers"));
        !containers.is_empty() && containers.iter().all(|container| container.entry("image").is_some())
    };
    is_directive
        || match kind {
            Kind::Rollout if node.at("spec.workloadRef").is_some() => false,
            _ if Kind::WIRABLE.contains(&kind) => node.at("spec.selector").is_none() || !has_pods("spec"),
            Kind::Job => !has_pods("spec"),
            Kind::CronJob => !has_pods("spec.jobTemplate.spec"),
            Kind::ExternalSecret => {
                ["data", "dataFrom", "secretStoreRef"].iter().all(|field| node.at(&format!("spec.{field}")).is_none())
            }
            _ => false,
        }
}

/// An annotation's value must be a string, so the API server refuses the whole object.
fn unquoted(node: &Node, object: &Object, keys: &Keys) -> Vec<Finding> {
    let entries = ANNOTATION_MAPS
        .iter()
        .filter(|path| path.ends_with("annotations"))
        .filter_map(|path| node.at(path))
        .flat_map(Node::entries);
    let check = |entry: &Entry| {
        let mark: Mark =
            keys.mark(&entry.key).filter(|_| matches!(entry.value.value, Value::Bool(_) | Value::Number(_)))?;
        let (key, value) = (&entry.key, entry.value.scalar()?);
        let message = format!("the value of {key} is not a string, so the API server refuses the object");
        let fix = format!("write {key}: \"{}\", in quotes", if looks_true(value) { "true" } else { value });
        Some(Finding::new(object.id(), Code::BadValue, message, fix).at(mark))
    };
    entries.filter_map(check).collect()
}
