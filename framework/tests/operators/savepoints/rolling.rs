//! Old and new workers together, and the check that foretells whether they can be.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidegate::log::Log;

use super::*;

const KEYS: &str = "abcdefghijkl";

fn windows_of(seconds: u64) -> impl Fn(Numbers) -> Numbers {
    move |numbers| shuffled(numbers, 3).window(Tumbling::of(Duration::from_secs(seconds))).count("w").map(|it| it.value)
}

#[test]
fn topology_edit_resets_state_in_a_rolling_deploy_with_unread_shuffle_data() -> Result<()> {
    let mut rig = Rig::new()?;
    rig.build(|numbers| total(shuffled(numbers, 3)));
    assert_eq!(rig.count(KEYS)?, [1; 12]);
    let hold =
        |rig: &Rig, held| (0..3).for_each(|partition| rig.test.log().hold("test-shuffle-by-key", partition, held));
    hold(&rig, true);
    assert!(rig.count(KEYS)?.is_empty());

    // The new build has a filter, a step more, and marks its output.
    rig.test.begin_roll(&[])?;
    rig.build(|numbers| {
        total(shuffled(numbers.filter(|_| true), 3))
            .distinct("new", Ttl::wall_clock(Duration::from_hours(1)), |it| *it)
            .map(|it| it + 100)
    });
    rig.take()?;
    hold(&rig, false);
    let output = rig.count(KEYS)?;
    assert_eq!(sorted(output.iter().map(|total| total % 100).collect()), [[2; 12], [3; 12]].concat());
    assert!(output[0] < 100 && output[23] > 100, "both builds have a share");

    rig.write(KEYS, 1, 1)?;
    rig.test.finish_roll()?;
    assert_eq!(rig.take()?, [104; 12]);
    Ok(())
}

#[test]
fn topology_edit_resets_state_with_a_resized_window() -> Result<()> {
    let mut rig = Rig::new()?;
    rig.build(windows_of(10));
    rig.count(KEYS)?;
    let traces = |rig: &Rig| {
        Ok::<_, tidegate::Error>((rig.test.log().members("test")?, rig.test.log().bounds("test-control", 0)?))
    };
    let before = traces(&rig)?;
    rig.test.begin_roll(&[])?;
    rig.build(windows_of(20));
    assert_refused(rig.take(), &["shape", "job.drop_state(\"w\")"]);
    assert_eq!(traces(&rig)?, before, "it has neither joined nor proposed anything");

    rig.deploy("test", windows_of(10))?;
    rig.count(KEYS)?;
    rig.test.finish_roll()?;
    rig.test.advance_watermark(at(10_000))?;
    assert_eq!(rig.take()?, [2; 12]);
    Ok(())
}

/// Stores what its function makes of the stored value, and emits a number.
struct Edit<T>(fn(Option<T>) -> (T, u64));

impl<T: Serialize + DeserializeOwned + 'static> Process for Edit<T> {
    type Key = String;
    type In = u64;
    type Out = u64;
    type State = ValueState<T>;

    fn state(&self) -> Self::State {
        ValueState::new("account", Json)
    }

    fn on_record(&self, _: u64, state: &mut Self::State, ctx: &mut Context<'_, String, u64>) -> Result<(), BoxError> {
        let (value, seen) = self.0(state.take(ctx)?);
        ctx.emit(seen);
        Ok(state.set(ctx, value)?)
    }
}

#[test]
fn state_encoding_changed() -> Result<()> {
    #[derive(Serialize, Deserialize)]
    enum Tier {
        Plain = 1,
        Gold = 2,
    }
    #[derive(Serialize, Deserialize)]
    struct First {
        paid: u64,
        owed: u64,
        tier: Tier,
    }
    #[derive(Serialize, Deserialize)]
    enum Reordered {
        Gold = 2,
        Plain = 1,
    }
    #[derive(Serialize, Deserialize)]
    struct Swapped {
        owed: u64,
        paid: u64,
        tier: Reordered,
        limit: Option<u64>,
    }
    #[derive(Serialize, Deserialize)]
    struct Required {
        paid: u64,
        owed: u64,
        tier: Tier,
        rating: u64,
    }
    let first = |numbers: Numbers| {
        let edit = |old: Option<First>| (First { paid: 3, owed: 4, tier: Tier::Gold }, old.map_or(0, |old| old.paid));
        numbers.process("edit", Edit(edit))
    };
    let swapped = |numbers: Numbers| {
        let edit = |old: Option<Swapped>| {
            let Swapped { owed, paid, tier, limit } = old.expect("the state is kept");
            let seen = limit.unwrap_or(0) * 1_000 + paid * 100 + owed * 10 + tier as u64;
            (Swapped { owed, paid, tier: Reordered::Gold, limit: Some(9) }, seen)
        };
        numbers.process("edit", Edit(edit))
    };
    let mut rig = Rig::new()?;
    rig.build(first);
    assert_eq!(rig.count("a")?, [0]);

    rig.deploy("test", |numbers| numbers.process("edit", Edit(|old: Option<Required>| (old.unwrap(), 0))))?;
    assert_refused(rig.count("a"), &["state `account`", "rating"]);
    rig.deploy("test", first)?;
    assert_eq!(rig.take()?, [3], "the old state is still usable");

    rig.deploy("test", swapped)?;
    assert_eq!(rig.count("a")?, [342]);
    rig.deploy("test", first)?;
    assert_refused(rig.count("a"), &["state `account`", "`limit`"]);
    rig.deploy("test", swapped)?;
    assert_eq!(rig.take()?, [9_342], "the rollback has erased nothing");
    Ok(())
}

#[test]
fn a_build_is_checked_against_a_file_with_no_broker() -> Result<()> {
    let mut rig = Rig::new()?;
    let (built, fetched) = (rig.path("built.json"), rig.path("fetched.json"));
    rig.build(windows_of(10)).write_manifest(&built)?;
    assert_refused(rig.test.job().fetch_manifest(&fetched), &["has never run"]);
    rig.take()?;
    rig.test.job().fetch_manifest(&fetched)?;
    let saved_on_windows = format!("\u{feff}{}", std::fs::read_to_string(&built).unwrap().replace('\n', "\r\n"));
    std::fs::write(&built, saved_on_windows).unwrap();

    let mut ci = Rig::new()?;
    ["in", "out"].into_iter().for_each(|topic| ci.test.log().delete(topic));
    for file in [&built, &fetched] {
        ci.deploy("test", |numbers| total(windows_of(10)(numbers.filter(|_| true))))?.check_against(file)?;
        assert_refused(ci.deploy("test", windows_of(20))?.check_against(file), &["shape", "step `w`"]);
        assert_refused(ci.deploy("test", |numbers| shuffled(numbers, 4))?.check_against(file), &["savepoint"]);
    }
    std::fs::write(&built, "{\n\"format\": 1,\n").unwrap();
    assert_refused(ci.test.job().check_against(&built), &["built.json", "line 3"]);
    Ok(())
}

#[test]
fn a_lost_manifest_does_not_empty_a_renamed_state() -> Result<()> {
    let renamed = |numbers: Numbers| numbers.process("sum", Total);
    let mut rig = Rig::new()?;
    rig.build(total);
    rig.count("a")?;
    rig.deploy("test", renamed)?.rename_step("total", "sum");
    rig.take()?;
    rig.deploy("test", renamed)?;
    rig.test.log().delete("test-control");
    assert_refused(rig.count("a"), &["the job's manifest does not know"]);
    Ok(())
}
