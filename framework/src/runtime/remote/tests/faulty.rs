//! An object store that asks a test before each request.

use std::fmt;
use std::sync::Arc;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, future};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Put {
        bytes: usize,
    },
    /// The object is written, and the answer is on its way.
    PutAnswer,
    Get,
    List,
    Delete,
}

/// Says whether a request goes through.
pub type Gate = Arc<dyn Fn(Request) -> bool + Send + Sync>;

pub struct Faulty(pub Arc<dyn ObjectStore>, pub Gate);

fn ask(gate: &Gate, request: Request) -> Result<()> {
    if gate(request) { Ok(()) } else { Err(Error::Generic { store: "test", source: "refused".into() }) }
}

#[async_trait::async_trait]
impl ObjectStore for Faulty {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        ask(&self.1, Request::Put { bytes: payload.content_length() })?;
        if let Ok(stored) = self.0.get_opts(path, GetOptions::default()).await {
            let bytes: Vec<u8> = payload.iter().flatten().copied().collect();
            let is_index = path.parent().is_some_and(|folder| folder.filename() == Some("snapshots"));
            assert!(is_index || stored.bytes().await? == bytes, "{path} is replaced by other bytes");
        }
        let answer = self.0.put_opts(path, payload, options).await;
        ask(&self.1, Request::PutAnswer).and(answer)
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        ask(&self.1, Request::Get)?;
        self.0.get_opts(path, options).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let gate = self.1.clone();
        self.0.delete_stream(paths.map(move |path| ask(&gate, Request::Delete).and(path)).boxed())
    }

    fn list(&self, folder: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        match ask(&self.1, Request::List) {
            Ok(()) => self.0.list(folder),
            Err(error) => stream::once(future::err(error)).boxed(),
        }
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        unreachable!("pieces are written whole")
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        unreachable!("folders are listed whole")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        unreachable!("nothing is copied")
    }
}

impl fmt::Display for Faulty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "faulty {}", self.0)
    }
}

impl fmt::Debug for Faulty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
