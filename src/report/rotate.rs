//! `rotate`'s part of a report, and its text.

use super::Report;
use super::restart::render_outcomes;
use super::text::Page;
use crate::model::resource::id::Id;
use crate::model::restart::consumers::{Consumer, Expectation};
use crate::model::restart::renewal::{GivenKey, Refusal, Renewal, Renewed};
use crate::model::restart::state::Outcome;
use crate::model::restart::sync_windows::Syncing;

#[derive(Clone, Default)]
pub struct Rotation {
    pub secrets: Vec<PlannedSecret>,
    pub consumers: Vec<Consumer>,
    /// What became of each Secret.
    pub renewed: Vec<(Id, Renewed)>,
    /// In the order in which they came.
    pub outcomes: Vec<(Id, Outcome)>,
    pub ending: Ending,
}

#[derive(Clone)]
pub struct PlannedSecret {
    pub id: Id,
    pub renewal: Renewal,
    /// There are none for a forced sync.
    pub keys: Vec<GivenKey>,
    /// What the sync windows of each ExternalSecret to be forced say now.
    pub windows: Vec<(Id, Syncing)>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Ending {
    #[default]
    NotYet,
    AllFresh,
    SomeLeft,
}

pub(super) fn render(page: &mut Page, report: &Report, rotation: &Rotation) {
    for secret in &rotation.secrets {
        render_plan(page, secret);
    }
    if rotation.consumers.is_empty() {
        page.section("Consumers", ["none"]);
    }
    page.section("Consumers", rotation.consumers.iter().map(expectation));
    page.section("Not followed", &report.unchecked);
    if !rotation.renewed.is_empty() {
        page.blank_line();
    }
    for (id, renewed) in &rotation.renewed {
        page.line(match renewed {
            Renewed::Changed(_) => format!("{id} has new data."),
            Renewed::AlreadyCurrent(_) => format!("{id} has synced since then, and its data did not change."),
            Renewed::NotSynced => format!("{id} has not synced, and may still have the old data."),
        });
    }
    render_outcomes(page, &rotation.outcomes);
    if rotation.ending == Ending::AllFresh {
        page.line("Every consumer is fresh.");
    }
    if rotation.ending != Ending::NotYet {
        for secret in &rotation.secrets {
            render_only_added(page, secret);
        }
    }
}

fn render_plan(page: &mut Page, secret: &PlannedSecret) {
    page.line(match &secret.renewal {
        Renewal::Write => {
            let describe =
                |key: &GivenKey| if key.is_new() { format!("{} (a new key)", key.name) } else { key.name.clone() };
            format!("{}: new values for {}", secret.id, secret.keys.iter().map(describe).collect::<Vec<_>>().join(", "))
        }
        Renewal::ForceSync(writers) => {
            let names: Vec<_> = writers.iter().map(|id| &*id.name).collect();
            format!("{}: a forced sync of ExternalSecret {}", secret.id, names.join(", "))
        }
    });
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
fn render_only_added(page: &mut Page, secret: &PlannedSecret) {
    if secret.keys.iter().any(GivenKey::replaces_a_value) {
        return;
    }
    for key in &secret.keys {
        if let Some(closest) = key.closest_existing() {
            let (id, name) = (&secret.id, &key.name);
            page.line(format!(
                "warning: no existing key of {id} changed, and {name} was added. Did you mean {closest}?"
            ));
        }
    }
}

fn expectation(consumer: &Consumer) -> String {
    let text = match &consumer.expectation {
        Expectation::KeepsOldData(reason) => &format!("will keep the old data, as {reason}"),
        Expectation::ReloaderRestarts => "Reloader will restart it",
        Expectation::PairedWithoutReloader if consumer.may_restart => {
            "paired, but no Reloader was found; secretwire will restart it if none does"
        }
        Expectation::PairedWithoutReloader => "paired, but no Reloader was found",
        Expectation::Unpaired if consumer.may_restart => "secretwire will restart it",
        Expectation::Unpaired => "not paired, and secretwire will not restart it",
    };
    format!("{}: {text}", consumer.target.id)
}

/// Why the Secret with this name cannot be rotated.
pub fn refusal(name: &str, refusal: &Refusal) -> String {
    match refusal {
        Refusal::Immutable => format!("Secret {name} is immutable"),
        Refusal::WouldBeOverwritten(writer) => format!(
            "ExternalSecret {} would overwrite these values; change them at the provider, and rotate with none",
            writer.name
        ),
        Refusal::CannotBeForced { writer, setting } => {
            format!("ExternalSecret {} cannot be forced to sync, as it has {setting}", writer.name)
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
