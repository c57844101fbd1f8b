//! The entries of several shards as those of one file.

use std::collections::HashSet;

use tensorcmp::Result;

use crate::contents::{Contents, Entry};

#[derive(Default)]
pub(super) struct Joined {
    pub contents: Contents,
    names: HashSet<String>,
}

impl Joined {
    /// A name that an earlier shard has too is marked as a copy.
    pub(super) fn add(&mut self, shard: Contents) -> Result<()> {
        self.contents.formats.extend(shard.formats);
        self.contents.model.architecture =
            self.contents.model.architecture.take().or(shard.model.architecture);
        let start = self.contents.entries.len();
        for entry in shard.entries {
            self.contents.push(Entry { is_copy: self.names.contains(&entry.name), ..entry })?;
        }
        self.names.extend(self.contents.entries[start..].iter().map(|entry| entry.name.clone()));
        Ok(())
    }
}
