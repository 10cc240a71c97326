use std::sync::Arc;

use super::*;
use crate::model::fixture::{at, secret};
use crate::model::policy::Restarts;
use crate::model::resource::object::Object;
use crate::model::resource::pod_spec::KeysRead;

fn version(bound: Option<i64>, stamp: Option<&str>) -> Arc<Secret> {
    let fixture = secret("db", "eso").stamped(stamp);
    let Object::Secret(secret) = bound.map_or(fixture.clone(), |second| fixture.written(second)).object() else {
        panic!()
    };
    secret
}

fn data(keys: &str) -> Write {
    Write::Data(keys.split(' ').map(Into::into).collect())
}

fn last_change(secret: &Secret) -> Option<Change> {
    super::last_change(secret, at(99))
}

fn condition(secret: &Secret) -> Condition {
    super::condition(secret, NameUse::InUse, at(99))
}

fn write(old: &Secret, bound: i64, how: Write) -> Arc<Secret> {
    version(
        Some(bound),
        next(&version(Some(bound), None), Some((old, &how)), NameUse::InUse, Restarts::Reloader, at(99)).as_deref(),
    )
}

#[test]
fn the_fields_of_format_1_come_first_and_keep_their_meaning() {
    let created = next(&version(Some(1), Some("forged")), None, NameUse::Unused, Restarts::Reloader, at(99)).unwrap();
    assert_eq!(created, r#"{"noLaterThan":"2030-01-01T12:00:01Z","bound":"2030-01-01T12:00:01Z"}"#);
    let rotated = write(&version(Some(1), Some(&created)), 5, data("password"));
    assert_eq!(
        rotated.annotations.get(Annotation::Stamp).unwrap(),
        concat!(
            r#"{"changedAt":"2030-01-01T12:00:05Z","bound":"2030-01-01T12:00:05Z","#,
            r#""keys":{"password":"2030-01-01T12:00:05Z"},"otherKeys":{"noLaterThan":"2030-01-01T12:00:01Z"}}"#
        )
    );
}

#[test]
fn an_edit_of_metadata_moves_the_bound_and_not_the_change() {
    let rotated = write(&version(Some(1), None), 5, data("password"));
    assert_eq!(last_change(&write(&rotated, 9, Write::Metadata)), Some(Change::At(at(5))));
    assert_eq!(last_change(&write(&version(Some(1), None), 9, Write::Metadata)), Some(Change::NoLaterThan(at(1))));
    assert_eq!(write(&rotated, 9, Write::Nothing).annotations, rotated.annotations);
}

#[test]
fn removing_a_key_is_a_change_although_the_bound_stands_still() {
    assert_eq!(last_change(&write(&version(Some(1), None), 1, data("password"))), Some(Change::At(at(99))));
}

#[test]
fn a_missed_write_or_a_corrupt_stamp_leaves_only_the_bound() {
    let rotated = write(&version(Some(1), None), 5, data("password"));
    let corrupt = ["", "{}", "[]", r#"{"changedAt":"soon"}"#].map(|text| (Some(text), Condition::Corrupt));
    for (stamp, expected) in
        corrupt.into_iter().chain([(rotated.annotations.get(Annotation::Stamp), Condition::Missed)])
    {
        let found = version(Some(8), stamp);
        assert_eq!((condition(&found), last_change(&found)), (expected, Some(Change::NoLaterThan(at(8)))));
        assert_eq!(condition(&write(&found, 8, Write::Metadata)), Condition::Current);
    }
    assert_eq!(last_change(&version(None, None)), None);
}

fn change_of(secret: &Secret, key: &str) -> Change {
    History::of(secret, at(99)).unwrap().changes(&KeysRead::Named([key.into()].into()))[0].1
}

#[test]
fn each_key_keeps_its_own_time_and_a_missed_write_counts_for_all() {
    let rotated = write(&write(&version(Some(1), None), 5, data("a")), 9, data("b"));
    let changes = ["a", "b", "c"].map(|key| change_of(&rotated, key));
    assert_eq!(changes, [Change::At(at(5)), Change::At(at(9)), Change::NoLaterThan(at(1))]);
    let missed = version(Some(20), rotated.annotations.get(Annotation::Stamp));
    // What was seen stays proof against older pods, before the stamp's repair and after it.
    for secret in [write(&missed, 20, Write::Metadata), missed] {
        let (history, read) = (History::of(&secret, at(99)).unwrap(), KeysRead::Named(["a".into()].into()));
        assert_eq!(history.changes(&read), [(Some("a"), Change::NoLaterThan(at(20))), (Some("a"), Change::At(at(5)))]);
        assert_eq!(history.latest(), Change::NoLaterThan(at(20)));
    }
}

#[test]
fn a_stamp_that_the_first_release_wrote_counts_for_every_key() {
    let old = version(Some(5), Some(&serde_json::json!({"changedAt": at(5), "bound": at(5)}).to_string()));
    assert_eq!(change_of(&old, "any"), Change::At(at(5)));
    let rotated = write(&old, 9, data("a"));
    assert_eq!([change_of(&rotated, "a"), change_of(&rotated, "any")], [Change::At(at(9)), Change::At(at(5))]);
}

#[test]
fn a_stamp_stays_small_and_never_dates_a_key_earlier_than_its_change() {
    let mut secret = version(Some(1), None);
    for second in 2..90 {
        secret = write(&secret, second, data(&format!("{second:0>100}")));
        assert!(secret.annotations.get(Annotation::Stamp).unwrap().len() <= KEY_BYTES + ROOM);
    }
    assert!((2..90).all(|second| change_of(&secret, &format!("{second:0>100}")).time() >= at(second)));
    assert_eq!(change_of(&secret, &format!("{:0>100}", 89)), Change::At(at(89)));
}
