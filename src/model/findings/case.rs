//! One object to be judged, with what every check needs to know around it.

use crate::model::credential::status::Status;
use crate::model::index::namespace::Namespace;
use crate::model::index::pods::PodGroup;
use crate::model::pairing::{Pair, Pairing, workload_opt_out};
use crate::model::policy::Context;
use crate::model::reloader::rules::AnnotationMaps;
use crate::model::resource::annotations::{Annotation, Annotations, looks_true};
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;
use crate::model::staleness::pods::{PodStaleness, staleness_by_secret};
use crate::model::wiring;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Audience {
    /// Someone who is applying the object. They also hear of faults that it brings about in other objects.
    Admission,
    /// The Events and metrics of `serve`.
    Reconciler,
    /// The reader of `audit`, `explain` or `check`.
    Report,
}

pub struct Case<'a> {
    pub object: &'a Object,
    /// Each Secret that the object references, writes or is.
    pub secrets: &'a [SecretWithWriters],
    /// Has the consumers of those Secrets, and the pods.
    pub namespace: &'a Namespace,
    pub audience: Audience,
    pub cx: &'a Context<'a>,
    /// Present when the object is a workload whose annotations are ours to judge.
    pub wired: Option<WiredWorkload<'a>>,
    /// Present when the object is a Secret or an ExternalSecret whose annotations are ours to judge.
    pub secret_source: Option<SecretSource<'a>>,
    /// Present when the object is a workload or some other owner of pods.
    pub pod_group: Option<PodGroup<'a>>,
    /// What those pods hold of each Secret that they read.
    pub staleness_by_secret: Vec<PodStaleness<'a>>,
    /// Of this one cluster. Admission and `check` do without.
    pub status: Option<&'a Status<'a>>,
}

/// A workload as it will be once wiring has done what it can.
pub struct WiredWorkload<'a> {
    pub workload: &'a Workload,
    pub metadata: Annotations,
    /// For each managed Secret, taking it to have `match`.
    pub pairings: Vec<(&'a SecretWithWriters, Pairing)>,
    /// Its owner has said no to restarts, so slips in its annotations cost nothing.
    pub opts_out: bool,
}

/// The object in which a Secret's annotations are written: the Secret, or an ExternalSecret that copies them to it.
pub struct SecretSource<'a> {
    pub id: &'a Id,
    pub secret: &'a SecretWithWriters,
    /// The annotations that this object is responsible for.
    pub own: Annotations,
    /// Its labels that are named like annotations, where the Secret has no such annotation.
    pub mislabelled: Annotations,
}

impl<'a> Case<'a> {
    pub fn new(
        object: &'a Object,
        secrets: &'a [SecretWithWriters],
        namespace: &'a Namespace,
        audience: Audience,
        cx: &'a Context<'a>,
    ) -> Self {
        let pod_group = namespace.pod_group(object);
        let staleness_by_secret =
            pod_group.as_ref().map(|group| staleness_by_secret(group, namespace, cx)).unwrap_or_default();
        let mut case = Self {
            pod_group,
            staleness_by_secret,
            object,
            secrets,
            namespace,
            audience,
            cx,
            status: None,
            wired: None,
            secret_source: None,
        };
        match (object, secrets.first()) {
            (Object::Workload(workload), _) => case.wired = WiredWorkload::of(workload, secrets, cx),
            (Object::Secret(_), Some(secret)) => case.secret_source = SecretSource::of_secret(secret, cx),
            (Object::ExternalSecret(writer), Some(secret)) => {
                case.secret_source = SecretSource::of_writer(writer, secret, cx)
            }
            _ => {}
        }
        case
    }

    pub fn knowing(self, status: &'a Status<'a>) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Those that findings may be about, each with the pods and the status that they are judged by.
    pub fn checked_secrets(&self) -> impl Iterator<Item = (&Status<'a>, &PodGroup<'a>, &PodStaleness<'a>)> {
        let checked = self.staleness_by_secret.iter().filter(|staleness| staleness.exemption.is_none());
        checked.filter_map(|staleness| Some((self.status?, self.pod_group.as_ref()?, staleness)))
    }

    pub fn workload(&self) -> Option<&'a Workload> {
        match self.object {
            Object::Workload(workload) => Some(workload),
            _ => None,
        }
    }

    /// The ExternalSecret and its target, unless it is being deleted.
    pub fn writer(&self) -> Option<(&'a ExternalSecret, &'a SecretWithWriters)> {
        match self.object {
            Object::ExternalSecret(writer) if !writer.deleting => Some((writer, self.secrets.first()?)),
            _ => None,
        }
    }

    /// The Secret that the object is or writes, unless the object is being deleted.
    pub fn target(&self) -> Option<&'a SecretWithWriters> {
        match self.object {
            Object::Secret(stored) if !stored.deleting => self.secrets.first(),
            _ => self.writer().map(|(_, target)| target),
        }
    }

    pub fn key(&self, annotation: Annotation) -> String {
        self.cx.key(annotation).to_owned()
    }
}

impl<'a> WiredWorkload<'a> {
    fn of(workload: &'a Workload, secrets: &'a [SecretWithWriters], cx: &Context) -> Option<Self> {
        if !cx.policy.covers(workload) || workload.deleting || workload.is_ignored() {
            return None;
        }
        let metadata = wiring::after(&workload.annotations, wiring::plan_workload(workload, secrets, cx).as_ref());
        let opts_out = workload_opt_out(workload).is_some();
        let mut pairings = Vec::new();
        for secret in secrets.iter().filter(|secret| cx.is_managed(secret) && !secret.annotations().is_ignored()) {
            let pair = Pair { on_workload: &metadata, ..Pair::new(workload, secret) };
            pairings.push((secret, pair.given_match(cx).pairing(cx)));
        }
        Some(Self { workload, metadata, pairings, opts_out })
    }

    pub fn maps(&self) -> AnnotationMaps<'_> {
        AnnotationMaps { metadata: &self.metadata, template: &self.workload.template_annotations }
    }
}

impl<'a> SecretSource<'a> {
    fn of_secret(secret: &'a SecretWithWriters, cx: &Context) -> Option<Self> {
        let stored = secret.stored.as_deref()?;
        if stored.deleting || stored.annotations.is_ignored() {
            return None;
        }
        let mut own = wiring::after(&stored.annotations, wiring::plan_secret(secret, cx).as_ref());
        let mut mislabelled = stored.mislabelled.without(&own);
        // What ESO copied is reported on the ExternalSecret, where it can be fixed.
        for writer in &secret.writers {
            own = own.without(&writer.copied);
            mislabelled = mislabelled.without(&writer.mislabelled);
        }
        Some(Self { id: &stored.id, secret, own, mislabelled })
    }

    fn of_writer(writer: &'a ExternalSecret, secret: &'a SecretWithWriters, cx: &Context) -> Option<Self> {
        if writer.deleting || writer.copied.is_ignored() || !cx.policy.producers.covers_eso() {
            return None;
        }
        let mut own = writer.copied.clone();
        if cx.inject && !own.has(Annotation::Match) && writer.annotations.get(Annotation::Match).is_none_or(looks_true)
        {
            own.put(Annotation::Match, Some("true"));
        }
        Some(Self { id: &writer.id, secret, mislabelled: writer.mislabelled.without(&own), own })
    }
}
