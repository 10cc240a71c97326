//! Secrets that lag behind a rotation, under the real ESO and the chart's RBAC. The kubelet is a stand-in.

use crate::harness::process::Process;
use crate::harness::upstream::Provider;
use crate::harness::*;

const KEY: &str = "prod/db";

struct Stack {
    _eso: Process,
    serve: Serve,
    cluster: Cluster,
}

impl Stack {
    fn start(values: Value, args: &str) -> Self {
        let cluster = Cluster::start();
        cluster.define_eso();
        let serve = Serve::start(&cluster, &cluster.install_objects(cluster.render_chart(&values), true), args);
        Self { _eso: cluster.run_eso(), serve, cluster }
    }

    /// A namespace with an hourly Secret `db`, and a Deployment that runs on it.
    fn consumer(&self, provider: &Provider, key: &str) -> String {
        let ns = self.cluster.namespace("");
        self.cluster.create_synced(&provider.fetching(&ns, "db", key));
        self.deploy(&ns);
        ns
    }

    fn deploy(&self, ns: &str) {
        std::thread::sleep(std::time::Duration::from_millis(1100));
        self.cluster.create(&deployment(ns, "app", &["db"]).with(json!({"spec": {"replicas": 1}}))).ok();
        self.cluster.with_kubelet(ns, || self.cluster.await_available(ns));
    }

    /// The provider gets a new value, and only this namespace's Secret syncs.
    fn rotate(&self, provider: &Provider, ns: &str, value: &str) {
        kubelet::let_time_pass();
        provider.set(KEY, value);
        eventually("ESO's cache of the store to have the value", || {
            self.cluster.force_sync(&external_secret(ns, "db"));
            self.cluster.value(ns, "db", "password") == value
        });
    }

    /// As when the value that they hold has stopped working.
    fn break_pods(&self, ns: &str) {
        for pod in self.cluster.list(&format!("/api/v1/namespaces/{ns}/pods")) {
            let container = pod["status"]["containerStatuses"][0].with(json!({"ready": false}));
            let ready = json!({"type": "Ready", "status": "False", "lastTransitionTime": kubelet::now()});
            let status = json!({"status": {"conditions": [ready], "containerStatuses": [container]}});
            let name = pod["metadata"]["name"].as_str().unwrap();
            self.cluster.request("PATCH", &format!("/api/v1/namespaces/{ns}/pods/{name}/status"), Some(&status)).ok();
        }
    }

    fn lag_in(&self, ns: &str) -> Value {
        let all = self.cluster.run("audit -A -o json").json()["findings"].take();
        let is_it = |finding: &&Value| finding["code"] == "lagging-secret" && finding["namespace"] == ns;
        all.as_array().unwrap().iter().find(is_it).cloned().unwrap_or_default()
    }

    fn has_event(&self, ns: &str, event: &str) -> bool {
        self.cluster.events(ns).iter().any(|each| each == event)
    }
}

pub fn a_lag_is_a_warning_then_an_error_and_its_command_ends_it() {
    let stack = &Stack::start(json!({}), "");
    let (cluster, serve) = (&stack.cluster, &stack.serve);
    let provider = Provider::new(cluster, &[(KEY, "first-password")]);
    let [quick, slow] = [(); 2].map(|()| stack.consumer(&provider, KEY));
    stack.rotate(&provider, &quick, "second-password");

    assert_eq!((stack.lag_in(&slow)["severity"].take(), stack.lag_in(&quick)), (json!("warning"), Value::Null));
    let series = |severity: &str| {
        let (text, place) = (serve.ops("/metrics").1, format!("secretwire_lagging_secret{{namespace=\"{slow}\""));
        text.lines().any(|line| line.starts_with(&place) && line.contains(severity))
    };
    eventually("the metric", || series("warning"));
    eventually("the Event", || stack.has_event(&slow, "LaggingSecret ExternalSecret/db"));

    stack.break_pods(&slow);
    let finding = stack.lag_in(&slow);
    assert_eq!(finding["severity"], "error", "{finding}");
    eventually("the metric of an outage", || series("error"));
    let audit = cluster.run("audit -A");
    assert!(audit.code == Some(1) && !audit.out.contains("failing-after-rotation"), "{audit:?}");
    assert_eq!((cluster.value(&slow, "db", "password"), serve.metric("forced_syncs")), ("first-password".into(), 0.0));

    cluster.shell(finding["command"].as_str().unwrap()).ok();
    eventually("the sync", || cluster.value(&slow, "db", "password") == "second-password");
    eventually("the series to go", || !series(""));
    assert_eq!(stack.lag_in(&slow), Value::Null);
}

pub fn delivery_forces_a_lagging_secret_when_its_pods_fail_or_the_new_value_works() {
    let stack = &Stack::start(json!({"restarts": "secretwire"}), "--restarts secretwire --settle 0s --soak 2s");
    let cluster = &stack.cluster;
    let provider = Provider::new(cluster, &[(KEY, "first-password")]);
    let [quick, down, well] = [(); 3].map(|()| stack.consumer(&provider, KEY));
    let password = |ns| cluster.value(ns, "db", "password");
    stack.rotate(&provider, &quick, "second-password");

    // No new pod starts yet, so the value is untried.
    eventually("the first restart", || cluster.replica_sets(&quick) == 2);
    stack.break_pods(&down);
    eventually("the restart of what is down", || cluster.replica_sets(&down) == 2);
    assert_eq!([password(&down), password(&well)], ["second-password", "first-password"]);
    eventually("the Event", || stack.has_event(&down, "SyncForced ExternalSecret/db"));

    let kubelet = || [&quick, &down, &well].into_iter().for_each(|ns| cluster.start_pods_where(ns, |_| true));
    cluster.meanwhile(kubelet, || {
        eventually("the last restart", || cluster.replica_sets(&well) == 2);
        eventually("every pod to have it", || cluster.run(&format!("wait --remote-key {KEY} -A --timeout 0s")).success);
    });
    assert_eq!(password(&well), "second-password");
    assert_eq!(stack.serve.metric("forced_syncs_total{result=\"forced\"}"), 2.0);
    assert_eq!([&quick, &down, &well].map(|ns| cluster.replica_sets(ns)), [2; 3]);
}

pub fn a_push_secret_and_a_cluster_external_secret_are_followed_by_name() {
    let stack = &Stack::start(json!({}), "");
    let cluster = &stack.cluster;
    let provider = Provider::new(cluster, &[(KEY, "first-password")]);
    let source = stack.consumer(&provider, KEY);
    let entry = json!({"match": {"secretKey": "password", "remoteRef": {"remoteKey": "copy/db"}}});
    let pusher = object("external-secrets.io/v1alpha1", "PushSecret", &source, "copy").with(json!({"spec": {
        "refreshInterval": "1h",
        "secretStoreRefs": [{"kind": "ClusterSecretStore", "name": provider.name}],
        "selector": {"secret": {"name": "db"}},
        "data": [entry],
    }}));
    kubelet::let_time_pass();
    cluster.create(&pusher).ok();
    eventually("the push", || cluster.get(&pusher)["status"]["conditions"][0]["status"] == "True");

    let target = cluster.namespace("");
    let spec = json!({
        "externalSecretName": "db",
        "namespaceSelectors": [{"matchLabels": {"kubernetes.io/metadata.name": target}}],
        "externalSecretSpec": provider.fetching(&target, "db", "copy/db")["spec"],
    });
    cluster
        .create(
            &object("external-secrets.io/v1", "ClusterExternalSecret", "", "everywhere").with(json!({"spec": spec})),
        )
        .ok();
    let child = external_secret(&target, "db");
    eventually("the child", || cluster.request("GET", &child.path(), None).status == 200);
    cluster.await_sync(&child);
    stack.deploy(&target);
    assert_has(
        &cluster.run("explain clusterexternalsecret/everywhere").out,
        &[&format!("Secret {target}/db"), "copy/db"],
    );
    assert_has(&cluster.run(&format!("explain pushsecret/copy -n {source}")).out, &["copy/db", "Deployment app"]);

    stack.rotate(&provider, &source, "second-password");
    assert_eq!(stack.lag_in(&source)["kind"], "PushSecret");
    let look = || verdict(&cluster.run("wait clusterexternalsecret/everywhere --timeout 0s -o json"));
    assert_has(&look(), &["1, ", "not-synced PushSecret/copy"]);

    // A push in the second of the change may have come before it.
    kubelet::let_time_pass();
    cluster.shell(stack.lag_in(&source)["command"].as_str().unwrap()).ok();
    eventually("the lag to move to the child", || stack.lag_in(&target)["kind"] == "ExternalSecret");
    assert!(!look().contains("PushSecret"));
    let rotation =
        cluster.with_kubelet(&target, || cluster.run("rotate clusterexternalsecret/everywhere --timeout 30s"));
    assert_eq!(cluster.value(&target, "db", "password"), "second-password", "{rotation:?}");
}

/// The parent takes an annotation off its child long before a busy ESO looks at that child.
pub fn the_child_of_a_cluster_external_secret_is_synced_however_busy_eso_is() {
    let stack = &Stack::start(json!({"restarts": "secretwire"}), "--restarts secretwire --settle 0s");
    let cluster = &stack.cluster;
    let provider = Provider::new(cluster, &[(KEY, "first-password")]);
    let [rotated, down, advised] = [(); 3].map(|()| cluster.namespace(""));
    let spec = json!({
        "externalSecretName": "db",
        "namespaceSelectors": [{"matchExpressions": [
            {"key": "kubernetes.io/metadata.name", "operator": "In", "values": [rotated, down, advised]},
        ]}],
        "externalSecretSpec": provider.fetching("", "db", KEY)["spec"],
    });
    cluster
        .create(&object("external-secrets.io/v1", "ClusterExternalSecret", "", "all").with(json!({"spec": spec})))
        .ok();
    for ns in [&rotated, &down, &advised] {
        eventually("the child", || cluster.request("GET", &external_secret(ns, "db").path(), None).status == 200);
        cluster.await_sync(&external_secret(ns, "db"));
        stack.deploy(ns);
    }
    let patches = |ns: &str| {
        let entries = cluster.audit(&format!("/namespaces/{ns}/externalsecrets/db"));
        entries.iter().filter(|entry| entry["verb"] == "patch" && entry["responseStatus"]["code"] == 200).count()
    };
    let await_value = |ns, value| eventually("the sync", || cluster.value(ns, "db", "password") == value);
    let before = patches(&rotated);
    provider.set(KEY, "second-password");

    // With no time to wait, it forces once. No new pod starts, so the value stays untried.
    cluster.while_eso_is_busy(|| {
        assert_has(&cluster.run(&format!("rotate db -n {rotated} --timeout 0s")).refused(), &["1 forced sync"]);
        assert_eq!(patches(&rotated), before + 1);
    });
    await_value(&rotated, "second-password");

    // The old value has died for these pods.
    cluster.while_eso_is_busy(|| {
        stack.break_pods(&down);
        eventually("serve to force it", || stack.has_event(&down, "SyncForced ExternalSecret/db"));
    });
    await_value(&down, "second-password");

    // It goes on working for these.
    assert_eq!(cluster.value(&advised, "db", "password"), "first-password");
    cluster.while_eso_is_busy(|| drop(cluster.shell(stack.lag_in(&advised)["command"].as_str().unwrap()).ok()));
    await_value(&advised, "second-password");

    // A child can be forced again.
    provider.set(KEY, "third-password");
    cluster.while_eso_is_busy(|| drop(cluster.run(&format!("rotate db -n {rotated} --timeout 0s")).refused()));
    await_value(&rotated, "third-password");
}
