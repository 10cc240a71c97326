//! Builds nodes from a parser's events, by the rules of the YAML 1.1 library that kubectl uses, and within limits.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use super::node::{Entry, Node, Value};
use super::read::Fault;

const MAX_DEPTH: usize = 500;
/// Aliases may add this many times a file's size, and a mebibyte, to what is read.
const MAX_EXPANSION: usize = 50;
/// A node takes many times the bytes of a short value, so this bounds the memory. The API server takes no object that
/// comes near it.
const MAX_VALUES: usize = 500_000;
/// What a node counts for besides its text.
const NODE_WEIGHT: usize = 8;

/// How much a node holds once its aliases are expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    weight: usize,
    values: usize,
    depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CollectionKind {
    List,
    BlockMap,
    FlowMap,
}

/// A list or a map whose end has yet to be read.
struct OpenCollection {
    start: usize,
    anchor: Option<Rc<str>>,
    collection: CollectionKind,
    /// A map's are keys and values in turn.
    children: Vec<Node>,
    size: Size,
}

pub struct Builder<'a> {
    /// Gets each document. It gets the objects of a List as they end, so that a dump is never held whole.
    take: &'a mut dyn FnMut(Node),
    open: Vec<OpenCollection>,
    anchors: HashMap<Rc<str>, (Node, Size)>,
    /// The weight that aliases may still add.
    allowance: usize,
    /// The values of this document that are in memory.
    held: usize,
}

impl<'a> Builder<'a> {
    pub fn new(file_size: usize, take: &'a mut dyn FnMut(Node)) -> Self {
        Self {
            take,
            open: Vec::new(),
            anchors: HashMap::new(),
            allowance: file_size * MAX_EXPANSION + (1 << 20),
            held: 0,
        }
    }

    pub fn start_document(&mut self) {
        self.open.clear();
        self.anchors.clear();
        self.held = 0;
    }

    pub fn open(&mut self, start: usize, anchor: Option<String>, collection: CollectionKind) -> Result<(), Fault> {
        self.check_depth(start, 1)?;
        self.open.push(OpenCollection {
            start,
            anchor: anchor.map(Into::into),
            collection,
            children: Vec::new(),
            size: Size::default(),
        });
        Ok(())
    }

    pub fn close(&mut self, end: usize) -> Result<(), Fault> {
        let Some(OpenCollection { start, anchor, collection, children, size }) = self.open.pop() else { return Ok(()) };
        let value = match collection {
            CollectionKind::List => Value::List(children.into()),
            CollectionKind::BlockMap => Value::Map { entries: entries(children)?.into(), flow: false },
            CollectionKind::FlowMap => Value::Map { entries: entries(children)?.into(), flow: true },
        };
        self.define(
            Node { value, span: start..end, anchor },
            Size { weight: size.weight + NODE_WEIGHT, values: size.values + 1, depth: size.depth + 1 },
        )
    }

    pub fn scalar(&mut self, value: Value, span: Range<usize>, anchor: Option<String>) -> Result<(), Fault> {
        let size = Size { weight: span.len() + NODE_WEIGHT, values: 1, depth: 0 };
        self.define(Node { value, span, anchor: anchor.map(Into::into) }, size)
    }

    pub fn alias(&mut self, name: &str, at: usize) -> Result<(), Fault> {
        let (node, size) =
            self.anchors.get(name).cloned().ok_or_else(|| Fault::syntax(at, "an alias names no earlier anchor"))?;
        self.check_depth(at, size.depth)?;
        let too_much =
            || Fault::limit(at, format!("aliases expand to over {MAX_EXPANSION} times the size of the file"));
        self.allowance = self.allowance.checked_sub(size.weight).ok_or_else(too_much)?;
        self.hold(size.values, at)?;
        self.attach(node, size);
        Ok(())
    }

    fn check_depth(&self, at: usize, more: usize) -> Result<(), Fault> {
        if self.open.len() + more > MAX_DEPTH {
            Err(Fault::limit(at, format!("it is nested over {MAX_DEPTH} levels deep")))
        } else {
            Ok(())
        }
    }

    fn hold(&mut self, values: usize, at: usize) -> Result<(), Fault> {
        self.held += values;
        if self.held > MAX_VALUES {
            return Err(Fault::limit(at, format!("one object has over {MAX_VALUES} keys and values")));
        }
        Ok(())
    }

    fn define(&mut self, node: Node, size: Size) -> Result<(), Fault> {
        self.hold(1, node.span.start)?;
        if let Some(name) = &node.anchor {
            // What has an anchor stays in memory after its item is handed over.
            self.hold(size.values, node.span.start)?;
            self.anchors.insert(name.clone(), (node.clone(), size));
        }
        self.attach(node, size);
        Ok(())
    }

    fn attach(&mut self, node: Node, size: Size) {
        if let Some(object) = self.as_list_item(&node) {
            self.held -= size.values;
            return (self.take)(object);
        }
        let Some(parent) = self.open.last_mut() else { return (self.take)(node) };
        parent.size.weight += size.weight;
        parent.size.values += size.values;
        parent.size.depth = parent.size.depth.max(size.depth);
        parent.children.push(node);
    }

    /// The object that a node is, if it is an item of a List and its type is known already.
    fn as_list_item(&self, node: &Node) -> Option<Node> {
        if !self.is_in_items() {
            return None;
        }
        if node.entry("kind").is_some() {
            return Some(node.clone());
        }
        // The API server writes kind, apiVersion and metadata before the items.
        let before_items = self.open[0].children.iter().take(6).cloned().collect();
        with_type_of_list(node, &entries(before_items).ok()?)
    }

    /// Whether the innermost open collection is the document's `items`, and no alias can ask for it later.
    fn is_in_items(&self) -> bool {
        let [root, list] = &self.open[..] else { return false };
        root.collection != CollectionKind::List
            && list.collection == CollectionKind::List
            && list.anchor.is_none()
            && root.children.last().and_then(Node::scalar) == Some("items")
    }
}

/// The items of a typed list, such as a DeploymentList, take their type from the list's entries.
pub fn with_type_of_list(item: &Node, list: &[Entry]) -> Option<Node> {
    let Value::Map { entries, flow } = &item.value else { return None };
    let inherit = |key: &str| Some(Entry { merged: true, ..list.iter().find(|entry| &*entry.key == key)?.clone() });
    let (mut kind, api_version) = (inherit("kind")?, inherit("apiVersion")?);
    kind.value.value = Value::Text(kind.value.scalar()?.strip_suffix("List")?.into());
    let entries = entries.iter().cloned().chain([kind, api_version]).collect();
    Some(Node { value: Value::Map { entries, flow: *flow }, ..item.clone() })
}

/// The last of a repeated key wins. A merge counts where it stands, so it overrides the keys above it.
fn entries(keys_and_values: Vec<Node>) -> Result<Vec<Entry>, Fault> {
    let mut entries = Vec::with_capacity(keys_and_values.len() / 2);
    let mut nodes = keys_and_values.into_iter();
    while let (Some(key), Some(value)) = (nodes.next(), nodes.next()) {
        let name: Rc<str> = match key.value {
            Value::Text(text) => text,
            _ => key.scalar().ok_or_else(|| Fault::foreign(key.span.start, "a key is a map, a list or null"))?.into(),
        };
        // In quotes it is an ordinary key, and takes four bytes.
        let is_merge = &*name == "<<" && key.span.len() == 2;
        if !is_merge {
            entries.push(Entry { key: name, key_span: key.span, value, merged: false });
            continue;
        }
        let maps = if let Value::List(maps) = &value.value { maps } else { std::slice::from_ref(&value) };
        for map in maps.iter().rev() {
            let Value::Map { entries: merged, .. } = &map.value else {
                return Err(Fault::syntax(key.span.start, "<< needs a map, or a list of maps"));
            };
            entries.extend(merged.iter().map(|entry| Entry { merged: true, ..entry.clone() }));
        }
    }
    Ok(keep_last_of_each_key(entries))
}

fn keep_last_of_each_key(mut entries: Vec<Entry>) -> Vec<Entry> {
    let mut seen = HashSet::with_capacity(entries.len());
    entries.reverse();
    entries.retain(|entry| seen.insert(entry.key.clone()));
    entries.reverse();
    entries
}

/// What an unquoted scalar means.
pub fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Value::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Value::Bool(false),
        _ if is_number(text) => Value::Number(text.into()),
        _ => Value::Text(text.into()),
    }
}

fn is_number(text: &str) -> bool {
    let is_float = || text.replace('_', "").parse::<f64>().is_ok_and(f64::is_finite);
    text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) && (integer(text).is_some() || is_float())
}

pub fn integer(text: &str) -> Option<i64> {
    let unsigned = |digits: &str, radix| {
        if digits.starts_with(['+', '-']) { None } else { i64::from_str_radix(digits, radix).ok() }
    };
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text).replace('_', "").to_ascii_lowercase();
    // With a leading zero it is octal if it can be, and otherwise decimal.
    let prefixes = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8), ("", 10)];
    let magnitude = prefixes.into_iter().find_map(|(prefix, radix)| unsigned(digits.strip_prefix(prefix)?, radix))?;
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}
