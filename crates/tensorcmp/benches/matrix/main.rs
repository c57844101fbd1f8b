//! Every type, criterion, layout and size, passing and failing: a wide net for slow corners.
//!
//! It prints a line of tab-separated values for each cell, and then the worst. Words on the command
//! line choose the cells whose names contain them all, or any of those that `|` joins:
//!
//! ```text
//! cargo bench -p tensorcmp --bench matrix -- '2^20' 'Dense|Packed' i4
//! ```
//!
//! `--whole` crosses the largest size fully too. It exits with 1 if a cell is little faster than the scalar tier.

#[path = "../common/mod.rs"]
mod common;
mod tensors;

use std::{process::ExitCode, sync::LazyLock, time::Instant};

use common::{bell, criteria, encode, noise, read_both, short_name};
use tensorcmp::{Comparison, DType, Detail, Report, TensorView, Tier};
use tensors::{Layout, Square};

/// As powers of two.
const SIZES: [u32; 6] = [6, 12, 16, 20, 24, 28];

/// Above this size a cell takes so long that, by default, one axis at a time leaves the usual case.
const FULLY_CROSSED: u32 = 24;

/// At this size, each dense cell is also run on the scalar tier.
const AGAINST_SCALAR: u32 = 16;

/// A vector path is at least this many times as fast as the scalar tier.
const LEAST_GAIN: f64 = 4.0;

const MIXED: [[DType; 2]; 4] = [
    [DType::F32, DType::F64],
    [DType::F16, DType::F32],
    [DType::Bf16, DType::F32],
    [DType::F8E4M3Fn, DType::F32],
];

/// What actual is, beside expected.
#[derive(Clone, Copy, PartialEq)]
enum Data {
    Same,
    Close,
    Wrong,
}

impl Data {
    fn suits(self, criterion: &str) -> bool {
        self == Self::Wrong || criterion.starts_with("exact") == (self == Self::Same)
    }
}

struct Run<'a> {
    rule: &'a str,
    pass: &'a str,
    sides: [TensorView<'a>; 2],
    baseline: Option<TensorView<'a>>,
}

impl Run<'_> {
    /// `None` if the criterion refuses the types, or the outcome is not the one that was meant.
    fn seconds(&self, tier: Tier, threads: usize, should_pass: bool) -> Option<f64> {
        let comparison = Comparison::new().criterion(self.rule).unwrap();
        let comparison = comparison.threads(threads).detail(Detail::Metrics).tier(tier);
        let ([a, e], passed) = (&self.sides, |report: Report| report.passed());
        let passes = || match (self.pass, &self.baseline) {
            ("verdict", None) => comparison.allclose(a, e),
            ("verdict", Some(b)) => comparison.allclose_with_baseline(a, e, b),
            (_, None) => comparison.compare(a, e).map(passed),
            (_, Some(b)) => comparison.compare_with_baseline(a, e, b).map(passed),
        };
        let mut is_as_meant = true;
        let seconds = best_seconds(|| is_as_meant = is_as_meant && passes() == Ok(should_pass));
        is_as_meant.then_some(seconds)
    }
}

struct Cell {
    name: String,
    size: u32,
    seconds: f64,
    /// Over the read limit.
    ratio: f64,
    is_cliff: bool,
}

struct Bench {
    filters: Vec<String>,
    is_whole: bool,
    threads: usize,
    pool: rayon_core::ThreadPool,
    cells: Vec<Cell>,
}

fn main() -> ExitCode {
    let threads = std::thread::available_parallelism().unwrap().get();
    let mut bench = Bench {
        filters: std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect(),
        is_whole: std::env::args().any(|word| word == "--whole"),
        threads,
        pool: rayon_core::ThreadPoolBuilder::new().num_threads(threads).build().unwrap(),
        cells: Vec::new(),
    };
    println!("types\tsize\tlayout\tcriterion\tpass\toutcome\tmicroseconds\tover the read limit");
    for size in SIZES {
        for dtypes in DType::ALL.iter().map(|&dtype| [dtype; 2]).chain(MIXED) {
            bench.types(dtypes, size);
        }
    }
    bench.conclude()
}

/// The best of as many runs as fit in a moment, and of two at least unless one is long.
fn best_seconds(mut run: impl FnMut()) -> f64 {
    let (start, mut best) = (Instant::now(), f64::INFINITY);
    for round in 0..20 {
        let before = Instant::now();
        run();
        best = best.min(before.elapsed().as_secs_f64());
        if start.elapsed().as_millis() >= if round == 0 { 40 } else { 2 } {
            break;
        }
    }
    best
}

impl Bench {
    fn types(&mut self, [actual, expected]: [DType; 2], size: u32) {
        let side = 1 << (size / 2);
        let pattern = |dtype, seed, noise: f64| {
            let [mut values, mut errors] = [seed, 0].map(fastrand::Rng::with_seed);
            let value = |_| bell(&mut values) * (1.0 + noise * (2.0 * errors.f64() - 1.0));
            encode(dtype, (0..2 * side + 16).map(value))
        };
        let reference = LazyLock::new(|| {
            Square::new(&pattern(expected, 1, 0.0), expected, side, Layout::Dense)
        });

        let mut rules = criteria(actual);
        rules.extend(
            ["exact", "exact:bits=true", "ulp:max=16384", "metric:min_cosine=0.9", "baseline"]
                .map(String::from),
        );
        for layout in Layout::all_for(actual) {
            let square = |seed, noise| {
                LazyLock::new(move || {
                    Square::new(&pattern(actual, seed, noise), actual, side, layout)
                })
            };
            let (close, mut read_limit) = (square(1, noise(actual)), None);
            // One at a time, as the largest take 8 GiB each.
            for data in [Data::Same, Data::Close, Data::Wrong] {
                let own = square(if data == Data::Wrong { 2 } else { 1 }, 0.0);
                let subject = if data == Data::Close { &close } else { &own };
                let outcome = if data == Data::Wrong { "failing" } else { "passing" };
                for rule in rules.iter().filter(|rule| data.suits(rule)) {
                    if !(self.is_whole
                        || size <= FULLY_CROSSED
                        || is_near_usual(actual, layout, rule))
                    {
                        continue;
                    }
                    for pass in ["verdict", "report"] {
                        let short = short_name(rule);
                        let name = format!(
                            "{actual}/{expected}\t2^{size}\t{layout:?}\t{short}\t{pass}\t{outcome}"
                        );
                        if !self
                            .filters
                            .iter()
                            .all(|word| word.split('|').any(|word| name.contains(word)))
                        {
                            continue;
                        }
                        let baseline = (rule == "baseline").then(|| close.view());
                        let run =
                            Run { rule, pass, sides: [subject.view(), reference.view()], baseline };
                        let time = |tier| run.seconds(tier, self.threads, data != Data::Wrong);
                        let Some(seconds) = time(common::tier()) else { continue };
                        let stops_early = (pass, outcome) == ("verdict", "failing");
                        let is_cliff = size == AGAINST_SCALAR
                            && layout == Layout::Dense
                            && !stops_early
                            && time(Tier::Scalar) < Some(LEAST_GAIN * seconds);
                        let ratio = seconds
                            / *read_limit
                                .get_or_insert_with(|| self.read_limit(subject, &reference, size));
                        println!("{name}\t{:.2}\t{ratio:.2}", seconds * 1e6);
                        self.cells.push(Cell { name, size, seconds, ratio, is_cliff });
                    }
                }
            }
        }
    }

    /// A small tensor is read on one thread, as it is compared.
    fn read_limit(&self, actual: &Square, expected: &Square, size: u32) -> f64 {
        let mut buffers = [&actual.bytes[..], &expected.bytes];
        buffers.sort_by_key(|bytes| bytes.len());
        let read = || match size {
            ..18 => read_both(buffers[0], buffers[1], 1),
            _ => self.pool.install(|| read_both(buffers[0], buffers[1], self.threads)),
        };
        best_seconds(read).min(best_seconds(read))
    }

    fn conclude(mut self) -> ExitCode {
        self.cells.sort_by(|x, y| y.ratio.total_cmp(&x.ratio));
        for size in SIZES {
            for Cell { name, seconds, ratio, .. } in
                self.cells.iter().filter(|cell| cell.size == size).take(5)
            {
                eprintln!("worst\t{name}\t{:.2}\t{ratio:.2}", seconds * 1e6);
            }
        }
        let cliffs: Vec<_> = self.cells.iter().filter(|cell| cell.is_cliff).collect();
        cliffs.iter().for_each(|cell| eprintln!("no faster than scalar\t{}", cell.name));
        if cliffs.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

/// The usual case is dense f32 or bf16 under `allclose`.
fn is_near_usual(dtype: DType, layout: Layout, criterion: &str) -> bool {
    let usual = [
        matches!(dtype, DType::F32 | DType::Bf16),
        layout == Layout::Dense,
        criterion.starts_with("allclose"),
    ];
    usual.iter().filter(|&&is_usual| !is_usual).count() <= 1
}
