//! Reading any elements by plain copies, for a device whose kernels cannot be trusted.

use std::iter::once;

use tensorcmp::{Result, unstable::Placement};

use crate::{
    driver::{Current, Scratch},
    error::device_error,
    queue::Queue,
};

/// To copy a gap of this many bytes costs less than to start another copy.
const WIDEST_GAP: u64 = 1 << 14;

impl Queue {
    pub(crate) fn gather_by_copies(
        &self,
        current: &Current,
        tensor: &Placement,
        indices: impl Iterator<Item = usize>,
        codes: &mut [u8],
    ) -> Result<()> {
        if tensor.big_endian || tensor.negated != [false; 2] {
            return Err(device_error("only a kernel can read this view; copy it to the host"));
        }
        self.await_producer(current, tensor)?;
        let (bits, size) = (tensor.element_bits, tensor.dtype.size());
        // Each element's bytes on the device, its first bit, and where its code goes.
        let mut wanted =
            Vec::from_iter(indices.zip(codes.chunks_mut(size)).map(|(index, code)| {
                let offset = tensor.bit_offset(index);
                let (start, bit) =
                    (tensor.address.wrapping_add_signed(offset as i64 >> 3), offset & 7);
                (start..start + (bit as usize + bits).div_ceil(8) as u64, bit, code)
            }));
        wanted.sort_unstable_by_key(|(bytes, bit, _)| (bytes.start, *bit));
        // A window is half of the scratch, so that its last element fits too.
        let window = |address: u64| address / (Scratch::LEN as u64 / 2);
        for near in wanted.chunk_by_mut(|(x, ..), (y, ..)| {
            y.start - x.start <= WIDEST_GAP && window(x.start) == window(y.start)
        }) {
            let (start, end) = (near[0].0.start, near[near.len() - 1].0.end);
            self.gpu.with_scratch(current, |scratch| {
                let copy = self.download(current, once(start..end), scratch)?;
                for (bytes, bit, code) in near {
                    let own = &copy[(bytes.start - start) as usize..(bytes.end - start) as usize];
                    let word = own.iter().rfold(0, |word, &byte| word << 8 | u128::from(byte));
                    let value = word >> *bit & u128::MAX >> (128 - bits);
                    code.copy_from_slice(&value.to_le_bytes()[..size]);
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
