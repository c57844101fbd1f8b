//! The zip archives of `torch.save`, and those of TorchScript, which add code and its constants.

use std::{collections::HashMap, mem};

use tensorcmp::Result;

use super::{
    code::Code,
    listing::{FORMAT, Listing, SCRIPT_FORMAT},
    storages::{Place, Reference, Storages},
    walk::Walk,
};
use crate::{
    contents::Contents,
    context::Context,
    cursor::Cursor,
    error::invalid,
    limits,
    mapping::Mapping,
    pickle,
    zip::{Archive, Member},
};

/// The pickle may hold NumPy's arrays whole.
const MAX_INFLATED_PICKLE_LEN: usize = 1 << 30;

/// They say how the archive was written, and nothing about what it holds.
const BOOKKEEPING: [&str; 6] = [
    "version",
    "byteorder",
    ".format_version",
    ".storage_alignment",
    ".data/version",
    ".data/serialization_id",
];

/// The folder that holds all of a PyTorch archive's members, with its slash.
pub(super) fn folder<'a>(archive: &Archive<'a>) -> Option<&'a str> {
    let mut folders = archive.members.iter().filter_map(|x| x.name.strip_suffix("data.pkl"));
    folders.find(|folder| folder.find('/').map_or(0, |slash| slash + 1) == folder.len())
}

pub(super) fn read(file: &Mapping, context: &mut Context) -> Result<Contents> {
    let archive = Archive::open(file)?;
    let folder = folder(&archive).ok_or_else(|| invalid("it has no data.pkl"))?;
    let members = Members::new(file, &archive, folder)?;
    for name in BOOKKEEPING {
        members.take(name);
    }
    let is_script = members.by_name.contains_key("constants.pkl");
    let format = if is_script { SCRIPT_FORMAT } else { FORMAT };
    let mut listing = Listing::new(file, format, &mut context.spill);
    let kind_of_code = match is_script {
        true => members.read_script(&mut listing)?,
        false => {
            members.read_pickle("data", None, &mut listing, |walk| walk.root()).map(|()| None)?
        }
    };
    let mut contents = listing.finish();
    archive.add_rest(folder, &mut contents, &mut context.spill)?;
    [format].into_iter().chain(kind_of_code).for_each(|format| contents.note_format(format));
    Ok(contents)
}

struct Members<'a> {
    file: &'a Mapping,
    /// Those inside the archive's folder, by their names there.
    by_name: HashMap<&'a str, &'a Member<'a>>,
}

impl<'a> Members<'a> {
    fn new(file: &'a Mapping, archive: &'a Archive<'a>, folder: &str) -> Result<Self> {
        let mut by_name = HashMap::with_capacity(archive.members.len());
        for member in &archive.members {
            if let Some(name) = member.name.strip_prefix(folder)
                && by_name.insert(name, member).is_some()
            {
                return Err(invalid(format!("two of its members are named {:?}", member.name)));
            }
        }
        Ok(Self { file, by_name })
    }

    fn take(&self, name: &str) -> Option<&'a Member<'a>> {
        self.by_name.get(name).map(|member| member.take())
    }

    fn is_big_endian(&self) -> Result<bool> {
        match self.take("byteorder").map(|member| member.head(8)).transpose()?.as_deref() {
            None | Some(b"little") => Ok(false),
            Some(b"big") => Ok(true),
            Some(_) => Err(invalid("its byte order is neither little nor big")),
        }
    }

    /// Hands `start` a walk of `NAME.pkl`, whose storages are in the folder `NAME`.
    fn read_pickle<'l>(
        &self,
        name: &str,
        code: Option<&Code>,
        listing: &mut Listing<'l>,
        start: impl for<'w> FnOnce(Walk<'w, 'l>) -> Result<()>,
    ) -> Result<()> {
        let member = self.take(&format!("{name}.pkl")).expect("the caller has seen it");
        if member.in_place()?.is_none() {
            limits::check(member.len, MAX_INFLATED_PICKLE_LEN, "bytes of pickle")?;
        }
        let mut inflated = None;
        let (file, bytes) = member.open(&mut inflated, listing.spill)?;
        let mut cursor = Cursor::new(file, bytes.start, "the pickle");
        let pickle = pickle::read(&mut cursor, &mut listing.budget)?;
        if cursor.position != bytes.end {
            return Err(invalid("its pickle is damaged: it does not end where its member does"));
        }
        let mut storages = Storages::new(self.file, self.is_big_endian()?);
        for Reference { key, .. } in Reference::all(&pickle) {
            if let Some(member) = self.take(&format!("{name}/{key}")) {
                storages.insert(key, Place::Member(member));
            }
        }
        start(Walk::new(&pickle, storages, code, listing))
    }

    /// Returns the kind of its code, if it has any, as a format.
    fn read_script(&self, listing: &mut Listing) -> Result<Option<&'static str>> {
        let mut code = Code::default();
        for (name, member) in &self.by_name {
            if let Some(path) = name.strip_prefix("code/").and_then(|x| x.strip_suffix(".py")) {
                code.add(path, member.take(), &mut listing.budget)?;
                self.take(&format!("{name}.debug_pkl"));
            }
        }
        self.read_pickle("data", Some(&code), listing, |walk| walk.root())?;
        self.read_pickle("constants", Some(&code), listing, |walk| walk.constants())?;
        listing.pass_over("code", "it is source code")?;

        let is_traced = self.take("traced_inputs.pkl").is_some();
        if is_traced {
            for (_, member) in self.by_name.iter().filter(|x| x.0.starts_with("traced_inputs/")) {
                member.take();
            }
            listing.pass_over("traced_inputs", "it describes the example that was traced")?;
        }
        if !code.has_functions {
            return Ok(None);
        }
        // Tracing and scripting write different numbers for one model.
        let kind = if is_traced { "traced code" } else { "scripted code" };
        let lines = mem::take(&mut listing.numbers_in_code).into_iter().chain(code.other_numbers);
        let numbers = listing.sorted_text(lines.collect())?;
        listing.add(&format!("(numbers in {kind})"), numbers, Some(kind)).map(|()| Some(kind))
    }
}
