//! Patterns: the worked examples of Flink's manual, limits, and patterns that make no sense.

mod model;

use std::time::Duration;

use tidegate::ErrorKind;
use tidegate::prelude::*;
use tidegate::testing::TestJob;

use crate::basics::{at, sorted};

const ASIDE: SideOutput<Match<String>> = SideOutput::new("aside");

type Search = tidegate::PatternSearch<u8, String>;

/// Passes words that start with any of these letters.
fn is(letters: &'static str) -> impl Fn(&String) -> bool + Send + Sync {
    move |word| letters.contains(&word[..1])
}

/// Sends a word each millisecond. What goes aside comes in brackets.
fn search(pattern: Pattern<String>, words: &str, refine: fn(Search) -> Search) -> Result<Vec<String>> {
    let mut test = TestJob::new()?;
    let (input, output) = (test.topic("in", Text), test.topic("out", Text));
    let found = refine(test.job().keyed_source("read", input.source()).pattern(pattern, Text)).matches("find");
    let text = |found: Match<String>| found.into_records().join(" ");
    let aside = found.side_output(ASIDE).map(move |found| format!("({})", text(found)));
    found.map(text).merge(aside).sink("write", output.sink());
    words.split(' ').zip(0..).try_for_each(|(word, time)| test.send_keyed(&input, &0_u8, at(time), word.into()))?;
    test.advance_watermark(at(1_000))?;
    test.take_output(&output).map(sorted)
}

#[track_caller]
fn expect(pattern: Pattern<String>, words: &str, expected: &[&str]) {
    assert_eq!(search(pattern, words, |search| search.timed_out_to(ASIDE)).unwrap(), sorted(expected.to_vec()));
}

fn begin(letter: &'static str) -> Pattern<String> {
    Pattern::begin(letter, is(letter))
}

#[test]
fn contiguity_agrees_with_flink() {
    expect(begin("a").next("b", is("b")), "a c b1 b2", &[]);
    expect(begin("a").followed_by("b", is("b")), "a c b1 b2", &["a b1"]);
    expect(begin("a").followed_by_any("b", is("b")), "a c b1 b2", &["a b1", "a b2"]);
    expect(begin("a").times(1..).until(is("b")), "a1 c a2 b a3", &["a1 a2", "a1", "a2", "a3"]);

    let (repeated, words) = (|| begin("c").followed_by("a", is("a")).times(1..), "c d a1 a2 a3 d a4 b");
    let runs = ["c a1 b", "c a1 a2 b", "c a1 a2 a3 b", "c a1 a2 a3 a4 b"];
    expect(repeated().followed_by("b", is("b")), words, &runs);
    expect(repeated().consecutive().followed_by("b", is("b")), words, &runs[..3]);
    let any = begin("a").followed_by_any("b", is("b")).times(1..).combinations().followed_by("c", is("c"));
    let all = ["a b1 c", "a b1 b2 c", "a b1 b3 c", "a b1 b2 b3 c", "a b2 c", "a b2 b3 c", "a b3 c"];
    expect(any, "a b1 d1 b2 d2 b3 c", &all);
}

#[test]
fn skipping_agrees_with_flink() {
    let (run, words) = (|skip| begin("b").times(1..).next("c", is("c")).skip(skip), "b1 b2 b3 c");
    for skip in [Skip::Nothing, Skip::ToNext, Skip::ToFirst("b")] {
        expect(run(skip), words, &["b1 b2 b3 c", "b2 b3 c", "b3 c"]);
    }
    expect(run(Skip::PastLast), words, &["b1 b2 b3 c"]);
    expect(run(Skip::ToLast("b")), words, &["b1 b2 b3 c", "b3 c"]);

    let greedy = || begin("abc").next("bc", is("bc")).next("c", is("c")).times(1..).greedy().followed_by("d", is("d"));
    expect(greedy(), "a b c1 c2 c3 d", &["a b c1 c2 c3 d", "b c1 c2 c3 d", "c1 c2 c3 d"]);
    expect(greedy().skip(Skip::ToFirst("c")), "a b c1 c2 c3 d", &["a b c1 c2 c3 d", "c1 c2 c3 d"]);
    expect(begin("a").followed_by("b", is("b")).times(1..).skip(Skip::ToNext), "a b1 b2 b3", &["a b1"]);
}

#[test]
fn within_leaves_out_its_end() {
    let time = Duration::from_millis(3);
    expect(begin("a").followed_by("b", is("b")).within(time), "a1 a2 x b", &["(a1)", "a2 b"]);
    expect(begin("a").not_followed_by(is("b")).within(time), "a1 a2 x b", &["a1"]);
}

#[test]
fn a_negated_step_can_look_at_earlier_records() {
    let undone = |word: &String, so_far: &Match<String>| word[1..] == so_far.last("a").unwrap()[1..];
    expect(begin("a").not_followed_by(is("u")).when(undone).followed_by("b", is("b")), "a1 a2 u1 b", &["a2 b"]);
}

#[test]
fn partial_matches_are_bounded() -> Result<()> {
    let pair = || begin("a").followed_by("b", is("b"));
    let error = search(pair(), "a1 a2 a3 b", |search| search.limit(2).timed_out_to(ASIDE)).unwrap_err();
    assert!(error.origin().unwrap().offset == 2 && error.remedy().unwrap().contains("overflow_to"), "{error}");

    let overflow = |search: Search| search.limit(2).overflow_to(ASIDE);
    assert_eq!(search(pair(), "a1 a2 a3 b", overflow)?, ["(a1)", "a2 b", "a3 b"]);
    assert_eq!(search(pair().times(1..).next("c", is("c")), "a b1 b2 c", overflow)?, ["(a b1 b2)"]);
    Ok(())
}

#[test]
fn senseless_patterns_are_refused() {
    let cases = [
        (begin("a").next("a", is("a")), "twice"),
        (begin("a").optional(), "every step"),
        (begin("a").times(0..1).next("b", is("b")), "no record"),
        (begin("a").consecutive(), "as if it were repeated"),
        (begin("a").times(1..).greedy(), "no step follows"),
        (begin("a").not_followed_by(is("b")), "wait for ever"),
        (begin("a").not_next(is("b")).times(2..), "after a negated step"),
        (begin("a").next("b", is("b")).optional().not_next(is("c")), "a negated step follows"),
        (begin("a").skip(Skip::ToLast("b")), "none of its steps"),
        (begin("a").within(Duration::ZERO), "no time"),
        ((0..60).fold(begin("a"), |pattern, _| pattern.next("b", is("b"))), "more than 60"),
    ];
    for (pattern, cause) in cases {
        let error = search(pattern, "a", |search| search).unwrap_err();
        assert!(error.kind() == ErrorKind::Graph && error.cause().contains(cause), "{error}");
    }
}
