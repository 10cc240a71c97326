//! Renders that fail, and repositories that ask for more than rendering.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use super::fixture::*;
use crate::harness::process::{Process, run};
use crate::harness::*;

const BOTH: [&str; 2] = ["missing-match ExternalSecret/db-creds", "missing-search Deployment/checkout"];

pub fn a_failed_render_has_the_programs_own_message_and_hides_no_other() {
    let repo = Repo::new();
    repo.base("good");
    repo.write("broken/kustomization.yaml", "resources: [absent.yaml]\n");
    write_chart(&repo.dir, "chart", "1.0.0");
    repo.write("chart/templates/fail.yaml", "{{ fail \"choose a database\" }}");
    let report = repo.render("");
    assert_eq!((report.code, findings(&report), unchecked(&report).len()), (Some(1), BOTH.map(String::from).into(), 2));
    assert_has(&unchecked(&report)[0], &["kustomization broken: kubectl:", "broken/absent.yaml"]);
    assert_has(&unchecked(&report)[1], &["chart/Chart.yaml:1: chart chart: helm:", "choose a database"]);
    assert_eq!(unchecked(&repo.render("")), unchecked(&report), "no message names a temporary folder");
    assert_eq!(repo.render("--strict").code, Some(2));
}

pub fn without_the_programs_the_files_are_judged_as_they_are_written() {
    let repo = Repo::with_programs(&[]);
    repo.base("base");
    write_chart(&repo.dir, "chart", "1.0.0");
    let report = repo.render("");
    assert_eq!(findings(&report), BOTH);
    assert_has(&unchecked(&report).join("\n"), &["neither kustomize nor kubectl is on PATH", "helm is not on PATH"]);
}

/// Its Helm is a stand-in that never ends.
fn with_stuck_helm() -> Repo {
    let repo = Repo::with_programs(&["sleep"]);
    write_script(&repo.machine, "bin/helm", "echo $$ >\"$HOME/pid\"\nexec sleep 600");
    write_chart(&repo.dir, "chart", "1.0.0");
    repo.write("shop.yaml", SHOP);
    repo
}

pub fn a_render_that_does_not_end_is_stopped() {
    let report = with_stuck_helm().render("--render-timeout 200ms");
    assert_eq!(findings(&report), BOTH);
    assert_has(&unchecked(&report)[0], &["helm was stopped", "--render-timeout"]);
}

pub fn an_interrupt_stops_the_programs_and_removes_the_temporary_files() {
    for (name, number) in [("HUP", 1), ("INT", 2), ("TERM", 15)] {
        let repo = with_stuck_helm();
        let mut process =
            Process::spawn(&mut repo.command(". --render --render-timeout 10m"), repo.machine.file("log"));
        let pid = || std::fs::read_to_string(repo.machine.file("pid")).unwrap_or_default();
        process.until("Helm to start", || pid().ends_with('\n'));
        process.signal(name);
        eventually("check to end", || process.exit_status().is_some());
        assert_eq!((process.exit_status().unwrap().signal(), repo.temporary_files()), (Some(number), 0));
        assert!(!run(std::process::Command::new("sh").args(["-c", &format!("kill -0 {}", pid())]), "").success);
    }
}

pub fn no_plugin_runs_and_no_name_becomes_an_option() {
    let repo = Repo::new();
    let marker = repo.machine.file("ran");
    write_script(&repo.dir, "plugin/run.sh", &format!("echo >{marker}"));
    let script = repo.dir.file("plugin/run.sh");
    let function = object("example.com/v1", "Generator", "", "g")
        .annotated("config.kubernetes.io/function", "exec: {path: ./run.sh}");
    repo.objects("plugin/generator.yaml", &[function]);
    repo.write("plugin/kustomization.yaml", "generators: [generator.yaml]\n");

    write_chart(&repo.dir, "charts/web", "1.0.0");
    let options = [format!("--post-renderer={script}"), format!("--output-dir={marker}"), format!("$({script})")];
    for (n, option) in options.iter().enumerate() {
        let source = json!({"path": "charts/web", "helm": {"releaseName": option}});
        repo.objects(&format!("app-{n}.yaml"), &[application("a", "shop", source)]);
        let helm_charts = json!([{"name": "web", "releaseName": option}]);
        let kustomization = json!({"helmGlobals": {"chartHome": "../charts"}, "helmCharts": helm_charts});
        repo.objects(&format!("charted-{n}/kustomization.yaml"), &[kustomization]);
    }
    repo.objects("argo-plugin.yaml", &[application("p", "shop", json!({"path": "charts", "plugin": {"name": "x"}}))]);
    repo.objects("outside.yaml", &[application("o", "shop", json!({"path": "../"}))]);
    repo.base("--enable-exec");

    let report = repo.render("");
    assert!(!Path::new(&marker).exists());
    assert_eq!(findings(&report), BOTH);
    let lines = unchecked(&report);
    assert_eq!(lines.iter().filter(|line| line.contains("release name")).count(), 2 * options.len(), "{lines:#?}");
    assert_has(
        &lines.join("\n"),
        &["kustomization plugin: kubectl:", "secretwire runs none", "not in this repository"],
    );
}

pub fn a_programs_message_shows_no_secrets_data() {
    let repo = Repo::new();
    write_chart(&repo.dir, "charts/web", "1.0.0");
    repo.write("charts/web/templates/fail.yaml", "{{ fail (print \"bad password \" .Values.password .Values.more) }}");
    let text =
        "password: hunter2 # old\nmore:\n- hunter5\n- {a: hunter6, b: \"hunter\\x37\"}\n- |\n  hunter8\n  hunter9\n";
    let values = object("v1", "Secret", "shop", "v").with(json!({"data": {"values.yaml": base64(text)}}));
    let release = local_release("shop", "a", json!({"valuesFrom": [{"kind": "Secret", "name": "v"}]}));
    let names = json!({"chart": "webshop", "folder": "templates", "file": "fail.yaml", "name": "hunter2"});
    let names = object("v1", "Secret", "shop", "names").with(json!({"stringData": names}));
    let remote =
        json!({"source": {"repoURL": "https://charts.invalid", "chart": "webshop-db", "targetRevision": "1.0.0"}});
    let remote = object("argoproj.io/v1alpha1", "Application", "argocd", "b").with(json!({"spec": remote}));
    repo.objects("release.yaml", &[release, values, names, remote]);
    repo.write("literal/kustomization.yaml", "secretGenerator: [{name: a, literals: [hunter3]}]\n");
    repo.write("nameless/kustomization.yaml", "resources: [secret.yaml]\n");
    repo.write("nameless/secret.yaml", "apiVersion: v1\nkind: Secret\nstringData: {password: hunter4}\n");
    let report = repo.render("");
    assert_eq!(unchecked(&report).len(), 4, "{}", report.out);
    assert_has(&report.out, &["bad password [hidden]", "webshop-db", "templates/fail.yaml"]);
    assert!(!report.out.contains("hunter"), "{}", report.out);
}
