//! Asks `wait`'s question of objects in memory. A Secret's values are in its `stringData`.

use std::sync::Arc;

use super::inquiry::{Inquiry, Sight};
use super::{Proves, WaitResult};
use crate::model::credential::search::Search;
use crate::model::credential::secrets::SecretQuery;
use crate::model::credential::values::{SecretValues, Sighting, Values};
use crate::model::credential::{ClusterView, graph::Graph, status::Status};
use crate::model::fixture::{Fixture, World, at};
use crate::model::resource::kind::Kind;
use crate::model::resource::namespaces::Namespaces;

/// One run of the command, which may look several times.
#[derive(Default)]
pub struct Run(pub Inquiry);

impl Run {
    pub fn about_key(key: &str) -> Self {
        Self(Inquiry { query: Some(SecretQuery::RemoteKey { key: key.into(), store: None }), ..Inquiry::default() })
    }

    pub fn about_secret(name: &str) -> Self {
        Self(Inquiry { query: Some(SecretQuery::Secret(name.into())), ..Inquiry::default() })
    }

    pub fn since(self, second: i64) -> Self {
        Self(Inquiry { since: Some(at(second)), ..self.0 })
    }

    pub fn soaking(self, seconds: i64) -> Self {
        Self(Inquiry { soak: jiff::SignedDuration::from_secs(seconds), ..self.0 })
    }

    pub fn with_old(self, file: &str) -> Self {
        let mut search = Search::default();
        search.add_saved(0, file.as_bytes()).unwrap();
        Self(Inquiry { search: Arc::new(search), proves: Proves::Revocation, ..self.0 })
    }

    pub fn assuming(mut self, object: &str) -> Self {
        self.0.assumed.insert(object.to_owned());
        self
    }

    /// After a first look at these objects.
    pub fn having_seen(mut self, objects: &[Fixture], second: i64) -> Self {
        self.look(&[objects], second);
        self
    }

    pub fn look(&mut self, clusters: &[&[Fixture]], now: i64) -> WaitResult {
        self.look_with(read, clusters, now)
    }

    pub fn look_with(
        &mut self,
        read: fn(&[Fixture], &Search) -> (World, Values),
        clusters: &[&[Fixture]],
        now: i64,
    ) -> WaitResult {
        let all: Vec<_> = clusters.iter().map(|objects| read(objects, &self.0.search)).collect();
        let mut views = Vec::new();
        for ((world, values), address) in all.iter().zip(["eu", "us"]) {
            views.push(ClusterView { index: &world.index, values, address, context: "" });
        }
        if self.0.note_successors(&views) {
            return self.look_with(read, clusters, now);
        }
        let sights = clusters.iter().map(|_| Sight { namespaces: Namespaces::All, unseen: Vec::new() }).collect();
        self.0.answer(&Status::new(Graph::new(views, at(now))), sights)
    }
}

fn read(objects: &[Fixture], old: &Search) -> (World, Values) {
    let mut values = Values::default();
    for fixture @ Fixture(_, json) in objects.iter().filter(|object| object.0 == Kind::Secret) {
        let data = json["stringData"].as_object().into_iter().flatten();
        let data: Vec<(Box<str>, Vec<u8>)> =
            data.map(|(key, text)| (key[..].into(), text.as_str().unwrap().into())).collect();
        let mut sighting = Sighting { resource_version: json.to_string().into(), ..Sighting::default() };
        data.iter().for_each(|(key, bytes)| sighting.search(key, bytes, old));
        values.secrets.insert(fixture.object().id().clone(), SecretValues::new(data, &sighting));
        values.note(fixture.object().id(), sighting);
    }
    (World::new(objects.to_vec()), values)
}
