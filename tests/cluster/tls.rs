//! Certificates, self-managed and from files.

use std::time::Duration;

use base64::Engine;

use crate::SHARED;
use crate::harness::cluster::agent;
use crate::harness::load::without_a_failure;
use crate::harness::process::{Scratch, free_port, run};
use crate::harness::*;

fn decode(value: &Value) -> String {
    String::from_utf8(base64::engine::general_purpose::STANDARD.decode(value.as_str().unwrap_or("")).unwrap()).unwrap()
}

/// Whether a new connection succeeds for a client that trusts this CA alone.
fn is_trusted(serve: &Serve, ca: &str) -> bool {
    agent(ca.as_bytes()).get(&serve.url).call().is_ok()
}

#[test]
fn replicas_agree_on_a_ca_and_recover_from_losing_it_or_a_bundle() {
    let cluster = Cluster::start();
    let install = cluster.install_objects(cluster.render_kustomization("manifests"), false);
    let replicas =
        [install.port, free_port()].map(|port| Serve::spawn_with(&cluster, &install.kubeconfig, port, "", None));
    let replicas = replicas.map(Serve::ready);
    cluster.await_calls(&replicas[0], "default");
    let stored = secret("secretwire", "secretwire-ca");
    let current = || decode(&cluster.request("GET", &stored.path(), None).body["data"]["current.crt"]);
    let bundles = || {
        let configurations =
            install.webhooks.iter().map(|configuration| cluster.get(configuration)["webhooks"].clone());
        let webhooks = configurations.flat_map(|webhooks| webhooks.as_array().unwrap().clone());
        webhooks.map(|webhook| decode(&webhook["clientConfig"]["caBundle"])).collect::<Vec<_>>()
    };
    assert_eq!(bundles(), vec![current(); 7]);
    assert!(replicas.iter().all(|serve| is_trusted(serve, &current())));

    // As AKS does.
    let reads = || cluster.calls(&["get", "list"], "/validatingwebhookconfigurations");
    let (writes, reads_before) = (cluster.writes(), reads());
    let mut edited = cluster.get(&install.webhooks[0]);
    let expressions = edited["webhooks"][0]["namespaceSelector"]["matchExpressions"].as_array_mut().unwrap();
    expressions.push(json!({"key": "control-plane", "operator": "DoesNotExist"}));
    cluster.request("PUT", &edited.path(), Some(&edited)).ok();
    eventually("both replicas to look", || reads() >= reads_before + 2);
    cluster.await_reconciled(&[&replicas[0], &replicas[1]]);
    assert_eq!(cluster.writes(), writes);

    let wipe = r#"[{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]"#;
    for kind in ["mutating", "validating"] {
        cluster.kubectl(&format!("patch {kind}webhookconfiguration secretwire --type json -p {wipe}"), "").ok();
    }
    eventually("the bundles", || bundles() == vec![current(); 7]);
    assert_has(&cluster.get(&edited).to_string(), &["control-plane"]);
    cluster.await_calls(&replicas[0], "default");

    let probe = managed_secret("default", "probe");
    let is_wired = |_| cluster.dry_run(&probe).body.is_wired().then_some(()).ok_or("not called".to_owned());
    let damage: [&dyn Fn(); 2] = [&|| cluster.delete(&stored), &|| {
        drop(cluster.patch(&stored, json!({"data": {"current.key": base64("junk")}})).ok())
    }];
    without_a_failure(1, Duration::from_millis(20), is_wired, || {
        for damage in damage {
            let before = current();
            damage();
            eventually("a new CA", || ![before.as_str(), ""].contains(&current().as_str()));
            eventually("both replicas", || replicas.iter().all(|serve| is_trusted(serve, &current())));
            eventually("the bundles", || bundles().iter().all(|b| b.starts_with(&current()) && b.contains(&before)));
        }
    });
}

#[test]
fn two_kubelet_style_swaps_under_load_change_the_certificate_and_a_bad_pair_does_not() {
    let dir = Scratch::new();
    let cas = ["1", "2", "3"].map(|name| {
        run(secretwire().args(["certs", "--out", &dir.file(name), "--host", "127.0.0.1"]), "").ok();
        std::fs::read_to_string(dir.file(&format!("{name}/ca.crt"))).unwrap()
    });
    dir.write("bad/tls.crt", "junk");
    dir.write("bad/tls.key", "junk");
    let swap = |name: &str| {
        std::os::unix::fs::symlink(name, dir.file("..draft")).unwrap();
        std::fs::rename(dir.file("..draft"), dir.file("..data")).unwrap();
    };
    swap("1");
    for name in ["tls.crt", "tls.key"] {
        std::os::unix::fs::symlink(format!("..data/{name}"), dir.file(name)).unwrap();
    }
    let (cluster, install) = (&SHARED.cluster, &SHARED.install);
    let serve = Serve::spawn_with(
        cluster,
        &install.kubeconfig,
        free_port(),
        "--backfill off --namespace-selector none",
        Some(&dir.file("")),
    );

    let connect =
        |_| agent(cas.concat().as_bytes()).get(&serve.url).call().map(drop).map_err(|error| error.to_string());
    without_a_failure(2, Duration::from_millis(10), connect, || {
        for (name, ca) in [("2", &cas[1]), ("3", &cas[2])] {
            swap(name);
            eventually("the new certificate", || is_trusted(&serve, ca));
        }
        let errors = serve.metric("certificate_errors_total");
        swap("bad");
        eventually("the complaint", || serve.metric("certificate_errors_total") > errors);
        assert!(is_trusted(&serve, &cas[2]));
    });
}
