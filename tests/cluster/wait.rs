//! `wait`. ESO, Reflector and Flagger are stand-ins: the tests write what those would.

use crate::harness::*;
use crate::site::Site;
use crate::snapshots::pods;

#[test]
fn it_returns_when_the_last_draining_pod_is_gone() {
    let site = Site::with_db();
    let pod = site.deploy(&deployment(&site.ns, "app", &["db"]).annotated(IGNORE, "true"));
    site.cluster.patch(&pod, json!({"metadata": {"finalizers": ["example.com/drain"]}})).ok();
    site.rotate("db", "password");
    site.cluster.delete(&pod);
    assert_eq!(site.staleness(), [""; 0]);
    assert_has(&site.run("audit").out, &["Terminating pods", "/app-0, of Secret db"]);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| site.run("wait secret/db"));
        // This one starts later, and reaches its verdict while the first still waits.
        assert_eq!(verdict_at_timeout(|| site.run("wait db --timeout 2s -o json")), "1, draining Deployment/app");
        assert!(!waiting.is_finished());
        site.cluster.patch(&pod, json!({"metadata": {"finalizers": null}})).ok();
        let output = waiting.join().unwrap().ok();
        assert_has(
            &output.out,
            &["Assumed", &format!("Up to date: the change has reached every reader in namespace {}", site.ns)],
        );
        assert_eq!(output.err, format!("Waiting for 1 draining (Deployment {}/app)\n", site.ns));
    });
}

#[test]
fn one_remote_key_is_followed_through_every_namespace_that_fetches_it() {
    let key = cluster::unique("prod/db");
    let sites = [Site::new(), Site::new()];
    let writers = [(&sites[0], "one"), (&sites[1], "two")].map(|(site, name)| {
        site.create(&managed_secret(&site.ns, name));
        let spec = json!({"spec": {"data": [{"secretKey": "password", "remoteRef": {"key": key}}]}});
        site.create(&external_secret(&site.ns, name).with(spec))
    });
    let cluster = sites[0].cluster;
    let sync = |writer: &Value| drop(cluster.patch(writer, json!({"status": {"refreshTime": pods::now()}})).ok());
    let look = |flags: &str| verdict(&cluster.run(&format!("wait --remote-key {key} -A --timeout 0s -o json {flags}")));
    writers.iter().for_each(sync);
    let pod = sites[1].pod("app", "two", None);

    sites[0].rotate("one", "password");
    assert_eq!(look(""), "1, not-synced ExternalSecret/two");
    kubelet::let_time_pass();
    cluster
        .patch(&secret(&sites[1].ns, "two"), json!({"data": cluster.get(&secret(&sites[0].ns, "one"))["data"]}))
        .ok();
    writers.iter().for_each(sync);
    assert_eq!(look(""), "1, stale Pod/app");
    cluster.delete(&pod);
    assert_eq!(look(""), "2");
    kubelet::let_time_pass();
    sites[1].pod("next", "two", None);
    assert_eq!((look(""), look("--since 1h")), ("0".into(), "0".into()));
    pods::next_second();
    assert_eq!(look("--since 0s"), "1, not-synced ExternalSecret/one, not-synced ExternalSecret/two");
    assert_eq!(cluster.run(&format!("wait --remote-key {key} --store other -A")).code, Some(2));
}

#[test]
fn flaggers_copy_holds_until_it_has_the_data_and_its_pods_have_restarted() {
    let site = Site::new();
    let canary =
        json!([{"apiVersion": "flagger.app/v1beta1", "kind": "Canary", "name": "app", "uid": "1", "controller": true}]);
    site.create(&site.db());
    let copy = site.create(&secret(&site.ns, "db-primary").with(json!({"metadata": {"ownerReferences": canary}})));
    let pod = site.deploy(&deployment(&site.ns, "app-primary", &["db-primary"]));
    assert_eq!(site.look("db"), "0");
    site.rotate("db", "password");
    assert_eq!(site.look("db"), "1, lagging-copy Secret/db-primary");
    assert_has(&site.run("explain db").out, &["/db-primary (", "that lags", "Deployment app-primary"]);
    site.cluster.patch(&copy, json!({"data": site.cluster.get(&site.db())["data"]})).ok();
    assert_eq!(site.look("db"), "1, possibly-stale Deployment/app-primary");
    site.cluster.delete(&pod);
    assert_eq!(site.look("db"), "0");
}

#[test]
fn a_mirror_in_another_namespace_is_followed_and_one_namespace_is_not_enough() {
    let (home, away, name) = (Site::new(), Site::new(), cluster::unique("mirrored"));
    home.create(
        &managed_secret(&home.ns, &name).annotated("reflector.v1.k8s.emberstack.com/reflection-allowed", "true"),
    );
    away.create(
        &secret(&away.ns, "mirror")
            .annotated("reflector.v1.k8s.emberstack.com/reflects", &format!("{}/{name}", home.ns)),
    );
    away.pod("app", "mirror", None);
    home.rotate(&name, "password");
    assert_eq!(home.look(&name), "2");
    assert_has(&home.run(&format!("explain {name}")).out, &["in other namespaces", "add -A"]);
    let everywhere = home.cluster.run(&format!("wait {name} -A --timeout 0s -o json"));
    assert_eq!(verdict(&everywhere), "1, lagging-copy Secret/mirror");
    let tree = home.cluster.run(&format!("explain {name} -A")).out;
    assert_has(&tree, &[&format!("Secret {}/mirror", away.ns), "that lags", "Pod app"]);
    for value in ["first", &home.cluster.value(&home.ns, &name, "password")] {
        assert!(![&everywhere.out, &tree].iter().any(|text| text.contains(value) || text.contains(&base64(value))));
    }
}
