//! A program's message may quote what it was given, and that may be a Secret's data.

use std::cell::LazyCell;
use std::collections::HashSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::check::discover::SourceFile;
use crate::model::text::shorten;
use crate::yaml::node::Node;
use crate::yaml::read;

const MAX_MESSAGE_BYTES: usize = 500;
/// Shorter values, such as `true`, are words of any message.
const MIN_VALUE_BYTES: usize = 5;
/// After these, Kustomize prints a whole object, or a generator's literals.
const QUOTATIONS: [&str; 3] = ["node contents", "literal sources", "in object"];
const DATA_FIELDS: [&str; 2] = ["data", "stringData"];
/// The fields in which manifests name objects, charts and folders.
const NAMING_FIELDS: [&str; 6] = ["name", "namespace", "chart", "releaseName", "path", "url"];

/// Hides the values of the Secrets in these files, and gives one short line. A value that is only a part of a name or
/// a path stays, as the files show those in plain text.
pub fn redactor(files: &[SourceFile]) -> impl Fn(&str) -> String {
    let (values, names) = (LazyCell::new(|| secret_values(files)), LazyCell::new(|| plain_names(files)));
    move |message| {
        let end = QUOTATIONS.iter().filter_map(|words| Some(message.find(words)? + words.len())).min();
        let mut message = end.map_or_else(|| message.to_owned(), |end| format!("{} ...", &message[..end]));
        for value in values.iter() {
            let places = Vec::from_iter(message.rmatch_indices(value).map(|(start, _)| start..start + value.len()));
            for place in places {
                let start = message[..place.start].trim_end_matches(is_in_names).len();
                let end = message.len() - message[place.end..].trim_start_matches(is_in_names).len();
                if !message[start..end].split('/').all(|word| names.contains(word.trim_end_matches('.'))) {
                    message.replace_range(place, "[hidden]");
                }
            }
        }
        shorten(&Vec::from_iter(message.split_whitespace()).join(" "), MAX_MESSAGE_BYTES)
    }
}

fn is_in_names(c: char) -> bool {
    c.is_alphanumeric() || "-_.".contains(c)
}

fn plain_names(files: &[SourceFile]) -> HashSet<String> {
    let mut names = HashSet::new();
    for file in files {
        names.extend(file.name.split('/').map(str::to_owned));
        read::objects(&file.text, |object| add_names(object, &mut names));
    }
    names
}

fn add_names(node: &Node, names: &mut HashSet<String>) {
    node.items().iter().for_each(|item| add_names(item, names));
    for entry in node.entries().iter().filter(|entry| !DATA_FIELDS.contains(&&*entry.key)) {
        let name = entry.value.scalar().filter(|_| NAMING_FIELDS.contains(&&*entry.key));
        names.extend(name.iter().flat_map(|name| name.split('/')).map(str::to_owned));
        add_names(&entry.value, names);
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
            let entries = DATA_FIELDS.into_iter().filter_map(|field| object.at(field)).flat_map(Node::entries);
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
    node.items().iter().for_each(|item| add_scalars(item, values));
    node.entries().iter().for_each(|entry| add_scalars(&entry.value, values));
}
