//! What `check` cannot judge is listed, and never passed in silence.

use super::*;

/// The causes in a JSON report, each with its count.
fn groups(report: &Output) -> Vec<String> {
    let groups = report.json()["summary"]["unchecked_groups"].as_array().unwrap().clone();
    groups.iter().map(|group| format!("{} {}", group["cause"].as_str().unwrap(), group["count"])).collect()
}

/// Beside an object, so that the run has something to judge.
fn beside_an_object(text: &str) -> Output {
    check(&tree(&[("a.yaml", text), ("b.yaml", &namespace("other", "").to_string())]), ". -o json")
}

#[test]
fn what_was_not_rendered_is_grouped_and_counted_in_every_format() {
    let release = |n| object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "shop", &format!("app-{n:02}")).to_string();
    let dir = tree(&[
        ("secret.yaml", halves().0),
        ("releases.json", &Vec::from_iter((0..30).map(release)).join("\n")),
        ("argo.json", &object("argoproj.io/v1alpha1", "Application", "argocd", "a").to_string()),
        ("set.json", &object("argoproj.io/v1alpha1", "ApplicationSet", "argocd", "a").to_string()),
        ("chart/Chart.yaml", "apiVersion: v2\nname: app\n"),
        ("chart/templates/a.yaml", "{{ .Values.a }}"),
        ("chart/templates/b.yaml", "{{ .Values.b }}"),
        ("jinja.yaml", &shop_with("workingDir: {{ folder }}")),
    ]);
    let report = check(&dir, ". -o json").ok();
    assert_eq!(groups(&report), ["chart 1", "helm-release 30", "application 1", "template 2"]);
    assert_eq!(report.json()["summary"]["unchecked"].as_array().unwrap().len(), 34);

    let scope =
        "Judged 0 consumers of managed Secrets. 1 managed Secret has no consumer in these files. Not checked: 34.";
    let headline =
        "HelmReleases that were not rendered (30). To check them: secretwire check . --render --pull -n shop";
    for format in ["text", "sarif", "github"] {
        let brief = check(&dir, &format!(". -n shop -o {format}")).ok().out;
        assert_has(&brief, &[scope, headline, "app-00", "and 25 more (-v lists them)"]);
        assert!(!brief.contains("app-29"), "{brief}");
        assert_has(&check(&dir, &format!(". -v -o {format}")).out, &["app-29"]);
        let strict = check(&dir, &format!(". -n shop --strict -o {format}"));
        assert_eq!((strict.code, strict.out), (Some(2), brief));
    }
    assert_eq!(check(&dir, ".").out.lines().last(), Some(scope));
    check(&dir, "secret.yaml --strict").ok();
    assert_eq!(piped(SHOP, "--strict").code, Some(1));
}

#[test]
fn a_file_that_does_not_parse_is_an_error_only_if_it_may_be_a_manifest() {
    for (text, cause) in [
        ("- op: add\n  path: /spec/a\n  value: {{ a }}\n", "template 1"),
        ("- op: add\n  path: /spec/a\n  value: {{ a }}.{{ b }}\n", "template 1"),
        ("[{\"op\": \"add\", \"value\": {{ a }}{{ b }}}]\n", "template 1"),
        ("- op: add\n  value:\n    kind: Secret\n   a: [\n", "unparsed 1"),
        ("replicas: <%= n %>: 1\n", "unparsed 1"),
        ("a: *undefined\n", "unparsed 1"),
    ] {
        assert_eq!(groups(&beside_an_object(text).ok()), [cause], "{text}");
    }
    let indented = SHOP.replace("apiVersion", " apiVersion").replace("kind", " kind");
    assert_eq!(groups(&beside_an_object(&indented).ok()), ["uncertain 2"]);
    let json = deployment("shop", "app", &[]).to_string().replace("]", "");
    for text in [&shop_with("args: [a"), "kind: Deployment\n\tspec: 1\n", &json] {
        assert_eq!(beside_an_object(text).code, Some(2), "{text}");
    }
    assert_eq!(groups(&beside_an_object("---\n...\n").ok()), NONE);
}

#[test]
fn a_near_miss_of_one_of_our_types_is_listed_and_another_type_is_not() {
    for (right, wrong) in [
        ("kind: Deployment", "kind: deployment"),
        ("kind: Deployment", "kind: Deploymnet"),
        ("kind: Deployment", "Kind: Deployment"),
        ("kind: ExternalSecret", "kind: ExternalSecrets"),
        ("apiVersion: apps/v1", "apiVersion: v1"),
        ("apiVersion: apps/v1", "apiversion: apps/v1"),
        ("apiVersion: apps/v1\n", ""),
        ("kind: Deployment\n", ""),
        ("external-secrets.io", "externalsecrets.io"),
    ] {
        assert_eq!(groups(&beside_an_object(&SHOP.replace(right, wrong)).ok()), ["near-miss 1"], "{wrong}");
    }
    for (version, kind) in
        [("v1", "Service"), ("example.com/v1", "Deployment"), ("external-secrets.io/v1", "PushSecret")]
    {
        assert_eq!(groups(&beside_an_object(&object(version, kind, "a", "b").to_string()).ok()), NONE, "{kind}");
    }
}

#[test]
fn objects_that_only_another_program_would_read_are_listed() {
    let dir = tree(&[
        ("secret.yaml", halves().0),
        ("app.yaml.j2", SHOP),
        ("app.gotmpl", SHOP),
        ("helmfile.yaml", "releases: [{name: a, chart: b}]\n"),
        ("nginx.conf.j2", "listen {{ port }};"),
    ]);
    assert_eq!(groups(&check(&dir, ". -o json").ok()), ["template 3"]);
    for hidden in [SHOP.replace('\n', "\r"), SHOP.replace("\n---", "\n...")] {
        assert_eq!(groups(&beside_an_object(&hidden)), ["uncertain 1"]);
    }
}

#[test]
fn an_applications_kustomize_settings_withhold_a_verdict() {
    let source = json!({"path": ".", "kustomize": {"commonAnnotations": {SEARCH: "true", MATCH: "true"}}});
    let application =
        object("argoproj.io/v1alpha1", "Application", "argocd", "a").with(json!({"spec": {"source": source}}));
    let report = check(&tree(&[("shop.yaml", SHOP), ("argo.json", &application.to_string())]), ". -o json").ok();
    assert_eq!(groups(&report), ["application 1", "patched 2"]);
}

#[test]
fn a_link_that_is_not_followed_is_listed() {
    let (dir, outside) = (tree(&[("in/secret.yaml", halves().0)]), Scratch::new());
    let links = [("gone.yaml", "absent"), ("loop.yml", "loop.yml"), ("out", &outside.file("")), ("same", "in")];
    for (name, target) in links {
        std::os::unix::fs::symlink(target, dir.file(name)).unwrap();
    }
    let report = check(&dir, ". -o json").ok();
    assert_eq!(groups(&report), ["link 3"]);
    assert_has(&unchecked(&report), &["gone.yaml: it is a link that leads nowhere", "out: it is a link to a folder"]);
}

#[test]
fn an_object_with_too_many_values_exits_2_and_names_the_limit() {
    let report = piped(format!("{SHOP}list: [{}1]\n", "1,".repeat(500_000)), "");
    assert_eq!(report.code, Some(2));
    assert_has(&report.err, &["over 500000 keys and values"]);
}

#[test]
fn each_sarif_rule_has_the_texts_that_github_requires() {
    let catalogue = format!("{}/catalogue", crate::snapshots::MANIFESTS);
    let report = run(secretwire().args(["check", &catalogue, "-o", "sarif"]), "").json();
    let rules = report["runs"][0]["tool"]["driver"]["rules"].as_array().unwrap();
    for result in report["runs"][0]["results"].as_array().unwrap() {
        let rule = rules.iter().find(|rule| rule["id"] == result["ruleId"]).unwrap();
        for field in ["shortDescription", "fullDescription", "help"] {
            assert!((1..=1024).contains(&rule[field]["text"].as_str().unwrap().len()), "{rule}");
        }
    }
    assert!(rules.len() > 5);
}
