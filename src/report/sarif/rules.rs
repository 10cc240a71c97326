//! What code scanning shows about each finding code.

use crate::model::findings::code::Code;

pub struct Description {
    pub summary: &'static str,
    pub details: &'static str,
    /// It reads well both as text and as Markdown.
    pub help: &'static str,
}

#[deny(clippy::wildcard_enum_match_arm)]
pub fn describe(code: Code) -> Description {
    match code {
        Code::MissingSearch => Description {
            summary: "Nothing restarts the workload when its Secret rotates",
            details: "The workload consumes a managed Secret, and has no annotation that makes Reloader restart \
                it. Its pods keep the old credential after a rotation.",
            help: "Add Reloader's `search` annotation to the workload's own metadata, or run `secretwire check \
                --fix`.",
        },
        Code::MissingMatch => Description {
            summary: "The Secret lacks the annotation that its consumers search for",
            details: "A workload relies on Reloader's search annotation, and this managed Secret lacks match. A \
                rotation does not restart the workload.",
            help: "Add Reloader's `match` annotation to the ExternalSecret's metadata, or to its template if it \
                has one, or run `secretwire check --fix`.",
        },
        Code::CannotWire => Description {
            summary: "Nothing restarts the workload, and search would do harm",
            details: "Adding search would hide the pod template's Reloader annotations, or override an auto that \
                is false for another type.",
            help: "Name the Secret in Reloader's reload list, beside the workload's other Reloader annotations.",
        },
        Code::BadValue => Description {
            summary: "An annotation's value does not mean what it seems to",
            details: "The value looks true, and either Reloader reads it as false or the API server refuses it \
                because it is not a string.",
            help: "Write the value as `\"true\"`, in quotes.",
        },
        Code::BadPattern => Description {
            summary: "A reload list has an invalid regular expression",
            details: "An entry in a reload list is not a valid Go regular expression, which can crash Reloader for \
                everyone who relies on it.",
            help: "Correct the entry, or replace it with the plain name of the Secret.",
        },
        Code::NeverMatches => Description {
            summary: "An entry in one of Reloader's lists can never match",
            details: "Reloader compares each entry with the names of objects in the workload's own namespace. No name \
                has a slash, a space or a capital letter.",
            help: "Write each name without its namespace, and separate names by commas.",
        },
        Code::Shadowed => Description {
            summary: "Reloader ignores an annotation on the pod template",
            details: "Reloader reads the pod template's annotations only if the workload's metadata has none of \
                its own.",
            help: "Move the annotation to the workload's metadata.",
        },
        Code::Misplaced => Description {
            summary: "An annotation is in a place where it does nothing",
            details: "The annotation is a label, or is on an object or in a map where Reloader does not look for \
                it.",
            help: "Move it to the place that the message gives.",
        },
        Code::UnseenReference => Description {
            summary: "Reloader does not see how the workload refers to the Secret",
            details: "Reloader misses a volume that no container mounts, and the Secret of a storage driver.",
            help: "Name the Secret in Reloader's reload list.",
        },
        Code::WillNotRoll => Description {
            summary: "Kubernetes will keep the old pods after a restart",
            details: "The workload is paused, or has the OnDelete update strategy or a partition, so a new pod \
                template does not replace all of its pods.",
            help: "Use `RollingUpdate` with no partition, or resume the rollout.",
        },
        Code::MissingKey => Description {
            summary: "The workload requires a key that the Secret lacks",
            details: "The Secret, or its ExternalSecret, does not have a key that the workload requires, so its \
                next pod will not start.",
            help: "Supply the key, correct its name, or mark the reference `optional`.",
        },
        Code::DoubleRestart => Description {
            summary: "Two controllers restart the workload for one change",
            details: "Another restarter, such as Wave, acts on the same change of the Secret as Reloader does.",
            help: "Leave the restart to one of the two.",
        },
        Code::UnstableData => Description {
            summary: "The Secret's data changes at refreshes that rotate nothing",
            details: "A template function such as bcrypt gives another result each time. Wiring the Secret would \
                restart its consumers at each refresh.",
            help: "Keep the computed value at the provider, or add `match` on purpose and accept the restarts.",
        },
        Code::ConflictingWriters => Description {
            summary: "ExternalSecrets overwrite each other's data",
            details: "Two ExternalSecrets have one target, and a refresh of one undoes what the other wrote.",
            help: "Give each its own Secret, or use `creationPolicy: Merge` with different keys.",
        },
        Code::ImmutableSecret => Description {
            summary: "The Secret is immutable",
            details: "A rotation must delete it. Reloader does not react to that, and a rolling restart may \
                deliver the old data.",
            help: "Use a new name for each new value, or move to a mutable Secret under a new name.",
        },
        Code::BadAccept => Description {
            summary: "An annotation that should accept a finding does not",
            details: "The reason is missing, the end is not a date or a time, or a code is not known.",
            help: "Correct `secretwire.dev/accept`, `secretwire.dev/accept-reason` or `secretwire.dev/accept-until`.",
        },
        Code::RunsJob => Description {
            summary: "Reloader would run the job at each rotation",
            details: "A Job or CronJob has the search annotation, though each of its runs reads the Secret afresh.",
            help: "Remove the `search` annotation.",
        },
        Code::NoReloader => Description {
            summary: "No running Reloader would act on the rotation",
            details: "Reloader is not installed, has no replicas, or has flags that leave this namespace, Secret \
                or kind out.",
            help: "Install Reloader, or correct its Deployment.",
        },
        Code::SyncFailing => Description {
            summary: "The ExternalSecret is not Ready",
            details: "External Secrets Operator cannot sync the Secret, so rotations do not reach it.",
            help: "Run `kubectl describe externalsecret` to see why.",
        },
        Code::LaggingSecret => Description {
            summary: "A Secret lacks the newest value of its credential",
            details: "Another Secret that fetches the same remote key has changed, and this one has not synced since.",
            help: "Force a sync of its ExternalSecret, with the command that `secretwire audit` gives.",
        },
        Code::Stale => Description {
            summary: "A running container has old data",
            details: "The container started before the Secret's data changed.",
            help: "Run `secretwire restart`.",
        },
        Code::PossiblyStale => Description {
            summary: "A running container may have old data",
            details: "The Secret was written after the container started, and nothing records whether its data \
                changed.",
            help: "Run `secretwire restart --possibly-stale`.",
        },
        Code::SyncOverdue => Description {
            summary: "ESO has stopped syncing an ExternalSecret",
            details: "It has missed several refreshes, or its current spec has not been synced, so rotations may not reach its Secret.",
            help: "Check that ESO is running, and look at the ExternalSecret's Events.",
        },
        Code::Expiring => Description {
            summary: "A certificate is about to end",
            details: "A Secret holds a certificate that is about to end, or a running container may hold one that was replaced.",
            help: "Restart the container, or renew the certificate.",
        },
        Code::FailingAfterRotation => Description {
            summary: "Pods fail on a Secret's new data",
            details: "Containers that started after a rotation are not ready or keep exiting, and the workload was well before.",
            help: "Check the new value, or restore the old one. Until then, restart and revoke nothing.",
        },
        Code::RestartsOften => Description {
            summary: "Consumers restart at every refresh",
            details: "A generator or a VaultDynamicSecret keeps giving the Secret new data, and its consumers restart each time.",
            help: "If that is too often, lengthen `refreshInterval`, or set `refreshPolicy: OnChange`. For Vault, \
                lengthen the TTL of the role.",
        },
        Code::NeverRefreshes => Description {
            summary: "The ExternalSecret never refreshes",
            details: "With refreshInterval: 0, ESO syncs the Secret once, and no rotation at the provider reaches it.",
            help: "Set `refreshInterval` to a time such as `1h`. If one sync is meant, set `refreshPolicy: CreatedOnce`.",
        },
        Code::OperatorManaged => Description {
            summary: "An operator manages the workload",
            details: "The operator may restart the workload itself, or may revert Reloader's restart.",
            help: "Find out which it does, and opt the workload out if the operator restarts it.",
        },
    }
}
