//! The writes whose latency is measured. Each is a dry run, so that it can be repeated.

use crate::harness::*;
use crate::measure::seconds;
use crate::subject::sample;

const ESO_MANAGER: &str = "externalsecrets.external-secrets.io/rotated";

#[derive(Clone, Copy, PartialEq)]
pub enum Write {
    Consumer,
    Bystander,
    HelmRelease,
    PlainSecret,
    Rotation,
    Renewal,
}

pub struct Request {
    method: &'static str,
    path: String,
    body: String,
}

/// Base64 of this many characters.
fn filler(letter: &str, length: usize) -> String {
    base64(&letter.repeat(length / 4 * 3))
}

impl Write {
    pub fn title(self) -> &'static str {
        match self {
            Self::Consumer => "A Deployment that needs wiring",
            Self::Bystander => "A Deployment that names no Secret",
            Self::HelmRelease => "A Helm release Secret of 200 KB",
            Self::PlainSecret => "A small Secret that is not managed",
            Self::Rotation => "ESO's rotation of a 4 KB Secret",
            Self::Renewal => "The renewal of a 4 KB TLS Secret",
        }
    }

    pub fn prepare(self, cluster: &Cluster, ns: &str) -> Request {
        let object = match self {
            Self::Consumer => sample(ns, "app", "db"),
            Self::Bystander => {
                let mut app = sample(ns, "app", "db");
                app["spec"]["template"]["spec"]["containers"][0]["env"][0] = json!({"name": "VALUE", "value": "plain"});
                app
            }
            Self::HelmRelease => with_helm_labels(&object("v1", "Secret", ns, "sh.helm.release.v1.app.v1"))
                .with(json!({"type": "helm.sh/release.v1", "data": {"release": filler("a", 200_000)}})),
            Self::PlainSecret => secret(ns, "plain"),
            Self::Rotation => {
                return rotation(cluster, ns, "rotated", |letter| json!({"password": filler(letter, 4000)}));
            }
            Self::Renewal => return rotation(cluster, ns, "renewed", |_| chain_with_key()),
        };
        Request { method: "POST", path: format!("{}?dryRun=All", object.collection()), body: object.to_string() }
    }
}

/// As many links as make it the size of the password.
fn chain_with_key() -> Value {
    let links = [(); 5].map(|()| certificate(-1, 90));
    json!({"tls.crt": base64(&String::from_iter(links.iter().map(|link| &*link.0))), "tls.key": base64(&links[0].1)})
}

/// ESO updates the whole Secret, with new data and a new hash.
fn rotation(cluster: &Cluster, ns: &str, name: &str, data: impl Fn(&str) -> Value) -> Request {
    let version = |letter| json!({"metadata": {"annotations": {DATA_HASH: letter}}, "data": data(letter)});
    let first = secret(ns, name).with(json!({"metadata": {"labels": {ESO_LABEL: "true"}}})).with(version("a"));
    let stored =
        cluster.request("POST", &format!("{}?fieldManager={ESO_MANAGER}", first.collection()), Some(&first)).ok().body;
    let path = format!("{}?dryRun=All&fieldManager={ESO_MANAGER}", stored.path());
    Request { method: "PUT", path, body: stored.with(version("b")).to_string() }
}

impl Request {
    /// In milliseconds.
    pub fn time(&self, cluster: &Cluster) -> f64 {
        let request = http::Request::builder()
            .method(self.method)
            .uri(format!("{}{}", cluster.url, self.path))
            .header("authorization", format!("Bearer {}", cluster.token))
            .header("content-type", "application/json")
            .body(self.body.as_str())
            .unwrap();
        1e3 * seconds(|| {
            let response = cluster.agent.run(request).unwrap();
            assert!(response.status().is_success(), "{}: {}", self.path, response.status());
            response.into_body().read_to_vec().unwrap();
        })
    }
}
