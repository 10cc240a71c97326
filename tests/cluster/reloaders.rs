//! Which Reloader is believed, and what becomes of our annotations when its keys change.

use std::time::Duration;

use base64::Engine;

use crate::harness::install::Stack;
use crate::harness::process::run;
use crate::harness::*;

const WIRED_KEYS: &str = "secretwire.dev/wired-keys";
const ACME_SEARCH: &str = "example.com/search";
const ACME_AUTO: &str = "example.com/auto";
const RENAME_SEARCH: &str = "--auto-search-annotation=example.com/search";
const RENAME_AUTO: &str = "--auto-annotation=example.com/auto";

fn set_flags(cluster: &Cluster, ns: &str, flags: &[&str]) {
    cluster.patch(&reloader(ns, &[]), json!({"spec": {"template": reloader(ns, flags)["spec"]["template"]}})).ok();
}

fn annotation_keys(object: &Value) -> Vec<&str> {
    let keys = object["metadata"]["annotations"].as_object().into_iter().flat_map(|map| map.keys());
    keys.map(String::as_str).filter(|key| !key.contains("kubernetes.io/")).collect()
}

/// A namespace with a workload and a Secret that are paired by the usual keys.
fn paired(cluster: &Cluster) -> String {
    let ns = cluster.namespace("");
    cluster.create(&managed_secret(&ns, "db").annotated(MATCH, "true")).ok();
    cluster.create(&deployment(&ns, "app", &["db"]).annotated(SEARCH, "true")).ok();
    ns
}

fn audit(cluster: &Cluster, ns: &str, flags: &str) -> Output {
    cluster.run(&format!("audit -n {ns} -o json {flags}"))
}

#[test]
fn a_look_alike_changes_nothing_in_another_namespace_and_causes_no_list() {
    let Stack { cluster, serve, .. } = &Stack::start("");
    let [tools, tenant, shop] = [(); 3].map(|()| cluster.namespace(""));
    let db = cluster.create(&managed_secret(&shop, "db")).ok().body;
    cluster.create(&reloader(&tenant, &["--search-match-annotation=example.com/alone"])).ok();
    cluster.report_ready(&reloader(&tenant, &[]));
    eventually("the review", || cluster.calls(&["create"], "subjectaccessreviews") > 0);
    assert_eq!(serve.metric("reloader_up"), 0.0);

    cluster.run_reloader(&reloader(&tools, &[RENAME_AUTO]));
    let opted_out = deployment(&shop, "opted-out", &["db"]).annotated(ACME_AUTO, "false");
    eventually("the real key", || !cluster.dry_run(&opted_out).ok().body.is_wired());
    eventually("the gauge", || serve.metric("reloader_up") == 1.0);
    let listed_twice = |kind| serve.metric(&format!("watch_lists_total{{kind=\"{kind}\"")) == 2.0;
    let kinds = ["Namespace", "Secret", "Deployment", "StatefulSet", "DaemonSet", "Pod", "ExternalSecret"];
    eventually("the lists", || kinds.into_iter().all(listed_twice));
    // Stores and PushSecrets are not served here, and are looked for now and then. Admission may look up the sentinel.
    let count_lists = || {
        let is_ours = |entry: &Value| entry["user"]["username"] == cluster::SERVICE_ACCOUNT && entry["verb"] == "list";
        let counts = |uri: &str| !["secretstores", "pushsecrets", SENTINEL].iter().any(|part| uri.contains(part));
        let lists = cluster.audit("limit=").into_iter().filter(is_ours);
        lists.filter(|entry| counts(entry["requestURI"].as_str().unwrap())).count()
    };
    let lists = count_lists();
    for n in 0..20 {
        let scope = ["--namespaces=".to_owned(), format!("--namespaces={shop},{tenant}")][n % 2].clone();
        let (key, label) =
            (format!("--search-match-annotation=example.com/m{n}"), format!("--resource-label-selector=l{n}"));
        set_flags(cluster, &tenant, &[&scope, &key, &label, "--auto-reload-all"]);
        // So that it does not see several changes as one.
        std::thread::sleep(Duration::from_millis(100));
        assert!(!cluster.dry_run(&opted_out).ok().body.is_wired());
        assert!(cluster.dry_run(&deployment(&shop, "app", &["db"])).ok().body.is_wired());
    }
    cluster.await_reconciled(&[serve]);
    assert_eq!(count_lists(), lists);
    assert_eq!(annotation_keys(&cluster.get(&db)), annotation_keys(&db));

    // Once it has rights in its own namespace it counts there, and only that namespace is read again.
    let own = cluster.create(&deployment(&tenant, "app", &["db"]).annotated("example.com/own", "false")).ok().body;
    cluster.create(&managed_secret(&tenant, "db")).ok();
    eventually("the backfill", || cluster.get(&own).is_wired());
    let full_lists = serve.metric("watch_lists_total");
    cluster.allow_reloader(&reloader(&tenant, &[]), &tenant);
    set_flags(cluster, &tenant, &[&format!("--namespaces={shop},{tenant}"), "--auto-annotation=example.com/own"]);
    eventually("the opt-out under its key", || cluster.get(&own).annotation(SEARCH).is_none());
    let elsewhere = deployment(&shop, "app", &["db"]).annotated("example.com/own", "false");
    assert!(cluster.dry_run(&elsewhere).ok().body.is_wired());
    assert!(!cluster.dry_run(&opted_out.with(json!({"metadata": {"namespace": tenant}}))).ok().body.is_wired());
    assert_eq!(serve.metric("watch_lists_total"), full_lists);

    cluster.patch(&reloader(&tools, &[]), json!({"spec": {"replicas": 0}})).ok();
    eventually("the gauge", || serve.metric("reloader_up") == 0.0);
    assert!(!cluster.dry_run(&opted_out).ok().body.is_wired());
}

#[test]
fn audit_believes_a_reloader_that_may_act_is_ready_and_selects_the_namespace() {
    let cluster = &Cluster::start();
    let (tools, shop) = (cluster.namespace(""), paired(cluster));
    let (missing, none) = ([format!("no-reloader Namespace/{shop}")], [""; 0]);
    let real = reloader(&tools, &[]);
    cluster.allow_reloader(&real, "");
    cluster.create(&real).ok();
    assert_eq!(findings(&audit(cluster, &shop, "")), missing);
    assert_has(&audit(cluster, &shop, "").out, &["has no ready pod"]);
    cluster.report_ready(&real);
    assert_eq!(findings(&audit(cluster, &shop, "")), none);

    set_flags(cluster, &tools, &["--namespace-selector=team=*"]);
    assert_eq!(findings(&audit(cluster, &shop, "")), missing);
    cluster.patch(&namespace(&shop, ""), json!({"metadata": {"labels": {"team": "a"}}})).ok();
    assert_eq!(findings(&audit(cluster, &shop, "")), none);
    set_flags(cluster, &tools, &["--namespace-selector=$(TEAMS)"]);
    let report = audit(cluster, &shop, "");
    assert_eq!(findings(&report), none);
    assert_has(&report.json()["summary"]["unchecked"].to_string(), &["--namespace-selector cannot be read"]);
    cluster.delete(&real);

    // One with no rights counts only where its namespace is named.
    let other = cluster.namespace("");
    cluster.create(&reloader(&other, &[])).ok();
    cluster.report_ready(&reloader(&other, &[]));
    assert_eq!(findings(&audit(cluster, &shop, "")), missing);
    assert_eq!(findings(&audit(cluster, &shop, &format!("--reloader-namespaces {other}"))), none);

    // An old one under a mirror's name has no sign to be found by.
    let container = json!({"name": "main", "image": "registry.example.com/mirror/tool:v1.0.0"});
    cluster.run_reloader(&real.with(json!({"spec": {"template": {"spec": {"containers": [container]}}}})));
    assert_eq!(findings(&audit(cluster, &shop, "")), missing);
    assert_eq!(findings(&audit(cluster, &shop, &format!("--reloader-deployments {tools}/reloader"))), none);
    assert_has(&audit(cluster, &shop, "--reloader-deployments reloader").err, &["NAMESPACE/NAME"]);

    let flags = format!(
        "--reloader-namespaces {tools} --reloader-deployments {tools}/reloader --auto-annotation {ACME_AUTO} --auto-reload-all=false"
    );
    cluster.create(&deployment(&shop, "unpaired", &["db"])).ok();
    let report = cluster.run(&format!("audit -n {shop} {flags}")).out;
    assert_has(
        &report,
        &[&format!("secretwire audit -n {shop} {flags} --inject on"), &format!("secret/db -n {shop} {flags}")],
    );
}

#[test]
fn a_look_alike_that_keeps_making_new_claims_does_not_keep_serve_from_being_ready() {
    let cluster = &Cluster::start_without_controllers();
    let install = cluster.install();
    let (tools, tenant) = (cluster.namespace(""), cluster.namespace(""));
    cluster.run_reloader(&reloader(&tools, &[]));
    cluster.create(&reloader(&tenant, &[])).ok();
    let claim_anew = || {
        let names: Vec<_> = (0..1000).map(|_| cluster::unique("team")).collect();
        set_flags(cluster, &tenant, &[&format!("--namespaces={}", names.join(","))]);
    };
    claim_anew();
    let serve = cluster.meanwhile(claim_anew, || Serve::second(cluster, &install, ""));
    assert_eq!(serve.metric("reloader_up"), 1.0);
}

#[test]
fn without_the_right_to_ask_a_command_says_so_and_serve_holds_back() {
    let cluster = &Cluster::start();
    let mut objects = cluster.render_kustomization("manifests");
    for role in objects.iter_mut().filter(|object| object["kind"] == "ClusterRole") {
        role["rules"].as_array_mut().unwrap().retain(|rule| rule["resources"] != json!(["subjectaccessreviews"]));
    }
    let install = cluster.install_objects(objects, true);
    let (tools, shop) = (cluster.namespace(""), paired(cluster));
    cluster.run_reloader(&reloader(&tools, &[RENAME_AUTO]));
    let opted_out = cluster.create(&deployment(&shop, "opted-out", &["db"]).annotated(ACME_AUTO, "false")).ok().body;

    let args = ["audit", "-n", &shop, "-o", "json", "--kubeconfig", &install.kubeconfig];
    let report = run(secretwire().args(args), "");
    assert_eq!(findings(&report), [""; 0]);
    assert_has(&report.json()["summary"]["unchecked"].to_string(), &["SubjectAccessReview", "--reloader-namespaces"]);

    let mut serve = Serve::start(cluster, &install, "--validate deny");
    assert_has(&serve.process.log(), &["cannot tell whether a Reloader is real"]);
    assert!(!cluster.dry_run(&deployment(&shop, "new", &["db"])).ok().body.is_wired());
    serve.stop();
    let _serve = Serve::start(cluster, &install, &format!("--reloader-namespaces {tools}"));
    assert!(cluster.dry_run(&deployment(&shop, "new", &["db"])).ok().body.is_wired());
    assert!(!cluster.get(&opted_out).is_wired());
}

#[test]
fn check_takes_no_settings_from_a_reloader_among_the_manifests() {
    let look_alike = reloader("shop", &["--auto-reload-all", RENAME_SEARCH]);
    let objects =
        [look_alike, managed_secret("shop", "db").annotated(MATCH, "true"), deployment("shop", "app", &["db"])];
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let report = run(secretwire().args(["check", "-", "-o", "json"]), list.to_string());
    assert_eq!(findings(&report), ["missing-search Deployment/app"]);
    assert_has(&report.out, &[SEARCH]);
}

#[test]
fn what_we_added_goes_with_an_opt_out_or_unwire_whatever_the_keys_are_by_then() {
    let mut stack = Stack::start("");
    let cluster = &stack.cluster;
    let (tools, shop) = (cluster.namespace(""), cluster.namespace(""));
    cluster.run_reloader(&reloader(&tools, &[]));
    let db = cluster.create(&managed_secret(&shop, "db")).ok().body;
    let [early, late, kept] =
        ["early", "late", "kept"].map(|name| cluster.create(&deployment(&shop, name, &["db"])).ok().body);
    assert_eq!(annotation_keys(&kept), [SEARCH, WIRED]);

    set_flags(cluster, &tools, &[RENAME_SEARCH, "--search-match-annotation=example.com/match"]);
    for object in [&db, &early, &late, &kept] {
        eventually("the new key", || cluster.get(object).annotation(WIRED_KEYS).is_some());
    }
    assert_eq!(annotation_keys(&cluster.get(&kept)), [ACME_SEARCH, SEARCH, WIRED, WIRED_KEYS]);
    let opt_out = json!({}).annotated(AUTO, "false");
    assert_eq!(annotation_keys(&cluster.patch(&early, opt_out.clone()).ok().body), [AUTO]);

    set_flags(cluster, &tools, &[]);
    eventually("the usual key", || cluster.dry_run(&deployment(&shop, "probe", &["db"])).ok().body.is_wired());
    assert_eq!(annotation_keys(&cluster.patch(&late, opt_out).ok().body), [AUTO]);

    stack.serve.stop();
    let unlisted = deployment(&shop, "unlisted", &["db"]).annotated(WIRED, "true").annotated("example.com/old", "true");
    cluster.create(&unlisted).ok();
    let bare = cluster.create(&deployment(&shop, "bare", &["db"]).annotated(WIRED, "true")).ok().body;
    for _ in 0..2 {
        let output = cluster.run(&format!("unwire -n {shop}"));
        assert_eq!(output.code, Some(2), "{output:?}");
        assert_has(&output.err, &["unlisted: secretwire may have added example.com/old", "1 objects were left wired"]);
    }
    assert_eq!(annotation_keys(&cluster.get(&kept)), [""; 0]);
    assert_eq!(annotation_keys(&cluster.get(&bare)), [""; 0]);
    assert_eq!(annotation_keys(&cluster.get(&db)), [DATA_HASH]);
    cluster.run(&format!("unwire -n {shop} --auto-search-annotation example.com/old")).ok();
    assert_eq!(annotation_keys(&cluster.get(&unlisted)), [""; 0]);
}

#[test]
fn replicas_with_different_search_keys_come_to_rest_with_both() {
    let cluster = Cluster::start();
    let install = cluster.install();
    let shop = cluster.namespace("");
    cluster.create(&managed_secret(&shop, "db")).ok();
    let replicas = ["", RENAME_SEARCH].map(|flag| Serve::second(&cluster, &install, &format!("--backfill off {flag}")));
    let mut app = deployment(&shop, "app", &["db"]);
    for turn in 0..4 {
        let answer = replicas[turn % 2].review("/mutate", &review(&app));
        assert_eq!(answer["patch"].is_string(), turn < 2);
        if let Some(patch) = answer["patch"].as_str() {
            let patch = base64::engine::general_purpose::STANDARD.decode(patch).unwrap();
            json_patch::patch(&mut app, &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap()).unwrap();
        }
    }
    assert_eq!(annotation_keys(&app), [ACME_SEARCH, SEARCH, WIRED, WIRED_KEYS]);
}

#[test]
fn replicas_that_disagree_on_an_opt_out_stop_undoing_each_other() {
    let cluster = &Cluster::start();
    let install = cluster.install();
    let shop = cluster.namespace("");
    cluster.create(&managed_secret(&shop, "db").annotated(MATCH, "true")).ok();
    let app = cluster.create(&deployment(&shop, "app", &["db"]).annotated(ACME_AUTO, "false")).ok().body;
    let (wirer, withdrawer) = (Serve::second(cluster, &install, ""), Serve::second(cluster, &install, RENAME_AUTO));

    // In place of a Service, each call goes to the replica that would change the object.
    let mut mutating = install::find(&install.webhooks, "MutatingWebhookConfiguration");
    let mut route = || {
        let next = if cluster.get(&app).is_wired() { &withdrawer } else { &wirer };
        for webhook in mutating["webhooks"].as_array_mut().unwrap() {
            webhook["clientConfig"]["url"] = json!(format!("{}/mutate", next.url));
        }
        cluster.patch(&mutating, json!({"webhooks": mutating["webhooks"]})).ok();
    };
    eventually("the contest to end", || {
        route();
        wirer.metric("backfill_attempts_total{result=\"contested\"") >= 5.0
    });
    let rested = cluster.get(&app);
    assert_eq!(annotation_keys(&rested), [ACME_AUTO]);
    assert!(rested["metadata"]["generation"].as_u64().unwrap() <= 7, "{rested}");
}
