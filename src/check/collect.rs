//! Sorts what is in the files, and in what was rendered from them, into whole objects, things to skip, and failures.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use rayon::prelude::*;

use super::definition::{Definition, Doubt};
use super::discover::SourceFile;
use super::kustomize::{Kustomization, Kustomizations, PatchTarget, Transformations};
use super::reader::{Input, Reader};
use super::render::Rendering;
use super::restart_targets::{self, RestartTargets};
use super::skip::{self, Skip};
use super::unchecked::{Unchecked, UncheckedCause};
use crate::model::resource::object::DecodeOptions;
use crate::yaml::location::Remark;
use crate::yaml::read::{self, FaultKind};

#[derive(Default)]
pub struct Collection {
    pub definitions: Vec<Definition>,
    /// Of every kind, judged or not.
    pub objects: usize,
    pub skipped: Vec<Remark>,
    pub unchecked: Vec<Unchecked>,
    pub failures: Vec<Remark>,
    /// What is changed by pieces of objects that no kustomization accounts for.
    pub loose_patches: BTreeSet<PatchTarget>,
    pub deployers_patches: BTreeSet<PatchTarget>,
    pub restart_targets: Vec<RestartTargets>,
}

impl Collection {
    pub fn of(
        files: &[SourceFile],
        rendering: &Rendering,
        default_namespace: &str,
        decode_options: &DecodeOptions,
    ) -> Self {
        let mut kustomizations = Kustomizations::around(files, &decode_options.keys);
        let given: Vec<_> = files.iter().enumerate().filter(|(_, file)| file.is_given).collect();
        let paths: HashSet<_> =
            given.iter().filter_map(|(_, file)| file.path.as_deref()).flat_map(Path::ancestors).collect();
        let mut all = Self { unchecked: rendering.unchecked.clone(), ..Self::default() };
        all.note_charts(files, rendering);

        let mut inputs = Vec::new();
        for &(number, file) in &given {
            let path = file.path.as_deref();
            if let Some(kustomization) = path.and_then(|path| kustomizations.in_file(path))
                && !rendering.rendered_files.contains(&number)
            {
                all.note_unseen_parts(file, kustomization, &paths);
            }
            if path.is_some_and(|path| kustomizations.is_patch(path)) {
                all.skip_patch(file);
            } else if let Some(skip) = Skip::of_file(file) {
                all.skipped.push(file.remark(None, skip.to_string()));
            } else {
                let transformations =
                    path.map_or_else(Transformations::none, |path| kustomizations.transformations(path));
                inputs.push(Input::File { number, transformations });
            }
        }
        inputs.extend(rendering.outputs.iter().map(Input::Rendered));
        let read = |input| Reader { files, rendering, paths: &paths, decode_options, default_namespace, input }.read();
        for found in inputs.into_par_iter().map(read).collect::<Vec<_>>() {
            all.append(found);
        }

        for definition in all.definitions.iter_mut().filter(|definition| definition.rendered.is_none()) {
            let id = definition.object.id();
            let has_loose_patch = all.loose_patches.contains(&PatchTarget::exactly(id));
            if has_loose_patch || all.deployers_patches.iter().any(|target| target.covers(id)) {
                definition.doubt = Some(Doubt::Patched);
            }
        }
        restart_targets::note_on_workloads(&all.restart_targets, &mut all.definitions);
        all
    }

    /// A chart is listed once: by its Chart.yaml, or by a template where only templates were given.
    fn note_charts(&mut self, files: &[SourceFile], rendering: &Rendering) {
        let given = || files.iter().filter(|file| file.is_given);
        let declared: HashSet<_> =
            given().filter_map(|file| file.path.as_deref()).filter(|path| path.ends_with("Chart.yaml")).collect();
        let mut charts = BTreeMap::new();
        for file in given() {
            if let Some(chart) = skip::installable_chart(file) {
                charts.insert(chart, UncheckedCause::Chart.of(file.remark(None, "a Helm chart that is not rendered")));
            } else if let Some(chart) = file.path.as_deref().and_then(skip::chart_of_template)
                && !declared.contains(chart.join("Chart.yaml").as_path())
                && Skip::of_file(file) == Some(Skip::HelmTemplate)
            {
                let remark =
                    file.remark(None, "a template of a chart whose Chart.yaml is not among the paths to check");
                charts.entry(chart).or_insert(UncheckedCause::Elsewhere.of(remark));
            }
        }
        charts.retain(|chart, _| !rendering.attempted_charts.contains(*chart));
        self.unchecked.extend(charts.into_values());
    }

    fn note_unseen_parts(&mut self, file: &SourceFile, kustomization: &Kustomization, paths: &HashSet<&Path>) {
        let missing = kustomization.included.iter().filter(|path| !paths.contains(path.as_path()));
        for name in missing.filter_map(|path| path.file_name()) {
            let message = format!("it includes {}, which is not among the paths to check", name.display());
            self.unchecked.push(UncheckedCause::Elsewhere.of(file.remark(None, message)));
        }
        if kustomization.has_remote_resources || kustomization.names_other_url {
            self.unchecked.push(UncheckedCause::FetchNeeded.of(file.remark(None, "it names something by a URL")));
        }
        if !kustomization.helm_charts.is_empty() {
            self.unchecked
                .push(UncheckedCause::ChartInKustomization.of(file.remark(None, "its helmCharts are not rendered")));
        }
    }

    /// A patch is not judged, but Kustomize has to be able to parse it, once any placeholders are filled in.
    fn skip_patch(&mut self, file: &SourceFile) {
        for fault in read::objects(&file.text, |_| {}).into_iter().filter(|fault| fault.kind != FaultKind::Ignored) {
            if skip::is_template(file, &fault) {
                self.unchecked.push(UncheckedCause::Template.of(file.remark(None, Skip::Template.to_string())));
            } else {
                self.failures.push(file.remark(Some(fault.at), fault.message));
            }
        }
        self.skipped.push(file.remark(None, Skip::Patch.to_string()));
    }

    fn append(&mut self, mut other: Self) {
        self.definitions.append(&mut other.definitions);
        self.objects += other.objects;
        self.skipped.append(&mut other.skipped);
        self.unchecked.append(&mut other.unchecked);
        self.failures.append(&mut other.failures);
        self.loose_patches.append(&mut other.loose_patches);
        self.deployers_patches.append(&mut other.deployers_patches);
        self.restart_targets.append(&mut other.restart_targets);
    }
}
