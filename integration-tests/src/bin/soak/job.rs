//! The job under test: payments are shuffled to their accounts, and the entries that those make to their regions.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidegate::prelude::*;
use tidegate_connectors::kafka::Kafka;

pub const PAYMENTS: &str = "payments";
pub const LEDGER: &str = "ledger";
pub const TOTALS: &str = "totals";

pub const WINDOW: Duration = Duration::from_secs(5);
pub const REMINDER_AFTER: Duration = Duration::from_secs(20);

#[derive(Clone, Serialize, Deserialize)]
pub struct Payment {
    pub account: String,
    pub number: u64,
    pub amount: u64,
}

impl Payment {
    pub fn needs_reminder(&self) -> bool {
        self.amount.is_multiple_of(10)
    }

    pub fn region(&self) -> String {
        format!("region-{}", self.number % 12)
    }
}

#[derive(Clone, Serialize, Deserialize)]
enum Line {
    Entry { payment: Payment, balance: u64 },
    Reminder(String),
}

/// Keeps each account's balance, and gives some payments an event-time timer.
struct Accounts;

impl Process for Accounts {
    type Key = String;
    type In = Payment;
    type Out = Line;
    type State = ValueState<u64>;

    fn state(&self) -> Self::State {
        ValueState::new("balance", Json)
    }

    fn on_record(
        &self,
        payment: Payment,
        balance: &mut Self::State,
        ctx: &mut Context<'_, String, Line>,
    ) -> Result<(), BoxError> {
        if payment.needs_reminder() {
            ctx.set_timer(payment.number.to_string(), ctx.timestamp() + REMINDER_AFTER)?;
        }
        let balance = balance.or_default(ctx)?;
        *balance += payment.amount;
        ctx.emit(Line::Entry { payment, balance: *balance });
        Ok(())
    }

    fn on_timer(&self, number: &str, _: &mut Self::State, ctx: &mut Context<'_, String, Line>) -> Result<(), BoxError> {
        ctx.emit(Line::Reminder(number.to_owned()));
        Ok(())
    }
}

pub fn run() -> Result<()> {
    let job = Job::new(Config::from_env()?);
    let kafka = Kafka::new(job.config())?;
    let (ledger, entries) = (job.source("read", kafka.source::<Payment>(PAYMENTS, Json)))
        .key_by("by-account", Json, |payment| payment.account.clone())
        .process("accounts", Accounts)
        .fork();
    ledger
        .map(|line| match line {
            Line::Entry { payment, balance } => format!("payment {} leaves {balance}", payment.number),
            Line::Reminder(number) => format!("reminder of {number}"),
        })
        .sink("write-ledger", kafka.sink(LEDGER, Text));
    entries
        .flat_map(|line| match line {
            Line::Entry { payment, balance } => Some((payment.region(), balance)),
            Line::Reminder(_) => None,
        })
        .key_by("by-region", Json, |(region, _)| region.clone())
        .window(Tumbling::of(WINDOW))
        .sum("balances", |(_, balance)| *balance)
        .map(|sum| format!("window {} sums to {}", sum.window.start.as_millis(), sum.value))
        .sink("write-totals", kafka.sink(TOTALS, Text));
    job.run()
}
