//! The one object that holds a key's results, so that a hit takes one request.
//!
//! It is a zstd frame of: the length of a table, the table, and the blobs that the table lists. Those are each result's
//! description, which compress well against each other, and the newest one's outputs if they are small.

use cubinet_base::{Digest, Hasher};
use cubinet_store::{BlobId, seal, unseal};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::{self, Read, Write};

/// Enough for a few branches, and a few kinds of machine.
pub const MOST_RESULTS: usize = 8;

/// Larger outputs are objects of their own. A request more then costs little, and a miss downloads none in vain.
const MOST_CARRIED_BYTES: u64 = 2 << 20;

/// Of a bundle, unpacked.
const MOST_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Listed {
    pub description: BlobId,
    pub outputs: Vec<BlobId>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Bundle {
    /// Newest first.
    pub results: Vec<Listed>,
    pub blobs: BTreeMap<BlobId, Vec<u8>>,
}

/// Each version of Cubinet and of this format has names of its own.
fn identity(key: &Digest) -> Digest {
    Hasher::new(concat!("bundle 1, ", env!("CARGO_PKG_VERSION"))).field(key).finish()
}

pub fn name_of_bundle(key: &Digest) -> String {
    format!("{}.results", identity(key))
}

pub fn name_of_blob(blob: &BlobId) -> String {
    format!("{}.blob", blob.digest)
}

/// The blobs that a bundle of `results` holds itself.
pub fn carried(results: &[Listed]) -> Vec<BlobId> {
    let is_small = |result: &&Listed| {
        result.outputs.iter().fold(0, |sum: u64, blob| sum.saturating_add(blob.bytes)) <= MOST_CARRIED_BYTES
    };
    let outputs = results.first().filter(is_small).map_or(&[][..], |newest| &newest.outputs);
    results.iter().map(|result| result.description).chain(outputs.iter().copied()).collect()
}

impl Bundle {
    pub fn pack(&self, key: &Digest, level: i32) -> io::Result<Vec<u8>> {
        // Descriptions first, and so side by side.
        let mut blobs: Vec<(&BlobId, &Vec<u8>)> = self.blobs.iter().collect();
        blobs.sort_by_key(|(blob, _)| !self.results.iter().any(|result| result.description == **blob));
        let table = seal(&identity(key), &(&self.results, Vec::from_iter(blobs.iter().map(|(blob, _)| **blob))))?;
        let mut plain = Vec::from((table.len() as u64).to_le_bytes());
        plain.write_all(&table)?;
        blobs.iter().try_for_each(|(_, content)| plain.write_all(content))?;
        zstd::bulk::compress(&plain, level)
    }

    /// `None` unless all of it is what was stored under `key`.
    pub fn unpack(key: &Digest, packed: &[u8]) -> Option<Self> {
        let mut plain = zstd::Decoder::with_buffer(packed).ok()?.take(MOST_BYTES);
        let mut read = |length: u64| {
            let mut bytes = Vec::new();
            plain.by_ref().take(length).read_to_end(&mut bytes).ok()?;
            if bytes.len() as u64 == length { Some(bytes) } else { None }
        };
        let length = u64::from_le_bytes(read(8)?.try_into().ok()?);
        let (results, listed): (Vec<Listed>, Vec<BlobId>) = unseal(&identity(key), &read(length)?)?;
        let content = |blob: BlobId| Some((blob, read(blob.bytes).filter(|bytes| Digest::of(bytes) == blob.digest)?));
        let blobs: BTreeMap<_, _> = listed.into_iter().map(content).collect::<Option<_>>()?;
        let is_whole = results.len() <= MOST_RESULTS && carried(&results).iter().all(|blob| blobs.contains_key(blob));
        if is_whole { Some(Self { results, blobs }) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Bundle {
        let blob =
            |text: &str| (BlobId { digest: Digest::of(text), bytes: text.len() as u64 }, text.as_bytes().to_vec());
        let [description, output] = ["a description", "an object"].map(blob);
        let results = vec![Listed { description: description.0, outputs: vec![output.0] }];
        Bundle { results, blobs: [description, output].into() }
    }

    #[test]
    fn a_bundle_holds_only_whole_and_under_its_own_key() {
        let key = Digest::of("key");
        let packed = sample().pack(&key, 1).unwrap();
        assert_eq!(Bundle::unpack(&key, &packed), Some(sample()));
        assert_eq!(Bundle::unpack(&Digest::of("another"), &packed), None);
        assert!((0..packed.len()).all(|length| Bundle::unpack(&key, &packed[..length]).is_none()));
    }

    #[test]
    fn fuzz_bundles() {
        let key = Digest::of("key");
        let packed = sample().pack(&key, 1).unwrap();
        let read =
            |packed: &[u8]| Bundle::unpack(&key, packed).inspect(|bundle| assert_eq!(*bundle, sample())).is_some();
        cubinet_fuzz::bytes(&packed, read);
        cubinet_fuzz::bytes(&zstd::decode_all(&packed[..]).unwrap(), |plain| {
            read(&zstd::encode_all(plain, 1).unwrap())
        });
    }
}
