//! A kubeconfig whose credentials come from a login plugin.

use jiff::{SignedDuration, Timestamp};
use rcgen::{CertificateParams, DnType, Issuer, KeyPair};

use crate::harness::process::{Scratch, run};
use crate::harness::*;
use crate::site::Site;

/// A shell script as the login plugin of this site's cluster. It runs in a folder of its own.
struct Plugin {
    dir: Scratch,
    kubeconfig: String,
}

impl Plugin {
    fn new(site: &Site, mode: &str, script: &str) -> Self {
        let dir = Scratch::new();
        let mut config: Value = serde_json::from_slice(&std::fs::read(&site.cluster.kubeconfig).unwrap()).unwrap();
        config["users"][0]["user"] = json!({"exec": {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": "/bin/sh",
            "args": ["-c", format!("cd \"$FOLDER\" || exit; {script}")],
            "env": [{"name": "FOLDER", "value": dir.path}, {"name": "PATH", "value": std::env::var("PATH").unwrap()}],
            "interactiveMode": mode,
        }});
        let plugin = Self { kubeconfig: dir.write("kubeconfig", config.to_string()), dir };
        plugin.add_credential("admin", json!({"token": site.cluster.token}));
        plugin
    }

    fn add_credential(&self, file: &str, status: Value) {
        let credential =
            json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
        self.dir.write(file, credential.to_string());
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.dir.file(file)).unwrap_or_default()
    }

    fn run(&self, site: &Site, args: &str, input: &str) -> Output {
        run(
            secretwire().env("KUBECONFIG", &self.kubeconfig).args(args.split_whitespace()).args(["-n", &site.ns]),
            input,
        )
    }
}

#[test]
fn a_plugin_that_prompts_does_not_read_the_new_value_and_is_still_heard() {
    let site = Site::new();
    let stored = site.create(&secret(&site.ns, "db").with(json!({"data": {"token": base64("old")}})));
    let script = r#"echo "Your PIN?" >&2; cat >> typed; echo "$KUBERNETES_EXEC_INFO" > info; cat admin"#;
    let plugin = Plugin::new(&site, "IfAvailable", script);
    let output = plugin.run(&site, "rotate db -y --from-stdin token", "new-password");
    assert_eq!(plugin.read("typed"), "");
    assert_has(&plugin.read("info"), &[r#""interactive":false"#]);
    assert_has(&output.ok().err, &["Your PIN?"]);
    assert_eq!(site.cluster.get(&stored)["data"]["token"], base64("new-password"));
}

#[test]
fn a_plugin_that_cannot_log_in_is_an_error_that_shows_none_of_its_output() {
    let site = Site::new();
    let table = [
        ("Always", "cat admin", "standard input is not a terminal"),
        ("Never", "cat admin; exit 3", "ended with exit status: 3"),
        ("Never", "cat admin admin", "printed no ExecCredential"),
        ("Never", r#"echo '{"status": {"token": "unknown"}}'"#, "HTTP 401"),
    ];
    for (mode, script, cause) in table {
        let error = Plugin::new(&site, mode, script).run(&site, "audit", "").refused();
        assert_has(&error, &[cause]);
        assert!(!error.contains(&site.cluster.token));
    }
}

#[test]
fn a_token_that_is_refused_is_replaced_once_for_all_requests() {
    let site = Site::with_db();
    let plugin = Plugin::new(&site, "Never", "if [ -e runs ]; then cat admin; else cat revoked; fi; echo run >> runs");
    plugin.add_credential("revoked", json!({"token": "revoked"}));
    plugin.run(&site, "audit --fail-on never", "").ok();
    assert_eq!(plugin.read("runs"), "run\nrun\n");
}

/// As a plugin prints it.
fn admin_certificate(cluster: &Cluster, until: Timestamp) -> Value {
    let read = |name| std::fs::read_to_string(cluster.plane().dir.file(name)).unwrap();
    let issuer =
        Issuer::from_ca_cert_pem(&read("clients.crt"), KeyPair::from_pem(&read("clients.key")).unwrap()).unwrap();
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    params.distinguished_name.push(DnType::CommonName, "admin");
    params.distinguished_name.push(DnType::OrganizationName, "system:masters");
    params.not_after = time::OffsetDateTime::from_unix_timestamp(until.as_second()).unwrap();
    json!({"clientCertificateData": params.signed_by(&key, &issuer).unwrap().pem(), "clientKeyData": key.serialize_pem()})
}

#[test]
fn a_long_wait_renews_a_certificate_whether_the_plugin_or_the_api_server_says_that_it_has_ended() {
    for is_announced in [true, false] {
        let site = Site::with_db();
        let pod = site.deploy(&deployment(&site.ns, "app", &["db"]));
        site.rotate("db", "password");
        let end = Timestamp::from_second(Timestamp::now().as_second() + 3).unwrap();
        let choose = format!("if [ $(date +%s) -lt {} ]; then name=first; else name=second; fi", end.as_second());
        let plugin = Plugin::new(&site, "Never", &format!("{choose}; echo $name > given; cat $name"));
        let credential = |until| admin_certificate(site.cluster, until);
        let later = end + SignedDuration::from_hours(1);
        let first =
            if is_announced { credential(later).with(json!({"expirationTimestamp": end})) } else { credential(end) };
        plugin.add_credential("first", first);
        plugin.add_credential("second", credential(later));

        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| plugin.run(&site, "wait db -o json", ""));
            eventually("the certificate's end", || Timestamp::now().as_second() > end.as_second());
            site.cluster.delete(&pod);
            assert_eq!(verdict(&waiting.join().unwrap()), "0");
        });
        assert_eq!(plugin.read("given"), "second\n");
    }
}
