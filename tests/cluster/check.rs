//! `secretwire check`, on files.

mod duplicates;
mod unchecked;
mod writes;

use std::os::unix::fs::PermissionsExt;

use crate::harness::process::{Scratch, run};
use crate::harness::*;

const SHOP: &str = include_str!("../demo/shop.yaml");
const BOTH: [&str; 2] = ["missing-match ExternalSecret/db-creds", "missing-search Deployment/checkout"];
const NONE: [&str; 0] = [];

fn halves() -> (&'static str, &'static str) {
    SHOP.split_once("---\n").unwrap()
}

fn tree(files: &[(&str, &str)]) -> Scratch {
    let dir = Scratch::new();
    files.iter().for_each(|(name, text)| drop(dir.write(name, text)));
    dir
}

fn check(dir: &Scratch, args: &str) -> Output {
    run(secretwire().current_dir(&dir.path).arg("check").args(args.split_whitespace()), "")
}

fn piped(input: impl AsRef<[u8]>, args: &str) -> Output {
    run(secretwire().args(["check", "-"]).args(args.split_whitespace()), input)
}

fn unchecked(report: &Output) -> String {
    report.json()["summary"]["unchecked"].to_string()
}

#[test]
fn a_finding_has_its_file_and_line_in_every_format() {
    let dir = tree(&[("a b,c/shop.yaml", SHOP)]);
    let text = check(&dir, ".");
    assert_eq!(text.code, Some(1));
    assert_has(
        &text.out,
        &[
            "error[missing-search]: Deployment checkout",
            "--> a b,c/shop.yaml:31:17",
            "31 |                 name: db-creds",
            "2 objects: 2 errors",
        ],
    );
    let finding = &check(&dir, ". -o json").json()["findings"][1];
    assert_eq!(
        [&finding["file"], &finding["line"], &finding["secret"]],
        [&json!("a b,c/shop.yaml"), &json!(31), &json!("db-creds")]
    );
    assert_has(
        &check(&dir, ". -o github").out,
        &["::error file=a b%2Cc/shop.yaml,line=31,title=missing-search::Deployment checkout"],
    );
    let result = &check(&dir, ". -o sarif").json()["runs"][0]["results"][1];
    let place = json!({"artifactLocation": {"uri": "a%20b%2Cc/shop.yaml"}, "region": {"startLine": 31}});
    assert_eq!((&result["ruleId"], &result["locations"][0]["physicalLocation"]), (&json!("missing-search"), &place));
    check(&dir, ". --inject on").ok();
    check(&dir, ". --fail-on never").ok();
}

#[test]
fn hostile_text_is_escaped_and_no_output_shows_a_secrets_data() {
    let name = "a\u{1b}[2J\u{9b}\n::error::%";
    let db = managed_secret("n", "db").with(json!({"stringData": {"password": "hunter2"}})).annotated(SEARCH, "true");
    let list = json!({"kind": "List", "items": [db, deployment("n", name, &["db"]).annotated(SEARCH, "true\u{1b}")]})
        .to_string();
    let flow = "apiVersion: v1\nkind: Secret\nstringData:\n  password: hunter2\nmetadata: {name: db, annotations: {reconcile.external-secrets.io/data-hash: hunter2}} # hunter2\n";
    let yaml = format!("{flow}---\n{}", halves().1.replace("db-creds", "db"));
    let digest = yaml.replace("{name: db, annotations", "\n  name: db\n  annotations").replace("}} # hunter2", "}");
    let literal = SHOP.replace(
        "spec:\n  secretStoreRef",
        "spec:\n  target:\n    template:\n      data:\n        password: hunter2\n  secretStoreRef",
    );
    let aliased = format!(
        "{}\n---\n{}",
        "{apiVersion: v1, kind: Secret, x: &k name, stringData: {p: hunter2}, metadata: {*k : db-creds}}",
        halves().1
    );
    assert!(!piped(aliased, "--secrets all").out.contains("hunter2"));
    for input in [list, yaml, digest, literal, "kind: Secret\ndata: {password: hunter2: [\n".to_owned()] {
        for args in ["", "-o json", "-o sarif", "-o github", "--fix --dry-run", "--fix --dry-run -o json"] {
            let output = piped(&input, args);
            let all = output.out + &output.err;
            assert!(
                !output.success
                    && !all.contains("hunter2")
                    && !all.contains(['\u{1b}', '\u{9b}'])
                    && !all.contains("\n::error::"),
                "{args}: {all}"
            );
        }
    }
}

#[test]
fn what_is_no_whole_object_is_skipped_and_counted_and_causes_no_finding() {
    let (writer, app) = halves();
    let dir = tree(&[
        ("app/secret.yaml", writer),
        ("app/patch.yaml", &app.replace("          image: checkout\n", "")),
        ("app/encrypted.yaml", &format!("{app}sops:\n  version: 3\n")),
        ("app/values.yaml", "replicas: 1\n"),
        ("chart/Chart.yaml", "apiVersion: v2\nname: app\n"),
        ("chart/templates/app.yaml", &format!("# {{{{ 1 }}}}\n{app}")),
        ("loose.yaml", &format!("{{{{- if .Values.on }}}}\n{app}{{{{- end }}}}\n")),
        ("system.yaml", &SHOP.replace("\nmetadata:\n", "\nmetadata:\n  namespace: kube-system\n")),
        ("tsconfig.json", "// a comment\n{\"a\": 1,}"),
        (".gitignore", "build/\n"),
        ("build/app.yaml", app),
    ]);
    let report = check(&dir, ". -o json").ok();
    assert_eq!((findings(&report).len(), report.json()["summary"]["skipped"].as_array().unwrap().len()), (0, 9));
    assert_has(&check(&dir, ".").out, &["9 skipped"]);
    assert_has(
        &check(&dir, ". -v").out,
        &["app/patch.yaml:1: only part", "SOPS", "not rendered", "not a Kubernetes object", "out of scope"],
    );
    assert_eq!(findings(&check(&dir, "app/secret.yaml build/app.yaml -o json")), BOTH);
    assert_has(&check(&dir, "app/values.yaml").refused(), &["found no Kubernetes objects"]);
    assert_eq!(piped("", "").code, Some(2));
}

#[test]
fn a_syntax_error_names_its_place_and_hides_no_other_file() {
    let eso_template = "apiVersion: v1\nkind: X\ndata:\n  a: \"{{ .password }}\"\n b: 1\n";
    let dir = tree(&[("a.yaml", "kind: X\nlist: [1,\n"), ("b.yaml", eso_template), ("shop.yaml", SHOP)]);
    let report = check(&dir, ". absent.yaml -o json");
    assert_eq!((report.code, findings(&report)), (Some(2), BOTH.map(String::from).into()));
    assert_has(&report.err, &["a.yaml:2: ", "b.yaml:5: ", "absent.yaml: cannot read it"]);
    std::fs::File::create(dir.file("huge.yaml")).unwrap().set_len((1 << 30) + 1).unwrap();
    assert_has(&check(&dir, "huge.yaml").refused(), &["over the limit of 1 GiB"]);
}

fn shop_with(line: &str) -> String {
    SHOP.replace("image: checkout\n", &format!("image: checkout\n          {line}\n"))
}

#[test]
fn a_template_is_skipped_wherever_its_braces_stand_and_a_typo_is_an_error() {
    let outcome = |text: &str| {
        let report = check(&tree(&[("a.yaml", text), ("b.yaml", &namespace("other", "").to_string())]), ". -v");
        (report.code, report.out.contains("a.yaml: a template that is not rendered"))
    };
    for line in [
        "workingDir: {{ .Values.x }}",
        "workingDir: {{ folder | default({a: 1}) }}",
        "args: [{{ .Values.x }}]",
        "args: ['é', --port={{ port }}]",
        "args: [a, {{- toYaml .Values.x }}]",
        "env: [{name: A, value: {{ .Values.x | quote }}}]",
        "{{/* note: later */}}",
    ] {
        assert_eq!(outcome(&shop_with(line)), (Some(0), true), "{line}");
    }
    for line in [
        "resources: {{limits: {cpu: 1}}}",
        "resources: {{ \"limits\": {}}",
        "resources: {{}}",
        "env: [{{name: A}}]",
        "{{name: A}}",
        "workingDir: {{ index . \"a\" }}",
        "args: [{{ .password }}]",
        "args: [\"{{ printf \"%s\" $a }}\"]",
        "args: [\"{{ a }}\" b]",
    ] {
        assert_eq!(outcome(&shop_with(line)), (Some(2), false), "{line}");
    }
    assert_eq!(findings(&piped(format!("{SHOP}---\nmetadata: {{{{name: other}}}}\n"), "-o json")), BOTH);
}

#[test]
fn a_snippet_gives_the_column_in_the_file_or_none() {
    let app = deployment("shop", "app", &["db"]);
    let out = |app: &Value| piped(format!("{}\n{app}", managed_secret("shop", "db")), "").out;
    let column = app.to_string().find(r#""name":"db""#).unwrap() + 1;
    assert_has(&out(&app), &[&format!(":2:{column}\n")]);
    assert_has(&out(&app.annotated("padding", &"x".repeat(5000))), &[":2\n"]);
    assert_has(&piped(SHOP, "").out, &[":31:17\n"]);
}

#[test]
fn an_unquoted_true_is_one_bad_value_on_its_own_line() {
    for value in ["true", "yes", "1"] {
        let text = SHOP.replace(
            "  name: checkout\nspec",
            &format!("  name: checkout\n  annotations:\n    port: 80\n    {SEARCH}: {value}\nspec"),
        );
        let report = piped(text, "--inject on -o json");
        assert_eq!(
            (findings(&report), &report.json()["findings"][0]["line"]),
            (vec!["bad-value Deployment/checkout".to_owned()], &json!(19))
        );
    }
}

#[test]
fn namespaces_come_from_kustomizations_and_nothing_ambiguous_is_guessed() {
    let (writer, app) = halves();
    let in_shop = writer.replace("metadata:\n", "metadata:\n  namespace: shop\n");
    let dir = tree(&[("secret.yaml", &in_shop), ("base/app.yaml", app)]);
    let report = check(&dir, ". -o json").ok();
    assert_has(&unchecked(&report), &["base/app.yaml:1", "ambiguous", "pass -n"]);
    assert_eq!(findings(&check(&dir, ". -n shop -o json")), BOTH);

    dir.write("base/kustomization.yaml", "resources: [app.yaml]\n");
    dir.write("blog/kustomization.yaml", "namespace: blog\nresources: [../base]\n");
    assert_eq!(findings(&check(&dir, ". -n shop -o json")), NONE);
    dir.write("shop/kustomization.yaml", "namespace: shop\nresources: [../base]\n");
    assert_eq!(findings(&check(&dir, ". -o json")), BOTH);

    let operation = r#"[{op: add, path: /metadata/annotations/reloader.stakater.com~1search, value: "true"}]"#;
    for edit in [
        format!("patches: [{{target: {{kind: Deployment}}, patch: '{operation}'}}]"),
        format!("commonAnnotations: {{{SEARCH}: 'true'}}"),
    ] {
        dir.write("shop/kustomization.yaml", format!("namespace: shop\nresources: [../base]\n{edit}\n"));
        let report = check(&dir, ". -o json");
        assert!(!findings(&report).contains(&BOTH[1].to_owned()));
        assert_has(&unchecked(&report), &["Kustomize patch"]);
    }

    let twice = tree(&[("a/shop.yaml", SHOP), ("b/shop.yaml", SHOP)]);
    assert_eq!(findings(&check(&twice, ". -o json")).len(), 4);
    twice.write(
        "b/shop.yaml",
        SHOP.replace("  name: db-creds\nspec", &format!("  name: db-creds\n  annotations: {{{MATCH}: 'false'}}\nspec")),
    );
    assert_has(&unchecked(&check(&twice, ". -o json").ok()), &["defined more than once"]);
}

#[test]
fn a_cluster_external_secret_counts_where_it_is_known_to_reach() {
    let judge = |spec: Value, more: Value| {
        let wide = object("external-secrets.io/v1", "ClusterExternalSecret", "", "wide")
            .with(json!({"spec": spec}))
            .with(json!({"spec": {"externalSecretName": "db"}}));
        piped(format!("{wide}\n{}\n{more}", deployment("shop", "app", &["db"]).annotated(SEARCH, "true")), "-o json")
    };
    let (selector, nothing) =
        (json!({"namespaceSelectors": [{"matchLabels": {"secretwire.dev/tier": "a"}}]}), namespace("other", ""));
    let found = ["missing-match ClusterExternalSecret/wide"];
    assert_eq!(findings(&judge(json!({"namespaces": ["shop"]}), nothing.clone())), found);
    assert_eq!(findings(&judge(json!({"namespaces": ["blog"]}), nothing.clone())), NONE);
    assert_eq!(findings(&judge(selector.clone(), namespace("shop", "tier=a"))), found);
    assert_eq!(findings(&judge(selector.clone(), namespace("shop", "tier=b"))), NONE);
    assert_has(&unchecked(&judge(selector, nothing.clone()).ok()), &["only the cluster can tell"]);
    let rendered = json!({"namespaces": ["shop"], "externalSecretSpec": {"target": {"template": {"templateFrom": [{"target": "Annotations"}]}}}});
    assert_has(&unchecked(&judge(rendered, nothing).ok()), &["ESO renders its annotations"]);
}

#[test]
fn fix_keeps_the_encoding_the_mode_and_a_link_and_a_dry_run_shows_the_diff() {
    let annotate = |text: &str, name: &str, key: &str| {
        text.replacen(
            &format!("\n  name: {name}\n"),
            &format!("\n  name: {name}\n  annotations:\n    {key}: \"true\"\n"),
            1,
        )
    };
    let fixed = annotate(&annotate(SHOP, "db-creds", MATCH), "checkout", SEARCH);
    let utf16 = |text: &str| {
        format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()
    };
    let big_endian = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    let with_mark = |text: &str| format!("\u{feff}{text}").into_bytes();
    let encodings = [|text: &str| text.into(), with_mark, utf16, big_endian];
    for (before, after) in encodings.map(|encode| (encode(SHOP), encode(&fixed))) {
        let dir = Scratch::new();
        let real = dir.write("real.txt", &before);
        std::fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
        std::os::unix::fs::symlink("real.txt", dir.file("shop.yaml")).unwrap();
        let preview = check(&dir, ". --fix --dry-run");
        assert_has(&preview.out, &["--- a/shop.yaml", "\n+  annotations:", "Would add 2 annotations"]);
        assert_eq!((preview.code, std::fs::read(&real).unwrap()), (Some(1), before));
        assert_has(&check(&dir, ". --fix").ok().out, &["Added 2 annotations"]);
        assert_eq!(
            (std::fs::read(&real).unwrap(), std::fs::metadata(&real).unwrap().permissions().mode() & 0o777),
            (after, 0o640)
        );
        assert_eq!(std::fs::read_dir(&dir.path).unwrap().count(), 2);
    }
    assert_has(&piped(SHOP, "--fix").refused(), &["cannot be fixed in place"]);
}

#[test]
fn fix_leaves_a_file_with_invalid_bytes_alone_and_says_why() {
    let latin1 = [b"# caf\xe9\n", SHOP.as_bytes()].concat();
    let dir = Scratch::new();
    let path = dir.write("shop.yaml", &latin1);
    let report = check(&dir, ". --fix");
    assert_has(&report.out, &["not valid Unicode"]);
    assert_eq!((report.code, std::fs::read(path).unwrap()), (Some(1), latin1));
}

#[test]
fn fix_clears_each_finding_does_no_harm_and_is_idempotent_over_seeded_cases() {
    let mut random = fastrand::Rng::with_seed(5);
    let (dir, mut originals) = (Scratch::new(), Vec::new());
    for n in 0..200 {
        let ns = format!("team-{n}");
        let target = [
            json!({}),
            json!({"template": {}}),
            json!({"template": {"type": "Opaque"}}),
            json!({"template": {"metadata": {"labels": {"a": "b"}}}}),
        ];
        let writer = external_secret(&ns, "db").with(json!({"spec": {"target": random.choice(target).unwrap()}}));
        let app = deployment(&ns, "app", &["db"]);
        let apps = [
            (app.clone(), true),
            (app.annotated("a", "b"), true),
            (app.pod_annotated(CONFIGMAP_RELOAD, "c"), false),
            (app.annotated(AUTO, "false"), false),
        ];
        let (app, is_fixable) = random.choice(apps).unwrap();
        let write = [|value: &Value| serde_saphyr::to_string(value).unwrap(), |value: &Value| format!("{value:#}\n")]
            [random.usize(..2)];
        dir.write(&format!("{n}.yaml"), format!("{}---\n{}", write(&writer), write(&app)));
        originals.push((writer, app, is_fixable));
    }
    let read =
        || (0..200).map(|n| std::fs::read_to_string(dir.file(&format!("{n}.yaml"))).unwrap()).collect::<Vec<_>>();
    assert!(findings(&check(&dir, ". --fix -o json")).iter().all(|line| line.starts_with("cannot-wire")));
    let once = read();
    assert_eq!((&check(&dir, ". --fix -o json").json()["summary"]["fixed"], &read()), (&json!(0), &once));
    for (text, (writer, app, is_fixable)) in once.iter().zip(originals) {
        let in_template = json!({"spec": {"target": {"template": {"metadata": {"annotations": {MATCH: "true"}}}}}});
        let matched = if writer["spec"]["target"]["template"].is_null() {
            writer.annotated(MATCH, "true")
        } else {
            writer.with(in_template)
        };
        assert_eq!(
            install::parse(text),
            if is_fixable { [matched, app.annotated(SEARCH, "true")] } else { [writer, app] }
        );
    }
}

#[test]
fn a_patch_withholds_just_the_findings_that_it_could_change() {
    let auto = format!("{{spec: {{template: {{metadata: {{annotations: {{{AUTO}: \"true\"}}}}}}}}}}");
    let patch = |target: &str, body: &str| format!("patches: [{{target: {target}, patch: '{body}'}}]");
    let flux = format!(
        "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: a}}\nspec:\n  {}\n",
        patch("{kind: Deployment}", &auto)
    );
    let cases = [
        (patch("{name: check.+}", &auto), "", false),
        (patch("{name: p-checkout}", &auto), "", false),
        (
            patch("{kind: Deployment}", "[{op: add, path: /spec/template/spec/containers/0/envFrom/-, value: 1}]"),
            "",
            false,
        ),
        ("components: [../outer]".to_owned(), "", false),
        (String::new(), &flux, false),
        (patch("{name: other}", &auto), "", true),
        (patch("{kind: ExternalSecret}", "[{op: replace, path: /spec/secretStoreRef/name, value: a}]"), "", true),
    ];
    for (edit, beside, is_certain) in cases {
        let dir = tree(&[
            ("base/shop.yaml", SHOP),
            ("base/kustomization.yaml", "resources: [shop.yaml]\n"),
            ("prod/kustomization.yaml", &format!("resources: [../base]\n{edit}\n")),
            ("prod/beside.yaml", beside),
            ("outer/kustomization.yaml", "components: [../inner]\n"),
            ("inner/kustomization.yaml", &format!("commonAnnotations: {{{AUTO}: 'true'}}\n")),
        ]);
        let report = check(&dir, ". -o json");
        assert_eq!(
            (findings(&report).contains(&BOTH[1].to_owned()), unchecked(&report) == "[]"),
            (is_certain, is_certain),
            "{edit}"
        );
        assert_has(&unchecked(&check(&dir, "prod -o json")), &["it includes base"]);
    }
}

#[test]
fn a_real_syntax_error_is_never_taken_for_a_template_and_foreign_yaml_is_no_error() {
    for fault in ["a: \"{{ .Values.x }}\"\n b: 1", "a: {{ .password }}"] {
        let report = piped(format!("{SHOP}---\n{fault}\n"), "-o json");
        assert_eq!((report.code, findings(&report).len()), (Some(2), 2), "{fault}");
    }
    let dir = tree(&[
        ("shop.yaml", SHOP),
        ("a.yaml", "--- !ruby/object:Foo\n? [a]\n: 1\n"),
        ("b.yaml", "%YAML 1.1\n---\na: 1\n"),
    ]);
    check(&dir, ". --inject on").ok();
    dir.write("kustomization.yaml", "patches: [{path: patch.yaml}]\n");
    dir.write("patch.yaml", "a: b: c\n");
    assert_has(&check(&dir, ". --inject on").refused(), &["patch.yaml:1: "]);
}
