//! Whether to read from the API server before answering. The index may be a moment behind, as when one `kubectl apply`
//! creates an ExternalSecret and its consumer. A read takes time, so it is made only where it could change the answer.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::surroundings::Surroundings;
use super::{Review, Stage, mutating_call_validates};
use crate::model::findings::depends_on_match;
use crate::model::findings::finding::Finding;
use crate::model::policy::Validate;
use crate::model::resource::data_keys::Presence;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;
use crate::model::wiring::{self, Plan};

#[derive(Debug, Default, PartialEq)]
pub struct LiveRead {
    /// The labels of the namespace.
    pub labels: bool,
    pub secrets: BTreeSet<Arc<str>>,
    /// Those among them whose keys are wanted too.
    pub keys_of: BTreeSet<Arc<str>>,
    /// This read stands between a request and its denial, and is exempt from the rate limit.
    pub confirms: bool,
}

/// `is_about_to_be_managed` tells of Secrets whose ExternalSecret was admitted a moment ago.
pub fn needed(
    review: &Review,
    around: &Surroundings,
    is_about_to_be_managed: impl Fn(&Id) -> bool,
) -> Option<LiveRead> {
    let Object::Workload(workload) = review.object else { return None };
    let cx = around.context();
    let may_be_managed = |secret: &&SecretWithWriters| match &secret.stored {
        Some(stored) => !cx.is_managed(secret) && is_about_to_be_managed(&stored.id),
        None if !secret.writers.is_empty() => false,
        // With no access to Secrets, every plain Secret is missing from the index, and for good. A name that the
        // workload had before is taken for one of those.
        None if !cx.visibility.secrets && was_referenced(review, &secret.name) => {
            is_about_to_be_managed(&Id::new(Kind::Secret, review.namespace, &secret.name))
        }
        None => true,
    };
    let mut secrets = names(around.secrets.iter().filter(may_be_managed));
    let mut keys_of = BTreeSet::new();
    if cx.visibility.secrets {
        keys_of = names(around.secrets.iter().filter(|secret| has_unknown_key(workload, secret)));
    }
    if secrets.is_empty() && keys_of.is_empty() {
        return None;
    }
    let presume = |secret: &SecretWithWriters| SecretWithWriters {
        presumed_managed: secrets.contains(&secret.name),
        ..secret.clone()
    };
    let if_managed = Effect::of(review, workload, around, &Vec::from_iter(around.secrets.iter().map(presume)));
    if !if_managed.is_validated {
        keys_of.clear();
    }
    if keys_of.is_empty() && if_managed == Effect::of(review, workload, around, &around.secrets) {
        return None;
    }
    secrets.extend(keys_of.iter().cloned());
    Some(LiveRead { secrets, keys_of, ..LiveRead::default() })
}

fn names<'a>(secrets: impl Iterator<Item = &'a SecretWithWriters>) -> BTreeSet<Arc<str>> {
    secrets.map(|secret| secret.name.clone()).collect()
}

fn was_referenced(review: &Review, secret: &str) -> bool {
    matches!(review.old_object(), Some(Object::Workload(old)) if old.reference(secret).is_some())
}

/// Whether the workload requires a key of which only reading the Secret can tell.
fn has_unknown_key(workload: &Workload, secret: &SecretWithWriters) -> bool {
    // A Secret that ESO has yet to create has no keys to read.
    let may_exist = secret.stored.is_some() || secret.writers.is_empty();
    may_exist && workload.required_keys(&secret.name).iter().any(|key| secret.presence(key) == Presence::Unknown)
}

/// What admission would do to a workload, as far as that depends on which of its Secrets are managed.
#[derive(PartialEq)]
struct Effect {
    is_wired: bool,
    is_validated: bool,
    findings: Vec<Finding>,
    /// A Secret that is only presumed has no object to be the subject of `missing-match`, so this stands for it.
    may_lack_match: bool,
}

impl Effect {
    fn of(review: &Review, workload: &Workload, around: &Surroundings, secrets: &[SecretWithWriters]) -> Self {
        let cx = around.context();
        let (is_wired, reaches_validation) = match review.stage {
            Stage::Validate => (false, true),
            Stage::Mutate => {
                let plan = wiring::plan_workload(workload, secrets, &cx);
                (matches!(plan, Some(Plan::Wire { .. })), mutating_call_validates(review.object, plan.as_ref(), around))
            }
        };
        let is_validated = reaches_validation && around.validate_mode() != Validate::Off;
        if !is_validated {
            return Self { is_wired, is_validated, findings: Vec::new(), may_lack_match: false };
        }
        let needs_match =
            |secret: &SecretWithWriters| secret.presumed_managed && depends_on_match(workload, secret, &cx);
        Self {
            is_wired,
            is_validated,
            findings: around.findings(review.object, secrets),
            may_lack_match: !cx.inject && secrets.iter().any(needs_match),
        }
    }
}
