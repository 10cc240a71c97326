//! The Secrets that the API server does not send, because their labels make them look like a Helm release.
//!
//! A match condition would convert each large release for CEL, so where only ESO's Secrets are covered the webhook
//! configuration (`manifests/chart/templates/webhooks.yaml`) leaves releases out by label. ESO's own label gets a
//! Secret through all the same, but ESO sets it only since 0.11. The backfill annotates the rest directly.

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::answer::Answer;
use super::rotation::BACKFILL_MANAGER;
use super::surroundings::Surroundings;
use super::{OldVersion, Review, Stage, mutation};
use crate::model::index::Index;
use crate::model::resource::object::Object;
use crate::model::resource::producer::{Producer, Producers};

/// The annotations that the webhook would change, as in a merge patch. `None` for an object that it does get.
pub fn annotations_for(object: &Object, stored: &Value, index: &Index, now: Timestamp) -> Option<Map<String, Value>> {
    if !matches!(object, Object::Secret(_)) || !is_left_out(stored, index.policy.producers) {
        return None;
    }
    let json = stored.to_string();
    let review = Review {
        stage: Stage::Mutate,
        namespace: &object.id().namespace,
        object,
        json: Some(&json),
        old: Some(OldVersion::new(&json, &index.reloader.decode_options)),
        dry_run: false,
        field_manager: BACKFILL_MANAGER,
    };
    let around = Surroundings::from_index(&review, index, index.reloader.clone(), now);
    let mut answer = Answer::allow();
    mutation::mutate(&review, &around, &mut answer);
    let mut admitted = stored.clone();
    json_patch::patch(&mut admitted, &answer.patch?).ok()?;

    let [before, after] = [stored, &admitted].map(|version| &version["metadata"]["annotations"]);
    let keys = [before, after].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
    Some(keys.filter(|key| before[key] != after[key]).map(|key| (key.clone(), after[key].clone())).collect())
}

fn is_left_out(secret: &Value, covered: Producers) -> bool {
    let labels = &secret["metadata"]["labels"];
    covered == Producers::from_iter([Producer::Eso])
        && labels["owner"] == "helm"
        && labels.get("status").is_some()
        && labels.get("reconcile.external-secrets.io/managed").is_none()
}
