//! Sizes and durations as people write them.

use std::time::Duration;

use serde::de::{Deserialize, Deserializer, Error};

/// A number of bytes, written like `"64MiB"` or `"1.5GB"`. A bare number is bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub usize);

/// A duration, written like `"250ms"` or `"1h 30m"`. A bare number is refused, since its unit would be a guess.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

/// Reads text or a number as trimmed text, so that both get the same message when they do not parse.
pub(super) fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::String(text) => Ok(text.trim().to_owned()),
        serde_json::Value::Number(number) => Ok(number.to_string()),
        _ => Err(D::Error::custom("expected text in quotes")),
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = text(deserializer)?;
        let bytes = text.parse::<bytesize::ByteSize>().ok().and_then(|size| isize::try_from(size.as_u64()).ok());
        bytes
            .map(|bytes| Self(bytes.unsigned_abs()))
            .ok_or_else(|| D::Error::custom(format_args!("`{text}` is not a size such as \"64MiB\" or \"2GB\"")))
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Adding a longer one to the present could overflow a clock.
        const CENTURY: Duration = Duration::from_hours(100 * 366 * 24);
        let text = text(deserializer)?;
        let problem = match humantime::parse_duration(&text.to_ascii_lowercase()) {
            Ok(duration) if duration <= CENTURY => return Ok(Self(duration)),
            Ok(_) => "is longer than 100 years",
            Err(_) => "is not a duration with a unit, such as \"250ms\", \"5s\" or \"2h\"",
        };
        Err(D::Error::custom(format_args!("`{text}` {problem}")))
    }
}

pub(super) fn size<'de, D: Deserializer<'de>, T: From<usize>>(deserializer: D) -> Result<T, D::Error> {
    Size::deserialize(deserializer).map(|size| size.0.into())
}

pub(super) fn span<'de, D: Deserializer<'de>, T: From<Duration>>(deserializer: D) -> Result<T, D::Error> {
    Span::deserialize(deserializer).map(|span| span.0.into())
}
