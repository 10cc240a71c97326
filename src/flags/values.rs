//! The values that flags take.

use std::str::FromStr;
use std::time::Duration;

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use strum::{EnumString, ParseError, VariantNames};

use crate::model::resource::kind::Kind;

#[derive(Clone, Copy, PartialEq, ValueEnum, EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Switch {
    On,
    Off,
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let span = if text == "0" { Ok(jiff::Span::new()) } else { text.parse::<jiff::Span>() };
    let duration = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
    let duration = duration.ok().filter(|duration| duration.as_hours() < 1_000_000);
    duration
        .and_then(|d| d.try_into().ok())
        .ok_or_else(|| "expected a duration such as 30s, 5m, 1h30m or 90d".to_owned())
}

/// Takes the name of one of the model's choices, as the model knows no clap.
pub fn choice<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}

/// `KIND/NAMESPACE/NAME`, or `KIND/NAME` for an object in no namespace. Gives it as `Id::path` spells it.
pub fn parse_object(text: &str) -> Result<String, String> {
    let (word, rest) = text.split_once('/').unwrap_or_default();
    let kind = Kind::ALL.iter().find(|kind| kind.is_called(word));
    let parts = if kind.is_some_and(|kind| kind.is_cluster_scoped()) { 1 } else { 2 };
    if word.is_empty() || rest.split('/').count() != parts || rest.split('/').any(str::is_empty) {
        return Err("expected KIND/NAMESPACE/NAME, such as configmap/shop/settings".to_owned());
    }
    Ok(format!("{}/{rest}", kind.map_or(word, |kind| kind.name()).to_lowercase()))
}

/// A time, or how long ago it was.
pub fn parse_past_time(text: &str) -> Result<Timestamp, String> {
    let now = Timestamp::now();
    let ago = || now.checked_sub(parse_duration(text.trim_end_matches(" ago")).ok()?).ok();
    match text.parse().ok().or_else(ago) {
        Some(time) if time > now => Err(format!("that is in the future, as it is now {}", now.strftime("%FT%TZ"))),
        Some(time) => Ok(time),
        None => {
            Err("expected a time with its zone, such as 2026-03-02T12:00:00Z, or a duration ago, such as 15m"
                .to_owned())
        }
    }
}
