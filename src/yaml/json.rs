//! JSON, which YAML parsers do not quite accept: they refuse surrogate pairs, long keys and values one after another.

use serde::de::IgnoredAny;

use super::build::{Builder, CollectionKind, resolve};
use super::node::Value;
use super::read::Fault;

/// Reads the JSON objects with which the text begins, and gives the length that they take.
pub fn read(text: &str, builder: &mut Builder) -> Result<usize, Fault> {
    let mut end = 0;
    while text[end..].trim_ascii_start().starts_with('{') {
        let mut values = serde_json::Deserializer::from_str(&text[end..]).into_iter::<IgnoredAny>();
        let Some(Ok(_)) = values.next() else { break };
        builder.start_document();
        tokenize(&text[..end + values.byte_offset()], end, builder)?;
        end += values.byte_offset();
    }
    Ok(end)
}

/// The text is known to be valid.
fn tokenize(text: &str, mut at: usize, builder: &mut Builder) -> Result<(), Fault> {
    let bytes = text.as_bytes();
    while let Some(&byte) = bytes.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'{' => builder.open(start, None, CollectionKind::FlowMap)?,
            b'[' => builder.open(start, None, CollectionKind::List)?,
            b'}' | b']' => builder.close(at)?,
            b'"' => {
                let mut strings = serde_json::Deserializer::from_str(&text[start..]).into_iter::<String>();
                let string = strings
                    .next()
                    .and_then(Result::ok)
                    .ok_or_else(|| Fault::syntax(start, "a string is not Unicode"))?;
                at = start + strings.byte_offset();
                builder.scalar(Value::Text(string.into()), start..at, None)?;
            }
            b',' | b':' | b' ' | b'\t' | b'\r' | b'\n' => {}
            _ => {
                at += bytes[at..].iter().take_while(|byte| !b",]} \t\r\n".contains(byte)).count();
                builder.scalar(resolve(&text[start..at]), start..at, None)?;
            }
        }
    }
    Ok(())
}
