//! The frame that all readers stand on. It chooses one for each file or folder, checks that the
//! reader has accounted for all of it, and keeps what they share. It knows no format itself.

use std::{
    collections::HashSet,
    io,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use tensorcmp::{
    DType, Error, ErrorCode, Result,
    unstable::{ErrorExt, Watcher},
};

use crate::{
    contents::{Contents, Item},
    error::{invalid, locate, unreadable},
    gzip,
    hints::Hints,
    limits,
    mapping::Mapping,
    names,
    source::{Source, refuse_known_non_tensors},
    spill::Spill,
    stored::{Backing, Stored},
};

/// Linux allows a process 65,530 mappings, and a comparison has up to three inputs.
const MAX_MAPPED_FILES: usize = 16_000;

/// For the sum of the files that are too small to map.
const MAX_LOADED_LEN: usize = 8 << 20;

/// The one format that takes any bytes at all.
pub(crate) const RAW: &str = "raw";

/// The format that every folder is in, whichever reader it has.
pub(crate) const FOLDER: &str = "folder";

pub(crate) struct Readers {
    pub files: &'static [FileReader],
    pub folders: &'static [FolderReader],
}

pub(crate) struct FileReader {
    /// As `--format` takes it.
    pub name: &'static str,
    pub extensions: &'static [&'static str],
    /// Whether the format is for tensors alone, so that a file which is named for it and cannot be
    /// read is damaged. Text could as well be something else.
    pub is_dedicated: bool,
    pub recognise: fn(&Source) -> Likeness,
    pub read: fn(&Source, &mut Context) -> Result<Contents>,
}

/// How much a file's content looks like a format.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Likeness {
    None,
    /// It could be one, so the file's name counts for more.
    Possible,
    Certain,
}

impl Likeness {
    pub(crate) fn certain_if(is_certain: bool) -> Self {
        if is_certain { Self::Certain } else { Self::None }
    }
}

pub(crate) struct FolderReader {
    pub name: &'static str,
    pub recognise: fn(&Folder) -> bool,
    pub read: fn(&Folder, &mut Context) -> Result<Contents>,
}

pub(crate) struct Folder {
    pub path: PathBuf,
    /// In the order of their names. Whatever is not a folder is a file.
    pub files: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
}

/// The reading of one input.
pub(crate) struct Context<'a> {
    pub hints: &'a Hints,
    pub used_hints: bool,
    pub spill: Spill,
    /// The bytes of the files that entries lie in.
    pub kept_len: usize,
    readers: &'static Readers,
    /// The files and folders that have been accounted for.
    taken: HashSet<PathBuf>,
    /// The real paths of the folders that lead to the one being read.
    above: Vec<PathBuf>,
    listed: usize,
    mapped_files: usize,
    loaded_len: usize,
}

impl Readers {
    pub(crate) fn names(&self) -> impl Iterator<Item = &'static str> {
        let folders = self.folders.iter().map(|reader| reader.name);
        self.files.iter().map(|reader| reader.name).chain(folders)
    }
}

impl<'a> Context<'a> {
    pub(crate) fn new(readers: &'static Readers, hints: &'a Hints) -> Self {
        Self {
            hints,
            used_hints: false,
            spill: Spill::new(hints.interrupt.clone()),
            kept_len: 0,
            readers,
            taken: HashSet::new(),
            above: Vec::new(),
            listed: 0,
            mapped_files: 0,
            loaded_len: 0,
        }
    }

    pub(crate) fn use_hints(&mut self) -> &'a Hints {
        self.used_hints = true;
        self.hints
    }

    /// Reads the file or folder that the caller named. Every error names a file.
    pub(crate) fn input(&mut self, path: &Path) -> Result<Contents> {
        let name = self.hints.format.as_deref();
        let for_folders = self.readers.folders.iter().find(|reader| Some(reader.name) == name);
        if let (Some(name), None, None) = (name, self.given_reader(), for_folders) {
            let error = Error::unknown(ErrorCode::Usage, "format", name, self.readers.names());
            return Err(error.at(path.display()));
        }
        if path.is_dir() || for_folders.is_some() {
            return Ok(self.folder(path, for_folders)?.or_named(&names::stem(path)));
        }
        Ok(self.file(path, self.given_reader())?.or_named(&names::stem(path)))
    }

    /// That of the format which the caller gave, by its name or by an extension.
    pub(crate) fn given_reader(&self) -> Option<&'static FileReader> {
        let name = self.hints.format.as_deref()?;
        let mut readers = self.readers.files.iter();
        readers.find(|reader| reader.name == name || reader.extensions.contains(&name))
    }

    pub(crate) fn reader_for_name(&self, path: &Path) -> Option<&'static FileReader> {
        let extension = names::extension(path);
        self.readers.files.iter().find(|reader| reader.extensions.contains(&&extension[..]))
    }

    /// Reads a file, with `given` or else with the reader that it calls for.
    pub(crate) fn file(&mut self, path: &Path, given: Option<&FileReader>) -> Result<Contents> {
        let source = self.open(path, given)?;
        let reader = match given {
            Some(reader) => reader,
            None => self.identify(&source)?.unwrap_or_else(|| self.guess(&source)),
        };
        self.read(source, reader)
    }

    pub(crate) fn open<'p>(
        &mut self,
        path: &'p Path,
        given: Option<&FileReader>,
    ) -> Result<Source<'p>>
    where
        'a: 'p,
    {
        self.hints.interrupt.go_on()?;
        self.take(path);
        let locate = |error: Error| error.at(path.display());
        let file = Mapping::open(path).map_err(locate)?;
        let mut source = Source {
            path,
            file,
            extension: names::extension(path),
            hints: self.hints,
            is_shard: false,
        };
        let is_zipped = names::file_name(path).to_lowercase().ends_with(".gz");
        let is_raw = given.is_some_and(|reader| reader.name == RAW) || source.is_named_raw();
        if gzip::is_gzip(source.head()) && (is_zipped || !is_raw) {
            source.file = gzip::gunzip(&source.file, &self.spill).map_err(locate)?;
        }
        Ok(source)
    }

    /// The reader for a file's content or, failing that, for its name.
    pub(crate) fn identify(&self, source: &Source) -> Result<Option<&'static FileReader>> {
        let refuse = |cause| Err(invalid(cause).at(source.path.display()));
        let (head, by_name) = (source.head(), self.reader_for_name(source.path));
        if head.is_empty() {
            let is_meant = self.hints.shape.as_ref().is_some_and(|shape| shape.contains(&0));
            let raw = self.readers.files.iter().find(|reader| reader.name == RAW);
            return if is_meant { Ok(raw) } else { refuse("the file is empty") };
        }
        refuse_known_non_tensors(head).map_err(|error| error.at(source.path.display()))?;
        if gzip::is_gzip(head) && !source.is_named_raw() {
            return refuse("it is compressed twice");
        }
        let by_content = self.first_with(Likeness::Certain, source);
        let is_blank = head.iter().all(|&byte| byte == 0);
        if by_content.is_none() && is_blank && by_name.is_some_and(|reader| reader.is_dedicated) {
            return refuse("it starts with zeros, as an incomplete download can");
        }
        // Files of every format get such names, so they say little without a type.
        Ok(by_content.or(by_name.filter(|reader| reader.name != RAW || source.may_be_raw())))
    }

    /// For a file that nothing identifies.
    pub(crate) fn guess(&self, source: &Source) -> &'static FileReader {
        self.first_with(Likeness::Possible, source).expect("any file could be raw data")
    }

    pub(crate) fn first_with(
        &self,
        likeness: Likeness,
        source: &Source,
    ) -> Option<&'static FileReader> {
        self.readers.files.iter().find(|reader| (reader.recognise)(source) == likeness)
    }

    pub(crate) fn read(&mut self, source: Source, reader: &FileReader) -> Result<Contents> {
        let contents = self.parse(&source, reader)?;
        self.keep_contents(source.file, contents)
    }

    /// The first half of [`Self::read`], for those who have a use for the file if it fails.
    pub(crate) fn parse(&mut self, source: &Source, reader: &FileReader) -> Result<Contents> {
        let Source { file, .. } = source;
        let contents = (reader.read)(source, self)
            .and_then(|mut contents| contents.add_unread(file).map(|()| contents));
        // If the file was cut meanwhile, that is the cause of whatever went wrong.
        file.check()?;
        let mut contents = contents.map_err(|error| error.at(file.name()))?;
        for entry in contents.entries.iter_mut().filter(|entry| !entry.is_located) {
            match &mut entry.item {
                Item::Tensor(Err(error)) => {
                    *error = locate(error.clone(), file.name(), &entry.name)
                }
                Item::Unknown(_, error) => *error = error.clone().at(file.name()),
                _ => {}
            }
            entry.is_located = true;
        }
        contents.note_format(reader.name);
        Ok(contents)
    }

    /// The second half of [`Self::read`]: keeps the file for as long as entries lie in it.
    pub(crate) fn keep_contents(
        &mut self,
        file: Mapping,
        mut contents: Contents,
    ) -> Result<Contents> {
        let stored = contents.entries.iter_mut().filter_map(|entry| entry.item.stored_mut());
        let mut here = stored.filter(|stored| stored.with_parts().any(Stored::is_here)).peekable();
        if here.peek().is_some() {
            let (backing, bytes) = self.keep(file)?;
            here.for_each(|stored| stored.move_to(&backing, bytes.start));
        }
        Ok(contents)
    }

    /// A file that cannot be read for this `cause`, to be compared byte for byte.
    pub(crate) fn unknown(&mut self, file: Mapping, cause: Error) -> Result<Item> {
        let (backing, bytes) = self.keep(file)?;
        Ok(Item::Unknown(Stored::new(DType::U8, vec![bytes.len()], backing, bytes).into(), cause))
    }

    /// A lasting place for a file, and its bytes there.
    pub(crate) fn keep(&mut self, file: Mapping) -> Result<(Backing, Range<usize>)> {
        let (len, name) = (file.len(), file.name().to_owned());
        let has_room = if file.is_mapped() {
            self.mapped_files += 1;
            self.mapped_files <= MAX_MAPPED_FILES
        } else {
            self.loaded_len += len;
            self.loaded_len <= MAX_LOADED_LEN
        };
        if has_room {
            self.kept_len += len;
            return Ok((Backing::File(Arc::new(file)), 0..len));
        }
        let copy = |spill: &mut Spill| file.pieces(0..len).try_for_each(|piece| spill.push(piece));
        let bytes = self.spill.add(copy).map_err(|error| error.at(name))?;
        file.check().map(|()| (Backing::Spill, bytes))
    }

    /// Reads a folder, with `given` or else with the first reader that recognises it.
    pub(crate) fn folder(&mut self, path: &Path, given: Option<&FolderReader>) -> Result<Contents> {
        let folder = self.enter(path).map_err(|error| error.at(path.display()))?;
        let mut recognised = self.readers.folders.iter().filter(|r| (r.recognise)(&folder));
        let reader = given.or_else(|| recognised.next()).expect("the last reader takes any folder");
        let mut contents = (reader.read)(&folder, self)?;
        self.above.pop();
        contents.note_format(FOLDER);
        for path in folder.files.iter().chain(&folder.folders).filter(|path| !self.is_taken(path)) {
            let error = invalid(format!("the {} format has no place for it", reader.name));
            contents.add(names::file_name(path), Item::Tensor(Err(error.at(path.display()))))?;
        }
        Ok(contents)
    }

    fn enter(&mut self, path: &Path) -> Result<Folder> {
        self.take(path);
        let real = path.canonicalize().map_err(unreadable)?;
        if self.above.contains(&real) {
            return Err(invalid("it is a link to a folder that holds it"));
        }
        self.above.push(real);
        limits::check(self.above.len(), limits::DEPTH, "levels of folders")?;
        let list = || path.read_dir()?.map(|item| Ok(item?.path())).collect::<io::Result<_>>();
        let mut paths: Vec<PathBuf> = list().map_err(unreadable)?;
        self.listed += paths.len();
        limits::check(self.listed, limits::TENSORS, "files")?;
        paths.sort_unstable_by(|x, y| x.as_os_str().cmp(y.as_os_str()));
        let (folders, files) = paths.into_iter().partition(|path| path.is_dir());
        Ok(Folder { path: path.into(), files, folders })
    }

    /// Says that an entry stands for this file or folder, or will.
    pub(crate) fn take(&mut self, path: &Path) {
        self.taken.insert(path.into());
    }

    pub(crate) fn is_taken(&self, path: &Path) -> bool {
        self.taken.contains(path)
    }
}
