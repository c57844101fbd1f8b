//! Mapped pages, of which the whole process keeps only the most recently read in memory.
#![expect(unsafe_code)]

use std::{
    collections::VecDeque,
    fs::File,
    io,
    ops::Range,
    sync::{
        Arc, Mutex, PoisonError, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use memmap2::Mmap;

/// The most that one page fault can bring in, at an address that is a multiple of it.
const REGION_LEN: usize = 2 << 20;

const MAX_RESIDENT_LEN: usize = 384 << 20;

/// No system has smaller pages.
const MIN_PAGE_LEN: usize = 4096;

/// The regions that may be in memory, oldest first.
static RESIDENT: Mutex<Resident> = Mutex::new(Resident { regions: VecDeque::new(), len: 0 });

struct Resident {
    regions: VecDeque<Region>,
    len: usize,
}

struct Region {
    pages: Weak<Pages>,
    number: usize,
    len: usize,
}

pub(super) struct Pages {
    /// First, so that it is gone before the addresses are free for others to use.
    #[cfg(unix)]
    guard: super::guard::Guard,
    map: Mmap,
    /// Kept only if it is large, as a folder may have more files than a process may have open.
    #[cfg(unix)]
    file: Option<File>,
    /// For each region, whether it is in [`RESIDENT`].
    listed: Box<[AtomicBool]>,
    /// The place and value of a byte that any cut which matters would take away. A cut inside the
    /// last page raises no signal, but leaves zeros.
    witness: Option<(usize, u8)>,
}

impl Pages {
    pub(super) fn map(file: &File) -> io::Result<Self> {
        // SAFETY: the mapping is read-only, and offsets are checked against its length, which
        // cannot change. A file that changes gives wrong bytes, which are never trusted further.
        let map = unsafe { Mmap::map(file) }?;
        let mut pages = Self {
            #[cfg(unix)]
            guard: super::guard::Guard::new(&map)?,
            #[cfg(unix)]
            file: (map.len() >= MAX_RESIDENT_LEN / 3).then(|| file.try_clone().ok()).flatten(),
            listed: (0..map.len() / REGION_LEN + 2).map(|_| AtomicBool::new(false)).collect(),
            map,
            witness: None,
        };
        let last = pages.map.len().checked_sub(1);
        pages.witness = last.map(|last| {
            let mut last_page = last / MIN_PAGE_LEN * MIN_PAGE_LEN..=last;
            let place = last_page.rfind(|&place| pages.map[place] != 0).unwrap_or(last);
            (place, pages.map[place])
        });
        // A folder may have thousands of files, and none of them is listed yet.
        pages.release(0..pages.listed.len());
        Ok(pages)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// Whether everything that has been read was really the file's.
    pub(super) fn are_whole(self: &Arc<Self>) -> bool {
        let is_witnessed = self.witness.is_none_or(|(place, value)| {
            self.reading(&self.map[place..=place]);
            // SAFETY: the pointer comes from a reference.
            unsafe { std::ptr::read_volatile(&self.map[place]) == value }
        });
        #[cfg(unix)]
        let is_witnessed = is_witnessed && !self.guard.has_faulted();
        is_witnessed
    }

    #[inline]
    pub(super) fn reading(self: &Arc<Self>, bytes: &[u8]) {
        let Some(last) = bytes.last() else { return };
        let number =
            |byte: *const u8| byte.addr() / REGION_LEN - self.map.as_ptr().addr() / REGION_LEN;
        for number in number(bytes.as_ptr())..number(last) + 1 {
            if !self.listed[number].load(Relaxed) {
                self.list(number);
            }
        }
    }

    /// Reads some of the mapped bytes from the file, which brings no page into this process.
    #[cfg(unix)]
    pub(super) fn copy(&self, bytes: &[u8], out: &mut [u8]) -> bool {
        use std::os::unix::fs::FileExt;
        let offset = (bytes.as_ptr().addr() - self.map.as_ptr().addr()) as u64;
        self.file.as_ref().is_some_and(|file| file.read_exact_at(out, offset).is_ok())
    }

    #[cold]
    fn list(self: &Arc<Self>, number: usize) {
        if self.listed[number].swap(true, Relaxed) {
            return;
        }
        let len = self.span(number..number + 1).len().next_multiple_of(MIN_PAGE_LEN);
        let mut resident = RESIDENT.lock().unwrap_or_else(PoisonError::into_inner);
        resident.regions.push_back(Region { pages: Arc::downgrade(self), number, len });
        resident.len += len;
        if resident.len <= MAX_RESIDENT_LEN {
            return;
        }
        // Each release interrupts every core, so they are few and large.
        let count = resident.regions.len().div_ceil(4);
        let mut oldest: Vec<_> = resident.regions.drain(..count).collect();
        resident.len -= oldest.iter().map(|region| region.len).sum::<usize>();
        drop(resident);
        oldest.sort_unstable_by_key(|region| (region.pages.as_ptr(), region.number));
        for run in oldest.chunk_by(|x, y| x.pages.ptr_eq(&y.pages) && x.number + 1 == y.number) {
            if let Some(pages) = run[0].pages.upgrade() {
                pages.release(run[0].number..run[0].number + run.len());
            }
        }
    }

    /// The offsets in the file of a run of regions.
    fn span(&self, regions: Range<usize>) -> Range<usize> {
        let lead = self.map.as_ptr().addr() % REGION_LEN;
        let offset = |number| usize::saturating_sub(number * REGION_LEN, lead).min(self.map.len());
        offset(regions.start)..offset(regions.end)
    }

    fn release(&self, regions: Range<usize>) {
        self.listed[regions.clone()].iter().for_each(|listed| listed.store(false, Relaxed));
        #[cfg(unix)]
        {
            let (span, advice) = (self.span(regions), memmap2::UncheckedAdvice::DontNeed);
            // SAFETY: the pages were never written, so the next read brings the same bytes back.
            // If the advice is refused, they only stay in memory.
            let _ = unsafe { self.map.unchecked_advise_range(advice, span.start, span.len()) };
        }
    }
}
