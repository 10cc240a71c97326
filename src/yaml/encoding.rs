//! From a file's bytes to text, and back.

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// How a text was stored, so that `--fix` can store it that way again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Utf8,
    Utf8WithMark,
    Utf16Le,
    Utf16Be,
    /// Some bytes were no text, and were replaced as kubectl replaces them. It cannot be written back.
    Lossy,
}

/// As kubectl does, it takes UTF-8 unless a byte order mark says otherwise, and drops the mark.
pub fn decode(bytes: Vec<u8>) -> (String, Encoding) {
    let (text, found, is_lossy) = UTF_8.decode(&bytes);
    let encoding = if is_lossy {
        Encoding::Lossy
    } else if found == UTF_16LE {
        Encoding::Utf16Le
    } else if found == UTF_16BE {
        Encoding::Utf16Be
    } else if text.len() < bytes.len() {
        Encoding::Utf8WithMark
    } else {
        Encoding::Utf8
    };
    if encoding == Encoding::Utf8 {
        // The bytes are the text, and a large file is not held twice.
        return (String::from_utf8(bytes).expect("they were decoded without loss"), encoding);
    }
    (text.into_owned(), encoding)
}

impl Encoding {
    /// encoding_rs writes no UTF-16, so this is the standard library's.
    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        let marked = || [BYTE_ORDER_MARK, text].concat();
        match self {
            Self::Utf8 => Some(text.into()),
            Self::Utf8WithMark => Some(marked().into()),
            Self::Utf16Le => Some(marked().encode_utf16().flat_map(u16::to_le_bytes).collect()),
            Self::Utf16Be => Some(marked().encode_utf16().flat_map(u16::to_be_bytes).collect()),
            Self::Lossy => None,
        }
    }
}
