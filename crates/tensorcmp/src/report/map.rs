//! Where a tensor's mismatches lie, in a few lines of text.

use super::{Count, Table, TensorReport};
use crate::{
    report::picture::{CellGrid, Grade},
    tensor::unravel,
};

const MAX_WIDTH: usize = 64;
const MAX_HEIGHT: usize = 6;

/// A smaller tensor's table of the worst elements says it all.
const MIN_ELEMENTS: u64 = 16;

/// Up to `most_lines`: a legend, and then each row of the map after its first element's index.
pub(super) fn lines(tensor: &TensorReport, most_lines: usize) -> Vec<String> {
    let has_place = tensor.elements >= MIN_ELEMENTS && most_lines > 1;
    let Some(picture) = tensor.picture.as_ref().filter(|_| has_place) else { return Vec::new() };
    let grades: Vec<_> = (0..).map_while(|k| picture.cells.grade(k)).collect();
    let (marked, marks) = match [Grade::Mismatch, Grade::Large].map(|g| grades.contains(&g)) {
        [true, _] => (Grade::Mismatch, "mismatches"),
        [false, true] => (Grade::Large, "large errors"),
        [false, false] => return Vec::new(),
    };
    let CellGrid { mut height, mut width, mut columns, cell_height, cell_width, .. } = picture.grid;
    let most_rows = MAX_HEIGHT.min(most_lines - 1);
    if picture.grid.is_wrapped {
        // Wrapped anew, so that each character is one stretch of indices.
        width = grades.len().div_ceil(most_rows).next_power_of_two().max(MAX_WIDTH);
        (height, columns) = (grades.len().div_ceil(width), width * cell_width);
    }
    let down = height.div_ceil(most_rows).next_power_of_two();
    let across = width.div_ceil(MAX_WIDTH).next_power_of_two();
    let symbol = |top: usize, left: usize| {
        let cells = (top..top + down)
            .flat_map(|y| (left..width.min(left + across)).map(move |x| y * width + x));
        let marks: Vec<_> = cells.filter_map(|k| Some(*grades.get(k)? == marked)).collect();
        match (marks.contains(&true), marks.contains(&false)) {
            (true, true) => 'x',
            (true, false) => '#',
            (false, true) => '.',
            (false, false) => ' ',
        }
    };
    let mut table = Table::default();
    for top in (0..height).step_by(down) {
        let index = unravel(&tensor.shape, top * cell_height * columns);
        let symbols = (0..width).step_by(across).map(|left| symbol(top, left)).collect();
        table.row([format!("{index:?}"), symbols]);
    }
    let mut legend = format!("x some {marks}, # {marks} throughout");
    if let Some(count) = picture.sampled {
        legend += &format!("; sampled: {} elements", Count(count as u64));
    }
    [vec![legend], table.lines()].concat()
}
