//! Where a window's records are stored, if its function needs them. Each is a row, so adding one costs its own size.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::keeper::Id;
use crate::state::{Access, MapState, States};
use crate::window::Window;
use crate::{BoxError, Codec, Timestamp};

/// The records with this id and a timestamp in this window.
#[derive(Clone, Copy)]
pub(crate) struct Spot {
    pub id: Id,
    pub within: Window,
}

type Place = (Id, Timestamp, u64);

impl Spot {
    fn places(self) -> RangeInclusive<Place> {
        (self.id, self.within.start, 0)..=(self.id, self.within.end, u64::MAX)
    }
}

pub(crate) trait Shelf<T, Total>: Send + Sync + 'static {
    type State: States;
    type Out: 'static;

    fn state(&self) -> Self::State;

    fn put<'a>(&self, _: Place, _: &T, _: &mut Self::State, _: &mut impl Access<'a>) -> Result<(), BoxError> {
        Ok(())
    }

    /// The value of a window's result.
    fn read<'a>(
        &self,
        total: Total,
        spot: Spot,
        state: &mut Self::State,
        ctx: &mut impl Access<'a>,
    ) -> Result<Self::Out, BoxError>;

    fn clear<'a>(&self, _: Spot, _: &mut Self::State, _: &mut impl Access<'a>) -> Result<(), BoxError> {
        Ok(())
    }
}

pub(crate) struct NoRecords;

impl<T, Total: 'static> Shelf<T, Total> for NoRecords {
    type State = ();
    type Out = Total;

    fn state(&self) {}

    fn read<'a>(&self, total: Total, _: Spot, (): &mut (), _: &mut impl Access<'a>) -> Result<Total, BoxError> {
        Ok(total)
    }
}

pub(crate) struct Records<T>(pub Arc<dyn Codec<T>>);

impl<T: Clone + 'static, Total> Shelf<T, Total> for Records<T> {
    type State = MapState<Place, T>;
    type Out = Vec<T>;

    fn state(&self) -> Self::State {
        MapState::new("records", self.0.clone())
    }

    fn put<'a>(
        &self,
        place: Place,
        record: &T,
        records: &mut Self::State,
        ctx: &mut impl Access<'a>,
    ) -> Result<(), BoxError> {
        Ok(records.insert(ctx, place, record.clone())?)
    }

    fn read<'a>(
        &self,
        _: Total,
        spot: Spot,
        records: &mut Self::State,
        ctx: &mut impl Access<'a>,
    ) -> Result<Vec<T>, BoxError> {
        let mut dated: Vec<_> = records.range(ctx, spot.places())?.map(|((_, at, _), record)| (*at, record)).collect();
        // Records of one millisecond are stored as they arrived, which varies from run to run.
        for ties in dated.chunk_by_mut(|one, other| one.0 == other.0).filter(|ties| ties.len() > 1) {
            let mut encoded = Ok(());
            ties.sort_by_cached_key(|(_, record)| {
                let mut bytes = Vec::new();
                self.0.encode(record, &mut bytes).unwrap_or_else(|error| encoded = Err(error));
                bytes
            });
            encoded?;
        }
        Ok(dated.into_iter().map(|(_, record)| record.clone()).collect())
    }

    fn clear<'a>(&self, spot: Spot, records: &mut Self::State, ctx: &mut impl Access<'a>) -> Result<(), BoxError> {
        let places: Vec<_> = records.range(ctx, spot.places())?.map(|(place, _)| *place).collect();
        Ok(places.iter().try_for_each(|place| records.remove(ctx, place).map(drop))?)
    }
}
