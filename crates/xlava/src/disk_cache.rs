//! Compiled programs and the driver's pipelines, kept between processes.
//!
//! Each entry is one file, named after its key, that appears by a rename and ends with a checksum. So processes need
//! no lock, and whatever goes wrong with the folder only costs a compilation.

use std::fs::{self, DirBuilder, File};
use std::hash::{Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const EXTENSION: &str = "xlava-cache";
/// Each write lists the folder, so the number of entries is bounded too.
const MAX_ENTRIES: usize = 2048;

/// Where compiled programs and the driver's pipelines are kept, and how many. Processes can share a folder.
///
/// # Trust
/// Entries are code. Choose a folder that only you can write to.
#[derive(Clone, Debug)]
#[must_use]
pub struct DiskCache {
    folder: PathBuf,
    size_limit: u64,
    least_time: Duration,
}

impl DiskCache {
    /// A cache in `folder`, which is made when first needed.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), size_limit: 1 << 30, least_time: Duration::from_millis(20) }
    }

    /// The cache in `XLAVA_CACHE_DIR`, or none if that is `off`. If it is not set, one in the user's cache folder.
    pub fn from_environment() -> Option<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        if let Some(folder) = variable("XLAVA_CACHE_DIR") {
            return (folder != Path::new("off")).then(|| Self::new(folder));
        }
        let in_home = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
        let base = variable(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" });
        Some(Self::new(base.or_else(|| Some(std::env::home_dir()?.join(in_home)))?.join("xlava").join("programs")))
    }

    /// The most bytes to keep: 1 GiB unless set. The entries used least recently go first.
    pub fn size_limit(self, size_limit: u64) -> Self {
        Self { size_limit, ..self }
    }

    /// What is quicker than this to make is not kept: 20 ms unless set.
    pub fn least_time(self, least_time: Duration) -> Self {
        Self { least_time, ..self }
    }

    pub(crate) fn get(&self, key: Key) -> Option<Vec<u8>> {
        let path = self.path(key);
        let mut bytes = fs::read(&path).ok()?;
        if bytes.split_last_chunk().is_none_or(|(contents, sum)| *sum != checksum(key, contents)) {
            tracing::warn!(path = %path.display(), "a damaged cache entry is made again");
            return None;
        }
        // Fails in a read-only folder, from which nothing is evicted either.
        let _ = File::options().write(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
        bytes.truncate(bytes.len() - 4);
        Some(bytes)
    }

    /// Keeps what `took` that long to make, if it is worth it.
    pub(crate) fn put(&self, key: Key, took: Duration, contents: impl FnOnce() -> Option<Vec<u8>>) {
        let contents = (took >= self.least_time).then(contents).flatten();
        if let Some(contents) = contents.filter(|contents| contents.len() as u64 + 4 <= self.size_limit)
            && let Err(error) = self.write(key, &contents).and_then(|()| self.evict())
        {
            tracing::warn!(folder = %self.folder.display(), %error, "the cache cannot be written");
        }
    }

    fn path(&self, key: Key) -> PathBuf {
        self.folder.join(format!("{}.{EXTENSION}", key.0))
    }

    fn write(&self, key: Key, contents: &[u8]) -> io::Result<()> {
        let mut folder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(&self.folder)?;
        // Named as entries are, so that what a killed process leaves is evicted in its turn.
        let mut file = tempfile::Builder::new().suffix(&format!(".{EXTENSION}")).tempfile_in(&self.folder)?;
        file.write_all(contents)?;
        file.write_all(&checksum(key, contents))?;
        // The time that a write sets is too coarse to order it among the uses.
        file.as_file().set_modified(SystemTime::now())?;
        file.persist(self.path(key))?;
        Ok(())
    }

    fn evict(&self) -> io::Result<()> {
        // Another process may be removing the same files.
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry.ok().filter(|entry| entry.path().extension().is_some_and(|it| it == EXTENSION))?;
            let metadata = entry.metadata().ok()?;
            Some((std::cmp::Reverse(metadata.modified().ok()?), metadata.len(), entry.path()))
        };
        let mut entries: Vec<_> = self.folder.read_dir()?.filter_map(describe).collect();
        entries.sort_unstable();
        let mut total = 0;
        for (newer, (_, size, path)) in entries.into_iter().enumerate() {
            total += size;
            if total > self.size_limit || newer >= MAX_ENTRIES {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

/// Covers the key too, so that a file under the wrong name is not used.
fn checksum(key: Key, contents: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key.0.as_bytes());
    hasher.update(contents);
    hasher.finalize().to_le_bytes()
}

/// The BLAKE3 digest of everything that an entry depends on, and of this build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key(blake3::Hash);

impl Key {
    pub(crate) fn of(inputs: impl Hash) -> Self {
        let mut digest = Digest(blake3::Hasher::new());
        (crate::BUILD, inputs).hash(&mut digest);
        Self(digest.0.finalize())
    }
}

/// Feeds whatever is [`Hash`] to BLAKE3.
struct Digest(blake3::Hasher);

impl Hasher for Digest {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        let mut start = [0; 8];
        self.0.finalize_xof().fill(&mut start);
        u64::from_le_bytes(start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put(cache: &DiskCache, name: char, size: usize) {
        cache.put(Key::of(name), Duration::MAX, || Some(vec![name as u8; size]));
    }

    fn held(cache: &DiskCache) -> String {
        ('a'..='z').filter(|&name| cache.path(Key::of(name)).exists()).collect()
    }

    #[test]
    fn a_key_is_the_blake3_digest_of_the_build_and_the_inputs() {
        // `str` hashes as its bytes and then 0xff.
        let message = [crate::BUILD.as_bytes(), b"\xffmodule\xff"].concat();
        assert_eq!(Key::of("module").0, blake3::hash(&message));
    }

    #[test]
    fn the_least_recently_used_goes_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, other) = (DiskCache::new(folder.path()).size_limit(350), folder.path().join("thesis.txt"));
        fs::write(&other, [0; 1000]).unwrap();
        "abc".chars().for_each(|name| put(&cache, name, 100));
        assert_eq!(cache.get(Key::of('a')), Some(vec![b'a'; 100]));
        put(&cache, 'd', 100);
        put(&cache, 'e', 400);
        cache.put(Key::of('f'), Duration::from_millis(1), || Some(vec![]));
        assert_eq!((held(&cache).as_str(), other.exists()), ("acd", true));
    }

    #[test]
    fn a_cut_changed_or_misnamed_entry_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, key) = (DiskCache::new(folder.path()), Key::of('a'));
        "ab".chars().for_each(|name| put(&cache, name, 20));
        let [intact, other] = ['a', 'b'].map(|name| fs::read(cache.path(Key::of(name))).unwrap());
        let changed = |at: usize| [&intact[..at], &[!intact[at]], &intact[at + 1..]].concat();
        for damaged in (0..intact.len()).flat_map(|at| [intact[..at].to_vec(), changed(at)]).chain([other]) {
            fs::write(cache.path(key), damaged).unwrap();
            assert_eq!(cache.get(key), None);
        }
    }

    #[test]
    fn writers_readers_and_eviction_can_race() {
        let folder = tempfile::tempdir().unwrap();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                let cache = DiskCache::new(folder.path()).size_limit(50_000);
                scope.spawn(move || {
                    for name in ('a'..='h').cycle().take(100) {
                        put(&cache, name, 10_000);
                        assert!(cache.get(Key::of(name)).is_none_or(|bytes| bytes == [name as u8; 10_000]));
                    }
                });
            }
        });
        assert!(folder.path().read_dir().unwrap().count() <= 4);
    }

    /// A limit on the size of files stops a write halfway as a full disk does, but it binds the whole process.
    #[cfg(unix)]
    #[test]
    fn a_full_folder_keeps_what_it_has_and_gains_no_scraps() {
        let alone = ["--exact", "disk_cache::tests::a_full_folder_keeps_what_it_has_and_gains_no_scraps"];
        if std::env::var_os("XLAVA_TEST_FULL").is_none() {
            let mut shell = std::process::Command::new("sh");
            shell.args(["-c", r#"trap "" XFSZ; ulimit -f 8; exec "$0" "$@""#]).arg(std::env::current_exe().unwrap());
            let report = shell.args(alone).env("XLAVA_TEST_FULL", "1").output().unwrap().stdout;
            let report = String::from_utf8_lossy(&report);
            return assert!(report.contains("ok. 1 passed"), "{report}");
        }
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache::new(folder.path());
        put(&cache, 'a', 100);
        "ab".chars().for_each(|name| put(&cache, name, 100_000));
        assert_eq!(['a', 'b'].map(|name| cache.get(Key::of(name))), [Some(vec![b'a'; 100]), None]);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
