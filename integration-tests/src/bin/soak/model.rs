//! What one uninterrupted run over the input gives, worked out in a plain loop.

use std::collections::BTreeMap;

use tidegate_integration_tests::Message;

use crate::job::{Payment, REMINDER_AFTER, WINDOW};

/// The texts of each key and kind, in order. How an account's reminders fall among its entries is left open.
#[derive(Default, PartialEq)]
pub struct Output(BTreeMap<(String, String), Vec<String>>);

impl Output {
    pub fn of(messages: &[Message]) -> Self {
        let mut output = Self::default();
        messages.iter().map(Message::text).for_each(|(key, text)| output.push(key, text.to_owned()));
        output
    }

    /// Every partition of `input` ends at the same time, and holds all the payments of its accounts.
    pub fn expected_from(input: &[Message]) -> Self {
        let time = |message: &Message| message.timestamp.expect("a timestamp");
        let (end, window) = (input.iter().map(time).max().unwrap_or_default(), WINDOW.as_millis() as i64);
        let (mut output, mut balances, mut sums) = (Self::default(), BTreeMap::new(), BTreeMap::new());
        for message in input {
            let payment: Payment = serde_json::from_str(message.text().1).expect("a payment");
            let balance = balances.entry(payment.account.clone()).or_insert(0);
            *balance += payment.amount;
            output.push(&payment.account, format!("payment {} leaves {balance}", payment.number));
            if payment.needs_reminder() && time(message) + (REMINDER_AFTER.as_millis() as i64) < end {
                output.push(&payment.account, format!("reminder of {}", payment.number));
            }
            *sums.entry((payment.region(), time(message) / window * window)).or_insert(0) += *balance;
        }
        for ((region, start), sum) in sums.into_iter().filter(|((_, start), _)| start + window <= end) {
            output.push(&region, format!("window {start} sums to {sum}"));
        }
        output
    }

    fn push(&mut self, key: &str, text: String) {
        let kind = text.split(' ').next().unwrap_or_default();
        self.0.entry((key.to_owned(), kind.to_owned())).or_default().push(text);
    }

    pub fn records(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    /// The first wrong record of each key and kind.
    pub fn differences_from(&self, expected: &Self) -> Vec<String> {
        let unexpected = self.0.keys().filter(|group| !expected.0.contains_key(group));
        let difference = |group: &(String, String)| {
            let [actual, expected] = [self, expected].map(|it| it.0.get(group).map_or(&[][..], Vec::as_slice));
            let at = (0..actual.len().max(expected.len())).find(|at| actual.get(*at) != expected.get(*at))?;
            Some(format!("{} has {:?} in place of {:?}", group.0, actual.get(at), expected.get(at)))
        };
        expected.0.keys().chain(unexpected).filter_map(difference).collect()
    }
}
