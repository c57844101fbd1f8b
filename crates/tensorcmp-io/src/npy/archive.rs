//! `.npz`: a zip archive with a `.npy` file for each array.

use tensorcmp::Result;

use super::{header_range, is_recognised, read};
use crate::{
    entry::{Entry, Stored, invalid},
    reading::Reading,
    zip::Member,
};

/// Enough for nearly every header, so that few members are opened twice.
const USUAL_HEAD_LEN: usize = 256;

/// In a larger archive, checking stored members would take longer than comparing them.
const MAX_VERIFIED_LEN: usize = 64 << 20;

pub(crate) fn read_archive(members: &[Member], reading: &mut Reading) -> Result<Vec<Entry>> {
    if members.iter().any(|member| member.name == "[Content_Types].xml") {
        return Err(invalid("it is a spreadsheet or other office document; export it as CSV"));
    }
    if !members.is_empty() && !members.iter().any(|member| member.name.ends_with(".npy")) {
        return Err(invalid("it is a zip archive, but neither a .npz nor a PyTorch file"));
    }
    let total_len = members.iter().map(|member| member.len).fold(0, usize::saturating_add);
    let is_clutter = |name: &str| name.ends_with('/') || name.starts_with("__MACOSX/");
    let entries = members.iter().filter(|member| !is_clutter(&member.name)).map(|member| {
        let verified =
            if total_len <= MAX_VERIFIED_LEN { member.verify_if_stored() } else { Ok(()) };
        let name = member.name.strip_suffix(".npy").unwrap_or(&member.name);
        Entry::new(name, verified.and_then(|()| array(member, reading)))
    });
    Ok(entries.collect())
}

/// The header is checked against the declared length before the rest is inflated.
fn array(member: &Member, reading: &mut Reading) -> Result<Stored> {
    let mut head = member.head(USUAL_HEAD_LEN)?;
    if !is_recognised(&head) {
        return Err(invalid("it does not start as a .npy file does"));
    }
    if let end @ USUAL_HEAD_LEN.. = header_range(&head)?.end {
        head = member.head(end)?;
    }
    let stored = read(&head, member.len, reading)?;
    let (home, bytes) = member.locate(&mut reading.spill)?;
    Ok(Stored { home, bytes: bytes.start + stored.bytes.start..bytes.end, ..stored })
}
