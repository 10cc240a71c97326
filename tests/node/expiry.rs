//! A server that reads its certificate once, against what a client gets from it.

use std::process::Command;

use crate::chain::Chain;
use crate::harness::process::run;
use crate::harness::*;
use crate::node::running;

#[test]
fn the_date_that_we_report_is_the_one_that_the_pod_serves() {
    let chain = Chain::new();
    let node = &chain.node;
    node.release("");
    let ns = node.namespace("");
    let issued = |from, until| {
        let (certificate, key) = certificate(from, until);
        managed_secret(&ns, "db").with(json!({"data": {"tls.crt": base64(&certificate), "tls.key": base64(&key)}}))
    };
    node.create(&issued(-83, 7)).ok();
    kubelet::let_time_pass();
    let serve =
        ["/usr/bin/openssl", "s_server", "-www", "-accept", "4443", "-cert", "/tls/tls.crt", "-key", "/tls/tls.key"];
    let pod = json!({
        "containers": [{"name": "main", "image": "openssl:local", "command": serve, "volumeMounts": [{"name": "tls", "mountPath": "/tls"}]}],
        "volumes": [{"name": "tls", "secret": {"secretName": "db"}}],
    });
    node.create(&running(&ns, "server", &[], "").with(json!({"spec": {"template": {"spec": pod}}}))).ok();
    node.await_available(&ns);
    kubelet::let_time_pass();

    let served = || {
        let address = node.pods(&ns)[0]["status"]["podIP"].as_str().unwrap().to_owned();
        let ask = format!("openssl s_client -connect {address}:4443 | openssl x509 -noout -enddate -dateopt iso_8601");
        json!(run(Command::new("sh").args(["-c", &ask]), "").out.trim().replace("notAfter=", "").replace(' ', "T"))
    };
    let reported = || {
        let findings = node.run(&format!("audit -n {ns} -o json")).json()["findings"].as_array().unwrap().clone();
        findings.into_iter().find(|finding| finding["code"] == "expiring").map(|finding| finding["expires_at"].clone())
    };
    let first = served();
    node.patch(&issued(0, 365), issued(-1, 365)).ok();
    let in_secret =
        node.run(&format!("inventory -n {ns} -o json")).json()["summary"]["inventory"][0]["expires_at"].take();
    assert_ne!(first, in_secret);
    assert_eq!((served(), reported()), (first.clone(), Some(first)));

    node.run(&format!("restart deployment/server --possibly-stale -n {ns}")).ok();
    eventually("the new certificate", || served() == in_secret);
    assert_eq!(reported(), None);
}
