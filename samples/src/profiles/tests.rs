use std::time::Duration;

use tidegate::testing::{TestJob, TestTopic};

use super::*;

const SECOND: Duration = Duration::from_secs(1);

struct Shop {
    test: TestJob,
    purchases: TestTopic<Purchase>,
    profiles: TestTopic<Profile>,
}

impl Shop {
    fn new() -> Result<Self> {
        let test = TestJob::new()?;
        let (purchases, profiles) = (test.topic("purchases", Json), test.topic("profiles", Json));
        let function = Profiles { recent_items: 2, interest_lasts: Span(60 * SECOND), publish_after: Span(SECOND) };
        let input = test.job().keyed_source("read", purchases.source().records());
        input.process("profiles", function).sink("write", profiles.sink().records());
        Ok(Self { test, purchases, profiles })
    }

    fn buy(&mut self, second: i64, item: &str, category: &str) -> Result<()> {
        let purchase = Purchase { item: item.into(), category: category.into(), cents: 100 };
        self.test.send_keyed(&self.purchases, &"user-1".to_owned(), Timestamp::from_millis(second * 1000), purchase)
    }

    fn published(&mut self) -> Result<Vec<Option<Profile>>> {
        self.test.advance_wall_clock(SECOND)?;
        Ok(self.test.take_records(&self.profiles)?.into_iter().map(|record| record.value).collect())
    }
}

fn profile(purchases: u64, items: &[&str], interests: &[(&str, u64)]) -> Option<Profile> {
    Some(Profile {
        purchases,
        recent_items: items.iter().map(ToString::to_string).collect(),
        interests: interests.iter().map(|(category, cents)| (category.to_string(), *cents)).collect(),
    })
}

#[test]
fn a_burst_gives_one_update_and_old_interests_fade() -> Result<()> {
    let mut shop = Shop::new()?;
    shop.buy(1, "kettle", "kitchen")?;
    shop.test.checkpoint()?;
    shop.buy(2, "pan", "kitchen")?;
    shop.test.crash_and_recover()?;
    shop.buy(50, "atlas", "books")?;
    assert_eq!(shop.published()?, [profile(3, &["pan", "atlas"], &[("books", 100), ("kitchen", 200)])]);

    shop.buy(70, "novel", "books")?;
    assert_eq!(shop.published()?, [profile(4, &["atlas", "novel"], &[("books", 200)])]);
    Ok(())
}

#[test]
fn a_tombstone_erases_its_user() -> Result<()> {
    let mut shop = Shop::new()?;
    shop.buy(1, "kettle", "kitchen")?;
    let erase = Record::tombstone(&"user-1".to_owned()).with_timestamp(Timestamp::from_millis(2_000));
    shop.test.send_record(&shop.purchases, erase)?;
    assert_eq!(shop.published()?, [None]);

    shop.buy(3, "atlas", "books")?;
    assert_eq!(shop.published()?, [profile(1, &["atlas"], &[("books", 100)])]);
    Ok(())
}
