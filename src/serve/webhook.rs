//! Admission's edge: it decodes a review, makes the reads that the model asks for, and counts what it decided.

pub mod configuration;
mod confirm;
pub mod lookup;
pub mod response;
pub mod review;

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use jiff::Timestamp;
use tokio::sync::watch;

use self::lookup::Lookup;
use self::review::Request;
use crate::cluster::api::Api;
use crate::cluster::cache::Cache;
use crate::model::admission::answer::{Answer, Decision};
use crate::model::admission::live_read::{self, LiveRead};
use crate::model::admission::rotation::StampCheck;
use crate::model::admission::surroundings::Surroundings;
use crate::model::admission::validating_call::ValidatingConfiguration;
use crate::model::admission::{self, Next, OldVersion, Review, Stage};
use crate::model::reloader::Reloader;
use crate::model::resource::id::Id;
use crate::model::resource::json;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::staleness::stamp::Write;
use crate::serve::metrics::Metrics;
use crate::serve::record;

pub struct Webhook {
    pub api: Api,
    pub cache: Arc<Cache>,
    pub lookup: Arc<Lookup>,
    pub metrics: Arc<Metrics>,
    pub validating: watch::Receiver<ValidatingConfiguration>,
}

impl Webhook {
    pub async fn answer(&self, stage: Stage, request: &Request<'_>) -> Answer {
        let answer = guard(self.judge(stage, request), &self.metrics).await;
        tracing::debug!(
            webhook = <&str>::from(stage),
            kind = request.kind().map(|kind| kind.name()),
            namespace = request.namespace.as_str(),
            name = request.name.as_str(),
            dry_run = *request.dry_run,
            decision = <&str>::from(answer.decision),
            "review answered"
        );
        if answer.decision == Decision::Denied {
            record::denial(request, &answer);
        }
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
        let decode_options = reloader.decode_options.in_namespace(&request.namespace);
        let object = match sent.decode(kind, decode_options) {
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
            if let Some(target) = &writer.target
                && !*request.dry_run
            {
                self.lookup.expect(Id::new(Kind::Secret, &request.namespace, target));
            }
        }

        let review = Review {
            stage,
            namespace: if request.namespace.is_empty() { &object.id().namespace } else { &request.namespace },
            object: &object,
            json: if kind == Kind::Secret { sent.json().map(|json| json.get()) } else { None },
            old: request.old_object.map(|old| OldVersion::new(old.get(), decode_options)),
            dry_run: *request.dry_run,
            field_manager: &request.options.field_manager,
        };
        let Some(around) = self.surroundings(&review, reloader.clone()).await else {
            return admission::out_of_scope(&review);
        };
        let answer = match admission::decide(&review, &around) {
            Next::Answer(answer) => answer,
            Next::Confirm(denial) => {
                let confirmation = self.confirm(denial.live_read(), request, &around).await;
                denial.conclude(&review, around, confirmation)
            }
        };
        if !review.dry_run {
            self.note_stamp_check(&answer, &Id::new(kind, review.namespace, &object.id().name));
        }
        answer
    }

    /// `None` when the namespace is out of scope.
    async fn surroundings<'a>(&self, review: &Review<'a>, reloader: Arc<Reloader>) -> Option<Surroundings<'a>> {
        let mut around = Surroundings::from_index(review, &self.cache.read(), reloader, Timestamp::now());
        if around.labels.is_none() {
            let live = self.lookup.read(review.namespace, LiveRead { labels: true, ..LiveRead::default() }).await;
            around.labels = live.and_then(|live| live.labels.clone());
        }
        if !around.is_in_scope() {
            return None;
        }
        around.validating_call = self.validating.borrow().call_for(review.object.id().kind, around.labels.as_deref());
        if let Some(read) = live_read::needed(review, &around, |secret| self.lookup.is_expected(secret)) {
            let secrets = read.secrets.clone();
            match self.lookup.read(review.namespace, read).await {
                Some(live) => around.learn(&live, review.object, &secrets),
                None => around.in_doubt = true,
            }
        }
        Some(around)
    }

    fn note_stamp_check(&self, answer: &Answer, secret: &Id) {
        match &answer.stamp_check {
            None => {}
            Some(StampCheck::Skipped { reason, write }) => {
                self.metrics.rotation_skipped(reason);
                if let Some(write) = write {
                    self.cache.update(|index| {
                        index.note_compared(secret, write.clone());
                        BTreeSet::new()
                    });
                }
            }
            Some(StampCheck::Compared(write)) => {
                self.metrics.rotation_checks.inc();
                if matches!(write, Write::Data(_)) {
                    self.metrics.rotation_detected("admission");
                }
            }
        }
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
        let answer: serde_json::Value = serde_json::from_slice(&response::encode(&answer, "u1")).unwrap();
        assert_eq!((&answer["response"]["allowed"], &answer["response"]["uid"]), (&true.into(), &"u1".into()));
        assert!(metrics.render(Vec::new()).contains("secretwire_admission_faults_total 1"));
    }
}
