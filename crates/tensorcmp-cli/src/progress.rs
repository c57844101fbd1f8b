//! The progress bar, for a long run on a terminal.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use tensorcmp::{Progress, unstable::Hooks};

/// A run shorter than this shows no bar.
const DELAY: Duration = Duration::from_millis(500);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const WIDTH: usize = 24;

/// The bar is wiped when the hooks are dropped.
pub(crate) fn hooks() -> Hooks {
    if !io::stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|term| term == "dumb") {
        return Hooks::default();
    }
    let bar = Mutex::new(Bar { start: Instant::now(), next: DELAY, drawn: 0 });
    let on_progress = move |Progress { done, total, .. }| {
        let mut bar = bar.lock().unwrap_or_else(PoisonError::into_inner);
        let elapsed = bar.start.elapsed();
        if elapsed >= bar.next {
            bar.next = elapsed + REDRAW_INTERVAL;
            bar.draw(&line(done, total, elapsed));
        }
    };
    Hooks { on_progress: Some(Arc::new(on_progress)), ..Hooks::default() }
}

struct Bar {
    start: Instant,
    /// When to draw, from the start.
    next: Duration,
    /// The length of the line on the screen.
    drawn: usize,
}

impl Bar {
    fn draw(&mut self, line: &str) {
        // A bar that cannot be drawn is no reason to stop.
        let _ = io::stderr().write_all(format!("\r{line:0$}\r", self.drawn).as_bytes());
        self.drawn = line.len();
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if self.drawn > 0 {
            self.draw("");
        }
    }
}

fn line(done: u64, total: u64, elapsed: Duration) -> String {
    let (done, total) = (done.min(total) as f64, total.max(1) as f64);
    let (rate, bar) =
        (done / elapsed.as_secs_f64(), "#".repeat((done / total * WIDTH as f64) as usize));
    let left = match ((total - done) / rate).ceil() as u64 {
        _ if done == 0.0 => "?".into(),
        seconds => format!("{}:{:02}", seconds / 60, seconds % 60),
    };
    let percent = (100.0 * done / total).floor();
    format!("[{bar:WIDTH$}] {percent}% of {}, {}/s, {left} left", size(total), size(rate))
}

fn size(bytes: f64) -> String {
    let power = (bytes.max(1.0).log10() as usize / 3).min(4);
    format!("{:.1} {}", bytes / 1000_f64.powi(power as i32), ["B", "kB", "MB", "GB", "TB"][power])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_has_the_rate_and_the_time_left() {
        assert_eq!(
            line(50_000_000_000, 200_000_000_000, Duration::from_secs(25)),
            "[######                  ] 25% of 200.0 GB, 2.0 GB/s, 1:15 left"
        );
        assert!(line(0, 0, DELAY).ends_with("0.0 B/s, ? left"));
    }
}
