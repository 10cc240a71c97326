//! A parsed document, in which each part knows its place in the text.

use std::ops::Range;
use std::rc::Rc;

use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    pub span: Range<usize>,
    /// It has an anchor, or stands for one, so that a change here may show elsewhere.
    pub anchor: Option<Rc<str>>,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Bool(bool),
    /// As it is written.
    Number(Rc<str>),
    Text(Rc<str>),
    List(Rc<[Node]>),
    Map {
        entries: Rc<[Entry]>,
        flow: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Rc<str>,
    pub key_span: Range<usize>,
    pub value: Node,
    /// It came in through `<<`.
    pub merged: bool,
}

impl Entry {
    /// The key, and the value too if that is a scalar which stands right after it.
    pub fn span(&self, text: &str) -> Range<usize> {
        // An alias has its anchor's place, and anything may lie between that and here.
        let between = text.get(self.key_span.end..self.value.span.start);
        let follows = self.value.scalar().is_some() && between.is_some_and(|between| between.trim() == ":");
        self.key_span.start..if follows { self.value.span.end } else { self.key_span.end }
    }
}

impl Node {
    pub fn entries(&self) -> &[Entry] {
        if let Value::Map { entries, .. } = &self.value { entries } else { &[] }
    }

    pub fn items(&self) -> &[Self] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| *entry.key == *key)
    }

    /// `path` is keys joined by dots.
    pub fn entry_at(&self, path: &str) -> Option<&Entry> {
        let (parent, key) = path.rsplit_once('.').map_or((Some(self), path), |(parent, key)| (self.at(parent), key));
        parent?.entry(key)
    }

    pub fn at(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, |node, key| Some(&node.entry(key)?.value))
    }

    pub fn scalar(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) | Value::Number(text) => Some(text),
            Value::Bool(flag) => Some(if *flag { "true" } else { "false" }),
            _ => None,
        }
    }

    /// Empty when there is no scalar there.
    pub fn text_at(&self, path: &str) -> &str {
        self.at(path).and_then(Self::scalar).unwrap_or_default()
    }

    pub fn items_at(&self, path: &str) -> &[Self] {
        self.at(path).map_or(&[], Self::items)
    }

    /// Whether some entry, at any depth, is a wanted one.
    pub fn has_entry(&self, is_wanted: &impl Fn(&Entry) -> bool) -> bool {
        self.entries().iter().any(|entry| is_wanted(entry) || entry.value.has_entry(is_wanted))
            || self.items().iter().any(|item| item.has_entry(is_wanted))
    }

    /// A variable that Flux or envsubst fills in, where a number or a flag is due.
    fn is_placeholder(&self) -> bool {
        matches!(&self.value, Value::Text(text) if text.contains("${") || text.contains("{{"))
    }
}

impl<'de> IntoDeserializer<'de> for &'de Node {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Where text is due, any scalar will do: the API server's quarrel with an unquoted port is not ours to raise.
impl<'de> Deserializer<'de> for &'de Node {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Number(text) => match super::build::integer(text) {
                Some(number) => visitor.visit_i64(number),
                None => visitor.visit_f64(text.replace('_', "").parse().map_err(Error::custom)?),
            },
            Value::Text(text) => visitor.visit_borrowed_str(text),
            Value::List(items) => visitor.visit_seq(SeqDeserializer::new(items.iter())),
            Value::Map { entries, .. } => {
                visitor.visit_map(MapDeserializer::new(entries.iter().map(|e| (&*e.key, &e.value))))
            }
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if matches!(self.value, Value::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.scalar() {
            Some(text) => visitor.visit_borrowed_str(text),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_placeholder() { visitor.visit_i64(0) } else { self.deserialize_any(visitor) }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i128 u8 u16 u32 u64 u128 f32 f64 char bytes byte_buf unit unit_struct newtype_struct seq tuple
        tuple_struct map struct enum
    }
}
