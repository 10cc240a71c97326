//! The reads that stand between a request and its denial.

use std::time::Duration;

use serde_json::Value;

use super::Webhook;
use super::review::Request;
use crate::cluster::history;
use crate::model::admission::live_read::LiveRead;
use crate::model::admission::rollback::{self, HelmRelease, Rollback};
use crate::model::admission::surroundings::Surroundings;
use crate::model::admission::validation::Confirmation;
use crate::model::index::namespace::Namespace;
use crate::model::resource::object::Object;

const DEADLINE: Duration = Duration::from_millis(1200);

impl Webhook {
    /// `None` when a read failed, or they took too long.
    pub(super) async fn confirm(
        &self,
        read: LiveRead,
        request: &Request<'_>,
        around: &Surroundings<'_>,
    ) -> Option<Confirmation> {
        let reads = async {
            Some(Confirmation {
                live: self.lookup.read(around.namespace, read).await?,
                dependents: self.live_dependents(around).await?,
                rollback: self.rollback(request, around).await?,
            })
        };
        tokio::time::timeout(DEADLINE, reads).await.ok()?
    }

    async fn live_dependents(&self, around: &Surroundings<'_>) -> Option<Namespace> {
        let mut dependents = Namespace::default();
        for known in around.dependents.objects() {
            if let Some((_, json)) = self.api.find(known.id()).await.ok()? {
                dependents.insert(Object::decode(known.id().kind, &json, &around.reloader.decode_options).ok()?);
            }
        }
        Some(dependents)
    }

    async fn rollback(&self, request: &Request<'_>, around: &Surroundings<'_>) -> Option<Rollback> {
        let new: Value = serde_json::from_str(request.object.as_ref()?.json()?.get()).ok()?;
        if let Some(release) = HelmRelease::of(&new) {
            if around.visibility.secrets {
                if history::is_rolling_back(&self.api, &release).await.ok()? {
                    return Some(Rollback::Yes);
                }
            } else if rollback::may_be_helm(&request.options.field_manager) {
                return Some(Rollback::HelmUnknown);
            }
        }
        let Some(old) = request.old_object else { return Some(Rollback::No) };
        if !rollback::changes_template(&new, &serde_json::from_str(old.get()).ok()?) {
            return Some(Rollback::No);
        }
        let kind = request.kind()?;
        let revisions = history::revisions(&self.api, kind, around.namespace, &new).await.ok()?;
        Some(if rollback::returns_to_revision(kind, &new, &revisions) { Rollback::Yes } else { Rollback::No })
    }
}
