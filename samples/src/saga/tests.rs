use tidegate::testing::{TestJob, TestTopic};

use super::*;

const MINUTE: Duration = Duration::from_secs(60);

async fn warehouse(shipment: Shipment) -> Result<Option<String>, BoxError> {
    match shipment.item.as_str() {
        "piano" => std::future::pending().await,
        "dodo" => Ok(None),
        _ => Ok(Some(format!("parcel-{}", shipment.order))),
    }
}

struct Shop {
    test: TestJob,
    events: TestTopic<Event>,
    outcomes: TestTopic<Outcome>,
}

impl Shop {
    fn with_order_for(item: &str) -> Result<Self> {
        let test = TestJob::new()?;
        let (events, outcomes) = (test.topic("events", Json), test.topic("outcomes", Json));
        let source = test.job().keyed_source("read", events.source().idle_after(MINUTE));
        fulfil(source, MINUTE * 15, warehouse).sink("write", outcomes.sink());
        let mut shop = Self { test, events, outcomes };
        shop.send(Event::Placed(item.into()))?;
        Ok(shop)
    }

    fn send(&mut self, event: Event) -> Result<()> {
        self.test.send_keyed(&self.events, &"7".to_owned(), self.test.wall_clock(), event)
    }

    fn outcomes_after(&mut self, time: Duration) -> Result<Vec<Outcome>> {
        self.test.advance_wall_clock(time)?;
        self.test.take_output(&self.outcomes)
    }
}

#[test]
fn a_paid_order_is_shipped_or_refunded_once() -> Result<()> {
    for (item, outcome) in [("kite", Outcome::Shipped("parcel-7".into())), ("dodo", Outcome::Refund("sold out".into()))]
    {
        let mut shop = Shop::with_order_for(item)?;
        shop.send(Event::Paid)?;
        shop.test.crash_and_recover()?;
        assert_eq!(shop.outcomes_after(MINUTE * 60)?, [outcome]);
    }
    Ok(())
}

#[test]
fn an_unpaid_order_expires_on_a_quiet_topic_and_its_payment_goes_back() -> Result<()> {
    let mut shop = Shop::with_order_for("kite")?;
    assert_eq!(shop.outcomes_after(MINUTE * 15)?, []);
    assert_eq!(shop.outcomes_after(MINUTE * 2)?, [Outcome::Expired]);
    shop.send(Event::Paid)?;
    assert_eq!(shop.outcomes_after(MINUTE)?, [Outcome::Refund("no order awaits it".into())]);
    Ok(())
}

#[test]
fn a_warehouse_that_never_answers_leaves_the_order_in_doubt() -> Result<()> {
    let mut shop = Shop::with_order_for("piano")?;
    shop.send(Event::Paid)?;
    shop.test.checkpoint()?;
    shop.test.lose_disk_and_recover()?;
    // Two attempts, each with the pause after it.
    for _ in 0..4 {
        assert_eq!(shop.outcomes_after(MINUTE)?, []);
    }
    assert_eq!(shop.outcomes_after(MINUTE)?, [Outcome::InDoubt]);
    Ok(())
}
