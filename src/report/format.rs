//! The values of `-o`.

use clap::builder::{PossibleValuesParser, TypedValueParser};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Json,
    Sarif,
    Github,
    Html,
    Csv,
}

impl Format {
    fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Json => "json",
            Self::Sarif => "sarif",
            Self::Github => "github",
            Self::Html => "html",
            Self::Csv => "csv",
        }
    }

    /// The parser for the `-o` of a command that offers these formats.
    pub fn one_of(offered: &'static [Self]) -> impl TypedValueParser<Value = Self> {
        PossibleValuesParser::new(offered.iter().map(|format| format.name()))
            .try_map(|name| offered.iter().copied().find(|format| format.name() == name).ok_or("no such format"))
    }
}
