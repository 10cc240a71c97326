//! `lagging-secret`: a key lacks the newest value of its credential, which another Secret has.

use super::advice;
use super::case::Case;
use super::code::Code;
use super::finding::Finding;
use crate::model::credential::lag::{Lag, LagCause};
use crate::model::credential::status::OldKey;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::text::some_of;

/// Its subject is what must act: an ExternalSecret, a PushSecret, or else the copy itself.
pub fn check(case: &Case) -> Vec<Finding> {
    let (Some(status), old_keys) = (case.status, old_keys(case)) else { return Vec::new() };
    let Some(OldKey { lag, failing }) = old_keys.iter().min_by_key(|old| old.failing.is_empty()) else {
        return Vec::new();
    };
    let mut message = describe(lag);
    if !failing.is_empty() {
        let names = some_of(failing.iter().map(ToString::to_string));
        message += &format!(". The old value has probably stopped working, as pods fail in {names}");
    }
    let finding = Finding::new(case.object.id(), Code::LaggingSecret, message, advice::for_lag(status, lag));
    let keys = old_keys.iter().map(|old| old.lag.key.name.clone()).filter(|name| !name.is_empty());
    vec![Finding { keys: keys.collect(), is_urgent: !failing.is_empty(), ..finding.about(&lag.key.secret.name) }]
}

/// Those that the case's object is to blame for.
pub fn old_keys(case: &Case) -> Vec<OldKey> {
    let Some(status) = case.status.filter(|_| case.cx.policy.rotation_check) else { return Vec::new() };
    if let Object::ExternalSecret(pusher) = case.object
        && pusher.id.kind == Kind::PushSecret
    {
        return Vec::from_iter(status.unpushed(0, pusher));
    }
    let stored = case.target().filter(|secret| case.cx.is_managed(secret)).and_then(|secret| secret.stored.as_ref());
    // The keys of a Secret that an ExternalSecret writes are judged with that ExternalSecret.
    let stored = stored.filter(|stored| stored.id != *case.object.id() || stored.copy_of.is_some());
    let keys = stored.into_iter().flat_map(|stored| status.graph.keys(0, &stored.id, &KeysRead::All));
    keys.filter_map(|key| status.judge_key(&key)).filter(|old| old.lag.subject() == case.object.id()).collect()
}

pub fn describe(Lag { key, ahead, cause, is_certain, .. }: &Lag) -> String {
    let what = if key.name.is_empty() {
        format!("Secret {}", key.secret.name)
    } else {
        format!("key {} of Secret {}", key.name, key.secret.name)
    };
    let (other, changed_at) = (&ahead.secret, ahead.changed_by());
    let has = if *is_certain { "has" } else { "may have" };
    match cause {
        LagCause::NotSynced if *is_certain => format!(
            "{what} has an old value. {other} fetches the same remote key and changed at {changed_at}, and this Secret has not synced since"
        ),
        LagCause::NotSynced => format!(
            "{what} may have an old value. {other} may have got a new value of the same credential at {changed_at}, and this Secret has not synced since"
        ),
        LagCause::Differs => format!(
            "{what} has an old value: it differs from that of {other}, which fetches the same remote key and changed later"
        ),
        LagCause::NotCopied => {
            format!("{what} {has} an old value: it is a copy of {other}, which changed at {changed_at}")
        }
        LagCause::NotPushed => {
            format!("the remote key {has} an old value: {what} changed at {changed_at}, and has not been pushed since")
        }
    }
}
