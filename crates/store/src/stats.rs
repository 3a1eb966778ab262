use crate::{LockFile, Store, seal, unseal};
use cubinet_base::Digest;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::{self, Read, Seek, Write};

/// What the cache has done. The field names are those of `cubinet cache stats --json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    /// Calls of a compiler, whatever came of them.
    pub compiles: u64,
    /// Compiles answered whole from the cache.
    pub file_hits: u64,
    /// Compiles that ended in an error.
    pub failures: u64,
    pub stage_runs: BTreeMap<String, u64>,
    pub stage_hits: BTreeMap<String, u64>,
    pub fallbacks: BTreeMap<String, u64>,
    pub remote: RemoteStats,
}

/// What a server has done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RemoteStats {
    /// Look-ups of any kind, by their outcome.
    pub hits: u64,
    pub misses: u64,
    pub file_hits: u64,
    pub stage_hits: BTreeMap<String, u64>,
    /// Stages that ran on its workers.
    pub stage_runs: BTreeMap<String, u64>,
    /// Stages that ran here after a worker's result could not be used.
    pub run_again: u64,
    pub last_repeat: Option<String>,
    /// Results that it was given.
    pub uploads: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
    /// Added up over all stages, which wait side by side.
    pub wait_seconds: f64,
    pub faults: u64,
    pub last_fault: Option<String>,
}

impl Store {
    pub fn stats(&self) -> io::Result<Stats> {
        // A cache that can only be read cannot be locked either.
        self.update_stats(|stats| stats.clone()).or_else(|_| {
            let bytes = std::fs::read(self.folder.join("stats")).unwrap_or_default();
            Ok(unseal(&Digest::of("stats"), &bytes).unwrap_or_default())
        })
    }

    pub fn update_stats<R>(&self, change: impl FnOnce(&mut Stats) -> R) -> io::Result<R> {
        self.update("stats", |stats: &mut Option<Stats>| change(stats.get_or_insert_default()))
    }

    /// Changes the small file `name` under its lock. `change` sees `None` if the file is new or damaged.
    pub fn update<T: Serialize + DeserializeOwned, R>(
        &self,
        name: &str,
        change: impl FnOnce(&mut Option<T>) -> R,
    ) -> io::Result<R> {
        let lock = LockFile::open(&self.folder.join(name))?.lock_briefly(0)?;
        let (mut file, key) = (lock.file(), Digest::of(name));
        let mut old = Vec::new();
        file.read_to_end(&mut old)?;
        let mut value = unseal(&key, &old);
        let result = change(&mut value);
        let new = value.map_or(Ok(Vec::new()), |value| seal(&key, &value))?;
        if new != old {
            file.rewind()?;
            file.write_all(&new)?;
        }
        if new.len() < old.len() {
            file.set_len(new.len() as u64)?;
        }
        Ok(result)
    }
}
