//! Codecs that put a byte before the user's encoding.

use std::sync::Arc;

use crate::operators::process::Either;
use crate::{BoxError, Codec};

fn untag(bytes: &[u8]) -> Result<(bool, &[u8]), BoxError> {
    match bytes {
        [tag @ (0 | 1), rest @ ..] => Ok((*tag == 1, rest)),
        _ => Err("it does not start with 0 or 1".into()),
    }
}

/// For a change to a table: a row, or a delete.
pub(crate) struct Changes<V>(pub Arc<dyn Codec<V>>);

impl<V: 'static> Codec<Option<V>> for Changes<V> {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn encode(&self, change: &Option<V>, out: &mut Vec<u8>) -> Result<(), BoxError> {
        out.push(change.is_some().into());
        change.iter().try_for_each(|row| self.0.encode(row, out))
    }

    fn decode(&self, bytes: &[u8]) -> Result<Option<V>, BoxError> {
        let (is_row, row) = untag(bytes)?;
        is_row.then(|| self.0.decode(row)).transpose()
    }

    fn check_nothing_dropped(&self, change: &Option<V>, bytes: &[u8]) -> Result<(), BoxError> {
        change.iter().try_for_each(|row| self.0.check_nothing_dropped(row, untag(bytes)?.1))
    }
}

/// For a record and a flag.
pub(super) struct Flagged<T>(pub Arc<dyn Codec<T>>);

impl<T: 'static> Codec<(T, bool)> for Flagged<T> {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn encode(&self, (record, flag): &(T, bool), out: &mut Vec<u8>) -> Result<(), BoxError> {
        out.push((*flag).into());
        self.0.encode(record, out)
    }

    fn decode(&self, bytes: &[u8]) -> Result<(T, bool), BoxError> {
        let (flag, record) = untag(bytes)?;
        Ok((self.0.decode(record)?, flag))
    }

    fn check_nothing_dropped(&self, (record, _): &(T, bool), bytes: &[u8]) -> Result<(), BoxError> {
        self.0.check_nothing_dropped(record, untag(bytes)?.1)
    }
}

/// For a record of either side of a join.
pub(super) struct Sides<L, R> {
    pub left: Arc<dyn Codec<L>>,
    pub right: Arc<dyn Codec<R>>,
    name: String,
}

impl<L: 'static, R: 'static> Sides<L, R> {
    pub fn new(left: impl Codec<L>, right: impl Codec<R>) -> Arc<Self> {
        let name = format!("{} and {}", left.name(), right.name());
        Arc::new(Self { left: Arc::new(left), right: Arc::new(right), name })
    }
}

impl<L: 'static, R: 'static> Codec<Either<L, R>> for Sides<L, R> {
    fn name(&self) -> &str {
        &self.name
    }

    fn encode(&self, record: &Either<L, R>, out: &mut Vec<u8>) -> Result<(), BoxError> {
        out.push(matches!(record, Either::Right(_)).into());
        match record {
            Either::Left(record) => self.left.encode(record, out),
            Either::Right(record) => self.right.encode(record, out),
        }
    }

    fn decode(&self, bytes: &[u8]) -> Result<Either<L, R>, BoxError> {
        match untag(bytes)? {
            (false, record) => self.left.decode(record).map(Either::Left),
            (true, record) => self.right.decode(record).map(Either::Right),
        }
    }
}
