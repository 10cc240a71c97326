//! The shape of the code: imports run one way, and the model is pure.

#[path = "layers/uses.rs"]
mod uses;

use std::collections::{BTreeMap, BTreeSet};

use uses::Use;

/// A folder may import those in later rows, and none in its own.
const LAYERS: [&[&str]; 5] =
    [&["cli"], &["command"], &["flags", "serve", "check", "report"], &["cluster", "yaml"], &["model"]];

/// The dependencies that only compute. The model may use no other.
const PURE_CRATES: &[&str] = &[
    "anyhow",
    "base64",
    "chrono",
    "croner",
    "html_escape",
    "jiff",
    "json_patch",
    "memchr",
    "parking_lot",
    "percent_encoding",
    "encoding_rs",
    "regex",
    "regex_automata",
    "regex_syntax",
    "serde",
    "serde_json",
    "serde_saphyr",
    "strsim",
    "strum",
    "x509_parser",
];

/// What the standard library and the pure crates have that the model may not use.
const EFFECTS: &[&str] = &[
    "async",
    "std::env",
    "std::fs",
    "std::future",
    "std::io",
    "std::net",
    "std::os",
    "std::path",
    "std::process",
    "std::task",
    "std::thread",
    "std::time::Instant",
    "std::time::SystemTime",
    "std::time::UNIX_EPOCH",
    "jiff::tz::TimeZone::system",
    "jiff::tz::TimeZone::try_system",
];
const PRINTING: &[&str] = &["print!", "println!", "eprint!", "eprintln!", "dbg!"];

fn segment(path: &str, n: usize) -> Option<&str> {
    path.split("::").nth(n)
}

fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

fn runs_the_wrong_way(Use { module, path }: &Use) -> bool {
    let layer = |folder| LAYERS.iter().position(|layer| layer.contains(&folder));
    // The crate's root may use anything.
    let Some(from) = segment(module, 1) else { return false };
    if !is_within(path, "crate") || segment(path, 1) == Some(from) {
        return false;
    }
    match (layer(from), segment(path, 1).and_then(layer)) {
        (Some(from), Some(to)) => to <= from,
        // A folder that is in no layer has to be given one.
        _ => true,
    }
}

fn is_dependency(name: &str) -> bool {
    let keys = include_str!("../Cargo.toml").lines().filter_map(|line| line.split_once(" = "));
    keys.map(|(key, _)| key.replace('-', "_")).any(|key| key == name)
}

fn is_impure(Use { module, path }: &Use) -> bool {
    if !is_within(module, "crate::model") {
        return false;
    }
    let (first, last) = (segment(path, 0).unwrap(), path.rsplit("::").next().unwrap());
    // A glob would bring in an effect, or a folder of the model, under a name that cannot be traced.
    let hides_names = path
        .strip_suffix("::*")
        .is_some_and(|outer| outer == "crate::model" || EFFECTS.iter().any(|effect| is_within(effect, outer)));
    (is_dependency(first) && !PURE_CRATES.contains(&first))
        || EFFECTS.iter().any(|effect| is_within(path, effect))
        || PRINTING.contains(&last)
        || (last == "now" && first != "crate")
        || hides_names
}

/// No circle may run among the modules that stand directly in one of these.
const WITHOUT_CIRCLES: [&str; 2] = ["crate::model", "crate::check::render"];

/// The imports that lie on a circle among a folder's top-level modules.
fn circular<'a>(uses: &'a [Use], folder: &str) -> Vec<&'a Use> {
    let depth = folder.split("::").count();
    let edge = |Use { module, path }: &'a Use| {
        let (from, to) = (segment(module, depth)?, segment(path, depth)?);
        (is_within(module, folder) && is_within(path, folder) && from != to).then_some((from, to))
    };
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for (from, to) in uses.iter().filter_map(edge) {
        imports.entry(from).or_default().insert(to);
    }
    let leads_back = |(from, to): (&str, &str)| {
        let (mut reached, mut next) = (BTreeSet::new(), vec![to]);
        while let Some(module) = next.pop() {
            if reached.insert(module) {
                next.extend(imports.get(module).into_iter().flatten());
            }
        }
        reached.contains(from)
    };
    uses.iter().filter(|each| edge(each).is_some_and(leads_back)).collect()
}

fn breaches(read: &dyn Fn(&str) -> Option<String>) -> BTreeSet<String> {
    let uses = uses::of_crate(read);
    let describe = |rule: &'static str| move |Use { module, path }: &Use| format!("{rule}: {module} uses {path}");
    let wrong_way = uses.iter().filter(|each| runs_the_wrong_way(each)).map(describe("wrong way"));
    let impure = uses.iter().filter(|each| is_impure(each)).map(describe("impure"));
    let circles = WITHOUT_CIRCLES.iter().flat_map(|folder| circular(&uses, folder)).map(describe("circle"));
    wrong_way.chain(impure).chain(circles).collect()
}

#[test]
fn imports_run_one_way_and_the_model_is_pure_and_has_no_circle() {
    let read = |file: &str| std::fs::read_to_string(format!("{}/src/{file}", env!("CARGO_MANIFEST_DIR"))).ok();
    let breaches = Vec::from_iter(breaches(&read));
    assert!(breaches.is_empty(), "see docs/development.md:\n{}", breaches.join("\n"));
}

/// The rules that a crate breaks, given the text of `lib.rs`. Its one other file is `model/file.rs`.
fn rules_broken_by(lib: &str) -> Vec<String> {
    let read = |file: &str| match file {
        "lib.rs" => Some(lib.to_owned()),
        "model/file.rs" => Some("use super::super::cluster::Api;".to_owned()),
        _ => None,
    };
    let rules: BTreeSet<_> = breaches(&read).iter().map(|line| line.split(':').next().unwrap().to_owned()).collect();
    Vec::from_iter(rules)
}

#[test]
fn an_import_against_the_direction_is_caught_however_it_is_written() {
    for lib in [
        "mod yaml { use crate::check::File; }",
        "mod report { use crate::check::File; }",
        "mod yaml { use crate::cluster::Api; }",
        "mod command { use crate::{model::{Id, Kind}, cli::Cli}; }",
        "mod yaml { mod read { use super::super::report; } }",
        "mod model { mod file; }",
        "mod yaml { fn f() { crate::report::print(); } }",
        "mod yaml { fn f(_: Vec<crate::report::Report>) {} }",
        "mod yaml { fn f() { format!(\"{}\", g(crate::report::NAME)); } }",
        "mod yaml { macro_rules! m { () => { $crate::report::print() } } }",
        "mod yaml { m! { use crate::{model::Id, report::Report}; } }",
        "mod yaml { fn f() { crate::report::say!(); } }",
        "mod yaml { #[arg(value_parser = crate::flags::parse)] struct S; }",
        "mod yaml { use crate as top; fn f() { top::cli::run() } }",
        "mod yaml { use crate::*; }",
        "mod helpers {} mod cli { use crate::helpers::f; }",
    ] {
        assert_eq!(rules_broken_by(lib), ["wrong way"], "{lib}");
    }
}

#[test]
fn each_kind_of_effect_in_the_model_is_caught() {
    for item in [
        "fn f() { jiff::Timestamp::now(); }",
        "use jiff::Timestamp as Time; fn f() { None.unwrap_or_else(Time::now); }",
        "use std::time; fn f(_: time::Instant) {}",
        "use std::time::*;",
        "use std::{fmt, fs::File};",
        "fn f() { vec![std::env::var(\"A\")]; }",
        "fn f() { ::std::process::exit(1) }",
        "fn f(_: std::net::TcpStream) {}",
        "use kube::Client;",
        "async fn f() {}",
        "fn f() { let _ = async || 1; }",
        "fn f() { m!(g().await); }",
        "fn f() { tokio::spawn(g()); }",
        "#[derive(Clone, clap::ValueEnum)] enum E {}",
        "fn f() { tracing::info!(\"a\"); }",
        "fn f() { println!(); }",
        "fn f() { assert!(dbg!(true)); }",
    ] {
        assert_eq!(rules_broken_by(&format!("mod model {{ mod a {{ {item} }} }}")), ["impure"], "{item}");
    }
}

#[test]
fn a_circle_in_the_model_is_caught_at_any_length() {
    for model in [
        "mod a { use super::b::B; } mod b { use super::a::A; }",
        "mod a { mod x { use crate::model::b; } } mod b { type T = super::c::C; } mod c { m!(super::a::A); }",
    ] {
        assert_eq!(rules_broken_by(&format!("mod model {{ {model} }}")), ["circle"], "{model}");
    }
}

#[test]
fn what_the_design_allows_is_no_breach() {
    for lib in [
        "mod cli { use crate::{command, model}; async fn f() { println!(); } }",
        "mod check { use crate::yaml; mod report {} use self::report::R; }",
        "mod model { mod a { use std::time::Duration; fn f(now: jiff::Timestamp, time: u8) { m!(now, time: 1); } } }",
        "mod model { mod a { use super::b; } mod b { #[cfg(test)] mod tests { use crate::model::a; use std::fs; } } }",
        "mod model { mod a { mod x { use super::y; } mod y { use super::x; } } }",
    ] {
        assert_eq!(rules_broken_by(lib), [""; 0], "{lib}");
    }
}
