//! A PushSecret: which keys of which Secret it writes to which remote keys.

use std::sync::Arc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{ExternalSecret, RawExternalSecret, Refresh, Spec, Status};
use crate::model::resource::id::Id;
use crate::model::resource::json::{List, Metadata, OrEmpty, Text};
use crate::model::resource::kind::Kind;
use crate::model::resource::object::DecodeOptions;
use crate::model::resource::remote_key::{Fetch, Remote, StoreRef};

#[derive(Clone, Debug, PartialEq)]
pub enum Pushes {
    Secret(Arc<str>),
    /// It selects Secrets by their labels, which we do not keep. So it may push any in its namespace.
    ByLabels,
}

#[derive(Deserialize)]
struct RawPushSecret {
    metadata: Metadata,
    #[serde(default)]
    spec: OrEmpty<PushSpec>,
    #[serde(default)]
    status: OrEmpty<Status>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PushSpec {
    refresh_interval: Value,
    secret_store_refs: List<StoreRef>,
    update_policy: Text,
    selector: Value,
    data: List<Entry>,
    template: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Entry {
    r#match: Value,
}

impl ExternalSecret {
    pub fn decode_push<'de, D: Deserializer<'de>>(input: D, options: &DecodeOptions) -> Result<Self, D::Error> {
        let RawPushSecret { metadata, spec: OrEmpty(spec), status } = RawPushSecret::deserialize(input)?;
        let mut fetches = Vec::new();
        for store in spec.secret_store_refs.iter().filter(|store| !store.name.is_empty()) {
            fetches.extend(spec.data.iter().map(|entry| entry.written(&store.kind, &store.name, &spec)));
        }
        // Only the status has the stores that labels select, and the keys of `dataTo`.
        for (store, entries) in status.synced_push_secrets.iter() {
            let (kind, name) = store.split_once('/').unwrap_or_default();
            let written = entries.values().map(|entry| entry.written(kind, name, &spec));
            fetches.extend(Vec::from_iter(written.filter(|fetch| !fetches.contains(fetch))));
        }
        let (id, secret) = (Id::of(Kind::PushSecret, &metadata), &spec.selector["secret"]);
        let own_spec = OrEmpty(Spec { refresh_interval: spec.refresh_interval, ..Spec::default() });
        let view = Self::of(RawExternalSecret { metadata, spec: own_spec, status }, options);
        Ok(Self {
            id,
            target: None,
            pushes: secret
                .is_object()
                .then(|| secret["name"].as_str().map_or(Pushes::ByLabels, |name| Pushes::Secret(name.into()))),
            fetches: fetches.into(),
            immutable: *spec.update_policy == "IfNotExists",
            // Unlike an ExternalSecret, one with no interval still obeys an edit.
            refresh: if view.period().is_some() { view.refresh.clone() } else { Refresh::OnChange },
            ..view
        })
    }
}

impl Entry {
    fn written(&self, store_kind: &str, store: &str, spec: &PushSpec) -> Fetch {
        let text = |value: &Value| Box::<str>::from(value.as_str().unwrap_or_default());
        // With a template, the key is one that the template makes from any of the Secret's.
        let key = if spec.template.is_some() { Box::default() } else { text(&self.r#match["secretKey"]) };
        Fetch {
            store: store.into(),
            is_cluster_store: store_kind == "ClusterSecretStore",
            remote: Remote::RemoteKey(text(&self.r#match["remoteRef"]["remoteKey"])),
            pinned_version: None,
            is_verbatim: !key.is_empty(),
            into: vec![key],
            properties: vec![text(&self.r#match["remoteRef"]["property"])],
        }
    }
}
