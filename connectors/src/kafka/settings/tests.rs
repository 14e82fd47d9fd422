use super::*;

fn read(toml: &str) -> Result<Settings> {
    Settings::read(&Config::from_toml(&format!("[kafka]\nbrokers = '127.0.0.1:1'\n{toml}"))?)
}

fn refusal(toml: &str) -> String {
    let error = read(toml).err().unwrap_or_else(|| panic!("accepted: {toml}"));
    assert_eq!(error.kind(), ErrorKind::Settings);
    assert!(error.remedy().is_some());
    error.to_string()
}

#[test]
fn properties_are_kept_under_one_name_with_their_values_as_typed() {
    let settings = read(
        "replication = 3
         properties.'sasl.password' = '007'
         properties.topic.metadata.refresh.interval.ms = 5000
         producer.LINGER_MS = 7
         consumer.check.crcs = true",
    )
    .unwrap();
    assert_eq!(settings.replication, Some(3));
    assert_eq!(settings.common["sasl.password"], "007");
    assert_eq!(settings.common["topic.metadata.refresh.interval.ms"], "5000");
    assert_eq!(settings.producer["queue.buffering.max.ms"], "7");
    assert_eq!(settings.consumer["check.crcs"], "true");
}

#[test]
fn misspelt_setting_ignored() {
    for (line, expected) in [
        ("broker = 'a:1'", "`kafka.broker` is unknown"),
        ("linger.ms = 5", "`kafka.linger.ms` is unknown"),
        ("properties.lingre.ms = 5", "`kafka.properties.lingre.ms` is not a librdkafka property"),
        ("properties.linger.ms = 'soon'", "`kafka.properties.linger.ms` is not valid"),
        ("consumer.linger.ms = 5", "`kafka.consumer.linger.ms` is for the other kind"),
        ("producer.linger.ms = 5\nproducer.queue.buffering.max.ms = 6", "also set under another name"),
        ("replication = 0", "`kafka.replication` is not a count"),
    ] {
        assert!(refusal(line).contains(expected), "{}", refusal(line));
    }
}

#[test]
fn properties_that_break_a_promise_are_refused_under_any_name() {
    for name in [
        "enable.auto.commit",
        "auto.commit.enable",
        "ENABLE_AUTO_COMMIT",
        "isolation.level",
        "acks",
        "topic.acks",
        "topic.auto.offset.reset",
        "transactional.id",
        "max.partition.fetch.bytes",
        "bootstrap.servers",
    ] {
        for section in ["properties", "producer", "consumer"] {
            let message = refusal(&format!("{section}.'{name}' = '1'"));
            assert!(message.contains(&format!("{}` cannot be set, because", name.to_lowercase())), "{message}");
        }
    }
}

#[test]
fn brokers_are_checked() {
    assert!(Settings::read(&Config::from_toml("").unwrap()).err().unwrap().cause().contains("`kafka.brokers`"));
    assert_eq!(read_brokers(" a:1, b ,[::1]:9092,SSL://c:2,").unwrap(), "a:1,b,[::1]:9092,SSL://c:2");
    for bad in ["", ",", ":9092", "a:port", "a:70000", "a:1;b:2"] {
        assert!(read_brokers(bad).is_err(), "{bad}");
    }
}

#[test]
fn refusals_quote_no_secret() {
    assert!(!read_brokers("kafka://ana:hunter2@a:1").unwrap_err().to_string().contains("hunter2"));
    for line in ["properties.sasl.pasword = 'hunter2'", "properties.sasl.oauthbearer.method = 'hunter2'"] {
        assert!(!refusal(line).contains("hunter2"));
    }
}

#[test]
#[cfg(not(feature = "kafka-tls"))]
fn tls_without_its_feature_names_the_feature() {
    for line in ["properties.security.protocol = 'SASL_SSL'", "properties.ssl.ca.location = 'ca.pem'"] {
        assert!(refusal(line).contains("`kafka-tls`"), "{}", refusal(line));
    }
}
