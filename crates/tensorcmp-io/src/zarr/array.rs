//! An array's chunks, from their files.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use tensorcmp::{Error, Result, unstable::Watcher};

use super::{
    codec,
    metadata::{Array, Shards},
};
use crate::{
    chunks::{self, most_decoded},
    context::Context,
    error::{invalid, unreadable},
    mapping::Mapping,
    spill::Spill,
    stored::Stored,
};

/// More chunks than this are quicker to copy than to look up one by one.
const MOST_IN_PLACE: usize = 1024;

const MOST_OPEN_SHARDS: usize = 256;

/// The files of chunks or of shards, by their places.
pub(super) type Files = BTreeMap<Vec<usize>, PathBuf>;

fn open(path: &Path) -> Result<Mapping> {
    Mapping::open(path).map_err(|error| error.at(path.display()))
}

impl Array {
    /// The place of the file at this path in the array's folder, if it is one of the array's.
    pub(super) fn place(&self, path: &str) -> Option<Vec<usize>> {
        let (start, separator) = self.key;
        let mut counts = self.grid.counts();
        if let Some(shards) = &self.shards {
            counts
                .iter_mut()
                .zip(&shards.counts)
                .for_each(|(count, each)| *count = count.div_ceil(*each));
        }
        if counts.is_empty() {
            return (path == if start.is_empty() { "0" } else { start }).then(Vec::new);
        }
        let mut words = path.split(separator);
        (start.is_empty() || words.next() == Some(start)).then_some(())?;
        let number = |word: &str| word.parse().ok().filter(|own: &usize| own.to_string() == word);
        let place: Vec<_> = words.map(number).collect::<Option<_>>()?;
        (place.len() == counts.len() && place.iter().zip(counts).all(|(&own, count)| own < count))
            .then_some(place)
    }

    pub(super) fn read(&self, files: &Files, context: &mut Context) -> Result<Stored> {
        let grid = &self.grid;
        if files.is_empty() {
            return grid.filled(&mut context.spill);
        }
        if self.codecs.is_empty()
            && self.shards.is_none()
            && files.len() == grid.count()
            && files.len() <= MOST_IN_PLACE
        {
            let in_place = |(place, path): (&Vec<usize>, &PathBuf)| {
                let (backing, bytes) = context.keep(open(path)?)?;
                match bytes.len() == grid.chunk_len() {
                    true => Ok(grid.in_place(place, backing, bytes)),
                    false => Err(invalid(format!(
                        "its chunk {place:?} has {} bytes, and should have {}",
                        bytes.len(),
                        grid.chunk_len()
                    ))),
                }
            };
            return chunks::tiled(
                grid.shape.clone(),
                files.iter().map(in_place).collect::<Result<_>>()?,
            );
        }
        let len = |path: &PathBuf| Ok(path.metadata().map_err(unreadable)?.len() as usize);
        let stored_len = files.values().map(len).sum::<Result<usize>>()?;
        self.decode(files, stored_len, &mut context.spill)
    }

    fn decode(&self, files: &Files, stored_len: usize, spill: &mut Spill) -> Result<Stored> {
        let mut shards = HashMap::new();
        self.grid.decoded(stored_len, spill, |place| {
            let locate = |error: Error| error.at(format_args!("chunk {place:?}"));
            let Some(layout) = &self.shards else {
                let Some(file) = files.get(place).map(|path| open(path)).transpose()? else {
                    return Ok(None);
                };
                return self.undo_codecs(&file, 0..file.len()).map(Some).map_err(locate);
            };
            let outer =
                Vec::from_iter(place.iter().zip(&layout.counts).map(|(own, count)| own / count));
            let Some(path) = files.get(&outer) else { return Ok(None) };
            if !shards.contains_key(path) {
                shards.retain(|_, _| files.len() <= MOST_OPEN_SHARDS);
                let file = open(path)?;
                shards.insert(path, (layout.index(&file).map_err(locate)?, file));
            }
            let (index, file) = &shards[path];
            let number = place
                .iter()
                .zip(&layout.counts)
                .fold(0, |number, (own, count)| number * count + own % count);
            let [start, len] =
                [0, 1].map(|k| u64::from_le_bytes(index.as_chunks().0[2 * number + k]));
            if [start, len] == [u64::MAX; 2] {
                return Ok(None);
            }
            let bytes = file.range(start as usize, len, "the chunk").map_err(locate)?;
            self.undo_codecs(file, bytes).map(Some).map_err(locate)
        })
    }

    fn undo_codecs(&self, file: &Mapping, bytes: std::ops::Range<usize>) -> Result<Vec<u8>> {
        // What one codec gives to the next may be a little longer than the chunk.
        let most = (2 * self.grid.chunk_len() + 1024).min(most_decoded(bytes.len()));
        let mut codecs = self.codecs.iter();
        let stored = file.read(bytes);
        let first = codecs.next().map_or_else(|| Ok(stored.into()), |codec| codec(stored, most));
        file.check()?;
        codecs.try_fold(first?, |bytes, codec| codec(&bytes, most))
    }
}

impl Shards {
    /// The start and the length of each chunk.
    fn index(&self, file: &Mapping) -> Result<Vec<u8>> {
        let count = self.counts.iter().fold(16_usize, |len, &count| len.saturating_mul(count));
        let len = count.saturating_add(if self.has_checksum { 4 } else { 0 });
        let start = if self.has_index_first { 0 } else { file.len().saturating_sub(len) };
        let index = file.read(file.range(start, len as u64, "a shard's index")?);
        if self.has_checksum { codec::crc32c(index, len) } else { Ok(index.into()) }
    }
}
