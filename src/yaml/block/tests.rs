use fastrand::Rng;

use crate::yaml::build::Builder;
use crate::yaml::libyaml;

const SCALARS: &[&str] = &[
    "a",
    "b c",
    "x:y",
    "x#y",
    "-f",
    "--",
    "?q",
    ":c",
    "1",
    "0x1f",
    "1.5",
    "yes",
    "~",
    "null",
    "é ü",
    "\u{a0}",
    "<<",
    "a,]",
    "'a'",
    "''",
    "'it''s'",
    "'a: #b'",
    "\"a\"",
    "\"\"",
    "\"a' #: b\"",
    "\"<<\"",
    "a\"b",
    "a'",
    "\\",
    "..",
];
const NOISE: &[&str] = &[
    " ", "  ", "\n", "\n ", "\n  ", ":", ": ", "-", "- ", "? ", "#", " #", "'", "\"", "\\", "|", "|-", "|+", "|2", ">",
    "{", "}", "[", "]", "{}", ",", "&a ", "*a", "!", "%", "@", "`", "\t", "\r", "\0", "\u{7f}", "\u{85}", "\u{9f}",
    "\u{2028}", "\u{feff}", "\u{ffff}", "\n...", "\n... ", "items:",
];

fn pick(random: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[random.usize(..choices.len())]
}

fn flow(random: &mut Rng, depth: usize) -> String {
    let is_list = random.bool();
    let mut out = pick(random, if is_list { &["[", "[ "] } else { &["{", "{ "] }).to_owned();
    for remaining in (0..random.usize(..3)).rev() {
        if !is_list {
            out += &format!("{}: ", pick(random, SCALARS));
        }
        out +=
            &if depth < 2 && random.usize(..4) == 0 { flow(random, depth + 1) } else { pick(random, SCALARS).into() };
        out += pick(random, if remaining > 0 { &[",", ", ", " , "] } else { &["", "", " ", ","] });
    }
    out + if is_list { "]" } else { "}" }
}

/// A map or a list at this column, whose first line's indentation is already written.
fn write(random: &mut Rng, column: usize, is_list: bool, depth: usize, out: &mut String) {
    for n in 0..random.usize(1..4) {
        let end = pick(random, &["\n", "\n", "\n", "  \n", " # c\n", "\n\n", "\n# c: d\n", "\n      # c\n", "\n \n"]);
        let (deeper, nests_list) = (random.usize(1..4), random.bool());
        *out += &" ".repeat(if n == 0 { 0 } else { column });
        *out += &if is_list { "-".to_owned() } else { format!("{}:", pick(random, SCALARS)) };
        match random.usize(..if depth < 3 { 9 } else { 6 }) {
            0 => *out += end,
            1 => *out += &format!(" {}{end}", flow(random, 0)),
            2 => {
                *out += pick(random, &[" |\n", " |-\n", " | # c\n"]);
                for _ in 0..random.usize(1..4) {
                    let line = pick(random, &["a", "a: b", "  c", "# d", "- e", "'", "", " "]);
                    *out += &format!("{}{line}{end}", " ".repeat(column + deeper));
                }
            }
            3..6 => *out += &format!("{}{}{end}", " ".repeat(deeper), pick(random, SCALARS)),
            6 if is_list => {
                *out += &" ".repeat(deeper);
                write(random, column + 1 + deeper, nests_list, depth + 1, out);
            }
            _ => {
                let column = column + if nests_list && !is_list { deeper - 1 } else { deeper };
                *out += &format!("{end}{}", " ".repeat(column));
                write(random, column, nests_list, depth + 1, out);
            }
        }
    }
}

/// Whether the quick reader took the text.
fn agrees(text: &str) -> bool {
    let Some(quick) = super::read(text, 0..text.len()) else { return false };
    let mut found = Vec::new();
    let outcome = libyaml::read(text, 0..text.len(), &mut Builder::new(text.len(), &mut |node| found.push(node)));
    assert_eq!((outcome, format!("{found:?}")), (Ok(()), format!("{:?}", [quick])), "{text:?}");
    true
}

#[test]
fn whatever_it_takes_it_reads_as_libyaml_does_with_the_same_positions() {
    const CASES: usize = 10_000;
    let (mut random, mut taken, mut taken_damaged) = (Rng::with_seed(6), 0, 0);
    for _ in 0..CASES {
        let (mut text, is_list) = (String::new(), random.bool());
        write(&mut random, 0, is_list, 0, &mut text);
        if random.usize(..4) == 0 {
            text = format!("a: {}\n", flow(&mut random, 0));
        }
        taken += usize::from(agrees(&text));
        for _ in 0..random.usize(1..3) {
            let at = text.floor_char_boundary(random.usize(..=text.len()));
            match random.usize(..5) {
                0 => text.truncate(at),
                1 if at < text.len() => drop(text.remove(at)),
                _ => text.insert_str(at, pick(&mut random, NOISE)),
            }
        }
        taken_damaged += usize::from(agrees(&text));
    }
    assert!(taken > CASES / 2 && taken_damaged > CASES / 10, "{taken} and {taken_damaged} were compared");
}

#[test]
fn it_takes_a_usual_manifest_and_declines_what_libyaml_limits() {
    assert!(include_str!("../../../tests/demo/shop.yaml").split("---\n").all(agrees));
    assert!(agrees(&format!("{}: a", "k".repeat(super::MAX_KEY_BYTES))));
    assert!(agrees("args: [\"-v\", --port=80, 'a, b', nginx:1.27]\nports:\n- {name: http, port: 80} # c\n"));
    let (long_key, list) = ("k".repeat(1025), "kind: List\n'items':\n- kind: A\n".into());
    let too_deep = ["- ".repeat(100_000), format!("a: {}", "[".repeat(100_000))];
    for text in [format!("{long_key}: a"), format!("a: {{{long_key}: a}}"), list].into_iter().chain(too_deep) {
        assert!(!agrees(&text));
    }
}
