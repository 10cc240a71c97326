//! An accepted finding, everywhere that findings appear.

use crate::harness::process::run;
use crate::harness::*;
use crate::site::{STACK, Site};

const ACCEPT: &str = "secretwire.dev/accept";
const REASON: &str = "secretwire.dev/accept-reason";
const UNTIL: &str = "secretwire.dev/accept-until";

fn accepting(object: &Value, codes: &str) -> Value {
    object.annotated(ACCEPT, codes).annotated(REASON, "restarted by hand")
}

fn metric(name: &str, ns: &str) -> f64 {
    STACK.serve.metric(&format!("{name}{{namespace=\"{ns}\""))
}

#[test]
fn admission_neither_warns_nor_denies_and_tells_of_a_missing_reason() {
    let cluster = &STACK.cluster;
    let ns = cluster.namespace("inject=off validate=deny");
    cluster.create(&managed_secret(&ns, "db").annotated(MATCH, "true")).ok();
    let app = deployment(&ns, "app", &["db"]);
    eventually("the denial", || cluster.dry_run(&app).status == 403);
    let no_reason = cluster.dry_run(&app.annotated(ACCEPT, "missing-search"));
    assert_eq!(no_reason.status, 403);
    assert_has(&no_reason.warnings, &["bad-accept", REASON]);
    assert_eq!(cluster.dry_run(&accepting(&app, "missing-search").annotated(UNTIL, "2020-01-01")).status, 403);

    assert_eq!(cluster.create(&accepting(&app, "missing-search")).ok().warnings, "");
    eventually("the count", || metric("accepted_findings", &ns) == 1.0);
    assert_eq!((metric("findings", &ns), cluster.events(&ns).len()), (0.0, 0));
    let withdrawn = cluster.patch(&app, json!({"metadata": {"annotations": {ACCEPT: null}}})).ok();
    assert_has(&withdrawn.warnings, &["missing-search"]);
}

#[test]
fn accepted_staleness_fails_no_audit_is_back_at_its_time_and_hides_nothing_from_wait() {
    let site = Site::with_db();
    let app = accepting(&deployment(&site.ns, "app", &["db"]), "stale");
    site.cluster.patch(&namespace(&site.ns, ""), accepting(&json!({}), "no-reloader")).ok();
    site.deploy(&app);
    assert!(site.cluster.get(&app).is_wired());
    site.rotate("db", "a");

    for command in ["audit", "explain secret/db"] {
        let report = site.run(&format!("{command} -o json --fail-on note")).ok().json();
        let accepted = report["summary"]["accepted"].as_array().unwrap();
        let stale = accepted.iter().find(|each| each["code"] == "stale").unwrap();
        assert_eq!(
            [&stale["name"], &stale["reason"], &report["summary"]["stale"]],
            [&json!("app"), &json!("restarted by hand"), &json!(1)]
        );
        for format in ["text", "html"] {
            assert_has(&site.run(&format!("{command} -o {format}")).ok().out, &["Accepted", "restarted by hand"]);
        }
    }
    assert_eq!(site.look("db"), "1, stale Deployment/app");
    assert_has(&site.run("restart --dry-run").out, &["app: would be restarted"]);
    eventually("the count", || metric("accepted_findings", &site.ns) == 1.0);
    assert_eq!(metric("stale_since_timestamp_seconds", &site.ns) + metric("stale_workloads", &site.ns), 0.0);

    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(3);
    site.cluster.patch(&app, json!({"metadata": {"annotations": {UNTIL: soon}}})).ok();
    eventually("the finding to be back", || site.cluster.events(&site.ns).contains(&"Stale Deployment/app".to_owned()));
    assert_eq!((metric("stale_workloads", &site.ns), site.run("audit").code), (1.0, Some(1)));
}

#[test]
fn check_lists_it_in_every_format_and_does_not_fix_it() {
    let app = accepting(&deployment("shop", "app", &["db"]), "missing-search");
    let text =
        serde_saphyr::to_string_multiple(&[external_secret("shop", "db").annotated(MATCH, "true"), app]).unwrap();
    let folder = process::Scratch::new();
    let file = folder.write("app.yaml", &text);
    for format in ["text", "json", "sarif", "github"] {
        let output = run(secretwire().args(["check", &file, "--fix", "--fail-on", "note", "-o", format]), "").ok();
        assert_has(&output.out, &["missing-search", "restarted by hand", "app.yaml"]);
    }
    assert_eq!(std::fs::read_to_string(&file).unwrap(), text);
}
