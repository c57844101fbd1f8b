//! The rank of a matrix with no gaps, by Gram-Schmidt. It costs a tenth of what taking out the best
//! outer products does, and needs a clear step down to the noise.

use crate::simd::{Cpu, dispatch};

/// A row is padded to whole vectors of this many.
const LANES: usize = 8;

type Row = Vec<[f64; LANES]>;

/// A matrix, less what lies along the directions that were taken from it.
#[derive(Clone)]
pub(super) struct Rows {
    cpu: Cpu,
    width: usize,
    rows: Vec<Row>,
    energies: Vec<f64>,
}

impl Rows {
    pub(super) fn new(cpu: Cpu, values: &[Vec<f64>]) -> Self {
        let padded = |row: &Vec<f64>| {
            let mut padded = vec![[0.0; LANES]; row.len().div_ceil(LANES)];
            padded.as_flattened_mut()[..row.len()].copy_from_slice(row);
            padded
        };
        let rows: Vec<Row> = values.iter().map(padded).collect();
        let energies = rows.iter().map(|row| dot(row, row)).collect();
        Self { cpu, width: values.first().map_or(0, Vec::len), rows, energies }
    }

    pub(super) fn row(&self, k: usize) -> &[f64] {
        &self.rows[k].as_flattened()[..self.width]
    }

    /// The RMS of what is left after `rank` directions, allowing for their numbers.
    pub(super) fn level(&self, rank: usize) -> f64 {
        let freedom = (self.rows.len() - rank) * (self.width - rank);
        (self.energies.iter().sum::<f64>() / freedom as f64).sqrt()
    }

    /// Takes the direction of the strongest row out of all, and gives each row's part in it.
    pub(super) fn take_strongest(&mut self) -> Vec<f64> {
        self.take(&self.strongest())
    }

    /// The columns, less what the vectors of `span` account for. Each has a number for each row.
    pub(super) fn columns_without(&self, span: &[Vec<f64>]) -> Self {
        let column = |k| (0..self.rows.len()).map(|row| self.row(row)[k]).collect();
        let mut columns = Self::new(self.cpu, &Vec::from_iter((0..self.width).map(column)));
        let mut basis = Self::new(self.cpu, span);
        for _ in span {
            let direction = basis.strongest();
            basis.take(&direction);
            columns.take(&direction);
        }
        columns
    }

    /// At unit length, unless it is zero.
    fn strongest(&self) -> Row {
        let rows = self.energies.iter().zip(&self.rows);
        let Some((energy, row)) = rows.max_by(|x, y| x.0.total_cmp(y.0)) else { return Row::new() };
        let factor = energy.max(f64::MIN_POSITIVE).sqrt().recip();
        row.iter().map(|lanes| lanes.map(|x| x * factor)).collect()
    }

    fn take(&mut self, direction: &Row) -> Vec<f64> {
        let mut parts = vec![0.0; self.rows.len()];
        let each = self.rows.iter_mut().zip(&mut self.energies).zip(&mut parts);
        dispatch!(self.cpu, _simd => for ((row, energy), part) in each {
            if *energy > 0.0 {
                *part = dot(row, direction);
                let left = subtract(row, *part, direction);
                // The row that gave the direction is spent, but for rounding.
                *energy = if left > 1e-26 * *energy { left } else { 0.0 };
            }
        });
        parts
    }
}

#[inline(always)]
fn dot(x: &Row, y: &Row) -> f64 {
    let mut sums = [0.0; LANES];
    for (x, y) in x.iter().zip(y) {
        (0..LANES).for_each(|k| sums[k] += x[k] * y[k]);
    }
    sums.iter().sum()
}

/// Returns the energy that is left.
#[inline(always)]
fn subtract(row: &mut Row, factor: f64, direction: &Row) -> f64 {
    let mut sums = [0.0; LANES];
    for (x, y) in row.iter_mut().zip(direction) {
        *x = std::array::from_fn(|k| x[k] - factor * y[k]);
        (0..LANES).for_each(|k| sums[k] += x[k] * x[k]);
    }
    sums.iter().sum()
}
