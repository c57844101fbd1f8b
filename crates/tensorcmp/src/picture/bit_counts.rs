//! How many words have each of their bits set.
//!
//! The counts are kept in binary, one plane of words for each digit. A full adder turns two words
//! into one carry of twice their weight, so a word costs about one adder, whatever is in it.

/// As many words as the widest vector holds.
type Plane = [u64; 8];

#[derive(Clone, Default)]
pub(super) struct BitCounts {
    /// The lowest digit is first.
    planes: Vec<Plane>,
}

impl BitCounts {
    /// There must be a multiple of 8 words. They are overwritten.
    #[inline(always)]
    pub(super) fn add(&mut self, words: &mut [u64]) {
        let (mut rows, mut digit) = (words.as_chunks_mut::<8>().0, 0);
        while rows.iter().any(|row| *row != Plane::default()) {
            self.planes.resize(self.planes.len().max(digit + 1), Plane::default());
            let (mut sum, carries) = (self.planes[digit], rows.len().div_ceil(2));
            for k in 0..carries {
                let (x, y) = (rows[2 * k], rows.get(2 * k + 1).copied().unwrap_or_default());
                for lane in 0..sum.len() {
                    let odd = x[lane] ^ y[lane];
                    rows[k][lane] = x[lane] & y[lane] | odd & sum[lane];
                    sum[lane] ^= odd;
                }
            }
            self.planes[digit] = sum;
            (rows, digit) = (&mut rows[..carries], digit + 1);
        }
    }

    /// For each bit, the lowest first.
    pub(super) fn totals(&self) -> [u64; 64] {
        std::array::from_fn(|bit| {
            let ones = |plane: &Plane| plane.iter().map(|word| word >> bit & 1).sum::<u64>();
            self.planes.iter().rev().fold(0, |total, plane| 2 * total + ones(plane))
        })
    }
}
