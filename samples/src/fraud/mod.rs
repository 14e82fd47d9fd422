//! Fraud detection: a stolen card is tried with small payments, and then used for a large one.
//!
//! The pattern is fixed. What counts as small or large is a rule for each currency, which can change while the job runs.

#[cfg(test)]
mod tests;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidegate::prelude::*;

/// A payment by card.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Payment {
    /// Which rule applies.
    pub currency: String,
    /// The amount.
    pub cents: u64,
}

/// The thresholds for one currency.
#[derive(Clone, Serialize, Deserialize)]
pub struct Rule {
    /// A payment of this much or less is a probe.
    pub small_cents: u64,
    /// A payment of this much or more is a strike.
    pub large_cents: u64,
}

/// A suspicious payment.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    /// The small payments straight before it.
    pub probes: Vec<Payment>,
    /// The large one.
    pub strike: Payment,
}

#[derive(Clone, Serialize, Deserialize)]
struct Judged {
    payment: Payment,
    is_small: bool,
    is_large: bool,
}

/// Raises an alert where a card makes two to five small payments in a row and then a large one, all `within` a time.
pub fn detect(
    payments: KeyedStream<String, Payment>,
    rules: GlobalTable<String, Rule>,
    within: Duration,
) -> KeyedStream<String, Alert> {
    let probed = Pattern::begin("probes", |judged: &Judged| judged.is_small)
        .times(2..=5)
        .consecutive()
        .next("strike", |judged| judged.is_large)
        .within(within)
        .skip(Skip::PastLast);

    payments
        .with_broadcast("apply-rules", rules)
        .map(|(payment, rules)| {
            let rule = rules.get(&payment.currency);
            Judged {
                is_small: rule.is_some_and(|rule| payment.cents <= rule.small_cents),
                is_large: rule.is_some_and(|rule| payment.cents >= rule.large_cents),
                payment,
            }
        })
        .pattern(probed, Json)
        .matches("find-probing")
        .flat_map(|found| {
            let probes = found.all("probes").map(|judged| judged.payment.clone()).collect();
            Some(Alert { probes, strike: found.last("strike")?.payment.clone() })
        })
}
