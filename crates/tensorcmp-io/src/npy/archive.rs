//! `.npz`: a zip archive with a `.npy` file for each array.

use tensorcmp::Result;

use super::array::{describe, header_range};
use crate::{
    contents::{Contents, Item},
    context::{Context, FileReader, Likeness},
    error::{invalid, wrong_start},
    source::Source,
    stored::Stored,
    zip::{self, Archive, Member},
};

pub(crate) const READER: FileReader = FileReader {
    name: "npz",
    extensions: &["npz"],
    is_dedicated: true,
    recognise: |source| Likeness::certain_if(zip::is_recognised(source.head())),
    read,
};

/// Enough for nearly every header, so that few members are opened twice.
const USUAL_HEAD_LEN: usize = 256;

/// In a larger archive, checking stored members would take longer than comparing them.
const MAX_VERIFIED_LEN: usize = 64 << 20;

fn read(source: &Source, context: &mut Context) -> Result<Contents> {
    if !zip::is_recognised(source.head()) {
        return Err(wrong_start("a .npz", source.head()));
    }
    let archive = Archive::open(&source.file)?;
    let members = &archive.members;
    if members.iter().any(|member| member.name == "[Content_Types].xml") {
        return Err(invalid("it is a spreadsheet or other office document; export it as CSV"));
    }
    if !members.is_empty() && !members.iter().any(|member| member.name.ends_with(".npy")) {
        return Err(invalid("it is a zip archive, but neither a .npz nor a PyTorch file"));
    }
    let total_len = members.iter().map(|member| member.len).fold(0, usize::saturating_add);
    let mut contents = Contents::default();
    for member in members.iter().filter(|member| is_array(member)).map(Member::take) {
        let verified =
            if total_len <= MAX_VERIFIED_LEN { member.verify_if_stored() } else { Ok(()) };
        let name = member.name.strip_suffix(".npy").unwrap_or(member.name);
        contents.add(name, Item::Tensor(verified.and_then(|()| array(member, context))))?;
    }
    archive.add_rest("", &mut contents, &mut context.spill)?;
    Ok(contents)
}

/// As for `numpy.load`, the content counts where the name says nothing.
fn is_array(member: &Member) -> bool {
    let has_header = || member.head(USUAL_HEAD_LEN).is_ok_and(|head| header_range(&head).is_ok());
    !member.is_from_finder() && (member.name.ends_with(".npy") || has_header())
}

/// The header is checked against the declared length before the rest is inflated.
fn array(member: &Member, context: &mut Context) -> Result<Stored> {
    let mut head = member.head(USUAL_HEAD_LEN)?;
    if let end @ USUAL_HEAD_LEN.. = header_range(&head)?.end {
        head = member.head(end)?;
    }
    let stored = describe(&head, member.len, context)?;
    let (backing, bytes) = member.locate(&mut context.spill)?;
    Ok(Stored { backing, bytes: bytes.start + stored.bytes.start..bytes.end, ..stored })
}
