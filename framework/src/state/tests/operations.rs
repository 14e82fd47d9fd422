//! Random operations, done to handles and to the model, whose answers must agree.

use std::ops::{Bound, RangeBounds};

use fastrand::Rng;

use super::model::{Handles, Model, OfKey, Timed, awkward_bytes};
use crate::state::{Direction, Fired, Scope};
use crate::{Error, Result, Timestamp};

/// One callback's view of both sides.
pub struct Turn<'a, 's> {
    pub handles: &'a mut Handles,
    pub ctx: &'a mut Scope<'s>,
    pub random: &'a mut Rng,
    /// The expiry of what is written now, and of what is read now.
    pub written: i64,
    pub read: i64,
    /// The most elements that one operation adds.
    pub bulk: usize,
}

fn renew(timed: &mut Timed, expiry: i64) -> u32 {
    timed.1 = timed.1.max(expiry);
    timed.0
}

impl Turn<'_, '_> {
    pub fn on_value(&mut self, model: &mut OfKey) -> Result<()> {
        let (state, ctx, new, written) = (&mut self.handles.value, &mut *self.ctx, self.random.u32(..99), self.written);
        match self.random.u8(..7) {
            0 | 1 => assert_eq!(state.get(ctx)?.copied(), model.value.as_mut().map(|old| renew(old, self.read))),
            2 => {
                state.set(ctx, new)?;
                model.value = Some((new, model.value.map_or(written, |old| old.1.max(written))));
            }
            3 => {
                let old = model.value.get_or_insert((0, written));
                assert_eq!(std::mem::replace(state.or_default(ctx)?, new), renew(old, written));
                old.0 = new;
            }
            4 => assert_eq!(state.get_mut(ctx)?.copied(), model.value.as_mut().map(|old| renew(old, written))),
            5 => assert_eq!(state.take(ctx)?, model.value.take().map(|old| old.0)),
            _ => {
                state.clear(ctx)?;
                model.value = None;
            }
        }
        Ok(())
    }

    pub fn on_list(&mut self, model: &mut OfKey) -> Result<()> {
        let (state, ctx, model) = (&mut self.handles.list, &mut *self.ctx, &mut model.list);
        match self.random.u8(..24) {
            0..8 => {
                let items: Vec<_> = (0..self.random.usize(..=self.bulk)).map(|_| self.random.u32(..)).collect();
                model.extend(items.iter().map(|&item| (item, self.written)));
                state.extend(ctx, items)?;
            }
            8..10 => assert!(state.iter(ctx)?.copied().eq(model.iter_mut().map(|item| renew(item, self.read)))),
            10..13 => {
                let (mut seen, most) = (Vec::new(), self.random.usize(1..20 * self.bulk));
                state.scan(ctx, |&item, _| {
                    seen.push(item);
                    Ok::<_, Error>(seen.len() < most)
                })?;
                assert_eq!(seen, Vec::from_iter(model.iter_mut().take(most).map(|item| renew(item, self.read))));
            }
            13..16 => assert_eq!(state.len(ctx)?, model.len()),
            16..18 => assert_eq!(state.is_empty(ctx)?, model.is_empty()),
            18..22 => assert_eq!(state.pop_front(ctx)?, (!model.is_empty()).then(|| model.remove(0).0)),
            22 => assert_eq!(state.take(ctx)?, Vec::from_iter(model.drain(..).map(|item| item.0))),
            _ => {
                state.clear(ctx)?;
                model.clear();
            }
        }
        Ok(())
    }

    fn map_key(&mut self) -> (Vec<u8>, i16) {
        (awkward_bytes(self.random, 2), self.random.i16(-(self.bulk as i16) / 3..=self.bulk as i16 / 3))
    }

    fn bound(&mut self) -> Bound<(Vec<u8>, i16)> {
        [Bound::Included, Bound::Excluded, |_| Bound::Unbounded][self.random.usize(..3)](self.map_key())
    }

    pub fn on_map(&mut self, model: &mut OfKey) -> Result<()> {
        let keys: Vec<_> = (0..self.random.usize(1..=self.bulk)).map(|_| self.map_key()).collect();
        let (range, new, written, read) = ((self.bound(), self.bound()), self.random.u32(..), self.written, self.read);
        let (state, ctx, model, key) = (&mut self.handles.map, &mut *self.ctx, &mut model.map, keys[0].clone());
        let owned = |(key, value): (&(Vec<u8>, i16), &u32)| (key.clone(), *value);
        let seen = |(key, timed): (&(Vec<u8>, i16), &mut Timed)| (key.clone(), renew(timed, read));
        let mut inside = model.iter_mut().filter(|(key, _)| range.contains(*key));
        match self.random.u8(..48) {
            0..12 => {
                for key in keys {
                    state.insert(ctx, key.clone(), new)?;
                    let timed = model.entry(key).or_insert((new, written));
                    *timed = (new, timed.1.max(written));
                }
            }
            12..16 => {
                let old = model.entry(key.clone()).or_insert((0, written));
                assert_eq!(std::mem::replace(state.or_default(ctx, key)?, new), renew(old, written));
                old.0 = new;
            }
            16..20 => assert_eq!(state.get(ctx, &key)?.copied(), model.get_mut(&key).map(|old| renew(old, read))),
            20 => assert_eq!(state.get_mut(ctx, &key)?.copied(), model.get_mut(&key).map(|old| renew(old, written))),
            21..26 => {
                for key in &keys {
                    assert_eq!(state.remove(ctx, key)?, model.remove(key).map(|old| old.0));
                }
            }
            26..28 => assert_eq!(state.first_in(ctx, range.clone())?.map(owned), inside.next().map(seen)),
            28..30 => assert_eq!(state.last_in(ctx, range.clone())?.map(owned), inside.next_back().map(seen)),
            30..33 => assert_eq!(state.pop_first(ctx)?, model.pop_first().map(|(key, old)| (key, old.0))),
            33..35 => assert_eq!(state.pop_last(ctx)?, model.pop_last().map(|(key, old)| (key, old.0))),
            35..37 => assert!(state.range(ctx, range.clone())?.rev().map(owned).eq(inside.rev().map(seen))),
            37..43 => {
                let direction = if self.random.bool() { Direction::Forward } else { Direction::Backward };
                let (mut entries, most) = (Vec::new(), self.random.usize(1..20 * self.bulk));
                state.scan(ctx, range.clone(), direction, |key, value, _| {
                    entries.push(owned((key, value)));
                    Ok::<_, Error>(entries.len() < most)
                })?;
                let expected = std::iter::from_fn(|| direction.next(&mut inside)).take(most).map(seen);
                assert_eq!(entries, Vec::from_iter(expected));
            }
            43..46 => assert_eq!((state.len(ctx)?, state.is_empty(ctx)?), (model.len(), model.is_empty())),
            46 => assert!(state.take(ctx)?.into_iter().eq(std::mem::take(model).into_iter().map(|(k, v)| (k, v.0)))),
            _ => {
                state.clear(ctx)?;
                model.clear();
            }
        }
        Ok(())
    }

    pub fn on_folds(&mut self, model: &mut OfKey) -> Result<()> {
        let (Handles { sum, digits, .. }, ctx, input) = (&mut *self.handles, &mut *self.ctx, self.random.u32(..));
        if self.random.u8(..5) == 0 {
            assert_eq!((sum.take(ctx)?, digits.take(ctx)?), (model.sum.take(), model.digits.take()));
            return Ok(());
        }
        assert_eq!(sum.add(ctx, input.into())?, model.sum.insert(model.sum.unwrap_or(0) + u64::from(input)));
        assert_eq!(digits.add(ctx, input)?, model.digits.insert((model.digits.unwrap_or_default().0 + 1, input)));
        Ok(())
    }

    pub fn on_task_state(&mut self, model: &mut Model) -> Result<()> {
        let new = self.random.u32(..);
        let old = std::mem::replace(self.handles.shared.or_default(self.ctx)?, new);
        assert_eq!(old, std::mem::replace(&mut model.shared, new));
        Ok(())
    }

    pub fn on_timers(&mut self, model: &mut Model) -> Result<()> {
        let timers = &mut self.handles.timers;
        let action = self.random.u8(..8);
        for _ in 0..self.random.usize(1..=self.bulk) {
            let name = awkward_bytes(self.random, self.bulk.ilog2() as usize);
            let at = Timestamp::from_millis(model.now + self.random.i64(-5..60));
            if action < 5 {
                timers.set(self.ctx, &name, at)?;
                model.timers.insert((self.ctx.key().to_vec(), name), at);
            } else if action < 6 {
                timers.cancel(self.ctx, &name)?;
                model.timers.remove(&(self.ctx.key().to_vec(), name));
            } else {
                let (now, mut fired) = (Timestamp::from_millis(model.now), Fired::default());
                let first = model.timers.iter().map(|(id, at)| (*at, id)).min().map(|(at, id)| (at, id.clone()));
                assert!(first.as_ref().is_none_or(|(at, _)| timers.earliest() <= *at && !timers.is_empty()));
                let popped =
                    timers.pop(now, self.ctx.store(), &mut fired)?.then_some((fired.at, (fired.key, fired.name)));
                assert_eq!(popped, first.filter(|(at, _)| *at <= now));
                let Some((_, id)) = popped else {
                    assert!(timers.earliest() > now);
                    break;
                };
                model.timers.remove(&id);
            }
        }
        Ok(())
    }
}
