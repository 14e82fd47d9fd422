//! Shows keys as JSON, and reads them back, knowing only the name of their encoding.

use super::json::{fields, from_hex, items, quoted, text, to_hex};
use crate::state::OrderedKey;

/// Deeper tuples are shown as bytes, so that a damaged name cannot exhaust the stack.
const MAX_DEPTH: usize = 8;

pub(super) struct Encoding {
    pub name: String,
    layout: Layout,
    /// Whether it is that of an [`OrderedKey`], and not of a [`Key`](crate::Key).
    is_ordered: bool,
}

enum Layout {
    Unit,
    Bool,
    Text,
    Bytes,
    Integer { bytes: usize, is_signed: bool },
    Tuple(Vec<Layout>),
}

impl Encoding {
    pub fn of_keys(name: &str) -> Self {
        Self::new(name, false)
    }

    pub fn of_entries(name: &str) -> Self {
        Self::new(name, true)
    }

    /// A user's own encoding is just bytes, to their end.
    fn new(name: &str, is_ordered: bool) -> Self {
        let mut rest = name;
        let known = Layout::parse(&mut rest, 0).filter(|_| rest.is_empty());
        Self { name: name.into(), is_ordered: is_ordered && known.is_some(), layout: known.unwrap_or(Layout::Bytes) }
    }

    pub fn is_unit(&self) -> bool {
        matches!(self.layout, Layout::Unit)
    }

    pub fn show(&self, key: &[u8]) -> Option<String> {
        let mut rest = key;
        self.layout.show(&mut rest, self.is_ordered).filter(|_| rest.is_empty())
    }

    pub fn read(&self, json: &str) -> Option<Vec<u8>> {
        self.layout.read(json, self.is_ordered)
    }
}

impl Layout {
    fn parse(name: &mut &str, depth: usize) -> Option<Self> {
        if depth < MAX_DEPTH && name.starts_with('(') {
            let mut parts = Vec::new();
            while let Some(rest) = name.strip_prefix(if parts.is_empty() { "(" } else { ", " }) {
                *name = rest;
                parts.push(Self::parse(name, depth + 1)?);
            }
            *name = name.strip_prefix(')')?;
            return Some(Self::Tuple(parts));
        }
        let (word, rest) = name.split_at(name.find([',', ')']).unwrap_or(name.len()));
        *name = rest;
        Some(match word {
            "unit" => Self::Unit,
            "bool" => Self::Bool,
            "text" => Self::Text,
            "bytes" => Self::Bytes,
            "timestamp" => Self::Integer { bytes: 8, is_signed: true },
            _ => {
                let bits =
                    word.strip_prefix(['i', 'u'])?.parse().ok().filter(|bits| [8, 16, 32, 64, 128].contains(bits))?;
                Self::Integer { bytes: bits / 8, is_signed: word.starts_with('i') }
            }
        })
    }

    fn show(&self, key: &mut &[u8], is_ordered: bool) -> Option<String> {
        let run = |key: &mut &[u8]| if is_ordered { Vec::read(key) } else { Some(std::mem::take(key).to_vec()) };
        Some(match *self {
            Self::Unit => "null".into(),
            Self::Bool => bool::read(key)?.to_string(),
            Self::Text => quoted(str::from_utf8(&run(key)?).ok()?),
            Self::Bytes => format!("{{\"hex\":{}}}", to_hex(&run(key)?)),
            Self::Integer { bytes, is_signed } => {
                let (mut wide, spare) = ([0; 16], 128 - 8 * bytes);
                wide[..bytes].copy_from_slice(key.split_off(..bytes)?);
                wide[0] ^= sign_flip(is_signed, is_ordered);
                match is_signed {
                    true => (i128::from_be_bytes(wide) >> spare).to_string(),
                    false => (u128::from_be_bytes(wide) >> spare).to_string(),
                }
            }
            Self::Tuple(ref parts) => {
                let shown = parts.iter().enumerate().map(|(index, part)| {
                    if is_ordered || index + 1 == parts.len() {
                        return part.show(key, is_ordered);
                    }
                    let length = u32::read(key)?;
                    let mut own = key.split_off(..length as usize)?;
                    part.show(&mut own, false).filter(|_| own.is_empty())
                });
                format!("[{}]", shown.collect::<Option<Vec<_>>>()?.join(","))
            }
        })
    }

    fn read(&self, json: &str, is_ordered: bool) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        let mut run = |bytes: Vec<u8>| if is_ordered { bytes.write(&mut out) } else { out = bytes };
        match *self {
            Self::Unit => (json == "null").then_some(())?,
            Self::Bool => json.parse::<bool>().ok()?.write(&mut out),
            Self::Text => run(text(json)?.into_bytes()),
            Self::Bytes => match &fields(json)?[..] {
                [(name, digits)] if name == "hex" => run(from_hex(digits)?),
                _ => return None,
            },
            Self::Integer { bytes, is_signed } => {
                let spare = 128 - 8 * bytes;
                let wide = match is_signed {
                    true => json.parse::<i128>().ok().filter(|it| it << spare >> spare == *it)?.to_be_bytes(),
                    false => json.parse::<u128>().ok().filter(|it| it << spare >> spare == *it)?.to_be_bytes(),
                };
                out.extend(&wide[16 - bytes..]);
                out[0] ^= sign_flip(is_signed, is_ordered);
            }
            Self::Tuple(ref parts) => {
                let items = items(json).filter(|items| items.len() == parts.len())?;
                for (index, (part, item)) in parts.iter().zip(items).enumerate() {
                    let bytes = part.read(item, is_ordered)?;
                    if !is_ordered && index + 1 < parts.len() {
                        (bytes.len() as u32).write(&mut out);
                    }
                    out.extend(bytes);
                }
            }
        }
        Some(out)
    }
}

fn sign_flip(is_signed: bool, is_ordered: bool) -> u8 {
    u8::from(is_signed && is_ordered) << 7
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Key, Timestamp};

    #[track_caller]
    fn assert_both_ways(encoding: &Encoding, bytes: &[u8], json: &str) {
        assert_eq!(encoding.show(bytes).as_deref(), Some(json));
        assert_eq!(encoding.read(json).as_deref(), Some(bytes));
    }

    #[track_caller]
    fn key<K: Key>(key: K, json: &str) {
        let mut bytes = Vec::new();
        key.encode(&mut bytes);
        assert_both_ways(&Encoding::of_keys(&K::name()), &bytes, json);
    }

    #[track_caller]
    fn entry<K: OrderedKey>(key: K, json: &str) {
        let mut bytes = Vec::new();
        key.write(&mut bytes);
        assert_both_ways(&Encoding::of_entries(&K::name()), &bytes, json);
    }

    #[test]
    fn keys_are_shown_as_their_types_write_them() {
        key("é\"".to_owned(), r#""é\"""#);
        key(u128::MAX, &u128::MAX.to_string());
        key((-2_i16, (vec![0_u8, 255], ()), "z".to_owned()), r#"[-2,[{"hex":"00ff"},null],"z"]"#);
        entry(i128::MIN, &i128::MIN.to_string());
        entry(("a\0".to_owned(), true, Timestamp::from_millis(-5), (200_u8, -1_i8)), r#"["a\u0000",true,-5,[200,-1]]"#);
        assert_both_ways(&Encoding::of_entries("(uuid, u8)"), &[0, 1], r#"{"hex":"0001"}"#);
    }

    #[test]
    fn what_does_not_fit_is_refused() {
        for (name, json) in
            [("u8", "256"), ("i8", "128"), ("u64", "-1"), ("u32", "1.5"), ("text", "7"), ("(u8, u8)", "[1]")]
        {
            assert_eq!(Encoding::of_keys(name).read(json), None, "{name} {json}");
        }
    }
}
