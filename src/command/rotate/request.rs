//! What the user asked to have rotated: finding those Secrets, and judging their holders afterwards.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;

use super::apply::{AT_ONCE, SecretRotation};
use super::values::ValueFlags;
use crate::cluster::snapshot::{Snapshot, SnapshotScope};
use crate::command::session::Session;
use crate::flags::secret_query;
use crate::model::answers::leftovers::Leftovers;
use crate::model::answers::wait::{WaitRequest, WaitResult};
use crate::model::credential::follow::{Following, Remembered, remember};
use crate::model::credential::search::{MIN_SEARCHED_BYTES, Search};
use crate::model::credential::secrets::{self, MatchedSecrets, SecretQuery};
use crate::model::credential::status::Status;
use crate::model::findings::command::Command;
use crate::model::index::Index;
use crate::model::policy::Policy;
use crate::model::resource::history::History;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::restart::rotation::{Refusal, RotationResult};
use crate::report::rotate::refusal;

/// No rotation can be followed without all of these.
const ESSENTIAL: [Kind; 3] = [Kind::Pod, Kind::Secret, Kind::ExternalSecret];

pub struct RotationRequest {
    pub session: Session,
    pub policy: Policy,
    pub question: SecretQuery,
}

#[derive(Default)]
pub struct Rotations {
    pub possible: Vec<SecretRotation>,
    pub refused: Vec<(Id, Refusal)>,
}

/// What `rotate` knows from having seen the change itself.
pub struct Known {
    pub seen: BTreeMap<Id, History>,
    pub old_values: Arc<Search>,
    /// None was too short to search for.
    has_every_old_value: bool,
    had_old_value: Remembered,
}

impl Known {
    /// `index` is from before the change.
    pub fn of(rotations: &[SecretRotation], results: &[(Id, RotationResult)], index: &Index, now: Timestamp) -> Self {
        let (mut seen, mut old_values) = (BTreeMap::new(), BTreeSet::new());
        for (planned, (id, result)) in rotations.iter().zip(results) {
            if let RotationResult::Changed(change) = result {
                let stored = index.namespace(&id.namespace).secret(&id.name).stored;
                seen.insert(
                    id.clone(),
                    change.history(&planned.plan.method, stored.and_then(|stored| History::of(&stored, now))),
                );
                old_values.extend(change.keys.iter().filter_map(|key| planned.old_value(key)));
            }
        }
        // Nobody asked to revoke a short value, such as a port, that other Secrets have by chance.
        let (long, short): (Vec<_>, Vec<_>) =
            old_values.iter().partition(|value| value.trim_ascii().len() >= MIN_SEARCHED_BYTES);
        let mut search = Search::default();
        long.iter().for_each(|value| search.add(value));
        Self {
            seen,
            old_values: Arc::new(search),
            has_every_old_value: short.is_empty() && !long.is_empty(),
            had_old_value: Remembered::new(),
        }
    }
}

impl RotationRequest {
    pub fn scope(&self) -> SnapshotScope {
        self.session.full_scope(self.policy.clone(), Kind::wirable())
    }

    pub async fn read(&self) -> Result<Snapshot> {
        let snapshot = self.session.full_snapshot(&self.scope()).await?;
        if let Some(&kind) = ESSENTIAL.iter().find(|kind| snapshot.hidden.contains(kind)) {
            bail!("cannot follow a rotation; not checked: {}", Vec::from_iter(snapshot.gaps_in(&[kind])).join("; "));
        }
        Ok(snapshot)
    }

    pub fn matching(&self, snapshot: &Snapshot) -> Result<MatchedSecrets> {
        let matched = secrets::matching(&snapshot.index, &self.question);
        match matched.without_secret.first() {
            _ if !matched.secrets.is_empty() => Ok(matched),
            Some(writer) => bail!("{writer} writes no Secret"),
            None => bail!("there is no {} in {}", self.question, self.session.namespace),
        }
    }

    /// One Secret that cannot be rotated does not hold up the others. It is an error if none can.
    pub async fn rotations(
        &self,
        snapshot: &Snapshot,
        matched: &MatchedSecrets,
        values: &ValueFlags,
    ) -> Result<Rotations> {
        // A copy gets its data from its source.
        let graph = self.session.graph(snapshot);
        let is_copy = |id: &Id| {
            graph.mirrored(0, id, &graph.secret(0, id)).is_some_and(|source| matched.secrets.contains(source))
        };
        let sources: Vec<_> = matched.secrets.iter().filter(|id| !is_copy(id)).collect();
        ensure!(
            sources.len() == 1 || !values.are_given(),
            "values can be written to only one Secret, and {} match; name one, with -n",
            sources.len()
        );
        let plan = async |id| {
            let id: &Id = id;
            let secret = snapshot.index.namespace(&id.namespace).secret(&id.name);
            anyhow::Ok((id, SecretRotation::plan(&self.session.api, secret, &self.question, values).await?))
        };
        let plans: Vec<_> = futures::stream::iter(sources).map(plan).buffered(AT_ONCE).try_collect().await?;
        let mut rotations = Rotations::default();
        for (id, plan) in plans {
            match plan {
                Ok(planned) => rotations.possible.push(planned),
                Err(why) => rotations.refused.push((id.clone(), why)),
            }
        }
        if rotations.possible.is_empty() {
            let reasons: Vec<_> = match &rotations.refused[..] {
                [] => bail!("each Secret that matches is a copy of another"),
                [(id, why)] if !self.session.namespace.is_all() => vec![refusal(&id.name, why)],
                all => all.iter().map(|(id, why)| format!("in {}, {}", id.namespace, refusal(&id.name, why))).collect(),
            };
            bail!("{}", reasons.join("; "));
        }
        Ok(rotations)
    }

    /// Who may hold older data now.
    pub fn leftovers(&self, snapshot: &Snapshot, matched: &MatchedSecrets, known: &mut Known) -> Leftovers {
        let mut graph = self.session.graph(snapshot);
        graph.seen = known.seen.iter().map(|(id, history)| ((0, id.clone()), history.clone())).collect();
        remember(&mut known.had_old_value, &mut graph);
        let Known { seen, had_old_value, has_every_old_value, .. } = known;
        let following = Following {
            query: Some(&self.question),
            had_old_value,
            has_old_value_to_search: *has_every_old_value,
            since: None,
        };
        let request = WaitRequest {
            status: &Status::new(graph),
            namespaces: &[&self.session.namespace],
            following,
            soak: Default::default(),
        };
        let mut leftovers = Leftovers::of_rotation(WaitResult::of(&request), seen, &snapshot.index, Timestamp::now());
        leftovers.unseen.extend(snapshot.gaps_in(&ESSENTIAL));
        let latecomers = secrets::matching(&snapshot.index, &self.question).secrets;
        leftovers
            .unseen
            .extend(latecomers.difference(&matched.secrets).map(|id| format!("{id}: it came after the plan was made")));
        leftovers
    }

    /// The PushSecrets that were asked for by name. Nobody asked to have any other forced.
    pub fn pushers(&self, snapshot: &Snapshot) -> Vec<Id> {
        let SecretQuery::Writer(Kind::PushSecret, name) = &self.question else { return Vec::new() };
        snapshot.index.ids_where(Kind::PushSecret, |id| id.name == *name)
    }

    /// A command that is about the same Secrets.
    pub fn command(&self, subcommand: &'static str, flags: &str) -> Command {
        self.session.command(
            subcommand,
            format!("{} {}{flags}", secret_query::repeated(&self.question), self.session.selection()),
        )
    }
}
