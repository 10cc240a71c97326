//! `rotate --remote-key`. ESO, Reloader, the kubelet and the Deployment controller are stand-ins.

use std::collections::BTreeSet;

use crate::harness::*;
use crate::site::{STACK, Site, SiteIn, start_stack};

/// A namespace in which a Secret of this name holds the remote key, and a Deployment reads it.
struct Holder<'a> {
    site: SiteIn<'a>,
    writer: Value,
    secret: Value,
}

impl<'a> Holder<'a> {
    fn new(cluster: &'a Cluster, name: &str, key: &str, store: &str) -> Self {
        let site = SiteIn::of(cluster);
        let data = json!([{"secretKey": "password", "remoteRef": {"key": key}}]);
        let spec = json!({"spec": {"secretStoreRef": {"name": store}, "data": data}});
        let (writer, secret) = (external_secret(&site.ns, name).with(spec), managed_secret(&site.ns, name));
        site.create(&secret.with(json!({"data": {"password": base64(&format!("old-{store}-{key}"))}})));
        site.create(&writer);
        site.deploy(&deployment(&site.ns, "app", &[name]));
        Self { site, writer, secret }
    }

    fn forced_at(&self) -> Option<String> {
        self.site.cluster.get(&self.writer).annotation("force-sync").map(str::to_owned)
    }

    /// Fetches the value, and starts a rollout if it is new.
    fn sync(&self, value: &str) {
        let cluster = self.site.cluster;
        if cluster.get(&self.secret)["data"]["password"] != base64(value) {
            cluster.patch(&self.secret, json!({"data": {"password": base64(value)}}).annotated(MATCH, "true")).ok();
            // Times are whole seconds, and the new pod must be from a later one.
            std::thread::sleep(std::time::Duration::from_millis(1100));
            let reloaded = json!({"spec": {"template": {"metadata": {"annotations": {"reloaded": "true"}}}}});
            cluster.patch(&deployment(&self.site.ns, "app", &[]), reloaded).ok();
        }
        cluster.patch(&self.writer, json!({"status": {"refreshTime": kubelet::now()}})).ok();
    }

    /// Answers each forced sync for as long as `body` runs.
    fn serving<T>(&self, value: &str, body: impl FnOnce() -> T) -> T {
        let mut answered = BTreeSet::new();
        let eso = || {
            if self.forced_at().is_some_and(|time| answered.insert(time)) {
                self.sync(value);
            }
        };
        self.site.cluster.with_kubelet(&self.site.ns, || self.site.cluster.meanwhile(eso, body))
    }
}

#[test]
fn one_remote_key_is_rotated_in_every_namespace_that_fetches_it() {
    let (key, stack) = (cluster::unique("prod/db"), start_stack());
    let cluster = &stack.cluster;
    let [first, second, current] = ["db", "postgres", "creds"].map(|name| Holder::new(cluster, name, &key, "vault"));
    let bystanders = [Holder::new(cluster, "db", &key, "aws"), Holder::new(cluster, "db", "another", "vault")];
    let rotate = format!("rotate --remote-key {key} --store vault -A");

    let plan = cluster.run(&format!("{rotate} --dry-run")).ok().out;
    assert_eq!((plan.matches("a forced sync of").count(), first.forced_at()), (3, None), "{plan}");
    let in_one = first.site.run(&format!("rotate --remote-key {key} --dry-run")).ok().out;
    assert_eq!(in_one.matches("a forced sync of").count(), 1, "{in_one}");

    kubelet::let_time_pass();
    cluster.with_kubelet(&current.site.ns, || {
        current.sync("second");
        cluster.await_available(&current.site.ns);
    });
    let run = || current.serving("second", || cluster.run(&rotate));
    let output = first.serving("second", || second.serving("second", run)).ok().out;
    assert_eq!((output.matches("has new data").count(), output.matches("stayed the same").count()), (2, 1), "{output}");
    assert_has(output.lines().last().unwrap(), &["Clear: you may revoke it", "the cluster"]);
    assert!(bystanders.iter().all(|holder| holder.forced_at().is_none()));
}

#[test]
fn a_secret_that_does_not_sync_or_cannot_be_forced_holds_up_no_other_and_is_named() {
    let (key, stack) = (cluster::unique("prod/db"), start_stack());
    let cluster = &stack.cluster;
    let [good, silent, once] = ["good", "silent", "once"].map(|name| Holder::new(cluster, name, &key, "vault"));
    cluster.patch(&once.writer, json!({"spec": {"refreshPolicy": "CreatedOnce"}})).ok();
    kubelet::let_time_pass();
    let output = good.serving("second", || cluster.run(&format!("rotate --remote-key {key} -A --timeout 10s")));
    assert_eq!(output.code, Some(1), "{output:?}");
    assert_has(&output.out, &["/good has new data", "/silent has not synced", "/once: cannot be rotated"]);
    assert_has(&output.err, &[&format!("secretwire wait --remote-key {key} -A")]);
    assert!(silent.forced_at().is_some() && once.forced_at().is_none());
}

#[test]
fn a_key_that_nothing_fetches_and_values_for_several_secrets_are_refused() {
    let name = cluster::unique("shared");
    let sites = [Site::new(), Site::new()];
    for site in &sites {
        site.create(&secret(&site.ns, &name));
    }
    let refusal = |args: &str| sites[0].cluster.run(&format!("rotate {args}")).refused();
    assert_has(&refusal("--remote-key absent -A"), &["there is no ExternalSecret that fetches remote key absent"]);
    assert_has(&refusal(&format!("{name} -A --from-stdin password")), &["only one Secret, and 2 match"]);
    assert_has(&refusal("db --remote-key absent"), &["cannot be used with"]);
}

#[test]
fn wait_clears_what_rotate_changed_at_different_times() {
    let (key, stack) = (cluster::unique("prod/db"), start_stack());
    let cluster = &stack.cluster;
    let [early, late] = ["early", "late"].map(|name| Holder::new(cluster, name, &key, "vault"));
    kubelet::let_time_pass();
    early.serving("second", || {
        std::thread::scope(|scope| {
            let rotate = scope.spawn(|| cluster.run(&format!("rotate --remote-key {key} -A")));
            eventually("the first sync", || !cluster.get(&early.writer)["status"].is_null());
            kubelet::let_time_pass();
            late.serving("second", || {
                rotate.join().unwrap().ok();
                cluster.run(&format!("wait --remote-key {key} -A --timeout 60s")).ok();
            });
        });
    });
}

#[test]
fn a_match_that_arrives_with_the_new_data_gives_reloader_its_time() {
    let holder = Holder::new(&STACK.cluster, "db", &cluster::unique("prod/db"), "vault");
    let site = &holder.site;
    site.cluster.patch(&namespace(&site.ns, ""), namespace(&site.ns, "inject=off")).ok();
    eventually("match to stay off", || {
        let unwired = json!({"metadata": {"annotations": {MATCH: null, WIRED: null}}});
        site.cluster.patch(&holder.secret, unwired).ok().body.annotation(MATCH).is_none()
    });
    kubelet::let_time_pass();
    assert_has(
        &holder.serving("second", || site.run("rotate db")).ok().out,
        &["not paired", "Every consumer is fresh"],
    );
}
