//! What interval and window joins share: each record waits, in order of time, for as long as a partner can come.
//!
//! A pair is emitted when its second record arrives, so the same pairs come out in whatever order the records do. A
//! record that is on time is past the step's watermark, and so finds all of its partners still there.

use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::codecs::{Flagged, Sides};
use crate::operators::Numbers;
use crate::operators::process::Either;
use crate::state::{Direction, MapState};
use crate::{BoxError, Context, Error, Key, Process, Result, Timestamp};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Left,
    Right,
}

/// Which records meet, and what comes of it.
pub(super) trait Meeting<L, R>: Send + Sync + 'static {
    type Out: 'static;

    /// When the partners of a record lie, if it can have any.
    fn partners(&self, side: Side, time: Timestamp) -> Result<Option<RangeInclusive<Timestamp>>, BoxError>;

    fn meet(&self, left: (Timestamp, &L), right: (Timestamp, &R), emit: impl FnMut(Timestamp, Self::Out));

    /// Whether this side's records give a result if they have no partner.
    fn keeps_unmatched(&self, _: Side) -> bool {
        false
    }

    fn unmatched(&self, _: Option<L>, _: Option<R>) -> Option<Self::Out> {
        None
    }
}

/// Records by time and number, each with whether it is still owed an unmatched result.
type Buffer<T> = MapState<(Timestamp, u64), (T, bool)>;

pub(super) struct Buffers<K, L, R, M> {
    codecs: Arc<Sides<L, R>>,
    meeting: M,
    keys: PhantomData<fn(K)>,
}

impl<K: Key, L: 'static, R: 'static, M: Meeting<L, R>> Buffers<K, L, R, M> {
    pub fn new(codecs: Arc<Sides<L, R>>, meeting: M) -> Self {
        Self { codecs, meeting, keys: PhantomData }
    }

    fn arrive<Own, Other>(
        &self,
        (side, record): (Side, Own),
        (own, others, numbers): (&mut Buffer<Own>, &mut Buffer<Other>, &mut Numbers),
        ctx: &mut Context<'_, K, M::Out>,
        meet: impl Fn((Timestamp, &Own), (Timestamp, &Other), &mut Context<'_, K, M::Out>),
    ) -> Result<(), BoxError> {
        let time = ctx.timestamp();
        let Some((first, last)) = self.meeting.partners(side, time)?.map(RangeInclusive::into_inner) else {
            return Ok(());
        };
        let (mut is_owed, mut no_longer_owed) = (self.meeting.keeps_unmatched(side), Vec::new());
        others.scan(ctx, (first, 0)..=(last, u64::MAX), Direction::Forward, |id, (other, other_is_owed), ctx| {
            meet((time, &record), (id.0, other), ctx);
            is_owed = false;
            no_longer_owed.extend(other_is_owed.then_some(*id));
            Ok::<_, Error>(true)
        })?;
        for id in no_longer_owed {
            others.get_mut(ctx, &id)?.into_iter().for_each(|(_, is_owed)| *is_owed = false);
        }
        let number = numbers.next(ctx)?;
        own.insert(ctx, (time, number), (record, is_owed))?;
        // A timer for each record, so that one whose result fails holds up no other.
        let letter = if side == Side::Left { 'l' } else { 'r' };
        Ok(ctx.set_timer(format!("{letter}{number:x}@{}", time.as_millis()), last)?)
    }
}

fn read_timer(name: &str) -> Option<(Side, (Timestamp, u64))> {
    let (letter, id) = name.split_at_checked(1)?;
    let (number, time) = id.split_once('@')?;
    let id = (Timestamp::from_millis(time.parse().ok()?), u64::from_str_radix(number, 16).ok()?);
    Some((if letter == "l" { Side::Left } else { Side::Right }, id))
}

impl<K: Key, L: 'static, R: 'static, M: Meeting<L, R>> Process for Buffers<K, L, R, M> {
    type Key = K;
    type In = Either<L, R>;
    type Out = M::Out;
    type State = (Buffer<L>, Buffer<R>, Numbers);

    fn state(&self) -> Self::State {
        let (left, right) = (Flagged(self.codecs.left.clone()), Flagged(self.codecs.right.clone()));
        (MapState::new("left", left), MapState::new("right", right), Numbers::new())
    }

    fn on_record(
        &self,
        record: Either<L, R>,
        (lefts, rights, numbers): &mut Self::State,
        ctx: &mut Context<'_, K, M::Out>,
    ) -> Result<(), BoxError> {
        // Which of a pair's records comes second varies, and later steps break ties by origin.
        ctx.emit_without_origin();
        let meet = |left: (Timestamp, &L), right: (Timestamp, &R), ctx: &mut Context<'_, K, M::Out>| {
            self.meeting.meet(left, right, |time, result| ctx.emit_at(time, result));
        };
        match record {
            Either::Left(left) => self.arrive((Side::Left, left), (lefts, rights, numbers), ctx, meet),
            Either::Right(right) => {
                self.arrive((Side::Right, right), (rights, lefts, numbers), ctx, |right, left, ctx| {
                    meet(left, right, ctx)
                })
            }
        }
    }

    fn on_timer(
        &self,
        timer: &str,
        (lefts, rights, _): &mut Self::State,
        ctx: &mut Context<'_, K, M::Out>,
    ) -> Result<(), BoxError> {
        fn owed<T>(entry: Option<(T, bool)>) -> Option<T> {
            entry.and_then(|(record, is_owed)| is_owed.then_some(record))
        }
        let result = match read_timer(timer).ok_or("a timer names no record")? {
            (Side::Left, id) => self.meeting.unmatched(owed(lefts.remove(ctx, &id)?), None),
            (Side::Right, id) => self.meeting.unmatched(None, owed(rights.remove(ctx, &id)?)),
        };
        result.into_iter().for_each(|result| ctx.emit(result));
        Ok(())
    }

    fn after_failed_timer(
        &self,
        timer: &str,
        (lefts, rights, _): &mut Self::State,
        ctx: &mut Context<'_, K, M::Out>,
    ) -> Result<(), BoxError> {
        Ok(match read_timer(timer).ok_or("a timer names no record")? {
            (Side::Left, id) => lefts.remove(ctx, &id).map(drop),
            (Side::Right, id) => rights.remove(ctx, &id).map(drop),
        }?)
    }
}
