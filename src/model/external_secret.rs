//! What is known of an ExternalSecret, v1 or v1beta1.

use std::sync::Arc;

use serde::{Deserialize, Deserializer};

use super::marks::Marks;
use super::object::{Id, Kind, Lens};
use super::raw::{List, Metadata, OrEmpty, Text, group_of};

#[derive(Clone, Debug, PartialEq)]
pub struct ExternalSecret {
    pub id: Id,
    pub uid: Box<str>,
    /// The Secret that it writes, if it writes one.
    pub target: Option<Arc<str>>,
    pub marks: Marks,
    /// The marks that ESO puts on the Secret: the template's if there is one, else the ExternalSecret's own.
    pub copied: Marks,
    /// Annotations that were written as labels.
    pub mislabelled: Marks,
    pub has_template: bool,
    /// ESO renders some of the Secret's annotations at sync time.
    pub computes_annotations: bool,
    pub deleting: bool,
}

#[derive(Deserialize)]
struct RawExternalSecret {
    metadata: Metadata,
    #[serde(default)]
    spec: OrEmpty<Spec>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    target: OrEmpty<Target>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Target {
    name: Text,
    creation_policy: Text,
    template: Option<Template>,
    manifest: Option<Manifest>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Template {
    metadata: OrEmpty<Metadata>,
    template_from: List<TemplateFrom>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateFrom {
    target: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manifest {
    api_version: Text,
    kind: Text,
}

impl ExternalSecret {
    pub fn decode<'de, D: Deserializer<'de>>(input: D, lens: &Lens) -> Result<Self, D::Error> {
        let RawExternalSecret { metadata, spec } = RawExternalSecret::deserialize(input)?;
        let target = &spec.target;
        let is_secret = |manifest: &Manifest| *manifest.kind == "Secret" && group_of(&manifest.api_version).is_empty();
        let name = if target.name.is_empty() { &metadata.name } else { &target.name };
        let writes = *target.creation_policy != "None" && target.manifest.as_ref().is_none_or(is_secret);

        let marks = Marks::read(&metadata.annotations, &lens.keys);
        let mut copied = marks.clone();
        let mut mislabelled = Marks::read(&metadata.labels, &lens.keys);
        let mut computes_annotations = false;
        if let Some(template) = &target.template {
            copied = Marks::default();
            computes_annotations =
                template.template_from.iter().any(|from| from.target.to_lowercase().ends_with("annotations"));
            for (mark, value) in Marks::read(&template.metadata.annotations, &lens.keys).iter() {
                let computed = value.contains("{{");
                computes_annotations |= computed;
                copied.put(mark, (!computed).then_some(value));
            }
            for (mark, value) in Marks::read(&template.metadata.labels, &lens.keys).iter() {
                mislabelled.put(mark, Some(value));
            }
        }
        Ok(Self {
            id: Id::of(Kind::ExternalSecret, &metadata),
            uid: metadata.uid.as_str().into(),
            target: (writes && !name.is_empty()).then(|| name.as_str().into()),
            marks,
            copied,
            mislabelled,
            has_template: target.template.is_some(),
            computes_annotations,
            deleting: metadata.deletion_timestamp.is_some(),
        })
    }

    /// Where an annotation must be written for ESO to copy it to the Secret.
    pub fn annotations_path(&self) -> &'static str {
        if self.has_template { "spec.target.template.metadata.annotations" } else { "metadata.annotations" }
    }
}
