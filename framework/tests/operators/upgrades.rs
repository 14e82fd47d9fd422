//! A new build either takes over what the job has stored, or stops before it commits anything.

use tidegate::prelude::*;
use tidegate::testing::{TestJob, TestTopic};
use tidegate::{Codec, ErrorKind};

use crate::basics::{Total, at};

type Numbers = KeyedStream<String, u64>;

struct Deploys {
    test: TestJob,
    input: TestTopic<u64>,
    output: TestTopic<u64>,
}

impl Deploys {
    fn new() -> Result<Self> {
        let test = TestJob::new()?;
        Ok(Self { input: test.topic("in", Json), output: test.topic("out", Json), test })
    }

    /// Deploys a build, sends it a 1, and returns its output.
    fn run(&mut self, source: &str, build: impl FnOnce(&Job, Numbers) -> Numbers) -> Result<Vec<u64>> {
        self.test.redeploy(&[])?;
        let job = self.test.job();
        build(job, job.keyed_source(source, self.input.source())).sink("write", self.output.sink());
        self.test.send_keyed(&self.input, &"k".to_owned(), at(1), 1)?;
        self.test.take_output(&self.output)
    }

    #[track_caller]
    fn refuses(&mut self, expected: &str, build: impl FnOnce(&Job, Numbers) -> Numbers) {
        let error = self.run("read", build).unwrap_err();
        assert!(error.kind() == ErrorKind::Incompatible && error.to_string().contains(expected), "{error}");
    }
}

fn total(_: &Job, numbers: Numbers) -> Numbers {
    numbers.process("total", Total)
}

#[test]
fn topology_edit_resets_state() -> Result<()> {
    let mut deploys = Deploys::new()?;
    assert_eq!(deploys.run("read", total)?, [1]);
    assert_eq!(deploys.run("read", |job, numbers| total(job, numbers.filter(|_| true)))?, [2]);
    assert_eq!(deploys.run("renamed-source", total)?, [3]);
    assert_eq!(deploys.run("read", |job, numbers| total(job, numbers).process("second", Total))?, [4]);
    assert_eq!(deploys.run("read", |job, numbers| total(job, numbers.process("second", Total)))?, [9]);

    deploys.refuses("job.drop_state(\"second\")", total);
    let dropping = |job: &Job, numbers: Numbers| {
        job.drop_state("second");
        total(job, numbers)
    };
    assert_eq!(deploys.run("read", dropping)?, [10]);

    deploys.refuses("no step of its stage claims it", |_, numbers| numbers.process("sum", Total));
    deploys.refuses("no step of its stage claims it", |job, numbers| {
        total(job, numbers.key_by("by", Json, u64::to_string))
    });
    let renaming = |job: &Job, numbers: Numbers| {
        job.rename_step("total", "sum");
        numbers.process("sum", Total).process("second", Total)
    };
    assert_eq!(deploys.run("read", renaming)?, [11], "`second` was dropped, so it starts again");
    Ok(())
}

struct Decimal;

impl Codec<u64> for Decimal {
    fn name(&self) -> &str {
        "decimal"
    }

    fn encode(&self, value: &u64, out: &mut Vec<u8>) -> Result<(), BoxError> {
        Json.encode(value, out)
    }

    fn decode(&self, bytes: &[u8]) -> Result<u64, BoxError> {
        Json.decode(bytes)
    }
}

struct OtherCodec {
    version: u32,
}

impl Process for OtherCodec {
    type Key = String;
    type In = u64;
    type Out = u64;
    type State = ValueState<u64>;

    fn state(&self) -> Self::State {
        ValueState::new("total", Decimal).with_version(self.version).with_migration(1, Json, |total: u64| total * 100)
    }

    fn on_record(
        &self,
        number: u64,
        total: &mut Self::State,
        ctx: &mut Context<'_, String, u64>,
    ) -> Result<(), BoxError> {
        Total.on_record(number, total, ctx)
    }
}

#[test]
fn a_changed_codec_is_refused_and_the_old_build_still_runs() -> Result<()> {
    let mut deploys = Deploys::new()?;
    assert_eq!(deploys.run("read", total)?, [1]);
    deploys
        .refuses("job.drop_state(\"total/total\")", |_, numbers| numbers.process("total", OtherCodec { version: 1 }));
    assert_eq!(deploys.run("read", total)?, [2]);

    let dropping = |job: &Job, numbers: Numbers| {
        job.drop_state("total/total");
        numbers.process("total", OtherCodec { version: 1 })
    };
    assert_eq!(deploys.run("read", dropping)?, [1]);
    assert_eq!(deploys.run("read", dropping)?, [2], "a declaration that is left in the code drops nothing more");
    Ok(())
}

#[test]
fn a_codec_changes_with_a_migration() -> Result<()> {
    let mut deploys = Deploys::new()?;
    assert_eq!(deploys.run("read", total)?, [1]);
    assert_eq!(deploys.run("read", |_, numbers| numbers.process("total", OtherCodec { version: 2 }))?, [101]);
    deploys.refuses("is at version 2", total);
    Ok(())
}

#[test]
fn a_changed_or_removed_shuffle_is_refused() -> Result<()> {
    let mut deploys = Deploys::new()?;
    let shuffled = |job: &Job, numbers: Numbers| total(job, numbers.key_by("by", Json, u64::to_string));
    assert_eq!(deploys.run("read", shuffled)?, [1]);
    deploys.refuses("in decimal", |job, numbers| total(job, numbers.key_by("by", Decimal, u64::to_string)));
    deploys.refuses("there are now 5", |job, numbers| {
        total(job, numbers.key_by("by", Json, u64::to_string).partitions(5))
    });
    deploys.refuses("may hold unread records", |_, numbers| numbers);
    assert_eq!(deploys.run("read", shuffled)?, [2]);
    Ok(())
}

#[test]
fn a_re_created_input_is_refused_until_it_is_declared() -> Result<()> {
    let mut deploys = Deploys::new()?;
    assert_eq!(deploys.run("read", total)?, [1]);
    deploys.test.redeploy(&[])?;
    deploys.test.log().delete("in");
    deploys.input = deploys.test.topic("in", Json);
    deploys.refuses("was re-created", total);
    let declaring = |job: &Job, numbers: Numbers| {
        job.drop_state("read");
        total(job, numbers)
    };
    assert_eq!(deploys.run("read", declaring)?, [2]);
    Ok(())
}
