//! Kubernetes Events. Each is named after what it says, so that replicas and restarts record it only once.

use jiff::Timestamp;
use serde_json::json;

use super::api::{Api, Result, Url};
use super::digest::short_digest;
use crate::model::findings::code::Severity;
use crate::model::findings::finding::Finding;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::text::shorten;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    pub subject: Id,
    uid: String,
    warning: bool,
    reason: String,
    message: String,
    /// Tells it from others with the same subject and reason.
    distinguisher: String,
}

impl Event {
    pub fn normal(subject: &Object, reason: &str, message: &str, distinguisher: &str) -> Self {
        Self {
            subject: subject.id().clone(),
            uid: subject.uid().to_owned(),
            warning: false,
            reason: reason.to_owned(),
            message: shorten(message, 1024),
            distinguisher: distinguisher.to_owned(),
        }
    }

    pub fn warning(subject: &Object, reason: &str, message: &str, distinguisher: &str) -> Self {
        Self { warning: true, ..Self::normal(subject, reason, message, distinguisher) }
    }

    pub fn of_finding(subject: &Object, finding: &Finding) -> Self {
        let event = Self::normal(subject, finding.code.event_reason(), &finding.sentence(), &finding.distinguisher());
        Self { warning: finding.severity() >= Severity::Warning, ..event }
    }

    fn name(&self) -> String {
        let identity = format!("{}\n{}\n{}", self.uid, self.reason, self.distinguisher);
        format!("secretwire.{}", short_digest(&identity))
    }

    /// With `recurs`, one that is already there has its time brought up to date.
    pub async fn record(&self, api: &Api, recurs: bool) -> Result<()> {
        let Id { kind, namespace, name } = &self.subject;
        let now = Timestamp::now().strftime("%FT%TZ").to_string();
        let url = Url::collection("v1", "events", namespace);
        let event = json!({
            "metadata": {"name": self.name()},
            "involvedObject": {
                "apiVersion": kind.api_version(),
                "kind": kind, "namespace": namespace, "name": name, "uid": self.uid,
            },
            "type": if self.warning { "Warning" } else { "Normal" },
            "reason": self.reason,
            "message": self.message,
            "source": {"component": "secretwire"},
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        match api.create(&url, &event).await {
            Err(error) if error.is(409) && recurs => {
                api.patch(&url.join(&self.name()), &json!({"lastTimestamp": now, "message": self.message})).await?;
                Ok(())
            }
            Err(error) if !error.is(409) => Err(error),
            _ => Ok(()),
        }
    }
}
