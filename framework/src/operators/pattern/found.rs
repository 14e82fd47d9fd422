use std::borrow::Cow;

/// The records that a [`Pattern`](super::Pattern) has taken, in order, each with the name of its step.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub struct Match<T>(pub(super) Vec<(Cow<'static, str>, T)>);

impl<T> Match<T> {
    /// The records of one step.
    pub fn all(&self, step: &str) -> impl DoubleEndedIterator<Item = &T> {
        self.iter().filter(move |(name, _)| *name == step).map(|(_, record)| record)
    }

    /// The first record of a step, if it has taken any.
    pub fn first(&self, step: &str) -> Option<&T> {
        self.all(step).next()
    }

    /// The last record of a step, if it has taken any.
    pub fn last(&self, step: &str) -> Option<&T> {
        self.all(step).next_back()
    }

    /// Every record, after the name of its step.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &T)> {
        self.0.iter().map(|(name, record)| (&**name, record))
    }

    /// Every record.
    pub fn into_records(self) -> Vec<T> {
        self.0.into_iter().map(|(_, record)| record).collect()
    }
}
