//! The calls of each module in a recorded run, for the criteria that judge them together.

use std::{collections::HashMap, sync::OnceLock};

use super::pairing::Pairing;

/// Only modules that were called more than once have one.
pub(super) struct Pools<'a>(HashMap<String, Pool<'a>>);

#[derive(Default)]
struct Pool<'a> {
    calls: Vec<&'a Pairing<'a>>,
    median: OnceLock<Option<f64>>,
}

/// The name that a tensor of a later call has in the first: `h.3#2[1]` is `h.3[1]`.
fn in_first_call(name: &str) -> Option<String> {
    let (module, rest) = name.rsplit_once('#')?;
    let output = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    (output.len() < rest.len()).then(|| format!("{module}{output}"))
}

impl<'a> Pools<'a> {
    pub(super) fn of(pairings: &'a [Pairing<'a>]) -> Self {
        let mut pools = HashMap::<_, Pool>::new();
        let recorded = || pairings.iter().filter(|pairing| pairing.is_recorded());
        for (name, pairing) in recorded().filter_map(|own| Some((in_first_call(&own.name)?, own))) {
            pools.entry(name).or_default().calls.push(pairing);
        }
        for pairing in recorded() {
            pools.get_mut(&*pairing.name).into_iter().for_each(|pool| pool.calls.push(pairing));
        }
        Self(pools)
    }

    /// The median of a figure over all calls of this tensor's module. It is worked out once.
    pub(super) fn median(
        &self,
        name: &str,
        figure: impl Fn(&'a Pairing<'a>) -> Option<f64>,
    ) -> Option<f64> {
        let pool = self.0.get(in_first_call(name).as_deref().unwrap_or(name))?;
        *pool.median.get_or_init(|| {
            let mut figures: Vec<_> = pool.calls.iter().filter_map(|call| figure(call)).collect();
            figures.sort_unstable_by(f64::total_cmp);
            figures.get(figures.len() / 2).copied()
        })
    }
}
