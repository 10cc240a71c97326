//! Admission: from the bytes of a review to the bytes of its answer.

mod facts;
pub mod lookup;
mod mutate;
mod patch;
pub mod response;
pub mod review;
mod rotation;
mod validate;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;

use self::facts::Facts;
use self::response::{Answer, Decision, notice};
use self::review::Request;
use crate::cluster::api::Api;
use crate::cluster::cache::Cache;
use crate::model::policy::bad_mode_label;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::id::Id;
use crate::model::resource::json;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::{DecodeOptions, Object};
use crate::serve::metrics::Metrics;
use crate::serve::webhook::lookup::Lookup;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Mutate,
    Validate,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }

    /// How the warning begins that answers a probe from `secretwire verify`.
    pub fn probe_answer(self) -> String {
        format!("secretwire: {} was called: ", self.name())
    }
}

pub struct Webhook {
    pub api: Api,
    pub cache: Arc<Cache>,
    pub lookup: Arc<Lookup>,
    pub metrics: Arc<Metrics>,
}

/// One create or update, with what is known around it.
struct Admission<'a> {
    request: &'a Request<'a>,
    object: Object,
    facts: Facts<'a>,
}

impl Admission<'_> {
    /// The object before an update. It is decoded on demand, as most reviews never need it.
    fn old(&self) -> Option<Object> {
        Object::from_json(self.object.id().kind, self.request.old_object?.get(), self.decode_options()).ok()
    }

    fn decode_options(&self) -> &DecodeOptions {
        &self.facts.reloader.decode_options
    }
}

impl Webhook {
    pub async fn answer(&self, stage: Stage, request: &Request<'_>) -> Answer {
        let answer = guard(self.judge(stage, request), &self.metrics).await;
        tracing::debug!(
            webhook = stage.name(),
            kind = request.kind().map(|kind| kind.name()),
            namespace = request.namespace.as_str(),
            name = request.name.as_str(),
            dry_run = *request.dry_run,
            decision = answer.decision.name(),
            "review answered"
        );
        answer
    }

    async fn judge(&self, stage: Stage, request: &Request<'_>) -> Answer {
        if !request.sub_resource.is_empty() || matches!(request.operation.as_str(), "DELETE" | "CONNECT") {
            return Answer::allow();
        }
        let Some(kind) =
            request.kind().filter(|kind| !matches!(kind, Kind::Namespace | Kind::Pod | Kind::ClusterExternalSecret))
        else {
            return Answer::unchecked(Decision::Invalid, &format!("it does not handle the kind {}", request.kind));
        };
        let Some(sent) = &request.object else {
            return Answer::unchecked(Decision::Invalid, "the review has no object");
        };
        let reloader = self.cache.read().reloader.clone();
        let object = match sent.decode(kind, &reloader.decode_options) {
            Ok(object) => object,
            Err(error) => {
                return Answer::unchecked(Decision::Invalid, &format!("in the object, {}", json::describe(&error)));
            }
        };
        if !self.cache.is_ready() {
            return Answer::unchecked(Decision::Unchecked, "it is still starting");
        }
        if let Object::ExternalSecret(writer) = &object {
            self.cache.on_new_kind.notify_waiters();
            if let Some(target) = writer.target.as_ref().filter(|_| !*request.dry_run) {
                self.lookup.expect(Id::new(Kind::Secret, &request.namespace, target));
            }
        }

        let namespace = if request.namespace.is_empty() { &*object.id().namespace } else { request.namespace.as_str() };
        let namespace = namespace.to_owned();
        let facts = Facts::gather(self, stage, &namespace, &object, reloader).await;
        let mut answer = Answer::allow();
        if *request.dry_run && object.annotations().is_some_and(|annotations| annotations.has(Annotation::Probe)) {
            let modes = facts.as_ref().map_or("this namespace is out of scope".to_owned(), Facts::describe_modes);
            answer.warnings.push(stage.probe_answer() + &modes);
        }
        let Some(facts) = facts else { return answer };
        let mut admission = Admission { request, object, facts };
        if stage == Stage::Mutate {
            let leaves_wired = mutate::mutate(&admission, &self.metrics, &mut answer);
            // The validating webhook is not called for a workload that leaves here wired, so that one is validated now.
            if !leaves_wired {
                return answer;
            }
        }
        validate::validate(self, &mut admission, &mut answer).await;
        answer.warnings.extend(admission.facts.labels.as_deref().and_then(bad_mode_label).map(notice));
        answer
    }
}

/// A fault of ours must not fail the user's request.
async fn guard(judging: impl Future<Output = Answer>, metrics: &Metrics) -> Answer {
    AssertUnwindSafe(judging).catch_unwind().await.unwrap_or_else(|_| {
        metrics.faults.inc();
        tracing::error!("an internal fault; the request is allowed");
        Answer::unchecked(Decision::Fault, "it had an internal fault")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_internal_fault_allows_the_request_and_is_counted() {
        let metrics = Metrics::new();
        let answer = guard(async { panic!("a bug") }, &metrics).await;
        let answer: serde_json::Value = serde_json::from_slice(&answer.to_review("u1")).unwrap();
        assert_eq!((&answer["response"]["allowed"], &answer["response"]["uid"]), (&true.into(), &"u1".into()));
        assert!(metrics.render().contains("secretwire_admission_faults_total 1"));
    }
}
