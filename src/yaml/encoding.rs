//! From a file's bytes to text, and back.

const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Utf8,
    Utf8WithMark,
    Utf16Le,
    Utf16Be,
    /// Some bytes were no text, and were replaced as kubectl replaces them. It cannot be written back.
    Lossy,
}

pub fn decode(mut bytes: Vec<u8>) -> (String, Encoding) {
    let (unit, encoding): (fn([u8; 2]) -> u16, _) = match bytes[..] {
        [0xff, 0xfe, ..] => (u16::from_le_bytes, Encoding::Utf16Le),
        [0xfe, 0xff, ..] => (u16::from_be_bytes, Encoding::Utf16Be),
        _ => {
            let marked = bytes.starts_with(UTF8_MARK);
            bytes.drain(..if marked { UTF8_MARK.len() } else { 0 });
            return match String::from_utf8(bytes) {
                Ok(text) => (text, if marked { Encoding::Utf8WithMark } else { Encoding::Utf8 }),
                Err(error) => (String::from_utf8_lossy(error.as_bytes()).into_owned(), Encoding::Lossy),
            };
        }
    };
    let (pairs, rest) = bytes[2..].as_chunks();
    let units: Vec<_> = pairs.iter().copied().map(unit).collect();
    match String::from_utf16(&units) {
        Ok(text) if rest.is_empty() => (text, encoding),
        _ => (String::from_utf16_lossy(&units), Encoding::Lossy),
    }
}

impl Encoding {
    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        let units = || [0xfeff].into_iter().chain(text.encode_utf16());
        Some(match self {
            Self::Utf8 => text.into(),
            Self::Utf8WithMark => [UTF8_MARK, text.as_bytes()].concat(),
            Self::Utf16Le => units().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => units().flat_map(u16::to_be_bytes).collect(),
            Self::Lossy => return None,
        })
    }
}
