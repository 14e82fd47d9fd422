//! Taking a savepoint, and what the job does meanwhile and afterwards.

use std::time::Duration;

use tidegate::log::{Log, Message};
use tidegate::testing::Fault;
use tidegate::{Savepoint, Then};

use super::*;

#[test]
fn a_job_that_goes_on_and_its_copy_both_count_each_record_once() -> Result<()> {
    let mut rig = Rig::new()?;
    let dir = rig.path("nested/first");
    rig.build(shuffled_total);
    assert_eq!(rig.count("abc")?, [1, 1, 1]);
    rig.write("ab", 1, 1)?;
    rig.test.process()?;
    [Fault::Abort, Fault::UnknownCommitted, Fault::UnknownAborted]
        .into_iter()
        .for_each(|fault| rig.test.log().fail_next(fault));
    let savepoint = rig.test.savepoint(&dir, Then::GoOn)?;
    assert_eq!((savepoint.job(), savepoint.rows()), ("test", 3));
    assert_eq!(rig.count("ac")?, [2, 2, 2, 3]);
    assert_refused(rig.test.savepoint(&dir, Then::Stop), &["not empty"]);
    assert!(!rig.test.has_ended()?);

    let moved = rig.path("moved");
    std::fs::rename(&dir, &moved).unwrap();
    assert_refused(rig.deploy("test", shuffled_total)?.start_from(&moved), &["exists already"]);
    rig.deploy("copy", shuffled_total)?.start_from(&moved)?;
    std::fs::remove_dir_all(moved).unwrap();
    assert_eq!(rig.count("b")?, [2, 3, 3], "what came after the savepoint is read again");
    rig.test.lose_disk_and_recover()?;
    assert_eq!(rig.count("abc")?, [3, 4, 4]);
    Ok(())
}

#[test]
fn a_stopped_job_stays_stopped_until_it_is_resumed() -> Result<()> {
    let mut rig = Rig::new()?;
    rig.build(shuffled_total);
    assert_eq!(rig.count("ab")?, [1, 1]);
    rig.test.savepoint(rig.path("first"), Then::Stop)?;
    assert!(rig.count("a")?.is_empty() && rig.test.has_ended()?);

    rig.deploy("test", shuffled_total)?;
    assert_refused(rig.take(), &["was stopped with a savepoint", "Job::resume"]);
    assert_eq!(rig.test.savepoint(rig.path("again"), Then::GoOn)?.rows(), 2);
    assert_refused(rig.take(), &["was stopped"]);
    rig.test.job().resume()?;
    assert_eq!(rig.take()?, [2]);
    Ok(())
}

/// Emits a 0 every 100 ms from a key's first record on.
struct Ticks;

impl Process for Ticks {
    type Key = String;
    type In = u64;
    type Out = u64;
    type State = ();

    fn state(&self) {}

    fn on_record(&self, _: u64, (): &mut (), ctx: &mut Context<'_, String, u64>) -> Result<(), BoxError> {
        Ok(ctx.set_wall_timer("tick", Duration::from_millis(100))?)
    }

    fn on_timer(&self, _: &str, (): &mut (), ctx: &mut Context<'_, String, u64>) -> Result<(), BoxError> {
        ctx.emit(0);
        self.on_record(0, &mut (), ctx)
    }
}

#[test]
fn a_drain_holds_sources_and_clocks_and_lapses_if_its_requester_dies() -> Result<()> {
    let mut rig = Rig::new()?;
    rig.build(|numbers| numbers.process("ticks", Ticks));
    rig.count("a")?;
    let order = Message { key: Some(b"drain"), value: Some(br#"{"id":77,"at":0}"#), ..Message::default() };
    rig.test.log().append("test-control", 0, order)?;
    rig.test.checkpoint()?;
    rig.write("b", 1, 1)?;
    rig.test.advance_wall_clock(Duration::from_secs(1))?;
    assert!(rig.take()?.is_empty());
    rig.test.advance_wall_clock(Duration::from_secs(10))?;
    assert_eq!(rig.take()?, [0], "`b` has only just been read");
    rig.test.advance_wall_clock(Duration::from_secs(1))?;
    assert_eq!(rig.take()?, [0, 0]);
    Ok(())
}

#[test]
fn a_drain_that_cannot_finish_names_the_obstacle_and_lets_the_job_go_on() -> Result<()> {
    let mut rig = Rig::on(TestJob::with_settings(&[("checkpoints.drain_timeout", "20s")])?);
    rig.build(|numbers| total(shuffled(numbers, 1)));
    rig.take()?;
    rig.test.log().hold("test-shuffle-by-key", 0, true);
    rig.count("a")?;
    let dir = rig.path("never");
    assert_refused(rig.test.savepoint(&dir, Then::Stop), &["within 20s", "`test-shuffle-by-key`, partition 0"]);
    assert_eq!(std::fs::read_dir(rig.files.path()).unwrap().count(), 0);
    rig.test.log().hold("test-shuffle-by-key", 0, false);
    assert_eq!(rig.count("a")?, [1, 2]);
    Ok(())
}

#[test]
fn a_job_that_stopped_on_a_changed_count_is_drained_with_its_sources_off() -> Result<()> {
    let mut rig = Rig::new()?;
    let dir = rig.path("saved");
    rig.build(shuffled_total);
    assert_eq!(rig.count("abcdef")?, [1; 6]);
    rig.write("abcdef", 1, 1)?;
    rig.test.process()?;
    rig.deploy("test", shuffled_total)?;
    rig.test.log().add_partitions("in", 2);
    rig.input = rig.test.topic_with_partitions("in", 5, Json);
    rig.write("abcdef", 1, 1)?;
    assert_refused(rig.take(), &["there are now 5", "savepoint", "worker.drain_only"]);
    assert_refused(rig.test.savepoint(&dir, Then::Stop), &["no worker is running", "worker.drain_only"]);

    rig.test.redeploy(&[("worker.drain_only", "true")])?;
    rig.build(shuffled_total);
    assert_eq!(rig.take()?, [2; 6]);
    rig.test.savepoint(&dir, Then::Stop)?;

    rig.test.redeploy(&[("worker.drain_only", "false")])?;
    rig.deploy("wider", total)?.start_from(&dir)?;
    assert_eq!(rig.take()?, [3; 6]);
    Ok(())
}

#[test]
fn only_the_running_build_takes_a_savepoint_and_only_a_sound_one_is_used() -> Result<()> {
    let mut rig = Rig::new()?;
    let dir = rig.path("saved");
    rig.build(total);
    assert_refused(rig.test.savepoint(&dir, Then::GoOn), &["has never run"]);
    rig.count("abcdef")?;
    rig.deploy("test", |numbers| total(numbers).process("second", Total))?;
    assert_refused(rig.test.savepoint(&dir, Then::GoOn), &["not the build"]);
    rig.deploy("test", total)?;
    rig.test.log().delete_offsets("test");
    assert_eq!(rig.test.savepoint(&dir, Then::GoOn)?.rows(), 6, "the journals are enough");
    rig.test.log().delete("test-journal-read");
    rig.test.log().create("test-journal-read", 3);
    assert_refused(rig.test.savepoint(rig.path("empty"), Then::GoOn), &["deleted or re-created"]);

    assert_refused(rig.deploy("copy", |it| it.process("sum", Total))?.start_from(&dir), &["no step of its stage"]);
    std::fs::remove_file(dir.join("read-1.rows")).unwrap();
    assert_refused(Savepoint::open(&dir), &["read-1.rows"]);
    assert_refused(rig.deploy("copy", total)?.start_from(&dir), &["read-1.rows"]);
    assert_eq!(rig.test.log().describe("copy-control")?, None);
    Ok(())
}

#[test]
fn an_import_that_was_cut_short_is_never_run() -> Result<()> {
    let mut rig = Rig::new()?;
    let dir = rig.path("saved");
    rig.build(total);
    rig.count("a")?;
    rig.test.savepoint(&dir, Then::Stop)?;
    rig.test.log().create("copy-journal-read", 3);
    rig.test.log().append("copy-journal-read", 2, Message::default())?;
    assert_refused(rig.deploy("copy", total)?.start_from(&dir), &["not empty", "Job::reset"]);
    assert_refused(rig.take(), &["has not been imported in full"]);
    assert!(rig.test.job().reset(|_| true)?);
    rig.test.job().start_from(&dir)?;
    assert_eq!(rig.count("a")?, [2]);
    Ok(())
}
