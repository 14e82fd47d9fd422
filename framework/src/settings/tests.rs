use std::time::Duration;

use super::{Config, Settings, Start, entry};
use crate::{ErrorKind, Origin, Result, Timestamp};

fn config(toml: &str, variables: &[(&str, &str)]) -> Result<Config> {
    let variables = variables.iter().map(|(name, value)| (name.into(), value.into()));
    Ok(Config::of([entry::from_toml(toml, "the file job.toml")?, entry::from_variables(variables)?].concat()))
}

fn start(toml: &str, variables: &[(&str, &str)]) -> Result<Settings> {
    let config = config(&format!("{toml}\n[job]\nname = 'clicks'"), variables)?;
    let settings = config.settings()?;
    config.refuse_unclaimed()?;
    settings.sources.refuse_unknown(["read-clicks"])?;
    Ok(settings)
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Settings);
    assert!(error.remedy().is_some() && words.iter().all(|word| error.to_string().contains(word)), "{error}");
}

#[test]
fn variables_override_the_file_and_the_file_the_defaults() -> Result<()> {
    let settings = start(
        "[worker]\nthreads = 2\nmemory = '1.5 GiB'\n[checkpoints]\ninterval = '5s'\n\
         [sources.read-clicks]\nstart = 1970-01-01T00:00:09Z\nout_of_order = '1s'",
        &[
            ("TIDEGATE_WORKER__THREADS", "3"),
            ("TIDEGATE_WORKER__ID", "007"),
            ("TIDEGATE_SOURCES__READ_CLICKS__OUT_OF_ORDER", "2m"),
            ("TIDEGATE_SOURCES__READ_CLICKS__SKIP_DELETED_INPUT", "TRUE"),
            ("TIDEGATE_RECORDS__SKIP", "clicks:1:20, clicks:0:3"),
            ("TIDEGATE_WEB_SERVICE_HOST", "set by Kubernetes"),
        ],
    )?;
    assert_eq!((settings.worker.threads, settings.worker.memory), (Some(3), Some(3 << 29)));
    assert_eq!(settings.worker.id.as_deref(), Some("007"));
    assert_eq!(settings.worker.session_timeout, Duration::from_secs(6));
    assert_eq!(settings.checkpoints.max_interval, Duration::from_secs(5));
    assert_eq!(settings.records.skip[1], Origin { topic: "clicks".into(), partition: 0, offset: 3 });
    let source = settings.sources.get("read-clicks").unwrap();
    assert_eq!(source.start, Some(Start::At(Timestamp::from_millis(9_000))));
    assert_eq!((source.out_of_order, source.skip_deleted_input), (Some(Duration::from_secs(120)), true));
    Ok(())
}

#[test]
fn misspelt_setting_ignored() {
    assert_refused(
        start("[checkpoints]\nintervall = '1s'", &[]),
        &["checkpoints.intervall", "job.toml", "`interval`?"],
    );
    assert_refused(start("[checkpoint]\ninterval = '1s'", &[]), &["checkpoint.interval", "`checkpoints`?"]);
    assert_refused(start("[worker]\ninterval = '1s'", &[]), &["worker.interval", "`threads`"]);
    assert_refused(start("interval = '1s'", &[]), &["`interval`", "section"]);
    assert_refused(start("[sources.read-click]\nstart = 'latest'", &[]), &["read_click`", "`read-clicks`?"]);
    assert_refused(start("", &[("TIDEGATE_WORKER__TREADS", "1")]), &["TIDEGATE_WORKER__TREADS", "`threads`?"]);
    assert_refused(start("", &[("TIDEGATE_WORKER_ID", "a")]), &["TIDEGATE_WORKER_ID", "TIDEGATE_WORKER__ID"]);
    assert_refused(start("", &[("TIDEGATE_WORKER", "a")]), &["TIDEGATE_WORKER", "section"]);
}

#[test]
fn bad_values_are_refused_by_name() {
    assert_refused(start("[checkpoints]\ninterval = 100", &[]), &["checkpoints.interval", "unit"]);
    assert_refused(start("", &[("TIDEGATE_CHECKPOINTS__INTERVAL", "100")]), &["CHECKPOINTS__INTERVAL", "unit"]);
    assert_refused(start("[worker]\nmemory = -1", &[]), &["worker.memory", "64MiB"]);
    assert_refused(start("[worker]\nthreads = 0", &[]), &["worker.threads", "1024"]);
    assert_refused(start("[worker]\nid = '../x'", &[]), &["worker.id", "letters"]);
    assert_refused(start("[worker]\nid = 'a'\nID = 'b'", &[]), &["worker.id", "twice"]);
    assert_refused(start("[records]\nskip = ['clicks:1']", &[]), &["records.skip", "topic:partition:offset"]);
    assert_refused(start("[sources.read-clicks]\nstart = 'oldest'", &[]), &["start", "earliest"]);
    assert_refused(Config::default().settings(), &["job.name", "TIDEGATE_JOB__NAME"]);
}

#[test]
fn files_are_read_as_people_save_them() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let read = |bytes: &[u8]| {
        std::fs::write(dir.path().join("job.toml"), bytes).unwrap();
        Config::from_file(dir.path().join("job.toml"))?.settings()
    };
    let settings = read("\u{feff}[Job]\r\nName = 'Clicks'\r\n[SOURCES.In]\r\nSTART = 'Latest'\r\n".as_bytes())?;
    assert_eq!(settings.job.name, "Clicks");
    assert_eq!(settings.sources.get("In").unwrap().start, Some(Start::Latest));
    assert_refused(read(b"\xff\xfe[\0"), &["job.toml", "UTF-8"]);
    assert_refused(read(&vec![b'#'; 300_000]), &["256 KiB"]);
    assert_refused(Config::from_file(dir.path().join("absent.toml")), &["absent.toml"]);
    Ok(())
}

#[test]
fn raw_strings_are_as_typed() -> Result<()> {
    let config = config(
        "[kafka]\nbrokers = ['a:1', 'b:2']\nlinger.ms = 5\n[kafka.producer]\n'batch.size' = 10\nacks = -1",
        &[("TIDEGATE_KAFKA__SASL__PASSWORD", "007"), ("TIDEGATE_KAFKA__PRODUCER__BATCH_SIZE", "[20]")],
    )?;
    let pairs: Vec<_> = config.raw_strings("kafka")?.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let expected =
        ["brokers=a:1,b:2", "linger.ms=5", "producer.acks=-1", "producer.batch.size=[20]", "sasl.password=007"];
    assert_eq!(pairs, expected);
    config.refuse_unclaimed()
}

#[test]
fn secrets_are_never_shown() -> Result<()> {
    let config = config("[db]\nhost = 'one'\nPassword = 'hunter2'\nurl = 'pg://me:hunter2@db'", &[])?;
    let wrong_type = config.section::<std::collections::BTreeMap<String, Vec<u8>>>("db").unwrap_err();
    let bad_syntax = Config::from_toml("[db]\npassword = hunter2").unwrap_err();
    let shown = format!("{:?} {wrong_type} {bad_syntax}", config.with("db.host", "two"));
    assert!(shown.contains("db.host = \"two\"") && shown.contains("line 2") && !shown.contains("hunter2"), "{shown}");
    Ok(())
}
