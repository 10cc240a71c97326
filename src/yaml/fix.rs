//! Adds an annotation to a text by splicing, so that every other byte stays as it is.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use super::node::{Entry, Node, Value};
use super::read;

/// Sets `key` to `"true"` in the map at `path`, in the object with this ordinal in its text.
#[derive(Clone, Debug, PartialEq)]
pub struct Addition {
    pub ordinal: usize,
    pub path: &'static str,
    pub key: String,
}

impl Addition {
    /// The keys that lead from the object to the new value.
    fn keys(&self) -> Vec<&str> {
        self.path.split('.').chain([self.key.as_str()]).collect()
    }
}

pub struct Fixed {
    pub text: String,
    /// The additions that were not made, each with the reason.
    pub refused: Vec<(Addition, &'static str)>,
}

type Splice = (Range<usize>, String);

/// The result is parsed again, and is given only if it differs from the original by exactly these additions.
pub fn apply(text: &str, additions: &[Addition]) -> Fixed {
    let wanted: BTreeMap<_, _> = additions.iter().map(|addition| (addition.ordinal, addition)).collect();
    let is_json = text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'));
    let aliases: HashSet<_> = text.split('*').skip(1).map(anchor_name).collect();
    let editor = Editor { text, is_json, aliases: &aliases };

    let (mut splices, mut refused, mut expected_digests) = (Vec::new(), Vec::new(), Vec::new());
    let faults = read::objects(text, |object| {
        let ordinal = expected_digests.len();
        let mut added = None;
        if let Some(&addition) = wanted.get(&ordinal) {
            match editor.splice(object, addition) {
                Ok(splice) => {
                    splices.push(splice);
                    added = Some(addition.keys());
                }
                Err(reason) => refused.push((addition.clone(), reason)),
            }
        }
        expected_digests.push(digest(Some(object), added.as_deref()));
    });
    let fixed = spliced(text, splices);

    let mut digests = Vec::new();
    let faults_after = read::objects(&fixed, |object| digests.push(digest(Some(object), None)));
    if faults_after.len() == faults.len() && digests == expected_digests {
        return Fixed { text: fixed, refused };
    }
    let reason = "an edit to this file would change more than the annotation";
    Fixed { text: text.to_owned(), refused: additions.iter().map(|addition| (addition.clone(), reason)).collect() }
}

fn spliced(text: &str, mut splices: Vec<Splice>) -> String {
    splices.sort_by_key(|(range, _)| range.start);
    let (mut result, mut copied_up_to) = (String::new(), 0);
    for (range, insertion) in splices {
        result += text.get(copied_up_to..range.start).unwrap_or_default();
        result += &insertion;
        copied_up_to = range.end;
    }
    result + &text[copied_up_to..]
}

fn anchor_name(text: &str) -> &str {
    &text[..text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-').unwrap_or(text.len())]
}

/// A hash of what a node means, whatever the order of its keys, as it would be with `"true"` at the path `added`.
fn digest(node: Option<&Node>, added: Option<&[&str]>) -> u64 {
    let mut hasher = DefaultHasher::new();
    let entries = node.map_or(&[][..], Node::entries);
    let pair = |key: &str, value: u64| {
        let mut hasher = DefaultHasher::new();
        (key, value).hash(&mut hasher);
        hasher.finish()
    };
    let sum = |except: Option<&str>| {
        let others = entries.iter().filter(|entry| Some(&*entry.key) != except);
        others.fold(0u64, |sum, entry| sum.wrapping_add(pair(&entry.key, digest(Some(&entry.value), None))))
    };
    match (added, node.map(|node| &node.value)) {
        (Some([]), _) => ("text", "true").hash(&mut hasher),
        (Some([key, rest @ ..]), _) => {
            let below = digest(node.and_then(|node| Some(&node.entry(key)?.value)), Some(rest));
            ("map", sum(Some(key)).wrapping_add(pair(key, below))).hash(&mut hasher);
        }
        (None, Some(Value::Map { .. })) => ("map", sum(None)).hash(&mut hasher),
        (None, Some(Value::List(items))) => {
            ("list", Vec::from_iter(items.iter().map(|item| digest(Some(item), None)))).hash(&mut hasher)
        }
        (None, Some(Value::Text(text))) => ("text", &**text).hash(&mut hasher),
        (None, _) => ("other", node.and_then(Node::scalar)).hash(&mut hasher),
    }
    hasher.finish()
}

struct Editor<'a> {
    text: &'a str,
    is_json: bool,
    aliases: &'a HashSet<&'a str>,
}

impl Editor<'_> {
    fn splice(&self, object: &Node, addition: &Addition) -> Result<Splice, &'static str> {
        let keys = addition.keys();
        let is_shared = |node: &Node| node.anchor.as_ref().is_some_and(|name| self.aliases.contains(&**name));
        let (mut map, mut holder, mut rest) = (object, None, &keys[..]);
        loop {
            if is_shared(map) || holder.is_some_and(|entry: &Entry| entry.merged) {
                return Err("the map is shared through an anchor or a merge key");
            }
            let Some(entry) = map.entry(rest[0]) else { break };
            rest = &rest[1..];
            match entry.value.value {
                _ if rest.is_empty() => return Err("the annotation is already there, with another value"),
                Value::Null if !entry.merged && entry.value.anchor.is_none() => {
                    return Ok(self.fill_null(map, entry, rest));
                }
                Value::Map { .. } => (map, holder) = (&entry.value, Some(entry)),
                _ => return Err("there is something other than a plain map where the annotation belongs"),
            }
        }
        if is_flow(map) {
            return self.open_flow(map, rest).ok_or("the map has no braces");
        }
        let own = || map.entries().iter().filter(|entry| !entry.merged && self.starts_line(entry));
        let indent = self.column(own().next().ok_or("the map has no key of its own to line up with")?);
        let step =
            holder.map(|holder| indent.saturating_sub(self.column(holder))).filter(|&step| step > 0).unwrap_or(2);
        // After a one-line entry, or else first in the map, no comment is parted from its key and no block of text is entered.
        let is_one_line = |entry: &&Entry| {
            entry.value.scalar().is_some()
                && entry.span(self.text).end > entry.key_span.end
                && !self.text[entry.span(self.text)].contains('\n')
        };
        let after = own().rfind(is_one_line).or(holder).ok_or("there is no safe place in the map")?;
        Ok(self.lines_after(after.span(self.text).end, indent, step, rest))
    }

    fn fill_null(&self, parent: &Node, entry: &Entry, keys: &[&str]) -> Splice {
        let span = entry.value.span.clone();
        if span.is_empty() && !is_flow(parent) {
            return self.lines_after(entry.key_span.end, self.column(entry) + 2, 2, keys);
        }
        (span.clone(), format!("{}{{{}}}", if span.is_empty() { " " } else { "" }, self.inline(keys)))
    }

    fn open_flow(&self, map: &Node, keys: &[&str]) -> Option<Splice> {
        let inside = map.span.start + self.text[map.span.clone()].find('{')? + 1;
        let rest = &self.text[inside..];
        // The new entry is set off from the brace as the first one is.
        let space = &rest[..rest.len() - rest.trim_start().len()];
        let text = match (map.entries().is_empty(), space.is_empty() && !self.is_json) {
            (true, _) => self.inline(keys),
            (false, true) => format!("{}, ", self.inline(keys)),
            (false, false) => format!("{space}{},", self.inline(keys)),
        };
        Some((inside..inside, text))
    }

    fn inline(&self, keys: &[&str]) -> String {
        let below = if keys.len() > 1 { format!("{{{}}}", self.inline(&keys[1..])) } else { "\"true\"".to_owned() };
        format!("{}: {below}", self.key(keys[0]))
    }

    fn key(&self, key: &str) -> String {
        let is_plain = !self.is_json && matches!(super::build::resolve(key), Value::Text(_));
        if is_plain { key.to_owned() } else { format!("\"{key}\"") }
    }

    /// New lines at the end of the line that `at` is on, in that line's own line ending.
    fn lines_after(&self, at: usize, indent: usize, step: usize, keys: &[&str]) -> Splice {
        let end = self.text[at..].find(['\r', '\n']).map_or(self.text.len(), |length| at + length);
        // The last line may have no ending, and then takes that of the first.
        let line_break = if end < self.text.len() { end } else { self.text.find(['\r', '\n']).unwrap_or(end) };
        let ending =
            ["\r\n", "\r"].into_iter().find(|ending| self.text[line_break..].starts_with(ending)).unwrap_or("\n");
        let line = |(n, key): (usize, &&str)| format!("{ending}{}{}:", " ".repeat(indent + n * step), self.key(key));
        (end..end, keys.iter().enumerate().map(line).collect::<String>() + " \"true\"")
    }

    fn column(&self, entry: &Entry) -> usize {
        self.text[..entry.key_span.start].chars().rev().take_while(|c| !"\r\n\u{feff}".contains(*c)).count()
    }

    fn starts_line(&self, entry: &Entry) -> bool {
        self.text[..entry.key_span.start].trim_end_matches(' ').ends_with(['\r', '\n'])
    }
}

fn is_flow(node: &Node) -> bool {
    matches!(node.value, Value::Map { flow: true, .. })
}
