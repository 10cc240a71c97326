//! Why the API server does not call us. Under `failurePolicy: Ignore` it never says, so each link is looked at in turn.

use std::time::Duration;

use http::Method;
use serde_json::Value;

use crate::cluster::api::{self, Api, Url, optional};
use crate::cluster::installation::{self, NAME};
use crate::model::admission::Stage;
use crate::model::admission::validating_call::{ValidatingCall, ValidatingConfiguration};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::selector::{Labels, Selector};
use crate::report::verify::Miss;

/// Our webhook configurations, each `None` where it does not exist.
pub struct WebhookConfigurations {
    mutating: api::Result<Option<Value>>,
    validating: api::Result<Option<Value>>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl WebhookConfigurations {
    pub async fn read(api: &Api) -> Self {
        let [mutating, validating] = installation::webhook_configurations().map(|url| url.join(NAME));
        Self { mutating: optional(api.get(&mutating).await), validating: optional(api.get(&validating).await) }
    }

    fn configuration(&self, stage: Stage) -> &api::Result<Option<Value>> {
        match stage {
            Stage::Mutate => &self.mutating,
            Stage::Validate => &self.validating,
        }
    }

    fn webhook(&self, stage: Stage, kind: Kind) -> Option<&Value> {
        let has_kind = |rule: &Value| items(&rule["resources"]).any(|resource| resource == kind.info().plural);
        let configuration = self.configuration(stage).as_ref().ok()?.as_ref()?;
        installation::webhooks(configuration).find(|webhook| items(&webhook["rules"]).any(has_kind))
    }

    /// A kind of workload that the webhook is set up for.
    pub fn workload_kind(&self) -> Kind {
        let covered = Kind::wirable().find(|&kind| self.webhook(Stage::Mutate, kind).is_some());
        covered.unwrap_or(Kind::Deployment)
    }

    async fn leaves_validation_to_mutating_call(&self, api: &Api, namespace: &str, kind: Kind) -> bool {
        let Ok(Some(validating)) = &self.validating else { return false };
        let labels = namespace_labels(api, namespace).await;
        let call = ValidatingConfiguration::of(Some(validating)).call_for(kind, labels.as_ref());
        call == ValidatingCall::Skipped && self.webhook(Stage::Mutate, kind).is_some()
    }

    pub async fn likely_cause(&self, api: &Api, namespace: &str, stage: Stage, kind: Kind, miss: &Miss) -> String {
        if stage == Stage::Validate && self.leaves_validation_to_mutating_call(api, namespace, kind).await {
            return "the mutating call has to validate here, and the replica that answered does not know that. It \
                    may lack the right to read the ValidatingWebhookConfiguration; see its log"
                .to_owned();
        }
        let configuration = match stage {
            Stage::Mutate => "MutatingWebhookConfiguration",
            Stage::Validate => "ValidatingWebhookConfiguration",
        };
        let cause = match (self.configuration(stage), self.webhook(stage, kind)) {
            (Err(error), _) => format!("unknown, as the {configuration} cannot be read: {error}"),
            (Ok(None), _) => format!("secretwire is not installed: there is no {configuration} {NAME}"),
            (_, None) => format!("the {configuration} has no rule for {}", kind.info().plural),
            (_, Some(webhook)) => trace(api, namespace, webhook, miss).await,
        };
        match &miss.error {
            Some(error) => format!("{cause}. The API server said: {error}"),
            None => cause,
        }
    }
}

async fn namespace_labels(api: &Api, namespace: &str) -> Option<Labels> {
    let (_, object) = api.find(&Id::new(Kind::Namespace, "", namespace)).await.ok()??;
    Some(serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default())
}

async fn trace(api: &Api, namespace: &str, webhook: &Value, miss: &Miss) -> String {
    if let Some(labels) = namespace_labels(api, namespace).await
        && !Selector::from_json(&webhook["namespaceSelector"]).matches(&labels)
    {
        return format!("the webhook's namespaceSelector leaves out namespace {namespace}; choose another with -n");
    }
    let config = &webhook["clientConfig"];
    let timed_out = miss.took >= Duration::from_secs(webhook["timeoutSeconds"].as_u64().unwrap_or(10));
    let service = config["service"]["namespace"].as_str().zip(config["service"]["name"].as_str());
    let mut port = "its port".to_owned();
    if let Some((home, name)) = service {
        let slices = Url::collection("discovery.k8s.io/v1", "endpointslices", home);
        if let Ok(list) =
            api.get::<Value>(&slices.with("labelSelector", &format!("kubernetes.io/service-name={name}"))).await
        {
            let is_ready = |slice: &&Value| items(&slice["endpoints"]).any(|e| e["conditions"]["ready"] != false);
            match items(&list["items"]).find(is_ready) {
                Some(slice) => {
                    let named = items(&slice["ports"]).find(|port| port["name"] == "webhook");
                    port = format!("port {}", named.unwrap_or(&slice["ports"][0])["port"]);
                }
                None => {
                    return format!(
                        "no pod behind Service {home}/{name} is ready; see kubectl -n {home} describe pods"
                    );
                }
            }
        }
    }
    if config["caBundle"].as_str().is_none_or(str::is_empty) {
        return "the webhook has no caBundle; see secretwire's log, or cert-manager's CA injector if you use it"
            .to_owned();
    }
    if timed_out {
        return format!(
            "calls time out; a firewall or NetworkPolicy keeps the API server from reaching {port} of the pods"
        );
    }
    let untrusted = "the caBundle does not go with the certificate that secretwire serves";
    let Some((home, name)) = service else {
        return format!("nothing answers at {}, or {untrusted}", config["url"].as_str().unwrap_or_default());
    };
    // The API server's proxy takes the same route as its webhook calls, and checks no certificate.
    let proxy = Url::collection("v1", "services", home).join(&format!("https:{name}:{}", config["service"]["port"]));
    let reached = tokio::time::timeout(
        Duration::from_secs(5),
        api.open(Method::GET, &proxy.join("proxy").join("mutate"), "*/*", None),
    )
    .await;
    match reached {
        Ok(Err(error)) if error.is(405) => {
            format!("the pods can be reached, so {untrusted}, or a match condition was edited")
        }
        Ok(Err(error)) if error.is(403) => format!("the API server cannot reach {port} of the pods, or {untrusted}"),
        _ => {
            format!("the API server cannot reach {port} of the pods; check firewalls, and whether you need hostNetwork")
        }
    }
}
