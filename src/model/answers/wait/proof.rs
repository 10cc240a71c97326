//! What the check of one link can come to.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use strum::IntoStaticStr;

use crate::model::credential::ClusterView;
use crate::model::credential::follow::Member;
use crate::model::findings::fix::Fix;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;

/// There is no way to pass a link without naming its evidence, or what was assumed.
#[must_use]
pub enum Proof<E> {
    Proven(E),
    Assumed(Assumption),
    Held(Vec<Blocker>),
}

/// All that keeps a verdict from being a whole proof.
#[derive(Clone, Default, Serialize)]
pub struct Gaps {
    pub blockers: Vec<Blocker>,
    pub assumed: Vec<Assumption>,
    #[serde(skip)]
    pub unseen: BTreeSet<Unseen>,
}

/// Something that may still have the old value, hand it out, or need it.
#[derive(Clone, Serialize)]
pub struct Blocker {
    #[serde(skip)]
    pub cluster: usize,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub context: Box<str>,
    #[serde(flatten)]
    pub id: Id,
    pub state: BlockerState,
    /// Empty where the old value is in no Secret.
    pub secret: Arc<str>,
    /// For pods that got the old value from a ConfigMap, a volume or a Secret that is not followed: that object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Id>,
    pub pods: Vec<Arc<str>>,
    pub keys: Vec<Box<str>>,
    pub message: String,
    #[serde(flatten)]
    pub fix: Fix,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum BlockerState {
    Failing,
    NotRotated,
    NotSynced,
    LaggingCopy,
    OldValue,
    Stale,
    PossiblyStale,
    Draining,
    /// It rereads its files, and the kubelet may not have updated them yet.
    Refreshing,
    /// Its pods do not run, for a cause that says nothing of the value.
    NotReady,
    /// It has yet to show which value it got, or that the new one works.
    Starting,
}

/// What could be neither proven nor disproven.
#[derive(Clone, Serialize)]
pub struct Assumption {
    #[serde(skip)]
    pub cluster: Option<usize>,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub context: Box<str>,
    pub link: Link,
    #[serde(flatten)]
    pub subject: Option<Id>,
    /// What is taken to be so.
    pub message: String,
    /// What would prove it.
    pub proof: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Link {
    Rotated,
    Synced,
}

/// What could not be seen.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unseen {
    pub cluster: usize,
    pub cause: String,
    /// Waiting will not bring it into sight.
    pub is_final: bool,
}

pub const GIVE_OLD_VALUE: &str = "pass --old-value-file";

impl Gaps {
    pub fn take<E>(&mut self, proof: Proof<E>) -> Option<E> {
        match proof {
            Proof::Proven(evidence) => return Some(evidence),
            Proof::Assumed(assumption) => self.assumed.push(assumption),
            Proof::Held(blockers) => self.blockers.extend(blockers),
        }
        None
    }

    /// Whether something about this Secret or its ExternalSecrets holds the verdict already.
    pub fn holds(&self, member: &Member) -> bool {
        let is_about_it = |blocker: &Blocker| {
            blocker.id == member.id
                || (blocker.secret == member.id.name && member.writers.iter().any(|writer| writer.id == blocker.id))
        };
        self.blockers.iter().any(|blocker| blocker.cluster == member.cluster && is_about_it(blocker))
    }

    pub fn finish(&mut self, clusters: &[ClusterView]) {
        for blocker in &mut self.blockers {
            blocker.context = clusters[blocker.cluster].context.into();
        }
        for assumption in &mut self.assumed {
            assumption.context = assumption.cluster.map_or("", |cluster| clusters[cluster].context).into();
        }
        self.blockers.sort_by(|a, b| (a.state, a.cluster, &a.id).cmp(&(b.state, b.cluster, &b.id)));
        self.blockers.dedup_by(|a, b| (a.cluster, &a.id, &a.message) == (b.cluster, &b.id, &b.message));
        self.assumed.sort_by(|a, b| (a.link, a.cluster, &a.subject).cmp(&(b.link, b.cluster, &b.subject)));
    }
}

impl Blocker {
    pub fn new(cluster: usize, id: &Id, state: BlockerState, secret: &Arc<str>, message: String, fix: Fix) -> Self {
        Self {
            cluster,
            context: Box::default(),
            id: id.clone(),
            state,
            secret: secret.clone(),
            source: None,
            pods: Vec::new(),
            keys: Vec::new(),
            message,
            fix,
        }
    }

    /// Itself, and whatever it got the value from.
    pub fn objects(&self) -> Vec<Id> {
        let secret = (!self.secret.is_empty()).then(|| Id::new(Kind::Secret, &self.id.namespace, &self.secret));
        [Some(self.id.clone()), self.source.clone(), secret].into_iter().flatten().collect()
    }
}

impl Assumption {
    pub fn new(link: Link, message: String, proof: &'static str) -> Self {
        Self { cluster: None, context: Box::default(), link, subject: None, message, proof }
    }

    pub fn about(self, cluster: usize, subject: &Id) -> Self {
        Self { cluster: Some(cluster), subject: Some(subject.clone()), ..self }
    }
}

impl BlockerState {
    pub fn name(self) -> &'static str {
        self.into()
    }
}
