//! What the user asked to have rotated, and finding those Secrets.

use anyhow::{Result, bail, ensure};
use futures::{StreamExt, TryStreamExt};

use super::apply::{AT_ONCE, SecretRotation};
use super::values::ValueFlags;
use crate::cluster::snapshot::{Snapshot, SnapshotScope};
use crate::command::session::Session;
use crate::flags::secret_query;
use crate::model::credential::secrets::{self, MatchedSecrets, SecretQuery};
use crate::model::findings::command::Command;
use crate::model::policy::Policy;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::namespaces::Namespaces;
use crate::model::restart::rotation::Refusal;
use crate::model::text::shell_word;
use crate::report::rotate::refusal;

/// No rotation can be followed without all of these.
const ESSENTIAL: [Kind; 3] = [Kind::Pod, Kind::Secret, Kind::ExternalSecret];

pub struct RotationRequest {
    pub session: Session,
    pub policy: Policy,
    pub question: SecretQuery,
    /// Where its Secrets are. Beside `-A`, `-n` says where a name is.
    pub asked_in: Namespaces,
}

#[derive(Default)]
pub struct Rotations {
    pub possible: Vec<SecretRotation>,
    pub refused: Vec<(Id, Refusal)>,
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
        let matched = secrets::matching(&snapshot.index, &self.question).within(&self.asked_in);
        match matched.without_secret.first() {
            _ if !matched.secrets.is_empty() => Ok(matched),
            Some(writer) => bail!("{writer} writes no Secret"),
            None => bail!("there is no {} in {}", self.question, self.asked_in),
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

    /// The PushSecrets that were asked for by name. Nobody asked to have any other forced.
    pub fn pushers(&self, snapshot: &Snapshot) -> Vec<Id> {
        let SecretQuery::Writer(Kind::PushSecret, name) = &self.question else { return Vec::new() };
        snapshot.index.ids_where(Kind::PushSecret, |id| id.name == *name && self.asked_in.contains(&id.namespace))
    }

    /// A command that is about the same Secrets.
    pub fn command(&self, subcommand: &'static str, flags: &str) -> Command {
        let selection = match &self.asked_in {
            Namespaces::One(name) if subcommand == "wait" => format!("-n {}", shell_word(name)),
            Namespaces::One(name) if self.session.namespace.is_all() => format!("-n {} -A", shell_word(name)),
            _ => self.session.selection(),
        };
        self.session.command(subcommand, format!("{} {selection}{flags}", secret_query::repeated(&self.question)))
    }
}
