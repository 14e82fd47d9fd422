//! The jobs that `tests/jobs` runs as whole processes. The `[test]` settings choose one and its topics.

use std::path::PathBuf;
use std::time::Duration;

use tidegate::Then;
use tidegate::prelude::*;
use tidegate::settings::{Size, Span};
use tidegate_connectors::kafka::Kafka;

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Settings {
    inputs: String,
    output: String,
    alarms: bool,
    padding: Size,
    mended: bool,
    shuffle: bool,
    /// A file without which no record gets past a call.
    gate: Option<PathBuf>,
    /// How long each record takes.
    delay: Option<Span>,
    /// A file for which the record `panic` blocks its thread.
    fuse: Option<PathBuf>,
    /// What to do in place of running, and the file or directory for it.
    command: Option<Command>,
    path: PathBuf,
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Command {
    Savepoint,
    Stop,
    StartFrom,
    Reset,
}

/// Answers each record with its key's count so far, its own text, and the id of the process that counted it.
///
/// The texts `fail` and `panic` do so, after changing state and emitting, until the job is mended.
struct Count {
    /// Makes each key's state this much larger.
    padding: usize,
    mended: bool,
}

impl Process for Count {
    type Key = String;
    type In = String;
    type Out = String;
    type State = (ValueState<u64>, ValueState<Vec<u8>>);

    fn state(&self) -> Self::State {
        (ValueState::new("count", Json), ValueState::new("padding", Bytes))
    }

    fn on_record(
        &self,
        text: String,
        (count, padding): &mut Self::State,
        ctx: &mut Context<'_, String, String>,
    ) -> Result<(), BoxError> {
        let count = count.or_default(ctx)?;
        *count += 1;
        ctx.emit(format!("{count} {text}@{}", std::process::id()));
        if self.padding > 0 {
            let mut noise = vec![0; self.padding];
            fastrand::fill(&mut noise);
            padding.set(ctx, noise)?;
        }
        match text.as_str() {
            "fail" if !self.mended => Err("the ledger does not balance".into()),
            "panic" if !self.mended => panic!("the ledger is on fire"),
            _ => Ok(()),
        }
    }
}

/// Obeys `set` (10 s on in event time), `wall` (2 s on the wall clock), `cancel` and `ask`.
struct Alarms;

impl Process for Alarms {
    type Key = String;
    type In = String;
    type Out = String;
    type State = ValueState<String>;

    fn state(&self) -> Self::State {
        ValueState::new("order", Text)
    }

    fn on_record(
        &self,
        text: String,
        order: &mut Self::State,
        ctx: &mut Context<'_, String, String>,
    ) -> Result<(), BoxError> {
        match text.as_str() {
            "set" => ctx.set_timer("alarm", ctx.timestamp() + Duration::from_secs(10))?,
            "wall" => ctx.set_wall_timer("alarm", Duration::from_secs(2))?,
            "cancel" => {
                order.take(ctx)?;
                return Ok(ctx.cancel_timer("alarm")?);
            }
            _ => {
                let answer = format!("holds {}", order.get(ctx)?.map_or("nothing", String::as_str));
                ctx.emit(answer);
                return Ok(());
            }
        }
        Ok(order.set(ctx, text)?)
    }

    fn on_timer(
        &self,
        _: &str,
        order: &mut Self::State,
        ctx: &mut Context<'_, String, String>,
    ) -> Result<(), BoxError> {
        let order = order.take(ctx)?.unwrap_or_default();
        ctx.emit(format!("rang {order}"));
        Ok(())
    }
}

async fn await_file(path: PathBuf) -> std::io::Result<()> {
    while !path.try_exists()? {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

fn main() -> Result<()> {
    let job = Job::new(Config::from_env()?);
    let settings: Settings = job.config().section("test")?;
    let kafka = Kafka::new(job.config())?;

    let sources = settings.inputs.split(',').zip(["read", "read-more"]);
    let sources = sources.map(|(topic, name)| job.keyed_source::<String, _>(name, kafka.source(topic, Text)));
    let mut input = sources.reduce(KeyedStream::merge).expect("`split` gives at least one");
    if let Some(Span(delay)) = settings.delay {
        input = input.map(move |text| {
            std::thread::sleep(delay);
            text
        });
    }
    if let Some(fuse) = settings.fuse {
        input = input.map(move |text| {
            while text == "panic" && !fuse.exists() {
                eprintln!("the callback is stuck");
                std::thread::sleep(Duration::from_millis(200));
            }
            text
        });
    }
    if settings.shuffle {
        input = input.with_key().key_by("by-key", Json, |(key, _)| key.clone()).map(|(_, text)| text);
    }
    if let Some(gate) = settings.gate {
        let replies =
            input.call("gate", Text, CallOptions::default().retries(u32::MAX), move |_| await_file(gate.clone()));
        input = replies.try_map(|(text, reply)| reply.map(|()| text));
    }
    let output = if settings.alarms {
        input.process("alarms", Alarms)
    } else {
        input.process("count", Count { padding: settings.padding.0, mended: settings.mended })
    };
    output.sink("write", kafka.sink(&settings.output, Text));
    match settings.command {
        None => job.run(),
        Some(Command::Savepoint) => job.savepoint(settings.path, Then::GoOn).map(drop),
        Some(Command::Stop) => job.savepoint(settings.path, Then::Stop).map(drop),
        Some(Command::StartFrom) => job.start_from(settings.path),
        Some(Command::Reset) => job.reset(|_| true).map(drop),
    }
}
