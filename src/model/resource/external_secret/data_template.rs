//! Which of the fetched values an ExternalSecret's template puts into which key of the Secret.

use std::sync::Arc;

use super::{Spec, template};
use crate::model::resource::pod_spec::KeysRead;

#[derive(Clone, Debug, PartialEq)]
pub struct DataTemplate {
    /// The fetched keys are written too, beside those that it renders.
    pub keeps_fetched: bool,
    pub keys: Vec<RenderedKey>,
    /// The Secrets of `templateFrom`, whose text becomes part of this one.
    pub secrets: Vec<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RenderedKey {
    /// `None` for the keys of `templateFrom`, which only a sync can name.
    pub name: Option<Box<str>>,
    pub reads: KeysRead,
    /// A search for a value that it reads may not find it, as in a hash.
    pub hides_values: bool,
}

impl DataTemplate {
    pub(super) fn of(spec: &Spec) -> Option<Self> {
        let template = spec.data_template()?;
        let (mut keys, mut secrets) = (Vec::new(), Vec::new());
        for (name, text) in template.data.iter() {
            let text = text.as_str().unwrap_or_default();
            let name = (!name.contains("{{")).then(|| name.as_str().into());
            keys.push(RenderedKey { name, reads: template::reads(text), hides_values: template::hides_values(text) });
        }
        for from in template.template_from.iter().filter(|from| from.is_for_data()) {
            keys.push(RenderedKey { name: None, reads: KeysRead::All, hides_values: true });
            secrets.extend(from.secret["name"].as_str().map(Arc::from));
        }
        Some(Self { keeps_fetched: *template.merge_policy == "Merge", keys, secrets })
    }
}
