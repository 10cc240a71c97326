//! The third link: nothing else in scope has the old value.
//!
//! A search settles that for objects. A container can still hold what an object had earlier, and where nothing tells
//! what that was, it is an assumption.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::proof::{Assumption, Blocker, BlockerState, GIVE_OLD_VALUE, Gaps, Link};
use super::rotated::give_new_value;
use crate::model::credential::ClusterView;
use crate::model::credential::follow::{Credential, Following, Relation};
use crate::model::credential::search::Search;
use crate::model::findings::advice;
use crate::model::findings::fix::Fix;
use crate::model::resource::data_keys::Presence;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::pod::SecretUse;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::producer::Producer;
use crate::model::staleness::container::JudgedPod;
use crate::model::staleness::pods::{PodStaleness, staleness_by_secret};
use crate::model::staleness::{CLOSE_CALL, Freshness};
use crate::model::text::some_of;

const RESTART: &str = "restart those pods, unless you know that it never did";

pub(super) fn search(credential: &Credential, following: &Following, gaps: &mut Gaps) {
    in_secrets(credential, gaps);
    if !following.has_old_value_to_search {
        let message = "no other Secret, ConfigMap or pod spec has the old value".to_owned();
        gaps.assumed.push(Assumption::new(Link::NoOtherHolder, message, GIVE_OLD_VALUE));
    }
    for (cluster, view) in credential.graph().clusters.iter().enumerate() {
        in_config_maps(cluster, credential, following, gaps);
        gaps.blockers.extend(in_specs(cluster, view));
        gaps.assumed.extend(in_volumes(cluster, credential));
        gaps.assumed.extend(in_containers_of_other_secrets(cluster, credential, following));
    }
}

fn in_secrets(credential: &Credential, gaps: &mut Gaps) {
    for member in credential.members.values() {
        let keys: Vec<Box<str>> =
            member.keys.iter().filter(|key| credential.has_old_value(key)).map(|key| key.name.clone()).collect();
        if !keys.is_empty() && !gaps.holds(member) {
            let fix = if member.writers.is_empty() { Fix::ReplaceValue } else { give_new_value(member, credential) };
            let message = format!("it has the old value in {}", some_of(&keys));
            gaps.blockers.push(Blocker {
                keys,
                ..Blocker::new(member.cluster, &member.id, BlockerState::OldValue, &member.id.name, message, fix)
            });
        }
    }
}

fn in_config_maps(cluster: usize, credential: &Credential, following: &Following, gaps: &mut Gaps) {
    let view = &credential.graph().clusters[cluster];
    let mut new_values = Search::default();
    for value in credential.new_values().into_iter().map(|(_, value)| value).filter(|value| value.is_distinctive()) {
        value.add_to(&mut new_values);
    }
    let had_old = following
        .had_old_value
        .keys()
        .filter(|(of, id)| *of == cluster && id.kind == Kind::ConfigMap)
        .map(|(_, id)| id);
    let has_new = view
        .values
        .config_maps
        .iter()
        .filter(|(_, found)| found.values.iter().any(|(_, value)| value.is_found_by(&new_values)));

    let involved = BTreeSet::from_iter(had_old.chain(has_new.map(|(id, _)| id)));
    let mut by_config_map = BTreeMap::from_iter(involved.iter().map(|&id| (id, Vec::new())));
    for (pod, of_pod) in view.values.references.iter().filter(|(_, of_pod)| of_pod.started.is_some()) {
        for (id, is_optional) in &of_pod.config_maps {
            let is_known = involved.contains(id) || view.values.config_maps.contains_key(id);
            if !is_optional || is_known || may_have_read_optional(cluster, pod, of_pod.started, credential) {
                by_config_map.entry(id).or_default().push((pod, of_pod));
            }
        }
    }

    let Gaps { blockers, assumed, .. } = gaps;
    for (id, readers) in by_config_map {
        let (found, readers) = (view.values.config_maps.get(id), readers.into_iter());
        let keys: Vec<Box<str>> = found
            .iter()
            .flat_map(|found| found.values.iter())
            .filter(|(_, value)| value.has_old)
            .map(|(key, _)| key.into())
            .collect();
        if !keys.is_empty() {
            let pods: Vec<_> = BTreeSet::from_iter(readers.map(|(pod, _)| pod.name.clone())).into_iter().collect();
            let restart =
                if pods.is_empty() { String::new() } else { format!(", and pods read it ({})", some_of(&pods)) };
            let message = format!("it has the old value in {}{restart}", some_of(&keys));
            blockers.push(Blocker {
                keys,
                pods,
                ..Blocker::new(cluster, id, BlockerState::OldValue, &Arc::default(), message, Fix::ReplaceValue)
            });
            continue;
        }
        let removed_by =
            following.had_old_value.get(&(cluster, id.clone())).and_then(|keys| keys.values().max().copied().flatten());
        // A container cannot start before the ConfigMap that it needs.
        let written = found.and_then(|found| {
            if found.is_as_created && removed_by.is_none() {
                Some(Timestamp::MIN)
            } else {
                found
                    .history
                    .as_ref()
                    .map(|history| history.latest().time())
                    .max(removed_by)?
                    .checked_add(CLOSE_CALL)
                    .ok()
            }
        });
        let older = readers.filter(|(_, of_pod)| written.is_none() || of_pod.started <= written).map(|(pod, _)| pod);
        if !involved.contains(id) {
            let pods = BTreeSet::from_iter(older.map(|pod| &pod.name));
            let cause = if found.is_some() { "has changed" } else { "may have gone" };
            let message = format!("it never had the old value, although it {cause} since {} started", some_of(&pods));
            let assumption = Assumption {
                may_end: true,
                ..Assumption::new(Link::NoOtherHolder, message, RESTART).about(cluster, id)
            };
            assumed.extend((!pods.is_empty()).then_some(assumption));
            continue;
        }
        for (owner, pods) in by_owner(view, older) {
            let message = format!("{} may have started before {id} lost the old value", some_of(&pods));
            blockers.push(Blocker {
                pods,
                ..Blocker::new(
                    cluster,
                    &owner,
                    BlockerState::PossiblyStale,
                    &Arc::default(),
                    message,
                    advice::restart_by_hand(&owner, &view.index.policy),
                )
            });
        }
    }
}

/// Whether a pod may have got the old value from an optional object or key that is missing now.
///
/// Nothing tells one that was deleted from one that never was, and many system pods name one that never was. So this
/// is only asked beside the credential's Secrets, of pods from before it changed, and a restart ends the doubt.
fn may_have_read_optional(cluster: usize, pod: &Id, started: Option<Timestamp>, credential: &Credential) -> bool {
    let mut beside_it =
        credential.members.values().filter(|member| member.cluster == cluster && member.id.namespace == pod.namespace);
    beside_it.any(|member| credential.last_change(member).is_some_and(|change| started < Some(change.time())))
}

/// A pod that reads no Secret may not be in the index, and then stands for itself.
fn by_owner<'a>(view: &ClusterView, pods: impl Iterator<Item = &'a Id>) -> BTreeMap<Id, Vec<Arc<str>>> {
    let mut by_owner = BTreeMap::<Id, Vec<_>>::new();
    for pod in BTreeSet::from_iter(pods) {
        let owner = view.index.namespace(&pod.namespace).subject_of_pod(&pod.name).map_or(pod, Object::id);
        by_owner.entry(owner.clone()).or_default().push(pod.name.clone());
    }
    by_owner
}

fn in_specs(cluster: usize, view: &ClusterView) -> Vec<Blocker> {
    let specs = &view.values.in_specs;
    let mut holders = by_owner(view, specs.keys().filter(|id| id.kind == Kind::Pod));
    for workload in specs.keys().filter(|id| id.kind != Kind::Pod) {
        holders.entry(workload.clone()).or_default();
    }
    let blocker = |(id, pods): (Id, Vec<Arc<str>>)| {
        let (message, fix) = match specs.get(&id) {
            Some(places) => (format!("its spec has the old value in {}", some_of(places)), Fix::MoveToSecret),
            None => (format!("the spec of {} has the old value", some_of(&pods)), Fix::LeaveToOwner(id.clone())),
        };
        Blocker { pods, ..Blocker::new(cluster, &id, BlockerState::OldValue, &Arc::default(), message, fix) }
    };
    holders.into_iter().map(blocker).collect()
}

fn in_volumes(cluster: usize, credential: &Credential) -> Vec<Assumption> {
    let volumes = credential.graph().clusters[cluster]
        .values
        .references
        .iter()
        .filter(|(id, _)| id.kind == Kind::PersistentVolume);
    let mut assumed = Vec::new();
    for (volume, references) in volumes {
        for secret in
            references.secrets.iter().filter(|secret| credential.members.contains_key(&(cluster, (*secret).clone())))
        {
            let message = format!("its driver no longer has the value of {secret} that it was mounted with");
            assumed.push(
                Assumption::new(Link::Containers, message, "nothing in the cluster; mount the volume again")
                    .about(cluster, volume),
            );
        }
    }
    assumed
}

fn in_containers_of_other_secrets(cluster: usize, credential: &Credential, following: &Following) -> Vec<Assumption> {
    let index = credential.graph().clusters[cluster].index;
    let namespaces: BTreeSet<_> = credential
        .members
        .values()
        .filter(|member| member.cluster == cluster)
        .map(|member| &member.id.namespace)
        .collect();
    let mut by_secret = BTreeMap::<Id, (Doubt, BTreeSet<Arc<str>>)>::new();
    for subject in index.subjects() {
        let namespace = index.namespace(&subject.id().namespace);
        let Some(group) = namespace.pod_group(subject) else { continue };
        let cx = index.context_for_report(&subject.id().namespace, credential.graph().now);
        for staleness in staleness_by_secret(&group, namespace, &cx) {
            let id = Id::new(Kind::Secret, cx.namespace, &staleness.secret.name);
            let member = credential.members.get(&(cluster, id.clone()));
            if member.is_some_and(|member| {
                member.is_whole || member.writers.is_empty() || member.relation == Relation::HasOldValue
            }) {
                continue;
            }
            let is_near = following.has_old_value_to_search || namespaces.contains(&id.namespace);
            for judged in &staleness.pods {
                let optional_counts = following.has_old_value_to_search
                    && may_have_read_optional(cluster, &judged.pod.id, judged.started, credential);
                let doubt = doubt_about(judged, &staleness, following, optional_counts);
                if let Some(doubt) = doubt.filter(|&doubt| is_near || doubt != Doubt::Deleted) {
                    by_secret
                        .entry(id.clone())
                        .or_insert((doubt, BTreeSet::new()))
                        .1
                        .insert(judged.pod.id.name.clone());
                }
            }
        }
    }
    let assumption = |(id, (doubt, pods)): (Id, (Doubt, BTreeSet<Arc<str>>))| {
        let pods = some_of(&pods);
        let although =
            |cause: &str| (format!("it never had the old value, although {cause} since {pods} started"), RESTART);
        let (message, proof) = match doubt {
            Doubt::Deleted => although("it or a key of it may have gone"),
            Doubt::Redirected => although("its ExternalSecret has been edited"),
            Doubt::Rewritten => although("it has been written"),
            Doubt::Orphaned => (
                format!("it lacks the old value, although {pods} read it and its ExternalSecret is gone"),
                GIVE_OLD_VALUE,
            ),
        };
        Assumption {
            may_end: doubt != Doubt::Orphaned,
            ..Assumption::new(Link::NoOtherHolder, message, proof).about(cluster, &id)
        }
    };
    by_secret.into_iter().map(assumption).collect()
}

/// Why a container may have the old value from a Secret that is not followed.
#[derive(Clone, Copy, PartialEq)]
enum Doubt {
    Deleted,
    /// Its ExternalSecret may have fetched this credential until then.
    Redirected,
    /// Nothing tells where its earlier data came from.
    Rewritten,
    Orphaned,
}

fn doubt_about(
    judged: &JudgedPod,
    staleness: &PodStaleness,
    following: &Following,
    optional_counts: bool,
) -> Option<Doubt> {
    let secret = &staleness.secret;
    let counts = |used: &SecretUse| used.secret == secret.name && (optional_counts || !used.is_optional);
    let Some(stored) = &secret.stored else {
        return judged.pod.secret_uses.iter().any(counts).then_some(Doubt::Deleted);
    };
    let lacks_a_key = |used: &SecretUse| match &used.keys {
        KeysRead::Named(keys) if counts(used) => {
            keys.iter().any(|key| stored.data_keys.presence(key) == Presence::Missing)
        }
        _ => false,
    };
    if judged.pod.secret_uses.iter().any(lacks_a_key) {
        return Some(Doubt::Deleted);
    }
    let is_behind = judged.freshness() != Freshness::Fresh;
    if !secret.writers.is_empty() {
        let was_edited = secret.writers.iter().any(|writer| writer.spec_written >= judged.started);
        // With no name, nothing tells that this is another credential, and not the same one rotated already.
        let doubt =
            if was_edited { Some(Doubt::Redirected) } else { following.query.is_none().then_some(Doubt::Rewritten) };
        return doubt.filter(|_| is_behind);
    }
    if !following.has_old_value_to_search {
        return stored.producers.has(Producer::Eso).then_some(Doubt::Orphaned);
    }
    // These producers make their own values.
    let is_generated = stored.producers.has(Producer::CertManager) || stored.producers.has(Producer::CloudNativePg);
    (is_behind && !is_generated).then_some(Doubt::Rewritten)
}
