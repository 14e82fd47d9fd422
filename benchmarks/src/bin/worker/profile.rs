//! The `profile` workload: a read, a change and a write of one value for each record.

use tidegate::prelude::*;
use tidegate_benchmarks::workloads::{CategorySpend, Event, Profile, ProfileUpdate};

const RECENT_ITEMS: usize = 20;

/// Keeps each user's profile, and reports it after every event whose id divides by ten.
pub struct Profiles;

impl Process for Profiles {
    type Key = String;
    type In = Event;
    type Out = ProfileUpdate;
    type State = ValueState<Profile>;

    fn state(&self) -> Self::State {
        ValueState::new("profile", Protobuf)
    }

    fn on_record(
        &self,
        event: Event,
        profile: &mut Self::State,
        ctx: &mut Context<'_, String, ProfileUpdate>,
    ) -> Result<(), BoxError> {
        let profile = profile.or_default(ctx)?;
        profile.count += 1;
        profile.total += u64::from(event.amount);
        if profile.recent_items.len() == RECENT_ITEMS {
            profile.recent_items.remove(0);
        }
        profile.recent_items.push(event.item);
        let category_spend = add_spend(&mut profile.spend_by_category, event.category, event.amount.into());
        let previous_features = std::mem::replace(&mut profile.last_features, event.features);

        if event.id.is_multiple_of(10) {
            ctx.emit(ProfileUpdate {
                user: event.user,
                count: profile.count,
                total: profile.total,
                recent_items: profile.recent_items.clone(),
                category_spend,
                previous_features,
                time_ms: event.time_ms,
            });
        }
        Ok(())
    }
}

/// Returns the category's new total.
fn add_spend(spends: &mut Vec<CategorySpend>, category: u32, amount: u64) -> u64 {
    let known = spends.iter().position(|spend| spend.category == category);
    let entry = match known {
        Some(index) => &mut spends[index],
        None => spends.push_mut(CategorySpend { category, spend: 0 }),
    };
    entry.spend += amount;
    entry.spend
}
