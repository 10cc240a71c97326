//! What each profile may do, and what works with no access to Secrets.
//!
//! To give the service account a new right, add a row to the table of rights in `docs/security.md`. To add a profile,
//! add a row to the table of profiles and a column to the table of rights. Nothing in this file needs to change.

use std::collections::{BTreeMap, BTreeSet};

use crate::SHARED;
use crate::harness::cluster::SERVICE_ACCOUNT;
use crate::harness::install::{find, parse};
use crate::harness::process::run;
use crate::harness::*;

/// The rows of the table whose first column has this heading, each by the headings of its cells.
fn table<'a>(page: &'a str, first_heading: &str) -> Vec<BTreeMap<&'a str, &'a str>> {
    let start = format!("| {first_heading} |");
    let lines = page.lines().skip_while(|line| !line.starts_with(&start)).take_while(|line| line.starts_with('|'));
    let lines: Vec<Vec<_>> = lines.map(|line| line.trim_matches('|').split('|').map(str::trim).collect()).collect();
    let [headings, _rule, rows @ ..] = lines.as_slice() else { panic!("there is no table of {first_heading}") };
    assert!(!rows.is_empty());
    rows.iter().map(|row| headings.iter().copied().zip(row.iter().copied()).collect()).collect()
}

fn in_backticks(cell: &str) -> Vec<&str> {
    cell.split('`').skip(1).step_by(2).collect()
}

/// Each right as a line, such as `Own namespace: update secrets/secretwire-ca`.
fn granted(objects: &[Value]) -> BTreeSet<String> {
    let words =
        |list: &Value| Vec::from_iter(list.as_array().unwrap().iter().map(|word| word.as_str().unwrap().to_owned()));
    let mut rights = BTreeSet::new();
    for (kind, place) in [("ClusterRole", "Cluster"), ("Role", "Own namespace")] {
        let roles = objects.iter().filter(|role| role["kind"] == kind && is_bound(role, objects));
        for rule in roles.flat_map(|role| role["rules"].as_array().unwrap()) {
            let mut resources = words(&rule["resources"]);
            if let Some(names) = rule.get("resourceNames").map(words) {
                resources = resources
                    .iter()
                    .flat_map(|plural| names.iter().map(move |name| format!("{plural}/{name}")))
                    .collect();
            }
            for verb in words(&rule["verbs"]) {
                rights.extend(resources.iter().map(|resource| format!("{place}: {verb} {resource}")));
            }
        }
    }
    rights
}

fn is_bound(role: &Value, objects: &[Value]) -> bool {
    let refers = |to: &Value| to["kind"] == role["kind"] && to["name"] == role["metadata"]["name"];
    objects.iter().any(|binding| refers(&binding["roleRef"]))
}

pub fn the_table_of_rights_is_what_each_profile_renders() {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/security.md")).unwrap();
    for profile in table(&page, "Profile") {
        let mut helm = SHARED.cluster.client("helm");
        helm.args([
            "template",
            &format!("{ROOT}/manifests/chart"),
            "--set",
            "certificate.secretName=a,certificate.caBundle=b",
        ]);
        helm.args(in_backticks(profile["Chart values"]).into_iter().flat_map(|value| ["--set", value]));
        let rendered = granted(&parse(&run(&mut helm, "").ok().out));

        let mut documented = BTreeSet::new();
        for row in table(&page, "Verbs").iter().filter(|row| row[profile["Profile"]] == "yes") {
            for verb in in_backticks(row["Verbs"]) {
                let right = |resource| format!("{}: {verb} {resource}", row["Where"]);
                documented.extend(in_backticks(row["Resources"]).into_iter().map(right));
            }
        }
        let [undocumented, absent] = [&rendered - &documented, &documented - &rendered];
        assert!(
            undocumented.is_empty() && absent.is_empty(),
            "{} is also granted {undocumented:#?}, and is not granted {absent:#?}",
            profile["Profile"]
        );
    }
}

pub fn with_no_access_to_secrets_everything_else_works_and_nothing_is_forbidden() {
    let cluster = Cluster::start();
    cluster.define_external_secrets("v1");
    let [wiring, warning, denying] =
        ["", "inject=off", "inject=off validate=deny"].map(|modes| cluster.namespace(modes));
    // These are there before secretwire. In `warning`, only the Secret itself shows that it has `match` and `extra`.
    let merging = json!({"spec": {"target": {"creationPolicy": "Merge"}}});
    let earlier = [
        external_secret(&wiring, "db"),
        managed_secret(&wiring, "db"),
        deployment(&wiring, "earlier", &["db"]),
        external_secret(&warning, "db").with(merging),
        managed_secret(&warning, "db").annotated(MATCH, "true").with(json!({"data": {"extra": base64("x")}})),
        external_secret(&denying, "db"),
    ];
    for object in &earlier {
        cluster.create(object).ok();
    }
    let objects = cluster.render_chart(&json!({"rbac": {"secrets": false}}));
    let rights = granted(&objects);
    assert!(!rights.iter().any(|right| right.starts_with("Cluster") && right.contains(" secrets")), "{rights:#?}");
    let install = cluster.install_objects(objects.clone(), false);
    let serve =
        Serve::as_pod_of(&find(&objects, "Deployment"), secretwire(), &cluster, &install.kubeconfig, install.port)
            .ready();
    cluster.await_calls(&serve, "default");

    eventually("the backfill of a workload", || cluster.get(&earlier[2]).is_wired());
    assert!(cluster.create(&needing_key(&wiring, "later", "db", "password")).ok().body.is_wired());
    assert!(!cluster.get(&earlier[1]).is_wired());
    let rotated = cluster.patch(&earlier[1], json!({"data": {"password": base64("second")}})).ok().body;
    assert!(rotated.is_wired());
    assert_has(rotated.annotation(STAMP).unwrap(), &["changedAt"]);

    let paired = needing_key(&warning, "paired", "db", "extra").annotated(SEARCH, "true");
    assert_eq!(cluster.create(&paired).ok().warnings, "");
    let warnings = cluster.create(&deployment(&warning, "unpaired", &["db"])).ok().warnings;
    assert!(warnings.contains("missing-search") && warnings.lines().count() == 1, "{warnings}");
    assert_has(&cluster.dry_run(&needing_key(&wiring, "typo", "db", "pasword")).ok().warnings, &["missing-key"]);
    eventually("the Event", || !cluster.events(&warning).is_empty());
    assert_eq!(cluster.events(&warning), ["MissingSearch Deployment/unpaired"]);

    // A plain Secret cannot be told from one that is about to be managed, and must cause no warning.
    let plain = deployment(&wiring, "plain", &["plain"]);
    cluster.create(&plain).ok();
    for round in 0..30 {
        assert_eq!(cluster.patch(&plain, plain.annotated("round", &round.to_string())).ok().warnings, "");
    }
    assert_eq!(serve.metric(r#"lookups_total{result="limited""#), 0.0);
    eventually("the limit on lookups", || {
        // In a burst, as the limit refills while `eventually` pauses.
        for _ in 0..20 {
            assert_eq!(cluster.dry_run(&deployment(&wiring, "new", &["plain"])).ok().warnings, "");
        }
        serve.metric(r#"lookups_total{result="limited""#) > 0.0
    });

    let unpaired = deployment(&denying, "app", &["db"]);
    assert_has(&cluster.apply(&unpaired).refused(), &["denied the request: missing-search"]);
    let of_helm =
        unpaired.annotated("meta.helm.sh/release-name", "app").annotated("meta.helm.sh/release-namespace", &denying);
    assert_has(&cluster.apply(&of_helm).refused(), &["denied the request: missing-search"]);
    let as_helm = cluster.kubectl("create --field-manager helm -f -", of_helm.to_string()).ok();
    assert_has(&as_helm.err, &["missing-search", "rule out a Helm rollback"]);

    assert_has(
        &cluster.run(&format!("verify -n {wiring}")).ok().out,
        &["no access to Secrets", "off       the backfill of Secrets"],
    );
    assert_has(&cluster.run(&format!("audit -n {denying}")).out, &["missing-match"]);

    let ours = cluster.audit(SERVICE_ACCOUNT);
    let forbidden: Vec<_> =
        ours.iter().filter(|entry| entry["responseStatus"]["code"] == 403).map(|entry| &entry["requestURI"]).collect();
    assert!(!ours.is_empty() && forbidden.is_empty(), "{forbidden:#?}");
}
