//! A repository in a scratch folder, and the objects that go into one.

use std::collections::BTreeMap;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use crate::harness::binaries::locate;
use crate::harness::process::{Scratch, run};
use crate::harness::*;

pub const SHOP: &str = include_str!("../../demo/shop.yaml");

/// Its findings depend on the release's name, its namespace and its values.
const TEMPLATE: &str = r#"{{- if .Values.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-web
  namespace: {{ .Release.Namespace }}
  annotations: {{ toJson .Values.annotations }}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: web, image: web, envFrom: [{secretRef: {name: {{ .Values.secret | quote }}}}]}
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: {{ .Values.secret }}
  namespace: {{ .Release.Namespace }}
spec:
  secretStoreRef: {name: vault}
  dataFrom: [{extract: {key: web}}]
{{- end }}
"#;

pub struct Repo {
    pub dir: Scratch,
    /// It has `bin`, which is all of `PATH`, and `tmp`. It is the home folder too.
    pub machine: Scratch,
}

impl Repo {
    pub fn new() -> Self {
        Self::with_programs(&["helm", "kubectl"])
    }

    pub fn with_programs(programs: &[&str]) -> Self {
        let repo = Self { dir: Scratch::new(), machine: Scratch::new() };
        repo.dir.write(".git/config", "[remote \"origin\"]\n\turl = git@example.com:team/fleet.git\n");
        for folder in ["bin", "tmp"] {
            std::fs::create_dir(repo.machine.file(folder)).unwrap();
        }
        for program in programs {
            symlink(locate(program).unwrap(), repo.machine.file(&format!("bin/{program}"))).unwrap();
        }
        repo
    }

    pub fn write(&self, name: &str, text: &str) {
        self.dir.write(name, text);
    }

    pub fn objects(&self, name: &str, objects: &[Value]) {
        let documents: Vec<_> = objects.iter().map(|object| serde_saphyr::to_string(object).unwrap()).collect();
        self.write(name, &documents.join("---\n"));
    }

    /// A folder with the demo's unpaired Deployment and ExternalSecret.
    pub fn base(&self, folder: &str) {
        self.write(&format!("{folder}/shop.yaml"), SHOP);
        self.write(&format!("{folder}/kustomization.yaml"), "resources: [shop.yaml]\n");
    }

    fn isolated(&self, mut command: Command) -> Command {
        command.current_dir(&self.dir.path).env("PATH", self.machine.file("bin"));
        command.env("HOME", &self.machine.path).env("TMPDIR", self.machine.file("tmp"));
        command
    }

    pub fn command(&self, args: &str) -> Command {
        let mut command = self.isolated(secretwire());
        command.arg("check").args(args.split_whitespace());
        command
    }

    pub fn check(&self, args: &str) -> Output {
        run(&mut self.command(args), "")
    }

    /// The JSON report on the whole repository. It also asserts that nothing was written there, or left behind.
    #[track_caller]
    pub fn render(&self, args: &str) -> Output {
        let before = self.files();
        let report = self.check(&format!(". --render -o json {args}"));
        assert_eq!(self.files(), before);
        assert_eq!(self.temporary_files(), 0);
        report
    }

    pub fn temporary_files(&self) -> usize {
        std::fs::read_dir(self.machine.file("tmp")).unwrap().count()
    }

    /// What a real program prints.
    pub fn program(&self, line: &str) -> String {
        let mut words = line.split_whitespace();
        let mut command = Command::new(locate(words.next().unwrap()).unwrap());
        command.env_clear().env("KUBECONFIG", "/nonexistent").args(words);
        run(&mut self.isolated(command), "").ok().out
    }

    /// Asserts that `--render` finds what `check` finds in each program's output, and leaves nothing unchecked.
    #[track_caller]
    pub fn assert_same_as_piping(&self, args: &str, programs: &[&str]) -> Output {
        let piped = |line: &&str| verdicts(&run(&mut self.command("- -o json"), self.program(line)));
        let mut expected: Vec<_> = programs.iter().flat_map(piped).collect();
        expected.sort();
        assert!(!expected.is_empty(), "the fixture has no finding");
        let report = self.render(&format!("--strict {args}"));
        assert_eq!((verdicts(&report), report.code), (expected, Some(1)), "{}{}", report.out, report.err);
        report
    }

    /// A folder has no content.
    pub fn files(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let entries = ignore::WalkBuilder::new(&self.dir.path).standard_filters(false).build();
        entries.map(|entry| entry.unwrap().into_path()).map(|path| (path.clone(), std::fs::read(path).ok())).collect()
    }
}

pub fn write_chart(dir: &Scratch, folder: &str, version: &str) {
    dir.write(&format!("{folder}/Chart.yaml"), format!("apiVersion: v2\nname: web\nversion: {version}\n"));
    dir.write(&format!("{folder}/values.yaml"), "enabled: true\nsecret: default-creds\nannotations: {}\n");
    dir.write(&format!("{folder}/templates/web.yaml"), TEMPLATE);
}

pub fn write_script(dir: &Scratch, name: &str, body: &str) {
    let path = dir.write(name, format!("#!/bin/sh\n{body}\n"));
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

fn each_finding(report: &Output, fields: &[&str]) -> Vec<String> {
    let line = |finding: &Value| Vec::from_iter(fields.iter().map(|field| finding[field].to_string())).join(" ");
    let findings = report.json()["findings"].as_array().unwrap().clone();
    let mut lines: Vec<_> = findings.iter().map(|finding| line(finding).replace('"', "")).collect();
    lines.sort();
    lines
}

/// All of each finding but its place.
pub fn verdicts(report: &Output) -> Vec<String> {
    each_finding(report, &["code", "kind", "namespace", "name", "secret", "message", "fix"])
}

pub fn subjects(report: &Output) -> Vec<String> {
    each_finding(report, &["namespace", "name"])
}

pub fn places(report: &Output) -> Vec<String> {
    each_finding(report, &["code", "file", "line"])
}

pub fn unchecked(report: &Output) -> Vec<String> {
    serde_json::from_value(report.json()["summary"]["unchecked"].clone()).unwrap()
}

pub fn helm_release(namespace: &str, name: &str, spec: Value) -> Value {
    object("helm.toolkit.fluxcd.io/v2", "HelmRelease", namespace, name).with(json!({"spec": spec}))
}

/// Of the chart in `charts/web`.
pub fn local_release(namespace: &str, name: &str, spec: Value) -> Value {
    let chart = json!({"spec": {"chart": "./charts/web", "sourceRef": {"kind": "GitRepository", "name": "fleet"}}});
    helm_release(namespace, name, json!({"chart": chart}).with(spec))
}

pub fn flux_source(kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    object("source.toolkit.fluxcd.io/v1", kind, namespace, name).with(json!({"spec": spec}))
}

pub fn flux_kustomization(name: &str, spec: Value) -> Value {
    let spec = json!({"sourceRef": {"kind": "GitRepository", "name": "fleet"}}).with(spec);
    object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system", name).with(json!({"spec": spec}))
}

pub fn application(name: &str, namespace: &str, source: Value) -> Value {
    let source = json!({"repoURL": "https://example.com/team/fleet"}).with(source);
    let destination = json!({"server": "https://kubernetes.default.svc", "namespace": namespace});
    object("argoproj.io/v1alpha1", "Application", "argocd", name)
        .with(json!({"spec": {"source": source, "destination": destination}}))
}
