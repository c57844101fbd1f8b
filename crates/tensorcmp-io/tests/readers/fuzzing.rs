//! The fuzzer's targets, on their seeds and on seeded changes to them.

#[path = "../../../../fuzz/src/targets/mod.rs"]
mod targets;

use fastrand::Rng;
use targets::{TARGETS, Target};

const INPUTS: usize = 3000;

fn change(input: &mut Vec<u8>, words: &[&[u8]], random: &mut Rng) {
    let start = random.usize(..=input.len());
    let end = input.len().min(start + random.usize(..4));
    let new = match random.u8(..4) {
        0 => Vec::from_iter((start..end).map(|_| random.u8(..))),
        1 => input[start..end].iter().map(|byte| byte ^ 1 << random.u8(..3)).collect(),
        2 => input[random.usize(..=start)..start].iter().copied().take(16).collect(),
        _ => random.choice(words).unwrap().to_vec(),
    };
    input.splice(start..end, new);
}

fn accepts(target: &Target, input: &[u8]) -> bool {
    std::panic::catch_unwind(|| (target.run)(input))
        .unwrap_or_else(|_| panic!("{} fails on b\"{}\"", target.name, input.escape_ascii()))
}

#[test]
fn changed_inputs_are_read_soundly_or_refused() {
    for target in &TARGETS {
        let (seeds, words) = ((target.seeds)(), Vec::from_iter(target.words()));
        let sound = seeds.iter().filter(|seed| accepts(target, seed)).count();
        assert!(2 * sound > seeds.len(), "{}: {sound} of {} seeds", target.name, seeds.len());

        let mut random = Rng::with_seed(1);
        let is_accepted = |_: &usize| {
            let mut input = random.choice(&seeds).unwrap().clone();
            (0..random.usize(1..4)).for_each(|_| change(&mut input, &words, &mut random));
            accepts(target, &input)
        };
        let accepted = (0..INPUTS).filter(is_accepted).count();
        assert!((INPUTS / 100..INPUTS).contains(&accepted), "{}: {accepted} accepted", target.name);
    }
}
