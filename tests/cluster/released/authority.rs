//! The self-managed CA that an earlier release stored is taken over, in whichever state it was left.

use std::collections::BTreeMap;

use base64::Engine;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair, KeyUsagePurpose};

use crate::harness::cluster::agent;
use crate::harness::*;
use crate::snapshots::pods::WRITABLE;

/// The certificate and the key, in PEM.
fn new_ca(name: &str) -> (String, String) {
    let (key, now) = (KeyPair::generate().unwrap(), time::OffsetDateTime::now_utc());
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, format!("secretwire CA {name}"));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    (params.not_before, params.not_after) = (now - time::Duration::days(1), now + time::Duration::days(364));
    (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

#[test]
fn every_stored_ca_is_published_and_the_newest_is_served_under() {
    let cluster = &*WRITABLE;
    let install = cluster.install_objects(cluster.render_kustomization("manifests"), false);
    let states: BTreeMap<String, BTreeMap<String, String>> =
        serde_saphyr::from_str(include_str!("authority.yaml")).unwrap();
    for (state, layout) in states {
        let (a, b) = (new_ca("a"), new_ca("b"));
        let pems = BTreeMap::from([("a.crt", &a.0), ("a.key", &a.1), ("b.crt", &b.0), ("b.key", &b.1)]);
        let content = |value| pems.get(String::as_str(value)).copied().unwrap_or(value);
        let data: Value = layout.iter().map(|(key, value)| (key, base64(content(value)))).collect();
        let stored = object("v1", "Secret", "secretwire", "secretwire-ca").with(json!({"data": data}));
        cluster.create(&stored).ok();

        let args = "--backfill off --namespace-selector none";
        let mut serve = Serve::spawn_with(cluster, &install.kubeconfig, install.port, args, None);
        let certificates: Vec<_> = layout.values().filter(|value| value.ends_with(".crt")).map(content).collect();
        eventually(&format!("the bundle of the state {state}"), || {
            let bundle = cluster.get(&install.webhooks[0])["webhooks"][0]["clientConfig"]["caBundle"].take();
            let bundle = base64::engine::general_purpose::STANDARD.decode(bundle.as_str().unwrap_or("")).unwrap();
            let bundle = String::from_utf8(bundle).unwrap();
            certificates.iter().all(|certificate| bundle.contains(*certificate))
        });
        // A Secret that is taken for a damaged one gets a new CA, and nothing is ever served under this one.
        eventually(&format!("a certificate in the state {state}"), || {
            agent(a.0.as_bytes()).get(&serve.url).call().is_ok()
        });
        if !layout.contains_key("next.crt") {
            let now = cluster.get(&stored);
            let is_kept = |key: &String| now["data"][key] == data[key];
            assert!(layout.keys().filter(|key| *key != "format").all(is_kept), "{state}");
        }
        serve.stop();
        cluster.delete(&stored);
    }
}
