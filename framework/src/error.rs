//! The one error that Tidegate reports.

use std::fmt;

/// What callbacks and codecs return when they fail.
pub type BoxError = Box<dyn std::error::Error + Send + Sync + 'static>;

/// A result whose error is Tidegate's unless told otherwise.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in broad terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is unknown, malformed or unsafe.
    Settings,
    /// The job's graph is not valid.
    Graph,
    /// A topic is missing or has the wrong shape.
    Topic,
    /// A record cannot be decoded, is misplaced or is past a limit.
    BadRecord,
    /// A callback returned an error or panicked.
    Callback,
    /// This build does not fit what the job has stored.
    Incompatible,
    /// Input or state that the job needs is gone or damaged.
    DataLoss,
    /// The local disk failed or is full.
    Storage,
    /// A server cannot be reached just now. The runtime waits and tries again.
    Unavailable,
    /// A server refused a request for good.
    Refused,
    /// A fault in Tidegate itself.
    Internal,
}

/// Where a record was read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    /// The topic that holds the record.
    pub topic: String,
    /// Its partition.
    pub partition: u32,
    /// Its offset.
    pub offset: u64,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "topic `{}`, partition {}, offset {}", self.topic, self.partition, self.offset)
    }
}

/// Why a job stopped: the cause, the place and a remedy.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    cause: String,
    step: Option<String>,
    origin: Option<Origin>,
    remedy: Option<String>,
}

impl Error {
    /// An error with the given cause, written as a lower-case phrase with no full stop.
    #[cold]
    pub fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self(Box::new(Details { kind, cause: cause.to_string(), step: None, origin: None, remedy: None }))
    }

    /// Says what the user can do about it.
    #[must_use]
    pub fn with_remedy(mut self, remedy: impl fmt::Display) -> Self {
        self.0.remedy = Some(remedy.to_string());
        self
    }

    /// Names the step, unless a step nearer to the cause is named already.
    #[must_use]
    pub(crate) fn in_step(mut self, step: &str) -> Self {
        self.0.step.get_or_insert_with(|| step.to_owned());
        self
    }

    /// Names the record, unless one is named already.
    #[must_use]
    pub(crate) fn at(mut self, origin: Origin) -> Self {
        self.0.origin.get_or_insert(origin);
        self
    }

    /// Wraps what a callback returned. Tidegate's own errors pass through, so that a full disk met inside a callback
    /// is not blamed on the record.
    #[cold]
    pub(crate) fn from_callback(error: BoxError) -> Self {
        match error.downcast::<Self>() {
            Ok(own) => *own,
            Err(other) => Self::callback_failed(format_args!("the callback failed: {}", with_sources(&*other))),
        }
    }

    /// Wraps the payload of a caught panic.
    #[cold]
    pub(crate) fn from_panic(payload: &(dyn std::any::Any + Send)) -> Self {
        let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
        Self::callback_failed(format_args!("the callback panicked: {}", text.unwrap_or("no message")))
    }

    fn callback_failed(cause: fmt::Arguments<'_>) -> Self {
        Self::new(ErrorKind::Callback, cause)
            .with_remedy("mend the callback and restart; the job goes on from its last checkpoint")
    }

    /// A record that its codec refused to write.
    #[cold]
    pub(crate) fn unencodable(error: BoxError) -> Self {
        Self::new(ErrorKind::BadRecord, format_args!("the record cannot be encoded: {}", with_sources(&*error)))
            .with_remedy("choose a codec that can write every value of the type")
    }

    /// Whether one record or timer is to blame, so that the job could go on without it.
    pub(crate) fn is_about_a_record(&self) -> bool {
        matches!(self.kind(), ErrorKind::BadRecord | ErrorKind::Callback)
    }

    /// A failed operation on the state directory.
    #[cold]
    pub(crate) fn storage(doing: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Storage, format_args!("could not {doing}: {cause}")).with_remedy(
            "free some space, or point `state.dir` at a writable disk with room, and restart; nothing is lost",
        )
    }

    /// A failed write to a path that the user gave.
    #[cold]
    pub(crate) fn unwritable(path: &std::path::Path, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Storage, format_args!("could not write {}: {cause}", path.display()))
            .with_remedy("give a path in a writable directory with room")
    }

    /// What went wrong, in broad terms.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause alone, without the place and the remedy.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// The step in which it happened.
    pub fn step(&self) -> Option<&str> {
        self.0.step.as_deref()
    }

    /// The record that was being processed.
    pub fn origin(&self) -> Option<&Origin> {
        self.0.origin.as_ref()
    }

    /// What the user can do about it.
    pub fn remedy(&self) -> Option<&str> {
        self.0.remedy.as_deref()
    }
}

/// An error's message followed by those of its sources.
pub(crate) fn with_sources(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.cause)?;
        match (&self.0.step, &self.0.origin) {
            (Some(step), Some(origin)) => write!(f, " (step `{step}`, {origin})")?,
            (Some(step), None) => write!(f, " (step `{step}`)")?,
            (None, Some(origin)) => write!(f, " ({origin})")?,
            (None, None) => {}
        }
        self.0.remedy.iter().try_for_each(|remedy| write!(f, ". Remedy: {remedy}."))
    }
}

// `main` prints a returned error with `Debug`, and users should read the message there.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
