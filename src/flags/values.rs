//! The values that flags take. The model's own choices get their place in clap here, as the model knows no clap.

use std::time::Duration;

use clap::ValueEnum;
use clap::builder::PossibleValue;
use jiff::Timestamp;

use crate::model::policy::{Inject, Restarts, Validate};
use crate::model::resource::producer::Producer;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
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

impl ValueEnum for Inject {
    fn value_variants<'a>() -> &'a [Self] {
        Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.name().into())
    }
}

impl ValueEnum for Restarts {
    fn value_variants<'a>() -> &'a [Self] {
        Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.name().into())
    }
}

impl ValueEnum for Validate {
    fn value_variants<'a>() -> &'a [Self] {
        Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.name().into())
    }
}

impl ValueEnum for Producer {
    fn value_variants<'a>() -> &'a [Self] {
        Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.name().into())
    }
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
