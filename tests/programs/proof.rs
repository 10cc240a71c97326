//! `wait` against the real ESO. The kubelet is a stand-in.

use crate::eso::STACK;
use crate::harness::cluster::unique;
use crate::harness::upstream::Provider;
use crate::harness::*;

/// One remote key with a password of its own, since `-A` sees the other tests' Secrets too.
struct Leak {
    cluster: &'static Cluster,
    provider: Provider<'static>,
    key: String,
    old_value: String,
    /// The flag that passes the old value.
    with_old: String,
}

impl Leak {
    fn new() -> Self {
        let (cluster, key, old_value) = (&STACK.cluster, unique("prod/db"), unique("leaked") + "-value");
        let provider = Provider::new(cluster, &[(&key, &old_value), ("other", "another-credential")]);
        let with_old = format!("--old-value-file {}", cluster.dir.write(&unique("old"), format!("{old_value}\n")));
        Self { cluster, provider, key, old_value, with_old }
    }

    /// An ExternalSecret `db` that has synced, in a new namespace.
    fn fetched(&self, changes: Value) -> (String, Value) {
        let ns = self.cluster.namespace("");
        let writer = self.provider.fetching(&ns, "db", &self.key).with(changes);
        self.cluster.create_synced(&writer);
        (ns, writer)
    }

    fn start(&self, ns: &str, app: Value) {
        kubelet::let_time_pass();
        self.cluster.with_kubelet(ns, || {
            self.cluster.apply(&app.with(json!({"spec": {"replicas": 1}}))).ok();
            self.cluster.await_available(ns);
        });
    }

    fn rotate(&self) {
        self.provider.set(&self.key, &(unique("fresh") + "-value"));
        kubelet::let_time_pass();
    }

    fn ask(&self, flags: &str) -> Output {
        self.cluster.run(&format!(
            "wait --remote-key {} -A --store {} --timeout 0s -o json {flags}",
            self.key, self.provider.name
        ))
    }

    fn look(&self, flags: &str) -> String {
        verdict(&self.ask(flags))
    }

    /// The blockers by the old value. Other tests write Secrets under their pods, which a first look cannot tell from
    /// a copy that was cleaned in haste, so those are left out.
    fn blockers_by_value(&self) -> String {
        let report = self.ask(&self.with_old).json();
        let ours = report["summary"]["blockers"].as_array().unwrap().iter().filter(|each| each["source"].is_null());
        ours.map(|each| format!(", {} {}/{}", each["state"], each["kind"], each["name"]).replace('"', "")).collect()
    }
}

pub fn siblings_hold_until_each_has_the_value_and_a_sync_that_changes_nothing_is_no_rotation() {
    let leak = Leak::new();
    let fetchers = [(); 3].map(|()| leak.fetched(json!({})));
    leak.cluster.create(&deployment(&fetchers[0].0, "app", &["db"]).with(json!({"spec": {"replicas": 0}}))).ok();
    kubelet::let_time_pass();
    let since = format!("--since {}", kubelet::now());

    leak.provider.set("wrong/path", "a-value-that-nobody-fetches");
    fetchers.iter().for_each(|(_, writer)| leak.cluster.force_sync(writer));
    assert_eq!(leak.look(&since), format!("1{}", ", not-rotated Secret/db".repeat(3)));

    leak.rotate();
    leak.cluster.force_sync(&fetchers[0].1);
    for flags in ["", "--since 10m", &since] {
        assert_eq!(leak.look(flags), format!("1{}", ", not-synced ExternalSecret/db".repeat(2)), "{flags}");
    }
    assert_eq!(leak.blockers_by_value(), ", not-synced ExternalSecret/db".repeat(2));
    for (_, writer) in &fetchers[1..] {
        kubelet::let_time_pass();
        leak.cluster.force_sync(writer);
    }
    for flags in ["", "--since 10m", &since] {
        assert_eq!(leak.look(flags), "0", "{flags}");
    }
    assert_eq!((leak.blockers_by_value(), leak.look("--strict")), (String::new(), "2".to_owned()));
}

pub fn a_secret_that_eso_has_left_behind_holds_or_is_named() {
    let leak = Leak::new();
    let (_, anchor) = leak.fetched(json!({}));
    let (orphaned, orphan) = leak.fetched(json!({"spec": {"target": {"creationPolicy": "Orphan"}}}));
    let (moved, mover) = leak.fetched(json!({}));
    let (renamed, renamer) = leak.fetched(json!({"spec": {"target": {"name": "db-v1"}}}));
    for (ns, name) in [(&orphaned, "db"), (&moved, "db"), (&renamed, "db-v1")] {
        leak.start(ns, deployment(ns, "app", &[name]).annotated(IGNORE, "true"));
    }
    assert_has(&leak.blockers_by_value(), &["not-rotated"]);
    leak.cluster.delete(&orphan);
    leak.rotate();
    leak.cluster.force_sync(&anchor);
    leak.cluster.patch(&mover, leak.provider.fetching(&moved, "db", "other")).ok();
    leak.cluster.patch(&renamer, json!({"spec": {"target": {"name": "db-v2"}}})).ok();
    [&mover, &renamer].into_iter().for_each(|writer| leak.cluster.await_sync(writer));

    let report = leak.ask(&leak.with_old).json();
    for ns in [orphaned, moved, renamed] {
        assert!(
            report["summary"]["blockers"].as_array().unwrap().iter().any(|each| each["namespace"] == ns),
            "{report}"
        );
    }
}

pub fn a_copy_by_the_kubernetes_provider_lags_until_it_syncs() {
    let leak = Leak::new();
    let (cluster, (home, writer)) = (leak.cluster, leak.fetched(json!({})));
    let away = cluster.namespace("");
    cluster.create(&deployment(&away, "app", &["copy"]).with(json!({"spec": {"replicas": 0}}))).ok();
    cluster.create(&object("v1", "Secret", &away, "login").with(json!({"stringData": {"token": cluster.token}}))).ok();
    let ca = base64(&std::fs::read_to_string(cluster.dir.file("tls/ca.crt")).unwrap());
    let provider = json!({"kubernetes": {
        "remoteNamespace": home,
        "server": {"url": cluster.url, "caBundle": ca},
        "auth": {"token": {"bearerToken": {"name": "login", "key": "token"}}},
    }});
    let store =
        object("external-secrets.io/v1", "SecretStore", &away, "home").with(json!({"spec": {"provider": provider}}));
    cluster.create(&store).ok();
    let copier = object("external-secrets.io/v1", "ExternalSecret", &away, "copy").with(json!({"spec": {
        "refreshInterval": "1h",
        "secretStoreRef": {"name": "home"},
        "data": [{"secretKey": "pass", "remoteRef": {"key": "db", "property": "password"}}],
    }}));
    cluster.create_synced(&copier);

    leak.rotate();
    cluster.force_sync(&writer);
    assert_eq!(leak.look(""), "1, lagging-copy Secret/copy");
    cluster.force_sync(&copier);
    assert_eq!(leak.look(""), "0");
}

pub fn a_pinned_version_is_held_after_the_sync_that_we_advise() {
    let leak = Leak::new();
    let store = object("external-secrets.io/v1", "ClusterSecretStore", "", &leak.provider.name);
    let data = json!([{"key": leak.key, "version": "3", "value": leak.old_value}]);
    leak.cluster.patch(&store, json!({"spec": {"provider": {"fake": {"data": data}}}})).ok();
    let entry = json!({"secretKey": "password", "remoteRef": {"key": leak.key, "version": "3"}});
    let (ns, writer) = leak.fetched(json!({"spec": {"data": [entry]}}));
    leak.cluster.create(&deployment(&ns, "app", &["db"]).with(json!({"spec": {"replicas": 0}}))).ok();
    kubelet::let_time_pass();
    let since = format!("--since {}", kubelet::now());
    leak.cluster.force_sync(&writer);
    assert_eq!(leak.look(&since), "1, not-synced ExternalSecret/db");
    assert_eq!(leak.blockers_by_value(), ", not-synced ExternalSecret/db");
}

/// ESO leaves alone an ExternalSecret whose store is of another controller class, and its status stays as it was.
pub fn a_spec_that_eso_has_not_synced_holds_and_is_reported() {
    let leak = Leak::new();
    let (ns, writer) = leak.fetched(json!({}));
    leak.start(&ns, deployment(&ns, "app", &["db"]));
    let store = object("external-secrets.io/v1", "ClusterSecretStore", "", &leak.provider.name);
    leak.cluster.patch(&store, json!({"spec": {"controller": "another"}})).ok();
    kubelet::let_time_pass();
    leak.cluster.patch(&writer, leak.provider.fetching(&ns, "db", "other")).ok();
    assert_eq!(
        verdict_at_timeout(|| leak.cluster.run(&format!("wait db -n {ns} --timeout 2s -o json"))),
        "1, not-synced ExternalSecret/db"
    );
    assert_has(&findings(&leak.cluster.run(&format!("audit -n {ns} -o json"))).join("\n"), &["sync-overdue"]);
}
