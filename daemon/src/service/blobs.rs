//! Blobs that are too large to travel with a job or its result.

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use kiln_job::Cache;
use kiln_proto::v1::blobs_server::Blobs;
use kiln_proto::{Assembler, chunks, decode_digest, v1};
use tonic::{Request, Response, Status, Streaming};

use super::{Service, cache_status, check_size};
use crate::access::{Caller, Role};

const READ_AHEAD: usize = 4;

#[tonic::async_trait]
impl Blobs for Service {
    type DownloadStream = BoxStream<'static, Result<v1::Chunk, Status>>;

    async fn download(
        &self,
        request: Request<v1::Digests>,
    ) -> Result<Response<Self::DownloadStream>, Status> {
        Caller::of(&request, Role::Worker).or_else(|_| Caller::of(&request, Role::Link))?;
        let daemon = self.0.clone();
        let blobs = stream::iter(request.into_inner().digests).map(move |digest| {
            let daemon = daemon.clone();
            async move {
                let digest = decode_digest(digest)?;
                let bytes = match daemon.scheduler.staged(digest) {
                    Some(bytes) => bytes,
                    None => daemon.store.blob(digest).await.map_err(cache_status)?,
                };
                Ok::<_, Status>(stream::iter(chunks(digest, bytes).map(Ok)))
            }
        });
        Ok(Response::new(blobs.buffered(READ_AHEAD).try_flatten().boxed()))
    }

    async fn upload(&self, request: Request<Streaming<v1::Chunk>>) -> Result<Response<v1::Empty>, Status> {
        Caller::of(&request, Role::Worker)?;
        let (mut pieces, mut assembler) = (request.into_inner(), Assembler::default());
        while let Some(chunk) = pieces.message().await? {
            check_size("a result", chunk.size, self.0.options.max_blob_size)?;
            if let Some((digest, bytes)) = assembler.push(chunk)? {
                self.0.store.put_checked_blob(digest, bytes).await.map_err(cache_status)?;
            }
        }
        Ok(Response::new(v1::Empty {}))
    }
}
