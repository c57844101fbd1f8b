//! How time and heap grow with the number of tensors and rules: `cargo bench --bench many_tensors`.

#[path = "read_limit/heap.rs"]
mod heap;

use std::{hint::black_box, time::Instant};

use tensorcmp::{Comparison, NamedTensors, Rules, TensorView};

const LEN: usize = 256;
const COUNTS: [usize; 2] = [10_000, 100_000];
const ROUNDS: usize = 3;

fn model<'a>(prefix: &str, suffix: &str, data: &'a [f32], count: usize) -> NamedTensors<'a> {
    let mut named = NamedTensors::new("input");
    for (k, values) in data.chunks(LEN).take(count).enumerate() {
        let name = format!("{prefix}layers.{}.experts.{}.{suffix}", k / 100, k % 100);
        named.insert(name, TensorView::from_slice(values, &[LEN]).unwrap()).unwrap();
    }
    named
}

fn fastest(work: &dyn Fn()) -> f64 {
    let time = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    };
    (0..ROUNDS).map(time).fold(f64::INFINITY, f64::min)
}

/// Rules files with an entry for each tensor, as a script would write them.
fn time_rules(data: &[f32], filter: &str) {
    let cases = [
        (
            "a rename each",
            "old.",
            "",
            "[[rename]]\nfrom = '^old.layers.L.experts.E.'\nto = 'layers.L.experts.E.'\n",
            "",
        ),
        ("a glob each", "", "only = [", "'layers.L.experts.E.*',", "]"),
        (
            "a rule each",
            "",
            "",
            "[[rule]]\nmatch = '*.L.*.E.{weight,bias}'\ncriterion = 'exact'\n",
            "",
        ),
    ];
    for (title, prefix, start, entry, end) in cases.into_iter().filter(|c| c.0.contains(filter)) {
        let [few, many] = COUNTS.map(|count| {
            let numbered = |k: usize| {
                entry.replace('L', &(k / 100).to_string()).replace('E', &(k % 100).to_string())
            };
            let file =
                format!("version = 1\n{start}{}{end}", String::from_iter((0..count).map(numbered)));
            let [actual, expected] =
                [prefix, ""].map(|prefix| model(prefix, "weight", data, count));
            fastest(&|| {
                let comparison = Comparison::new().rules(Rules::from_toml(&file).unwrap());
                assert!(comparison.compare_named(&actual, &expected).unwrap().passed());
            })
        });
        println!("{title:18} {:4.1} times as long for 10 times as many ({many:.2} s)", many / few);
    }
}

fn main() {
    let mut random = fastrand::Rng::with_seed(0);
    let expected: Vec<_> = (0..COUNTS[1] * LEN).map(|_| random.f32() - 0.5).collect();
    let [close, wrong] = [1.000_001, 1.1].map(|x| Vec::from_iter(expected.iter().map(|e| e * x)));
    let cases = [
        ("all close", "", "weight", &close),
        ("all different", "", "weight", &wrong),
        ("a prefix to strip", "model.", "weight", &expected),
        ("all renamed", "", "kernel", &expected),
    ];
    let filter = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    println!("Reports on tensors of {LEN} f32. The heap includes both inputs' names and views.");
    for (title, prefix, suffix, actual) in cases.into_iter().filter(|c| c.0.contains(&filter)) {
        let work = |count, threads| {
            let actual = model(prefix, suffix, actual, count);
            let expected = model("", "weight", &expected, count);
            let report = Comparison::new().threads(threads).compare_named(&actual, &expected);
            black_box(report.unwrap().to_string());
        };
        let [few, many] = COUNTS.map(|count| fastest(&|| work(count, 0)));
        let alone = fastest(&|| work(COUNTS[1], 1));
        let heap = heap::peak_during(&|| work(COUNTS[1], 0)) >> 20;
        let (growth, speedup) = (many / few, alone / many);
        println!(
            "{title:18} {growth:4.1} times as long for 10 times as many ({many:.2} s), \
             {speedup:.1} times one thread's speed, heap {heap} MiB"
        );
    }
    time_rules(&expected, &filter);
}
