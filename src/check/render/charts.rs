//! Finds a chart and its dependencies: in the repository, in a `--chart-dir`, or with `--pull` through Helm.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::job::{Chart, RemoteChart, RenderFailure};
use super::options::Options;
use super::program;
use crate::check::discover::SourceFile;
use crate::check::skip::is_chart;
use crate::yaml::read;

/// Ends a circle of dependencies.
const MAX_DEPENDENCY_DEPTH: usize = 8;

type Found = Result<PathBuf, RenderFailure>;

pub struct Charts<'a> {
    options: &'a Options,
    scratch: PathBuf,
    /// Each is pulled once, however many releases it has.
    pulled: Mutex<HashMap<RemoteChart, Arc<OnceLock<Found>>>>,
}

/// Helm with no plugins, and with its caches in this temporary folder. It keeps the user's registry logins.
pub fn helm(folder: &Path) -> Command {
    let mut command = Command::new("helm");
    command.env("HELM_PLUGINS", folder.join("no-plugins"));
    for variable in ["HELM_CACHE_HOME", "HELM_REPOSITORY_CACHE", "HELM_CONTENT_CACHE"] {
        command.env(variable, folder.join("cache"));
    }
    command
}

impl<'a> Charts<'a> {
    pub fn new(options: &'a Options, scratch: &Path) -> Self {
        Self { options, scratch: scratch.to_owned(), pulled: Mutex::default() }
    }

    /// A folder or an archive.
    pub fn find(&self, chart: &Chart) -> Found {
        let remote = match chart {
            Chart::Local(path) => return Ok(path.clone()),
            Chart::Remote(remote) => remote,
        };
        if let Some(path) = supplied(remote, self.options) {
            return Ok(path);
        }
        if self.options.pull {
            let once = self.pulled.lock().entry(remote.clone()).or_default().clone();
            return once.get_or_init(|| self.pull(remote)).clone();
        }
        let wanted = format!("chart {} {}", remote.name, remote.version);
        let versions: Vec<_> = supplied_copies(remote, self.options).into_iter().map(|copy| copy.version).collect();
        Err(RenderFailure::fetch_needed(match versions[..] {
            [] => format!("{} needs --chart-dir or --pull", wanted.trim_end()),
            _ => format!("{} needs --pull, as --chart-dir has {}", wanted.trim_end(), versions.join(" and ")),
        }))
    }

    fn pull(&self, chart: &RemoteChart) -> Found {
        let RemoteChart { repository, name, version, plain_http } = chart;
        // Helm would take anything else for a path on this machine.
        let is_plain = |step: &str| step.starts_with(char::is_alphanumeric);
        if !name.split('/').all(is_plain) {
            return Err(RenderFailure::failed(format!("{name} is not a valid name for a chart")));
        }
        let folder = tempfile::tempdir_in(&self.scratch)?.keep();
        let mut command = helm(&folder);
        command.args(["pull", "--untar", "--untardir=pulled"]);
        if !version.is_empty() {
            command.arg(format!("--version={version}"));
        }
        if *plain_http {
            command.arg("--plain-http");
        }
        match repository.split_once("://") {
            Some(("oci", _)) => command.arg("--").arg(format!("{}/{name}", repository.trim_end_matches('/'))),
            Some(("https" | "http", _)) => command.arg(format!("--repo={repository}")).arg("--").arg(name),
            _ => {
                let message = format!("chart {name} needs --chart-dir, as no manifest gives an HTTP or OCI URL for it");
                return Err(RenderFailure::elsewhere(message));
            }
        };
        program::run(command, &folder, self.options)?;
        let mut unpacked = entries(&folder.join("pulled")).into_iter();
        unpacked
            .find(|path| is_chart(path))
            .ok_or_else(|| RenderFailure::failed(format!("helm pulled no chart {name}")))
    }

    /// Makes `copy` a chart of links to this one's files, with the dependencies that it lacks. `helm dependency build`
    /// would write those into the repository. An archive has its own, and is given back as it is.
    pub fn stage(&self, chart: &Path, copy: &Path) -> Found {
        self.stage_at_depth(chart, copy, 0)
    }

    fn stage_at_depth(&self, chart: &Path, copy: &Path, depth: usize) -> Found {
        if depth > MAX_DEPENDENCY_DEPTH {
            return Err(RenderFailure::failed(format!("its dependencies are over {MAX_DEPENDENCY_DEPTH} levels deep")));
        }
        if !chart.is_dir() {
            return Ok(chart.to_owned());
        }
        let subcharts = chart.join("charts");
        fs::create_dir_all(copy.join("charts"))?;
        for path in entries(chart).into_iter().chain(entries(&subcharts)).filter(|path| *path != subcharts) {
            symlink(&path, copy.join(path.strip_prefix(chart).unwrap_or(&path)))?;
        }
        for (n, dependency) in dependencies(chart).into_iter().enumerate() {
            if !copies_in(&copy.join("charts"), &dependency.name).is_empty() {
                continue;
            }
            let found = match dependency.repository.strip_prefix("file://") {
                Some(path) => chart
                    .join(path)
                    .canonicalize()
                    .ok()
                    .filter(|path| is_chart(path))
                    .ok_or_else(|| RenderFailure::failed(format!("its dependency {path} is not a chart")))?,
                None => self.find(&Chart::Remote(dependency))?,
            };
            if found.is_dir() {
                self.stage_at_depth(&found, &copy.join(format!("charts/dependency-{n}")), depth + 1)?;
            } else {
                symlink(&found, copy.join("charts").join(found.file_name().unwrap_or_default()))?;
            }
        }
        Ok(copy.to_owned())
    }
}

/// The copy of a chart that `--chart-dir` has.
pub fn supplied(chart: &RemoteChart, options: &Options) -> Option<PathBuf> {
    choose(&supplied_copies(chart, options), &chart.version)?.canonicalize().ok()
}

fn supplied_copies(chart: &RemoteChart, options: &Options) -> Vec<ChartCopy> {
    options.chart_dirs.iter().flat_map(|folder| copies_in(folder, &chart.name)).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Charts of `apiVersion: v1` list them in requirements.yaml.
fn dependencies(chart: &Path) -> Vec<RemoteChart> {
    let mut found = Vec::new();
    for file in ["Chart.yaml", "requirements.yaml"].iter().filter_map(|name| SourceFile::open(&chart.join(name)).ok()) {
        read::objects(&file.text, |root| {
            for dependency in root.items_at("dependencies") {
                let [repository, name, version] =
                    ["repository", "name", "version"].map(|key| dependency.text_at(key).to_owned());
                found.push(RemoteChart { repository, name, version, plain_http: false });
            }
        });
    }
    found
}

struct ChartCopy {
    path: PathBuf,
    version: String,
}

/// The charts of this name in a folder, as `helm pull` leaves them with or without `--untar`.
fn copies_in(folder: &Path, name: &str) -> Vec<ChartCopy> {
    let name = name.rsplit('/').next().unwrap_or(name);
    let version_of = |path: &Path| {
        if let Ok(file) = SourceFile::open(&path.join("Chart.yaml")) {
            let mut version = None;
            read::objects(&file.text, |chart| {
                version = (chart.text_at("name") == name).then(|| chart.text_at("version").to_owned());
            });
            return version;
        }
        let version = path.file_name()?.to_str()?.strip_suffix(".tgz")?.strip_prefix(name)?.strip_prefix('-')?;
        is_exact(version).then(|| version.to_owned())
    };
    entries(folder).into_iter().filter_map(|path| Some(ChartCopy { version: version_of(&path)?, path })).collect()
}

/// Another version may give other findings, so one that is pinned must match. For a range, a lone copy is believed.
fn choose<'c>(copies: &'c [ChartCopy], wanted: &str) -> Option<&'c Path> {
    // An OCI tag has an underscore in place of a plus.
    let normal = |version: &str| version.trim_start_matches('v').replace('_', "+");
    match copies {
        [only] if !is_exact(wanted) => Some(&only.path),
        _ => copies.iter().find(|copy| normal(&copy.version) == normal(wanted)).map(|copy| copy.path.as_path()),
    }
}

fn is_exact(version: &str) -> bool {
    let numbers = version.trim_start_matches('v').split(['-', '+', '_']).next().unwrap_or_default();
    !version.contains(' ')
        && numbers.split('.').count() == 3
        && numbers.split('.').all(|part| part.parse::<u64>().is_ok())
}
