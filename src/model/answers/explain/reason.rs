//! Why a rotation restarts a workload or misses it, in words.

use crate::model::effect::{Effect, Outcome};
use crate::model::pairing::{Gap, Obstacle, OptOut, Pair, Pairing, PairingDoubt};
use crate::model::policy::Context;
use crate::model::reloader::rules::{Rule, WatchedType};
use crate::model::resource::annotations::{Annotation, Annotations};
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;
use crate::model::text::quote;
use crate::model::wiring::will_add_match;

pub fn reason(workload: &Workload, secret: &SecretWithWriters, effect: &Effect, cx: &Context) -> String {
    let by_pairing = describe_pairing(&Pair::new(workload, secret), effect.pairing, cx);
    match &effect.outcome {
        Outcome::KeepsPods(kept_by) => format!("paired by {by_pairing}, but {kept_by}"),
        _ => by_pairing,
    }
}

fn describe_pairing(pair: &Pair, pairing: Pairing, cx: &Context) -> String {
    match pairing {
        Pairing::Restarts(rule) if pair.workload.id.kind.is_job() => {
            format!("{}, which runs the job", describe_rule(pair, rule))
        }
        Pairing::Restarts(rule) => describe_rule(pair, rule),
        Pairing::Delivered => "secretwire's delivery, for the keys that it reads".to_owned(),
        Pairing::ByProducer => "the rolloutRestartTargets of Vault Secrets Operator".to_owned(),
        Pairing::OptedOut(opt_out) => describe_opt_out(pair, opt_out, cx),
        Pairing::Unpaired(gap) => describe_gap(pair, gap, cx),
        Pairing::Unknown(PairingDoubt::SecretHidden) => {
            "the workload has search; whether the Secret has match is unknown, as you may not list Secrets".to_owned()
        }
        Pairing::Unknown(PairingDoubt::RenderedByEso) => {
            "the workload has search; whether the Secret gets match is unknown until ESO renders its annotations"
                .to_owned()
        }
    }
}

fn describe_rule(pair: &Pair, rule: Rule) -> String {
    let (place, _) = pair.maps().read_for(WatchedType::Secret);
    match rule {
        Rule::SearchAndMatch if !pair.on_secret.is_set(Annotation::Match) => {
            "search, and the match that secretwire will add to the Secret when it rotates".to_owned()
        }
        Rule::SearchAndMatch if pair.on_workload.is_ours(Annotation::Search) => {
            "search (added by secretwire) and match".to_owned()
        }
        Rule::SearchAndMatch => "search and match".to_owned(),
        Rule::ReloadList => format!("the reload list in {}", place.path()),
        Rule::Auto => format!("auto in {}", place.path()),
        Rule::AutoReloadAll => "Reloader's --auto-reload-all".to_owned(),
    }
}

fn describe_opt_out(pair: &Pair, opt_out: OptOut, cx: &Context) -> String {
    let (workload, secret) = (&pair.workload.id, pair.secret);
    match opt_out {
        OptOut::Workload(Annotation::ReloadsFiles) | OptOut::PodTemplate(Annotation::ReloadsFiles) => {
            format!(
                "it needs no restart, because it reads the Secret only as files and has {}",
                cx.key(Annotation::ReloadsFiles)
            )
        }
        OptOut::Workload(by) => {
            format!("this {} opts out by {}", workload.kind, spell(by, pair.on_workload, cx))
        }
        OptOut::PodTemplate(by) => {
            let annotation = spell(by, &pair.workload.template_annotations, cx);
            format!("this {} opts out by {annotation} on its pod template", workload.kind)
        }
        OptOut::Secret(by) => {
            let copier = secret.writers.iter().find(|writer| writer.copied.has(by));
            let origin = copier.map(|writer| format!(", from ExternalSecret {}", writer.id.name)).unwrap_or_default();
            format!("Secret {} opts out by {}{origin}", secret.name, spell(by, &pair.on_secret, cx))
        }
    }
}

/// An annotation with its value, as a manifest has it.
fn spell(annotation: Annotation, among: &Annotations, cx: &Context) -> String {
    format!("{}: {}", cx.key(annotation), quote(among.get(annotation).unwrap_or_default()))
}

fn describe_gap(pair: &Pair, gap: Gap, cx: &Context) -> String {
    match gap {
        Gap::Job => "each run of a job reads the Secret afresh".to_owned(),
        Gap::UnseenReference => "Reloader does not see this kind of reference".to_owned(),
        Gap::UnstableData => {
            "the Secret gets no match, as its data changes at refreshes that rotate nothing".to_owned()
        }
        Gap::NoMatch => "the workload has search, but the Secret lacks match".to_owned(),
        Gap::MisreadMatch => {
            format!("Reloader reads the Secret's {} as false", spell(Annotation::Match, &pair.on_secret, cx))
        }
        Gap::MisreadOnWorkload(annotation) => {
            let (_, annotations) = pair.maps().read_for(WatchedType::Secret);
            format!("Reloader reads the workload's {} as false", spell(annotation, annotations, cx))
        }
        Gap::CannotAddSearch(Obstacle::BadSearch) => describe_gap(pair, Gap::MisreadOnWorkload(Annotation::Search), cx),
        Gap::CannotAddSearch(Obstacle::Hides(other) | Obstacle::Overrides(other)) => {
            format!("it lacks search, and adding that would switch off its {}", cx.key(other))
        }
        Gap::NoSearch if pair.on_secret.is_set(Annotation::Match) => {
            "the Secret has match, but the workload lacks search".to_owned()
        }
        Gap::NoSearch if cx.is_hidden(pair.secret) || will_add_match(pair.secret, cx) => {
            "the workload lacks search".to_owned()
        }
        Gap::NoSearch => "neither search nor match is there".to_owned(),
    }
}
