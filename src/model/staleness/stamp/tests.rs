use std::sync::Arc;

use super::*;
use crate::model::fixture::{at, secret};
use crate::model::resource::object::Object;

fn version(bound: Option<i64>, stamp: Option<&str>) -> Arc<Secret> {
    let fixture = secret("db", "eso").stamped(stamp);
    let Object::Secret(secret) = bound.map_or(fixture.clone(), |second| fixture.written(second)).object() else {
        panic!()
    };
    secret
}

fn write(old: &Secret, bound: i64, how: Write) -> Arc<Secret> {
    version(Some(bound), next(&version(Some(bound), None), Some((old, how)), at(99)).as_deref())
}

#[test]
fn format_1_is_these_two_forms() {
    let created = next(&version(Some(1), Some("forged")), None, at(99)).unwrap();
    assert_eq!(created, r#"{"noLaterThan":"2030-01-01T12:00:01Z","bound":"2030-01-01T12:00:01Z"}"#);
    let rotated = write(&version(Some(1), Some(&created)), 5, Write::Data);
    assert_eq!(
        rotated.annotations.get(Annotation::Stamp).unwrap(),
        r#"{"changedAt":"2030-01-01T12:00:05Z","bound":"2030-01-01T12:00:05Z"}"#
    );
}

#[test]
fn an_edit_of_metadata_moves_the_bound_and_not_the_change() {
    let rotated = write(&version(Some(1), None), 5, Write::Data);
    assert_eq!(last_change(&write(&rotated, 9, Write::Metadata)), Some(Change::At(at(5))));
    assert_eq!(last_change(&write(&version(Some(1), None), 9, Write::Metadata)), Some(Change::NoLaterThan(at(1))));
    assert_eq!(write(&rotated, 9, Write::Nothing).annotations, rotated.annotations);
}

#[test]
fn removing_a_key_is_a_change_although_the_bound_stands_still() {
    assert_eq!(last_change(&write(&version(Some(1), None), 1, Write::Data)), Some(Change::At(at(99))));
}

#[test]
fn a_missed_write_or_a_corrupt_stamp_leaves_only_the_bound() {
    let rotated = write(&version(Some(1), None), 5, Write::Data);
    let corrupt = ["", "{}", "[]", r#"{"changedAt":"soon"}"#].map(|text| (Some(text), Condition::Corrupt));
    for (stamp, expected) in
        corrupt.into_iter().chain([(rotated.annotations.get(Annotation::Stamp), Condition::Missed)])
    {
        let found = version(Some(8), stamp);
        assert_eq!((condition(&found), last_change(&found)), (expected, Some(Change::NoLaterThan(at(8)))));
        assert_eq!(condition(&write(&found, 8, Write::Metadata)), Condition::Current(Change::NoLaterThan(at(8))));
    }
    assert_eq!(last_change(&version(None, None)), None);
}
