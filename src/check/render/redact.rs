//! A program's message may quote what it was given, and that may be a Secret's data.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::repository::Repository;
use crate::check::discover::SourceFile;
use crate::model::text::shorten;
use crate::yaml::node::{Node, Value};
use crate::yaml::read;

const MAX_MESSAGE_BYTES: usize = 500;
/// Shorter values, such as `true`, are words of any message.
const MIN_VALUE_BYTES: usize = 5;
/// After these, Kustomize prints a whole object, or a generator's literals.
const QUOTATIONS: [&str; 3] = ["node contents", "literal sources", "in object"];

#[derive(Default)]
pub struct Redactor {
    /// The longest first. They are gathered at the first message.
    values: Option<Vec<String>>,
}

impl Redactor {
    /// Gives one short line.
    pub fn redact(&mut self, message: &str, repository: &Repository) -> String {
        let end = QUOTATIONS.iter().filter_map(|words| Some(message.find(words)? + words.len())).min();
        let mut message = end.map_or_else(|| message.to_owned(), |end| format!("{} ...", &message[..end]));
        for value in self.values.get_or_insert_with(|| secret_values(repository.files)) {
            if message.contains(value.as_str()) {
                message = message.replace(value.as_str(), "[hidden]");
            }
        }
        shorten(&Vec::from_iter(message.split_whitespace()).join(" "), MAX_MESSAGE_BYTES)
    }
}

fn secret_values(files: &[SourceFile]) -> Vec<String> {
    let mut values = Vec::new();
    let mut add = |value: &str| {
        // A value may itself be a file of Helm values or of variables.
        let inner = value
            .lines()
            .filter_map(|line| line.split_once([':', '=']))
            .map(|(_, value)| value.trim().trim_matches(['"', '\'']));
        values.extend(inner.chain([value]).map(str::to_owned));
        read::objects(value, |document| add_scalars(document, &mut values));
    };
    for file in files.iter().filter(|file| file.text.contains("Secret") || file.text.contains("secretGenerator")) {
        read::objects(&file.text, |object| {
            let literals =
                object.items_at("secretGenerator").iter().flat_map(|generator| generator.items_at("literals"));
            literals.filter_map(Node::scalar).for_each(&mut add);
            if object.text_at("kind") != "Secret" {
                return;
            }
            let entries =
                ["data", "stringData"].into_iter().filter_map(|field| object.at(field)).flat_map(Node::entries);
            for value in entries.filter_map(|entry| entry.value.scalar()) {
                add(value);
                add(&String::from_utf8_lossy(&BASE64_STANDARD.decode(value).unwrap_or_default()));
            }
        });
    }
    values.retain(|value| value.len() >= MIN_VALUE_BYTES);
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    values
}

/// A program may print a scalar of several lines in part, or with its line breaks escaped.
fn add_scalars(node: &Node, values: &mut Vec<String>) {
    values.extend(node.scalar().iter().flat_map(|text| text.lines()).map(|line| line.trim().to_owned()));
    if let Value::List(items) = &node.value {
        items.iter().for_each(|item| add_scalars(item, values));
    }
    node.entries().iter().for_each(|entry| add_scalars(&entry.value, values));
}
