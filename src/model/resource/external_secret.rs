//! What is known of an ExternalSecret, v1 or v1beta1. A PushSecret is one in reverse, and has the same view.

pub mod data_template;
pub mod push;
pub mod sync;
pub mod sync_windows;
mod template;
pub mod writes;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer};

use self::data_template::DataTemplate;
use self::push::Pushes;
use self::sync_windows::SyncWindows;
use self::writes::Writes;
use crate::model::resource::annotation_source::AnnotationSource;
use crate::model::resource::annotations::Annotations;
use crate::model::resource::id::Id;
use crate::model::resource::json::{Condition, List, Metadata, OrEmpty, OwnedSpec, SpecField, Text, group_of};
use crate::model::resource::kind::Kind;
use crate::model::resource::object::DecodeOptions;
use crate::model::resource::remote_key::{self, Fetch, RawFetch, StoreRef};
use crate::model::text::span;

#[derive(Clone, Debug, PartialEq)]
pub struct ExternalSecret {
    pub id: Id,
    pub uid: Box<str>,
    /// The Secret that it writes, if it writes one.
    pub target: Option<Arc<str>>,
    /// Present for a PushSecret that reads a Secret. Its `fetches` are the remote keys that it writes.
    pub pushes: Option<Pushes>,
    pub annotations: Annotations,
    /// The annotations that ESO puts on the Secret: the template's if there is one, else the ExternalSecret's own.
    pub copied: Annotations,
    /// Annotations that were written as labels.
    pub mislabelled: Annotations,
    pub has_template: bool,
    /// The ClusterExternalSecret that made it.
    pub parent: Option<Box<str>>,
    /// Its `refreshInterval` as it is spelled, if it has a parent.
    pub inherited_interval: Option<Box<str>>,
    /// ESO renders some of the Secret's annotations at sync time.
    pub computes_annotations: bool,
    /// The keys that it is known to write.
    pub data_keys: Box<[Box<str>]>,
    /// The Secret ends up with those keys and no others.
    pub has_all_keys: bool,
    pub fetches: Box<[Fetch]>,
    /// `None` when the fetched keys are written as they are.
    pub data_template: Option<Box<DataTemplate>>,
    pub writes: Writes,
    pub refresh: Refresh,
    pub has_generator: bool,
    pub immutable: bool,
    pub synced_at: Option<Timestamp>,
    /// ESO has not synced the spec as it is now.
    pub is_spec_unsynced: bool,
    /// The latest that the spec can have changed. `None` for a manifest.
    pub spec_written: Option<Timestamp>,
    /// The same, apart from an edit of `refreshInterval` alone, which changes nothing in the Secret.
    pub content_written: Option<Timestamp>,
    pub sync_windows: Option<Box<SyncWindows>>,
    /// Why it is not Ready. Only the reason is kept, as a provider's message may quote a value.
    pub failure: Option<Box<str>>,
    pub deleting: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refresh {
    /// In words, and as a length if it can be read.
    Every(Box<str>, Option<SignedDuration>),
    OnChange,
    /// With the setting that says so.
    Never(&'static str),
}

pub const ZERO_INTERVAL: &str = "refreshInterval: 0";

#[derive(Deserialize)]
struct RawClusterWide {
    metadata: Metadata,
    #[serde(default)]
    spec: OrEmpty<ClusterWideSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClusterWideSpec {
    external_secret_name: Text,
    external_secret_metadata: OrEmpty<Metadata>,
    external_secret_spec: OrEmpty<Spec>,
}

#[derive(Deserialize)]
struct RawExternalSecret {
    metadata: Metadata,
    #[serde(default)]
    spec: OrEmpty<Spec>,
    #[serde(default)]
    status: OrEmpty<Status>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    refresh_time: Option<Timestamp>,
    /// It begins with the generation that was synced, and a dash.
    synced_resource_version: Text,
    conditions: List<Condition>,
    /// What a PushSecret has written, by `Kind/name` of the store.
    synced_push_secrets: OrEmpty<BTreeMap<String, BTreeMap<String, push::Entry>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    target: OrEmpty<Target>,
    secret_store_ref: OrEmpty<StoreRef>,
    refresh_policy: Text,
    sync_windows: serde_json::Value,
    /// Manifests often have a bare 0 here.
    refresh_interval: serde_json::Value,
    data: List<RawFetch>,
    data_from: List<RawFetch>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Target {
    name: Text,
    creation_policy: Text,
    template: Option<Template>,
    manifest: Option<Manifest>,
    immutable: OrEmpty<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Template {
    metadata: OrEmpty<Metadata>,
    template_from: List<TemplateFrom>,
    merge_policy: Text,
    data: OrEmpty<BTreeMap<String, serde_json::Value>>,
}

#[derive(Default, Deserialize, Hash)]
#[serde(default, rename_all = "camelCase")]
struct TemplateFrom {
    target: Text,
    literal: Text,
    config_map: serde_json::Value,
    secret: serde_json::Value,
}

impl TemplateFrom {
    fn is_for_data(&self) -> bool {
        self.target.is_empty() || self.target.eq_ignore_ascii_case("data")
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manifest {
    api_version: Text,
    kind: Text,
}

impl ExternalSecret {
    pub fn decode<'de, D: Deserializer<'de>>(input: D, decode_options: &DecodeOptions) -> Result<Self, D::Error> {
        Ok(Self::of(RawExternalSecret::deserialize(input)?, decode_options))
    }

    /// A ClusterExternalSecret, as the ExternalSecret that it makes.
    pub fn decode_cluster_wide<'de, D: Deserializer<'de>>(
        input: D,
        decode_options: &DecodeOptions,
    ) -> Result<Self, D::Error> {
        let RawClusterWide { metadata: own, spec: OrEmpty(spec) } = RawClusterWide::deserialize(input)?;
        let id = Id::of(Kind::ClusterExternalSecret, &own);
        let name = if spec.external_secret_name.is_empty() { own.name } else { spec.external_secret_name };
        let metadata = Metadata { name, ..spec.external_secret_metadata.0 };
        let made = RawExternalSecret { metadata, spec: spec.external_secret_spec, status: OrEmpty::default() };
        Ok(Self { id, ..Self::of(made, decode_options) })
    }

    fn of(RawExternalSecret { metadata, spec, status }: RawExternalSecret, decode_options: &DecodeOptions) -> Self {
        let decode_options = decode_options.in_namespace(&metadata.namespace);
        let target = &spec.target;
        let is_secret = |manifest: &Manifest| *manifest.kind == "Secret" && group_of(&manifest.api_version).is_empty();
        let name = if target.name.is_empty() { &metadata.name } else { &target.name };
        let writes = *target.creation_policy != "None" && target.manifest.as_ref().is_none_or(is_secret);

        let annotations = Annotations::read(&metadata.annotations, &decode_options.keys);
        let mut copied = annotations.clone();
        let mut mislabelled = Annotations::read(&metadata.labels, &decode_options.keys);
        let mut computes_annotations = false;
        if let Some(template) = &target.template {
            copied = Annotations::default();
            computes_annotations =
                template.template_from.iter().any(|from| from.target.to_lowercase().ends_with("annotations"));
            for (annotation, value) in Annotations::read(&template.metadata.annotations, &decode_options.keys).iter() {
                let computed = value.contains("{{");
                computes_annotations |= computed;
                copied.put(annotation, (!computed).then_some(value));
            }
            for (annotation, value) in Annotations::read(&template.metadata.labels, &decode_options.keys).iter() {
                mislabelled.put(annotation, Some(value));
            }
        }
        let parent = metadata.controller().filter(|owner| *owner.kind == Kind::ClusterExternalSecret.name());
        let (data_keys, has_all_keys) = spec.data_keys();
        let failure =
            status.conditions.iter().find(|condition| *condition.r#type == "Ready" && *condition.status != "True");
        Self {
            id: Id::of(Kind::ExternalSecret, &metadata),
            uid: metadata.uid.as_str().into(),
            target: (writes && !name.is_empty()).then(|| name.as_str().into()),
            pushes: None,
            annotations,
            copied,
            mislabelled,
            has_template: target.template.is_some(),
            parent: parent.map(|owner| owner.name.as_str().into()),
            inherited_interval: parent.map(|_| spec.interval().into()),
            computes_annotations,
            data_keys,
            has_all_keys,
            fetches: remote_key::fetches(&spec.secret_store_ref, &spec.data, &spec.data_from),
            data_template: DataTemplate::of(&spec).map(Box::new),
            writes: Writes::of(&spec),
            refresh: spec.refresh(),
            has_generator: spec.data_from.iter().any(|entry| entry.source_ref.generator_ref.is_some()),
            immutable: *target.immutable,
            synced_at: status.refresh_time,
            is_spec_unsynced: match status.synced_resource_version.split_once('-') {
                Some((generation, _)) => generation.parse() != Ok(*metadata.generation),
                None => status.refresh_time.is_none(),
            },
            spec_written: last_written(&metadata, |_| true),
            content_written: last_written(&metadata, |fields| !fields.keys().eq([&SpecField::RefreshInterval])),
            sync_windows: SyncWindows::deserialize(&spec.sync_windows).ok().map(Box::new),
            failure: failure.map(|condition| condition.reason.as_str().into()),
            deleting: metadata.deletion_timestamp.is_some(),
        }
    }

    /// Any edit of its spec, labels or annotations makes ESO sync it, and a generator then makes a new value.
    pub fn regenerates_on_edit(&self) -> bool {
        self.has_generator && !matches!(self.refresh, Refresh::Never(_))
    }

    pub fn target_id(&self) -> Option<Id> {
        Some(Id::new(Kind::Secret, &self.id.namespace, self.target.as_ref()?))
    }

    pub fn period(&self) -> Option<&str> {
        if let Refresh::Every(interval, _) = &self.refresh { Some(interval) } else { None }
    }

    /// One that cannot be read, such as a variable in a manifest, is taken to be ESO's default.
    pub fn refresh_interval(&self) -> Option<SignedDuration> {
        match self.refresh {
            Refresh::Every(_, length) => Some(length.unwrap_or(SignedDuration::from_hours(1))),
            Refresh::OnChange | Refresh::Never(_) => None,
        }
    }

    /// Present when a ClusterExternalSecret would revert a change to this one.
    pub fn annotation_source(&self) -> Option<AnnotationSource> {
        let kind = Kind::ClusterExternalSecret;
        let object = format!("{kind} {}", self.parent.as_ref()?);
        Some(AnnotationSource { object: object.into(), path: annotations_path(kind, self.has_template) })
    }

    pub fn annotations_path(&self) -> &'static str {
        annotations_path(self.id.kind, self.has_template)
    }
}

fn last_written(metadata: &Metadata, counts: fn(&OwnedSpec) -> bool) -> Option<Timestamp> {
    let entries = metadata.managed_fields.iter();
    let owners = entries.filter(|entry| *metadata.generation > 1 && entry.fields_v1.spec.as_ref().is_some_and(counts));
    owners.filter_map(|entry| entry.time).max().or(metadata.creation_timestamp)
}

/// The field manager under which ESO writes a Secret for the ExternalSecret of this name.
pub fn field_manager(name: &str) -> String {
    format!("externalsecrets.external-secrets.io/{name}")
}

/// Where an annotation must be written for ESO to copy it to the Secret.
pub fn annotations_path(kind: Kind, has_template: bool) -> &'static str {
    match (kind, has_template) {
        (Kind::ClusterExternalSecret, true) => "spec.externalSecretSpec.target.template.metadata.annotations",
        (Kind::ClusterExternalSecret, false) => "spec.externalSecretMetadata.annotations",
        (_, true) => "spec.target.template.metadata.annotations",
        (_, false) => "metadata.annotations",
    }
}

impl Spec {
    /// The template, unless it is one of metadata alone.
    fn data_template(&self) -> Option<&Template> {
        self.target.template.as_ref().filter(|template| !template.data.is_empty() || !template.template_from.is_empty())
    }

    fn data_keys(&self) -> (Box<[Box<str>]>, bool) {
        let fetched = self.data.iter().map(|entry| entry.secret_key.as_str());
        let template = self.data_template();
        let keeps_fetched = template.is_none_or(|template| *template.merge_policy == "Merge");
        let templated = template.iter().flat_map(|template| template.data.keys().map(String::as_str));
        let keys: Box<[Box<str>]> = if keeps_fetched {
            fetched.chain(templated).map(Into::into).collect()
        } else {
            templated.map(Into::into).collect()
        };
        let has_more = (keeps_fetched && !self.data_from.is_empty())
            || template.is_some_and(|template| !template.template_from.is_empty())
            || self.target.creation_policy.ends_with("Merge")
            || keys.iter().any(|key| key.contains("{{"));
        // These leave a Secret that exists as it is, whatever they now say.
        let is_frozen = *self.target.immutable || matches!(self.refresh(), Refresh::Never(_));
        let has_all = !has_more && !is_frozen && !keys.is_empty();
        (keys, has_all)
    }

    fn interval(&self) -> &str {
        self.refresh_interval.as_str().unwrap_or(if self.refresh_interval.is_null() { "1h" } else { "0" })
    }

    fn refresh(&self) -> Refresh {
        let interval = self.interval();
        match (self.refresh_policy.as_str(), interval.parse::<SignedDuration>()) {
            ("CreatedOnce", _) => Refresh::Never("refreshPolicy: CreatedOnce"),
            ("OnChange", _) => Refresh::OnChange,
            _ if interval.starts_with('-') || interval.chars().all(|c| "+0.hmsunµ".contains(c)) => {
                Refresh::Never(ZERO_INTERVAL)
            }
            (_, Ok(length)) => Refresh::Every(span(length).into(), Some(length)),
            (_, Err(_)) => Refresh::Every(interval.into(), None),
        }
    }
}
