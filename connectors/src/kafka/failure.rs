//! Turns the client's failures into errors with a kind and a remedy.

use std::fmt::Display;

use tidegate::{Error, ErrorKind};

use super::native::{Code, Failure};

impl Failure {
    /// `doing` completes "could not".
    pub(super) fn while_trying(self, doing: impl Display) -> Error {
        let (kind, remedy) = self.verdict();
        let topic = self.topic.map(|topic| format!(" (topic `{topic}`)")).unwrap_or_default();
        Error::new(kind, format_args!("could not {doing}{topic}: {}", self.text.trim())).with_remedy(remedy)
    }

    /// Whether trying again may work.
    pub(super) fn is_transient(&self) -> bool {
        self.verdict().0 == ErrorKind::Unavailable
    }

    pub(super) fn is_missing_topic(&self) -> bool {
        matches!(self.code, Code::UnknownTopic | Code::UnknownTopicOrPartition | Code::UnknownPartition)
    }

    /// Whatever is not known to be lasting is waited out, since brokers have many ways to say "not now".
    fn verdict(&self) -> (ErrorKind, &'static str) {
        use ErrorKind::{DataLoss, Refused, Settings, Topic, Unavailable};
        const CREDENTIALS: &str = "correct the `sasl.` and `ssl.` properties under `[kafka.properties]`";
        match self.code {
            _ if self.is_missing_topic() => (Topic, "create the topic, or correct its name"),
            Code::InvalidTopic => (Topic, "use a name of at most 249 letters, digits, dots, dashes and underscores"),
            Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation => {
                (DataLoss, "restore the topic, or start under another job name, from a savepoint or afresh")
            }
            Code::BadMessage | Code::BadCompression | Code::InvalidMessage => {
                (DataLoss, "repair the partition from a sound replica, or start a new job from a savepoint or afresh")
            }
            Code::NotConfigured | Code::InvalidArgument | Code::InvalidGroupId => {
                (Settings, "correct the `[kafka]` settings, or the name in question")
            }
            Code::InvalidReplicationFactor => (Settings, "set `kafka.replication` to no more than the brokers' count"),
            Code::InvalidSessionTimeout => (
                Settings,
                "keep the session timeout within the broker's `group.min.session.timeout.ms` and its maximum",
            ),
            Code::InvalidTransactionTimeout => {
                (Settings, "keep `transaction.timeout.ms` within the broker's `transaction.max.timeout.ms`")
            }
            Code::SaslAuthenticationFailed | Code::UnsupportedSASLMechanism => (Refused, CREDENTIALS),
            // The code alone also stands for a connection that broke during the handshake.
            Code::Authentication if self.text.contains("Authentication failed") => (Refused, CREDENTIALS),
            Code::TopicAuthorizationFailed
            | Code::GroupAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::TransactionalIdAuthorizationFailed => (
                Refused,
                "let the job's principal read its inputs, write its outputs, and use the topics, the group and the \
                 transactional ids that start with the job's name",
            ),
            Code::NonEmptyGroup => (Refused, "stop the job's workers"),
            Code::TopicDeletionDisabled => (Refused, "have the cluster's operator set `delete.topic.enable`"),
            Code::FencedInstanceId => (Refused, "give each worker an identity of its own"),
            Code::InconsistentGroupProtocol | Code::GroupMaxSizeReached => {
                (Refused, "stop the other consumers in the job's group, or give the job another name")
            }
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => (
                Refused,
                "write smaller records, or raise the topic's `max.message.bytes` and the producer's `message.max.bytes`",
            ),
            Code::InvalidTimestamp => {
                (Refused, "correct the record's timestamp, or widen the topic's `message.timestamp.*.max.ms`")
            }
            Code::InvalidRecord | Code::InvalidDifferentRecord => {
                (Refused, "give records a key if the topic is compacted, and a timestamp within the topic's limits")
            }
            Code::PolicyViolation | Code::InvalidConfig | Code::InvalidPartitions | Code::OffsetMetadataTooLarge => {
                (Refused, "have the cluster's operator allow it")
            }
            Code::UnsupportedVersion
            | Code::UnsupportedFeature
            | Code::UnsupportedForMessageFormat
            | Code::UnsupportedCompressionType
            | Code::NotImplemented => (Refused, "upgrade the brokers"),
            _ => (Unavailable, "check that the brokers in `kafka.brokers` are up and can be reached"),
        }
    }
}
