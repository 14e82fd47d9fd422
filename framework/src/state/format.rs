//! How a value is stored: a byte of flags, the version unless it is 1, the expiry if it has one, then the codec's bytes.

use std::sync::Arc;

use super::MAX_VALUE_BYTES;
use super::cache::{Goal, Marks, Rows, Sample};
use super::portable::CheckValue;
use super::store::{Store, record};
use super::ttl::NEVER;
use crate::codec::Codec;
use crate::error::with_sources;
use crate::{BoxError, Error, ErrorKind, Result, Timestamp, memory};

const HAS_VERSION: u8 = 1;
const HAS_EXPIRY: u8 = 2;

/// What a stored value says about itself.
pub struct Header {
    pub version: u32,
    pub expiry: Timestamp,
}

impl Header {
    /// Takes the header off the front of a row's value.
    #[inline]
    pub fn read(row: &mut &[u8]) -> Option<Self> {
        let flags = *row.split_off_first().filter(|&&flags| flags <= HAS_VERSION | HAS_EXPIRY)?;
        let mut header = Self { version: 1, expiry: NEVER };
        if flags & HAS_VERSION != 0 {
            header.version = u32::from_be_bytes(row.split_off(..4)?.try_into().ok()?);
        }
        if flags & HAS_EXPIRY != 0 {
            header.expiry = Timestamp::from_millis(i64::from_be_bytes(row.split_off(..8)?.try_into().ok()?));
        }
        Some(header)
    }

    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        let (versioned, expires) = (self.version != 1, self.expiry != NEVER);
        out.push((u8::from(versioned) * HAS_VERSION) | (u8::from(expires) * HAS_EXPIRY));
        if versioned {
            out.extend(self.version.to_be_bytes());
        }
        if expires {
            out.extend(self.expiry.as_millis().to_be_bytes());
        }
    }
}

type Migration<T> = Box<dyn Fn(&[u8]) -> Result<T, BoxError>>;

/// The stored form of one state's values.
pub struct Format<T> {
    pub codec: Arc<dyn Codec<T>>,
    pub version: u32,
    migrations: Vec<(u32, Migration<T>)>,
}

fn decode_whole<T: 'static>(codec: &dyn Codec<T>, bytes: &[u8]) -> Result<T, BoxError> {
    let value = codec.decode(bytes)?;
    codec.check_nothing_dropped(&value, bytes)?;
    Ok(value)
}

impl<T: 'static> Format<T> {
    pub fn new(codec: impl Codec<T>) -> Self {
        Self { codec: Arc::new(codec), version: 1, migrations: Vec::new() }
    }

    pub fn check(&self) -> CheckValue {
        let codec = self.codec.clone();
        Arc::new(move |bytes| decode_whole(&*codec, bytes).map(drop))
    }

    pub fn add_migration<Old: 'static>(&mut self, from: u32, codec: impl Codec<Old>, f: impl Fn(Old) -> T + 'static) {
        self.migrations.push((from, Box::new(move |bytes| decode_whole(&codec, bytes).map(&f))));
    }

    /// Writes the row whose key `rows` holds: a value with its expiry, or a delete.
    #[inline]
    pub fn write(
        &self,
        value: Option<(&T, Timestamp)>,
        marks: &mut Marks,
        goal: Goal,
        rows: &mut Rows,
        store: &mut Store,
    ) -> Result<()> {
        if let Some((value, expiry)) = value {
            rows.value.clear();
            Header { version: self.version, expiry }.write(&mut rows.value);
            let header = rows.value.len();
            self.codec.encode(value, &mut rows.value).map_err(|cause| unencodable(&rows.name, &cause))?;
            if rows.value.len() - header > MAX_VALUE_BYTES {
                return Err(too_large(&rows.name, rows.value.len() - header));
            }
        }
        rows.write(marks, value.is_some(), goal, store)
    }

    /// A stored value and its expiry. An older version is migrated, and stays as it is stored until it is changed.
    #[inline]
    pub fn read(&self, mut row: &[u8], rows: &Rows) -> Result<(T, Timestamp)> {
        let Header { version, expiry } = Header::read(&mut row).ok_or_else(record::damaged)?;
        let value = if version != self.version {
            let migration = self.migrations.iter().find(|(from, _)| *from == version && version < self.version);
            migration.ok_or_else(|| unknown_version(&rows.name, version, self.version))?.1(row)
        } else if rows.inherited {
            decode_whole(&*self.codec, row)
        } else {
            self.codec.decode(row)
        };
        Ok((value.map_err(|cause| unreadable(&rows.name, version, &cause))?, expiry))
    }

    /// Weighs a value by making a copy of it.
    pub fn sample(&self, value: &T, scratch: &mut Vec<u8>) -> Option<Sample> {
        scratch.clear();
        self.codec.encode(value, scratch).ok()?;
        let guess = if std::mem::needs_drop::<T>() { 2 * scratch.len() } else { 0 };
        let heap = memory::retained_by(|| self.codec.decode(scratch).ok()).unwrap_or(guess);
        Some(Sample { heap, encoded: scratch.len() })
    }
}

#[cold]
fn unencodable(name: &str, cause: &BoxError) -> Error {
    let cause = format_args!("a value of state `{name}` cannot be encoded: {}", with_sources(&**cause));
    Error::new(ErrorKind::Callback, cause).with_remedy("keep only values that the state's codec can write, and restart")
}

#[cold]
fn too_large(name: &str, bytes: usize) -> Error {
    let cause = format_args!("a value of state `{name}` has {bytes} bytes, and the limit is {MAX_VALUE_BYTES}");
    Error::new(ErrorKind::Callback, cause).with_remedy("keep its parts in a `ListState` or a `MapState`")
}

#[cold]
fn unknown_version(name: &str, stored: u32, own: u32) -> Error {
    let cause = format_args!("state `{name}` holds a value of version {stored}, and this build has version {own}");
    let error = Error::new(ErrorKind::Incompatible, cause);
    match stored < own {
        true => error.with_remedy(format_args!("add `with_migration({stored}, ..)` to the state")),
        false => error.with_remedy("run the newer build that wrote it"),
    }
}

#[cold]
fn unreadable(name: &str, version: u32, cause: &BoxError) -> Error {
    let cause = format_args!("state `{name}` holds a value that this build cannot read: {}", with_sources(&**cause));
    Error::new(ErrorKind::Incompatible, cause).with_remedy(format_args!(
        "run the build that wrote it, or give the state a higher version and a migration from version {version}"
    ))
}
