//! The request in an AdmissionReview. Objects are only read, and never serialised again.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::model::resource::json::{self, OrEmpty, Text};
use crate::model::resource::kind::Kind;
use crate::model::resource::object::{DecodeOptions, Object};
use crate::model::resource::workload::{RawWorkload, Workload};

#[derive(Deserialize)]
struct Envelope<'a, O> {
    #[serde(borrow)]
    request: Option<Request<'a, O>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<'a, O = Sent<'a>> {
    #[serde(default)]
    pub uid: Text,
    #[serde(default)]
    pub kind: GroupKind,
    #[serde(default)]
    pub sub_resource: Text,
    #[serde(default)]
    pub name: Text,
    #[serde(default)]
    pub namespace: Text,
    #[serde(default)]
    pub operation: Text,
    #[serde(default)]
    pub dry_run: OrEmpty<bool>,
    #[serde(default)]
    pub options: OrEmpty<RequestOptions>,
    #[serde(default)]
    pub user_info: OrEmpty<UserInfo>,
    pub object: Option<O>,
    #[serde(borrow)]
    pub old_object: Option<&'a RawValue>,
}

/// The object under review.
pub enum Sent<'a> {
    Json(&'a RawValue),
    /// Decoded in the same pass as the review, which is given too. Workloads are most of our calls.
    Workload(Box<RawWorkload>, &'a str),
}

impl<'a> Sent<'a> {
    pub fn decode(&self, kind: Kind, decode_options: &DecodeOptions) -> serde_json::Result<Object> {
        match self {
            Self::Json(json) => Object::from_json(kind, json.get(), decode_options),
            Self::Workload(raw, _) => Ok(Object::Workload(Workload::of(kind, raw, decode_options).into())),
        }
    }

    pub fn json(&self) -> Option<&'a RawValue> {
        match self {
            Self::Json(json) => Some(json),
            Self::Workload(_, review) => serde_json::from_str::<Envelope<&RawValue>>(review).ok()?.request?.object,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RequestOptions {
    pub field_manager: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct UserInfo {
    pub username: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct GroupKind {
    group: Text,
    kind: Text,
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?} of group {:?}", *self.kind, *self.group)
    }
}

impl<'a> Request<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, String> {
        let text = str::from_utf8(body).map_err(|_| "the body is not UTF-8")?;
        let names_workload = |name: String| Kind::wirable().any(|kind| kind.name() == name);
        let in_one_pass = || Self::parse_as(text, |raw| Sent::Workload(raw, text)).ok();
        let request =
            match peek(body, &["request", "kind", "kind"]).is_some_and(names_workload).then(in_one_pass).flatten() {
                Some(request) => request,
                None => Self::parse_as(text, Sent::Json)?,
            };
        if request.uid.is_empty() { Err("the review has no request.uid".to_owned()) } else { Ok(request) }
    }

    fn parse_as<O: Deserialize<'a>>(text: &'a str, wrap: impl FnOnce(O) -> Sent<'a>) -> Result<Self, String> {
        let review: Envelope<O> = serde_json::from_str(text).map_err(|error| json::describe(&error))?;
        let request = review.request.ok_or("the body is no AdmissionReview: it has no request")?;
        Ok(Self {
            uid: request.uid,
            kind: request.kind,
            sub_resource: request.sub_resource,
            name: request.name,
            namespace: request.namespace,
            operation: request.operation,
            dry_run: request.dry_run,
            options: request.options,
            user_info: request.user_info,
            object: request.object.map(wrap),
            old_object: request.old_object,
        })
    }

    pub fn kind(&self) -> Option<Kind> {
        Kind::find(&self.kind.group, &self.kind.kind).filter(|kind| !kind.is_only_consulted())
    }
}

/// The UID of a review that cannot be read whole, if it comes before the damage.
pub fn salvage_uid(body: &[u8]) -> Option<String> {
    peek(body, &["request", "uid"])
}

/// The string at a path, reading no further than it.
fn peek(body: &[u8], path: &[&str]) -> Option<String> {
    struct Find<'a>(&'a [&'a str], &'a mut Option<String>);

    impl<'de> DeserializeSeed<'de> for Find<'_> {
        type Value = ();

        fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
            if self.0.is_empty() {
                *self.1 = Some(String::deserialize(input)?);
                return Ok(());
            }
            input.deserialize_map(self)
        }
    }

    impl<'de> Visitor<'de> for Find<'_> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while let Some(key) = map.next_key::<String>()? {
                if key == self.0[0] {
                    return map.next_value_seed(Find(&self.0[1..], self.1));
                }
                map.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }

    let mut found = None;
    // Stopping early is an error to serde, and the string is out by then.
    let _ = Find(path, &mut found).deserialize(&mut serde_json::Deserializer::from_slice(body));
    found
}
