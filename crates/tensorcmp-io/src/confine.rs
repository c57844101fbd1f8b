//! Paths that a file gives for its shards or its data, which must stay in that file's folder.

use std::path::{Component, Path, PathBuf};

use tensorcmp::Result;

use crate::error::invalid;

/// The path of `named`, as `referrer` names it. A file that does not exist is left for whoever
/// opens it to report.
pub(crate) fn beside(referrer: &Path, named: &str) -> Result<PathBuf> {
    let refuse = |how| Err(invalid(format!("the path {named:?} {how} outside its folder")));
    let folder = referrer.parent().unwrap_or(Path::new(""));
    let mut path = folder.to_owned();
    for component in Path::new(named).components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            _ => return refuse("leads"),
        }
    }
    let (Ok(folder), Ok(target)) = (folder.join(".").canonicalize(), path.canonicalize()) else {
        return Ok(path);
    };
    let is_inside = target.starts_with(&folder) || is_cached_blob(&folder, &target);
    if is_inside { Ok(path) } else { refuse("is a link that leads") }
}

/// Hugging Face's cache has links in `MODEL/snapshots/REVISION` to the files in `MODEL/blobs`,
/// which may in turn link to the `blobs` that all models share.
fn is_cached_blob(folder: &Path, target: &Path) -> bool {
    let snapshots = folder.ancestors().skip(1).filter(|above| above.ends_with("snapshots"));
    let mut owners = snapshots.flat_map(|snapshots| snapshots.ancestors().skip(1).take(2));
    owners.any(|owner| target.starts_with(owner.join("blobs")))
}
