//! Compiled kernels on disk. A file that is missing, damaged or unwritable only costs a compile.

use std::{
    env, fs,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Write},
    path::{Path, PathBuf},
};

use tensorcmp::Result;

pub(crate) fn get_or_make(
    key: &impl Hash,
    make: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let Some(folder) = folder() else { return make() };
    let key = digest(key);
    let path = folder.join(format!("{key:016x}.kernel"));
    // A file ends in a digest of its key and its image.
    let seal = |image: &[u8]| digest(&(key, image)).to_le_bytes();
    let stored = fs::read(&path).unwrap_or_default();
    if let Some((image, _)) = stored.split_last_chunk().filter(|(image, end)| **end == seal(image))
    {
        return Ok(image.into());
    }
    let image = make()?;
    let _ = store(&folder, &path, &[&image[..], &seal(&image)].concat());
    Ok(image)
}

fn folder() -> Option<PathBuf> {
    let given = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    let caches = || given("XDG_CACHE_HOME").or_else(|| Some(given("HOME")?.join(".cache")));
    given("TENSORCMP_CACHE_DIR").or_else(|| Some(caches()?.join("tensorcmp")))
}

fn digest(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Whole or not at all, as other processes read the folder too.
fn store(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
