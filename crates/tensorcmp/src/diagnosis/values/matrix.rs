//! A sample as a matrix, from which outer products are taken one by one.

use super::super::sample::{Point, Sample};

/// With gaps, the products found so far are fitted again this many times after each new one.
const REFITS: usize = 6;

/// Values over a product of row and column scales, which keeps the rank and evens out the noise.
#[derive(Clone)]
pub(super) struct Matrix {
    /// The rows and the columns that have a known value.
    pub sides: [usize; 2],
    pub has_gaps: bool,
    width: usize,
    /// What the products leave.
    values: Vec<f64>,
    /// 1 or 0. Masks and rectified values are unknown.
    known: Vec<f64>,
    scales: Vec<f64>,
    /// The factors of each product, for the rows and for the columns.
    products: Vec<[Vec<f64>; 2]>,
}

impl Matrix {
    /// The sample must have two dimensions.
    pub(super) fn of(sample: &Sample, value: fn(&Point) -> f64) -> Self {
        let (rows, width, points) = (sample.dims[0], sample.dims[1], &sample.points);
        let rectified = sample.is_rectified();
        let is_known = |p: &Point| p.live && !(rectified && (p.a == 0.0 || p.e == 0.0));
        let mut known: Vec<_> = points.iter().map(|point| f64::from(is_known(point))).collect();
        let has_gaps = !crop(&mut known, rows, width);

        let (mut scales, mut sides) = (vec![1.0; points.len()], [0; 2]);
        for (side, (lines, step, stride)) in
            [(rows, width, 1), (width, 1, width)].into_iter().enumerate()
        {
            for line in 0..lines {
                let places = (0..points.len() / lines).map(|k| line * step + k * stride);
                let sizes = places
                    .clone()
                    .filter(|&k| known[k] > 0.0)
                    .map(|k| points[k].weight() / scales[k]);
                let (sum, count) = sizes.fold((0.0, 0.0), |(sum, count), x| (sum + x, count + 1.0));
                if sum > 0.0 {
                    places.for_each(|k| scales[k] *= sum / count);
                    sides[side] += 1;
                }
            }
        }
        let scaled = |k: usize| if known[k] > 0.0 { value(&points[k]) / scales[k] } else { 0.0 };
        let values = (0..points.len()).map(scaled).collect();
        Self { sides, has_gaps, width, values, known, scales, products: Vec::new() }
    }

    pub(super) fn rank(&self) -> usize {
        self.products.len()
    }

    /// The numbers in the products.
    pub(super) fn parameters(&self) -> usize {
        self.rank() * (self.sides[0] + self.sides[1]).saturating_sub(self.rank())
    }

    /// The RMS of what the products leave, allowing for their numbers.
    pub(super) fn level(&self) -> f64 {
        let freedom = self.known.iter().sum::<f64>() - self.parameters() as f64;
        (energy(&self.values) / freedom.max(1.0)).sqrt()
    }

    /// What the products leave of the `k`-th value, if it is known.
    pub(super) fn left_at(&self, k: usize) -> Option<f64> {
        (self.known[k] > 0.0).then(|| self.values[k] * self.scales[k])
    }

    /// The known values, row by row. There must be no gaps.
    pub(super) fn dense(&self) -> Vec<Vec<f64>> {
        let rows = self.values.chunks(self.width).zip(self.known.chunks(self.width));
        let known = |(row, known): (&[f64], &[f64])| -> Vec<f64> {
            row.iter().zip(known).filter(|(_, known)| **known > 0.0).map(|(x, _)| *x).collect()
        };
        rows.map(known).filter(|row| !row.is_empty()).collect()
    }

    /// Replaces the known values, in row-major order.
    pub(super) fn leave(&mut self, left: impl Iterator<Item = f64>) {
        let values = self.values.iter_mut().zip(&self.known).filter(|(_, known)| **known > 0.0);
        values.zip(left).for_each(|((value, _), left)| *value = left);
    }

    /// How many rows, or columns if they are fewer, have a fair share of the values' energy.
    pub(super) fn lines_involved(&self) -> usize {
        let mut columns = vec![0.0; self.width];
        for row in self.values.chunks(self.width) {
            columns.iter_mut().zip(row).for_each(|(sum, x)| *sum += x * x);
        }
        let involved = |energies: Vec<f64>| {
            let least = energies.iter().sum::<f64>() / energies.len() as f64 / 3.0;
            energies.into_iter().filter(|&energy| energy > least).count()
        };
        involved(self.values.chunks(self.width).map(energy).collect()).min(involved(columns))
    }

    /// Takes out the outer product that fits best, by alternating least squares.
    pub(super) fn take_product(&mut self) {
        let rows = self.values.chunks(self.width).map(|row| (energy(row), row));
        let strongest = rows.max_by(|x, y| x.0.total_cmp(&y.0)).map(|(_, row)| row.to_vec());
        let [_, across] = self.fitted(&strongest.unwrap_or_default());
        let product = self.fitted(&across);
        self.add(&product, -1.0);
        self.products.push(product);
        // Without gaps, each product already lowers the rank by exactly one.
        for k in (0..self.rank()).cycle().take(usize::from(self.has_gaps) * REFITS * self.rank()) {
            let old = std::mem::take(&mut self.products[k]);
            self.add(&old, 1.0);
            let new = self.fitted(&old[1]);
            self.add(&new, -1.0);
            self.products[k] = new;
        }
    }

    /// The best row factors for these column factors, and the best column factors for those.
    fn fitted(&self, across: &[f64]) -> [Vec<f64>; 2] {
        let ratio = |x: f64, y: f64| if y > 0.0 { x / y } else { 0.0 };
        let (mut products, mut squares) = (vec![0.0; self.width], vec![0.0; self.width]);
        let mut down = Vec::new();
        for (row, known) in self.values.chunks(self.width).zip(self.known.chunks(self.width)) {
            let terms = row.iter().zip(known).zip(across);
            let (product, square) =
                terms.fold((0.0, 0.0), |(p, s), ((x, known), v)| (p + x * v, s + known * v * v));
            let factor = ratio(product, square);
            products.iter_mut().zip(row).for_each(|(sum, x)| *sum += x * factor);
            squares.iter_mut().zip(known).for_each(|(sum, known)| *sum += known * factor * factor);
            down.push(factor);
        }
        [down, products.into_iter().zip(squares).map(|(x, y)| ratio(x, y)).collect()]
    }

    fn add(&mut self, [down, across]: &[Vec<f64>; 2], sign: f64) {
        let rows = self.values.chunks_mut(self.width).zip(self.known.chunks(self.width));
        for ((row, known), factor) in rows.zip(down) {
            let terms = row.iter_mut().zip(known).zip(across);
            terms.for_each(|((x, known), v)| *x += sign * factor * known * v);
        }
    }
}

fn energy(values: &[f64]) -> f64 {
    values.iter().map(|x| x * x).sum()
}

/// Gives up the rows and columns with the most gaps, if a fair matrix with none is left, as is the
/// case under a causal mask. Returns whether it did.
fn crop(known: &mut [f64], rows: usize, columns: usize) -> bool {
    let (mut gaps, mut kept) =
        ([vec![0; rows], vec![0; columns]], [vec![true; rows], vec![true; columns]]);
    for k in (0..known.len()).filter(|&k| known[k] == 0.0) {
        gaps[0][k / columns] += 1;
        gaps[1][k % columns] += 1;
    }
    let mut left = [rows, columns];
    loop {
        let lines = (0..2).flat_map(|side| (0..kept[side].len()).map(move |line| (side, line)));
        let worst = lines
            .filter(|&(side, line)| kept[side][line])
            .max_by_key(|&(side, line)| gaps[side][line] * left[side]);
        let Some((side, line)) = worst.filter(|&(side, line)| gaps[side][line] > 0) else { break };
        (kept[side][line], left[side]) = (false, left[side] - 1);
        if left[0] * left[1] * 8 < known.len() {
            return false;
        }
        for (other, gaps) in gaps[1 - side].iter_mut().enumerate() {
            let k = if side == 0 { line * columns + other } else { other * columns + line };
            *gaps -= usize::from(known[k] == 0.0);
        }
    }
    known
        .iter_mut()
        .enumerate()
        .for_each(|(k, known)| *known = f64::from(kept[0][k / columns] && kept[1][k % columns]));
    true
}
