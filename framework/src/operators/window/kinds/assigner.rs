use std::sync::Arc;

use super::{Layout, Window, Windows};
use crate::{BoxError, Timestamp};

/// Windows of the user's own, in event time. Hand it to [`Windows::assigned_by`].
///
/// ```
/// use std::time::Duration;
/// use tidegate::prelude::*;
/// use tidegate::window::{Assigner, Window, Windows};
///
/// struct Bid {
///     auction_opens: Timestamp,
/// }
///
/// /// The ten minutes of each bid's auction.
/// struct Auctions;
///
/// impl Assigner<Bid> for Auctions {
///     fn name(&self) -> String {
///         "auctions of 10 minutes".into()
///     }
///
///     fn assign(&self, bid: &Bid, _: Timestamp) -> Result<Vec<Window>, BoxError> {
///         Ok(vec![Window { start: bid.auction_opens, end: bid.auction_opens + Duration::from_secs(600) }])
///     }
/// }
///
/// fn count(bids: KeyedStream<String, Bid>) -> KeyedStream<String, Windowed<u64>> {
///     bids.window(Windows::assigned_by(Auctions)).count("bids")
/// }
/// ```
pub trait Assigner<T>: Send + Sync + 'static {
    /// Names the windows and their parameters. A job refuses to take over state that was stored under another name.
    fn name(&self) -> String;

    /// The windows of a record dated `at`. With none, it counts for nothing and is not late.
    fn assign(&self, record: &T, at: Timestamp) -> Result<Vec<Window>, BoxError>;
}

impl<T> Windows<T> {
    /// The windows that an [`Assigner`] chooses.
    pub fn assigned_by(assigner: impl Assigner<T>) -> Self {
        Self::timed(Ok(Layout::Assigned(Arc::new(assigner))))
    }
}

/// One window for each key, over all time. It closes only if the input ends, so its results come from a
/// [`Trigger`](crate::window::Trigger).
#[derive(Clone, Copy, Debug)]
pub struct Global;

struct AllTime;

impl<T> Assigner<T> for AllTime {
    fn name(&self) -> String {
        "global".into()
    }

    fn assign(&self, _: &T, _: Timestamp) -> Result<Vec<Window>, BoxError> {
        Ok(vec![Window::ALL_TIME])
    }
}

impl<T> From<Global> for Windows<T> {
    fn from(_: Global) -> Self {
        Self::assigned_by(AllTime)
    }
}
