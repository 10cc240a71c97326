//! What to do about a finding, and the one place where that is put into words.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use crate::model::pairing::OptOut;
use crate::model::reloader::rules::AnnotationMap;
use crate::model::resource::annotation_source::AnnotationSource;
use crate::model::resource::external_secret::ForceMethod;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::restarter::{OtherRestarter, WAVE_ANNOTATION};
use crate::model::resource::workload::RolloutBlock;
use crate::model::staleness::NoRestart;
use crate::model::text::{quote, some_of};

/// Each `key` is an annotation's key as this cluster's Reloader has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fix {
    /// Set an annotation to "true" in the map at this path of the finding's subject.
    AddAnnotation {
        key: String,
        path: &'static str,
    },
    /// Likewise in an object's metadata, for a message that may be shown with another object.
    Annotate {
        object: Id,
        key: String,
    },
    /// Likewise in another object, which would overwrite an annotation on the finding's subject.
    AnnotateSource {
        key: String,
        source: AnnotationSource,
    },
    /// Likewise on a Secret that no manifest has.
    AnnotateInCluster {
        secret: Arc<str>,
        key: String,
    },
    /// An edit that would make this ExternalSecret's generator replace the value, and what does the job without that.
    Regenerates {
        writer: Id,
        edit: Box<Fix>,
        instead: Option<Box<Fix>>,
    },
    /// Name Secrets in the reload list, which pairs them and changes nothing else.
    ListSecrets {
        key: String,
        secrets: Vec<Arc<str>>,
        place: AnnotationMap,
        list_exists: bool,
    },
    SetToTrue {
        key: String,
        value: String,
    },
    Quote {
        key: String,
        value: String,
    },
    CorrectPattern {
        key: String,
        entry: String,
    },
    Move {
        key: String,
        to: Destination,
    },
    Remove {
        key: String,
    },
    ReplaceAnnotation {
        key: String,
        with: String,
    },
    Unlist {
        key: String,
        secret: Arc<str>,
    },
    Unpair {
        search: String,
        secret: Arc<str>,
    },
    NarrowReloader,
    DeletePods {
        workload: Id,
        pods: Vec<Arc<str>>,
        cause: NoUseRestarting,
    },
    /// A restart during which the workload has no pod, although a change of its pod template would keep one.
    WithDowntime(Box<Fix>),
    Unblock(RolloutBlock),
    /// Have Reloader restart a Rollout's pods, in place of starting its steps.
    RestartInPlace {
        key: String,
    },
    /// Take a function out of an ExternalSecret's template.
    AvoidFunction(&'static str),
    SeparateWriters([Arc<str>; 2]),
    MendOrAcceptRestarts {
        mend: Box<Fix>,
        add_match: Box<Fix>,
    },
    /// `key` is that of the exclude list.
    KeepOneRestarter {
        other: OtherRestarter,
        key: String,
        secret: Arc<str>,
    },
    SupplyKeys {
        keys: KeyList,
        workload: Id,
    },
    ExcludeFromJob {
        key: String,
        secret: Arc<str>,
    },
    InstallReloader,
    StartReloader(Id),
    LabelForReloader,
    SetReloaderFlag(&'static str),
    DescribeExternalSecret(Id),
    /// `flags` make the command cover the same cluster and objects as whatever found this.
    Restart {
        workload: Id,
        flags: String,
        possibly_stale: bool,
    },
    ReplacePods(NoRestart),
    AwaitDelivery,
    /// A restart that its owners have asked us not to make unasked.
    Overrule(OptOut, Box<Fix>),
    /// For pods that we never restart or delete: those of a Job, of a kind that we do not know, or of no owner.
    LeaveToOwner(Id),
    /// Get past a kubelet's copy of an immutable Secret.
    EvadeCache,
    /// For a workload that `secretwire restart` passes over.
    RestartByHand(Id),
    AvoidImmutable,
    /// `flags` make kubectl talk to the same cluster.
    ForceSync {
        writer: Id,
        method: ForceMethod,
        flags: String,
    },
    /// For an ExternalSecret that never rewrites its Secret.
    Recreate(Id),
    WriteSecret(Id),
    RotateAtProvider {
        then: Box<Fix>,
    },
    /// For an ExternalSecret that `--remote-key` takes in, and that may fetch from another store than the user means.
    OrNarrowTo {
        fix: Box<Fix>,
        store: Box<str>,
    },
    /// For a Secret or a ConfigMap that has the old value.
    ReplaceValue,
    /// For a pod spec that has it.
    MoveToSecret,
    /// To the Secret that has taken the place of theirs.
    MoveConsumers(Id),
    /// For a workload that fails on this Secret's new data.
    CheckValue(Arc<str>),
    /// For one that would, as this other one does.
    HoldRestart(Id),
    CheckEso(Id),
    RenewCertificate,
    MovePin,
    AwaitCopy,
    Wait,
    GiveReason,
    CorrectDate,
    /// With the closest code.
    CorrectCode(&'static str),
    RefreshLessOften,
    FindWhatChangesIt,
    CheckOperator,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Destination {
    FromLabelsToAnnotations,
    FromTemplateToMetadata,
    Workload,
    Secret,
    /// For Reloader's `ignore`, which on a workload was probably meant as ours.
    SecretOrOurIgnore,
    Path(&'static str),
    Source(AnnotationSource),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NoUseRestarting {
    StuckPod,
    Undone,
}

/// Some keys of a Secret, of which only the first is named.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyList {
    pub first: String,
    pub more: usize,
}

impl Fix {
    /// The command that its words end in.
    pub fn final_command(&self) -> Option<String> {
        match self {
            Self::Overrule(_, fix) | Self::WithDowntime(fix) => fix.final_command(),
            _ => self.command(),
        }
    }

    /// Without the warnings that are wrapped around it.
    pub fn last_step(&mut self) -> &mut Self {
        match self {
            Self::Overrule(_, fix) | Self::WithDowntime(fix) => fix.last_step(),
            _ => self,
        }
    }

    /// For a fix that is one command to run.
    pub fn command(&self) -> Option<String> {
        match self {
            Self::Restart { workload, flags, possibly_stale } => {
                let widening = if *possibly_stale { " --possibly-stale" } else { "" };
                let kind = workload.kind.name().to_lowercase();
                Some(format!("secretwire restart {kind}/{} -n {}{flags}{widening}", workload.name, workload.namespace))
            }
            Self::ForceSync { writer: Id { namespace, name, .. }, method, flags } => {
                let object = format!("externalsecret/{name} -n {namespace}{flags}");
                Some(match method {
                    ForceMethod::Annotation => format!("kubectl annotate {object} --overwrite force-sync=$(date +%s)"),
                    ForceMethod::Status => format!(
                        "kubectl patch {object} --subresource status --type merge -p '{}'",
                        method.patch(Timestamp::UNIX_EPOCH)
                    ),
                })
            }
            _ => None,
        }
    }
}

impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AddAnnotation { key, path } => write!(f, "add {key}: \"true\" to {path}"),
            Self::Annotate { object, key } => {
                write!(f, "annotate {} {} with {key}: \"true\"", object.kind, object.name)
            }
            Self::AnnotateSource { key, source } => write!(f, "add {key}: \"true\" to {source}"),
            Self::AnnotateInCluster { secret, key } => {
                write!(f, "annotate Secret {secret} itself with {key}: \"true\"")
            }
            // The warning comes first, because kubectl is given only the beginning of a long text.
            Self::Regenerates { writer, edit, instead } => {
                write!(f, "any edit of {} {} makes its generator replace the value, so ", writer.kind, writer.name)?;
                if let Some(instead) = instead {
                    write!(f, "{instead}; or, ")?;
                }
                write!(f, "only when you mean to rotate it, {edit}")
            }
            Self::ListSecrets { key, secrets, place, list_exists } => {
                let map = if *place == AnnotationMap::Template { "the pod template" } else { place.path() };
                let names = secrets.join(",");
                if *list_exists {
                    write!(f, "add {names} to {key} in {map}")
                } else {
                    write!(f, "add {key}: \"{names}\" to {map}")
                }
            }
            Self::SetToTrue { key, value } => write!(f, "change {key} from {} to \"true\"", quote(value)),
            Self::Quote { key, value } => write!(f, "write {key}: \"{value}\", in quotes"),
            Self::CorrectPattern { key, entry } => {
                write!(f, "correct the regular expression {} in {key}", quote(entry))
            }
            Self::Move { key, to } => write!(f, "move {key} {to}"),
            Self::Remove { key } => write!(f, "remove {key}"),
            Self::RestartInPlace { key } => write!(f, "add {key}: restart to metadata.annotations"),
            Self::AvoidFunction(function) => write!(f, "replace {function} with a value kept at the provider"),
            Self::SeparateWriters([first, second]) => {
                write!(f, "give {first} and {second} a target each, or creationPolicy: Merge and different keys")
            }
            Self::MendOrAcceptRestarts { mend, add_match } => {
                write!(f, "{mend}, or accept the restarts and {add_match}")
            }
            Self::KeepOneRestarter { other, key, secret } => {
                write!(f, "add {secret} to {key}, or ")?;
                match other {
                    OtherRestarter::Wave => write!(f, "remove Wave's {WAVE_ANNOTATION}"),
                    OtherRestarter::VaultSecretsOperator => {
                        f.write_str("take the workload out of rolloutRestartTargets")
                    }
                }
            }
            Self::ReplaceAnnotation { key, with } => write!(f, "replace {key} with {with}"),
            Self::Unlist { key, secret } => write!(f, "take {secret} out of {key}"),
            Self::Unpair { search, secret } => {
                write!(f, "remove its {search}, or if a ConfigMap needs that, the match of Secret {secret}")
            }
            Self::NarrowReloader => {
                f.write_str("run Reloader without --auto-reload-all, or keep it out of this namespace")
            }
            Self::DeletePods { workload, pods, cause: NoUseRestarting::StuckPod } => {
                write!(
                    f,
                    "run kubectl delete pod -n {} {}, as {}",
                    workload.namespace,
                    pods.join(" "),
                    NoRestart::StuckPod
                )
            }
            Self::DeletePods { workload, pods, cause: NoUseRestarting::Undone } => write!(
                f,
                "restart it through the operator or the tool that undoes our patch, or delete its pods in {} one by one: {}",
                workload.namespace,
                some_of(pods)
            ),
            Self::WithDowntime(fix) => {
                write!(f, "scale it to two replicas first, as restartAt takes its only pod down; then {fix}")
            }
            Self::Unblock(block) => f.write_str(match block {
                RolloutBlock::OnDelete => "use RollingUpdate in place of OnDelete, or delete the pods",
                RolloutBlock::Partition(_) => "set the partition to 0, or delete the pods below it",
                RolloutBlock::Paused => "end the pause with kubectl rollout resume",
                RolloutBlock::PausedUntil(_) => "end Reloader's expired pause with kubectl rollout resume",
            }),
            Self::SupplyKeys { keys, workload } => {
                write!(f, "supply {keys}, or stop requiring it in {} {}", workload.kind, workload.name)
            }
            Self::ExcludeFromJob { key, secret } => write!(f, "remove its search, or add {secret} to {key}"),
            Self::InstallReloader => {
                f.write_str("install Reloader, or check its RBAC and its flags for namespaces and Secrets")
            }
            Self::StartReloader(id) => write!(f, "see kubectl -n {} describe deployment {}", id.namespace, id.name),
            Self::LabelForReloader => f.write_str("give the Secret the labels that Reloader selects"),
            Self::SetReloaderFlag(flag) => write!(f, "run Reloader with --{flag}=true"),
            Self::DescribeExternalSecret(id) => {
                write!(f, "see kubectl -n {} describe externalsecret {}", id.namespace, id.name)
            }
            Self::Restart { .. } | Self::ForceSync { .. } => write!(f, "run {}", self.command().unwrap_or_default()),
            Self::Recreate(secret) => write!(f, "delete {secret}, so that ESO makes it again"),
            Self::WriteSecret(secret) => write!(f, "give {secret} the new value"),
            Self::RotateAtProvider { then } => {
                write!(f, "make sure that the provider has the new value under this remote key; then {then}")
            }
            Self::OrNarrowTo { fix, store } => {
                write!(f, "if you mean only the key in store {store}, add --store {store}; otherwise {fix}")
            }
            Self::ReplaceValue => f.write_str(
                "put the new value in its place, and restart the pods that read it; delete it only once none does",
            ),
            Self::MoveToSecret => f.write_str("take the value out of the spec, and read it from a Secret"),
            Self::MoveConsumers(secret) => write!(f, "have its consumers read Secret {} instead", secret.name),
            Self::CheckValue(secret) => write!(
                f,
                "check the new value of Secret {secret}, or restore the old one; until then, restart and revoke nothing"
            ),
            Self::HoldRestart(failing) => write!(
                f,
                "do not restart it while {failing} fails on the new value; check that value, or restore the old one"
            ),
            Self::CheckEso(id) => write!(
                f,
                "check that ESO is running, and see kubectl -n {} describe externalsecret {}",
                id.namespace, id.name
            ),
            Self::RenewCertificate => f.write_str("find out why whatever issues it has not renewed it"),
            Self::MovePin => f.write_str("set its version to the new one, or remove that field"),
            Self::AwaitCopy => f.write_str("let Reflector copy the source, or Flagger promote the canary"),
            Self::Wait => f.write_str("wait"),
            Self::AwaitDelivery => {
                f.write_str("wait for secretwire's delivery, which tries a new value on one consumer first")
            }
            Self::Overrule(opt_out, fix) => {
                write!(f, "{}; to restart it all the same, {fix}", NoRestart::OptedOut(*opt_out))
            }
            Self::ReplacePods(reason_not_to_restart) => {
                write!(f, "replace its pods yourself, as {reason_not_to_restart}")
            }
            Self::LeaveToOwner(Id { kind: Kind::Pod, .. }) => {
                f.write_str("no controller owns this pod: delete it and create it again")
            }
            Self::LeaveToOwner(owner) if owner.kind.is_job() => {
                write!(f, "let {} {} finish, or have its owner delete its pods or run it again", owner.kind, owner.name)
            }
            Self::LeaveToOwner(owner) => {
                write!(
                    f,
                    "have the controller of {} {} replace its pods, or delete them one by one",
                    owner.kind, owner.name
                )
            }
            Self::RestartByHand(id) => {
                let tool = if id.kind.is_custom() {
                    "argo rollouts restart "
                } else {
                    &format!("rollout restart {}/", id.kind.name().to_lowercase())
                };
                write!(f, "secretwire restart passes over it, so run kubectl {tool}{} -n {}", id.name, id.namespace)
            }
            Self::EvadeCache => f.write_str(
                "give the Secret a new name, or stop every pod that uses this one before you start any again; \
                 a rolling restart may deliver the old data",
            ),
            Self::AvoidImmutable => {
                f.write_str("use a new name for each new value, or move to a mutable Secret under a new name")
            }
            Self::GiveReason => f.write_str("say why in secretwire.dev/accept-reason"),
            Self::CorrectDate => f.write_str("write secretwire.dev/accept-until as YYYY-MM-DD, or as an RFC 3339 time"),
            Self::CorrectCode(closest) => write!(f, "correct secretwire.dev/accept; the closest code is {closest}"),
            Self::RefreshLessOften => f.write_str("lengthen refreshInterval, or use refreshPolicy: OnChange"),
            Self::FindWhatChangesIt => {
                f.write_str("find out what keeps changing it; secretwire explain shows which keys changed when")
            }
            Self::CheckOperator => f.write_str("check whether the operator restarts it when its Secrets change"),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::FromLabelsToAnnotations => f.write_str("from labels to annotations"),
            Self::FromTemplateToMetadata => f.write_str("from the pod template to the metadata"),
            Self::Workload => f.write_str("to the workload"),
            Self::Secret => f.write_str("to the Secret"),
            Self::SecretOrOurIgnore => f.write_str("to the Secret, or use secretwire.dev/ignore"),
            Self::Path(path) => write!(f, "to {path}"),
            Self::Source(source) => write!(f, "to {source}"),
        }
    }
}

impl fmt::Display for KeyList {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "key {}", quote(&self.first))?;
        if self.more > 0 {
            write!(f, " and {} more", self.more)?;
        }
        Ok(())
    }
}
