//! `inventory`, and the finding `expiring`. The kubelet is a stand-in.

use crate::harness::install::Stack;
use crate::harness::kubelet::{self, RESTARTED_AT};
use crate::harness::process::run;
use crate::harness::scene::{Scene, app};
use crate::harness::*;
use crate::site::Site;

fn tls(from: i64, until: i64) -> Value {
    json!({"data": {"tls.crt": base64(&certificate(from, until).0)}})
}

fn with_files(name: &str) -> Value {
    let pod = json!({
        "containers": [{"name": "main", "image": "app", "volumeMounts": [{"name": "tls", "mountPath": "/tls"}]}],
        "volumes": [{"name": "tls", "secret": {"secretName": "db"}}],
    });
    app(name).with(json!({"spec": {"template": {"spec": pod}}}))
}

fn expiring(scene: &Scene) -> Vec<Value> {
    let all = scene.run("audit -o json").json()["findings"].as_array().unwrap().clone();
    all.into_iter().filter(|finding| finding["code"] == "expiring").collect()
}

fn days_left(time: &Value) -> i64 {
    let time: jiff::Timestamp = time.as_str().unwrap().parse().unwrap();
    (time.duration_since(jiff::Timestamp::now()).as_hours() + 12).div_euclid(24)
}

#[test]
fn inventory_lists_one_credential_together_and_a_bound_settles_only_an_age_over_the_limit() {
    let cluster = &crate::SHARED.cluster;
    Scene::play(cluster, managed_secret("", "db").with(tls(-1, 89)), &[app("app")], |scene| {
        let fetching = |name: &str, key: &str| {
            let data = json!([{"secretKey": "password", "remoteRef": {"key": key}}]);
            cluster.create(&external_secret(&scene.ns, name).with(json!({"spec": {"data": data}}))).ok();
        };
        cluster.create(&secret(&scene.ns, "plain")).ok();
        for (name, key) in [("mail", "=1+1;=1+1"), ("twin", "prod/db")] {
            fetching(name, key);
            cluster.create(&managed_secret(&scene.ns, name)).ok();
        }
        fetching("db", "prod/db");
        kubelet::let_time_pass();
        scene.rotate();

        let report = scene.run("inventory -o json").ok().json();
        let rows = report["summary"]["inventory"].as_array().unwrap();
        assert_eq!(Vec::from_iter(rows.iter().map(|row| row["name"].as_str().unwrap())), ["mail", "twin", "db"]);
        assert_eq!(rows[1]["credential"], rows[2]["credential"]);
        let db = &rows[2];
        assert_eq!(json!([db["change_proven"], db["pods"], db["pods_behind"]]), json!([true, 1, 1]));
        assert_eq!((db["consumers"][0]["name"].as_str(), days_left(&db["expires_at"])), (Some("app"), 89));

        assert_eq!(scene.run("inventory --max-age 2s").code, Some(1));
        assert_has(&scene.run("inventory --max-age 90d").ok().out, &["at least", "only its minimum age is known"]);
        assert_eq!(scene.run("inventory --max-age 90d --strict").code, Some(2));
        assert_has(&scene.run("inventory --max-age soon").err, &["--max-age"]);
        let csv = scene.run("inventory -o csv").ok().out;
        assert!(csv.lines().count() == 4 && !csv.contains("\"=") && !csv.contains(",="), "{csv}");
        for separator in [b',', b';'] {
            let mut reader = csv::ReaderBuilder::new();
            let table = reader.delimiter(separator).flexible(true).from_reader(csv.as_bytes());
            for record in table.into_records().map(Result::unwrap) {
                assert!(!record.iter().any(|cell| cell.trim_start().starts_with('=')), "{record:?}");
            }
        }
        let mut table = csv::Reader::from_reader(csv.as_bytes());
        let columns = table.headers().unwrap().clone();
        let last = table.records().last().unwrap().unwrap();
        let cell = |column| &last[columns.iter().position(|name| name == column).unwrap()];
        assert_eq!(["name", "change_proven", "too_old", "pods_behind"].map(cell), ["db", "true", "", "1"]);
        assert_eq!(cell("last_change"), db["last_change"]);

        cluster.kubectl(&format!("-n {} create role secrets --verb list --resource secrets", scene.ns), "").ok();
        cluster.kubectl(&format!("-n {} create rolebinding secrets --role secrets --user blind", scene.ns), "").ok();
        cluster.await_allowed("blind", &scene.ns, "list secrets");
        let blind = scene.run("inventory -o json --as blind").json()["summary"]["inventory"][0].take();
        assert!(blind["name"].is_string() && blind["pods_behind"].is_null(), "{blind}");

        let mut config: Value = serde_saphyr::from_str(&std::fs::read_to_string(&cluster.kubeconfig).unwrap()).unwrap();
        let twin = config["contexts"][0].with(json!({"name": "twin"}));
        config["contexts"].as_array_mut().unwrap().push(twin);
        let mut both = secretwire();
        both.env("KUBECONFIG", cluster.dir.write(&scene.ns, config.to_string()));
        let both = run(both.args(["inventory", "--all-contexts", "-o", "json", "-n", &scene.ns]), "").ok().json();
        let rows = both["summary"]["inventory"].as_array().unwrap();
        assert_eq!((rows.len(), rows.iter().filter(|row| row["context"] == "twin").count()), (6, 3));
    });
}

#[test]
fn no_pod_is_behind_only_where_every_pod_was_judged() {
    let site = Site::with_db();
    kubelet::let_time_pass();
    site.deploy(&deployment(&site.ns, "app", &["db"]));
    site.create(&external_secret(&site.ns, "gone"));
    site.deploy(&deployment(&site.ns, "orphan", &["gone"]));

    let report = site.run("inventory -o json").ok().json();
    let rows = report["summary"]["inventory"].as_array().unwrap();
    let pods_of =
        |name| rows.iter().find(|row| row["name"] == name).map(|row| json!([row["pods"], row["pods_behind"]]));
    assert_eq!([pods_of("db"), pods_of("gone")], [Some(json!([1, 0])), Some(json!([1, null]))], "{report}");
}

#[test]
fn a_pod_keeps_the_date_of_its_own_certificate_through_renewals_and_is_healed() {
    let mut stack = Stack::start("");
    let (cluster, serve) = (&stack.cluster, &mut stack.serve);
    let reloading = with_files("reloading").annotated("secretwire.dev/reloads-files", "true");
    let apps = [with_files("app"), reloading];
    Scene::play(cluster, managed_secret("", "db").with(tls(-85, 5)), &apps, |scene| {
        assert_eq!(Vec::from_iter(expiring(scene).iter().map(|finding| finding["kind"].clone())), ["Secret"]);
        for days in [90, 365] {
            cluster.patch(&scene.db(), tls(-1, days)).ok();
        }
        let [finding] = &expiring(scene)[..] else { panic!("{:?}", expiring(scene)) };
        assert_eq!((finding["name"].as_str(), days_left(&finding["expires_at"])), (Some("app"), 5));
        let row = scene.run("inventory -o json").json()["summary"]["inventory"][0].take();
        assert_eq!([days_left(&row["expires_at"]), days_left(&row["pods_expire_at"])], [365, 5]);
        eventually("the Event", || cluster.events(&scene.ns).contains(&"Expiring Deployment/app".to_owned()));
        eventually("the series", || {
            serve.ops("/metrics").1.lines().any(|line| line.contains("expiring") && line.contains("name=\"app\""))
        });
        eventually("the age", || serve.metric("secret_changed_timestamp_seconds") > 0.0);

        serve.stop();
        let _healing = Serve::start(cluster, &stack.install, "--heal --heal-grace 1s");
        eventually("the restart", || scene.get("app")["spec"]["template"].annotation(RESTARTED_AT).is_some());
        eventually("the finding to end", || expiring(scene).is_empty());
        assert_eq!(scene.get("reloading")["spec"]["template"].annotation(RESTARTED_AT), None);
    });
}

#[test]
fn with_no_stamp_the_date_is_unknown_and_a_bad_certificate_is_unchecked() {
    let cluster = &crate::SHARED.cluster;
    let db = managed_secret("", "db").with(tls(-85, 5));
    Scene::play(cluster, managed_secret("", "other"), &[], |scene| {
        cluster.patch(&namespace(&scene.ns, ""), namespace(&scene.ns, "inject=off")).ok();
        eventually("the new mode", || cluster.dry_run(&scene.own(&db)).body.annotation(STAMP).is_none());
        cluster.create(&scene.own(&db)).ok();
        cluster.create(&scene.own(&app("app"))).ok();
        cluster.await_available(&scene.ns);
        kubelet::let_time_pass();
        cluster.patch(&scene.db(), tls(0, 90)).ok();
        let [finding] = &expiring(scene)[..] else { panic!("{:?}", expiring(scene)) };
        assert!(finding["expires_at"].is_null() && finding["message"].to_string().contains("unknown"), "{finding}");
    });
    let ns = cluster.namespace("validate=deny");
    let junk = managed_secret(&ns, "junk").with(json!({"data": {"tls.crt": base64("-----BEGIN CERTIFICATE-----\n?")}}));
    cluster.create(&junk).ok();
    cluster.create(&secret(&ns, "site").annotated("cert-manager.io/certificate-name", "site").with(tls(-1, 89))).ok();
    assert_has(&cluster.run(&format!("audit -n {ns}")).out, &["cannot be parsed", "--secrets eso,cert-manager"]);
}
