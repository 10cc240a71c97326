use proptest::prelude::*;
use proptest::sample::select;
use serde::Deserialize;
use serde_json::{Value, json};

use super::read::{self, FaultKind};
use super::{encoding, fix};
use crate::model::fixture::seeded;

fn parse(text: &str) -> (Vec<Value>, Vec<FaultKind>) {
    let mut objects = Vec::new();
    let faults = read::objects(text, |node| objects.push(Value::deserialize(node).unwrap()));
    (objects, faults.iter().map(|fault| fault.kind).collect())
}

#[test]
fn a_fault_hides_no_other_document_and_points_at_its_line() {
    let text = "a: 1\n---\nb: [1,\nc: 2\n---\nd: !x, 1\n--- e\nf: *none\n---\ng: 1\n";
    let mut count = 0;
    let faults = read::objects(text, |_| count += 1);
    let mut lines: Vec<_> = faults.iter().map(|fault| text[..fault.at].matches('\n').count() + 1).collect();
    lines.sort();
    assert_eq!((count, lines), (2, vec![3, 6, 7, 8]));
}

#[test]
fn a_key_with_no_colon_is_blamed_and_not_the_line_after_it() {
    assert_eq!(read::objects("a: 1\nb\n\nc: 2\n", |_| {})[0].at, 5);
}

#[test]
fn an_unclosed_bracket_is_traced_to_where_it_opens() {
    for (text, ending) in [
        ("a: {k: v\n\n# c\nb: 1\n", "flow mapping that opens 3 lines above"),
        ("a: ['k'\nb: 1\n", "flow sequence that opens on the line above"),
        ("a: ['k' b]\n", "flow sequence"),
    ] {
        let faults = read::objects(text, |_| {});
        assert!(faults[0].message.ends_with(ending), "{faults:?}");
    }
}

#[test]
fn as_for_kubectl_a_question_mark_needs_quotes_in_flow_style_alone() {
    for text in ["a: [b?c]", "a: {b: c?}", "a: [[b], {c: d}, e ? f]", "a: [b: c,\n  d?]"] {
        assert_eq!(parse(text).1, [FaultKind::Foreign], "{text}");
    }
    let taken = parse("a: &x [['b?'], c: d]\ne:\n- f?g\n");
    assert_eq!(taken, (vec![json!({"a": [["b?"], {"c": "d"}], "e": ["f?g"]})], vec![]));
}

#[test]
fn nesting_and_aliases_are_refused_past_their_limits_and_not_before() {
    let nested = |depth| format!("a: {}{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(read::objects(&nested(499), |_| {}), []);
    let laughs: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{m}, *a{m}, *a{m}]\n", m = n - 1)).collect();
    let chain: String = (1..600).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    let deep_json = format!("{{\"a\": {}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    for text in
        [nested(500), nested(1_000_000), deep_json, format!("a0: &a0 x\n{laughs}"), format!("a0: &a0 x\n{chain}")]
    {
        assert_eq!(parse(&text).1, [FaultKind::Limit]);
    }
}

#[test]
fn an_empty_document_may_have_an_end_marker() {
    for text in
        ["---\n...\n", "---\n...", "---\r\n# none\r\n\r\n... # end\r\n", "...\n", "--- # a\n...\n...\n---\n...\n"]
    {
        assert_eq!(parse(text), (vec![], vec![]), "{text:?}");
        assert_eq!(parse(&format!("a: 1\n{text}\n---\nb: 2\n")), (vec![json!({"a": 1}), json!({"b": 2})], vec![]));
    }
    assert_eq!(parse("---\n...\na: 1\n"), (vec![], vec![FaultKind::Ignored]));
}

#[test]
fn an_object_with_too_many_values_is_refused_and_a_list_of_small_objects_is_not() {
    let numbers = |n| format!("[{}1]", "1,".repeat(n));
    assert_eq!(parse(&format!("{{\"a\": {}}}", numbers(500_000))).1, [FaultKind::Limit]);
    assert_eq!(parse(&format!("a: &a {}\nb: [{}]", numbers(20_000), "*a,".repeat(25))).1, [FaultKind::Limit]);
    for (list, item) in [("List", r#""kind": "Pod","#), ("PodList", "")] {
        let items = vec![format!("{{{item} \"a\": {}}}", numbers(1000)); 600].join(",");
        let text = format!(r#"{{"kind": "{list}", "apiVersion": "v1", "metadata": {{}}, "items": [{items}]}}"#);
        let mut pods = 0;
        let faults = read::objects(&text, |object| pods += usize::from(object.text_at("kind") == "Pod"));
        assert_eq!((pods, faults), (600, vec![]));
    }
}

#[test]
fn reading_stops_after_a_thousand_faults() {
    for document in ["---\n]\n", "--- a\n\n"] {
        let faults = parse(&document.repeat(5000)).1;
        assert_eq!((faults.len(), faults.last()), (1001, Some(&FaultKind::Limit)));
    }
}

/// A document with its metadata written in one of many ways, among comments and block text.
fn documents() -> impl Strategy<Value = String> {
    let metadata = select(
        &[
            "metadata:\n~name: a\n",
            "metadata:   # note\n~# about the labels\n~labels:\n~~x: y\n~name: 'a' # trailing\n",
            "metadata:\n~labels: {x: y}\n",
            "metadata:\n~annotations:\n~name: a\n",
            "metadata:\n~annotations: # none yet\n",
            "metadata:\n~annotations: null\n",
            "metadata:\n~annotations: {}\n",
            "metadata:\n~annotations: { é: ü, }\n",
            "metadata:\n~annotations: {\n~~a: b # c\n~~}\n",
            "metadata:\n~annotations:\n~~text: |+\n~~~one\n\n~~~# two\n\n",
            "metadata:\n~annotations:\n~~a: \"two\n~~~lines\"\n~~b: plain\n~~~continued\n",
            "metadata:\n~annotations: &unused\n~~a: b\n",
            "base: &base {a: b}\nmetadata:\n~annotations:\n~~<<: *base\n~~c: d\n",
            "metadata: {name: a}\n",
            "metadata: {annotations: , name: a}\n",
            "metadata: !!map {annotations: {a: b}}\n",
            "\"metadata\":\n~\"name\": a\n",
        ][..],
    );
    let around = select(&["", "# head\n", "spec:\n~list:\n~- a\n", "script: >-\n~folded\n"][..]);
    (around.clone(), metadata, around, select(&["  ", "    ", " "][..]), any::<bool>()).prop_map(
        |(before, metadata, after, indent, is_item)| {
            let body =
                format!("kind: X\n{before}{metadata}{}", after.replace("spec", "more").replace("script", "other"))
                    .replace('~', indent);
            let item: String = body
                .lines()
                .enumerate()
                .map(|(n, line)| format!("{} {line}\n", if n == 0 { "-" } else { " " }))
                .collect();
            if is_item { format!("kind: List\nitems:\n{item}") } else { body }
        },
    )
}

fn files() -> impl Strategy<Value = String> {
    (prop::collection::vec(documents(), 1..4), select(&["\n", "\r\n"][..]), 0..5u8).prop_map(
        |(documents, ending, form)| {
            let text = documents.join("--- # next\n");
            match form {
                0 => text.trim_end().to_owned(),
                1 => parse(&text).0.iter().map(|object| format!("{object:#}\n")).collect(),
                2 => json!({"kind": "List", "items": parse(&text).0}).to_string(),
                _ => text,
            }
            .replace('\n', ending)
        },
    )
}

fn addition(ordinal: usize) -> fix::Addition {
    fix::Addition { ordinal, path: "metadata.annotations", key: "example.com/key".to_owned() }
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn a_fix_adds_the_annotation_and_changes_nothing_else(text in files(), chosen in 1..8usize) {
        let (mut expected, faults) = parse(&text);
        prop_assert_eq!(faults, []);
        let additions: Vec<_> = (0..expected.len()).filter(|n| chosen & (1 << n) != 0).map(addition).collect();
        for addition in &additions {
            json_patch::merge(&mut expected[addition.ordinal], &json!({"metadata": {"annotations": {&addition.key: "true"}}}));
        }
        let fixed = fix::apply(&text, &additions);
        prop_assert_eq!(fixed.refused, []);
        prop_assert_eq!(parse(&fixed.text).0, expected);
        prop_assert_eq!(&fix::apply(&fixed.text, &additions).text, &fixed.text);

        // Every byte is still there, in order, but for a null that became a map.
        let mut after = fixed.text.chars();
        prop_assert!(text.replace("null", "").chars().all(|c| after.any(|kept| kept == c)));
        if text.starts_with('{') {
            prop_assert!(serde_json::Deserializer::from_str(&fixed.text).into_iter::<Value>().all(|value| value.is_ok()));
        }
    }

    #[test]
    fn no_bytes_panic_the_reader_or_the_fixer(
        text in files(),
        noise in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![any::<u8>(), select(&b"[]{}&*!|>'\"%:,#-\n\r\t ?<."[..])]), 0..6),
        raw in prop::collection::vec(any::<u8>(), 0..40),
    ) {
        let mut bytes = text.into_bytes();
        noise.iter().for_each(|(at, byte)| bytes.insert(at.index(bytes.len()), *byte));
        for bytes in [[b"\xef\xbb\xbf", &bytes[..]].concat(), bytes, [b"\xff\xfe", &raw[..]].concat(), [b"\xfe\xff", &raw[..]].concat(), raw] {
            let (text, encoding) = encoding::decode(bytes.clone());
            prop_assert!(encoding.encode(&text).is_none_or(|again| again == bytes));
            let faults = read::objects(&text, |_| {});
            prop_assert!(faults.iter().all(|fault| text.is_char_boundary(fault.at)));
            // A panic of ours inside the parser's guard would show as a fault that the original does not have.
            let fixed = fix::apply(&text, &[addition(0)]);
            prop_assert_eq!(read::objects(&fixed.text, |_| {}).len(), faults.len());
        }
    }
}

#[test]
fn a_shared_map_is_not_edited() {
    for text in [
        "metadata:\n  annotations: &a {x: y}\nspec:\n  annotations: *a\n",
        "spec: &a {x: y}\nmetadata:\n  annotations: *a\n",
        "spec: &a {annotations: {x: y}}\nmetadata:\n  <<: *a\n  name: n\n",
    ] {
        let fixed = fix::apply(text, &[addition(0)]);
        assert_eq!((&*fixed.text, fixed.refused[0].1), (text, "the map is shared through an anchor or a merge key"));
    }
}
