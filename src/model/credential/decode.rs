//! The ways in which files and URLs hold a value. Encoders differ in what they escape, so the data is decoded.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
use regex_automata::meta::Regex;

/// It takes a piece of base64 that ends anywhere.
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));
/// Shorter pieces of text turn up in any binary data.
const MIN_TEXT_BYTES: usize = 8;

static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\x[0-9a-fA-F]{2}|\\[nrt\\])+").expect("it is valid")
});

/// Without what layout and quoting add: white space, the plus that stands for a space, quotes, backslashes, and the
/// second of a doubled sign, as in `$$`. Two spellings of one value are then equal.
pub fn bare(data: &[u8]) -> Vec<u8> {
    let is_added = |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, b'+' | b'"' | b'\'' | b'\\' | 0);
    let mut kept = data.to_vec();
    kept.retain(|byte| !is_added(byte));
    kept.dedup_by(|next, first| next == first && first.is_ascii_punctuation());
    kept
}

/// The text in some data, which may be binary around it.
pub fn text_in(data: &[u8]) -> String {
    let pieces = data.utf8_chunks().map(|chunk| chunk.valid());
    Vec::from_iter(pieces.filter(|piece| piece.len() >= MIN_TEXT_BYTES.min(data.len()))).join("\n")
}

/// The text as each kind of reader would take it, where that changes it: a URL's, XML's, and JSON's or YAML's.
pub fn unescaped(text: &str) -> Vec<Vec<u8>> {
    let mut readings = Vec::new();
    if text.contains('%') {
        readings.push(percent_encoding::percent_decode_str(text).collect());
    }
    if text.contains('&') {
        readings.push(html_escape::decode_html_entities(text).into_owned().into_bytes());
    }
    if text.contains('\\') {
        readings.push(without_backslash_escapes(text).into_bytes());
    }
    readings.retain(|reading| reading != text.as_bytes());
    readings
}

fn without_backslash_escapes(text: &str) -> String {
    let (mut plain, mut done) = (String::new(), 0);
    for escapes in ESCAPES.find_iter(text) {
        let quoted = format!("\"{}\"", &text[escapes.range()]);
        let decoded = serde_json::from_str::<String>(&quoted).ok().or_else(|| serde_saphyr::from_str(&quoted).ok());
        plain += &text[done..escapes.start()];
        plain += &decoded.unwrap_or_default();
        done = escapes.end();
    }
    plain + &text[done..]
}

/// What each stretch of the text would be as base64, of either alphabet, wrapped or not, and wherever it begins.
pub fn as_base64(text: &str, min_bytes: usize) -> Vec<Vec<u8>> {
    let standard = |byte| match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    };
    let unwrapped = Vec::from_iter(text.lines().flat_map(|line| line.trim().bytes()).map(standard));
    let mut readings = Vec::new();
    for stretch in unwrapped.split(|byte| !byte.is_ascii_alphanumeric() && !matches!(byte, b'+' | b'/')) {
        for rest in (0..4).filter_map(|start| stretch.get(start..)).filter(|rest| rest.len() * 3 / 4 >= min_bytes) {
            // A single character at the end holds no whole byte.
            readings.extend(BASE64.decode(&rest[..rest.len() - usize::from(rest.len() % 4 == 1)]));
        }
    }
    readings
}
