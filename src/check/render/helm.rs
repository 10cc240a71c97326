//! `helm template`. Whatever comes from a file is the value of an option, or follows `--`.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::charts::{self, Charts};
use super::job::{Build, Release, RenderFailure, Values};
use super::manifests::Manifests;
use super::options::Options;
use super::{kustomize, program};
use crate::model::resource::kind::Kind;

pub fn template(
    release: &Release,
    charts: &Charts,
    scratch: &Path,
    options: &Options,
) -> Result<Manifests, RenderFailure> {
    let folder = tempfile::tempdir_in(scratch)?;
    let folder = folder.path();
    let chart = charts.find(&release.chart)?;
    let staged = charts.stage(&chart, &folder.join("chart"))?;
    if release.replaces_default_values && staged.join("values.yaml").is_symlink() {
        fs::remove_file(staged.join("values.yaml"))?;
    }

    let mut command = charts::helm(folder);
    // A schema may refer to others by URL, which Helm would fetch.
    command.args(["template", "--skip-schema-validation"]);
    // Some charts render their ExternalSecrets only for a cluster that has ESO.
    let eso = Kind::ExternalSecret.info();
    for version in eso.versions.iter().map(|version| eso.api_version(version)) {
        command.arg(format!("--api-versions={version},{version}/{}", Kind::ExternalSecret));
    }
    if !release.namespace.is_empty() {
        command.arg(format!("--namespace={}", release.namespace));
    }
    if let Some(version) = &options.kube_version {
        command.arg(format!("--kube-version={version}"));
    }
    for (n, values) in release.values.iter().enumerate() {
        command.args(values_option(values, &chart, folder, &format!("values-{n}.yaml"))?);
    }
    command.arg("--").arg(&release.name).arg(&staged);
    let mut text = program::run(command, folder, options)?;

    for post_renderer in &release.post_renderers {
        let input = folder.join("rendered.yaml");
        fs::write(&input, text)?;
        let build = Build { resources: vec![input], may_load_any_file: true, ..post_renderer.clone() };
        text = kustomize::build(&build, scratch, options)?.text.to_string();
    }
    let local_chart = release.chart.local_folder();
    Ok(Manifests::parse(&text, |object| template_of(local_chart?, &text[..object.span.start])))
}

/// Helm reads a file's name as a list, or as a URL, so each file is copied to `folder` under a plain `name`.
fn values_option(values: &Values, chart: &Path, folder: &Path, name: &str) -> Result<Option<OsString>, RenderFailure> {
    let content = match values {
        Values::Set { key, value, is_string } => {
            let option = if *is_string { "--set-string" } else { "--set" };
            return Ok(Some(format!("{option}={key}={value}").into()));
        }
        Values::SetFromFile { key, content } => {
            fs::write(folder.join(name), content)?;
            return Ok(Some(format!("--set-file={key}={name}").into()));
        }
        Values::Yaml(text) => text.clone().into_bytes(),
        Values::File(path) => fs::read(path)?,
        Values::FileInChart { path, is_optional } => match chart.join(path).canonicalize() {
            Ok(file) if file.starts_with(chart) => fs::read(file)?,
            _ if *is_optional => return Ok(None),
            _ => return Err(RenderFailure::failed(format!("the chart's folder has no values file {path}"))),
        },
    };
    fs::write(folder.join(name), content)?;
    Ok(Some(format!("--values={name}").into()))
}

/// Helm begins each document with a comment such as `# Source: shop/templates/app.yaml`.
fn template_of(chart: &Path, before_object: &str) -> Option<PathBuf> {
    let document = before_object.rsplit("\n---").next()?;
    let source = document.lines().find_map(|line| line.strip_prefix("# Source: "))?;
    let (_chart_name, below) = source.split_once('/')?;
    chart.join(below).canonicalize().ok().filter(|path| path.starts_with(chart))
}
