//! Nothing that we do or advise makes the real ESO rotate what nobody asked to rotate.

use std::sync::LazyLock;

use crate::harness::process::{Process, Scratch, run};
use crate::harness::upstream::Provider;
use crate::harness::*;

pub struct WithEso {
    _eso: Process,
    _serve: Serve,
    pub cluster: Cluster,
}

/// The real ESO and the shipped manifests.
pub static STACK: LazyLock<WithEso> = LazyLock::new(|| {
    let cluster = Cluster::start();
    cluster.define_eso();
    let serve = Serve::start(&cluster, &cluster.install(), "");
    WithEso { _eso: cluster.run_eso(), _serve: serve, cluster }
});

/// An ExternalSecret whose generator writes the key `token`.
fn generating(cluster: &Cluster, ns: &str, name: &str) -> Value {
    let version = "generators.external-secrets.io/v1alpha1";
    cluster.create(
        &object(version, "Password", ns, "random")
            .with(json!({"spec": {"length": 24, "symbols": 0, "allowRepeat": true}})),
    );
    let source = json!({"generatorRef": {"apiVersion": version, "kind": "Password", "name": "random"}});
    let entry = json!({"sourceRef": source, "rewrite": [{"regexp": {"source": "password", "target": "token"}}]});
    object("external-secrets.io/v1", "ExternalSecret", ns, name)
        .with(json!({"spec": {"refreshInterval": "1h", "dataFrom": [entry]}}))
}

/// ESO has one worker, so it syncs a new ExternalSecret only after whatever it was asked to do before.
fn await_eso(cluster: &Cluster) {
    cluster.create_synced(&generating(cluster, &cluster.namespace(""), "sentinel"));
}

pub fn fix_leaves_a_generator_alone_and_its_advice_rotates_nothing() {
    let cluster = &STACK.cluster;
    let ns = cluster.namespace("inject=off");
    let (writer, app) = (generating(cluster, &ns, "db"), deployment(&ns, "app", &["db"]).annotated(SEARCH, "true"));
    cluster.create_synced(&writer);
    cluster.create(&app).ok();
    let token = cluster.value(&ns, "db", "token");

    let (dir, text) =
        (Scratch::new(), [&writer, &app].map(|each| serde_saphyr::to_string(each).unwrap()).join("---\n"));
    let file = dir.write("app.yaml", &text);
    let output = run(secretwire().args(["check", "--fix", &file]), "");
    assert_eq!((std::fs::read_to_string(&file).unwrap(), output.code), (text, Some(1)));
    assert_has(
        &output.out,
        &["was not added, as any edit makes its generator replace the value", "annotate Secret db itself"],
    );

    cluster.patch(&secret(&ns, "db"), json!({}).annotated(MATCH, "true")).ok();
    await_eso(cluster);
    assert_eq!(cluster.value(&ns, "db", "token"), token);
    assert!(
        !findings(&cluster.run(&format!("audit -n {ns} -o json"))).iter().any(|line| line.contains("missing-match"))
    );

    cluster.patch(&writer, json!({}).annotated("secretwire.dev/accept", "restarts-often")).ok();
    eventually("the edit to do what we warn of", || cluster.value(&ns, "db", "token") != token);
}

pub fn rotating_one_of_two_merged_writers_leaves_the_other_alone_and_is_not_misled_by_it() {
    let cluster = &STACK.cluster;
    let (ns, provider) =
        (cluster.namespace(""), Provider::new(cluster, &[("prod/db", r#"{"password": "leaked-value"}"#)]));
    cluster.create(&object("v1", "Secret", &ns, "db")).ok();
    let merging = json!({"spec": {"target": {"name": "db", "creationPolicy": "Merge"}}});
    let extracting = json!({"spec": {"data": null, "dataFrom": [{"extract": {"key": "prod/db"}}]}});
    let b = generating(cluster, &ns, "b").with(merging.clone());
    cluster.create_synced(&provider.fetching(&ns, "a", "").with(extracting).with(merging));
    cluster.create_synced(&b);
    kubelet::let_time_pass();
    let token = cluster.value(&ns, "db", "token");
    let rotate = |what: &str| cluster.run(&format!("rotate {what} -n {ns} --timeout 4s"));

    assert_has(&rotate("secret/db").refused(), &["generator of ExternalSecret b"]);
    assert_has(&rotate("externalsecret/a").refused(), &["no new data"]);
    assert_eq!(cluster.value(&ns, "db", "token"), token);

    std::thread::scope(|scope| {
        let forced = || cluster.get(&external_secret(&ns, "a")).annotation("force-sync").map(str::to_owned);
        let before = forced();
        let rotating = scope.spawn(|| rotate("externalsecret/a"));
        eventually("rotate to ask for a sync", || forced() != before);
        cluster.force_sync(&b);
        assert_has(&rotating.join().unwrap().refused(), &["no new data"]);
    });

    provider.set("prod/db", r#"{"password": "second-value"}"#);
    let token = cluster.value(&ns, "db", "token");
    assert_has(&cluster.run(&format!("rotate externalsecret/a -n {ns}")).ok().out, &["has new data in password."]);
    assert_eq!(
        [cluster.value(&ns, "db", "password"), cluster.value(&ns, "db", "token")],
        ["second-value".into(), token]
    );
}

pub fn the_child_of_a_cluster_external_secret_syncs_once_and_its_siblings_not_at_all() {
    let cluster = &STACK.cluster;
    let namespaces = [cluster.namespace(""), cluster.namespace("")];
    let [child, sibling] = namespaces.each_ref().map(|ns| generating(cluster, ns, "db"));
    let selector =
        json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}]});
    let spec =
        json!({"externalSecretName": "db", "namespaceSelectors": [selector], "externalSecretSpec": child["spec"]});
    cluster
        .create(
            &object("external-secrets.io/v1", "ClusterExternalSecret", "", &namespaces[0]).with(json!({"spec": spec})),
        )
        .ok();
    for writer in [&child, &sibling] {
        eventually("the child", || cluster.request("GET", &writer.path(), None).status == 200);
        cluster.await_sync(writer);
    }
    kubelet::let_time_pass();
    let tokens = || namespaces.each_ref().map(|ns| cluster.value(ns, "db", "token"));
    let writes = || {
        let entries = cluster.audit(&format!("/namespaces/{}/secrets/db", namespaces[0]));
        entries.iter().filter(|entry| entry["verb"] == "update" && entry["responseStatus"]["code"] == 200).count()
    };
    let (before, writes_before) = (tokens(), writes());

    cluster.run(&format!("rotate db -n {}", namespaces[0])).ok();
    await_eso(cluster);
    let after = tokens();
    let forced = cluster.audit(&format!("/namespaces/{}/externalsecrets/db", namespaces[0]));
    let is_ours = |entry: &&Value| entry["verb"] == "patch" && entry["requestURI"].to_string().contains("=secretwire");
    let forced = forced.iter().filter(is_ours).filter(|entry| entry["responseStatus"]["code"] == 200).count();
    assert_eq!((after[0] == before[0], after[1] == before[1], forced), (false, true, 1));
    // On a busy machine, ESO has been seen to sync twice.
    assert!((1..=2).contains(&(writes() - writes_before)));
}
