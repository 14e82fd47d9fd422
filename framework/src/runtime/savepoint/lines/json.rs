//! Takes JSON apart into the texts of its parts. A parsed value would lose the digits of large numbers.

use serde::de::IgnoredAny;

/// The names and values of an object that is known to be valid JSON.
pub(super) fn fields(json: &str) -> Option<Vec<(String, &str)>> {
    let parts = parts(json.trim().strip_prefix('{')?.strip_suffix('}')?)?;
    parts.as_chunks().0.iter().map(|[name, value]| Some((text(name)?, *value))).collect()
}

/// The items of an array that is known to be valid JSON.
pub(super) fn items(json: &str) -> Option<Vec<&str>> {
    parts(json.strip_prefix('[')?.strip_suffix(']')?)
}

fn parts(mut rest: &str) -> Option<Vec<&str>> {
    let mut parts = Vec::new();
    loop {
        rest = rest.trim_start_matches([',', ':', ' ', '\t', '\r', '\n']);
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        let Some(value) = values.next() else { return Some(parts) };
        let (part, after) = value.ok().map(|_| rest.split_at(values.byte_offset()))?;
        parts.push(part);
        rest = after;
    }
}

pub(super) fn text(json: &str) -> Option<String> {
    serde_json::from_str(json).ok()
}

pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub(super) fn to_hex(bytes: &[u8]) -> String {
    let digits =
        bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]).map(|digit| b"0123456789abcdef"[usize::from(digit)]);
    [b'"'].into_iter().chain(digits).chain([b'"']).map(char::from).collect()
}

pub(super) fn from_hex(json: &str) -> Option<Vec<u8>> {
    let digits: Vec<_> = text(json)?.chars().map(|digit| digit.to_digit(16)).collect::<Option<_>>()?;
    let (pairs, []) = digits.as_chunks() else { return None };
    Some(pairs.iter().map(|[high, low]| (high << 4 | low) as u8).collect())
}
