//! The engine's content-addressed storage: small blobs go in batches, large ones by ByteStream.

use std::collections::HashSet;
use std::time::Duration;

use bazel_remote_apis::google::bytestream::byte_stream_client::ByteStreamClient;
use bazel_remote_apis::google::bytestream::{ReadRequest, WriteRequest};
use bytes::Bytes;
use tonic::Status;
use tonic::transport::Channel;

use crate::api::content_addressable_storage_client::ContentAddressableStorageClient;
use crate::api::{self, Digest, batch_update_blobs_request};
use crate::blob::{Blob, digest_of};
use crate::engine::{Engine, check, short_call, within};
use crate::settings::CALL_TIMEOUT;

/// More than a digest and its framing add to a message.
const ENTRY_OVERHEAD: usize = 128;
const STREAM_CHUNK: usize = 1 << 20;
const SLOWEST_BYTES_PER_SECOND: usize = 32 << 10;

impl Engine {
    /// Those of `blobs` that the engine lacks, once each. Asking also stops it from evicting the others.
    pub async fn missing<'a>(&self, blobs: &[&'a Blob]) -> Result<Vec<&'a Blob>, Status> {
        let mut missing = HashSet::new();
        for blobs in blobs.chunks((self.batch_limit / ENTRY_OVERHEAD).max(1)) {
            let request = self.request(api::FindMissingBlobsRequest {
                instance_name: self.instance.clone(),
                blob_digests: blobs.iter().map(|blob| blob.digest.clone()).collect(),
                ..Default::default()
            });
            missing
                .extend(short_call(self.storage().find_missing_blobs(request)).await?.missing_blob_digests);
        }
        Ok(blobs.iter().copied().filter(|blob| missing.remove(&blob.digest)).collect())
    }

    pub async fn upload(&self, blobs: Vec<&Blob>) -> Result<(), Status> {
        let (mut batch, mut batch_size) = (Vec::new(), 0);
        for blob in blobs {
            if (1..blob.digest.size_bytes).contains(&self.blob_limit) {
                let (size, limit) = (blob.size(), self.blob_limit);
                return Err(Status::out_of_range(format!(
                    "a file of {size} bytes is over its limit of {limit}"
                )));
            }
            let bytes = blob.bytes().await.map_err(|error| Status::invalid_argument(error.to_string()))?;
            let size = bytes.len() + ENTRY_OVERHEAD;
            if size > self.batch_limit {
                self.write_stream(&blob.digest, bytes).await?;
                continue;
            }
            if batch_size + size > self.batch_limit {
                self.write_batch(std::mem::take(&mut batch)).await?;
                batch_size = 0;
            }
            batch_size += size;
            let digest = Some(blob.digest.clone());
            batch.push(batch_update_blobs_request::Request { digest, data: bytes.into(), compressor: 0 });
        }
        if batch.is_empty() { Ok(()) } else { self.write_batch(batch).await }
    }

    /// The bytes are checked against the digest.
    pub async fn download(&self, digest: &Digest) -> Result<Bytes, Status> {
        let bytes = match usize::try_from(digest.size_bytes).unwrap_or(0) {
            0 => Vec::new(),
            size if size + ENTRY_OVERHEAD <= self.batch_limit => self.read_batch(digest, size).await?,
            size => self.read_stream(digest, size).await?,
        };
        if digest_of(&bytes) != *digest {
            return Err(Status::data_loss(format!("blob {} does not match its digest", digest.hash)));
        }
        Ok(bytes.into())
    }

    async fn write_batch(&self, requests: Vec<batch_update_blobs_request::Request>) -> Result<(), Status> {
        let time = transfer_time(requests.iter().map(|request| request.data.len()).sum());
        let request = self.request(api::BatchUpdateBlobsRequest {
            instance_name: self.instance.clone(),
            requests,
            ..Default::default()
        });
        let reply = within(time, self.storage().batch_update_blobs(request)).await?.into_inner();
        reply.responses.into_iter().try_for_each(|response| check(response.status))
    }

    async fn write_stream(&self, digest: &Digest, bytes: Bytes) -> Result<(), Status> {
        let mut name = self.resource(&format!("uploads/{}/blobs", uuid::Uuid::new_v4()), digest);
        let (size, chunk) = (bytes.len(), STREAM_CHUNK.min(self.batch_limit));
        let chunks = (0..size).step_by(chunk).map(move |offset| WriteRequest {
            resource_name: std::mem::take(&mut name),
            write_offset: offset as i64,
            finish_write: offset + chunk >= size,
            data: bytes[offset..size.min(offset + chunk)].to_vec(),
        });
        let request = self.request(futures::stream::iter(chunks));
        let reply =
            within(transfer_time(size), ByteStreamClient::new(self.channel.clone()).write(request)).await?;
        match reply.into_inner().committed_size {
            committed if committed == digest.size_bytes => Ok(()),
            committed => Err(Status::data_loss(format!("it kept {committed} of {size} bytes"))),
        }
    }

    async fn read_batch(&self, digest: &Digest, size: usize) -> Result<Vec<u8>, Status> {
        let request = self.request(api::BatchReadBlobsRequest {
            instance_name: self.instance.clone(),
            digests: vec![digest.clone()],
            ..Default::default()
        });
        let mut reply =
            within(transfer_time(size), self.storage().batch_read_blobs(request)).await?.into_inner();
        let response = reply.responses.pop().unwrap_or_default();
        check(response.status).map(|()| response.data)
    }

    async fn read_stream(&self, digest: &Digest, size: usize) -> Result<Vec<u8>, Status> {
        let resource_name = self.resource("blobs", digest);
        let request = self.request(ReadRequest { resource_name, read_offset: 0, read_limit: 0 });
        let mut chunks = short_call(ByteStreamClient::new(self.channel.clone()).read(request)).await?;
        let mut bytes = Vec::new();
        while bytes.len() <= size
            && let Some(chunk) = within(transfer_time(STREAM_CHUNK), chunks.message()).await?
        {
            bytes.extend(chunk.data);
        }
        Ok(bytes)
    }

    fn storage(&self) -> ContentAddressableStorageClient<Channel> {
        ContentAddressableStorageClient::new(self.channel.clone())
    }
}

fn transfer_time(size: usize) -> Duration {
    CALL_TIMEOUT + Duration::from_secs((size / SLOWEST_BYTES_PER_SECOND) as u64)
}
