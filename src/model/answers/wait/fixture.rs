//! Asks `wait`'s question of objects in memory. A Secret's or a ConfigMap's values are in its `stringData`.

use jiff::SignedDuration;

use super::{WaitRequest, WaitResult};
use crate::model::credential::follow::{Following, Remembered, remember};
use crate::model::credential::search::Search;
use crate::model::credential::secrets::SecretQuery;
use crate::model::credential::values::{ConfigMapValues, SecretValues, Values};
use crate::model::credential::{ClusterView, graph::Graph, status::Status};
use crate::model::fixture::{Fixture, World, at};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::namespaces::Namespaces;

/// One run of the command, which may look several times.
#[derive(Default)]
pub struct Run {
    pub query: Option<SecretQuery>,
    pub old_value: Option<&'static str>,
    pub since: Option<i64>,
    pub soak: i64,
    pub remembered: Remembered,
}

impl Run {
    pub fn about_key(key: &str) -> Self {
        Self { query: Some(SecretQuery::RemoteKey { key: key.into(), store: None }), ..Self::default() }
    }

    pub fn about_secret(name: &str) -> Self {
        Self { query: Some(SecretQuery::Secret(name.into())), ..Self::default() }
    }

    pub fn since(self, second: i64) -> Self {
        Self { since: Some(second), ..self }
    }

    pub fn with_old(self, value: &'static str) -> Self {
        Self { old_value: Some(value), ..self }
    }

    pub fn look(&mut self, clusters: &[&[Fixture]], now: i64) -> WaitResult {
        let mut search = Search::default();
        self.old_value.inspect(|value| search.add(value.as_bytes()));
        let read: Vec<_> = clusters.iter().map(|objects| read(objects, &search)).collect();

        let views: Vec<_> = read
            .iter()
            .map(|(world, values)| ClusterView { index: &world.index, values, address: "", context: "" })
            .collect();
        let mut graph = Graph::new(views, at(now));
        remember(&mut self.remembered, &mut graph);
        let following = Following {
            query: self.query.as_ref(),
            had_old_value: &self.remembered,
            has_old_value_to_search: self.old_value.is_some(),
            since: self.since.map(at),
        };
        let namespaces = &vec![&Namespaces::All; clusters.len()];
        WaitResult::of(&WaitRequest {
            status: &Status::new(graph),
            namespaces,
            following,
            soak: SignedDuration::from_secs(self.soak),
        })
    }
}

fn read(objects: &[Fixture], old: &Search) -> (World, Values) {
    let mut values = Values::default();
    for Fixture(kind, json) in objects {
        let data = json["stringData"].as_object().into_iter().flatten();
        let data = SecretValues::new(data.map(|(key, text)| (key[..].into(), text.as_str().unwrap().into())), old);
        let name = |field: &str| json["metadata"][field].as_str().unwrap_or_default();
        let id = Id::new(*kind, name("namespace"), name("name"));
        match kind {
            Kind::Secret => drop(values.secrets.insert(id, data)),
            Kind::ConfigMap => drop(
                values.config_maps.insert(id, ConfigMapValues { values: data, history: None, is_as_created: false }),
            ),
            _ => {}
        }
    }
    (World::new(objects.iter().filter(|object| object.0 != Kind::ConfigMap).cloned()), values)
}
