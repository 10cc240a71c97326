//! The one answer to "what does a rotation of this Secret do to this workload?": who restarts it, or what keeps its
//! pods, and at what risk. `explain`, `audit`, `rotate` and the findings all ask it here.
//!
//! `pairing` says what Reloader's rules make of the annotations. This adds all else that decides.

pub mod risk;

use std::fmt;

use jiff::Timestamp;

use crate::model::index::pods::PodGroup;
use crate::model::pairing::no_reloader::{self, NoReloader};
use crate::model::pairing::restart_loop::would_loop;
use crate::model::pairing::secret_opt_out;
use crate::model::pairing::{OptOut, Pair, Pairing, excluded_by};
use crate::model::policy::{Context, ReloaderSearch};
use crate::model::resource::annotations::{Annotation, Annotations};
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::{Blocked, Workload};
use crate::model::wiring;

#[derive(Clone, Debug, PartialEq)]
pub struct Effect {
    /// As the next write of the Secret will find it.
    pub pairing: Pairing,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    ReloaderRestarts,
    /// Reloader changes its pod template at once, and the rollout begins when Reloader ends its pause.
    ReloaderRestartsAfterPause,
    /// By delivery, and only for the keys that it reads.
    SecretwireRestarts,
    /// It is paired, and no Reloader was found among the Deployments that may be listed.
    RestartsIfReloaderRuns,
    /// It is paired, and keeps its pods all the same.
    KeepsPods(KeptBy),
    /// Its pairing says why.
    NotPaired,
    Unknown,
}

/// What keeps the pods of a paired workload.
#[derive(Clone, Debug, PartialEq)]
pub enum KeptBy {
    ImmutableSecret,
    Deletion,
    Blocked(Blocked),
    NoReloader(NoReloader),
    ManualPromotion,
}

impl Effect {
    pub fn of(workload: &Workload, secret: &SecretWithWriters, cx: &Context) -> Self {
        Self::with_annotations(workload, &workload.annotations, secret, cx)
    }

    /// Were these the annotations of the workload's metadata, as after wiring.
    pub fn with_annotations(
        workload: &Workload,
        annotations: &Annotations,
        secret: &SecretWithWriters,
        cx: &Context,
    ) -> Self {
        let pairing = wiring::pairing_afterwards(workload, annotations, secret, cx);
        let outcome = match pairing {
            Pairing::Restarts(_) => outcome_when_paired(workload, secret, cx),
            Pairing::Delivered => outcome_of_delivery(workload, secret, cx),
            Pairing::ByProducer | Pairing::OptedOut(_) | Pairing::Unpaired(_) => Outcome::NotPaired,
            Pairing::Unknown(_) => Outcome::Unknown,
        };
        Self { pairing, outcome }
    }

    pub fn restarts(&self) -> bool {
        match self.outcome {
            Outcome::ReloaderRestarts | Outcome::ReloaderRestartsAfterPause | Outcome::RestartsIfReloaderRuns => true,
            Outcome::SecretwireRestarts => true,
            Outcome::KeepsPods(_) | Outcome::NotPaired | Outcome::Unknown => false,
        }
    }
}

fn outcome_when_paired(workload: &Workload, secret: &SecretWithWriters, cx: &Context) -> Outcome {
    if secret.is_immutable() {
        return Outcome::KeepsPods(KeptBy::ImmutableSecret);
    }
    if workload.deleting {
        return Outcome::KeepsPods(KeptBy::Deletion);
    }
    match (kept_by_own_rollout(workload, cx.now), no_reloader::why(workload, secret, cx), cx.visibility.reloader) {
        (Some(blocked @ KeptBy::Blocked(_)), ..) => Outcome::KeepsPods(blocked),
        (_, Some(cause), ReloaderSearch::Complete) => Outcome::KeepsPods(KeptBy::NoReloader(cause)),
        (Some(promotion), ..) => Outcome::KeepsPods(promotion),
        (None, Some(_), ReloaderSearch::Partial) => Outcome::RestartsIfReloaderRuns,
        _ if workload.rollout_block.is_some() => Outcome::ReloaderRestartsAfterPause,
        _ => Outcome::ReloaderRestarts,
    }
}

fn outcome_of_delivery(workload: &Workload, secret: &SecretWithWriters, cx: &Context) -> Outcome {
    match workload.blocked(cx.now) {
        _ if secret.is_immutable() => Outcome::KeepsPods(KeptBy::ImmutableSecret),
        _ if workload.deleting => Outcome::KeepsPods(KeptBy::Deletion),
        Some(blocked) if !blocked.ends_by_itself && !workload.restart_options().by_eviction => {
            Outcome::KeepsPods(KeptBy::Blocked(blocked))
        }
        _ => Outcome::SecretwireRestarts,
    }
}

/// What in the workload's own spec keeps its pods when Reloader changes its pod template.
pub fn kept_by_own_rollout(workload: &Workload, now: Timestamp) -> Option<KeptBy> {
    match workload.blocked(now) {
        Some(blocked) if !blocked.ends_by_itself => Some(KeptBy::Blocked(blocked)),
        _ => workload.reload_needs_promotion().then_some(KeptBy::ManualPromotion),
    }
}

/// Who has asked that secretwire not restart the workload for this Secret. Reloader may restart it all the same.
pub fn opt_out(workload: &Workload, secret: &SecretWithWriters, cx: &Context) -> Option<OptOut> {
    let by_pairing = match Pair::new(workload, secret).pairing(cx) {
        // Rereading files is no refusal: pods from before that annotation may still need a restart.
        Pairing::OptedOut(
            OptOut::Workload(Annotation::ReloadsFiles) | OptOut::PodTemplate(Annotation::ReloadsFiles),
        ) => None,
        Pairing::OptedOut(opt_out) => Some(opt_out),
        Pairing::Restarts(_)
        | Pairing::Delivered
        | Pairing::ByProducer
        | Pairing::Unpaired(_)
        | Pairing::Unknown(_) => None,
    };
    let on_secret = secret.annotations();
    by_pairing
        .or_else(|| excluded_by(workload, &secret.name))
        .or(workload.annotations.is_ignored().then_some(OptOut::Workload(Annotation::OptOut)))
        .or(workload.template_annotations.is_ignored().then_some(OptOut::PodTemplate(Annotation::OptOut)))
        .or(on_secret.is_ignored().then_some(OptOut::Secret(Annotation::OptOut)))
        .or(on_secret.is_set(Annotation::Ignore).then_some(OptOut::Secret(Annotation::Ignore)))
}

impl fmt::Display for KeptBy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::ImmutableSecret => {
                f.write_str("the Secret is immutable, and nothing restarts it when that is made again")
            }
            Self::Deletion => f.write_str("it is being deleted"),
            Self::Blocked(blocked) => blocked.fmt(f),
            Self::NoReloader(cause) => cause.fmt(f),
            Self::ManualPromotion => f.write_str("it keeps its old pods until someone promotes the new ones"),
        }
    }
}

/// Whether `serve` restarts these pods for this Secret by delivery. With no pod template to go by, it goes by the pods.
pub fn is_delivered(group: &PodGroup, secret: &SecretWithWriters, cx: &Context) -> bool {
    match group.workload {
        Some(workload) if !workload.borrows_template => Pair::new(workload, secret).pairing(cx) == Pairing::Delivered,
        workload => {
            let is_covered = |serve: Context| workload.is_none_or(|workload| serve.policy.covers(workload));
            let opts_out = workload.is_some_and(|workload| opt_out(workload, secret, cx).is_some())
                || secret_opt_out(&secret.annotations()).is_some();
            cx.delivers_secret(secret)
                && cx.of_serve().is_some_and(is_covered)
                && group.is_restartable()
                && !opts_out
                && !would_loop(secret)
        }
    }
}

#[cfg(test)]
mod tests;
