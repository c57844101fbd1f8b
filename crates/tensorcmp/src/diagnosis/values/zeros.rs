//! `other_zeros`: the two sides drop different elements.

use super::super::{
    cause::{Cause, percent},
    sample::{Point, Sample},
};

pub(crate) fn find(sample: &Sample) -> Option<Cause> {
    let share_of = |holds: &dyn Fn(&Point) -> bool| {
        sample.selected().filter(|point| holds(point)).count() as f64
            / sample.selected().count() as f64
    };
    let [own, other] = [share_of(&|point| point.a == 0.0), share_of(&|point| point.e == 0.0)];
    let is_one_sided = |point: &Point| (point.a == 0.0) != (point.e == 0.0);
    let (before, rest) = (sample.as_is().before, sample.without(is_one_sided).as_is());
    let is_all =
        rest.left <= sample.model().rounding && before > 3.0 * rest.left && rest.freedom >= 32.0;
    (is_all && own.min(other) >= 0.01 && !sample.model().dtype.is_integer()).then_some(())?;
    let text = format!(
        "the two sides are zero in different places, actual in {} of a sample and expected in {}, as with \
         another dropout mask or threshold",
        percent(own),
        percent(other)
    );
    Some(Cause::new("other_zeros", text, rest))
}
