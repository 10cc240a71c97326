//! What the user asked to have rotated: finding those Secrets, and judging their holders afterwards.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::apply::SecretRotation;
use super::values::ValueFlags;
use crate::cluster::copies;
use crate::cluster::snapshot::Snapshot;
use crate::command::session::Session;
use crate::flags::secret_query;
use crate::model::answers::leftovers::Leftovers;
use crate::model::answers::wait::{Since, WaitRequest, WaitResult};
use crate::model::credential::secrets::{self, MatchedSecrets, SecretQuery};
use crate::model::policy::Policy;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::restart::rotation::Refusal;
use crate::model::staleness::history::History;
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

impl RotationRequest {
    pub async fn read(&self) -> Result<Snapshot> {
        let snapshot = self.session.full_snapshot(self.policy.clone(), Kind::wirable()).await?;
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
        let copies = secrets::copies(&snapshot.index, &matched.secrets);
        let is_copy = |id: &Id| copies.get(id).is_some_and(|source| matched.secrets.contains(source));
        let sources: Vec<_> = matched.secrets.iter().filter(|id| !is_copy(id)).collect();
        ensure!(
            sources.len() == 1 || !values.are_given(),
            "values can be written to only one Secret, and {} match; name one, with -n",
            sources.len()
        );
        let mut rotations = Rotations::default();
        for id in sources {
            let secret = snapshot.index.namespace(&id.namespace).secret(&id.name);
            match SecretRotation::plan(&self.session.api, secret, &self.question, values).await? {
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

    /// Who may hold older data now. `seen` has what we know of the Secrets that we saw change.
    pub async fn leftovers(&self, matched: &MatchedSecrets, seen: &BTreeMap<Id, History>) -> Result<Leftovers> {
        let snapshot = self.read().await?;
        let (index, connection, now) = (&snapshot.index, &self.session.connection, Timestamp::now());
        let copies = &secrets::copies(index, &matched.secrets);
        let lags =
            &copies::compare(&self.session.api, copies).await.context("cannot compare a Secret with its copies")?;
        let request = WaitRequest { index, matched, copies, lags, since: Since::Unknown, connection, now };
        let mut result = WaitResult::knowing(&request, seen);
        result.unseen.extend(snapshot.gaps_in(&ESSENTIAL));
        result.unseen.extend(secrets::beyond_namespace(index, &matched.secrets, &self.session.namespace));
        let latecomers = secrets::matching(index, &self.question).secrets;
        let latecomers = latecomers.difference(&matched.secrets);
        result.unseen.extend(latecomers.map(|id| format!("{id}: it came after the plan was made")));
        Ok(Leftovers::of_rotation(result))
    }

    /// A command that is about the same Secrets.
    pub fn command(&self, name: &str, flags: &str) -> String {
        format!("secretwire {name} {} {}{flags}", secret_query::repeated(&self.question), self.session.selection())
    }
}
