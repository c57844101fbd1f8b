//! The list that a kernel leaves in device memory, as `list.h` describes it.

use std::iter::once;

use bytemuck::{Pod, bytes_of, cast_slice};
use tensorcmp::Result;

use crate::{
    driver::{Current, Scratch},
    queue::{Launch, Queue},
    scratch::{COUNT, LIST, LISTS_ANY, pieces, records, room_for},
};

impl Queue {
    /// Enqueues the emptying of the list, and gives its `LIST_PARAMETERS`. `zeroed` is the bytes of
    /// it that will be read although the kernel may leave them unwritten.
    pub(crate) fn empty_list(
        &self,
        current: &Current,
        zeroed: usize,
        scratch: &mut Scratch,
    ) -> Result<[u64; 3]> {
        scratch.bytes()[LISTS_ANY] = 0;
        current.fill(self.stream, scratch.device + COUNT, 0, (LIST - COUNT) as usize + zeroed)?;
        Ok([scratch.device + LIST, scratch.device + COUNT, scratch.address + LISTS_ANY as u64])
    }

    /// Runs a kernel to its end. Its last parameters are `more`, and then an empty list.
    pub(crate) fn run_listing(
        &self,
        current: &Current,
        launch: &Launch,
        more: &[&[u8]],
        scratch: &mut Scratch,
    ) -> Result<()> {
        let list = self.empty_list(current, 0, scratch)?;
        self.enqueue(current, launch, &[more, &list.each_ref().map(bytes_of)].concat())?;
        current.finish(self.stream)
    }

    /// What the threads of a finished kernel took turns to list, in the order of `key`. `None` if
    /// there was no room for it all. This overwrites the host's scratch.
    pub(crate) fn take_list<T: Pod>(
        &self,
        current: &Current,
        scratch: &mut Scratch,
        key: impl Fn(&T) -> u64,
    ) -> Result<Option<Vec<T>>> {
        let mut all = Vec::new();
        if scratch.bytes()[LISTS_ANY] != 0 {
            let counter = once(scratch.device + COUNT..scratch.device + LIST);
            let count = records::<u64>(self.download(current, counter, scratch)?, 1)[0] as usize;
            if count > room_for::<T>() {
                return Ok(None);
            }
            self.visit_list(current, count, scratch, |more| all.extend_from_slice(more))?;
            all.sort_unstable_by_key(key);
        }
        Ok(Some(all))
    }

    /// The first `count` records, some at a time.
    pub(crate) fn visit_list<T: Pod>(
        &self,
        current: &Current,
        count: usize,
        scratch: &mut Scratch,
        mut visit: impl FnMut(&[T]),
    ) -> Result<()> {
        for places in pieces(0..count, Scratch::LEN / size_of::<T>()) {
            let address = |place: usize| scratch.device + LIST + (place * size_of::<T>()) as u64;
            let source = once(address(places.start)..address(places.end));
            visit(cast_slice(self.download(current, source, scratch)?));
        }
        Ok(())
    }
}
