//! Whichever call validates, a user hears the same.

use std::collections::BTreeMap;

use crate::harness::install::find;
use crate::harness::*;

fn samples(ns: &str) -> Vec<Value> {
    let app = deployment(ns, "app", &["db"]);
    vec![
        app.clone(),
        app.annotated(SEARCH, "True"),
        app.annotated(MATCH, "true"),
        app.annotated(RELOAD, "("),
        app.annotated(SEARCH, "true").pod_annotated(AUTO, "true"),
        app.annotated(SEARCH, "true").annotated(WIRED, "true").pod_annotated(CONFIGMAP_RELOAD, "settings"),
        app.pod_annotated(CONFIGMAP_RELOAD, "settings"),
        needing_key(ns, "app", "db", "absent"),
        managed_secret(ns, "other").annotated(MATCH, "True"),
        managed_secret(ns, "other").annotated(SEARCH, "true"),
        managed_secret(ns, "wanted").with(json!({"data": {"password": null, "other": ""}})),
    ]
}

pub fn one_call_gives_the_warnings_and_denials_of_two_each_once() {
    let cluster = Cluster::start();
    cluster.define_external_secrets("v1");
    let namespaces =
        ["", "inject=off", "validate=enforce", "inject=off validate=deny"].map(|modes| cluster.namespace(modes));
    for ns in &namespaces {
        cluster.create(&external_secret(ns, "db")).ok();
        cluster.create(&needing_key(ns, "wanting", "wanted", "password").annotated(SEARCH, "true")).ok();
    }
    let hear = |always_validate: bool, may_read_configuration: bool| {
        let mut objects = cluster.render_chart(&json!({"webhook": {"alwaysValidate": always_validate}}));
        if !may_read_configuration {
            let role = objects.iter_mut().find(|object| object["kind"] == "ClusterRole").unwrap();
            role["rules"].as_array_mut().unwrap().retain(|rule| rule["apiGroups"][0] != "admissionregistration.k8s.io");
        }
        let install = cluster.install_objects(objects, true);
        let serve = Serve::start(&cluster, &install, "--backfill off");
        // The API server takes up the validating configuration separately.
        eventually("the validating calls", || {
            cluster.dry_run(&external_secret(&namespaces[0], "probe"));
            serve.reviews("validate") > 0.0
        });
        let probes = serve.reviews("validate");
        let mut heard = BTreeMap::new();
        for ns in &namespaces {
            for (n, sample) in samples(ns).iter().enumerate() {
                let reply = cluster.dry_run(sample);
                let mut warnings = Vec::from_iter(reply.warnings.lines().map(str::to_owned));
                warnings.sort();
                heard.insert((ns.clone(), n), (reply.status, warnings));
            }
        }
        (heard, serve.reviews("validate") - probes)
    };
    let (of_two, validating_calls) = hear(true, true);
    assert!(of_two.values().all(|(status, warnings)| *status == 403 || !warnings.is_empty()), "{of_two:#?}");
    let (of_one, fewer_calls) = hear(false, true);
    assert!(fewer_calls < validating_calls);
    let others = [
        ("one call", of_one),
        ("two calls, and serve cannot tell", hear(true, false).0),
        ("one call, and serve cannot tell", hear(false, false).0),
    ];
    for (case, heard) in others {
        for (sample, expected) in &of_two {
            assert_eq!(heard[sample], *expected, "{case}: {sample:?}");
        }
    }
}

pub fn what_a_later_webhook_mends_is_never_denied_and_with_always_validate_not_warned_of() {
    let cluster = Cluster::start();
    cluster.define_external_secrets("v1");
    let ns = cluster.namespace("");
    cluster.create(&external_secret(&ns, "db").annotated(MATCH, "true")).ok();
    let cases = [
        (json!({"validate": "deny"}), "deny", false),
        (json!({"webhook": {"alwaysValidate": true}}), "warn", false),
        (json!({}), "warn", true),
    ];
    for (values, mode, is_warned) in cases {
        let install = cluster.install_objects(cluster.render_chart(&values), true);
        let _serve = Serve::start(&cluster, &install, &format!("--inject off --backfill off --validate {mode}"));

        // A second secretwire stands in for a policy engine that adds `search`. Configurations run in order of name.
        let later = Serve::second(&cluster, &install, "--backfill off --validate off");
        let ours = find(&install.webhooks, "MutatingWebhookConfiguration");
        let webhook = ours["webhooks"][0].with(json!({"clientConfig": {"url": format!("{}/mutate", later.url)}}));
        cluster.apply(&ours.with(json!({"metadata": {"name": "z-later"}, "webhooks": [webhook]}))).ok();
        cluster.await_calls(&later, "default");

        let reply = cluster.dry_run(&deployment(&ns, "app", &["db"])).ok();
        assert_eq!(reply.body.annotation(SEARCH), Some("true"));
        assert_eq!(reply.warnings.contains("missing-search"), is_warned, "{values}: {}", reply.warnings);
    }
}

pub fn helms_labels_keep_no_secret_from_admission_where_the_backfill_could_not_make_up_for_it() {
    let has_selector = |values: Value| {
        let configuration = find(&crate::SHARED.cluster.render_chart(&values), "MutatingWebhookConfiguration");
        configuration["webhooks"].as_array().unwrap().iter().any(|webhook| webhook.get("objectSelector").is_some())
    };
    assert!(has_selector(json!({})));
    for values in [
        json!({"secrets": ["eso", "cert-manager"]}),
        json!({"secrets": ["all"]}),
        json!({"rbac": {"write": false}}),
        json!({"rbac": {"secrets": false}}),
    ] {
        assert!(!has_selector(values.clone()), "{values}");
    }
}

/// The injector is a stand-in. Like cert-manager's since 1.21, it applies each webhook's name and `caBundle` server-side.
pub fn with_cert_manager_a_change_of_values_leaves_no_half_of_a_webhook_behind() {
    let cluster = Cluster::start();
    let changes = [
        json!({"webhook": {"alwaysValidate": true}}),
        json!({}),
        json!({"rbac": {"secrets": false}}),
        json!({"secrets": ["all"]}),
    ];
    for values in changes {
        let objects = cluster.render_chart(&values.with(json!({"certificate": {"source": "cert-manager"}})));
        for configuration in objects.iter().filter(|object| object.get("webhooks").is_some()) {
            cluster.kubectl("apply --server-side --field-manager helm -f -", configuration.to_string()).ok();
            let inject = |webhook: &Value| json!({"name": webhook["name"], "clientConfig": {"caBundle": base64("ca")}});
            let webhooks = Vec::from_iter(configuration["webhooks"].as_array().unwrap().iter().map(inject));
            let injected = configuration.with(json!({"webhooks": webhooks}));
            cluster.kubectl("apply --server-side --field-manager cainjector -f -", injected.to_string()).ok();
        }
    }
}
