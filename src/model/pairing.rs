//! The one answer to "does Reloader, or else delivery, restart this workload when this Secret rotates?". Admission and every command ask
//! it here, about the annotations as they are or as they would be after some change.

pub mod no_reloader;
mod obstacle;
mod opt_out;
pub mod restart_loop;

pub use self::obstacle::{Obstacle, misread_value, obstacle, obstacle_to_others};
pub use self::opt_out::{OptOut, excluded_by, rereads_files, secret_opt_out, workload_opt_out};
use crate::model::pairing::restart_loop::{looping_keys, would_loop};
use crate::model::policy::{Context, ReloaderSearch};
use crate::model::reloader::rules::{AnnotationMap, AnnotationMaps, Rule, Trigger, WatchedType};
use crate::model::resource::annotations::{Annotation, AnnotationKeys, Annotations, looks_true};
use crate::model::resource::producer::Producer;
use crate::model::resource::restarter::OtherRestarter;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pairing {
    /// Reloader restarts it by this rule. That holds whatever else the annotations seem to say.
    Restarts(Rule),
    /// `serve` restarts it, and Reloader does not.
    Delivered,
    /// The program that writes the Secret restarts it, and nothing else does.
    ByProducer,
    OptedOut(OptOut),
    Unpaired(Gap),
    /// The workload has `search`, and we cannot tell whether the Secret has `match`.
    Unknown(PairingDoubt),
}

/// Why Reloader leaves a workload running although nobody asked it to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gap {
    NoSearch,
    /// The workload has `search`.
    NoMatch,
    /// Likewise, and we add no `match`, as that would start a restart loop.
    UnstableData,
    /// It has no `search`, and adding one would change what its other annotations do.
    CannotAddSearch(Obstacle),
    /// Reloader reads this annotation of the workload as false, which is not what its author meant.
    MisreadOnWorkload(Annotation),
    MisreadMatch,
    UnseenReference,
    /// Each run of a Job reads the Secret afresh.
    Job,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PairingDoubt {
    /// The Secret does not exist yet, and ESO will render its annotations from a template.
    RenderedByEso,
    /// Secrets cannot be listed, and no ExternalSecret gives this one `match`.
    SecretHidden,
}

impl Pairing {
    /// As reports in JSON have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Restarts(_) | Self::Delivered | Self::ByProducer => "paired",
            Self::OptedOut(_) => "opted-out",
            Self::Unpaired(_) => "unpaired",
            Self::Unknown(_) => "unknown",
        }
    }

    pub fn restarts(self) -> bool {
        matches!(self, Self::Restarts(_) | Self::Delivered | Self::ByProducer)
    }
}

/// A workload and one Secret that it references, with the annotations to judge them by.
#[derive(Clone)]
pub struct Pair<'a> {
    pub workload: &'a Workload,
    pub secret: &'a SecretWithWriters,
    /// Those of the workload's metadata.
    pub on_workload: &'a Annotations,
    pub on_secret: Annotations,
}

impl<'a> Pair<'a> {
    /// As the next rotation would find them.
    pub fn new(workload: &'a Workload, secret: &'a SecretWithWriters) -> Self {
        Self { workload, secret, on_workload: &workload.annotations, on_secret: secret.annotations() }
    }

    /// With `match` on the Secret, unless it opts out or would loop. What else is then missing is the workload's to mend.
    pub fn given_match(mut self, cx: &Context) -> Self {
        // A workload that the producer restarts calls for no `match`, although the webhook would add one.
        if cx.delivers_secret(self.secret) || (!cx.inject && self.workload.is_restarted_by_producer(&self.secret.name))
        {
            return self;
        }
        if would_loop(self.secret) {
            self.on_secret.put(Annotation::Match, self.secret.own_annotations().get(Annotation::Match));
        } else if secret_opt_out(&self.on_secret).is_none() {
            self.on_secret.put(Annotation::Match, Some("true"));
        }
        self
    }

    pub fn pairing(&self, cx: &Context) -> Pairing {
        match self.pairing_without_producer(cx) {
            Pairing::Unpaired(_) if self.workload.is_restarted_by_producer(&self.secret.name) => Pairing::ByProducer,
            pairing => pairing,
        }
    }

    /// As the webhook sees it, which does not read the producer's resources.
    pub fn pairing_without_producer(&self, cx: &Context) -> Pairing {
        if !cx.delivers_secret(self.secret) {
            return self.by_reloader(cx);
        }
        // Our `match` comes off in the write that rotates, at the latest.
        let pair = Self { on_secret: self.on_secret.without_ours(Annotation::Match), ..self.clone() };
        let is_reloader_gone = || {
            cx.visibility.reloader == ReloaderSearch::Complete
                && no_reloader::why(self.workload, self.secret, cx).is_some()
        };
        match pair.by_reloader(cx) {
            kept @ Pairing::OptedOut(_) => kept,
            kept @ Pairing::Restarts(_) if !is_reloader_gone() => kept,
            _ if self.suits_delivery(cx) => Pairing::Delivered,
            Pairing::Unpaired(_) if self.reads_looping_key() => Pairing::Unpaired(Gap::UnstableData),
            kept => kept,
        }
    }

    /// Whether `serve` could tell when it needs a restart, and could make one.
    pub fn suits_delivery(&self, cx: &Context) -> bool {
        cx.of_serve().is_some_and(|serve| serve.policy.covers(self.workload))
            && self.workload.consumes(&self.secret.name)
            && rereads_files(self.workload, &self.secret.name).is_none()
            && !self.reads_looping_key()
    }

    fn reads_looping_key(&self) -> bool {
        let Some(reference) = self.workload.reference(&self.secret.name) else { return false };
        looping_keys(self.secret).iter().any(|key| key.as_deref().is_none_or(|key| reference.keys.includes(key)))
    }

    fn by_reloader(&self, cx: &Context) -> Pairing {
        if let Some(opt_out) = self.refusal_that_reloader_heeds(cx) {
            return Pairing::OptedOut(opt_out);
        }
        let trigger = self.trigger(cx);
        let by_others = || (0..cx.keys().others.len()).find_map(|place| self.rule_of_other(place, cx));
        if let Some(rule) = self.maps().rule(trigger).or_else(by_others) {
            return Pairing::Restarts(rule);
        }
        if self.workload.id.kind.is_job() {
            return Pairing::Unpaired(Gap::Job);
        }
        if let Some(opt_out) =
            excluded_by(self.workload, &self.secret.name).or_else(|| rereads_files(self.workload, &self.secret.name))
        {
            return Pairing::OptedOut(opt_out);
        }
        let only_lacks_match = !trigger.has_match && self.maps().rule(Trigger { has_match: true, ..trigger }).is_some();
        // `search: "true"` beside `auto: "false"` asks for restarts by `match` alone, and refuses only the others.
        let asks_for_match = only_lacks_match && !self.workload.is_ignored() && !self.workload.is_wired();
        if !asks_for_match && let Some(opt_out) = workload_opt_out(self.workload) {
            return Pairing::OptedOut(opt_out);
        }
        match secret_opt_out(&self.on_secret) {
            Some(OptOut::Secret(Annotation::Match))
                if self.on_secret.get(Annotation::Match).is_some_and(looks_true) =>
            {
                return Pairing::Unpaired(Gap::MisreadMatch);
            }
            Some(opt_out) => return Pairing::OptedOut(opt_out),
            None => {}
        }
        if !self.workload.consumes(&self.secret.name) {
            Pairing::Unpaired(Gap::UnseenReference)
        } else if !only_lacks_match {
            Pairing::Unpaired(self.gap_on_workload(cx))
        } else if cx.is_hidden(self.secret) {
            Pairing::Unknown(PairingDoubt::SecretHidden)
        } else if self.secret.has_unknown_annotations() {
            Pairing::Unknown(PairingDoubt::RenderedByEso)
        } else if would_loop(self.secret) {
            Pairing::Unpaired(Gap::UnstableData)
        } else {
            Pairing::Unpaired(Gap::NoMatch)
        }
    }

    /// The rule by which a Reloader with these keys restarts it. They are the namespace's own, or among its `others`.
    pub fn rule_under(&self, keys: &AnnotationKeys, cx: &Context) -> Option<Rule> {
        if keys.renamed == cx.keys().renamed {
            return self.maps().rule(self.trigger(cx));
        }
        self.rule_of_other(cx.keys().others.iter().position(|other| other == keys)?, cx)
    }

    fn rule_of_other(&self, place: usize, cx: &Context) -> Option<Rule> {
        let on_secret = self.on_secret.read_by_other(place);
        if on_secret.is_set(Annotation::Ignore) {
            return None;
        }
        let template = self.workload.template_annotations.read_by_other(place);
        let trigger = Trigger { has_match: on_secret.is_set(Annotation::Match), ..self.trigger(cx) };
        AnnotationMaps { metadata: self.on_workload.read_by_other(place), template }.rule(trigger)
    }

    /// Whether Reloader would restart it, were the reference of a kind that it sees.
    pub fn is_paired_on_paper(&self, cx: &Context) -> bool {
        self.maps().rule(Trigger { referenced: true, ..self.trigger(cx) }).is_some()
    }

    pub fn maps(&self) -> AnnotationMaps<'a> {
        AnnotationMaps { metadata: self.on_workload, template: &self.workload.template_annotations }
    }

    fn refusal_that_reloader_heeds(&self, cx: &Context) -> Option<OptOut> {
        let version = cx.reloader_version();
        if self.on_secret.is_set(Annotation::Ignore) && version.heeds_ignore() {
            return Some(OptOut::Secret(Annotation::Ignore));
        }
        let (place, annotations) = self.maps().exclude_list_in(WatchedType::Secret, version);
        annotations.lists(Annotation::SecretExclude, &self.secret.name).then_some(match place {
            AnnotationMap::Metadata => OptOut::Workload(Annotation::SecretExclude),
            AnnotationMap::Template => OptOut::PodTemplate(Annotation::SecretExclude),
        })
    }

    fn trigger(&self, cx: &Context) -> Trigger<'a> {
        let secret_labels = self.secret.stored.as_ref().map(|stored| &stored.labels);
        let (version, reference) = (cx.reloader_version(), self.workload.reference(&self.secret.name));
        Trigger {
            version,
            name: &self.secret.name,
            has_match: self.on_secret.is_set(Annotation::Match),
            referenced: reference.is_some_and(|reference| reference.seen || (reference.in_volume && version.is_v2())),
            auto_reload_all: cx.reloader.reloads_all(cx.namespace, cx.labels, secret_labels),
        }
    }

    fn gap_on_workload(&self, cx: &Context) -> Gap {
        if let Some(annotation) = misread_value(self.maps(), WatchedType::Secret, cx.reloader_version()) {
            return Gap::MisreadOnWorkload(annotation);
        }
        match obstacle(self.workload) {
            Some(Obstacle::BadSearch) | None => Gap::NoSearch,
            Some(obstacle) => Gap::CannotAddSearch(obstacle),
        }
    }
}

/// A program other than Reloader and secretwire that restarts the workload for this Secret.
pub fn other_restarter(workload: &Workload, secret: &SecretWithWriters) -> Option<OtherRestarter> {
    if workload.is_restarted_by_producer(&secret.name) {
        return Some(OtherRestarter::VaultSecretsOperator);
    }
    workload.other_restarters.iter().copied().find(|restarter| match restarter {
        OtherRestarter::Wave => workload.consumes(&secret.name),
        OtherRestarter::VaultSecretsOperator => {
            secret.stored.as_ref().is_some_and(|stored| stored.producers.has(Producer::VaultSecretsOperator))
        }
    })
}

/// Whether rotations of this Secret should restart its consumers through Reloader: it is managed, and does not opt out.
pub fn wants_restarts(secret: &SecretWithWriters, cx: &Context) -> bool {
    cx.is_managed(secret) && secret_opt_out(&secret.annotations()).is_none() && !cx.delivers_secret(secret)
}

#[cfg(test)]
mod tests;
