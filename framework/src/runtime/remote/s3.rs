//! The client for `s3://` addresses.

use std::sync::Arc;

use object_store::ObjectStore;

use crate::settings::S3Settings;
use crate::{Error, ErrorKind, Result};

#[cfg(feature = "s3")]
pub(super) fn bucket(name: &str, settings: &S3Settings) -> Result<Arc<dyn ObjectStore>> {
    use std::time::Duration;

    use object_store::RetryConfig;
    use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

    // A program that has chosen its own provider keeps it.
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, but the other provider takes minutes to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // Without keys the client asks the machine's metadata service, so the settings insist on keys or on this opt-in.
    let mut builder = if settings.instance_credentials { AmazonS3Builder::from_env() } else { AmazonS3Builder::new() };
    let options = [
        (Key::Endpoint, &settings.endpoint),
        (Key::Region, &settings.region),
        (Key::AccessKeyId, &settings.access_key_id),
        (Key::SecretAccessKey, &settings.secret_access_key),
        (Key::Token, &settings.session_token),
    ];
    for (key, value) in options.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?))) {
        builder = builder.with_config(key, value);
    }
    // The runtime tries again itself, and says what it is waiting for.
    let retry = RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(30), ..RetryConfig::default() };
    let is_plain = settings.endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://"));
    match builder.with_bucket_name(name).with_allow_http(is_plain).with_retry(retry).build() {
        Ok(store) => Ok(Arc::new(store)),
        Err(error) => Err(Error::new(ErrorKind::Settings, format_args!("could not make a client for S3: {error}"))
            .with_remedy("correct the `[s3]` settings, and check that the system's CA certificates are installed")),
    }
}

#[cfg(not(feature = "s3"))]
pub(super) fn bucket(_: &str, _: &S3Settings) -> Result<Arc<dyn ObjectStore>> {
    Err(Error::new(ErrorKind::Settings, "`checkpoints.snapshots` names a bucket, but this build has no S3 client")
        .with_remedy("turn on the feature `s3` of the crate `tidegate`"))
}
