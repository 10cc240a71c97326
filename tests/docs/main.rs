//! Holds the docs to the product: the examples in `docs/findings.md` are run through `check`, and links must resolve.
//!
//! To document a new finding code, add a row to that page's table, and a section whose heading is the code in
//! backticks. Give the section one YAML block that begins with `# Bad` and one that begins with `# Good`. Each is
//! checked together with the page's `# Base` objects, and replaces any of them that has the same kind and name.
//! Nothing in this file needs to change.

mod output;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;
use serde_json::Value;

const DOCUMENT_SEPARATOR: &str = "\n---\n";

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn findings_page() -> String {
    read(&root().join("docs/findings.md"))
}

/// A row of the table of codes.
struct Row {
    code: String,
    severity: String,
    reported_by_check: bool,
}

fn rows(page: &str) -> Vec<Row> {
    let table = page.lines().skip_while(|line| !line.starts_with("| Code |")).take_while(|line| line.starts_with('|'));
    let table: Vec<Vec<&str>> = table.map(|line| line.trim_matches('|').split('|').map(str::trim).collect()).collect();
    let [header, _rule, body @ ..] = table.as_slice() else { panic!("the page has no table of codes") };
    assert!(!body.is_empty(), "the table of codes is empty");
    let column = |name: &str| header.iter().position(|cell| *cell == name).expect("a column was renamed");
    let row = |cells: &Vec<&str>| Row {
        code: cells[column("Code")].split('`').nth(1).expect("a code is written in backticks").to_owned(),
        severity: cells[column("Severity")].to_owned(),
        reported_by_check: match cells[column("`check`")] {
            "yes" => true,
            "no" => false,
            other => panic!("the `check` column has {other:?} in place of yes or no"),
        },
    };
    body.iter().map(row).collect()
}

/// The section about one code. Its examples include the base objects that they do not replace.
struct Section {
    code: String,
    bad: String,
    good: String,
}

fn sections(page: &str) -> Vec<Section> {
    let base = yaml_block(page, "Base");
    let mut sections = Vec::new();
    for text in page.split("\n## ") {
        let heading = text.lines().next().unwrap_or_default();
        let Some(code) = heading.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')) else { continue };
        sections.push(Section {
            code: code.to_owned(),
            bad: with_base(yaml_block(text, "Bad"), base),
            good: with_base(yaml_block(text, "Good"), base),
        });
    }
    sections
}

/// The one YAML block whose first line is this comment.
fn yaml_block<'a>(text: &'a str, label: &str) -> &'a str {
    let opening = format!("```yaml\n# {label}\n");
    let blocks: Vec<_> = text.split(&opening).skip(1).collect();
    let heading = text.lines().next().unwrap_or_default();
    assert_eq!(blocks.len(), 1, "{heading} needs exactly one YAML block that begins with `# {label}`");
    blocks[0].split_once("\n```").expect("a YAML block is not closed").0
}

fn with_base(example: &str, base: &str) -> String {
    let mut documents: Vec<_> = example.split(DOCUMENT_SEPARATOR).collect();
    let replaced: Vec<_> = documents.iter().map(|document| kind_and_name(document)).collect();
    documents.extend(base.split(DOCUMENT_SEPARATOR).filter(|document| !replaced.contains(&kind_and_name(document))));
    documents.join(DOCUMENT_SEPARATOR)
}

fn kind_and_name(document: &str) -> String {
    let object: Value = serde_saphyr::from_str(document).unwrap_or_else(|error| panic!("{error} in\n{document}"));
    format!("{}/{}", object["kind"], object["metadata"]["name"])
}

/// The findings of `secretwire check`, which must have read and judged all of the manifests.
fn check(manifests: &str) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("example.yaml");
    fs::write(&file, manifests).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_secretwire"));
    // A developer's own SECRETWIRE_* variables must not change what is covered.
    command.env_clear().args(["check", "-o", "json", "--fail-on", "never"]).arg(&file);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}\n{manifests}", String::from_utf8_lossy(&output.stderr));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    for left_out in ["unchecked", "skipped"] {
        assert_eq!(report["summary"][left_out], serde_json::json!([]), "{left_out} in\n{manifests}");
    }
    report["findings"].as_array().unwrap().clone()
}

#[test]
fn each_code_in_the_table_has_a_section_in_the_same_order() {
    let page = findings_page();
    let in_table: Vec<_> = rows(&page).into_iter().map(|row| row.code).collect();
    let with_section: Vec<_> = sections(&page).into_iter().map(|section| section.code).collect();
    assert_eq!(in_table, with_section);
}

#[test]
fn a_bad_example_gives_its_code_unless_the_table_says_that_check_cannot_report_it() {
    let page = findings_page();
    let rows = rows(&page);
    let mut not_reported = BTreeSet::new();
    for Section { code, bad, .. } in sections(&page) {
        match check(&bad).iter().find(|finding| finding["code"] == code) {
            Some(finding) => {
                let row = rows.iter().find(|row| row.code == code).expect("a section has no row in the table");
                assert_eq!(finding["severity"], row.severity, "the severity of {code}");
            }
            None => {
                not_reported.insert(code);
            }
        }
    }
    let marked: BTreeSet<_> = rows.into_iter().filter(|row| !row.reported_by_check).map(|row| row.code).collect();
    assert_eq!(not_reported, marked, "left: bad examples that do not give their code; right: the table's \"no\"");
}

#[test]
fn the_base_and_the_good_examples_give_no_finding() {
    let page = findings_page();
    assert_eq!(check(yaml_block(&page, "Base")), [] as [Value; 0], "the base objects");
    for Section { code, good, .. } in sections(&page) {
        assert_eq!(check(&good), [] as [Value; 0], "the good example of {code}");
    }
}

fn pages() -> Vec<PathBuf> {
    let docs = ignore::Walk::new(root().join("docs")).map(|entry| entry.unwrap().into_path());
    let docs = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    docs.chain(["README.md", "CHANGELOG.md", "certs/README.md"].map(|page| root().join(page))).collect()
}

/// A page without its fenced code, where `#` begins a comment and brackets are no link.
fn prose(page: &Path) -> String {
    Regex::new(r"(?ms)^ *```.*?^ *```").unwrap().replace_all(&read(page), "").into_owned()
}

/// The anchors that GitHub gives to a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let heading = Regex::new(r"(?m)^#+ (.*)$").unwrap();
    let punctuation = Regex::new(r"[^\w\- ]").unwrap();
    let anchor = |title: &str| punctuation.replace_all(title, "").replace(' ', "-").to_lowercase();
    heading.captures_iter(&prose(page)).map(|found| anchor(&found[1])).collect()
}

#[test]
fn relative_links_and_their_anchors_resolve() {
    let link = Regex::new(r"\]\(([^)\s]+)").unwrap();
    let mut followed = 0;
    let mut broken = Vec::new();
    for page in pages() {
        for found in link.captures_iter(&prose(&page)) {
            let target = &found[1];
            if target.contains("://") {
                continue;
            }
            let (path, anchor) = target.split_once('#').unwrap_or((target, ""));
            let file = if path.is_empty() { page.clone() } else { page.parent().unwrap().join(path) };
            let resolves = file.exists() && (anchor.is_empty() || anchors(&file).iter().any(|known| known == anchor));
            if !resolves {
                broken.push(format!("{}: {target}", page.display()));
            }
            followed += 1;
        }
    }
    assert!(followed > 0, "no relative link was found");
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
}

#[test]
fn the_setting_that_avoids_drift_on_a_rollout_is_given_and_causes_no_finding() {
    let page = read(&root().join("docs/install.md"));
    let section = page.split("\n## ").find(|section| section.starts_with("Argo CD")).unwrap();
    assert!(section.contains("`--reload-strategy=annotations`"));
    let setting = Regex::new(r"`(\S+/rollout-strategy: \w+)`").unwrap();
    let annotation = &setting.captures(section).unwrap()[1];
    let workload = |api_version: &str, kind: &str| {
        format!(
            "{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: app, annotations: {{{annotation}}}}}, \
             spec: {{selector: {{matchLabels: {{a: b}}}}, template: {{spec: {{containers: [{{name: app, image: app}}]}}}}}}}}"
        )
    };
    assert_eq!(check(&workload("argoproj.io/v1alpha1", "Rollout")), [Value::Null; 0]);
    assert_eq!(check(&workload("apps/v1", "Deployment"))[0]["code"], "misplaced");
}

#[test]
fn each_alert_has_a_row_and_a_test() {
    let rules = read(&root().join("manifests/chart/files/alerts.yaml"));
    let alerts: Vec<_> = rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    let (page, tests) = (
        read(&root().join("docs/alerts.md")),
        ["tests/alerts.yaml", "tests/alerts-max-age.yaml"].map(|file| read(&root().join(file))).concat(),
    );
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    assert_eq!(BTreeSet::from_iter(rows), BTreeSet::from_iter(alerts.iter().copied()));
    for alert in alerts {
        assert!(tests.contains(&format!("- alertname: {alert}\n")), "{alert} is never seen to fire");
    }
}

#[test]
fn the_readme_builds_the_image_that_the_chart_asks_for() {
    let readme = read(&root().join("README.md"));
    let tag = Regex::new(r"(?:\$IMAGE|secretwire):(\d\S*)").unwrap();
    let tags = BTreeSet::from_iter(tag.captures_iter(&readme).map(|found| found[1].to_owned()));
    let chart: Value = serde_saphyr::from_str(&read(&root().join("manifests/chart/Chart.yaml"))).unwrap();
    assert_eq!(tags, BTreeSet::from([chart["appVersion"].as_str().unwrap().to_owned()]));
}

#[test]
fn terraform_is_told_to_ignore_what_secretwire_writes_and_not_what_users_do() {
    let page = read(&root().join("docs/install.md"));
    let section = page.split("\n## ").find(|section| section.starts_with("Terraform")).unwrap();
    let quoted = section.lines().filter_map(|line| serde_json::from_str::<String>(line.strip_suffix(',')?).ok());
    let patterns = regex::RegexSet::new(quoted).unwrap();
    let ours = ["wired", "wired-keys", "rotation", "restarted-at", "restarted-unready-at"];
    assert!(ours.iter().all(|key| patterns.is_match(&format!("secretwire.dev/{key}"))));
    assert!(["search", "match"].iter().all(|key| patterns.is_match(&format!("reloader.stakater.com/{key}"))));
    for key in ["secretwire.dev/ignore", "secretwire.dev/rotation-check", "reloader.stakater.com/auto"] {
        assert!(!patterns.is_match(key), "{key}");
    }
}
