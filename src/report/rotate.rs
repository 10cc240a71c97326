//! `rotate`'s part of a report, and its text.

use serde::Serialize;

use super::Report;
use super::leftovers::{NOT_OURS, RolloutLog, render_wider_command};
use super::text::Page;
use super::wait::{WaitReport, render_evidence};
use crate::model::answers::wait::holders::HolderFate;
use crate::model::answers::wait::{Proves, Verdict};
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
    /// What else has a value that is likely to be replaced, and gets no new one from this rotation.
    pub copies: Vec<HolderFate>,
    /// What the first look could not see.
    pub unchecked: Vec<String>,
    /// What became of each Secret.
    pub results: Vec<(Id, RotationResult)>,
    pub log: RolloutLog,
    /// `None` until the end.
    pub ending: Option<Box<WaitReport>>,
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

/// One object's part in a rotation, in words.
#[derive(Serialize)]
pub struct Step {
    #[serde(flatten)]
    pub id: Id,
    plan: String,
    /// Empty where nothing has happened.
    outcome: String,
}

impl Step {
    pub(super) fn words(&self) -> String {
        if self.outcome.is_empty() { self.plan.clone() } else { format!("{}. Outcome: {}.", self.plan, self.outcome) }
    }
}

impl RotationReport {
    pub(super) fn steps(&self) -> Vec<Step> {
        let secrets = self.secrets.iter().map(|secret| (&secret.id, describe_method(secret)));
        let refused =
            self.refused.iter().map(|(id, why)| (id, format!("cannot be rotated: {}", refusal(&id.name, why))));
        let step = |(id, plan): (&Id, String)| {
            let of_secret =
                self.results.iter().find(|(other, _)| other == id).map(|(_, result)| describe_result(result));
            let of_consumer = self.log.outcomes.iter().rfind(|(other, _)| other == id).map(|(_, end)| end.to_string());
            Step { id: id.clone(), plan, outcome: of_secret.or(of_consumer).unwrap_or_default() }
        };
        secrets.chain(refused).chain(consumer_lines(&self.consumers)).chain(self.copy_lines()).map(step).collect()
    }

    /// The Secrets that may still have the old data.
    pub fn not_rotated(&self) -> impl Iterator<Item = &Id> {
        let behind =
            self.results.iter().filter(|(_, end)| matches!(end, RotationResult::NotSynced | RotationResult::Failed(_)));
        behind.map(|(id, _)| id).chain(self.refused.iter().map(|(id, _)| id))
    }

    fn copy_lines(&self) -> impl Iterator<Item = (&Id, String)> {
        self.copies
            .iter()
            .map(|copy| (&copy.id, format!("has a copy in {}, which you must replace", some_of(&copy.keys))))
    }
}

fn describe_result(result: &RotationResult) -> String {
    match result {
        RotationResult::Changed(change) => format!("has new data in {}", some_of(&change.keys)),
        RotationResult::AlreadyCurrent => "synced after the others changed, and its data stayed the same".to_owned(),
        RotationResult::NotSynced => "has not synced, and may still have the old data".to_owned(),
        RotationResult::Failed(cause) => format!("may still have the old data: {cause}"),
    }
}

pub(super) fn render(page: &mut Page, report: &Report, rotation: &RotationReport) {
    for secret in &rotation.secrets {
        render_plan(page, secret);
    }
    for (id, why) in &rotation.refused {
        page.line(format!("{id}: cannot be rotated: {}", refusal(&id.name, why)));
    }
    let consumers =
        Vec::from_iter(consumer_lines(&rotation.consumers).iter().map(|(id, text)| format!("{id}: {text}")));
    page.section("Consumers", if consumers.is_empty() { vec!["none".to_owned()] } else { consumers });
    page.section("Copies", rotation.copy_lines().map(|(id, text)| format!("{id}: {text}")));
    page.section("Cannot be searched", &rotation.unchecked);
    if rotation.wider_command.is_some() {
        page.blank_line();
    }
    render_wider_command(page, rotation.wider_command.as_ref());
    if !rotation.results.is_empty() {
        page.blank_line();
    }
    for (id, result) in &rotation.results {
        page.line(format!("{id} {}.", describe_result(result)));
    }
    rotation.log.render(page);
    let Some(ending) = &rotation.ending else { return };
    render_evidence(page, report, ending);
    let (place, data) = (&rotation.place, rotated_data(rotation));
    let suspicions: Vec<_> = rotation.secrets.iter().flat_map(only_added).collect();
    let last_line = match ending.verdict {
        _ if ending.result.proves == Proves::Revocation => ending.last_line(),
        Verdict::Clear if suspicions.is_empty() => {
            format!("Every consumer is fresh: no container in {place} holds older data of {data}.")
        }
        Verdict::Clear => format!("No container in {place} that reads {data} started without it."),
        Verdict::Held | Verdict::Unknown => {
            format!("Not up to date: older data of {data} may still be in use in {place}.")
        }
    };
    page.paragraph("", "", last_line);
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

fn describe_method(secret: &PlannedSecret) -> String {
    match &secret.method {
        RotationMethod::Write(_) => {
            let describe =
                |key: &GivenKey| if key.is_new() { format!("{} (a new key)", key.name) } else { key.name.clone() };
            format!("new values for {}", secret.keys.iter().map(describe).collect::<Vec<_>>().join(", "))
        }
        RotationMethod::ForceSync(writers) => {
            let names: Vec<_> = writers.iter().map(|id| &*id.name).collect();
            format!("a forced sync of ExternalSecret {}", names.join(", "))
        }
    }
}

fn render_plan(page: &mut Page, secret: &PlannedSecret) {
    page.line(format!("{}: {}", secret.id, describe_method(secret)));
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

fn consumer_lines(consumers: &Consumers) -> Vec<(&Id, String)> {
    let followed = consumers.followed.iter().map(|consumer| (&consumer.target.id, expectation(consumer)));
    let others = consumers.others.iter().map(|(id, reason)| (id, no_rollout(*reason)));
    let mut lines: Vec<_> = followed.chain(others).collect();
    lines.sort();
    lines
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
            "ExternalSecret {} would overwrite these values; change them at the provider, then run this again without --from-file or --from-stdin",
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
