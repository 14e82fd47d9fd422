/// Where a source's records get their time.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Timing {
    /// From the payload or the message, as it is.
    Event,
    /// From the message, but never so early as to be late.
    Ingestion,
    /// From the wall clock.
    Processing,
}
