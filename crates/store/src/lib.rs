//! The cache on disk: blobs named by their content, and records named by a key.
//!
//! Every file appears by a rename and is checked when read, so a damaged or half-written entry is a miss.
//! A file's modification time is its last use.

mod hashes;
mod locks;
mod outbox;
mod relocated;
mod scratch;
mod stats;
mod system;
mod upkeep;

pub use hashes::{FileHashes, Moment, Stamp};
pub use locks::{HeldLock, LockFile};
pub use outbox::{Outbox, Uploading};
pub use scratch::Scratch;
pub use stats::{RemoteStats, Stats};
pub use upkeep::Usage;

use cubinet_base::{Digest, OrLog, paths};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Names the folder that holds this layout and these record types. Raise it when either changes.
const FORMAT: &str = "v2";

/// A stored file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub digest: Digest,
    pub executable: bool,
}

/// How a server names a blob.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BlobId {
    pub digest: Digest,
    pub bytes: u64,
}

#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
    limit: u64,
}

impl Store {
    /// `limit` is the most bytes that entries may take on disk. A folder that cannot be written still serves its hits.
    pub fn open(folder: &Path, limit: u64) -> io::Result<Self> {
        let store = Self { folder: std::path::absolute(folder)?.join(FORMAT), limit };
        match store.create_folders() {
            Err(error) if !store.folder.is_dir() => Err(error),
            // Each write reports its own failure.
            _ => Ok(store),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Called before each use, as the cache may be deleted at any time.
    fn create_folders(&self) -> io::Result<()> {
        let folder = self.temporary_folder();
        if folder.is_dir() { Ok(()) } else { fs::create_dir_all(folder) }
    }

    fn temporary_folder(&self) -> PathBuf {
        self.folder.join("tmp")
    }

    fn entry(&self, bucket: &str, digest: &Digest) -> PathBuf {
        let name = digest.to_string();
        self.folder.join(bucket).join(&name[..2]).join(name)
    }

    pub fn put_file(&self, path: &Path) -> io::Result<Blob> {
        let mut source = File::open(path)?;
        let executable = paths::is_executable(&source.metadata()?);
        let mut copy = self.temporary_file()?;
        io::copy(&mut source, copy.made.as_file_mut())?;
        let digest = Digest::of_file(copy.path())?;
        self.admit(copy, &self.entry("blobs", &digest))?;
        Ok(Blob { digest, executable })
    }

    pub fn put_bytes(&self, bytes: &[u8]) -> io::Result<BlobId> {
        let blob = BlobId { digest: Digest::of(bytes), bytes: bytes.len() as u64 };
        self.receive(&blob, bytes).map(|()| blob)
    }

    /// Stores `content` if it is the blob that it claims to be. If not, the error is of the kind `InvalidData`.
    pub fn receive(&self, blob: &BlobId, content: impl io::Read) -> io::Result<()> {
        if blob.bytes > self.limit / 2 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut copy = self.temporary_file()?;
        let bytes = io::copy(&mut content.take(blob.bytes + 1), copy.made.as_file_mut())?;
        if bytes != blob.bytes || Digest::of_file(copy.path())? != blob.digest {
            return Err(io::ErrorKind::InvalidData.into());
        }
        self.admit(copy, &self.entry("blobs", &blob.digest))
    }

    /// Where the blob is, if it is here. Its content is not checked.
    pub fn blob_path(&self, digest: &Digest) -> Option<PathBuf> {
        Some(self.entry("blobs", digest)).filter(|path| path.is_file())
    }

    pub fn blob_id(&self, digest: &Digest) -> Option<BlobId> {
        Some(BlobId { digest: *digest, bytes: fs::metadata(self.entry("blobs", digest)).ok()?.len() })
    }

    /// Writes a copy of the blob to `path`. A damaged blob is removed, and `path` keeps what it had.
    pub fn restore(&self, blob: &Blob, path: &Path) -> io::Result<()> {
        let entry = self.entry("blobs", &blob.digest);
        let mut source = File::open(&entry)?;
        touch(&source);
        paths::replace_with(path, blob.executable, |file, temporary| {
            io::copy(&mut source, file)?;
            if Digest::of_file(temporary)? == blob.digest {
                return Ok(());
            }
            fs::remove_file(&entry)?;
            Err(io::Error::new(io::ErrorKind::InvalidData, "damaged cache entry"))
        })
    }

    pub fn put_record(&self, key: &Digest, record: &impl Serialize) -> io::Result<()> {
        let mut file = self.temporary_file()?;
        file.made.write_all(&seal(key, record)?)?;
        self.admit(file, &self.entry("records", key))
    }

    pub fn record<T: DeserializeOwned>(&self, key: &Digest) -> Option<T> {
        let mut file = File::open(self.entry("records", key)).ok()?;
        let mut bytes = Vec::new();
        io::Read::read_to_end(&mut file, &mut bytes).ok()?;
        touch(&file);
        unseal(key, &bytes)
    }

    /// Waits until no other thread or process holds `key`. Fails if the holder is suspended or the cache is read-only.
    pub fn lock(&self, key: &Digest) -> io::Result<HeldLock> {
        LockFile::open(&self.folder.join("locks"))?.lock_for_work(key.as_u64())
    }
}

fn touch(file: &File) {
    // A cache that can only be read still serves hits.
    file.set_modified(SystemTime::now()).or_log("mark an entry as used");
}

/// A value's bytes, followed by a checksum that also covers the key they belong to.
pub fn seal(key: &Digest, value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = postcard::to_stdvec(value).map_err(io::Error::other)?;
    bytes.extend(checksum(key, &bytes).0);
    Ok(bytes)
}

/// The value that [`seal`] wrote under `key`, if the bytes are whole.
pub fn unseal<T: DeserializeOwned>(key: &Digest, bytes: &[u8]) -> Option<T> {
    postcard::from_bytes(sealed_payload(key, bytes)?).ok()
}

fn sealed_payload<'a>(key: &Digest, bytes: &'a [u8]) -> Option<&'a [u8]> {
    let (payload, sum) = bytes.split_last_chunk::<32>()?;
    (checksum(key, payload).0 == *sum).then_some(payload)
}

fn checksum(key: &Digest, payload: &[u8]) -> Digest {
    cubinet_base::Hasher::new(FORMAT).field(key).field(payload).finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_sealed_records() {
        let (key, value) = (Digest::of("key"), vec!["one".to_owned(), "two".to_owned()]);
        let sealed = seal(&key, &value).unwrap();
        cubinet_fuzz::bytes(&sealed, |bytes| {
            assert_eq!(unseal(&key, bytes).as_ref(), (bytes == sealed).then_some(&value));
            bytes == sealed
        });
    }
}
