//! A user profile service: folds each user's purchases into a profile, and keeps a compacted topic of them up to date.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tidegate::prelude::*;
use tidegate::settings::Span;
use tidegate::state::{ListState, MapState, Ttl};

/// What a user bought. Its Kafka key is the user.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Purchase {
    /// The item's id.
    pub item: String,
    /// The item's category.
    pub category: String,
    /// The price.
    pub cents: u32,
}

/// What is published of a user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// How many purchases there have ever been.
    pub purchases: u64,
    /// The last items, oldest first.
    pub recent_items: Vec<String>,
    /// Cents spent in each category that the user still buys from.
    pub interests: BTreeMap<String, u64>,
}

/// The process function, whose fields are the `[profiles]` section of the settings.
///
/// It takes whole records, since a tombstone erases its user, from the state and from the output.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profiles {
    /// How many items a profile lists.
    pub recent_items: usize,
    /// A category leaves the profile this long after its last purchase.
    pub interest_lasts: Span,
    /// A profile is published this long after it changed, so that a burst of purchases gives one update.
    pub publish_after: Span,
}

/// The small part of a user's state.
#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    purchases: u64,
    unpublished: bool,
}

impl Process for Profiles {
    type Key = String;
    type In = Record<Purchase>;
    type Out = Record<Profile>;
    // The list and the map are stored by the element, so a purchase costs the same however large a profile is.
    type State = (ValueState<Summary>, ListState<String>, MapState<String, u64>);

    fn state(&self) -> Self::State {
        (
            ValueState::new("summary", Json),
            ListState::new("recent-items", Text),
            MapState::new("interests", Json).with_ttl(Ttl::event_time(self.interest_lasts.0)),
        )
    }

    fn on_record(
        &self,
        record: Record<Purchase>,
        (summary, recent, interests): &mut Self::State,
        ctx: &mut Context<'_, String, Record<Profile>>,
    ) -> Result<(), BoxError> {
        let Some(purchase) = record.value else {
            summary.clear(ctx)?;
            recent.clear(ctx)?;
            interests.clear(ctx)?;
            ctx.cancel_timer("publish")?;
            ctx.emit(Record::tombstone(ctx.key()));
            return Ok(());
        };

        recent.push(ctx, purchase.item)?;
        while recent.len(ctx)? > self.recent_items {
            recent.pop_front(ctx)?;
        }
        *interests.or_default(ctx, purchase.category)? += u64::from(purchase.cents);

        let summary = summary.or_default(ctx)?;
        summary.purchases += 1;
        // Setting the timer again would move it, and a busy user would never be published.
        if !summary.unpublished {
            summary.unpublished = true;
            ctx.set_wall_timer("publish", self.publish_after.0)?;
        }
        Ok(())
    }

    fn on_timer(
        &self,
        _publish: &str,
        (summary, recent, interests): &mut Self::State,
        ctx: &mut Context<'_, String, Record<Profile>>,
    ) -> Result<(), BoxError> {
        let summary = summary.or_default(ctx)?;
        summary.unpublished = false;
        let profile = Profile {
            purchases: summary.purchases,
            recent_items: recent.iter(ctx)?.cloned().collect(),
            interests: interests.iter(ctx)?.map(|(category, cents)| (category.clone(), *cents)).collect(),
        };
        ctx.emit(Record::new(profile));
        Ok(())
    }
}
