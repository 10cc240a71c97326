//! `rotate`'s part of a report, and its text.

use std::collections::BTreeSet;

use super::leftovers::{NOT_OURS, RolloutLog, render_leftovers, render_wider_command};
use super::text::{API_READERS, Page};
use crate::model::answers::leftovers::Leftovers;
use crate::model::findings::command::Command;
use crate::model::resource::external_secret::sync_windows::Syncing;
use crate::model::resource::id::Id;
use crate::model::restart::consumers::{Consumers, Expectation, FollowedConsumer, NoRollout};
use crate::model::restart::rotation::{GivenKey, Refusal, RotationMethod, RotationResult};
use crate::model::text::{some_of, span};

#[derive(Clone, Default)]
pub struct RotationReport {
    /// Where it looked, such as "namespace shop".
    pub place: String,
    /// The same command with the coverage of the installed secretwire, where that covers more.
    pub wider_command: Option<Command>,
    pub secrets: Vec<PlannedSecret>,
    /// The Secrets that were asked for and cannot be rotated.
    pub refused: Vec<(Id, Refusal)>,
    pub consumers: Consumers,
    /// What became of each Secret.
    pub results: Vec<(Id, RotationResult)>,
    pub log: RolloutLog,
    /// `None` until the end.
    pub ending: Option<RotationEnding>,
}

#[derive(Clone)]
pub struct PlannedSecret {
    pub id: Id,
    pub method: RotationMethod,
    /// There are none for a forced sync.
    pub keys: Vec<GivenKey>,
    /// Those among the ExternalSecrets to be forced that have a generator.
    pub generators: Vec<Id>,
    /// What the sync windows of each ExternalSecret to be forced say now.
    pub windows: Vec<(Id, Syncing)>,
}

#[derive(Clone)]
pub struct RotationEnding {
    pub leftovers: Leftovers,
    /// Every Secret and consumer that was not shown to be fresh.
    pub left: BTreeSet<Id>,
}

impl RotationEnding {
    pub fn is_clear(&self) -> bool {
        self.left.is_empty() && self.leftovers.is_empty()
    }
}

pub(super) fn render(page: &mut Page, rotation: &RotationReport) {
    for secret in &rotation.secrets {
        render_plan(page, secret);
    }
    for (id, why) in &rotation.refused {
        page.line(format!("{id}: cannot be rotated: {}", refusal(&id.name, why)));
    }
    render_consumers(page, &rotation.consumers);
    if rotation.wider_command.is_some() {
        page.blank_line();
    }
    render_wider_command(page, rotation.wider_command.as_ref());
    if !rotation.results.is_empty() {
        page.blank_line();
    }
    for (id, results) in &rotation.results {
        page.line(match results {
            RotationResult::Changed(change) => format!("{id} has new data in {}.", some_of(&change.keys)),
            RotationResult::AlreadyCurrent => {
                format!("{id} synced after the others changed, and its data stayed the same.")
            }
            RotationResult::NotSynced => format!("{id} has not synced, and may still have the old data."),
            RotationResult::Failed(cause) => format!("{id} may still have the old data: {cause}"),
        });
    }
    rotation.log.render(page);
    let Some(ending) = &rotation.ending else { return };
    render_leftovers(page, &ending.leftovers);
    let (place, data) = (&rotation.place, rotated_data(rotation));
    let suspicions: Vec<_> = rotation.secrets.iter().flat_map(only_added).collect();
    if !ending.is_clear() {
        page.paragraph("", "", format!("Do not revoke yet: older data of {data} may still be in use in {place}."));
    } else if suspicions.is_empty() {
        if ending.leftovers.has_no_reader {
            page.paragraph("", "", API_READERS);
        }
        page.paragraph("", "", format!("Every consumer is fresh: no container in {place} holds older data of {data}."));
    } else {
        page.paragraph("", "", format!("No container in {place} that reads {data} started without it."));
    }
    for suspicion in suspicions {
        page.line(suspicion);
    }
}

/// Such as "password in Secret db".
fn rotated_data(rotation: &RotationReport) -> String {
    match (&rotation.secrets[..], rotation.refused.len()) {
        ([PlannedSecret { id, method: RotationMethod::Write(keys), .. }], _) => {
            format!("{} in Secret {}", some_of(keys), id.name)
        }
        ([only], 0) => format!("Secret {}", only.id.name),
        (secrets, refused) => format!("these {} Secrets", secrets.len() + refused),
    }
}

fn render_plan(page: &mut Page, secret: &PlannedSecret) {
    page.line(match &secret.method {
        RotationMethod::Write(_) => {
            let describe =
                |key: &GivenKey| if key.is_new() { format!("{} (a new key)", key.name) } else { key.name.clone() };
            format!("{}: new values for {}", secret.id, secret.keys.iter().map(describe).collect::<Vec<_>>().join(", "))
        }
        RotationMethod::ForceSync(writers) => {
            let names: Vec<_> = writers.iter().map(|id| &*id.name).collect();
            format!("{}: a forced sync of ExternalSecret {}", secret.id, names.join(", "))
        }
    });
    for writer in &secret.generators {
        page.line(format!(
            "The generator of {writer} will make a new value. Keys that it fetches may stay as they are."
        ));
    }
    for (writer, syncing) in &secret.windows {
        let state = match syncing {
            Syncing::Allowed => continue,
            Syncing::Forbidden => "is closed",
            Syncing::Unknown => "may be closed",
        };
        page.line(format!("warning: the sync window of {writer} {state} (spec.syncWindows); a forced sync ignores it"));
    }
}

/// A misspelt key is added beside the real one, which keeps its old value.
fn only_added(secret: &PlannedSecret) -> Vec<String> {
    if secret.keys.iter().any(GivenKey::replaces_a_value) {
        return Vec::new();
    }
    let warning = |key: &GivenKey| {
        let (id, name, closest) = (&secret.id, &key.name, key.closest_existing()?);
        Some(format!("warning: no existing key of {id} changed, and {name} was added. Did you mean {closest}?"))
    };
    secret.keys.iter().filter_map(warning).collect()
}

fn render_consumers(page: &mut Page, consumers: &Consumers) {
    let followed = consumers.followed.iter().map(|consumer| (&consumer.target.id, expectation(consumer)));
    let others = consumers.others.iter().map(|(id, reason)| (id, no_rollout(*reason)));
    let mut lines: Vec<_> = followed.chain(others).collect();
    lines.sort();
    if lines.is_empty() {
        page.section("Consumers", ["none"]);
    }
    page.section("Consumers", lines.iter().map(|(id, text)| format!("{id}: {text}")));
}

fn expectation(consumer: &FollowedConsumer) -> String {
    let text = match &consumer.expectation {
        Expectation::Delivered => {
            "the installed secretwire will restart it in its turn, if it reads a key that changes"
        }
        Expectation::PairedWithoutReloader | Expectation::MayBePaired | Expectation::Unpaired
            if consumer.serve_delay.is_some() =>
        {
            return format!(
                "healing will restart it after {}, unless Reloader does",
                span(consumer.serve_delay.unwrap_or_default())
            );
        }
        Expectation::KeepsOldData(reason) => return format!("will keep the old data, as {reason}"),
        Expectation::ReloaderRestarts => "Reloader will restart it",
        Expectation::ReloaderRestartsAfterPause => "Reloader will restart it when its pause-period ends",
        Expectation::AwaitsPromotion => "paired, but it keeps its old pods until someone promotes the new ones",
        Expectation::PairedWithoutReloader if consumer.may_restart => {
            "paired, but no Reloader was found; secretwire will restart it if none does"
        }
        Expectation::PairedWithoutReloader => "paired, but no Reloader was found",
        Expectation::MayBePaired if !consumer.may_restart => {
            "not paired, but Reloader restarts it if a webhook adds match in the write that rotates"
        }
        Expectation::MayBePaired | Expectation::Unpaired if consumer.may_restart => "secretwire will restart it",
        Expectation::MayBePaired | Expectation::Unpaired => "not paired, and secretwire will not restart it",
    };
    text.to_owned()
}

fn no_rollout(reason: NoRollout) -> String {
    let text = match reason {
        NoRollout::OtherKeys { is_paired: false } => "reads no key that changes, and needs no restart",
        NoRollout::OtherKeys { is_paired: true } => "reads no key that changes, but is paired with the whole Secret",
        NoRollout::RereadsFiles => "rereads its files, and needs no restart",
        NoRollout::CheckDisabled => "secretwire will not restart it, as the rotation check is disabled",
        NoRollout::NotOurs => NOT_OURS,
    };
    text.to_owned()
}

/// Why the Secret with this name cannot be rotated.
pub fn refusal(name: &str, refusal: &Refusal) -> String {
    match refusal {
        Refusal::Missing => format!("Secret {name} does not exist yet"),
        Refusal::Immutable => format!("Secret {name} is immutable"),
        Refusal::WouldBeOverwritten(writer) => format!(
            "ExternalSecret {} would overwrite these values; change them at the provider, and rotate with none",
            writer.name
        ),
        Refusal::CannotBeForced { writer, setting } => {
            format!("ExternalSecret {} cannot be forced to sync, as it has {setting}", writer.name)
        }
        Refusal::WouldRegenerate(writer) => format!(
            "a forced sync would also make the generator of ExternalSecret {} replace its value; name the ExternalSecret that you mean to rotate",
            writer.name
        ),
        Refusal::Pinned(writer) => {
            format!("ExternalSecret {} pins a version of the remote key; set that to the new one", writer.name)
        }
        Refusal::ManagedBy(producer) => format!(
            "{producer} manages Secret {name}; rotate it there, and then run secretwire restart with its --secrets"
        ),
        Refusal::Orphaned => format!(
            "Secret {name} has ESO's markers, but no ExternalSecret writes it; remove them to make it a plain one"
        ),
        Refusal::NeedsValues => {
            format!("Secret {name} is a plain one; give its new values with --from-file or --from-stdin")
        }
    }
}
