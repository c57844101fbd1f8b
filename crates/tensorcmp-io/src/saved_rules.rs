//! The rules file that `--save-config` writes. It replaces only an earlier one.

use std::{
    fs::File,
    io::{Read, Write},
    path::Path,
};

use tensorcmp::{Report, Result, unstable::SAVED_RULES};

use crate::destination::{Destination, unwritable};

/// A path that has been found fit for it.
pub struct RulesFile<'p>(&'p Path, Destination);

impl<'p> RulesFile<'p> {
    /// Finds out now, and not after a long run, whether it can be written.
    pub fn claim(path: &'p Path) -> Result<Self> {
        let is_saved = |mut file: File| {
            let mut head = [0; SAVED_RULES.len()];
            file.read_exact(&mut head).is_ok() && head == SAVED_RULES.as_bytes()
        };
        let destination =
            Destination::replacing(path, "rules file that tensorcmp has saved", is_saved)
                .and_then(|own| tempfile::tempfile_in(own.folder()).map(|_| own));
        Ok(Self(path, destination.map_err(|error| unwritable(path, &error))?))
    }

    /// A comparison that never began has no pairing, and leaves the file as it is.
    pub fn write(self, report: &Report) -> Result<()> {
        let (Self(path, destination), Some(text)) = (self, report.to_config()) else {
            return Ok(());
        };
        destination
            .write(|out| out.write_all(text.as_bytes()))
            .map_err(|error| unwritable(path, &error))
    }
}
