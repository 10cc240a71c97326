//! The Lease by which one replica restarts at a time. It also holds the record of attempts, which must outlast a change
//! of holder and cannot live on the workloads, where an operator would revert it. It is written only for a restart or
//! a switch of mode, and each write holds a resource version.

use http::Method;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::cluster::api::{self, Api, Url, optional};
use crate::model::restart::attempt::{self, Attempts};
use crate::model::restart::delivery_periods::Periods;

const NAME: &str = "secretwire-heal";
const ANNOTATION: &str = "secretwire.dev/attempts";
const PERIODS: &str = "secretwire.dev/delivery";
const TERM: SignedDuration = SignedDuration::from_secs(15);

pub struct HealLease {
    collection: Url,
    lease: Option<Value>,
    pub attempts: Attempts,
    pub periods: Periods,
}

impl HealLease {
    pub async fn read(api: &Api, namespace: &str) -> api::Result<Self> {
        let collection = Url::collection("coordination.k8s.io/v1", "leases", namespace);
        let lease: Option<Value> = optional(api.get(&collection.clone().join(NAME)).await)?;
        let text = |key: &str| {
            lease.as_ref().and_then(|lease| lease["metadata"]["annotations"][key].as_str()).unwrap_or_default()
        };
        let (attempts, periods) =
            (attempt::decode(text(ANNOTATION)), serde_json::from_str(text(PERIODS)).unwrap_or_default());
        Ok(Self { collection, lease, attempts, periods })
    }

    pub fn is_held_by_another(&self, identity: &str, now: Timestamp) -> bool {
        let Some(lease) = &self.lease else { return false };
        let renewed = lease["spec"]["renewTime"].as_str().and_then(|time| time.parse().ok());
        let is_current = renewed.is_some_and(|time| now.duration_since(time).abs() < TERM);
        is_current && lease["spec"]["holderIdentity"] != identity
    }

    /// Takes or renews the Lease. A conflict means that another replica has acted since it was read.
    pub async fn write(&mut self, api: &Api, identity: &str, now: Timestamp) -> api::Result<()> {
        let attempts = attempt::encode(&self.attempts)?;
        let periods = (!self.periods.is_empty()).then(|| serde_json::to_string(&self.periods)).transpose()?;
        let mut lease = self.lease.clone().unwrap_or_else(|| json!({}));
        let spec = json!({"holderIdentity": identity, "leaseDurationSeconds": TERM.as_secs(), "renewTime": format!("{now:.6}")});
        json_patch::merge(
            &mut lease,
            &json!({"metadata": {"name": NAME, "annotations": {ANNOTATION: attempts, PERIODS: periods}}, "spec": spec}),
        );
        self.lease = Some(match self.lease {
            Some(_) => api.call(Method::PUT, &self.collection.clone().join(NAME), Some(&lease)).await?,
            None => api.create(&self.collection, &lease).await?,
        });
        Ok(())
    }
}
