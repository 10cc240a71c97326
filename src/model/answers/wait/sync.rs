//! Whether the new value has reached a Secret.

use jiff::Timestamp;

use super::{Blocker, BlockerState, FollowedSecret, Since, WaitRequest};
use crate::model::findings::fix::Fix;
use crate::model::findings::generator::with_warning;
use crate::model::resource::external_secret::{ExternalSecret, Refresh};
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::remote_key::Fetch;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::staleness::history::History;
use crate::model::staleness::stamp::whole_second;

pub(super) fn blockers(followed: &FollowedSecret, since: Option<Timestamp>, request: &WaitRequest) -> Vec<Blocker> {
    let id = &followed.id;
    let secret = request.index.namespace(&id.namespace).secret(&id.name);
    // Kubernetes cuts its times to whole seconds, so a write in the same second as `since` would otherwise never count.
    let since = since.map(whole_second);
    if secret.writers.is_empty() {
        return match since {
            Some(since) if followed.copy_of.is_none() && followed.last_change < Some(since) => {
                let message = format!("no ExternalSecret writes it, and its data has not changed since {since}");
                vec![Blocker::new(id, BlockerState::NotSynced, &id.name, message, Fix::WriteSecret(id.clone()))]
            }
            _ => Vec::new(),
        };
    }
    let asked_about = &request.matched.writers;
    let mut blockers = Vec::new();
    for writer in secret.writers.iter().filter(|writer| asked_about.is_empty() || asked_about.contains(&writer.id)) {
        if let Some(message) = why_behind(writer, &secret, followed, since, request) {
            let fix = if writer.failure.is_some() {
                Fix::DescribeExternalSecret(writer.id.clone())
            } else if secret.stored.is_some() && never_rewrites(writer, &secret) {
                Fix::Recreate(id.clone())
            } else {
                let (method, flags) = (writer.force_method(), request.connection.to_owned());
                with_warning(Fix::ForceSync { writer: writer.id.clone(), method, flags }, writer)
            };
            blockers.push(Blocker::new(&writer.id, BlockerState::NotSynced, &id.name, message, fix));
        } else if let (Some(since), Some(fetch)) = (since, request.matched.pinned.get(&writer.id))
            && last_change_by(fetch, writer, &secret, request.now) < Some(since)
        {
            let message = format!("it fetches {fetch}, and that data has not changed since {since}");
            blockers.push(Blocker::new(
                &writer.id,
                BlockerState::NotSynced,
                &id.name,
                message,
                with_warning(Fix::MovePin, writer),
            ));
        }
    }
    blockers
}

/// The last change of the keys that a fetch is written to. Where those cannot be named, that of any key.
fn last_change_by(
    fetch: &Fetch,
    writer: &ExternalSecret,
    secret: &SecretWithWriters,
    now: Timestamp,
) -> Option<Timestamp> {
    let are_named = !fetch.into.is_empty() && fetch.into.iter().all(|key| writer.data_keys.contains(key));
    let keys = if are_named { KeysRead::named(fetch.into.iter().map(|key| &**key)) } else { KeysRead::All };
    let history = History::of(secret.stored.as_ref()?, now)?;
    history.changes(&keys).into_iter().map(|(_, change)| change.time()).max()
}

fn never_rewrites(writer: &ExternalSecret, secret: &SecretWithWriters) -> bool {
    secret.is_immutable() || matches!(writer.refresh, Refresh::Never(_))
}

fn why_behind(
    writer: &ExternalSecret,
    secret: &SecretWithWriters,
    followed: &FollowedSecret,
    since: Option<Timestamp>,
    request: &WaitRequest,
) -> Option<String> {
    let failure = writer.failure.as_ref().map(|reason| format!("it is not Ready ({reason})"));
    let Some(stored) = &secret.stored else {
        return failure.or_else(|| Some(format!("it has not made Secret {} yet", secret.name)));
    };
    let Some(since) = since else { return failure };
    // A sync is dated by its start, which is just before the change that it makes.
    let made_the_change = matches!(request.since, Since::LatestChange)
        && secret.writers.len() == 1
        && followed.last_change == Some(since);
    if made_the_change {
        return failure;
    }
    // ESO reports a sync of an immutable Secret although it leaves the data as it is.
    if secret.is_immutable() && stored.created < Some(since) {
        return Some(format!("Secret {} is immutable, and was made before {since}", secret.name));
    }
    match writer.synced_at {
        // It got the value that the user asks about, whatever has gone wrong since.
        Some(time) if time >= since && matches!(request.since, Since::Given(_)) => None,
        Some(time) if time >= since => failure,
        _ if failure.is_some() => failure,
        Some(time) => {
            Some(format!("it last synced at {time}, and the provider may have got the new value as late as {since}"))
        }
        None => Some("it has never synced".to_owned()),
    }
}
