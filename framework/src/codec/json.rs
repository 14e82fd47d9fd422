use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Codec;
use super::finite::Finite;
use crate::BoxError;

/// JSON, for any type that serde can write and read. It refuses to write a NaN or an infinity, which JSON cannot hold.
#[derive(Clone, Copy, Debug)]
pub struct Json;

impl<T: Serialize + DeserializeOwned> Codec<T> for Json {
    fn name(&self) -> &str {
        "json"
    }

    fn encode(&self, value: &T, out: &mut Vec<u8>) -> Result<(), BoxError> {
        value.serialize(Finite)?;
        Ok(serde_json::to_writer(out, value)?)
    }

    fn decode(&self, bytes: &[u8]) -> Result<T, BoxError> {
        // Files piped into a topic bring their byte order mark along.
        Ok(serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))?)
    }

    fn check_nothing_dropped(&self, value: &T, bytes: &[u8]) -> Result<(), BoxError> {
        let again = serde_json::to_vec(value)?;
        if again == bytes {
            return Ok(());
        }
        match dropped_field(&serde_json::from_slice(bytes)?, &serde_json::from_slice(&again)?) {
            Some(field) => Err(format!("it has a field `{field}` that this build would drop").into()),
            None => Ok(()),
        }
    }
}

/// A field with a value in `stored` that `kept` has no place for.
fn dropped_field<'a>(stored: &'a Value, kept: &Value) -> Option<&'a str> {
    match (stored, kept) {
        (Value::Object(stored), Value::Object(kept)) => stored.iter().find_map(|(name, value)| match kept.get(name) {
            Some(kept) => dropped_field(value, kept),
            None => (!value.is_null()).then_some(name.as_str()),
        }),
        // A set may come back in another order, so an item is whole if any one has room for it.
        (Value::Array(stored), Value::Array(kept)) => stored.iter().zip(kept).find_map(|(item, twin)| {
            dropped_field(item, twin).filter(|_| kept.iter().all(|other| !same_shape(item, other)))
        }),
        _ => None,
    }
}

fn same_shape(stored: &Value, kept: &Value) -> bool {
    std::mem::discriminant(stored) == std::mem::discriminant(kept) && dropped_field(stored, kept).is_none()
}
