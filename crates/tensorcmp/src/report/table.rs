//! Columns of text.

use crate::error::Printable;

#[derive(Default)]
pub(crate) struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    /// The cells may hold users' text.
    pub(crate) fn row<T: ToString>(&mut self, cells: impl IntoIterator<Item = T>) {
        self.rows
            .push(cells.into_iter().map(|cell| Printable(&cell.to_string()).to_string()).collect());
    }

    /// Each row with its cells aligned to the left.
    pub(crate) fn lines(&self) -> Vec<String> {
        /// One very long cell should not push every row off the screen.
        const WIDEST: usize = 72;
        let mut widths = Vec::new();
        for row in &self.rows {
            widths.resize(widths.len().max(row.len()), 0);
            widths
                .iter_mut()
                .zip(row)
                .for_each(|(width, cell)| *width = cell.chars().count().min(WIDEST).max(*width));
        }
        let line = |row: &Vec<String>| {
            let cells: String =
                row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
            cells.trim_end().to_owned()
        };
        self.rows.iter().map(line).collect()
    }
}
