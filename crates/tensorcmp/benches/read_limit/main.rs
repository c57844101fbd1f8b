//! Each pass's time as a multiple of the *read limit*: the time of a bare vectorised loop that
//! reads both buffers on as many threads.
//!
//! Every case is timed in turn with its baseline. The first figure is the ratio of their best
//! times, which a busy neighbour disturbs least, and the second is the median of the ratios.
//! Words on the command line choose the cases whose names contain them all:
//!
//! ```text
//! cargo bench -p tensorcmp --bench read_limit -- report f16
//! ```

#[path = "../common/mod.rs"]
mod common;
mod data;
mod heap;

use std::time::Instant;

use common::{criteria, read_both, short_name};
use data::Data;
use tensorcmp::{Comparison, DType, TensorView, Tier};

const SIDE: usize = 1 << 13;
const SHAPE: [usize; 2] = [SIDE, SIDE];
const ROUNDS: usize = 21;

/// Actual, expected, and the limits that the ratios aim for: the verdict under `allclose`, under
/// any other criterion, and the report.
const PAIRS: [(DType, DType, [f64; 3]); 9] = [
    (DType::F32, DType::F32, [1.15, 1.5, 1.3]),
    (DType::F64, DType::F64, [1.15, 1.5, 1.3]),
    (DType::F16, DType::F16, [1.3, 2.5, 2.0]),
    (DType::Bf16, DType::Bf16, [1.3, 2.5, 2.0]),
    (DType::F16, DType::F32, [1.3, 2.5, 2.0]),
    (DType::Bf16, DType::F32, [1.3, 2.5, 2.0]),
    (DType::F8E4M3Fn, DType::F8E4M3Fn, [2.5, 4.0, 3.5]),
    (DType::F8E5M2, DType::F8E5M2, [2.5, 4.0, 3.5]),
    (DType::F8E4M3Fnuz, DType::F8E4M3Fnuz, [2.5, 4.0, 3.5]),
];

fn main() {
    let bench = Bench::new();
    println!("{} elements, {} threads, tier {}", SIDE * SIDE, bench.threads, bench.tier);
    for (actual, expected, targets) in PAIRS {
        bench.pair(&format!("{actual}/{expected}"), [actual, expected], targets);
    }
}

struct Bench {
    filters: Vec<String>,
    threads: usize,
    tier: Tier,
    pool: rayon_core::ThreadPool,
}

impl Bench {
    fn new() -> Self {
        let threads = std::thread::available_parallelism().unwrap().get();
        Self {
            filters: std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect(),
            threads,
            tier: common::tier(),
            pool: rayon_core::ThreadPoolBuilder::new().num_threads(threads).build().unwrap(),
        }
    }

    fn comparison(&self, criterion: &str) -> Comparison {
        Comparison::new().criterion(criterion).unwrap().threads(self.threads).tier(self.tier)
    }

    fn pair(&self, types: &str, [actual, expected]: [DType; 2], targets: [f64; 3]) {
        let data = std::sync::LazyLock::new(|| Data::new(actual, expected));
        let view = |bytes, dtype, layout| {
            TensorView::builder(bytes, dtype, &SHAPE).layout(layout).build().unwrap()
        };
        let reference = || view(&data.expected, expected, "ab");
        let read = || self.pool.install(|| read_both(&data.close, &data.expected, self.threads));
        let case = |name: &str, target, baseline: &dyn Fn(), work: &dyn Fn()| {
            self.case(&format!("{types} {name}"), target, baseline, work);
        };

        let criteria = criteria(actual);
        let allclose = self.comparison(&criteria[0]);
        let verdict = |bytes, layout| {
            assert!(allclose.allclose(view(bytes, actual, layout), reference()).unwrap())
        };
        let report = |bytes, layout, mismatches| {
            let report = allclose.compare(view(bytes, actual, layout), reference()).unwrap();
            assert_eq!(report.tensors[0].mismatches, Some(mismatches as u64));
        };
        let usual_verdict = || verdict(&data.close, "ab");
        let usual_report = || report(&data.close, "ab", 0);

        case("verdict allclose", targets[0], &read, &usual_verdict);
        for criterion in &criteria[1..] {
            let comparison = self.comparison(criterion);
            let [x, y] = [actual, expected]
                .map(|dtype| TensorView::builder(&[], dtype, &[0]).build().unwrap());
            if comparison.allclose(x, y).is_ok() {
                let work = || {
                    assert!(
                        comparison.allclose(view(&data.close, actual, "ab"), reference()).unwrap()
                    )
                };

                case(&format!("verdict {}", short_name(criterion)), targets[1], &read, &work);
            }
        }
        case("report allclose", targets[2], &read, &usual_report);
        let auto = || {
            assert!(
                self.comparison("auto")
                    .compare(view(&data.close, actual, "ab"), reference())
                    .unwrap()
                    .passed()
            )
        };
        case("report auto", f64::INFINITY, &read, &auto);
        // A strict verdict is the report pass, without the findings and pictures that follow it.
        let strict = allclose.clone().strict(true);
        let pass_alone =
            |bytes| assert!(!strict.allclose(view(bytes, actual, "ab"), reference()).unwrap());
        case("all wrong ÷ usual report", 2.0, &usual_report, &|| pass_alone(&data.wrong));
        case("all NaN ÷ usual report", 2.0, &usual_report, &|| pass_alone(&data.nan));
        case("explained failure ÷ its report pass", 4.0, &|| pass_alone(&data.wrong), &|| {
            report(&data.wrong, "ab", SIDE * SIDE)
        });
        case("transposed ÷ usual verdict", 4.0, &usual_verdict, &|| {
            verdict(&data.close_transposed, "ba")
        });
        case("transposed ÷ usual report", 4.0, &usual_report, &|| {
            report(&data.close_transposed, "ba", 0)
        });
    }

    fn case(&self, name: &str, target: f64, baseline: &dyn Fn(), work: &dyn Fn()) {
        if !self.filters.iter().all(|word| name.contains(word)) {
            return;
        }
        let time = |run: &dyn Fn()| {
            let start = Instant::now();
            run();
            start.elapsed().as_secs_f64() * 1e3
        };
        baseline();
        let heap = heap::peak_during(work).div_ceil(1024);
        let mut rounds: Vec<_> = (0..ROUNDS).map(|_| (time(baseline), time(work))).collect();
        rounds.sort_by(|x, y| (x.1 / x.0).total_cmp(&(y.1 / y.0)));
        let median = rounds[ROUNDS / 2].1 / rounds[ROUNDS / 2].0;
        let (baseline, work) =
            rounds.into_iter().reduce(|x, y| (x.0.min(y.0), x.1.min(y.1))).unwrap();
        let ratio = work / baseline;
        let remark =
            if ratio > target { format!("  over the target of {target}") } else { String::new() };
        println!(
            "{name:54} {ratio:5.2} {median:5.2}  ({work:6.2} ms ÷ {baseline:5.2} ms, heap +{heap} KiB){remark}"
        );
    }
}
