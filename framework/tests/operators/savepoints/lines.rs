//! Exporting state as JSON Lines, and seeding a job with them.

use std::time::Duration;

use tidegate::Then;
use tidegate::log::Log;

use super::*;

/// Keeps numbers in each kind of state. Its timer emits the sum of all that it holds.
pub struct Hoard;

type Hoarded = (ValueState<u128>, ListState<String>, MapState<(i32, String), u64>);

impl Process for Hoard {
    type Key = String;
    type In = u64;
    type Out = u64;
    type State = Hoarded;

    fn state(&self) -> Hoarded {
        let last = ValueState::new("last", Json).with_version(2).with_migration(1, Json, |old: u8| old.into());
        (last, ListState::new("all", Text), MapState::new("signed", Protobuf))
    }

    fn on_record(&self, number: u64, state: &mut Hoarded, ctx: &mut Context<'_, String, u64>) -> Result<(), BoxError> {
        state.0.set(ctx, u128::from(number) << 64)?;
        state.1.push(ctx, number.to_string())?;
        state.2.insert(ctx, (-i32::try_from(number)?, "é".into()), number)?;
        Ok(ctx.set_timer("sum", ctx.timestamp() + Duration::from_secs(1))?)
    }

    fn on_timer(&self, _: &str, state: &mut Hoarded, ctx: &mut Context<'_, String, u64>) -> Result<(), BoxError> {
        let last = state.0.get(ctx)?.map_or(0, |last| (last >> 64) as u64 + *last as u64);
        let listed = state.1.take(ctx)?.concat().parse().unwrap_or(0);
        let mapped: u64 = state.2.iter(ctx)?.map(|(_, number)| number).sum();
        ctx.emit(last * 10_000 + listed * 100 + mapped);
        Ok(())
    }
}

fn hoard(numbers: Numbers) -> Numbers {
    numbers.process("hoard", Hoard)
}

fn lines_of(export: impl FnOnce(&mut Vec<u8>) -> Result<u64>) -> Result<Vec<String>> {
    let mut out = Vec::new();
    let count = export(&mut out)?;
    let lines: Vec<_> = String::from_utf8(out).unwrap().lines().map(String::from).collect();
    assert_eq!(lines.len() as u64, count);
    Ok(lines)
}

#[test]
fn an_export_reads_plainly_and_seeds_the_same_state() -> Result<()> {
    let mut rig = Rig::new()?;
    rig.build(hoard);
    rig.write("a", 1, 7).and(rig.write("a", 2, 3)).and(rig.take())?;
    let lines = lines_of(|out| rig.test.job().export_state(out))?;
    let expected = [
        r#"{"step":"hoard","state":"(event-time timers)","key":"a","timer":"sum","at":1002}"#,
        r#"{"step":"hoard","state":"all","key":"a","value":"3","version":1}"#,
        r#"{"step":"hoard","state":"all","key":"a","value":"7","version":1}"#,
        r#"{"step":"hoard","state":"last","key":"a","value":55340232221128654848,"version":2}"#,
        r#"{"step":"hoard","state":"signed","key":"a","entry":[-3,"é"],"hex":"0803","version":1}"#,
        r#"{"step":"hoard","state":"signed","key":"a","entry":[-7,"é"],"hex":"0807","version":1}"#,
    ];
    assert_eq!(sorted(lines.clone()), expected);
    let savepoint = rig.test.savepoint(rig.path("saved"), Then::GoOn)?;
    assert_eq!(lines_of(|out| savepoint.export(out))?, lines);

    let mut other = Rig::new()?;
    std::fs::write(other.path("state.jsonl"), lines.join("\n")).unwrap();
    other.build(|numbers| hoard(shuffled(numbers, 5))).seed(other.path("state.jsonl"))?;
    assert_eq!(lines_of(|out| other.test.job().export_state(out))?, lines);
    other.test.advance_watermark(at(1_002))?;
    assert_eq!(other.take()?, [37_310]);
    Ok(())
}

#[test]
fn a_file_as_people_save_it_is_read() -> Result<()> {
    let mut rig = Rig::new()?;
    let text = "\u{feff}{ \"Step\": \"old\", \"STATE\": \"last\", \"key\": \"a\", \"value\": 5, \"version\": 1 }\r\n\r\n\
                \t{\"at\":9,\"timer\":\"sum\",\"key\":\"a\",\"state\":\"(event-time timers)\",\"step\":\"hoard\"}\r\n\
                {\"step\":\"gone\",\"state\":\"x\"}";
    std::fs::write(rig.path("seed"), text).unwrap();
    let job = rig.build(hoard);
    job.rename_step("old", "hoard");
    job.drop_state("gone");
    job.seed(rig.path("seed"))?;
    assert_refused(job.seed(rig.path("seed")), &["exists already"]);
    rig.test.advance_watermark(at(9))?;
    assert_eq!(rig.take()?, [50_000]);
    Ok(())
}

#[test]
fn a_bad_line_is_named_and_nothing_is_created() -> Result<()> {
    let rig = Rig::new()?;
    let (job, file) = (rig.build(hoard), rig.path("seed"));
    let timer = r#""state":"(event-time timers)","key":"a","timer":"sum","at":9}"#;
    let long = format!(r#""state":"last","key":"{}","value":1}}"#, "k".repeat(20_000));
    for (rest, says) in [
        (r#""state":"last","key":"a","value":1"#, "not JSON"),
        (r#""state":"lost","key":"a","value":1}"#, "`hoard/last`"),
        (r#""state":"last","value":1}"#, "`key` is missing"),
        (r#""state":"last","key":4,"value":1}"#, "of the type `text`"),
        (r#""state":"last","key":"a","value":"one"}"#, "cannot hold the value"),
        (r#""state":"last","key":"a","value":1,"version":3}"#, "2 or less"),
        (r#""state":"last","key":"a","value":1,"expire":3}"#, "`expire`"),
        (r#""state":"signed","key":"a","entry":[1,"x"],"value":1}"#, "needs `hex`"),
        (r#""state":"signed","key":"a","entry":[1,"x"],"hex":"080"}"#, "pairs of"),
        (timer, "an earlier line"),
        (&long, "the limit is"),
    ] {
        std::fs::write(&file, format!("{{\"step\":\"hoard\",{timer}\n\n{{\"step\":\"hoard\",{rest}\n")).unwrap();
        assert_refused(job.seed(&file), &["line 3 of", says]);
    }
    for (bytes, says) in [(&b"\xff\xfe{\0}\0"[..], "UTF-8"), (b"[{}]", "not an object"), (b"\n", "is empty")] {
        std::fs::write(&file, bytes).unwrap();
        assert_refused(job.seed(&file), &[says]);
    }
    assert_refused(job.seed(rig.path("missing")), &["could not read"]);
    assert_eq!(rig.test.log().describe("test-control")?, None);
    Ok(())
}
