//! Where remote snapshots go, and how S3 is reached.

use std::fmt;
use std::path::PathBuf;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::refusal::refuse;
use super::units::text;
use crate::Result;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Location {
    Directory(PathBuf),
    S3 { bucket: String, prefix: String },
}

impl<'de> Deserialize<'de> for Location {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = text(deserializer)?;
        let (scheme, rest) = text.split_once("://").unwrap_or(("file", &text));
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let is_bucket =
            !bucket.is_empty() && bucket.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-".contains(&it));
        match scheme.to_ascii_lowercase().as_str() {
            "s3" if is_bucket => Ok(Self::S3 { bucket: bucket.to_owned(), prefix: prefix.to_owned() }),
            // `s3:/bucket` is a slip, and as a directory it would not be shared.
            "file" if !rest.is_empty() && !bucket.contains(':') => Ok(Self::Directory(rest.into())),
            _ => Err(D::Error::custom("expected `s3://BUCKET/PREFIX` or the path of a directory")),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(path) => write!(f, "the directory {}", path.display()),
            Self::S3 { bucket, .. } => write!(f, "the bucket `{bucket}`"),
        }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
#[cfg_attr(not(feature = "s3"), allow(dead_code))]
pub(crate) struct S3Settings {
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub access_key_id: Option<String>,
    pub secret_access_key: Option<String>,
    pub session_token: Option<String>,
    pub instance_credentials: bool,
}

impl S3Settings {
    pub(super) fn check(&self) -> Result<()> {
        let is_url = |endpoint: &str| {
            let rest = endpoint.strip_prefix("https://").or(endpoint.strip_prefix("http://"));
            rest.is_some_and(|rest| !rest.is_empty() && is_plain(rest) && !rest.contains(['@', '?']))
        };
        if !self.endpoint.as_deref().is_none_or(is_url) {
            return Err(refuse("the setting `s3.endpoint` is not a plain URL", "write it as `https://HOST:PORT`"));
        }
        let texts = [&self.region, &self.access_key_id, &self.secret_access_key, &self.session_token];
        if !texts.into_iter().flatten().all(|text| is_plain(text)) {
            let cause = "a region, key or token in `[s3]` holds a space, a line break or a character outside ASCII";
            return Err(refuse(cause, "remove it"));
        }
        let keys =
            [&self.access_key_id, &self.secret_access_key].map(|key| key.as_ref().is_some_and(|it| !it.is_empty()));
        if keys == [!self.instance_credentials; 2] {
            return Ok(());
        }
        Err(refuse(
            "`checkpoints.snapshots` names a bucket, which needs exactly one source of credentials",
            "set both `s3.access_key_id` and `s3.secret_access_key`, or else `s3.instance_credentials = true`",
        ))
    }
}

/// Whether it can go in a request as it is.
fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Leaves out the secrets.
impl fmt::Debug for S3Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("S3Settings").field("endpoint", &self.endpoint).finish_non_exhaustive()
    }
}
